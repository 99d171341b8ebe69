"""The results of a run, and their layout for a terminal and in Markdown."""

import statistics
from dataclasses import dataclass

# Strata's columns. Every ratio is taken over the first.
OWN, EAGER = "Strata", "Strata, eager"


@dataclass
class Line:
    """A row's median times in nanoseconds, by column. Any column may be missing."""

    row: str
    times: dict[str, float]

    def ratio(self, peers: list[str]) -> float | None:
        """Against the fastest of `peers`."""
        others = [self.times[peer] for peer in peers if peer in self.times]
        return min(others) / self.times[OWN] if others and OWN in self.times else None


@dataclass
class Grid:
    """Cells as they are shown. The first line is the heading, and each begins with its name."""

    title: str
    lines: list[list[str]]


@dataclass
class Table:
    title: str
    # Those that have a time in some line.
    peers: list[str]
    lines: list[Line]
    # Whether a time is shown as how many of it fit into a second.
    shows_rates: bool = False

    @property
    def columns(self) -> list[str]:
        eager = [EAGER] if any(EAGER in line.times for line in self.lines) else []
        return [OWN, *eager, *self.peers]

    @property
    def ratios(self) -> dict[str, float]:
        return {line.row: ratio for line in self.lines if (ratio := line.ratio(self.peers))}

    @property
    def mean(self) -> float | None:
        """The geometric mean of the ratios, if there are several."""
        return statistics.geometric_mean(self.ratios.values()) if len(self.ratios) > 1 else None

    def against(self, peer: str) -> "Table":
        return Table(self.title, [peer], self.lines)


def three_digits(number: float) -> str:
    rounded = float(f"{number:.3g}")
    return f"{rounded:.{(rounded < 10) + (rounded < 100)}f}"


def duration(nanoseconds: float) -> str:
    for unit, size in [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]:
        if nanoseconds >= size * 0.9995:
            return f"{three_digits(nanoseconds / size)} {unit}"
    return f"{three_digits(nanoseconds)} ns"


def rate(nanoseconds: float) -> str:
    return three_digits(1e9 / nanoseconds)


def cells(table: Table, quote: str = "") -> Grid:
    """A heading, the lines and the means, with `quote` around each row's name."""
    columns, ratios = table.columns, table.ratios
    rows = [["row", *columns, "ratio"]]
    show = rate if table.shows_rates else duration
    for line in table.lines:
        times = [show(line.times[name]) if name in line.times else "" for name in columns]
        ratio = three_digits(ratios[line.row]) if line.row in ratios else ""
        rows.append([quote + line.row + quote, *times, ratio])
    means = {"geometric mean": table.mean}
    if len(table.peers) > 1:
        means |= {f"against {peer} alone": table.against(peer).mean for peer in table.peers}
    blanks = [""] * len(columns)
    rows += [[name, *blanks, three_digits(mean)] for name, mean in means.items() if mean]
    return Grid(table.title, rows if table.peers else [row[:-1] for row in rows])


def as_text(grid: Grid) -> str:
    rows = grid.lines
    widths = [max(11, len(heading) + 2) for heading in rows[0][1:]]
    lines = [
        f"  {name:26}{''.join(map(str.rjust, figures, widths))}".rstrip() for name, *figures in rows
    ]
    return "\n".join([grid.title, *lines, ""])


def as_markdown(grid: Grid) -> str:
    rows = grid.lines
    heading, *lines = ["| " + " | ".join(row) + " |" for row in rows]
    rule = "|---|" + "--:|" * (len(rows[0]) - 1)
    return "\n".join([f"## {grid.title}", "", heading, rule, *lines, ""])
