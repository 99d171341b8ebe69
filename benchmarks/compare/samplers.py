"""The programs that take the samples. Each has `rows`, and times one in nanoseconds."""

import json
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

BENCHMARKS = Path(__file__).parents[1]


class BenchError(Exception):
    """What stops a run, in words for the user."""


class Sample(NamedTuple):
    nanoseconds: float
    # Which table the row belongs in. Only Strata's programs need say.
    group: str = ""
    # What was computed, if the sides are to be compared: a checksum, or all of the outputs.
    results: Sequence[float] = ()


class Sampler(Protocol):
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
        # A row's settings follow its name, after a slash.
        names = [name.split("/")[0] for name in output_of(path, "--benchmark_list_tests").split()]
        self.rows = [name.removesuffix(suffix) for name in names if name.endswith(suffix)]

    def measure(self, row: str) -> Sample:
        report = output_of(
            self._path,
            f"--benchmark_filter=^{row}{self._suffix}(/|$)",
            f"--benchmark_min_time={self._seconds}",
            "--benchmark_format=json",
        )
        [result] = json.loads(report)["benchmarks"]
        if result.get("error_occurred"):
            raise BenchError(f"{row}{self._suffix}: {result['error_message']}")
        checksums = [result["checksum"]] if "checksum" in result else []
        return Sample(result["real_time"], result["label"], checksums)


def has_package(python: Path, package: str) -> bool:
    probe = f"import importlib.util as u; print(u.find_spec({package!r}) is not None)"
    return output_of(python, "-I", "-c", probe).strip() == "True"


class Server:
    """A script under server/serve.py, which ends when this process does."""

    # Threads spin for a while after their work, which would slow whoever is timed next.
    SPINNING_SECONDS = 0.25

    def __init__(self, name: str, python: Path, script: str) -> None:
        self._name = name
        serve = BENCHMARKS / "server" / "serve.py"
        try:
            self._process = subprocess.Popen(
                [python, "-B", "-W", "ignore", serve, BENCHMARKS / script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        except OSError as error:
            raise BenchError(f"cannot run {python}: {error.strerror}") from error

    def call(self, function: str, *arguments: object) -> Any:
        with suppress(BrokenPipeError):  # The answer is then missing too.
            print(json.dumps([function, *arguments]), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline() if self._process.stdout else ""
        if not line:
            task = f"{function}({', '.join(map(str, arguments))})"
            status = self._process.wait()
            raise BenchError(f"{self._name} failed in {task}, with exit status {status}")
        time.sleep(self.SPINNING_SECONDS)
        return json.loads(line)


class PythonPeer:
    """The rows of a script that defines `rows()` and `measure(row, seconds)`."""

    def __init__(self, server: Server, seconds: float) -> None:
        self.server = server
        self._seconds = seconds
        self.rows: list[str] = server.call("rows")

    def seconds_for(self, row: str) -> float:
        return self._seconds

    def measure(self, row: str) -> Sample:
        return Sample(**self.server.call("measure", row, self.seconds_for(row)))
