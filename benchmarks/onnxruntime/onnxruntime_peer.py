"""ONNX Runtime's side of ./dev bench, on the files that ../pytorch/models.py writes."""

import sysconfig
from functools import cache, partial

import numpy as np
import onnxruntime

from row import Row


@cache
def session_for(model: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    # Spinning stays on, since it is faster. It ends well within the pause that follows each sample.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def measure(model: str, inputs: str, seconds: float) -> dict[str, object]:
    session = session_for(model)
    [parameter] = session.get_inputs()
    call = partial(session.run, None, {parameter.name: np.load(inputs)})
    results = np.concatenate([output.ravel() for output in call()])
    return {"nanoseconds": Row(lambda: call).measure(seconds), "results": results.tolist()}


def packages() -> str:
    """The folder that holds onnx, which PyTorch needs in order to write a model."""
    return sysconfig.get_path("platlib")
