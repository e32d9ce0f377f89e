"""Models as fuzz inputs, in the form that support/bundle.h describes."""

import hashlib
import os
import shutil
from pathlib import Path

from support.program import ROOT

INPUTS = ROOT / "tests" / "fuzz" / "inputs"
MARK = b"\n@@@ "


def bundle(files: dict[str, bytes], flags: list[str]) -> bytes:
    """The first file is the one that is changed most."""
    names = [" ".join([name, *flags]) if i == 0 else name for i, name in enumerate(files)]
    pairs = zip(names, files.values(), strict=True)
    body = MARK.join(os.fsencode(name) + b"\n" + content for name, content in pairs)
    return bytes([ord("a") + hashlib.sha1(body).digest()[0] % 26]) + body


def unbundle(path: Path, folder: Path) -> tuple[Path, list[str]]:
    """Write the files into `folder`. Returns the model and its flags."""
    headings = []
    for part in path.read_bytes()[1:].split(MARK):
        heading, content = part.split(b"\n", 1)
        headings.append(os.fsdecode(heading).split())
        file = folder / headings[-1][0]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    name, *flags = headings[0]
    model = folder / Path(name).parts[0]
    if model.suffix in (".pt2", ".pt") and model.is_dir():
        archive = shutil.make_archive(str(folder / "packed"), "zip", folder, model.name)
        shutil.rmtree(model)
        Path(archive).rename(model)
    return model, flags


def readers() -> list[str]:
    """Each has an input called `small`, which converts."""
    return sorted(path.parent.name for path in INPUTS.glob("*/small"))


def small_model(reader: str, folder: Path) -> tuple[Path, list[str]]:
    return unbundle(INPUTS / reader / "small", folder)
