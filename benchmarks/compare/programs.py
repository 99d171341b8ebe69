"""The programs that take the samples. Each has `rows`, and times one in nanoseconds."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple, Protocol

# How long `strata run --bench` calls a model for.
MODEL_SECONDS = 2.0


class BenchError(Exception):
    """What stops a run, in words for the user."""


class Sample(NamedTuple):
    nanoseconds: float
    # Which table the row belongs in. Only Strata's programs need say.
    group: str = ""


class Program(Protocol):
    rows: list[str]

    def measure(self, row: str) -> Sample: ...


def output_of(*command: str | Path) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except subprocess.CalledProcessError as error:
        words = " ".join(map(str, command))
        raise BenchError(f"`{words}` failed: {error.stderr.strip() or error}") from error
    except OSError as error:
        raise BenchError(f"cannot run {command[0]}: {error.strerror}") from error


class GoogleBenchmark:
    """The rows of a C++ program whose names end in `suffix`, by their names without it."""

    def __init__(self, path: Path, seconds: float, suffix: str = "") -> None:
        self._path = path
        self._seconds = seconds
        self._suffix = suffix
        names = output_of(path, "--benchmark_list_tests").split()
        self.rows = [name.removesuffix(suffix) for name in names if name.endswith(suffix)]

    def measure(self, row: str) -> Sample:
        report = output_of(
            self._path,
            f"--benchmark_filter=^{row}{self._suffix}$",
            f"--benchmark_min_time={self._seconds}",
            "--benchmark_format=json",
        )
        [result] = json.loads(report)["benchmarks"]
        return Sample(result["real_time"], result["label"])


class PyTorch:
    """pytorch/serve.py, which ends when this process does."""

    # OpenMP's threads spin for a while after their work, which would slow whoever is timed next.
    SPINNING_SECONDS = 0.25

    def __init__(self, python: Path, seconds: float) -> None:
        self._seconds = seconds
        script = Path(__file__).parents[1] / "pytorch" / "serve.py"
        try:
            self._process = subprocess.Popen(
                [python, "-B", "-W", "ignore", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        except OSError as error:
            raise BenchError(f"cannot run {python}: {error.strerror}") from error
        greeting = self._read("start")
        self.rows: list[str] = greeting["rows"]
        self.models: list[str] = greeting["models"]

    def measure(self, row: str) -> Sample:
        seconds = MODEL_SECONDS if row in self.models else self._seconds
        return Sample(self._ask("measure", row, seconds))

    def export(self, model: str, path: Path) -> None:
        self._ask("export", model, str(path))

    def _ask(self, verb: str, row: str, argument: object) -> Any:
        print(json.dumps([verb, row, argument]), file=self._process.stdin, flush=True)
        answer = self._read(f"{verb} {row}")
        time.sleep(self.SPINNING_SECONDS)
        return answer

    def _read(self, task: str) -> Any:
        line = self._process.stdout.readline() if self._process.stdout else ""
        if not line:
            raise BenchError(f"PyTorch failed to {task}, with exit status {self._process.wait()}")
        return json.loads(line)


class StrataModels:
    """`strata run --bench` on the .pt2 files in `folder`, which PyTorch writes if it is there."""

    def __init__(self, command: Path, folder: Path, pytorch: PyTorch | None) -> None:
        self._command = command
        self._folder = folder
        self._pytorch = pytorch
        exported = sorted(path.stem for path in folder.glob("*.pt2"))
        self.rows = pytorch.models if pytorch and pytorch.models else exported

    def measure(self, row: str) -> Sample:
        path = self._folder / f"{row}.pt2"
        if self._pytorch and not path.exists():
            print(f"exporting {row}", file=sys.stderr)
            self._folder.mkdir(parents=True, exist_ok=True)
            self._pytorch.export(row, path)
        report = output_of(self._command, "run", path, "--bench")
        found = re.search(r"^(\S+) ms a call", report, re.MULTILINE)
        if not found:
            raise BenchError(f"`strata run {path} --bench` printed no time, but: {report}")
        return Sample(float(found[1]) * 1e6, "models")
