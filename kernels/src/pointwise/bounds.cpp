// Keeping elements within bounds.
#include <cmath>
#include <limits>

#include "pointwise/kernel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "pointwise/bounds.cpp"
#include "simd/simd.h"
// These are compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

void maximum_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::maximum(a, b); });
}

void minimum_loop(const Block& block) {
  map_numbers<2>(block, [](auto a, auto b) HWY_ATTR { return vec::minimum(a, b); });
}

void clamp_loop(const Block& block) {
  if (block.in[2] == nullptr) {
    maximum_loop(block);
  } else if (block.in[1] == nullptr) {
    Block upper = block;
    upper.in[1] = block.in[2];
    upper.repeated = (block.repeats(0) ? 1U : 0U) | (block.repeats(2) ? 2U : 0U);
    minimum_loop(upper);
  } else {
    map_numbers<3>(block, [](auto x, auto low, auto high)
                              HWY_ATTR { return vec::minimum(vec::maximum(x, low), high); });
  }
}

double largest_finite(DType dtype) {
  switch (dtype) {
    case DType::float16: return 0x1.ffcp15;
    case DType::bfloat16: return 0x1.fep127;
    case DType::float32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

void nan_to_num_loop(const Block& block) {
  if (!is_floating(block.dtype)) {
    map_integers<1>(block, [](auto x) HWY_ATTR { return x; });
    return;
  }
  const double for_nan = number_at(block, 1, 0);
  const double highest = number_at(block, 2, largest_finite(block.dtype));
  const double lowest = number_at(block, 3, -largest_finite(block.dtype));
  map_floats<1>(block, [=](auto x) HWY_ATTR {
    auto y = hn::IfThenElse(vec::differs(x, x), vec::splat(x, for_nan), x);
    y = hn::IfThenElse(x == vec::splat(x, INFINITY), vec::splat(x, highest), y);
    return hn::IfThenElse(x == vec::splat(x, -INFINITY), vec::splat(x, lowest), y);
  });
}

void checked_loop(const Block& block) {
  map_floats<3>(block, [&](auto x, auto low, auto high) HWY_ATTR {
    const hn::DFromV<decltype(x)> d;
    // The lanes past the end of a block hold zeros, in the bounds too.
    if (const intptr_t lane = hn::FindFirstTrue(d, hn::Not(hn::And(low <= x, x <= high)));
        lane >= 0) {
      throw ValueError("argument '{}' holds {}, but its elements must lie between {} and {}",
                       block.option, hn::ExtractLane(x, static_cast<size_t>(lane)),
                       number_at(block, 1), number_at(block, 2));
    }
    return x;
  });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

void cpu::register_bound_loops(Library& lib) {
  register_loop(lib, "maximum", STRATA_LOOP(maximum_loop));
  register_loop(lib, "minimum", STRATA_LOOP(minimum_loop));
  register_loop(lib, "clamp", STRATA_LOOP(clamp_loop));
  register_loop(lib, "nan_to_num", STRATA_LOOP(nan_to_num_loop));
  register_loop(lib, "strata::checked", STRATA_LOOP(checked_loop), Throws::on_any_dtype);
}

}  // namespace strata
#endif
