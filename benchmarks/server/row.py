"""What a row is, and how it is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

Step = Callable[[], object]

FEWEST_CALLS = 3


@dataclass
class Row:
    """`prepare` makes the inputs, untimed, and gives a step that does `units` units of work."""

    prepare: Callable[[], Step]
    units: int = 1

    @cached_property
    def step(self) -> Step:
        step = self.prepare()
        step()  # Fills caches, starts threads and compiles primitives.
        return step

    def measure(self, seconds: float) -> float:
        """The median of the nanoseconds for a unit, over calls that take `seconds` in all."""
        step = self.step
        times: list[int] = []
        end = time.monotonic() + seconds
        while len(times) < FEWEST_CALLS or time.monotonic() < end:
            start = time.perf_counter_ns()
            step()
            times.append(time.perf_counter_ns() - start)
        return statistics.median(times) / self.units
