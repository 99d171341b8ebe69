#pragma once

#include <strata/io/detail/byte_source.h>

#include "descriptor.h"

namespace strata::detail {

/// A regular file. If it is replaced meanwhile, all reads still see the one that was opened.
class InputFile final : public ByteSource {
 public:
  explicit InputFile(const std::string& path);

  /// Up to `bytes` bytes from the start of the file. Does not count as reading them.
  [[nodiscard]] std::string peek(size_t bytes) const;

  [[nodiscard]] const Descriptor& descriptor() const { return descriptor_; }

 private:
  explicit InputFile(Descriptor descriptor);

  int64_t read_some(std::byte* into, int64_t bytes) override;

  Descriptor descriptor_;
};

}  // namespace strata::detail
