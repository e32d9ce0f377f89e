"""From keywords and arrays to the flags and files that the library takes."""

import os
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from nnferry._library import Call, Flag
from nnferry._results import Result, UsageError

FilePath = str | os.PathLike[str]
Arrays = dict[str, NDArray[Any]]
# One array, one for each input in order or by name, or a file that --data takes.
Data = NDArray[Any] | Sequence[Any] | Mapping[str, Any] | FilePath

# `from` is Python's, and `output` is the file to write.
SPELLINGS = {"from_": "from", "inputs": "input", "outputs": "output", "plugins": "plugin"}
FLAGS_OF_ARRAYS = {"data", "calibrate", "expect"}


def is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)


def as_array(value: Any) -> NDArray[Any]:
    if hasattr(value, "detach"):  # PyTorch's, whose bfloat16 NumPy lacks
        value = value.detach().cpu()
        value = (value.float() if "bfloat" in str(value.dtype) else value).numpy()
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf":
        raise UsageError(f"an input must hold real numbers, but this holds {array.dtype}")
    return array


def arrays_of(data: Any) -> Arrays:
    """Arrays without names get those of numpy.savez, which the library takes by position."""
    if is_path(data):
        loaded = np.load(data)
        if isinstance(loaded, np.ndarray):
            return arrays_of(loaded)
        with loaded:
            return dict(loaded)
    if isinstance(data, Mapping):
        return {name: as_array(value) for name, value in data.items()}
    is_several = isinstance(data, tuple) or (
        isinstance(data, list) and all(hasattr(item, "shape") for item in data)
    )
    return {f"arr_{i}": as_array(value) for i, value in enumerate(data if is_several else [data])}


def save_arrays(path: Path, arrays: Arrays) -> Path:
    """As numpy.savez, which can't take a name that is also one of its parameters."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return path


def save_labels(path: Path, labels: Sequence[str]) -> Path:
    if not all(isinstance(label, str) and len(label.splitlines()) < 2 for label in labels):
        raise UsageError("labels is a file, or a list of strings of one line each")
    path.write_bytes("".join(f"{label}\n" for label in labels).encode())
    return path


def text_of(value: object) -> str:
    if value is None:  # as a word it would make all such sizes equal
        raise UsageError("a flag can't hold None; name a free size, as in shape=('batch', 3)")
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if is_path(value):
        return os.fspath(value)
    if isinstance(value, np.ndarray):
        return text_of(value.ravel().tolist())
    if isinstance(value, Sequence):
        return ",".join(map(text_of, value))
    return str(value)


def values_of(name: str, value: Any) -> list[str | None]:
    """A value for each time that the flag is given."""
    if value is None or value is False:
        return []
    if value is True:
        return [None]
    if isinstance(value, Mapping):
        return [f"{key}={text_of(item)}" for key, item in value.items()]
    if isinstance(value, list | tuple) and all(map(is_path, value)):
        items: list[str | None] = [text_of(item) for item in value]
        if name != "shape" or "=" in text_of(value):  # or else they are one input's free sizes
            return items
    return [text_of(value)]


def flags_of(keywords: Mapping[str, Any], folder: Path) -> Iterator[Flag]:
    for keyword, value in keywords.items():
        name = SPELLINGS.get(keyword, keyword).replace("_", "-")
        if name in FLAGS_OF_ARRAYS and value is not None and not is_path(value):
            value = save_arrays(folder / f"{name}.npz", arrays_of(value))
        if name == "labels" and value is not None and not is_path(value):
            value = save_labels(folder / "labels.txt", value)
        for text in values_of(name, value):
            yield name, text


def call(command: str, *paths: FilePath | None, **keywords: Any) -> Result:
    """Run one of the library's commands."""
    progress = keywords.pop("progress", None)
    with tempfile.TemporaryDirectory(prefix="nnferry-") as folder:
        return Call(command, paths, flags_of(keywords, Path(folder)), progress).wait()


def run_model(model: FilePath, data: Data | None, **keywords: Any) -> Arrays:
    with tempfile.TemporaryDirectory(prefix="nnferry-") as folder:
        outputs = Path(folder, "outputs.npz")
        call("run", model, outputs, data=data, **keywords)
        return arrays_of(outputs)
