"""The results of a run, and their layout for a terminal and in Markdown."""

import statistics
from dataclasses import dataclass


@dataclass
class Line:
    """A row's median times in nanoseconds. It may have no peer."""

    row: str
    own: float
    other: float | None

    @property
    def ratio(self) -> float | None:
        return None if self.other is None else self.other / self.own


@dataclass
class Table:
    title: str
    # Empty if no line has one.
    peer: str
    lines: list[Line]

    @property
    def ratios(self) -> dict[str, float]:
        return {line.row: line.ratio for line in self.lines if line.ratio is not None}

    @property
    def mean(self) -> float | None:
        """The geometric mean of the ratios, if there are several."""
        return statistics.geometric_mean(self.ratios.values()) if len(self.ratios) > 1 else None


def three_digits(number: float) -> str:
    rounded = float(f"{number:.3g}")
    return f"{rounded:.{(rounded < 10) + (rounded < 100)}f}"


def duration(nanoseconds: float) -> str:
    for unit, size in [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]:
        if nanoseconds >= size * 0.9995:
            return f"{three_digits(nanoseconds / size)} {unit}"
    return f"{three_digits(nanoseconds)} ns"


def cells(table: Table, quote: str = "") -> list[list[str]]:
    """A heading, the lines and the mean, with `quote` around each row's name."""
    rows = [["row", "Strata", table.peer, "ratio"]]
    for line in table.lines:
        other = "" if line.other is None else duration(line.other)
        ratio = "" if line.ratio is None else three_digits(line.ratio)
        rows.append([quote + line.row + quote, duration(line.own), other, ratio])
    if table.mean is not None:
        rows.append(["geometric mean", "", "", three_digits(table.mean)])
    return rows if table.peer else [row[:2] for row in rows]


def as_text(table: Table) -> str:
    lines = [
        f"  {name:22}" + "".join(f"{figure:>11}" for figure in figures).rstrip()
        for name, *figures in cells(table)
    ]
    return "\n".join([table.title, *lines, ""])


def as_markdown(table: Table) -> str:
    rows = cells(table, quote="`")
    heading, *lines = ["| " + " | ".join(row) + " |" for row in rows]
    rule = "|---|" + "--:|" * (len(rows[0]) - 1)
    return "\n".join([f"## {table.title}", "", heading, rule, *lines, ""])
