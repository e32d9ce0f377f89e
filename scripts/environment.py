"""Print the path of a pinned Python environment's interpreter, after making it if need be.

    environment.py NAME

tests/environments/NAME.txt lists the environment's packages for pip. Lines of the form
`# conda: name=version ...` add packages from conda-forge, and the environment is then made by
micromamba instead of venv. `# conda alone: ...` then adds packages without their dependencies, for
one whose own pins can't be met. Environments are shared between checkouts, under ~/.cache/nnferry.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

LISTS = Path(__file__).resolve().parent.parent / "tests" / "environments"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnferry"
CONDA_MARK = "# conda:"
CONDA_ALONE_MARK = "# conda alone:"


def call(*command: str | Path) -> None:
    """Run a step, keeping standard output free for the result."""
    environment = {"UV_NATIVE_TLS": "1", **os.environ}
    if subprocess.run(command, stdout=sys.stderr, env=environment, check=False).returncode:
        sys.exit(f"this step failed: {' '.join(map(str, command))}")


def has_conda_package(folder: Path, specification: str) -> bool:
    name, version, build, *_ = *specification.split("="), "*", "*"
    patterns = (f"{name}-{version}-{build}.json", f"{name}-{version}.*-{build}.json")
    return any(any((folder / "conda-meta").glob(pattern)) for pattern in patterns)


def marked_packages(text: str, mark: str) -> list[str]:
    lines = [line for line in text.splitlines() if line.startswith(mark)]
    return [word for line in lines for word in line.removeprefix(mark).split()]


def address_of(package: str) -> str:
    command = ["micromamba", "search", "--json", "-c", "conda-forge", package]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return str(found["result"]["pkgs"][0]["url"])


def install_from_conda(folder: Path, packages: list[str], alone: bool = False) -> None:
    if all(has_conda_package(folder, package) for package in packages):
        return
    if not shutil.which("micromamba"):
        sys.exit(f"the environment '{folder.name}' comes from conda-forge: install micromamba")
    if alone:  # by address, since --no-deps still wants the dependencies to resolve
        packages = [address_of(package) for package in packages]
    verb = "install" if (folder / "conda-meta").is_dir() else "create"
    call("micromamba", verb, "-q", "-y", "-p", folder, "-c", "conda-forge", *packages)


def install_from_pypi(python: Path, requirements: Path) -> None:
    if shutil.which("uv"):
        call("uv", "pip", "install", "-q", "--python", python, "-r", requirements)
    else:
        call(python, "-m", "pip", "install", "-q", "-r", requirements)


def prepare(name: str) -> Path:
    requirements = LISTS / f"{name}.txt"
    if not requirements.is_file():
        sys.exit(f"there is no {requirements}")
    folder, wanted = CACHE / name, requirements.read_text()
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if python.exists() and installed.exists() and installed.read_text() == wanted:
            return python
        print(f"Installing the Python environment '{name}' in {folder}", file=sys.stderr)
        if packages := marked_packages(wanted, CONDA_MARK):
            install_from_conda(folder, packages)
            install_from_conda(folder, marked_packages(wanted, CONDA_ALONE_MARK), alone=True)
        elif not installed.exists() or not python.exists():
            call(sys.executable, "-m", "venv", folder)
        install_from_pypi(python, requirements)
        installed.write_text(wanted)
    return python


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(prepare(sys.argv[1]))
