"""Run the linters on the given files or folders, or on all. clang-tidy needs build/."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from check_structure import violations

C_ENDINGS = {".c", ".h"}
FRAGMENT_ENDINGS = {".def", ".inc"}


def project_files(paths: list[str]) -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths]
    names = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split("\0")
    return sorted({Path(name) for name in names if Path(name).is_file()})


def passes(command: list[str], files: list[Path]) -> bool:
    """Run a tool on the files, if there are any, and show its words if it objects."""
    if not files:
        return True
    done = subprocess.run([*command, *files], check=False, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout + done.stderr, end="", flush=True)
    return done.returncode == 0


def python_tool(*words: str) -> list[str]:
    return [sys.executable, "-m", *words]


def tidy(files: list[Path]) -> bool:
    """Headers are checked through the sources that include them."""
    commands = json.loads(Path("build/compile_commands.json").read_text())
    built = {Path(command["file"]).resolve() for command in commands}
    sources = [file for file in files if file.resolve() in built]
    command = ["clang-tidy", "--quiet", "-p", "build", "--extra-arg=-Wno-unknown-warning-option"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda source: passes(command, [source]), sources)))


def structure_holds(files: list[Path]) -> bool:
    faults = [fault for file in files for fault in violations(file)]
    for fault in faults:
        print(fault)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--format", action="store_true", help="rewrite the files instead")
    options = parser.parse_args()
    files = project_files(options.paths)
    c_files = [file for file in files if file.suffix in C_ENDINGS]
    fragments = [file for file in files if file.suffix in FRAGMENT_ENDINGS]
    python_files = [file for file in files if file.suffix == ".py"]
    typed_files = [file for file in python_files if file.parts[0] != "tests"]

    if options.format:
        results = {
            "clang-format": passes(["clang-format", "-i"], c_files),
            "ruff": passes(python_tool("ruff", "check", "--fix-only"), python_files),
            "ruff format": passes(python_tool("ruff", "format"), python_files),
        }
    else:
        results = {
            "structure": structure_holds(c_files + fragments),
            "clang-format": passes(["clang-format", "--dry-run", "--Werror"], c_files),
            "ruff": passes(python_tool("ruff", "check"), python_files),
            "ruff format": passes(python_tool("ruff", "format", "--check"), python_files),
            "mypy": passes(python_tool("mypy"), typed_files),
            "clang-tidy": tidy(c_files),
        }
    failed = [tool for tool, passed in results.items() if not passed]
    print(f"failed: {', '.join(failed)}" if failed else f"{len(files)} files are clean")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
