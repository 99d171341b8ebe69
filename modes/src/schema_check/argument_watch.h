#pragma once

#include <strata/modes/schema_check.h>

#include <span>
#include <string>

#include "schema_check/storage_snapshot.h"

namespace strata {

/// One tensor among a call's arguments, as it was on entry, and what became of it.
struct WatchedTensor {
  const Tensor* tensor;
  /// Its argument's position in the schema, and the index of its storage among the call's.
  uint32_t argument;
  uint32_t storage;
  TensorSpec spec;
  bool required_grad;
  /// Whether this very object is a written argument, at this position or another.
  bool is_writable = false;

  bool has_changed = false;
  /// What the schema does not allow, in words; empty if all is well.
  std::string offence = {};
};

/// Finds out how a call changed its tensor arguments.
class ArgumentWatch {
 public:
  /// Takes the snapshots.
  ArgumentWatch(const Schema& schema, Arguments args, const SchemaCheckOptions& options);

  /// Call once the kernel has run.
  void compare();

  [[nodiscard]] std::span<const WatchedTensor> tensors() const { return tensors_; }

  /// The tensors of one argument.
  [[nodiscard]] std::span<const WatchedTensor> tensors(size_t argument) const;

 private:
  void compare_metadata(WatchedTensor& watched) const;
  void compare_bytes(uint32_t storage);
  void accept_declared_writes(StorageSnapshot& snapshot) const;

  SmallVector<WatchedTensor, 4> tensors_;
  SmallVector<StorageSnapshot, 4> storages_;
  /// For each storage, whether a written argument lies in it.
  SmallVector<bool, 4> is_writable_;
};

}  // namespace strata
