"""Check that includes point one way, as docs/architecture.md describes."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# A folder of src/ may include itself and the folders of earlier rows.
LAYERS = [
    {"base"},
    {"wire", "ir", "kernels"},
    {"ops"},
    {"run"},
    {"passes"},
    {"quantize"},
    {"formats"},
    {"driver"},
]
HEIGHTS = {folder: height for height, row in enumerate(LAYERS) for folder in row}
PUBLIC_HEADER = "nnferry.h"
# A folder of src/formats that is no format: the importers that TensorFlow and TFLite share.
SHARED_FOLDER = "tensorflow_operators"
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')


def format_of(parts: tuple[str, ...]) -> str | None:
    """The format whose folder holds a path below src/. Files beside those folders are shared."""
    is_in_folder = parts[0] == "formats" and len(parts) > 2
    return parts[1] if is_in_folder and parts[1] != SHARED_FOLDER else None


def objection(source: Path, included: str) -> str | None:
    parts = PurePosixPath(included).parts
    if ".." in parts:
        return "write the path from src/ on"
    if source.parts[0] == "cli":
        is_own = any((folder / included).is_file() for folder in (source.parent, Path("cli")))
        is_allowed = included == PUBLIC_HEADER or is_own
        return None if is_allowed else f"the command line uses only {PUBLIC_HEADER}"
    if source.parts[0] != "src":
        return None
    own = source.parts[1:]
    if own[0] not in HEIGHTS:
        return f"src/{own[0]} is in no layer"
    if parts[0] not in HEIGHTS:
        return None  # a neighbour, a generated file or the public header
    if parts[0] != own[0] and HEIGHTS[parts[0]] >= HEIGHTS[own[0]]:
        return f"{own[0]} may not depend on {parts[0]}"
    if own[0] == "formats" and format_of(parts) not in (None, format_of(own)):
        return "a format's folder is for that format and the driver alone"
    return None


def violations(source: Path) -> Iterator[str]:
    """The faults of a file, whose path starts at the project's root."""
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if (match := INCLUDE.match(line)) and (reason := objection(source, match[1])):
            yield f"{source}:{number}: includes {match[1]}: {reason}"
