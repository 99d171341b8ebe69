"""The Llama of the decoding rows, which has 135 million parameters, in transformers' words."""

CONFIG = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}

CAPACITY = 512
