// Compiles a source file once for each instruction set: AVX-512, AVX2 and the baseline. The best
// one that the processor has is chosen at run time. Such a file has this outline:
//
//     #include "other_headers.h"
//
//     #undef HWY_TARGET_INCLUDE
//     #define HWY_TARGET_INCLUDE "topic/this_file.cpp"
//     #include "simd/simd.h"
//     // Then the headers that are compiled for each target.
//     #include "simd/vector_math-inl.h"
//
//     HWY_BEFORE_NAMESPACE();
//     namespace strata::HWY_NAMESPACE {
//     void twice(float* x, int64_t count) { ... }
//     }
//     HWY_AFTER_NAMESPACE();
//
//     #if HWY_ONCE
//     namespace strata {
//     HWY_EXPORT(twice);
//     void twice(float* x, int64_t count) { HWY_DYNAMIC_DISPATCH(twice)(x, count); }
//     }
//     #endif
//
// There is no include guard, since each pass has to reach <hwy/highway.h> again.

// The targets that the loops are written and tuned for. Each further one would cost a third more
// build time, and without the scalable ones the length of a vector is known when compiling.
// The two shifts stand for SSE2 and NEON without AES, which Highway 1.0 has no names for.
#define STRATA_SIMD_TARGETS                                               \
  (HWY_AVX3 | HWY_AVX2 | (1LL << HWY_HIGHEST_TARGET_BIT_X86) | HWY_NEON | \
   (1LL << HWY_HIGHEST_TARGET_BIT_ARM) | HWY_EMU128 | HWY_SCALAR)

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~STRATA_SIMD_TARGETS)
#endif

#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_TARGETS & ~STRATA_SIMD_TARGETS
#error "Highway chose a target that is not in STRATA_SIMD_TARGETS. Include simd/simd.h before it."
#endif
