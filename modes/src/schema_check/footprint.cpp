#include "schema_check/footprint.h"

#include <strata/core/detail/may_overlap.h>

#include <algorithm>
#include <vector>

namespace strata {

Footprint::Footprint(const Tensor& tensor)
    : spec(tensor.spec()),
      device(tensor.device()),
      origin(reinterpret_cast<uintptr_t>(tensor.storage().borrowed_data())),
      begin(origin + (spec.offset.guard() * element_size(spec.dtype))),
      end(origin + (spec.extent().guard() * element_size(spec.dtype))) {}

bool Footprint::overlaps(const Footprint& other) const {
  if (device != other.device || end <= other.begin || other.end <= begin) {
    return false;
  }
  using Stretch = std::pair<uintptr_t, uintptr_t>;
  std::vector<Stretch> own;
  for_each_stretch(spec, 0,
                   [&](int64_t from, int64_t to) { own.emplace_back(origin + from, origin + to); });
  std::ranges::sort(own);  // They are of one length, so this sorts their ends too.
  bool is_shared = false;
  for_each_stretch(other.spec, 0, [&](int64_t from, int64_t to) {
    const auto next = std::ranges::upper_bound(own, other.origin + from, {}, &Stretch::second);
    is_shared = is_shared || (next != own.end() && next->first < other.origin + to);
  });
  return is_shared;
}

bool alias_by_address(const Tensor& a, const Tensor& b) {
  return !a.shares_storage(b) && detail::may_overlap(a, b) && Footprint(a).overlaps(Footprint(b));
}

}  // namespace strata
