#pragma once

#include "example.h"

namespace docs::backends_md {

// Compiled only: a runtime stays for good, and there is no driver. tests/backend/ runs the like.

inline Tensor mm_npu(const Tensor& a, const Tensor& b) { return mm(a, b); }

inline void* npu_malloc(size_t /*bytes*/) { return nullptr; }
inline void npu_free(void* /*buffer*/) {}
inline void npu_memcpy(void* /*to*/, const void* /*from*/, size_t /*bytes*/) {}
inline void npu_launch_uniform(void* /*stream*/, float* /*out*/, int64_t /*count*/, double /*from*/,
                               double /*to*/, uint64_t /*seed*/, uint64_t /*offset*/) {}

inline Key npu;
inline int64_t rows;
inline int64_t columns;

}  // namespace docs::backends_md
