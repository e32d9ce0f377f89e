"""Compiling plugins and programs against the public header, as a user would."""

import subprocess
from pathlib import Path

from support.program import ROOT

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-pedantic", "-Werror"]
PROBE = ROOT / "tests" / "api" / "probe.c"


def output_of(*command: object, **options: object) -> str:
    """What a command prints. It must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


def compile_plugin(source: Path, folder: Path, headers: Path = ROOT / "include") -> Path:
    plugin = folder / f"{source.stem}.so"
    output_of("cc", *STRICT, "-shared", "-fPIC", "-I", headers, source, "-o", plugin)
    return plugin
