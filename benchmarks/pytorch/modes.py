"""The rows of strata/own_rows.cpp that PyTorch offers from Python only."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, func, nn
from torch._higher_order_ops.map import map as map_rows
from torch._subclasses.fake_tensor import FakeTensorMode
from torch._subclasses.schema_check_mode import SchemaCheckMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import cross_entropy, linear, relu
from torch.utils._python_dispatch import TorchDispatchMode

from row import Row, Step

CALLS_PER_RUN = 1000


class PassOn(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(
        self,
        op: Callable[..., object],
        types: object,
        args: tuple[object, ...] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        return op(*args, **(kwargs or {}))


def small_calls(x: Tensor, b: Tensor) -> Tensor:
    for _ in range(CALLS_PER_RUN // 2):
        x = torch.tanh(x * b)
    return x


def under(make_mode: Callable[[], Any], x: Tensor, b: Tensor) -> Tensor:
    with make_mode():
        return small_calls(x, b)


def on_fakes(x: Tensor, b: Tensor) -> Tensor:
    with FakeTensorMode() as mode:
        return small_calls(mode.from_tensor(x), mode.from_tensor(b))


def traced(x: Tensor, b: Tensor) -> object:
    return make_fx(small_calls, tracing_mode="fake")(x, b)


def per_op(run: Callable[[Tensor, Tensor], object], sizes: tuple[int, ...] = (8,)) -> Row:
    return Row(lambda: partial(run, torch.randn(sizes), torch.randn(8)), CALLS_PER_RUN)


def map_forward_and_backward() -> Step:
    xs = torch.randn(1000, 8)
    w = torch.randn(8, requires_grad=True)

    def step() -> object:
        rows = map_rows(lambda row, factor: torch.tanh(row * factor), xs, w)
        return torch.autograd.grad(rows.sum(), w)

    return step


def small_mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(16, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)
    )


def per_sample_grads() -> Step:
    def loss(w: list[Tensor], x: Tensor, label: Tensor) -> Tensor:
        hidden = relu(linear(relu(linear(x, w[0], w[1])), w[2], w[3]))
        return cross_entropy(linear(hidden, w[4], w[5]), label)

    weights = [parameter.detach() for parameter in small_mlp().parameters()]
    step = func.vmap(func.grad(loss), in_dims=(None, 0, 0))
    return partial(step, weights, torch.randn(32, 16), torch.randint(10, (32,)))


def export_and_unflatten() -> Step:
    mlp = small_mlp()
    x = torch.randn(32, 16)
    return lambda: torch.export.unflatten(torch.export.export(mlp, (x,)))


def inverse_rms(x: Tensor) -> Tensor:
    return torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-6)


def checked_operator() -> Step:
    def kernel(x: Tensor, weight: Tensor) -> Tensor:
        return x * inverse_rms(x) * weight

    def save(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        scale = inverse_rms(x)
        unit = x * scale
        inner = grad * weight
        return scale * (inner - unit * (inner * unit).mean(-1, keepdim=True)), (grad * unit).sum(0)

    op = torch.library.custom_op("bench::rms_norm", kernel, mutates_args=())
    op.register_fake(lambda x, weight: torch.empty_like(x))
    op.register_autograd(backward, setup_context=save)
    sample = (torch.randn(4, 8, requires_grad=True), torch.randn(8, requires_grad=True))
    return partial(torch.library.opcheck, op, sample)


ROWS = {
    "user_mode_per_op": per_op(partial(under, PassOn)),
    "schema_check_per_op": per_op(partial(under, SchemaCheckMode)),
    "fake_per_op": per_op(on_fakes),
    "trace_per_op": per_op(traced),
    "functionalize_per_op": per_op(func.functionalize(small_calls)),
    "vmap_per_op": per_op(func.vmap(small_calls, in_dims=(0, None)), (4, 8)),
    "map_1000_fwd_bwd": Row(map_forward_and_backward),
    "per_sample_grads": Row(per_sample_grads),
    "export_unflatten_mlp": Row(export_and_unflatten),
    "opcheck_rms_norm": Row(checked_operator),
}
