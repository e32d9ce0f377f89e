"""Timing rivals in turns, so that a change in the machine's pace meets all of them alike."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# $BENCH_ROUNDS=1 gives a quick look. The slow rounds are for peers and compilers.
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "7"))
SLOW_ROUNDS = min(ROUNDS, int(os.environ.get("BENCH_SLOW_ROUNDS", "3")))


class CommandFailed(Exception):
    pass


@dataclass
class Command:
    """A program to be timed from its start to its exit."""

    words: Sequence[object]
    output: Path | None = None  # removed before each run, outside the timing
    rounds: int = ROUNDS
    environment: Mapping[str, str] = field(default_factory=dict)
    folder: Path | None = None


@dataclass
class Cost:
    seconds: float
    peak_bytes: float  # resident, the pages of mapped files included


def run_once(command: Command) -> Cost:
    if command.output and command.output.is_dir():
        shutil.rmtree(command.output)
    elif command.output:
        command.output.unlink(missing_ok=True)
    # A child of this large process would inherit its peak, so GNU time stands in between.
    with tempfile.NamedTemporaryFile("r") as usage:
        words = ["time", "-f", "%M", "-o", usage.name, *map(str, command.words)]
        environment = {**os.environ, **command.environment}
        start = time.perf_counter()
        done = subprocess.run(words, capture_output=True, env=environment, cwd=command.folder)
        seconds = time.perf_counter() - start
        if done.returncode:
            said = (done.stdout + done.stderr)[-1000:].decode(errors="replace")
            raise CommandFailed(f"{' '.join(words[5:])} exited {done.returncode}:\n{said}")
        return Cost(seconds, int(usage.read()) * 1024)


def time_commands(commands: Mapping[str, Command]) -> dict[str, Cost]:
    """The median cost of each."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for turn in range(max(command.rounds for command in commands.values())):
        for name, command in commands.items():
            if turn < command.rounds:
                costs[name].append(run_once(command))
    return {
        name: Cost(
            statistics.median(cost.seconds for cost in found),
            statistics.median(cost.peak_bytes for cost in found),
        )
        for name, found in costs.items()
    }


def time_calls(
    calls: Mapping[str, Callable[[], object]], rounds: int = 5 * ROUNDS
) -> dict[str, float]:
    """The median seconds of each. An untimed call before every timed one warms the caches."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(found) for name, found in seconds.items()}
