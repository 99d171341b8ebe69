#pragma once

#include <strata/core/storage.h>

#include <map>
#include <memory>

#include "descriptor.h"

namespace strata::detail {

/// A private mapping of a whole file, which is handed out in parts and lasts as long as any of
/// them. A mapping for each tensor would run into the system's limit of some 65,000.
class MappedFile {
 public:
  MappedFile(const Descriptor& file, int64_t bytes);

  /// A sealed storage over these bytes. Gives none if some were taken before, since two storages
  /// over the same memory would not know that they alias.
  [[nodiscard]] Storage take(int64_t offset, int64_t bytes);

 private:
  std::shared_ptr<std::byte> start_;
  /// From the end of each part to its start.
  std::map<int64_t, int64_t> taken_;
};

}  // namespace strata::detail
