"""Exports a language model from transformers, with a static cache, for generate.cpp.

    python export_decoder.py MODEL decoder.pt2 --capacity 512

MODEL is a folder or a name that `from_pretrained` takes. The program takes `input_ids` [1, n] and
`cache_position` [n], and gives the logits [1, n, vocabulary].
"""

import argparse

import torch
import transformers
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache


def export_decoder(
    model: transformers.PreTrainedModel, capacity: int
) -> torch.export.ExportedProgram:
    model.generation_config = transformers.GenerationConfig(cache_implementation="static")
    model.generation_config.use_cache = True
    cached = TorchExportableModuleWithStaticCache(model.eval(), 1, capacity)
    positions = torch.arange(2)
    length = torch.export.Dim("length", min=1, max=capacity - 1)
    with torch.no_grad():
        return torch.export.export(
            cached,
            args=(),
            kwargs={"input_ids": torch.zeros(1, 2, dtype=torch.int64), "cache_position": positions},
            dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports a language model with a static cache.")
    parser.add_argument("model", help="a folder or a name that from_pretrained takes")
    parser.add_argument("output", help="the .pt2 file to write")
    parser.add_argument("--capacity", type=int, default=512, help="the most tokens of a sequence")
    options = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    torch.export.save(export_decoder(model, options.capacity), options.output)


if __name__ == "__main__":
    main()
