// Compiles a source file once for each instruction set: AVX-512, AVX2 and the baseline. The best
// one that the processor has is chosen at run time. Such a file has this outline:
//
//     #include "other_headers.h"
//
//     #undef HWY_TARGET_INCLUDE
//     #define HWY_TARGET_INCLUDE "cpu/this_file.cpp"
//     #include "cpu/simd.h"
//     // Then the headers that are compiled for each target.
//     #include "cpu/vector_math-inl.h"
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

#ifndef HWY_DISABLED_TARGETS
// Each further target would cost a third more build time. Without the scalable ones, the length of
// a vector is also known when compiling.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif

#include <hwy/foreach_target.h>
#include <hwy/highway.h>
