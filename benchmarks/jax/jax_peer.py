"""JAX's side of ./dev bench: the twins of the rows in ../strata/program_rows.cpp."""

import time
from functools import cache

import jax
import numpy as np

from programs import PROGRAMS
from row import Row, Step

COMPILE_SUFFIX = "_compile"

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)  # For the pendulum, and for making the inputs.
jax.config.update("jax_enable_compilation_cache", False)


def jitted(name: str) -> Step:
    function, make_arguments = PROGRAMS[name]
    compiled = jax.jit(function)
    arguments = jax.block_until_ready(make_arguments())
    return lambda: jax.block_until_ready(compiled(*arguments))


@cache
def row_of(name: str) -> Row:
    return Row(lambda: jitted(name))


def checksum(step: Step) -> float:
    return sum(float(np.abs(np.asarray(leaf, float)).sum()) for leaf in jax.tree.leaves(step()))


def nanoseconds_of(step: Step) -> int:
    start = time.perf_counter_ns()
    step()
    return time.perf_counter_ns() - start


def measure_compiling(name: str) -> dict[str, object]:
    """The first call, less the fastest of the next three."""
    step = jitted(name)
    jax.clear_caches()
    first, *later = (nanoseconds_of(step) for _ in range(4))
    return {"nanoseconds": first - min(later), "results": [checksum(step)]}


def rows() -> list[str]:
    return [name + suffix for name in PROGRAMS for suffix in ("", COMPILE_SUFFIX)]


def measure(row: str, seconds: float) -> dict[str, object]:
    if row.endswith(COMPILE_SUFFIX):
        return measure_compiling(row.removesuffix(COMPILE_SUFFIX))
    # This call comes first, since it compiles again if another row has cleared the caches.
    results = [checksum(row_of(row).step)]
    return {"nanoseconds": row_of(row).measure(seconds), "results": results}
