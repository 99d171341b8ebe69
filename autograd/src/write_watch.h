#pragma once

#include <strata/core/storage.h>

#include <cstdint>
#include <memory>

namespace strata::autograd {

/// Tells later whether an operator has written to a storage, without keeping the storage alive.
class WriteWatch {
 public:
  explicit WriteWatch(const Storage& storage);

  /// The name of the last writer, or null if there has been none since.
  [[nodiscard]] const char* writer() const;

  [[nodiscard]] bool watches(const Storage& storage) const;

  struct Life;

 private:
  std::shared_ptr<const Life> life_;
  uint64_t version_;
};

}  // namespace strata::autograd
