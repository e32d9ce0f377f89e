"""Writes paddle-models.tar.xz beside this file: small models from three releases of PaddlePaddle.

    PYTHONPATH=tests python tests/data/paddle_models.py

Installing those releases takes too long for CI, so the archive also has their results.
"""

import io
import tarfile
import tempfile
from pathlib import Path

from support.paddle_models import GENERATIONS, STORED, export

with tempfile.TemporaryDirectory() as name, tarfile.open(STORED, "w:xz") as archive:
    for generation in GENERATIONS:
        export(generation, Path(name, generation), "cases")
    for path in sorted(path for path in Path(name).rglob("*") if path.is_file()):
        entry = tarfile.TarInfo(str(path.relative_to(name)))
        entry.size = path.stat().st_size
        archive.addfile(entry, io.BytesIO(path.read_bytes()))
