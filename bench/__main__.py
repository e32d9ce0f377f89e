"""Run benchmark suites, or all of them, and print their tables as Markdown."""

import argparse
import importlib
import os
import pkgutil
import platform
import re
from pathlib import Path

from bench import suites
from bench.tables import duration
from bench.timing import Command, time_commands


def machine() -> str:
    processors = Path("/proc/cpuinfo")
    text = processors.read_text() if processors.exists() else ""
    name = match[1] if (match := re.search(r"model name\s*: (.*)", text)) else platform.machine()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    idle = time_commands({"true": Command(["true"])})["true"].seconds
    return (
        f"Measured on {name}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}, "
        f"with a load of {os.getloadavg()[0]:.1f} at the start. "
        f"A command that does nothing takes {duration(idle)}, which every command's time includes."
    )


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=", ".join(known))
    names = parser.parse_args().suites or known
    if unknown := set(names) - set(known):
        parser.error(f"no suite {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    print(machine())
    for name in names:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        print(f"\n## {(suite.__doc__ or name).splitlines()[0].rstrip('.')}")
        for table in suite.run():
            print(f"\n{table}", flush=True)


if __name__ == "__main__":
    main()
