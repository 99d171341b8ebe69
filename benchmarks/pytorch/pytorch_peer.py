"""PyTorch's side of ./dev bench. It has the models only if transformers is installed."""

import sys
from importlib.util import find_spec
from pathlib import Path

import modes

ROWS = dict(modes.ROWS)
MODELS = {}
if find_spec("transformers"):
    import models

    ROWS |= models.ROWS
    MODELS = models.MODELS


def rows() -> list[str]:
    return list(ROWS)


def exportable(suffix: str) -> list[str]:
    return [name for name, model in MODELS.items() if suffix != ".onnx" or model.has_onnx]


def measure(row: str, seconds: float) -> dict[str, object]:
    return {"nanoseconds": ROWS[row].measure(seconds)}


def export(model: str, path: str) -> None:
    MODELS[model].export(Path(path))


def borrow_packages(folder: str) -> None:
    """Puts another environment's packages last on the path, so that they displace none here."""
    sys.path.append(folder)
