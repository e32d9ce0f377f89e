"""ONNX to TFLite."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench.tables import Table, duration, megabytes, ratio
from bench.timing import (
    ROUNDS,
    SLOW_ROUNDS,
    Command,
    CommandFailed,
    Cost,
    time_calls,
    time_commands,
)
from support.environments import python_of
from support.measure import error
from support.program import PROGRAM, convert
from support.runtimes import load_tflite, tflite_operators
from support.vision_models import EXPORTERS, MODELS, exported


def onnx2tf(source: Path, folder: Path) -> Command:
    """It rewrites its input, so it gets a fresh copy, whose making is a small part of its time."""
    tools, copy = python_of("onnx2tf").parent, folder / "peer" / "m.onnx"
    copy.parent.mkdir()
    script = 'cp "$0" m.onnx && exec onnx2tf -i m.onnx -o out'
    path = {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    return Command(
        ["sh", "-c", script, source], copy.parent / "out", SLOW_ROUNDS, path, copy.parent
    )


def conversion_costs(source: Path, folder: Path) -> dict[str, Cost]:
    copy, result = folder / "copy", folder / "m.tflite"
    ours = {
        "cp": Command(["cp", "--reflink=never", source, copy], copy),
        "unverified": Command([PROGRAM, "convert", source, "-o", result, "--no-verify"], result),
        "verified": Command([PROGRAM, "convert", source, "-o", result], result),
    }
    try:
        return time_commands({**ours, "onnx2tf": onnx2tf(source, folder)})
    except CommandFailed as failure:
        print(failure, file=sys.stderr)
        shutil.rmtree(folder / "peer")
        return time_commands(ours)


def prepare(path: Path, source: Path) -> tuple[Callable[[], object], str]:
    """A call that runs a channels-last file in LiteRT, and a description of the file."""
    model = load_tflite(path)
    model.allocate_tensors()
    with np.load(source.with_suffix(".npz")) as stored:
        image, wanted = stored["input"].transpose(0, 2, 3, 1), stored["output"]
    model.set_tensor(model.get_input_details()[0]["index"], image)
    model.invoke()
    found = error(model.get_tensor(model.get_output_details()[0]["index"]), wanted)
    operators = tflite_operators(path)
    return model.invoke, f"{len(operators)}, {operators.count('TRANSPOSE')}, {found:.0e}"


def result_cells(source: Path, folder: Path) -> list[str]:
    ours = convert(source, folder / "nhwc.tflite", "--io-layout", "nhwc", "--no-verify")
    prepared = {"nnferry": prepare(ours, source)}
    try:
        prepared["onnx2tf"] = prepare(folder / "peer" / "out" / "m_float32.tflite", source)
    except (ValueError, RuntimeError) as failure:
        print(failure, file=sys.stderr)
    seconds = time_calls({name: call for name, (call, _) in prepared.items()})
    cells = [cell for name in prepared for cell in (duration(seconds[name]), prepared[name][1])]
    if "onnx2tf" not in seconds:
        return [*cells, "fails", "", ""]
    return [*cells, ratio(seconds["nnferry"], seconds["onnx2tf"])]


def time_cells(costs: dict[str, Cost]) -> list[str]:
    copy, ours = costs["cp"].seconds, (costs["unverified"].seconds, costs["verified"].seconds)
    cells = [duration(copy), duration(ours[0]), ratio(ours[0], copy), duration(ours[1])]
    if peer := costs.get("onnx2tf"):
        return [*cells, duration(peer.seconds), *(ratio(peer.seconds, own) for own in ours)]
    return [*cells, "fails", "", ""]


def run() -> Iterator[Table]:
    times = Table(
        f"Whole commands, with files in the page cache: the median of {ROUNDS} runs in turns, and "
        f"of {SLOW_ROUNDS} for onnx2tf, which runs with its defaults and verifies nothing. The "
        "models have random weights, and come from both of PyTorch's exporters.",
        [
            *("Model", "`cp`", "`--no-verify`", "against `cp`", "verified", "onnx2tf"),
            *("speed-up, `--no-verify`", "speed-up, verified"),
        ],
    )
    memory = Table(
        "Peak resident memory in the same runs, the mapped input included.",
        ["Model", "file", "`--no-verify`", "verified", "onnx2tf"],
    )
    facts = "operators, transposes, error"
    results = Table(
        "The results in LiteRT, on one thread and with a channels-last input, which is onnx2tf's "
        "default. The error is against PyTorch.",
        ["Model", "nnferry", facts, "onnx2tf", facts, "nnferry / onnx2tf"],
    )
    for model in MODELS:
        for exporter in EXPORTERS:
            name, source = f"{model}, {exporter}", exported(model, exporter)
            with tempfile.TemporaryDirectory() as folder:
                costs = conversion_costs(source, Path(folder))
                results.add(name, *result_cells(source, Path(folder)))
            times.add(name, *time_cells(costs))
            peaks = [
                megabytes(costs[rival].peak_bytes) if rival in costs else "fails"
                for rival in ("unverified", "verified", "onnx2tf")
            ]
            memory.add(name, megabytes(source.stat().st_size), *peaks)
    yield from (times, memory, results)
