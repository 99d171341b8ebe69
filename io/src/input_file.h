#pragma once

#include <strata/io/detail/byte_source.h>
#include <strata/io/load_options.h>

#include <memory>
#include <span>

namespace strata::detail {

/// The bytes of a regular file or of a buffer, or a range of them. If the file is replaced
/// meanwhile, all reads still see the one that was opened.
class InputFile final : public ByteSource {
 public:
  explicit InputFile(const std::string& path, const LoadOptions& options = {});

  /// Borrows `bytes`. All that is read from them is a copy.
  explicit InputFile(std::span<const std::byte> bytes);

  /// `bytes` bytes of `whole` from `offset` on. A CRC-32 other than 0 is checked if all are read.
  InputFile(const InputFile& whole, int64_t offset, int64_t bytes, uint32_t checksum = 0);

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t position() const { return size_ - left(); }

  // Neither of these counts as reading.

  /// Fills as much of `into` as there are bytes from `offset` on, and gives their number.
  [[nodiscard]] int64_t peek(int64_t offset, std::span<std::byte> into) const;
  /// Up to `bytes` bytes from the start.
  [[nodiscard]] std::string peek(int64_t bytes) const;

 private:
  struct Contents;

  explicit InputFile(std::shared_ptr<Contents> contents);

  int64_t read_some(std::byte* into, int64_t bytes) override;
  Storage map_some(int64_t bytes, int64_t alignment) override;
  void finish() override;

  std::shared_ptr<Contents> contents_;
  int64_t start_ = 0;
  int64_t size_;
  uint32_t stated_checksum_ = 0;
  uint32_t checksum_ = 0;
};

}  // namespace strata::detail
