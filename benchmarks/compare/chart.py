"""Draws the ratios as an SVG: a panel of bars for each table, each on its own logarithmic scale."""

import math
from collections.abc import Iterator
from html import escape

from tables import Table, three_digits

# In pixels.
MARGIN = 16
PANEL_WIDTH = 470
NAME_WIDTH = 170
SCALE_WIDTH = 240
LINE_HEIGHT = 17

INK, FAINT, GRID, FASTER, SLOWER = "#1f2328", "#656d76", "#d8dee4", "#2f6fb3", "#d1690a"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>'


def ticks(lowest: float, highest: float) -> list[float]:
    """Round numbers that span 1 to 2 at least, and reach past both arguments."""
    steps = [1, 2, 5] if highest / lowest < 100 else [1]
    candidates = [step * 10.0**power for power in range(-6, 7) for step in steps]
    first = max(tick for tick in candidates if tick <= min(lowest, 1))
    last = min(tick for tick in candidates if tick >= max(highest, 2))
    return [tick for tick in candidates if first <= tick <= last]


def panel_height(table: Table) -> int:
    return (len(table.ratios) + 4) * LINE_HEIGHT


def panel(table: Table) -> Iterator[str]:
    marks = ticks(min(1, *table.ratios.values()), max(table.ratios.values()))

    def x_of(ratio: float) -> float:
        return NAME_WIDTH + SCALE_WIDTH * math.log(ratio / marks[0], marks[-1] / marks[0])

    peers = ("the faster of " if len(table.peers) > 1 else "") + " and ".join(table.peers)
    mean = "" if table.mean is None else f", geometric mean {three_digits(table.mean)}"
    yield text(0, 0, table.title, 'font-size="13" font-weight="bold"')
    yield text(0, LINE_HEIGHT - 2, f"against {peers}{mean}", f'fill="{FAINT}"')
    top = LINE_HEIGHT + 5
    bottom = top + len(table.ratios) * LINE_HEIGHT
    for mark in marks:
        colour = INK if mark == 1 else GRID
        yield f'<path d="M{x_of(mark):.1f} {top}V{bottom}" stroke="{colour}"/>'
        yield text(x_of(mark), bottom + 12, f"{mark:g}", f'text-anchor="middle" fill="{FAINT}"')
    for index, (row, ratio) in enumerate(table.ratios.items()):
        middle = top + index * LINE_HEIGHT + LINE_HEIGHT // 2
        colour = FASTER if ratio >= 1 else SLOWER
        yield text(NAME_WIDTH - 8, middle + 4, row, 'text-anchor="end"')
        yield (
            f'<path d="M{x_of(1):.1f} {middle}H{x_of(ratio):.1f}" '
            f'stroke="{colour}" stroke-width="11"/>'
        )
        yield text(x_of(max(ratio, 1)) + 4, middle + 4, three_digits(ratio))


def as_svg(tables: list[Table]) -> str:
    """Each table must have a ratio."""
    caption = "How many times as fast Strata is: the other's time over Strata's"
    parts = [text(MARGIN, MARGIN + 12, caption, 'font-size="14"')]
    # Each panel goes to the column that is shorter so far.
    bottoms = [MARGIN + 44] * 2
    for table in tables:
        column = bottoms.index(min(bottoms))
        parts.append(
            f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {bottoms[column]})">'
        )
        parts += [*panel(table), "</g>"]
        bottoms[column] += panel_height(table)
    width, height = MARGIN + 2 * PANEL_WIDTH, max(bottoms) - LINE_HEIGHT
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'font-family="sans-serif" font-size="11" fill="{INK}">'
    )
    background = f'<rect width="{width}" height="{height}" fill="white"/>'
    return "\n".join([opening, f"<title>{caption}</title>", background, *parts, "</svg>", ""])
