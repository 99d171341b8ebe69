#pragma once

#include <strata/core/storage.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata::detail {

/// A known number of bytes, read from first to last. Asking for more than are left throws IoError,
/// naming `what` they were for, before anything is allocated.
class ByteSource {
 public:
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  [[nodiscard]] int64_t left() const { return left_; }

  [[nodiscard]] std::string read_string(uint64_t bytes, std::string_view what);
  [[nodiscard]] Storage read_storage(uint64_t bytes, std::string_view what);

  /// Maps the bytes, if the source was opened for that and they lie at a multiple of `alignment`.
  [[nodiscard]] Storage map_or_read(uint64_t bytes, int64_t alignment, std::string_view what);

  /// An unsigned little-endian integer of up to 8 bytes.
  [[nodiscard]] uint64_t read_integer(uint64_t bytes, std::string_view what);

 protected:
  explicit ByteSource(int64_t size) : left_(size) {}

 private:
  /// Reads at least 1 and at most `bytes` bytes and gives their number, or 0 at the end.
  virtual int64_t read_some(std::byte* into, int64_t bytes) = 0;

  /// The next `bytes` bytes in place, or no storage.
  virtual Storage map_some(int64_t /*bytes*/, int64_t /*alignment*/) { return {}; }

  /// Runs once the last byte has been read, and may still refuse them all.
  virtual void finish() {}

  void require(uint64_t bytes, std::string_view what) const;
  void fill(std::byte* into, int64_t bytes);

  int64_t left_;
};

/// The unsigned integer that up to 8 bytes spell, lowest first.
[[nodiscard]] uint64_t little_endian(std::string_view bytes);

}  // namespace strata::detail

#pragma GCC visibility pop
