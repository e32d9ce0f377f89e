"""Run fuzz targets that `make fuzz` has built, one after another.

Each starts from tests/fuzz/inputs/NAME, and keeps what it learns, and any input that breaks it,
under build/fuzz. Once a fault is mended, copy that input to the first folder, which CI replays.
"""

import argparse
import subprocess
import sys
from pathlib import Path

SOURCES = Path("tests/fuzz")
BUILD = Path("build/fuzz")
LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=65536"]


def survives(name: str, seconds: int) -> bool:
    learned, seeds, log = BUILD / "inputs" / name, SOURCES / "inputs" / name, BUILD / f"{name}.log"
    learned.mkdir(parents=True, exist_ok=True)
    command = [f"{BUILD}/fuzz_{name}", *LIMITS, f"-max_total_time={seconds}"]
    command += [f"-artifact_prefix={BUILD}/{name}-", str(learned)]
    command += [str(seeds)] if seeds.is_dir() else []
    with log.open("w") as file:
        failed = subprocess.run(command, stdout=file, stderr=file, check=False).returncode
    last_line = log.read_text(errors="replace").splitlines()[-1]
    print(f"{name}: FAILED, see {log}" if failed else f"{name}: {last_line}", flush=True)
    return not failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, required=True)
    options = parser.parse_args()
    names = options.targets or sorted(source.stem for source in SOURCES.glob("*.c"))
    failures = [name for name in names if not survives(name, options.seconds)]
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
