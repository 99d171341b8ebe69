#include "schema_check/live_results.h"

#include <strata/core/detail/may_overlap.h>

#include <algorithm>
#include <bit>

namespace strata::detail {
namespace {

/// Rides on a view of a kernel's storage. Views and shallow copies inherit it, so it dies with the
/// last of them.
struct ViewLife final : Attachment {
  std::shared_ptr<const void> token = std::make_shared<char>();
};

/// Null unless `result` is the only tensor that has it.
const ViewLife* own_view_life(const Tensor& result) {
  const TensorImpl& impl = result.impl();
  return impl.is_unique() && impl.wrapper && impl.wrapper->is_unique()
             ? dynamic_cast<const ViewLife*>(impl.wrapper.get())
             : nullptr;
}

/// Whether nothing but this one handle leads to the storage.
bool is_only_way_to_storage(const Tensor& result) {
  const TensorImpl& impl = result.impl();
  const bool has_own_base =
      impl.base && impl.base->is_unique() && impl.base->storage == impl.storage;
  return impl.is_unique() && impl.storage.impl()->use_count() == (has_own_base ? 2U : 1U);
}

}  // namespace

bool LiveResults::Record::has_expired() const {
  return (view_life && view_life->expired()) || !storage.has_its_memory();
}

bool LiveResults::Record::is_held_beside(const Tensor& later) const {
  if (storage.is(later.storage()) && is_only_way_to_storage(later)) {
    return false;
  }
  if (view_life) {
    const ViewLife* const own = own_view_life(later);
    return own == nullptr || own->token != view_life->lock();
  }
  if (!kept) {
    return true;
  }
  if (kept->impl != &later.impl()) {
    return kept->fills_storage;  // Its references cannot be counted, since it may be gone.
  }
  // The storage's references may be views of its other parts.
  return later.impl().use_count() > kept->references ||
         (kept->fills_storage && later.storage().impl()->use_count() > kept->storage_references);
}

bool LiveResults::needs_record(const Tensor& result) {
  return occupies_memory(result) && (has_foreign_memory(result) || result.storage().is_exposed() ||
                                     !is_only_way_to_storage(result));
}

std::optional<LiveResults::Source> LiveResults::find_overlap(const Tensor& result) {
  const Footprint footprint(result);
  for (auto next = records_.begin(); next != records_.end();) {
    const int width = next->first.first;
    const uintptr_t reach = std::min(footprint.begin, uintptr_t{1} << width);
    next = records_.lower_bound({width, footprint.begin - reach});
    while (next != records_.end() && next->first < Position(width, footprint.end)) {
      const Record& record = next->second;
      const bool has_expired = record.has_expired();
      if (!has_expired && !record.footprint.overlaps(footprint)) {
        ++next;
      } else if (!has_expired && record.is_held_beside(result)) {
        return record.source;
      } else {
        next = records_.erase(next);
      }
    }
    next = records_.lower_bound({width + 1, 0});
  }
  return std::nullopt;
}

void LiveResults::record(const Tensor& result, const Source& source) {
  drop_expired();
  Record record{source, Footprint(result), WeakStorage(result.storage())};
  if (TensorImpl& impl = result.impl(); !impl.is_unique()) {
    const bool fills_storage =
        result.numel() * element_size(result.dtype()) >= result.storage().bytes();
    record.kept = {&impl, impl.use_count(), impl.storage.impl()->use_count(), fills_storage};
  } else if (!is_only_way_to_storage(result)) {
    if (own_view_life(result) == nullptr) {  // Another checker may have given it one.
      impl.wrapper = make_ref<ViewLife>();
    }
    record.view_life = static_cast<const ViewLife&>(*impl.wrapper).token;
  }
  const Position position(std::bit_width(record.footprint.end - record.footprint.begin),
                          record.footprint.begin);
  records_.emplace(position, std::move(record));
}

/// Only once the records have doubled, so that each call pays a constant share.
void LiveResults::drop_expired() {
  constexpr size_t fewest = 32;
  if (records_.size() >= 2 * std::max(size_after_sweep_, fewest)) {
    std::erase_if(records_, [](const auto& entry) { return entry.second.has_expired(); });
    size_after_sweep_ = records_.size();
  }
}

}  // namespace strata::detail
