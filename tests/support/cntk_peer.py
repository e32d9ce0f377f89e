"""Running a script in CNTK's environment."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support.environments import python_of

# CNTK links to the libraries of Open MPI 1.10 by name, but runs with a later release's.
LIBRARIES = {"libmpi.so.12": "libmpi.so", "libmpi_cxx.so.1": "libmpi_cxx.so"}


def run_in_cntk(*arguments: object) -> None:
    python = python_of("cntk")
    libraries = python.parent.parent / "lib"
    with tempfile.TemporaryDirectory() as links:
        for wanted, present in LIBRARIES.items():
            Path(links, wanted).symlink_to(libraries / present)
        environment = {**os.environ, "LD_LIBRARY_PATH": f"{links}:{libraries}"}
        command = [python, "-W", "ignore", *map(str, arguments)]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    run_in_cntk(*sys.argv[1:])
