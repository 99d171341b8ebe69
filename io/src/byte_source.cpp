#include <strata/core/error.h>
#include <strata/io/detail/byte_source.h>

#include <algorithm>

namespace strata::detail {

std::string ByteSource::read_string(uint64_t bytes, std::string_view what) {
  require(bytes, what);
  std::string text(bytes, '\0');
  fill(reinterpret_cast<std::byte*>(text.data()), std::ssize(text));
  return text;
}

Storage ByteSource::read_storage(uint64_t bytes, std::string_view what) {
  require(bytes, what);
  Storage storage = Storage::allocate(static_cast<int64_t>(bytes));
  fill(storage.borrowed_data(), storage.bytes());
  return storage;
}

uint64_t ByteSource::read_integer(uint64_t bytes, std::string_view what) {
  return little_endian(read_string(bytes, what));
}

void ByteSource::require(uint64_t bytes, std::string_view what) const {
  if (std::cmp_greater(bytes, left_)) {
    throw IoError("it is truncated: {} needs {} bytes, but {} are left", what, bytes, left_);
  }
}

void ByteSource::fill(std::byte* into, int64_t bytes) {
  // Small enough that a checksum finds the piece still in the cache.
  constexpr int64_t piece = int64_t{1} << 20;
  for (int64_t done = 0; done < bytes;) {
    const int64_t count = read_some(into + done, std::min(bytes - done, piece));
    if (count == 0) {
      throw IoError("it is truncated: it ends {} bytes early", left_);
    }
    done += count;
    left_ -= count;
  }
  if (left_ == 0) {
    finish();
  }
}

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) {
    value = (value << 8) | static_cast<unsigned char>(bytes[i]);
  }
  return value;
}

}  // namespace strata::detail
