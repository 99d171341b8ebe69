"""decode_with_ctypes.py LIBRARY MODEL: decodes from Python, on several threads at once.

MODEL is the Llama of ../export/data/decoder/.
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_void_p

PROMPT = [5, 17, 42, 9]
PYTORCHS_TOKENS = [24, 35, 30, 0, 50, 2, 63, 54, 19, 19, 63, 57]
DL_CPU, DL_INT = 1, 0
CACHE_FULL = 4


class DLTensor(ctypes.Structure):
    """A DLManagedTensor begins with one."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class StrataError(Exception):
    """Its arguments are the status and the message."""


strata = ctypes.CDLL(sys.argv[1])
strata.strata_last_error.restype = ctypes.c_char_p


def check(status: int) -> None:
    if status != 0:
        raise StrataError(status, strata.strata_last_error().decode())


def next_token(instance: c_void_p, tokens: list[int], position: int) -> int:
    count = len(tokens)
    ids = (c_int64 * count)(*tokens)
    positions = (c_int64 * count)(*range(position, position + count))
    inputs = (DLTensor * 2)(
        DLTensor(ctypes.addressof(ids), DL_CPU, 0, 2, DL_INT, 64, 1, (c_int64 * 2)(1, count)),
        DLTensor(ctypes.addressof(positions), DL_CPU, 0, 1, DL_INT, 64, 1, (c_int64 * 1)(count)),
    )
    output = POINTER(DLTensor)()
    check(strata.strata_instance_run(instance, inputs, c_size_t(2), byref(output), c_size_t(1)))
    vocabulary = output.contents.shape[2]
    logits = ctypes.cast(output.contents.data, POINTER(ctypes.c_float))
    scores: list[float] = logits[(count - 1) * vocabulary : count * vocabulary]
    strata.strata_tensor_free(output)
    return scores.index(max(scores))


def decode_until_full(program: c_void_p) -> list[int]:
    instance = c_void_p()
    check(strata.strata_set_num_threads(1))
    check(strata.strata_instance_create(program, byref(instance)))
    tokens = [next_token(instance, PROMPT, 0)]
    try:
        for position in range(len(PROMPT), 100):
            tokens.append(next_token(instance, tokens[-1:], position))
    except StrataError as error:
        if error.args[0] != CACHE_FULL or "the cache is full" not in error.args[1]:
            raise
    strata.strata_instance_free(instance)
    return tokens


def main() -> None:
    program = c_void_p()
    check(strata.strata_program_load(sys.argv[2].encode(), None, byref(program)))
    with ThreadPoolExecutor(3) as threads:
        texts = list(threads.map(decode_until_full, [program] * 3))
    strata.strata_program_free(program)
    for tokens in texts:
        # The last one follows the token that filled the cache.
        if tokens[:-1] != PYTORCHS_TOKENS:
            sys.exit(f"the tokens are {tokens}, but PyTorch's are {PYTORCHS_TOKENS}")


if __name__ == "__main__":
    main()
