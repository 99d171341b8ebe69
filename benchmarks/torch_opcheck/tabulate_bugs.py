"""Puts each bug of tests/gallery/ to torch.library.opcheck, and prints a Markdown table.

Run it with the Python of a conda environment that has pytorch-cpu:

    ENV/bin/python benchmarks/torch_opcheck/tabulate_bugs.py build/release/bin/gallery_test
"""

import argparse
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
GALLERY = ROOT / "tests" / "gallery"
NO_BUG = 0
PASSES = "passes"
DIES = "the process dies"
SPELLINGS = {"rms norm": "RMSNorm", "kv": "KV", "nms": "NMS", "dlpack": "DLPack"}


@dataclass(frozen=True)
class Case:
    """What one test of the gallery recorded."""

    family: str
    name: str
    op: str
    bug: int
    arguments: str
    option: str
    failed_checks: str


def run_gallery(program: Path) -> list[Case]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [str(program), "--gtest_brief=1", f"--gtest_output=json:{report}"]
        subprocess.run(command, check=True, stdout=sys.stderr)
        suites = json.loads(report.read_text())["testsuites"]
    return [
        Case(
            family=suite["name"],
            name=test["name"],
            op=test["op"],
            bug=int(test["bug"]),
            arguments=test["arguments"],
            option=test["option"],
            failed_checks=test["failed_checks"],
        )
        for suite in suites
        for test in suite["testsuite"]
        if "bug" in test
    ]


def build_extension() -> Path:
    library = ROOT / "build" / "torch_opcheck" / "libgallery.so"
    sources = [HERE / "extension.cpp", HERE / "framework.h", *(GALLERY / "kernels").iterdir()]
    if library.exists() and all(x.stat().st_mtime < library.stat().st_mtime for x in sources):
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    env = Path(sys.prefix)
    # Unoptimised, as the tests are. This folder comes first, for its framework.h.
    flags = ["-std=c++20", "-O0", "-fopenmp", "-fPIC", "-shared", f"-I{HERE}", f"-I{GALLERY}"]
    torch_flags = [f"-isystem{env}/include", f"-L{env}/lib", "-ltorch_cpu", "-lc10"]
    subprocess.run(["g++", *flags, str(sources[0]), "-o", str(library), *torch_flags], check=True)
    return library


def add_rules(lib: Any, fault: str) -> None:
    """Gives each operator what Strata's has. A rule is wrong only if `fault` names its test."""

    def like_first(x: Any, *_: Any) -> Any:
        return x.new_empty(x.shape)

    def rotary(x: Any, *_: Any) -> Any:
        return torch.empty_like(x) if fault == "ShapeRuleKeepsTheStrides" else like_first(x)

    def nms(boxes: Any, *_: Any) -> Any:
        keeps_all = fault == "ShapeRuleKeepsEveryBox"
        count = boxes.shape[0] if keeps_all else torch.library.get_ctx().new_dynamic_size()
        return boxes.new_empty((count,), dtype=torch.int64)

    def save(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs[:2])
        ctx.eps = inputs[2]

    def backward(ctx: Any, grad: Any) -> Any:
        return *torch.ops.gallery.rms_norm_backward(grad, *ctx.saved_tensors, ctx.eps), None

    def decomposition(x: Any, weight: Any, eps: float) -> Any:
        return (x * torch.rsqrt((x * x).mean(-1, keepdim=True) + eps) * weight).contiguous()

    fakes: dict[str, Any] = {
        **dict.fromkeys(["rms_norm", "softmax", "token_shift", "scale"], like_first),
        **dict.fromkeys(
            ["rms_norm_out", "cache_update", "cache_append", "fill_mask"], lambda *_: None
        ),
        "rms_norm_backward": lambda grad, x, weight, eps: (like_first(x), like_first(weight)),
        "rotary": rotary,
        "nms": nms,
        "squared_norm": lambda x: x.new_empty(()),
    }
    for name, fake in fakes.items():
        torch.library.register_fake(f"gallery::{name}", fake, lib=lib)
    torch.library.register_autograd("gallery::rms_norm", backward, setup_context=save, lib=lib)
    lib.impl("composite_rms_norm", decomposition, "CompositeImplicitAutograd")


