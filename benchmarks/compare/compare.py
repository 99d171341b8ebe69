"""./dev bench, once the programs are built.

A machine's speed drifts, so Strata and its peers take turns on each row, and the medians over the
rounds are compared.
"""

import math
import os
import re
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from chart import as_svg
from programs import BenchError, GoogleBenchmark, Program, PyTorch, StrataModels
from tables import Line, Table, as_markdown, as_text

BUILD = Path(__file__).resolve().parents[2] / "build"
BIN = BUILD / "release" / "bin"
OUT = BUILD / "bench"

ONEDNN_SUFFIX = "_onednn"

# Each table's title and peer, and the group that its rows come from.
TABLES = [
    ("Small tensors", "libtorch", "small"),
    ("Other dtypes and layouts", "libtorch", "small_mixed"),
    ("Large tensors", "libtorch", "large"),
    ("Training", "libtorch", "training"),
    ("Modes and transforms", "PyTorch", "modes"),
    ("Planned models", "PyTorch", "models"),
]

HOW_TO_COMPARE = """\
To compare every row with PyTorch, the models too:
  micromamba create -y -p ENV -c conda-forge python=3.13 pytorch-cpu=2.14.1 transformers
  STRATA_PEER=ENV ./dev bench"""


class Results:
    def __init__(self) -> None:
        self._groups: dict[str, str] = {}
        self._samples: dict[tuple[str, str], list[float]] = defaultdict(list)

    def measure(self, row: str, own: Program, peers: dict[str, Program]) -> None:
        nanoseconds, self._groups[row] = own.measure(row)
        self._samples[row, "Strata"].append(nanoseconds)
        for name, peer in peers.items():
            if row in peer.rows:
                self._samples[row, name].append(peer.measure(row).nanoseconds)

    def tables(self) -> list[Table]:
        tables = [
            self._table(title, peer, [row for row, its in self._groups.items() if its == group])
            for title, peer, group in TABLES
        ]
        direct = [row for row in self._groups if self._samples[row, "oneDNN"]]
        tables.append(self._table("Products and convolutions", "oneDNN", direct))
        return [table for table in tables if table.lines]

    def _table(self, title: str, peer: str, rows: list[str]) -> Table:
        lines = []
        for row in rows:
            other = statistics.median(times) if (times := self._samples[row, peer]) else None
            lines.append(Line(row, statistics.median(self._samples[row, "Strata"]), other))
        return Table(title, peer if any(line.other for line in lines) else "", lines)


def setting(name: str, default: float) -> float:
    """A positive number from the environment, which must be whole if `default` is an int."""
    value = os.environ.get(name) or str(default)
    try:
        if 0 < type(default)(value) < math.inf:
            return float(value)
    except ValueError:
        pass
    kind = "whole number" if isinstance(default, int) else "number"
    raise BenchError(f"{name} is '{value}', but must be a {kind} above 0")


def choose(pattern: str, programs: dict[str, Program]) -> dict[str, Program]:
    try:
        chosen = {row: program for row, program in programs.items() if re.search(pattern, row)}
    except re.error as error:
        raise BenchError(f"'{pattern}' is not a regular expression: {error}") from error
    if not chosen:
        raise BenchError(f"no row matches '{pattern}'; the rows are: {' '.join(programs)}")
    return chosen


def report(tables: list[Table]) -> None:
    print("", *map(as_text, tables), sep="\n")
    OUT.mkdir(parents=True, exist_ok=True)
    markdown, chart = OUT / "results.md", OUT / "ratios.svg"
    markdown.write_text("\n".join(map(as_markdown, tables)), encoding="utf-8")
    print(f"The tables are in {markdown}")
    chart.unlink(missing_ok=True)
    if compared := [table for table in tables if table.ratios]:
        chart.write_text(as_svg(compared), encoding="utf-8")
        print(f"The chart is in {chart}")


def run(pattern: str) -> None:
    rounds = int(setting("STRATA_BENCH_ROUNDS", 5))
    seconds = setting("STRATA_BENCH_SECONDS", 0.2)
    os.environ.update(OMP_NUM_THREADS="2", MKL_NUM_THREADS="2")

    peers: dict[str, Program] = {}
    peers["oneDNN"] = GoogleBenchmark(BIN / "strata_bench", seconds, ONEDNN_SUFFIX)
    pytorch = None
    if environment := os.environ.get("STRATA_PEER"):
        peers["libtorch"] = GoogleBenchmark(BIN / "libtorch_bench", seconds)
        peers["PyTorch"] = pytorch = PyTorch(Path(environment, "bin", "python"), seconds)
    own: list[Program] = [
        GoogleBenchmark(BIN / "strata_bench", seconds),
        StrataModels(BIN / "strata", OUT / "models", pytorch),
    ]
    rows = {row: each for each in own for row in each.rows if not row.endswith(ONEDNN_SUFFIX)}
    chosen = choose(pattern, rows)

    results = Results()
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for row, program in chosen.items():
            results.measure(row, program, peers)
    report(results.tables())
    if not (pytorch and pytorch.models):
        print("", HOW_TO_COMPARE, sep="\n")


if __name__ == "__main__":
    try:
        run(sys.argv[1] if len(sys.argv) > 1 else "")
    except BenchError as failure:
        print(f"bench: {failure}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
