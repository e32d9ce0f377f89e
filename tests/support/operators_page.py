"""Writes docs/operators.md from the program's own tables. `make operators` runs this.

Counting ONNX's node tests takes minutes, so only the routes that are named as arguments are counted
again. The others keep the figures that the page has.
"""

import re
import sys
import tempfile
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from support.onnx_node_cases import node_cases, sweep
from support.program import ROOT, report

PAGE = ROOT / "docs" / "operators.md"
WIDTH = 100
ROUTES = {
    "run": "`nnferry run`",
    "onnx": "to ONNX, in ONNX Runtime",
    "tflite": "to TFLite, in LiteRT",
    "c": "to C, compiled",
}
OUTCOMES = ("passed", "refused", "wrong")
TEMPLATE = """\
# Operators

`make operators` generates this page from the tables of the readers and writers, which `nnferry ops`
prints too. Each format's page in [formats](formats) has its limits.

## ONNX's node tests

These are the tests in `onnx.backend.test` whose inputs and outputs are plain numeric tensors,
training and random operators aside. An output must have the expected type and shape, and be within
the test's own tolerance or that of [verification](command-line.md#verification). A refusal is exit
1 with a reason. Anything else is wrong: other numbers, a crash, a failed verification, or a file
that its runtime can't run.

{counts}

The tests give axes and the like as inputs, where exporters write constants. So a conversion that is
refused is tried again with the small inputs after the first as constants. `make test` holds the
first row and `make zoo` the others; `make operators COUNT="{routes}"` counts them again.

## What is read

{readers}

## What is written

Readers build the graph's operators, whose meanings are in
[`operators.def`](../src/ir/operators.def). A mark says that a target has the operator, at least for
some types and attributes. Most others are decomposed into those that it has, and the rest are
refused. `nnferry inspect` tells which targets take a given model.

{writers}
"""

Counts = dict[str, int]
Lists = dict[str, list[str]]


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def merged(lists: Lists) -> Lists:
    """Formats with the same operators share an entry."""
    formats: dict[tuple[str, ...], list[str]] = {}
    for name, operators in lists.items():
        formats.setdefault(tuple(operators), []).append(name)
    return {", ".join(names): list(operators) for operators, names in formats.items()}


def published_counts(route: str) -> Counts:
    row = re.search(rf"^\| {re.escape(ROUTES[route])} \|(.*)", PAGE.read_text(), re.MULTILINE)
    assert row, f"{PAGE.name} has no counts for {route}"
    return dict(zip(OUTCOMES, map(int, row[1].split("|")[: len(OUTCOMES)]), strict=True))


def assert_published(route: str, counts: Counts) -> None:
    assert counts == published_counts(route), f"{counts}: run `make operators COUNT={route}`"


def counts_row(route: str, counts: Counts) -> list[object]:
    share = counts["passed"] / sum(counts.values())
    return [ROUTES[route], *(counts[outcome] for outcome in OUTCOMES), f"{share:.1%}"]


def reader_section(formats: str, operators: list[str]) -> str:
    names = ", ".join(f"`{name}`" for name in operators)
    lines = textwrap.fill(names, WIDTH, break_long_words=False, break_on_hyphens=False)
    return f"### {formats} ({len(operators)})\n\n{lines}"


def page(recounted: dict[str, Counts]) -> str:
    tables = report("ops")
    # The text form holds every operator of the graph.
    operators = tables["writers"].pop("nnf")
    del tables["readers"]["nnf"]
    writers = merged(tables["writers"])
    marks = [[op, *("x" if op in own else "" for own in writers.values())] for op in operators]
    counts = [
        counts_row(route, recounted.get(route) or published_counts(route)) for route in ROUTES
    ]
    return TEMPLATE.format(
        counts=table(["Route", *map(str.capitalize, OUTCOMES), "Share passed"], counts),
        routes=" ".join(ROUTES),
        readers="\n\n".join(reader_section(*entry) for entry in merged(tables["readers"]).items()),
        writers=table(["Operator", *writers], [*marks, ["In all", *map(len, writers.values())]]),
    )


def main(routes: list[str]) -> None:
    if unknown := set(routes) - set(ROUTES):
        sys.exit(f"no such route: {', '.join(sorted(unknown))}; choose from {', '.join(ROUTES)}")
    with tempfile.TemporaryDirectory() as folder:
        recounted = {route: sweep(node_cases(), route, Path(folder)).counts() for route in routes}
    PAGE.write_text(page(recounted))


if __name__ == "__main__":
    main(sys.argv[1:])
