"""Every block of each guide works, and prints what the guide shows."""

import pytest

from support.guides import follow, without_figures
from support.program import ROOT

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/guides/*.md")), ids=lambda page: page.stem)
def test_guide(page, tmp_path):
    steps = list(follow(page, tmp_path))
    assert len(steps) == page.read_text().count("\n$ ") > 0
    for command, shown, printed in steps:
        assert not shown or without_figures(printed) == without_figures(shown), command
