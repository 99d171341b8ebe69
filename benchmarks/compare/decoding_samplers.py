"""The samplers of the decoding rows. Each process times a prompt and then the decoding after it."""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from samplers import BENCHMARKS, Sample, Server, output_of
from tables import Grid, duration, three_digits

# Strata's names for the formats of weights, and llama.cpp's.
FORMATS = {"float32": "f32", "bfloat16": "bf16", "int8": "q8_0", "int4": "q4_0"}
ROWS = [f"{phase}_{weights}" for weights in FORMATS for phase in ("prompt", "decode")]

Figures = dict[str, float]


def made_once(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        print(f"writing {path.name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        # A run that is cut short must not leave a file that looks whole.
        unfinished = path.with_suffix(".unfinished")
        write(unfinished)
        unfinished.replace(path)
    return path


class Phases:
    """Serves both rows of a format from one call of `run`."""

    def __init__(self, rows: list[str], run: Callable[[str], Figures]) -> None:
        self.rows = rows
        self._run = run
        self._unused: Figures = {}

    def measure(self, row: str) -> Sample:
        if row not in self._unused:
            weights = row.split("_")[1]
            self._unused = {f"{key}_{weights}": value for key, value in self._run(weights).items()}
        return Sample(self._unused.pop(row), "decoding")


class StrataDecoder(Phases):
    """`decode_bench`. PyTorch, if `python` has it, exports the model when it is first needed."""

    def __init__(self, command: Path, folder: Path, python: Path | None) -> None:
        self._command = command
        self._original = folder / "decoder.pt2"
        self._python = python
        self.runs: dict[str, list[Figures]] = defaultdict(list)
        super().__init__(ROWS if python or self._original.exists() else [], self._run_process)

    def _export(self, path: Path) -> None:
        assert self._python
        Server("PyTorch", self._python, "pytorch/decoder.py").call("write", str(path))

    def _run_process(self, weights: str) -> Figures:
        model = made_once(self._original, self._export)
        if weights != "float32":
            model = model.with_stem(f"decoder-{weights}")
            if weights not in self.runs:  # An earlier build may have converted it otherwise.
                output_of(self._command, "convert", self._original, weights, model)
        start = time.monotonic_ns()
        figures: Figures = json.loads(output_of(self._command, "measure", model))
        self.runs[weights].append(figures | {"first_token": figures["first_token_at"] - start})
        return figures

    def starts(self) -> Grid:
        """The medians of what a fresh process needs."""
        lines = [["weights", "their size", "cache", "peak memory", "first token"]]
        for weights, runs in self.runs.items():
            median = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            sizes = [
                f"{three_digits(median[key] / 1e6)} MB" for key in ("weights", "cache", "peak")
            ]
            lines.append([weights, *sizes, duration(median["first_token"])])
        return Grid("A fresh process that decodes", lines)


class MemoryLimit:
    """How long Strata's latest process took just to read as many bytes as its weights have."""

    def __init__(self, decoder: StrataDecoder) -> None:
        self._decoder = decoder
        self.rows = [row for row in decoder.rows if row.startswith("decode")]

    def measure(self, row: str) -> Sample:
        return Sample(self._decoder.runs[row.split("_")[1]][-1]["limit"])


class LlamaCpp(Phases):
    """npm has put node-llama-cpp in `node_folder`, and `tools` has gguf and llama-quantize."""

    def __init__(self, node_folder: Path, tools: Path, folder: Path) -> None:
        self._node_folder = node_folder
        self._tools = tools / "bin"
        self._original = folder / "decoder-f32.gguf"
        super().__init__(ROWS, self._run_process)

    def _write(self, path: Path) -> None:
        Server("gguf", self._tools / "python", "llama_cpp/gguf_decoder.py").call("write", str(path))

    def _run_process(self, weights: str) -> Figures:
        original, name = made_once(self._original, self._write), FORMATS[weights]
        model = made_once(
            original.with_stem(f"decoder-{name}"),
            lambda path: output_of(self._tools / "llama-quantize", original, path, name),
        )
        script = BENCHMARKS / "llama_cpp" / "llama_cpp_peer.mjs"
        return dict(json.loads(output_of("node", script, self._node_folder, model)))