def make_argument(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    values = torch.tensor(item["values"], dtype=torch.float64).reshape(item["sizes"])
    return values.to(getattr(torch, item["dtype"])).clone().requires_grad_(item["requires_grad"])


def is_on_cpu(case: Case) -> bool:
    return all(x["device"] == "cpu" for x in json.loads(case.arguments) if isinstance(x, dict))


def failed_tests(extension: ctypes.CDLL, case: Case, has_bug: bool) -> list[str]:
    lib = torch.library.Library("gallery", "FRAGMENT")
    add_rules(lib, case.name if has_bug else "")
    extension.plant(case.bug if has_bug else NO_BUG)
    op = getattr(torch.ops.gallery, case.op.removeprefix("gallery::")).default
    arguments = tuple(map(make_argument, json.loads(case.arguments)))
    results = torch.library.opcheck(op, arguments, raise_exception=False)
    failures = {test: result for test, result in results.items() if result != "SUCCESS"}
    for test, error in failures.items():
        print(f"{case.name}: {test}: {' '.join(str(error).split())[:200]}", file=sys.stderr)
    return list(failures)


def verdict_of_child(extension: ctypes.CDLL, case: Case, has_bug: bool) -> str:
    """A process for each run, so that no damage to the heap carries over."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(60)  # A damaged heap can also hang it.
            failed = ", ".join(f"`{test}`" for test in failed_tests(extension, case, has_bug))
            os.write(writing, (failed or PASSES).encode())
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        verdict = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code > 0:
        raise RuntimeError(f"{case.name} could not be put to PyTorch")
    return verdict if code == 0 else DIES


def warm_up() -> None:
    """Has the compiler's modules imported once, and not in each child. It starts no threads."""
    torch.library.opcheck(torch.ops.aten.neg.default, (torch.ones(2, requires_grad=True),))


def words(name: str) -> str:
    text = re.sub(r"(?<!^)(?=[A-Z])", " ", name).lower()
    for plain, spelling in SPELLINGS.items():
        text = text.replace(plain, spelling)
    return text


def describe(verdicts: Counter[str]) -> str:
    return "; ".join(
        ("misses it" if verdict == PASSES else verdict)
        + (f" ({count} of {verdicts.total()})" if len(verdicts) > 1 else "")
        for verdict, count in verdicts.most_common()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("gallery_test", type=Path, help="the gallery's test program")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each bug")
    options = parser.parse_args()

    cases = run_gallery(options.gallery_test)
    extension = ctypes.CDLL(str(build_extension()))
    warm_up()

    twins = {(case.op, case.arguments): case for case in cases if is_on_cpu(case)}
    alarms = [x.op for x in twins.values() if verdict_of_child(extension, x, False) != PASSES]
    if alarms:
        sys.exit(f"PyTorch fails right kernels, so its findings would mean nothing: {alarms}")

    print("| kernel | bug | Strata's check | `torch.library.opcheck` |\n|---|---|---|---|")
    totals: Counter[str] = Counter()
    for case in cases:
        if is_on_cpu(case):
            runs = Counter(verdict_of_child(extension, case, True) for _ in range(options.repeats))
            theirs = describe(runs)
            kind = "found" if set(runs) - {PASSES, DIES} else "fatal" if DIES in runs else "missed"
        else:
            theirs = kind = "cannot be expressed"
        totals[kind] += 1
        ours = f"`{case.failed_checks}`" + (f", with `.{case.option}`" if case.option else "")
        print(f"| {words(case.family)} | {words(case.name)} | {ours} | {theirs} |", flush=True)
    counts = ", ".join(f"{count} {kind}" for kind, count in totals.most_common())
    print(f"\nPyTorch {torch.__version__}, {len(cases)} bugs: {counts}. All right kernels pass.")


if __name__ == "__main__":
    main()
