"""CONTRIBUTING.md names what a contributor must touch, and its examples are the real ones."""

import re
import subprocess

import pytest

from support.program import ROOT
from support.tools import built

PAGE = (ROOT / "CONTRIBUTING.md").read_text()
WRITER = ROOT / "examples" / "writer" / "listing.c"
# A table with a place for every operator, or a switch over them.
BY_OPERATOR = re.compile(
    r"\[OP_COUNT\](\[\d\])?\)?(\(.*\))? = |switch \((node->)?op\)|\.scalings = "
)


def section(heading):
    return re.search(rf"^## {heading}\n(.*?)(^## |\Z)", PAGE, re.DOTALL | re.MULTILINE)[1]


def test_every_file_that_goes_by_operator_is_named():
    """Those of formats are covered by the steps for readers and writers."""
    named = set(re.findall(r"`(src/[\w/]+\.(?:c|def))`", section("Adding an operator")))
    sources = {str(path.relative_to(ROOT)): path for path in (ROOT / "src").rglob("*.c")}
    tables = {name for name, path in sources.items() if BY_OPERATOR.search(path.read_text())}
    derived = {"src/ir/operator.c", "src/ops/infer.c"}  # from operators.def
    assert {name for name in tables - derived if "/formats/" not in name} <= named
    assert len(tables) > 15


def test_every_named_path_exists():
    for name in re.findall(r"`((?:src|tests|examples|docs)/[\w/.]*)`", PAGE):
        assert "NAME" in name or (ROOT / name).exists(), name


def test_the_writers_excerpts_are_from_the_example():
    excerpts = re.findall(r"```c\n(.*?)```", section("Adding a writer"), re.DOTALL)
    assert len(excerpts) >= 3
    for excerpt in excerpts:
        assert " ".join(excerpt.split()) in " ".join(WRITER.read_text().split())


@pytest.fixture
def write(tmp_path):
    def write(statements):
        model, listing = tmp_path / "m.nnf", tmp_path / "m.listing"
        model.write_text(f"nnf 1 input x: float32[2, 3] {statements} output y")
        command = [built("tool_write_listing"), model, listing]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.stderr if done.returncode else listing.read_text().splitlines()

    return write


def test_the_example_writer_gets_decompositions_and_substitutes(write):
    slopes = "constant k: float32[3] = [1, 2, 3]"
    assert write(f"{slopes} a = Silu(x) b = Prelu(a, k) y = Reshape(b, shape=[6])") == [
        "t0 = input",
        "t1 = sigmoid t0",
        "t2 = multiply t0 t1",
        "t3 = relu t2",
        "t4 = subtract t2 t3",
        "t5 = constant [3] 1 2 3",
        "t6 = multiply t4 t5",
        "t7 = add t6 t3",
        "t8 = reshape t7 [6]",
        "output t8",
    ]


def test_the_example_writer_refuses_by_name(write):
    assert "Exp (no such operator)" in write("y = Exp(x)")
