#include <strata/autograd/grad_mode.h>
#include <strata/core/error.h>
#include <strata/io/detail/elements.h>

#include <algorithm>
#include <bit>

namespace strata::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "files are written as memory is");

template <class T>
std::span<T> elements_of(const Storage& storage) {
  return {reinterpret_cast<T*>(storage.borrowed_data()), storage.bytes() / sizeof(T)};
}

void swap_bytes(const Storage& storage, int64_t width) {
  const auto swap = [&]<class T>(T (*reversed)(T)) {
    for (T& element : elements_of<T>(storage)) {
      element = reversed(element);
    }
  };
  switch (width) {
    case 2: swap(+[](uint16_t x) { return __builtin_bswap16(x); }); break;
    case 4: swap(+[](uint32_t x) { return __builtin_bswap32(x); }); break;
    case 8: swap(+[](uint64_t x) { return __builtin_bswap64(x); }); break;
    default: break;
  }
}

template <class From, class To>
Storage widened(const Storage& storage) {
  const std::span<From> narrow = elements_of<From>(storage);
  Storage wide = Storage::allocate(static_cast<int64_t>(narrow.size() * sizeof(To)));
  std::ranges::copy(narrow, elements_of<To>(wide).begin());
  return wide;
}

Storage from_unsigned(Storage storage, int64_t width) {
  if (width == 2) {
    return widened<uint16_t, int32_t>(storage);
  }
  if (width == 4) {
    return widened<uint32_t, int64_t>(storage);
  }
  for (const uint64_t value : elements_of<uint64_t>(storage)) {
    if (!std::in_range<int64_t>(value)) {
      throw IoError("its dtype is uint64, which loads as int64, but the value {} does not fit",
                    value);
    }
  }
  return storage;
}

}  // namespace

DType StoredType::loaded() const {
  return !is_unsigned ? dtype : dtype == DType::int16 ? DType::int32 : DType::int64;
}

int64_t stored_bytes(const Shape& shape, StoredType type) {
  if (std::ssize(shape) > max_rank) {
    throw IoError("its rank is {}, and the limit is {}", shape.size(), max_rank);
  }
  int64_t bytes = 0;
  if (__builtin_mul_overflow(numel(shape).guard(), element_size(type.dtype), &bytes)) {
    throw IoError("the shape {} is too large: its bytes overflow 64 bits", shape);
  }
  return bytes;
}

Storage decode_elements(Storage bytes, StoredType type) {
  const int64_t width = element_size(type.dtype);
  if (type.is_big_endian) {
    swap_bytes(bytes, element_size(to_real(type.dtype)));  // Each part by itself.
  }
  if (type.dtype == DType::boolean) {
    for (uint8_t& byte : elements_of<uint8_t>(bytes)) {
      byte = std::min<uint8_t>(byte, 1);
    }
  }
  return type.is_unsigned ? from_unsigned(std::move(bytes), width) : bytes;
}

Storage read_elements(ByteSource& source, int64_t bytes, StoredType type, std::string_view what) {
  if (type.is_unsigned || type.is_big_endian || type.dtype == DType::boolean) {
    return decode_elements(source.read_storage(bytes, what), type);
  }
  return source.map_or_read(bytes, element_size(type.dtype), what);
}

Tensor row_major_on_host(const Tensor& tensor) {
  const CleanStateScope unseen;
  const NoGradScope no_grad;
  const Tensor on_host = tensor.device().is_cpu() ? tensor : tensor.to(Device());
  (void)on_host.borrowed_raw_data();  // Says why, if there is no data.
  return on_host.is_contiguous() ? on_host : on_host.contiguous();
}

std::span<const std::byte> bytes_of(const Tensor& row_major) {
  return {row_major.borrowed_raw_data(),
          static_cast<size_t>(row_major.numel() * element_size(row_major.dtype()))};
}

}  // namespace strata::detail
