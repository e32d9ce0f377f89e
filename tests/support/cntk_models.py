"""The models that tests/data/cntk_models.py has stored."""

import io
import zipfile
from pathlib import Path

import numpy as np

from support.program import ROOT
from support.runtimes import Arrays

ARCHIVE = zipfile.ZipFile(ROOT / "tests" / "data" / "cntk-models.zip")
CASES = [name.removesuffix(".npz") for name in ARCHIVE.namelist() if name.endswith(".npz")]


def model_file(name: str, folder: Path) -> Path:
    return Path(ARCHIVE.extract(f"{name}.model", folder))


def stored_run(name: str) -> tuple[Arrays, list[np.ndarray]]:
    """The inputs, and CNTK's outputs for them."""
    with np.load(io.BytesIO(ARCHIVE.read(f"{name}.npz"))) as arrays:
        inputs = {key[3:]: arrays[key] for key in arrays if key.startswith("in:")}
        return inputs, [arrays[f"out:{index}"] for index in range(len(arrays) - len(inputs))]


def shape_flags(inputs: Arrays) -> list[str]:
    return [f"--shape={name}={','.join(map(str, x.shape))}" for name, x in inputs.items()]
