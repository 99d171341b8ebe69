"""Gathers the samples, checks that the sides computed the same, and makes tables of the medians."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from samplers import BenchError, Sampler
from tables import OWN, Line, Table

# Each table's title and peers, and the group that its rows come from.
TABLES = [
    ("Small tensors", ["libtorch"], "small"),
    ("Other dtypes and layouts", ["libtorch"], "small_mixed"),
    ("Large tensors", ["libtorch"], "large"),
    ("Fourier transforms", ["libtorch"], "fourier"),
    ("Linear algebra", ["libtorch"], "linalg"),
    ("Training", ["libtorch"], "training"),
    ("Modes and transforms", ["PyTorch"], "modes"),
    ("Whole programs", ["jax.jit"], "whole_programs"),
    ("Compile time", ["jax.jit"], "compiling"),
    ("Models", ["PyTorch", "ONNX Runtime"], "models"),
    ("Decoding, in tokens a second", ["llama.cpp"], "decoding"),
]

LIMIT = "the memory's limit"

# The tables that hold rows against what lies beneath them, used directly.
DIRECT_TABLES = [
    ("Products and convolutions", "oneDNN"),
    ("Decompositions", "LAPACK"),
    ("Decoding and reading the weights, in tokens a second", LIMIT),
]

# As a share of the largest result. It leaves room for float32 sums that are taken in another order.
TOLERANCE = 1e-4


def check_agreement(row: str, name: str, own: Sequence[float], other: Sequence[float]) -> None:
    if len(own) != len(other):
        raise BenchError(f"{row}: {OWN} gives {len(own)} numbers, but {name} gives {len(other)}")
    allowed = TOLERANCE * min(max(abs(value) for value in side) for side in (own, other))
    for index, (ours, theirs) in enumerate(zip(own, other, strict=True)):
        if not abs(ours - theirs) <= allowed:  # A NaN fails too.
            what = "the checksum" if len(own) == 1 else f"element {index} of the outputs"
            raise BenchError(f"{row}: {what} is {ours:.7g} for {OWN}, but {theirs:.7g} for {name}")


class Results:
    def __init__(self) -> None:
        self._groups: dict[str, str] = {}
        # By row, then by column.
        self._samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def measure(self, row: str, own: Sampler, others: list[tuple[str, Sampler]]) -> None:
        nanoseconds, self._groups[row], results = own.measure(row)
        self._samples[row][OWN].append(nanoseconds)
        for name, other in others:
            if row in other.rows:
                sample = other.measure(row)
                if results and sample.results:
                    check_agreement(row, name, results, sample.results)
                self._samples[row][name].append(sample.nanoseconds)

    def tables(self) -> list[Table]:
        tables = [
            self._table(title, peers, [row for row, its in self._groups.items() if its == group])
            for title, peers, group in TABLES
        ]
        for title, library in DIRECT_TABLES:
            direct = [row for row in self._groups if library in self._samples[row]]
            tables.append(self._table(title, [library], direct))
        return [table for table in tables if table.lines]

    def _table(self, title: str, peers: list[str], rows: list[str]) -> Table:
        lines = [self._line(row) for row in rows]
        present = [peer for peer in peers if any(peer in line.times for line in lines)]
        return Table(title, present, lines, any(self._groups[row] == "decoding" for row in rows))

    def _line(self, row: str) -> Line:
        medians = {name: statistics.median(times) for name, times in self._samples[row].items()}
        # A compile time is a difference, which noise can take below zero.
        return Line(row, {name: median for name, median in medians.items() if median > 0})
