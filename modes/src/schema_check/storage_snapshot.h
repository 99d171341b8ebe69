#pragma once

#include <strata/core/storage.h>
#include <strata/core/tensor_spec.h>
#include <strata/modes/schema_check.h>

#include <cstdint>
#include <optional>

namespace strata {

/// A copy of the bytes of a storage, or of the parts of a large one that a call can be expected to
/// touch. A storage without data never differs.
class StorageSnapshot {
 public:
  explicit StorageSnapshot(Storage storage);

  /// Adds the part that holds `view` to what `take` will copy.
  void watch(const TensorSpec& view, const SchemaCheckOptions& options);
  void take();
  /// Call once the kernel has run, before asking what differs.
  void refresh();

  [[nodiscard]] const Storage& storage() const { return storage_; }
  [[nodiscard]] bool was_resized() const { return storage_.sym_bytes().word() != size_.word(); }
  [[nodiscard]] bool was_written() const { return storage_.version() != version_; }

  /// The offset of the first byte that differs: anywhere, or among the elements of `view`.
  [[nodiscard]] std::optional<int64_t> first_difference() const;
  [[nodiscard]] std::optional<int64_t> first_difference(const TensorSpec& view) const;

  /// Takes the elements of `view` as they now are, so that they no longer differ. Its offset counts
  /// from byte `origin`, which may lie outside the storage.
  void accept(const TensorSpec& view, int64_t origin = 0);

 private:
  struct Range {
    int64_t begin;
    int64_t end;
    /// Where the range starts in `copy_`.
    int64_t position = 0;
  };

  [[nodiscard]] const std::byte* live_at(int64_t offset) const {
    return live_.borrowed_data() + (offset - live_begin_);
  }
  template <class Visit>
  void for_each_copied_part(int64_t begin, int64_t end, const Visit& visit) const;
  [[nodiscard]] std::optional<int64_t> first_difference(int64_t begin, int64_t end) const;

  Storage storage_;
  SymInt size_;
  uint64_t version_;
  /// Sorted and disjoint once taken.
  SmallVector<Range, 2> ranges_;
  Storage copy_;
  /// The bytes as they now are, from `live_begin_` on: the storage itself, or a copy of a device's.
  Storage live_;
  int64_t live_begin_ = 0;
};

}  // namespace strata
