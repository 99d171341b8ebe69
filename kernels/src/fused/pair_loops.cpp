#include "fused/pairing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/pair_loops.cpp"
#include "simd/simd.h"
// Compiled for each target.
#include "pointwise/block_loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace strata::HWY_NAMESPACE {
namespace {

using cpu::Arithmetic;

template <Arithmetic How, class V>
HWY_INLINE V compute_lanes(V a, V b) {
  if constexpr (How == Arithmetic::add) {
    return a + b;
  } else if constexpr (How == Arithmetic::multiply) {
    return a * b;
  } else {
    return How == Arithmetic::subtract ? a - b : b - a;
  }
}

template <Arithmetic First, Arithmetic Second>
void loop_of_pair(const Block& block) {
  map_floats<3>(block, [](auto a, auto b, auto c) HWY_ATTR {
    return compute_lanes<Second>(compute_lanes<First>(a, b), c);
  });
}

cpu::BlockFunction choose_pair_loop(std::array<Arithmetic, 2> pair) {
  return cpu::for_pair(
      pair, []<Arithmetic First, Arithmetic Second>() { return &loop_of_pair<First, Second>; });
}

}  // namespace
}  // namespace strata::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strata {

HWY_EXPORT(choose_pair_loop);

cpu::BlockFunction cpu::pair_loop(std::array<Arithmetic, 2> pair) {
  return HWY_DYNAMIC_DISPATCH(choose_pair_loop)(pair);
}

}  // namespace strata
#endif
