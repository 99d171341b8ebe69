"""Writes the files beside it, with PyTorch 2.14.1: make_files.py FOLDER [ROWS COLUMNS]."""

import itertools
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed
from safetensors.torch import save_file

Q = torch.ops.quantized_decomposed
ATEN = torch.ops.aten
FLOAT8 = [
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.float8_e4m3fnuz,
    torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
]
INT8 = (-128, 127, torch.int8)


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def elements(x):
    numbers = (x.double() if x.is_floating_point() else x.long()).flatten().tolist()
    return [each if math.isfinite(each) else str(each) for each in numbers]


def result(x):
    return {"dtype": name_of(x.dtype), "shape": list(x.shape), "values": elements(x)}


def argument(x):
    if isinstance(x, torch.Tensor):
        x = x.contiguous()
        layout = {"strides": list(x.stride()), "offset": 0, "storage": elements(x)}
        return {"dtype": name_of(x.dtype), "shape": list(x.shape), **layout}
    if isinstance(x, torch.dtype):
        return {"dtype": name_of(x)}
    return {"float": x} if isinstance(x, float) else x


def recorded(op, *args, tolerance=0, **kwargs):
    out = op(*args, **kwargs)
    return {
        "op": op.name(),
        "args": [argument(each) for each in args],
        "kwargs": {key: argument(each) for key, each in kwargs.items()},
        "out": [result(each) for each in (out if isinstance(out, tuple) else [out])],
        "rtol": tolerance,
        "atol": tolerance,
    }


