"""Holding a model to known outputs on each main route, and asking a peer for those outputs."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from support.environments import python_of
from support.measure import assert_close
from support.program import convert, report, run_nnferry
from support.runtimes import Arrays, run_file

RUN_IN_OPENCV = """
import cv2, json, sys, numpy
for model, weights, outputs, given, made in json.loads(sys.argv[1]):
    print(model, flush=True)
    net = cv2.dnn.readNet(model, weights)
    for name, value in numpy.load(given).items():
        net.setInput(value, name)
    outputs = outputs or net.getUnconnectedOutLayersNames()
    numpy.savez(made, **dict(zip(outputs, net.forward(outputs))))
"""


def assert_routes(model: Path, inputs: Arrays, wanted: Arrays | list, *flags: object) -> None:
    """`nnferry run`, ONNX Runtime and LiteRT must all give `wanted`."""
    assert_close(run_nnferry(model, inputs, *flags), wanted)
    for ending in (".onnx", ".tflite"):
        path = convert(model, model.with_suffix(ending), *flags)
        assert_close(run_file(path, inputs), wanted)


def load_arrays(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def opencv_outputs(
    version: int, folder: Path, jobs: Iterable[tuple[Path, Path | str, Arrays, list[str]]]
) -> list[Arrays]:
    """Run (model, weights or "", inputs, outputs or none for all) in one process."""
    rows = []
    for index, (model, weights, inputs, outputs) in enumerate(jobs):
        given, made = folder / f"{index}.in.npz", folder / f"{index}.out.npz"
        np.savez(given, **inputs)
        rows.append([str(model), str(weights), outputs, str(given), str(made)])
    python = python_of(f"opencv{version}")
    command = [python, "-c", RUN_IN_OPENCV, json.dumps(rows)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[-2000:]
    return [load_arrays(Path(row[-1])) for row in rows]


def operators_of(reader: str) -> set[str]:
    return set(report("ops", "--from", reader)["readers"][reader])


def as_typed(text: str) -> dict[str, bytes]:
    """An INI text as different people and editors would leave it."""
    lines = text.splitlines()
    spaced = [line.replace("=", " \t=  ").replace(",", " , ") for line in lines]
    quoted = [line.replace("=", '="') + '"' if "=" in line else line for line in lines]
    return {
        "windows": b"\xef\xbb\xbf" + "\r\n".join(lines).encode(),
        "old mac": "\r".join(lines).encode(),
        "spaces": "".join(f"\t {line} \n\n" for line in spaced).encode(),
        "comments": "".join(f"; caf\xe9 [x]\n{line} # a = 1\n" for line in lines).encode(),
        "quotes": "\n".join(quoted).encode(),
        "continued": text.replace(",", ", \\\n  ").encode(),
    }
