#include <strata/core/error.h>
#include <strata/io/detail/byte_source.h>

#include <utility>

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

Storage ByteSource::map_or_read(uint64_t bytes, int64_t alignment, std::string_view what) {
  require(bytes, what);
  Storage mapped = map_some(static_cast<int64_t>(bytes), alignment);
  if (!mapped.defined()) {
    return read_storage(bytes, what);
  }
  left_ -= mapped.bytes();
  return mapped;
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
  for (int64_t done = 0; done < bytes;) {
    const int64_t count = read_some(into + done, bytes - done);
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
