"""PyTorch to TFLite."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench import litert_torch_peer
from bench.tables import Table, duration, ratio
from bench.timing import ROUNDS, Command, run_once, time_calls, time_commands
from support.environments import python_of
from support.measure import error
from support.program import PROGRAM
from support.runtimes import load_tflite, tflite_operators

# The timed calls of each result, in multiples of ROUNDS: the shorter a call, the more it varies.
CALLS = {"MobileNetV2": 30, "ViT-Base": 2, "MiniLM-L6": 10}


def prepare(
    path: Path, inputs: list[np.ndarray], wanted: np.ndarray
) -> tuple[Callable[[], object], str]:
    """A call that runs the file in LiteRT, and a description of the file."""
    model = load_tflite(path)
    model.allocate_tensors()
    for detail, value in zip(model.get_input_details(), inputs, strict=True):
        model.set_tensor(detail["index"], value.astype(detail["dtype"]))  # the peer narrows int64
    model.invoke()
    found = error(model.get_tensor(model.get_output_details()[0]["index"]), wanted)
    return model.invoke, f"{len(tflite_operators(path))}, {found:.0e}"


def measure(name: str, folder: Path) -> tuple[list[str], list[str]]:
    """The model's cells in both tables."""
    run_once(Command([python_of("litert_torch"), "-m", litert_torch_peer.__name__, name, folder]))
    inputs, wanted, export, peer = pickle.loads((folder / "record.pickle").read_bytes())
    ours = folder / "ours.tflite"
    words = [PROGRAM, "convert", folder / "source.pt2", "-o", ours]
    commands = {
        "unverified": Command([*words, "--no-verify"], ours),
        "verified": Command(words, ours),
    }
    unverified, verified = (cost.seconds for cost in time_commands(commands).values())
    times = [duration(seconds) for seconds in (export, unverified, verified, peer)]
    times += [ratio(peer, own) for own in (unverified, verified, export + unverified)]

    prepared = {key: prepare(folder / f"{key}.tflite", inputs, wanted) for key in ("ours", "peer")}
    seconds = time_calls({key: call for key, (call, _) in prepared.items()}, CALLS[name] * ROUNDS)
    cells = [cell for key in prepared for cell in (duration(seconds[key]), prepared[key][1])]
    return times, [*cells, ratio(seconds["ours"], seconds["peer"])]


def run() -> Iterator[Table]:
    times = Table(
        f"nnferry's times are whole commands on a `.pt2` file in the page cache, the median of "
        f"{ROUNDS} runs. Making that file is the column `torch.export`. litert-torch starts from "
        "the module, so it traces that too, and it verifies nothing; its time is one call of "
        "`convert` and `export`, without starting Python or loading the model. MobileNetV2 has "
        "random weights and the others their published ones, and MiniLM takes "
        f"{litert_torch_peer.TOKENS} tokens.",
        [
            *("Model", "`torch.export`", "`--no-verify`", "verified", "litert-torch"),
            *("speed-up, `--no-verify`", "speed-up, verified", "with `torch.export`"),
        ],
    )
    facts = "operators, error"
    results = Table(
        "The results in LiteRT, on one thread and in turns. The error is against PyTorch.",
        ["Model", "nnferry", facts, "litert-torch", facts, "nnferry / litert-torch"],
    )
    for name in litert_torch_peer.MODELS:
        with tempfile.TemporaryDirectory() as folder:
            for table, cells in zip((times, results), measure(name, Path(folder)), strict=True):
                table.add(name, *cells)
    yield from (times, results)
