#pragma once

#include <strata/dispatch/op.h>

#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "schema_check/footprint.h"
#include "schema_check/weak_storage.h"

namespace strata::detail {

/// The memory of earlier results, for as long as callers hold them or views of them. It keeps none
/// of them alive.
class LiveResults {
 public:
  struct Source {
    Op op;
    size_t output;
  };

  /// Whether a later call could get at the memory of `result`, which a kernel has just returned.
  /// For most it cannot, and they need no record.
  [[nodiscard]] static bool needs_record(const Tensor& result);

  /// The call behind a live result that has elements in common with `result`.
  [[nodiscard]] std::optional<Source> find_overlap(const Tensor& result);

  void record(const Tensor& result, const Source& source);

 private:
  /// A tensor that its kernel keeps, and so outlives the caller's use of it. The caller still has
  /// it if it has more references than when it was returned.
  struct KeptTensor {
    const TensorImpl* impl;
    uint32_t references;
    uint32_t storage_references;
    bool fills_storage;
  };

  struct Record {
    [[nodiscard]] bool has_expired() const;
    /// Whether somebody still holds the recorded result, now that `later` has been returned.
    [[nodiscard]] bool is_held_beside(const Tensor& later) const;

    Source source;
    Footprint footprint;
    WeakStorage storage;
    // A result lives as long as its storage, unless its kernel keeps that too. Then one is set.
    std::optional<std::weak_ptr<const void>> view_life = std::nullopt;
    std::optional<KeptTensor> kept = std::nullopt;
  };

  /// The bit width of a footprint's length, and its first address. Among footprints of one width,
  /// those that can reach an address are neighbours.
  using Position = std::pair<int, uintptr_t>;

  void drop_expired();

  std::multimap<Position, Record> records_;
  size_t size_after_sweep_ = 0;
};

}  // namespace strata::detail
