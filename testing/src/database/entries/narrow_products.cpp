#include "../makers.h"

namespace strata::entries {
namespace {

Samples narrow_mm_samples(Sampler& make) {
  constexpr Domain small = {.low = 0.05, .high = 0.2};
  Samples samples;
  for (const bool transposed : {true, false}) {
    const auto add = [&](const Tensor& codes, const Value& scales, int64_t columns) {
      samples.push_back(
          {values(make, {2, transposed ? columns : 3}), codes, scales, columns, transposed});
    };
    add(values(make, {3, 4}), std::nullopt, 4);
    add(make({3, 5}, -20, 20, DType::int8), values(make, {3, 1}, small), 5);
    add(make({3, 16}, 0, 255, DType::uint8), values(make, {3, 1}, small), 7);
  }
  return samples;
}

}  // namespace

Entries narrow_products() { return {{"strata::narrow_mm", narrow_mm_samples, floating_dtypes}}; }

}  // namespace strata::entries