def affine_calls(x, scales, zeros, codes):
    """`scales` and `zeros` have an element for each row, and `codes` is a range and a dtype."""
    low, high, dtype = codes
    out = {"out_dtype": x.dtype}
    bounds = (torch.tensor(low), torch.tensor(high), dtype)
    q = Q.quantize_per_tensor(x, 0.05, 3, *codes)
    yield recorded(Q.quantize_per_tensor.default, x, 0.05, 3, *codes)
    yield recorded(Q.quantize_per_tensor.tensor, x, scales[:1], zeros[:1], *codes)
    yield recorded(Q.quantize_per_tensor.tensor2, x, scales[0], zeros[0], *bounds)
    yield recorded(Q.dequantize_per_tensor.default, q, 0.05, high // 3, *codes, **out)
    yield recorded(Q.dequantize_per_tensor.tensor, q, scales[:1], zeros[:1], *codes, **out)
    yield recorded(Q.dequantize_per_tensor.tensor2, q, scales[0], zeros[0], *bounds)
    yield recorded(Q.quantize_per_channel.default, x.t(), scales, zeros, -1, *codes)
    yield recorded(Q.quantize_per_token.default, x, scales[:, None], zeros[:, None], *codes)
    groups = (torch.stack([scales, 2 * scales], 1), torch.stack([zeros, zeros + 1], 1))
    size = x.shape[1] // 2
    yield recorded(Q.quantize_per_channel_group.default, x, *groups, *codes, size)
    if dtype in FLOAT8:
        return
    yield recorded(Q.dequantize_per_channel.default, q, scales, zeros, 0, *codes, **out)
    yield recorded(Q.dequantize_per_channel.default, q, scales, None, 0, *codes)
    tokens = (scales[:, None], zeros[:, None])
    yield recorded(Q.dequantize_per_token.default, q, *tokens, *codes, x.dtype)
    yield recorded(Q.dequantize_per_channel_group.default, q, *groups, *codes, size, x.dtype)


def other_calls(x, scales, zeros):
    for op in [Q.choose_qparams.tensor, Q.choose_qparams_symmetric.tensor]:
        yield recorded(op, x, -128, 127, 1e-7, torch.int8)
        yield recorded(op, x.abs(), 0, 255, 1e-7, torch.uint8)
        yield recorded(op, x[:1] * 0, -8, 7, 1e-3, torch.int8)
    yield recorded(Q.choose_qparams_per_token.default, x, torch.int8)
    yield recorded(Q.choose_qparams_per_token_asymmetric.default, x, torch.int8)
    yield recorded(Q._choose_qparams_per_token_asymmetric_impl.default, x, torch.int8)
    yield recorded(Q.convert_element_type.no_fuse, x, torch.float16)
    yield recorded(Q.fake_quant_per_channel.default, x.float(), scales, zeros, 0, -8, 7)
    scales, zeros = scales.float(), zeros.int()
    yield recorded(ATEN.fake_quantize_per_tensor_affine.default, x, 0.05, 3, -8, 7)
    yield recorded(ATEN.fake_quantize_per_tensor_affine_cachemask.default, x, 0.05, 3, -128, 127)
    one = (scales[:1], zeros[:1])
    yield recorded(ATEN.fake_quantize_per_tensor_affine.tensor_qparams, x, *one, -128, 127)
    switched = ATEN._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default
    for enabled in [0, 1]:
        yield recorded(switched, x, *one, torch.tensor([enabled]), -8, 7)
    yield recorded(ATEN.fake_quantize_per_channel_affine.default, x, scales, zeros, 0, -128, 127)
    masking = ATEN.fake_quantize_per_channel_affine_cachemask.default
    yield recorded(masking, x, scales, zeros + 0.3, 0, -8, 7)


def product_calls():
    a, b = torch.randn(2, 16).to(FLOAT8[0]), torch.randn(16, 3).to(FLOAT8[1])
    op, half = ATEN._scaled_mm.default, torch.tensor(0.5)
    rows, columns, bias = torch.rand(2, 1), torch.rand(1, 3), torch.randn(3)
    yield recorded(op, a, b, rows, columns, bias, None, torch.float32, tolerance=1e-5)
    yield recorded(op, a, b, half, half, None, half)


def calls(rows, columns, every_pair):
    floats = [torch.float32, torch.bfloat16, torch.float16]
    ranges = [INT8, (0, 255, torch.uint8), (-32768, 32767, torch.int16), (-448, 448, FLOAT8[0])]
    scales = torch.rand(rows, dtype=torch.float64) / 10 + 0.01
    zeros = torch.randint(6, (rows,))
    scales[-1] = 0.25
    pairs = itertools.product(floats, ranges) if every_pair else zip(floats + floats[:1], ranges)
    for dtype, codes in pairs:
        x = torch.randn(rows, columns) * 4
        x[-1] = torch.arange(columns) / 8  # Every other one lies halfway between two codes.
        for wide in [True, False] if every_pair else [dtype == torch.float32]:
            qparams = (scales, zeros) if wide else (scales.to(dtype), zeros.int())
            yield from affine_calls(x.to(dtype), *qparams, codes)
        if every_pair or codes[2] in (torch.int8, torch.uint8):
            yield from other_calls(x.to(dtype), scales, zeros)
    yield from product_calls()


def float8_files(folder):
    """Every code as float32, and the code of each float32 at or beside a rounding boundary."""
    top = torch.arange(4096, dtype=torch.int32) << 20
    bits = torch.stack([top + low for low in [0, 1, (1 << 19) - 1, 1 << 19, (1 << 19) + 1]])
    codes = torch.arange(256, dtype=torch.uint8)
    tensors = {}
    for dtype in FLOAT8:
        tensors[f"{name_of(dtype)}.codes"] = codes.clone().view(dtype)
        tensors[f"{name_of(dtype)}.numbers"] = codes.view(dtype).float()
        tensors[f"{name_of(dtype)}.rounded"] = bits.view(torch.float32).to(dtype)
    torch.save(tensors, folder / "float8.pt")
    named = {key: each for key, each in tensors.items() if "codes" in key and "uz" not in key}
    save_file(named, folder / "float8.safetensors")


class Int4Linear(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        groups = weight.unflatten(1, (-1, 32))
        low, high = groups.aminmax(dim=2, keepdim=True)
        scales = (high - low) / 15
        codes = ((groups - low) / scales).round().flatten(1).int()
        self.register_buffer("packed", ATEN._convert_weight_to_int4pack_for_cpu(codes, 1))
        qparams = torch.cat([scales, low + 8 * scales], 2).transpose(0, 1).contiguous()
        self.register_buffer("qparams", qparams)

    def forward(self, x):
        return ATEN._weight_int4pack_mm_for_cpu(x, self.packed, 32, self.qparams)


class Mixed(torch.nn.Module):
    """A static and a dynamic PT2E layer, and then one of float8."""

    def __init__(self):
        super().__init__()
        self.register_buffer("codes", torch.randint(-127, 128, (16, 16), dtype=torch.int8))
        self.register_buffer("scales", torch.rand(16, dtype=torch.float64) / 100)
        self.register_buffer("zeros", torch.zeros(16, dtype=torch.int64))
        self.bias = torch.nn.Parameter(torch.randn(16))
        self.narrow = torch.nn.Parameter(torch.randn(4, 16).to(FLOAT8[0]))

    def forward(self, x):
        linear = torch.nn.functional.linear
        weight = Q.dequantize_per_channel(self.codes, self.scales, self.zeros, 0, *INT8)
        static = (0.02, 120, 0, 255, torch.uint8)
        x = linear(Q.dequantize_per_tensor(Q.quantize_per_tensor(x, *static), *static), weight)
        dynamic = (*Q.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8), *INT8)
        x = Q.dequantize_per_tensor.tensor(Q.quantize_per_tensor.tensor(x, *dynamic), *dynamic)
        x = linear(x, weight, self.bias)
        return linear(x.to(FLOAT8[1]).float(), self.narrow.float())


def save_program(path, model, x):
    program = torch.export.export(model, (x,))
    for node in program.graph.nodes:  # These hold the paths of source files.
        node.meta.pop("stack_trace", None)
        node.meta.pop("from_node", None)
    torch.export.save(program, path.with_suffix(".pt2"))
    save_file({"x": x, "y": model(x).detach()}, path.with_suffix(".safetensors"))


def main():
    folder, sizes = Path(sys.argv[1]), [int(each) for each in sys.argv[2:]]
    torch.manual_seed(0)
    if capability := os.environ.get("ATEN_CPU_CAPABILITY"):
        model = Int4Linear(torch.randn(112, 128))
        save_program(folder / f"int4_{capability}", model, torch.randn(2, 128))
        return
    with open(folder / "calls.jsonl", "w") as file:
        for i, call in enumerate(calls(*(sizes or [2, 6]), bool(sizes))):
            print(json.dumps({"id": str(i), **call}, separators=(",", ":")), file=file)
    if sizes:
        return
    float8_files(folder)
    save_program(folder / "mixed", Mixed(), torch.randn(2, 3, 16))
    for capability in ["default", "avx2", "avx512"]:
        environment = {**os.environ, "ATEN_CPU_CAPABILITY": capability}
        subprocess.run([sys.executable, *sys.argv], env=environment, check=True)


if __name__ == "__main__":
    main()
