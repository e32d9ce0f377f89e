"""Exact lists of what a sweep refuses, or can't judge, in tests/expected/NAME.txt.

A list fails a test in both directions: when a case is newly refused, and when a listed one no
longer is. After a change that is meant to do either, run the test with NNFERRY_UPDATE_LISTS=1, and
read the difference before committing it.
"""

import fcntl
import os
from collections.abc import Iterable

from support.program import ROOT

LISTS = ROOT / "tests" / "expected"


def assert_listed(name: str, tried: Iterable[object], found: Iterable[object]) -> None:
    """Of the cases that were `tried`, exactly those that were `found` must be in the list."""
    path, tried, found = LISTS / f"{name}.txt", set(map(str, tried)), set(map(str, found))
    assert tried and found <= tried
    if os.environ.get("NNFERRY_UPDATE_LISTS"):
        with path.open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            cases = set(file.read().splitlines()) - tried | found
            file.truncate(0)
            # Seeds go in the order of their numbers.
            in_order = sorted(cases, key=lambda case: case.zfill(9) if case.isdigit() else case)
            file.writelines(f"{case}\n" for case in in_order)
    listed = set(path.read_text().splitlines()) & tried
    assert found == listed, (
        f"{path.name} lacks {sorted(found - listed)}, and should lose {sorted(listed - found)}"
    )
