"""A model of 4 GB."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.tables import Table, duration, figure, ratio
from bench.timing import SLOW_ROUNDS, Command, time_commands
from support.large_models import transformer
from support.measure import error
from support.program import PROGRAM
from support.runtimes import run_file

LAYERS, WIDTH = 20, 2048
LIMIT = "ulimit -d 524288"
RUNTIMES = {"tflite": "LiteRT", "onnx": "ONNX Runtime"}


def limited(words: list[object], folder: Path) -> Command:
    """It starts in an empty folder, so that only one result at a time fills the page cache."""
    return Command(
        ["sh", "-c", f'{LIMIT} && mkdir "$0" && exec "$@"', folder, *words], folder, SLOW_ROUNDS
    )


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "source.onnx"), Path(folder, "out")
        inputs, weights = transformer(source, LAYERS, WIDTH), Path(f"{source}.data")
        (wanted,) = run_file(source, inputs).values()
        table = Table(
            f"An ONNX transformer with {figure(weights.stat().st_size / 1e9)} GB of random weights "
            "as external data, every matrix of which TFLite wants transposed. Whole commands with "
            f"`--no-verify` under `{LIMIT}`, with the source in the page cache: the median of "
            f"{SLOW_ROUNDS} runs in turns. The error is against the source in ONNX Runtime.",
            ["Target", "`cp`", "nnferry", "against `cp`", "run by", "error"],
        )
        for target, runtime in RUNTIMES.items():
            result = out / f"m.{target}"
            commands = {
                "cp": limited(["cp", "--reflink=never", source, weights, out], out),
                "ours": limited([PROGRAM, "convert", source, "-o", result, "--no-verify"], out),
            }
            copy, ours = (cost.seconds for cost in time_commands(commands).values())
            (got,) = run_file(result, inputs).values()
            cells = duration(copy), duration(ours), ratio(ours, copy)
            table.add(f"`{target}`", *cells, runtime, f"{error(got, wanted):.0e}")
    yield table
