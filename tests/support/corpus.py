"""The corpus of real models and its scoreboard, which live outside the project.

They are looked for in $NNFERRY_SHARED, by default ../shared. Where they are absent a test that
needs them is skipped. The scoreboard is a program, and is used only through its command line.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from support.program import PROGRAM, ROOT

SHARED = Path(os.environ.get("NNFERRY_SHARED", ROOT.parent / "shared")).resolve()
CORPUS = SHARED / "corpus"
RUNTIMES = {"pytorch": "torch", "keras": "keras", "tensorflow": "tensorflow", "caffe": "cv2"}
RUNTIMES |= {"ncnn": "ncnn"}


def corpus(relative: str = "") -> Path:
    """A file or folder of the corpus. Call it inside a test."""
    if not CORPUS.is_dir():
        pytest.skip(f"the corpus is not at {CORPUS}; set NNFERRY_SHARED to the folder above it")
    return CORPUS / relative


def cases(*groups: str, without: tuple[str, ...] = ()) -> list[str]:
    """Names such as "onnx/fastestdet", to parametrize a test. Without the corpus, the groups."""
    found = [file.parent for group in groups for file in (CORPUS / group).rglob("case.json")]
    names = [str(folder.relative_to(CORPUS)) for folder in sorted(found)]
    return [name for name in names if name not in without] or list(groups)


def description(case: str) -> dict[str, Any]:
    return json.loads((corpus(case) / "case.json").read_text())


def model_of(case: str) -> Path:
    return corpus(case) / description(case)["model"]


def reference(case: str) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The stored inputs and outputs, in the order of the interface."""
    about = description(case)
    with np.load(corpus(case) / "reference.npz") as archive:
        inputs = {spec["name"]: archive[f"in:{spec['name']}"] for spec in about["inputs"]}
        return inputs, {name: archive[f"out:{name}"] for name in about["outputs"]}


def run_scoreboard(
    target: str, *names: str, flags: tuple[str, ...] = (), python: str | Path = sys.executable
) -> subprocess.CompletedProcess[str]:
    # The scoreboard forks for each case. What is imported before it starts is imported only once.
    start = f"import {RUNTIMES.get(target, 'numpy')}, runpy, sys; del sys.argv[0]"
    command = [python, "-c", f"{start}; runpy.run_path(sys.argv[0], run_name='__main__')"]
    command += [SHARED / "tools" / "scoreboard.py", "--to", target, "--nnferry", PROGRAM]
    command += [*flags, *map(corpus, names)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def scoreboard(target: str, *names: str, **options: Any) -> str:
    """Insist that cases, or groups of them, pass. Give many at once: each call starts Python."""
    done = run_scoreboard(target, *names, **options)
    failures = [line for line in done.stdout.splitlines() if not line.startswith("ok ")]
    assert done.returncode == 0, "\n".join([*failures, done.stderr[-2000:]])
    return done.stdout
