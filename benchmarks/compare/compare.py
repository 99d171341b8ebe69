"""./dev bench, once the programs are built.

A machine's speed drifts, so Strata and its peers take turns on each row, and the medians over the
rounds are compared.
"""

import math
import os
import re
import sys
from pathlib import Path

from chart import as_svg
from decoding_samplers import LlamaCpp, MemoryLimit, StrataDecoder
from model_samplers import ModelFiles, OnnxRuntime, PyTorch, StrataModels
from results import LIMIT, Results
from samplers import BenchError, GoogleBenchmark, PythonPeer, Sampler, Server, has_package
from tables import EAGER, Grid, Table, as_markdown, as_text, cells

BUILD = Path(__file__).resolve().parents[2] / "build"
BIN = BUILD / "release" / "bin"
OUT = BUILD / "bench"
DECODERS = OUT / "decoders"

# The rows of strata_bench that end so are no rows of a table, but fill a column of another row.
SUFFIXES = {"oneDNN": "_onednn", "LAPACK": "_lapack", EAGER: "_eager"}

HOW_TO_GET_PYTORCH = """\
To compare with PyTorch, and to have the models:
  micromamba create -y -p ENV -c conda-forge python=3.13 pytorch-cpu=2.14.1 transformers
  STRATA_PEER=ENV ./dev bench"""

HOW_TO_GET_COMPILERS = """\
To compare the whole programs with JAX, and the models with ONNX Runtime:
  micromamba create -y -p ENV -c conda-forge python=3.13 jax=0.9 'jaxlib=*=cpu*' \\
    'onnxruntime=1.24.*=*cpu*' onnx
  STRATA_COMPILER_PEER=ENV ./dev bench"""

HOW_TO_GET_LLAMA_CPP = """\
To compare decoding with llama.cpp, with Node.js installed:
  npm install --prefix FOLDER --ignore-scripts --omit=optional node-llama-cpp@3.22.3 \\
    @node-llama-cpp/linux-x64@3.22.3
  micromamba create -y -p ENV -c conda-forge python=3.13 gguf 'llama.cpp=*=cpu*'
  STRATA_LLAMA_PEER=FOLDER STRATA_GGUF_PEER=ENV ./dev bench"""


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


def choose(pattern: str, samplers: dict[str, Sampler]) -> dict[str, Sampler]:
    try:
        chosen = {row: sampler for row, sampler in samplers.items() if re.search(pattern, row)}
    except re.error as error:
        raise BenchError(f"'{pattern}' is not a regular expression: {error}") from error
    if not chosen:
        raise BenchError(f"no row matches '{pattern}'; the rows are: {' '.join(samplers)}")
    return chosen


def report(tables: list[Table], more: list[Grid]) -> None:
    print("", *map(as_text, [*map(cells, tables), *more]), sep="\n")
    OUT.mkdir(parents=True, exist_ok=True)
    markdown, chart = OUT / "results.md", OUT / "ratios.svg"
    grids = [cells(table, quote="`") for table in tables] + more
    markdown.write_text("\n".join(map(as_markdown, grids)), encoding="utf-8")
    print(f"The tables are in {markdown}")
    chart.unlink(missing_ok=True)
    if compared := [table for table in tables if table.ratios]:
        chart.write_text(as_svg(compared), encoding="utf-8")
        print(f"The chart is in {chart}")


def python_of(variable: str) -> Path | None:
    environment = os.environ.get(variable)
    return Path(environment, "bin", "python") if environment else None


def compiler_peers(files: ModelFiles, seconds: float) -> dict[str, Sampler]:
    peers: dict[str, Sampler] = {}
    if python := python_of("STRATA_COMPILER_PEER"):
        if has_package(python, "jax"):
            peers["jax.jit"] = PythonPeer(Server("JAX", python, "jax/jax_peer.py"), seconds)
        if has_package(python, "onnxruntime"):
            peers["ONNX Runtime"] = OnnxRuntime(python, files)
    return peers


def llama_cpp() -> dict[str, Sampler]:
    folder, tools = os.environ.get("STRATA_LLAMA_PEER"), os.environ.get("STRATA_GGUF_PEER")
    if bool(folder) != bool(tools):
        raise BenchError(f"llama.cpp needs both of its variables. {HOW_TO_GET_LLAMA_CPP}")
    return {"llama.cpp": LlamaCpp(Path(folder), Path(tools), DECODERS)} if folder and tools else {}


def run(pattern: str) -> None:
    rounds = int(setting("STRATA_BENCH_ROUNDS", 5))
    seconds = setting("STRATA_BENCH_SECONDS", 0.2)
    # PJRT_NPROC sizes JAX's pool of threads.
    os.environ.update(OMP_NUM_THREADS="2", MKL_NUM_THREADS="2", PJRT_NPROC="2")

    others: list[tuple[str, Sampler]] = [
        (column, GoogleBenchmark(BIN / "strata_bench", seconds, suffix))
        for column, suffix in SUFFIXES.items()
    ]
    pytorch = None
    if python := python_of("STRATA_PEER"):
        pytorch = PyTorch(python, seconds)
        others.append(("libtorch", GoogleBenchmark(BIN / "libtorch_bench", seconds)))
        others.append(("PyTorch", pytorch))
    files = ModelFiles(OUT / "models", pytorch)
    compilers = compiler_peers(files, seconds)
    others += [*compilers.items(), (EAGER, StrataModels(BIN / "strata", files, "--interpret"))]
    exporter = python if pytorch and pytorch.models else None
    decoder = StrataDecoder(BIN / "decode_bench", DECODERS, exporter)
    llama = llama_cpp()
    others += [*llama.items(), (LIMIT, MemoryLimit(decoder))]
    own: list[Sampler] = [
        GoogleBenchmark(BIN / "strata_bench", seconds),
        StrataModels(BIN / "strata", files),
        decoder,
    ]
    suffixes = tuple(SUFFIXES.values())
    rows = {row: each for each in own for row in each.rows if not row.endswith(suffixes)}
    chosen = choose(pattern, rows)

    results = Results()
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for row, sampler in chosen.items():
            results.measure(row, sampler, others)
    report(results.tables(), [decoder.starts()] if decoder.runs else [])
    if not (pytorch and pytorch.models):
        print("", HOW_TO_GET_PYTORCH, sep="\n")
    if len(compilers) < 2:
        print("", HOW_TO_GET_COMPILERS, sep="\n")
    if not llama:
        print("", HOW_TO_GET_LLAMA_CPP, sep="\n")


if __name__ == "__main__":
    try:
        run(sys.argv[1] if len(sys.argv) > 1 else "")
    except BenchError as failure:
        print(f"bench: {failure}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
