"""The models of tests/data/torch7-models.tar.xz, and a writer of Torch7's files."""

import functools
import itertools
import struct
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from support.program import ROOT


@functools.cache
def stored_files() -> dict[str, bytes]:
    with tarfile.open(ROOT / "tests" / "data" / "torch7-models.tar.xz") as archive:
        files = {Path(member.name).name: archive.extractfile(member) for member in archive}
        return {name: file.read() for name, file in files.items() if file}


def stored_names() -> list[str]:
    return [name.removesuffix(".t7") for name in stored_files() if name.endswith(".t7")]


def stored_model(name: str, folder: Path) -> Path:
    (folder / f"{name}.t7").write_bytes(stored_files()[f"{name}.t7"])
    return folder / f"{name}.t7"


def stored_calls(name: str) -> list[tuple[list[np.ndarray], list[np.ndarray]]]:
    """The inputs and outputs of each call."""
    rows = [line.split(";") for line in stored_files()[f"{name}.txt"].decode().splitlines()]
    runs = [
        [np.float32(data.split()).reshape([*map(int, sizes.split())]) for _, sizes, data in run]
        for _, run in itertools.groupby(rows, lambda row: row[0])
    ]
    return list(zip(runs[::2], runs[1::2], strict=True))


class Module(dict):
    def __init__(self, class_name: str, *modules: Any, **fields: Any) -> None:
        super().__init__(fields, **{"modules": list(modules)} if modules else {})
        self.class_name = class_name


def counted(text: str) -> bytes:
    return struct.pack("<i", len(text)) + text.encode()


def serialized(value: Any, ids: dict[int, Any] | None = None) -> bytes:
    """Lists and dictionaries are tables, arrays are float tensors, and bytes stand as they are."""
    ids = {} if ids is None else ids
    if isinstance(value, bytes):
        return value
    if isinstance(value, bool):
        return struct.pack("<ii", 5, value)
    if isinstance(value, int | float):
        return struct.pack("<id", 1, value)
    if isinstance(value, str):
        return struct.pack("<i", 2) + counted(value)
    is_new = id(value) not in ids
    number, _ = ids.setdefault(id(value), (len(ids) + 1, value))
    head = struct.pack(
        "<ii", 4 if isinstance(value, Module | np.ndarray | memoryview) else 3, number
    )
    if not is_new:
        return head
    if isinstance(value, Module):
        return head + counted("V 1") + counted(value.class_name) + serialized(dict(value), ids)
    if isinstance(value, memoryview):
        count = struct.pack("<q", value.nbytes // 4)
        return head + counted("V 1") + counted("torch.FloatStorage") + count + bytes(value)
    if isinstance(value, np.ndarray):
        array = np.ascontiguousarray(value, np.float32)
        layout = [*array.shape, *(stride // 4 for stride in array.strides), 1]
        view = struct.pack(f"<i{len(layout)}q", array.ndim, *layout)
        head += counted("V 1") + counted("torch.FloatTensor")
        return head + view + serialized(array.data, ids)
    pairs = list(value.items() if isinstance(value, dict) else enumerate(value, 1))
    entries = [serialized(part, ids) for pair in pairs for part in pair]
    return head + struct.pack("<i", len(pairs)) + b"".join(entries)


def write_model(folder: Path, value: Any) -> Path:
    (folder / "m.t7").write_bytes(serialized(value))
    return folder / "m.t7"
