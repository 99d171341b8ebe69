#pragma once

#include "example.h"

namespace docs::backends_md {

// Compiled only: a fallback takes too much code to repeat here, and examples/backend.cpp runs one.

inline Tensor mm_npu(const Tensor& a, const Tensor& b) { return mm(a, b); }
inline Values run_on_cpu(const Op& op, Arguments args) { return op.call(args); }

inline void* npu_malloc(int /*index*/, size_t /*bytes*/) { return nullptr; }
inline void npu_free(void* /*buffer*/) {}
inline void npu_memcpy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) {}

inline Key npu;
inline int64_t rows;
inline int64_t columns;

}  // namespace docs::backends_md
