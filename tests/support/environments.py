"""The pinned environments of tests/environments/, for peers whose packages clash."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.program import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnferry"


def needs_conda(name: str) -> bool:
    return "# conda:" in (ROOT / "tests" / "environments" / f"{name}.txt").read_text()


@functools.cache
def python_of(name: str) -> Path:
    """The interpreter of an environment, which is installed on first use.

    One from conda-forge needs micromamba. Without that a test is skipped, except in CI.
    """
    if needs_conda(name) and not shutil.which("micromamba") and not os.environ.get("CI"):
        import pytest  # which the peers' environments lack

        pytest.skip(f"the environment '{name}' comes from conda-forge: install micromamba")
    command = [sys.executable, ROOT / "scripts" / "environment.py", name]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return Path(done.stdout.strip())
