#include "schema_check/storage_snapshot.h"

#include <strata/core/detail/host_copy.h>

#include <algorithm>
#include <cstring>

#include "schema_check/footprint.h"

namespace strata {

StorageSnapshot::StorageSnapshot(Storage storage)
    : storage_(std::move(storage)), size_(storage_.sym_bytes()), version_(storage_.version()) {}

void StorageSnapshot::watch(const TensorSpec& view, const SchemaCheckOptions& options) {
  if (!storage_.has_data()) {
    return;
  }
  const int64_t size = size_.guard();
  if (size <= options.whole_storage_bytes) {
    ranges_.resize(1, Range{0, size});
    return;
  }
  const int64_t margin = std::min(options.margin_bytes, size);
  for_each_stretch(view, 2 * margin, [&](int64_t begin, int64_t end) {
    ranges_.push_back({std::max<int64_t>(begin - margin, 0), std::min(end + margin, size)});
  });
}

void StorageSnapshot::take() {
  if (ranges_.size() > 1) {
    std::ranges::sort(ranges_, {}, &Range::begin);
    Range* last = ranges_.begin();
    for (const Range& range : ranges_) {
      if (range.begin <= last->end) {
        last->end = std::max(last->end, range.end);
      } else {
        *++last = range;
      }
    }
    ranges_.erase(last + 1, ranges_.end());
  }
  int64_t total = 0;
  for (Range& range : ranges_) {
    range.position = std::exchange(total, total + range.end - range.begin);
  }
  copy_ = Storage::allocate(total);
  refresh();
  for (const Range& range : ranges_) {
    std::copy(live_at(range.begin), live_at(range.end), copy_.data() + range.position);
  }
}

void StorageSnapshot::refresh() {
  if (storage_.device().is_cpu() || ranges_.empty()) {
    live_ = storage_;
    return;
  }
  live_begin_ = ranges_.front().begin;
  live_ = detail::copy_to_host(storage_, live_begin_, ranges_.back().end);
}

/// Calls `visit(live bytes, their copy, count)` for what lies between `begin` and `end`.
template <class Visit>
void StorageSnapshot::for_each_copied_part(int64_t begin, int64_t end, const Visit& visit) const {
  for (const auto* range = std::ranges::upper_bound(ranges_, begin, {}, &Range::end);
       range != ranges_.end() && range->begin < end; ++range) {
    const int64_t from = std::max(begin, range->begin);
    visit(live_at(from), copy_.data() + range->position + (from - range->begin),
          static_cast<size_t>(std::min(end, range->end) - from));
  }
}

std::optional<int64_t> StorageSnapshot::first_difference(int64_t begin, int64_t end) const {
  std::optional<int64_t> first;
  for_each_copied_part(begin, end, [&](const std::byte* live, const std::byte* copy, size_t count) {
    if (!first && std::memcmp(live, copy, count) != 0) {
      first = std::mismatch(live, live + count, copy).first - live_at(live_begin_) + live_begin_;
    }
  });
  return first;
}

std::optional<int64_t> StorageSnapshot::first_difference() const {
  return first_difference(0, INT64_MAX);
}

std::optional<int64_t> StorageSnapshot::first_difference(const TensorSpec& view) const {
  std::optional<int64_t> first;
  for_each_stretch(view, 0, [&](int64_t begin, int64_t end) {
    first = first ? first : first_difference(begin, end);
  });
  return first;
}

void StorageSnapshot::accept(const TensorSpec& view, int64_t origin) {
  for_each_stretch(view, 0, [&](int64_t begin, int64_t end) {
    for_each_copied_part(origin + begin, origin + end,
                         [](const std::byte* live, std::byte* copy, size_t count) {
                           std::memcpy(copy, live, count);
                         });
  });
}

}  // namespace strata
