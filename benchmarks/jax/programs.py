"""The twins of ../strata/programs.h, function for function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, grad, lax, nn, vmap

Pair = tuple[Array, Array]


def wave(shape: list[int], scale: float = 1) -> Array:
    """The same elements as `wave` in programs.h gives."""
    squares = np.arange(np.prod(shape), dtype=np.float64).reshape(shape) ** 2
    return jnp.asarray(scale * np.sin(squares), np.float32)


def swing(p: Pair, forces: Array) -> Array:
    gravity, friction = p

    def slope(angle: Array, speed: Array, force: Array) -> Pair:
        return speed, force - gravity * jnp.sin(angle) - friction * speed

    def step(state: Pair, force: Array) -> tuple[Pair, Array]:
        angle, speed = state
        turn, push = slope(angle, speed, force)
        turn, push = slope(angle + 0.005 * turn, speed + 0.005 * push, force)
        return (angle + 0.01 * turn, speed + 0.01 * push), angle

    start = jnp.ones((), np.float64), jnp.zeros((), np.float64)
    angles = lax.scan(step, start, forces)[1]
    return (angles * angles).mean()


def recur(w: Array, xs: Array) -> Array:
    def step(before: Array, x: Array) -> Pair:
        after = jnp.tanh(before @ w + x)
        return after, after

    hs = lax.scan(step, jnp.zeros([16, 64], xs.dtype), xs)[1]
    return (hs * hs).mean()


def position(network: list[Array], t: Array) -> Array:
    w1, b1, w2, b2, w3 = network
    return 1 - t + t * t * (w3 @ jnp.tanh(w2 @ jnp.tanh(w1 * t + b1) + b2))


def residual(network: list[Array], t: Array) -> Array:
    speed = grad(position, argnums=1)
    acceleration = grad(speed, argnums=1)
    return acceleration(network, t) + 2 * speed(network, t) + 17 * position(network, t)


def misfit(network: list[Array], ts: Array) -> Array:
    return (vmap(residual, in_axes=(None, 0))(network, ts) ** 2).mean()


def energy(x: Array) -> Array:
    d = jnp.expand_dims(x, 1) - jnp.expand_dims(x, 0)
    return lax.rsqrt((d * d).sum(-1) + 0.01).sum()


def rms_norm(x: Array) -> Array:
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def norm_and_gate(x: Array, g: Array, w: Array) -> Array:
    return x + rms_norm(x) * w * g * nn.sigmoid(g)


def transform(blocks: list[list[Array]], x: Array) -> Array:
    def norm(given: Array) -> Array:
        return rms_norm(given - given.mean(-1, keepdims=True))

    def heads(h: Array) -> Array:
        # JAX's attention takes the heads after the positions, so nothing is transposed.
        return h.reshape(8, 128, 4, 64)

    for qkv, out, up, down in blocks:
        parts = jnp.split(norm(x) @ qkv, 3, axis=-1)
        attended = nn.dot_product_attention(*map(heads, parts), is_causal=True)
        x += attended.reshape(x.shape) @ out
        x += nn.gelu(norm(x) @ up, approximate=False) @ down
    return (x * x).mean()


def make_network() -> list[Array]:
    return [wave([32], 2), wave([32]), wave([32, 32], 0.2), wave([32], 0.1), wave([32], 0.2)]


def make_block() -> list[Array]:
    return [wave(shape, 0.03) for shape in ([256, 768], [256, 256], [256, 1024], [1024, 256])]


class Program(NamedTuple):
    function: Callable[..., Any]
    make_arguments: Callable[[], tuple[Any, ...]]


PROGRAMS = {
    "pendulum_scan_grad": Program(
        grad(swing),
        lambda: (tuple(jnp.array([9.8, 0.1], np.float64)), wave([2000]).astype(np.float64)),
    ),
    "rnn_scan_grad": Program(grad(recur), lambda: (wave([64, 64], 0.1), wave([256, 16, 64]))),
    "pinn_grad": Program(grad(misfit), lambda: (make_network(), abs(wave([128])))),
    "nbody_forces": Program(grad(energy), lambda: (wave([1024, 3]),)),
    "norm_gate_by_hand": Program(
        norm_and_gate, lambda: (wave([2048, 1024]), wave([2048, 1024], 2), wave([1024]))
    ),
    "transformer_grad": Program(
        grad(transform), lambda: ([make_block() for _ in range(4)], wave([8, 128, 256]))
    ),
}
