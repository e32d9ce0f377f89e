"""Run the fuzz targets that `make fuzz` has built, one after another.

A target is a folder of tests/fuzz/inputs. Its program is that of tests/fuzz/NAME.c, or for a
reader that of model.c. What it learns is kept in build/fuzz/inputs/NAME, and what breaks it in
build/fuzz/faults/NAME. Once a fault is mended, copy its input to the first folder, for CI.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCES = Path("tests/fuzz")
BUILD = Path("build/fuzz")
LIMITS = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=65536"]
KEEP_GOING = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"]
LARGEST_FILE = 16 << 20
SANITIZERS = {
    "ASAN_OPTIONS": "quarantine_size_mb=16:malloc_context_size=6",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def program_name(target: str) -> str:
    return f"fuzz_{target}" if (SOURCES / f"{target}.c").exists() else "fuzz_model"


def run(program: Path, *words: object) -> subprocess.CompletedProcess[str]:
    """Files go to the program's folder, and a large one fails to be written."""
    return subprocess.run(
        [str(word) for word in (program, *LIMITS, *words)],
        env=os.environ | SANITIZERS | {"TMPDIR": str(program.parent)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, LARGEST_FILE)),
        restore_signals=False,  # Python ignores SIGXFSZ
        capture_output=True,
        text=True,
        errors="replace",
    )


def fault_of(program: Path, path: Path) -> str | None:
    """The kind of fault and the innermost of our functions, or None if there is no fault."""
    done = run(program, path)
    if done.returncode == 0:
        return None
    kind = re.search(r"(?:runtime error: |Assertion |ERROR: \w+: )([^\d\n]*)", done.stderr)
    functions = re.findall(r"#\d+ \S+ in (\w+) \S*src/", done.stderr)
    return f"{kind[1].strip() if kind else 'crash'}: {' < '.join(functions[:3])}"


def fuzz(program: Path, target: str, seconds: int, faults: Path) -> str:
    learned = BUILD / "inputs" / target
    learned.mkdir(parents=True, exist_ok=True)
    flags = [*KEEP_GOING, f"-max_total_time={seconds}", f"-artifact_prefix={faults}/"]
    started, before = time.monotonic(), os.times()
    log = run(program, *flags, learned, SOURCES / "inputs" / target).stderr
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    runs, edges = re.findall(r"^#(\d+): cov: (\d+)", "#0: cov: 0\n" + log, re.MULTILINE)[-1]
    return f"{time.monotonic() - started:.0f} s, {cpu:.0f} s of CPU, {runs} runs, {edges} edges"


def survives(target: str, seconds: int) -> bool:
    """Fuzz, and then keep the smallest input of each fault that is still there."""
    faults = BUILD / "faults" / target
    faults.mkdir(parents=True, exist_ok=True)
    found = set()
    with tempfile.TemporaryDirectory() as folder:
        # A copy, so that the program can be rebuilt meanwhile.
        program = Path(shutil.copy(BUILD / program_name(target), folder))
        if seconds:
            print(f"{target}: {fuzz(program, target, seconds, faults)}", flush=True)
        for path in sorted(faults.iterdir(), key=lambda path: path.stat().st_size):
            fault = fault_of(program, path)
            if fault is None or fault in found:
                path.unlink()
            else:
                found.add(fault)
                print(f"    {fault}\n        {path}", flush=True)
    return not found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, required=True, help="0 only replays the faults")
    options = parser.parse_args()
    targets = options.targets or sorted(folder.name for folder in (SOURCES / "inputs").iterdir())
    failures = [target for target in targets if not survives(target, options.seconds)]
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
