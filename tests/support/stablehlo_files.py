"""The files that tests/data/stablehlo_files.py makes, with their inputs and JAX's results."""

import tarfile
from pathlib import Path

import numpy as np

from support.measure import assert_close
from support.program import ROOT, convert, refusal, report, run_nnferry
from support.routes import assert_routes
from support.runtimes import Arrays, run_onnx

STORED = ROOT / "tests" / "data" / "stablehlo-files.tar.xz"
NOT_FOR_TFLITE = {"search": "Divide (not for uint32)"}


def models_in(folder: str) -> list[str]:
    with tarfile.open(STORED) as archive:
        names = archive.getnames()
    return [name for name in names if name.startswith(f"{folder}/") and name[-4:] != ".npz"]


def unpack(archive: Path, folder: Path) -> Path:
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


def trial(model: Path, arrays: Path | None = None) -> tuple[Arrays, list[np.ndarray]]:
    """The inputs under the model's names for them, and the results that are wanted."""
    names = [tensor["name"] for tensor in report("inspect", model)["inputs"]]
    with np.load(arrays or model.with_suffix(".npz")) as stored:
        given = [stored[key] for key in stored if key.startswith("arr_")]
        wanted = [stored[key] for key in stored if key.startswith("result_")]
    return dict(zip(names, given, strict=True)), wanted


def assert_case(model: Path) -> None:
    inputs, wanted = trial(model)
    if model.stem not in NOT_FOR_TFLITE:
        assert_routes(model, inputs, wanted)
        return
    assert NOT_FOR_TFLITE[model.stem] in refusal(model, model.with_suffix(".tflite"))
    assert_close(run_nnferry(model, inputs), wanted)
    assert_close(run_onnx(convert(model, model.with_suffix(".onnx")), inputs), wanted)
