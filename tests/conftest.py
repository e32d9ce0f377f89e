"""Which tests are collected, and what may be skipped.

A file of tests that needs more than the small environment says so with a line
`pytestmark = pytest.mark.frameworks`, or `.zoo` if it also takes long. Such a file can't even be
imported without its packages, so it is collected only under `-m` with its marker, or by name.
"""

import os
import re

import pytest

from support.corpus import CORPUS

MARKER = re.compile(r"^pytestmark = \[?pytest\.mark\.(frameworks|zoo)\b", re.MULTILINE)

# Before anything imports TensorFlow. On AVX-512 it would use oneDNN, which rejects some pools.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def pytest_ignore_collect(collection_path, config):
    if not collection_path.match("test_*.py"):
        return None
    marker = MARKER.search(collection_path.read_text())
    return (marker[1] if marker else "") != config.option.markexpr or None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI the only reason to skip a test is that the corpus is absent."""
    report = yield
    if report.skipped and os.environ.get("CI") and CORPUS.is_dir():
        report.outcome, report.longrepr = "failed", f"nothing may be skipped: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    if not CORPUS.is_dir():
        terminalreporter.write_line(
            f"The tests on published models were skipped: their corpus is not at {CORPUS}."
        )
