"""Results as Markdown."""

from dataclasses import dataclass, field


@dataclass
class Table:
    method: str  # what was measured and how; it stands above the table
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: object) -> None:
        self.rows.append([str(cell) for cell in cells])

    def __str__(self) -> str:
        rule = ["---"] + ["---:"] * (len(self.columns) - 1)
        lines = [f"| {' | '.join(row)} |" for row in (self.columns, rule, *self.rows)]
        return "\n".join([self.method, "", *lines])


def figure(number: float) -> str:
    """Three significant digits, and no exponent for a large number."""
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1e3)} ms"


def megabytes(size: float) -> str:
    return f"{figure(size / 1e6)} MB"


def ratio(value: float, base: float) -> str:
    return f"{figure(value / base)} x"
