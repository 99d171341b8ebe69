"""export_model.py EXTENSION FOLDER: exports a model that calls it, with inputs and results."""

import sys
from pathlib import Path

import torch


def main() -> None:
    torch.ops.load_library(sys.argv[1])
    folder = Path(sys.argv[2])

    def forward(_: object, x: torch.Tensor) -> torch.Tensor:
        total = x.sin()
        torch.ops.kinds.accumulate(total, torch.ops.kinds.cube(x))
        return torch.ops.kinds.inferred(total, x, 0.5).relu()

    model = type("Model", (torch.nn.Module,), {"forward": forward})()
    x = torch.linspace(-2, 2, 12).reshape(3, 4)
    torch.export.save(torch.export.export(model, (x,)), folder / "model.pt2")
    torch.save({"x": x, "y": model(x)}, folder / "model.pt")


if __name__ == "__main__":
    main()
