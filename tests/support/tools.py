"""Test programs in C, which reach parts of the library that the command line doesn't."""

import fcntl
import functools
import subprocess
from pathlib import Path

from support.program import ROOT


@functools.cache
def built(target: str, folder: Path = ROOT / "build") -> Path:
    """A target of cmake/tests.cmake, brought up to date."""
    with (folder / "tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = ["cmake", "--build", folder, "--target", target]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / target
