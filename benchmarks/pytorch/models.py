"""Full-size models from transformers. Their weights are random, so nothing is downloaded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from row import Row, Step


class TensorsOnly(nn.Module):  # type: ignore[misc]
    """Gives a tuple in place of one of transformers' classes, which a .pt2 file would name."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(x).values())


@dataclass
class Model:
    make_network: Callable[[], nn.Module]
    make_input: Callable[[], Tensor]
    has_onnx: bool = True

    @cached_property
    def module(self) -> nn.Module:
        torch.manual_seed(0)
        return TensorsOnly(self.make_network()).eval()

    def prepare(self) -> Step:
        return partial(torch.inference_mode()(self.module.forward), self.make_input())

    def export(self, path: Path) -> None:
        """Writes the model as .pt2 or .onnx, or an input for it as .npy."""
        # A run that is cut short must not leave a file that looks whole.
        unfinished = path.with_suffix(".unfinished")
        with unfinished.open("wb") as file:
            if path.suffix == ".npy":
                np.save(file, self.make_input().numpy())
            elif path.suffix == ".onnx":
                torch.onnx.export(self.module, (self.make_input(),), file, dynamo=False)
            else:
                torch.export.save(torch.export.export(self.module, (self.make_input(),)), file)
        unfinished.replace(path)


def resnet(block: str, depths: list[int], first_width: int) -> nn.Module:
    network = transformers.ResNetForImageClassification(
        transformers.ResNetConfig(
            layer_type=block,
            depths=depths,
            hidden_sizes=[first_width << stage for stage in range(len(depths))],
            num_labels=1000,
        )
    )
    # As ResNets are usually written, and the faster way for PyTorch.
    for rectifier in filter(lambda layer: isinstance(layer, nn.ReLU), network.modules()):
        rectifier.inplace = True
    return network


resnet18 = partial(resnet, "basic", [2, 2, 2, 2], 64)
resnet50 = partial(resnet, "bottleneck", [3, 4, 6, 3], 256)


def bert_base() -> nn.Module:
    return transformers.BertModel(transformers.BertConfig())


def gpt2() -> nn.Module:
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))


# The inputs are those that `strata run --bench` makes up: random floats, and integers that are 1.


def images(batch: int) -> Callable[[], Tensor]:
    return partial(torch.randn, batch, 3, 224, 224)


def tokens(length: int) -> Callable[[], Tensor]:
    return partial(torch.ones, 1, length, dtype=torch.int64)


MODELS = {
    "resnet18_b1": Model(resnet18, images(1)),
    "resnet18_b8": Model(resnet18, images(8)),
    "resnet50_b1": Model(resnet50, images(1)),
    "resnet50_b8": Model(resnet50, images(8)),
    "bert_base_b1_s128": Model(bert_base, tokens(128)),
    "gpt2_b1_s128": Model(gpt2, tokens(128), has_onnx=False),  # The exporter fails on it.
}

ROWS = {name: Row(model.prepare) for name, model in MODELS.items()}
