"""The program itself."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.tables import Table, duration, megabytes
from bench.timing import ROUNDS, Command, time_commands
from support.program import PROGRAM, ROOT

RUNS = 15 * ROUNDS


def run() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as folder:
        stripped, result = Path(folder, "nnferry"), Path(folder, "m.tflite")
        subprocess.run(["strip", "-o", stripped, PROGRAM], check=True)
        model = ROOT / "examples" / "digits" / "digits.onnx"
        commands = {
            "`--version`": Command([stripped, "--version"], rounds=RUNS),
            "the README's conversion": Command(
                [stripped, "convert", model, "-o", result], result, RUNS
            ),
        }
        table = Table(
            f"The stripped program, and the median of {RUNS} whole commands in turns.",
            ["Size", *commands],
        )
        times = [duration(cost.seconds) for cost in time_commands(commands).values()]
        table.add(megabytes(stripped.stat().st_size), *times)
    yield table
