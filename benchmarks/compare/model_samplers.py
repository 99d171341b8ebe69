"""The samplers of the models, and the files that they share."""

import json
import re
import sys
from array import array
from pathlib import Path
from tempfile import TemporaryDirectory

from samplers import BenchError, PythonPeer, Sample, Server, output_of

# How long `strata run --bench` calls a model for.
MODEL_SECONDS = 2.0

MODEL, ONNX_MODEL, INPUT = ".pt2", ".onnx", ".npy"


class PyTorch(PythonPeer):
    def __init__(self, python: Path, seconds: float) -> None:
        super().__init__(Server("PyTorch", python, "pytorch/pytorch_peer.py"), seconds)
        self.models: list[str] = self.server.call("exportable", MODEL)

    def seconds_for(self, row: str) -> float:
        return MODEL_SECONDS if row in self.models else super().seconds_for(row)


class ModelFiles:
    """The files in `folder`. PyTorch, if it is there, writes each when it is first needed."""

    def __init__(self, folder: Path, pytorch: PyTorch | None) -> None:
        self._folder = folder
        self._writer = pytorch.server if pytorch and pytorch.models else None

    def models_with(self, suffix: str) -> list[str]:
        if self._writer:
            return list(self._writer.call("exportable", suffix))
        return sorted(path.stem for path in self._folder.glob(f"*{suffix}"))

    def lend_packages(self, folder: str) -> None:
        if self._writer:
            self._writer.call("borrow_packages", folder)

    def get(self, model: str, suffix: str) -> Path:
        path = self._folder / (model + suffix)
        if self._writer and not path.exists():
            print(f"exporting {path.name}", file=sys.stderr)
            self._folder.mkdir(parents=True, exist_ok=True)
            self._writer.call("export", model, str(path))
        return path


def floats_in(safetensors: Path) -> "array[float]":
    """The elements of the float32 tensors `0`, `1`, ..., one tensor after another."""
    content = safetensors.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    floats = array("f")
    for name in sorted(filter(str.isdigit, header), key=int):
        begin, end = header[name]["data_offsets"]
        floats.frombytes(content[start + begin : start + end])
    return floats


class StrataModels:
    """`strata run --bench`, with more `options`."""

    def __init__(self, command: Path, files: ModelFiles, *options: str) -> None:
        self._command = command
        self._files = files
        self._options = options
        self.rows = files.models_with(MODEL)

    def measure(self, row: str) -> Sample:
        model, inputs = self._files.get(row, MODEL), self._files.get(row, INPUT)
        if not inputs.exists():  # It then makes some up, so its outputs cannot be compared.
            return Sample(self._time(model), "models")
        with TemporaryDirectory() as folder:
            outputs = Path(folder, "outputs.safetensors")
            nanoseconds = self._time(model, "--inputs", inputs, "--output", outputs)
            return Sample(nanoseconds, "models", floats_in(outputs))

    def _time(self, model: Path, *options: str | Path) -> float:
        report = output_of(self._command, "run", model, "--bench", *self._options, *options)
        found = re.search(r"^(\S+) ms a call", report, re.MULTILINE)
        if not found:
            raise BenchError(f"`strata run {model} --bench` printed no time, but: {report}")
        return float(found[1]) * 1e6


class OnnxRuntime:
    def __init__(self, python: Path, files: ModelFiles) -> None:
        self._server = Server("ONNX Runtime", python, "onnxruntime/onnxruntime_peer.py")
        self._files = files
        files.lend_packages(self._server.call("packages"))
        self.rows = files.models_with(ONNX_MODEL)

    def measure(self, row: str) -> Sample:
        model, inputs = self._files.get(row, ONNX_MODEL), self._files.get(row, INPUT)
        return Sample(**self._server.call("measure", str(model), str(inputs), MODEL_SECONDS))
