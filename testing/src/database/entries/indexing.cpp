// Reading and writing elements by their positions, or by a mask.
#include <strata/kernels/factories.h>

#include "../makers.h"

namespace strata::entries {
namespace {

using Indices = std::vector<Tensor>;

Samples item(Sampler& make) { return {{values(make, {})}, {values(make, {1, 1})}}; }

Samples index_select(Sampler& make) {
  return {{values(make, {3, 4}), 0, make.indices({5}, 3)},
          {values(make, {2, 3, 2}), 1, make.indices({2}, 3).to(DType::int32)},
          {values(make, {4}), -1, make.indices({}, 4)},
          {values(make, {}), 0, make.indices({1}, 1)}};
}

Samples index_add(Sampler& make) {
  return {
      {values(make, {3, 4}), 0, make.indices({5}, 3), values(make, {5, 4})},
      Sample{values(make, {2, 3}), 1, make.indices({2}, 3).to(DType::int32), values(make, {2, 2})}
          .with("alpha", 2),
      {values(make, {}), 0, make.indices({1}, 1), values(make, {})}};
}

Samples masked_select(Sampler& make) {
  return {{values(make, {3, 4}), make.mask({3, 4})},
          {values(make, {3}), make.mask({4, 1})},
          {values(make, {}), make.mask({})}};
}

Samples index(Sampler& make) {
  return {{values(make, {3, 4}), Indices{make.indices({5}, 3)}},
          {values(make, {3, 4}), Indices{make.indices({2, 1}, 3), make({3}, -4, 3, DType::int64)}},
          {values(make, {2, 3}), Indices{{}, make.indices({}, 3)}},
          {values(make, {2, 3, 2}), Indices{make.indices({4}, 2), {}, make.indices({4}, 2)}},
          {values(make, {3, 4}), Indices{make.mask({3, 4})}}};
}

// Positions repeat only where the values accumulate, since otherwise either write may win.
Samples index_put(Sampler& make) {
  return {{values(make, {3, 2}), Indices{arange(2, -1, -2)}, values(make, {2, 2})},
          {values(make, {2, 3}), Indices{{}, make.indices({4}, 3)}, values(make, {4}), true},
          {values(make, {2, 2, 3}), Indices{arange(2), {}, arange(-1, 1)}, values(make, {})},
          {values(make, {2, 3}), Indices{make.mask({2, 3})}, values(make, {})}};
}

}  // namespace

Entries indexing() {
  return {
      {"aten::_local_scalar_dense", item, real_and_complex_dtypes},
      {"aten::index_select", index_select, real_and_complex_dtypes},
      {"aten::index_add", also_complex(index_add, "alpha"), real_and_complex_dtypes},
      {"aten::nonzero", unary(), real_and_complex_dtypes},
      {"aten::masked_select", masked_select, real_and_complex_dtypes},
      {"aten::index.Tensor", index, real_and_complex_dtypes},
      {"aten::index_put", index_put, real_and_complex_dtypes},
  };
}

}  // namespace strata::entries
