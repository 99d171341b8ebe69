"""Writes the Llama of the decoding rows for llama.cpp, in float32 and with random weights."""

from collections.abc import Iterator

import gguf
import numpy as np

from decoder_shape import CAPACITY, CONFIG


def tensor_shapes() -> Iterator[tuple[str, list[int]]]:
    """With no "output", the last product uses the embedding's table."""
    hidden, wide = CONFIG["hidden_size"], CONFIG["intermediate_size"]
    shared = hidden * CONFIG["num_key_value_heads"] // CONFIG["num_attention_heads"]
    yield "token_embd", [CONFIG["vocab_size"], hidden]
    for layer in range(CONFIG["num_hidden_layers"]):
        for part, rows in [("q", hidden), ("k", shared), ("v", shared), ("output", hidden)]:
            yield f"blk.{layer}.attn_{part}", [rows, hidden]
        for part in ["gate", "up"]:
            yield f"blk.{layer}.ffn_{part}", [wide, hidden]
        yield f"blk.{layer}.ffn_down", [hidden, wide]
        for part in ["attn", "ffn"]:
            yield f"blk.{layer}.{part}_norm", [hidden]
    yield "output_norm", [hidden]


def vocabulary() -> list[str]:
    """No text is tokenized, but llama.cpp wants a token for each byte."""
    words = ["<unk>", "<s>", "</s>"] + [f"<0x{code:02X}>" for code in range(256)]
    return words + [f"word{number}" for number in range(CONFIG["vocab_size"] - len(words))]


def write(path: str) -> None:
    file = gguf.GGUFWriter(path, arch="llama")
    for key, value in {
        "block_count": CONFIG["num_hidden_layers"],
        "context_length": CAPACITY,
        "embedding_length": CONFIG["hidden_size"],
        "feed_forward_length": CONFIG["intermediate_size"],
        "attention.head_count": CONFIG["num_attention_heads"],
        "attention.head_count_kv": CONFIG["num_key_value_heads"],
    }.items():
        file.add_uint32(f"llama.{key}", value)
    file.add_float32("llama.attention.layer_norm_rms_epsilon", 1e-6)
    file.add_string("tokenizer.ggml.model", "llama")
    file.add_array("tokenizer.ggml.tokens", vocabulary())
    generator = np.random.default_rng(0)
    for name, shape in tensor_shapes():
        noise = 0.02 * generator.standard_normal(shape, dtype=np.float32)
        file.add_tensor(f"{name}.weight", np.ones_like(noise) if "norm" in name else noise)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
