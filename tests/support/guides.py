"""Following a page of the manual, block by block, as its reader would."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from support.program import PROGRAM, ROOT

BLOCK = re.compile(r"(?:as `([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
STEP = re.compile(r"^\$ (.*)\n((?:[^$].*\n)*)", re.MULTILINE)


def without_figures(text: str) -> str:
    """Sizes, errors and times vary."""
    return re.sub(r"\d[\d.e+-]* ?([kM]?B\b|m?s\b)? *", "N", text)


def follow(page: Path, folder: Path) -> Iterator[tuple[str, str, str]]:
    """Yields each command, what the page shows below it, and what it printed.

    A block after "as `NAME`:" is saved, and one of Python is run. In a console block a command must
    exit with 0, unless its comment says "exits N".
    """
    for name in ("examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    paths = [PROGRAM.parent, Path(sys.executable).parent, os.environ["PATH"]]
    settings = {"cwd": folder, "env": os.environ | {"PATH": os.pathsep.join(map(str, paths))}}
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            (folder / name).write_text(text)
        elif language == "python":
            subprocess.run([sys.executable, "-c", text], check=True, **settings)
        else:
            assert language == "console", f"nothing tries this block:\n{text}"
            for command, shown in STEP.findall(text):
                done = subprocess.run(
                    command, shell=True, capture_output=True, text=True, **settings
                )
                status = re.search(r"# exits (\d)", command)
                assert done.returncode == (int(status[1]) if status else 0), (command, done.stderr)
                yield command, shown, done.stdout + done.stderr
