"""The pinned environments of tests/environments/, for peers whose packages clash."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from support.program import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnferry"


@functools.cache
def python_of(name: str) -> Path:
    """The interpreter of an environment, which is installed on first use."""
    command = [sys.executable, ROOT / "scripts" / "environment.py", name]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return Path(done.stdout.strip())
