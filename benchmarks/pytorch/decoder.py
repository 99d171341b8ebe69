"""Exports the Llama of the decoding rows, with random weights, as the manual's script would."""

import sys
from importlib import import_module
from pathlib import Path

import torch
import transformers

from decoder_shape import CAPACITY, CONFIG


def write(path: str) -> None:
    sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**CONFIG, tie_word_embeddings=True)
    export = import_module("export_decoder").export_decoder
    with Path(path).open("wb") as file:
        torch.export.save(export(transformers.LlamaForCausalLM(config), CAPACITY), file)
