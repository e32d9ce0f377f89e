"""Each fuzz target runs cleanly, under the sanitizers, on its inputs: seeds and past failures."""

import subprocess

import pytest

from support.bundles import INPUTS
from support.program import ROOT
from support.tools import built

FOLDERS = sorted(INPUTS.iterdir())
SANITIZED = ROOT / "build" / "asan"


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_inputs(folder):
    if not SANITIZED.is_dir():
        pytest.skip("`make test-unit` makes the sanitized build")
    target = folder.name if (INPUTS.parent / f"{folder.name}.c").exists() else "model"
    command = [built(f"fuzz_{target}", SANITIZED), *sorted(folder.iterdir())]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stderr
