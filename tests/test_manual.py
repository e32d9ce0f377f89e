"""The manual's commands work, and its links lead somewhere."""

import re
import shlex

import pytest

from support.guides import without_figures
from support.program import ROOT, nnferry

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")]
README = (ROOT / "README.md").read_text()


def test_the_readmes_session(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = re.findall(r"^    \$ nnferry (.*)\n((?:    [^$].*\n)*)", README, re.MULTILINE)
    assert len(steps) == README.count("$ nnferry") > 0
    for command, shown in steps:
        printed = nnferry(*shlex.split(command, comments=True), cwd=tmp_path).stdout
        if shown:
            shown = re.sub(r"^    ", "", shown, flags=re.MULTILINE)
            assert without_figures(printed) == without_figures(shown)


def test_the_readmes_other_commands_are_run_elsewhere():
    """CI calls the first two, and tests/api the others."""
    commands = re.findall(r"^    (\w.*?) +#", README, re.MULTILINE)
    assert commands == ["make demo", "make test", "pip install .", "make install"]
    script = (ROOT / ".ci" / "run").read_text()
    assert all(f"\n{command}" in script for command in commands[:2])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`|^    .*?$", "", page.read_text(), flags=re.S | re.M)
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
