#include "support.h"

#include <strata/core/error.h>
#include <strata/graph/printable.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <span>

namespace strata::fuzz {
namespace {

template <class T>
std::string field(size_t value) {
  const auto narrow = static_cast<T>(value);
  return {reinterpret_cast<const char*>(&narrow), sizeof narrow};
}

size_t checksum(const void* bytes, size_t count) {
  return crc32_z(0, static_cast<const Bytef*>(bytes), count);
}

std::span<const std::byte> storage_bytes(const Tensor& tensor) {
  return {tensor.storage().data(), static_cast<size_t>(tensor.storage().bytes())};
}

}  // namespace

void require(bool holds, std::string_view invariant) {
  if (!holds) {
    fmt::print(stderr, "this does not hold: {}\n", printable(invariant));
    std::abort();
  }
}

bool succeeds(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

MemoryFile::MemoryFile(std::string_view bytes) : descriptor_(memfd_create("input", MFD_CLOEXEC)) {
  require(write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes),
          "a file can be made in memory");
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

std::string zip_of(std::string_view listing) {
  constexpr std::string_view mark = "\n--- ";
  const auto take_until = [&](std::string_view end) {
    const std::string_view taken = listing.substr(0, listing.find(end));
    listing.remove_prefix(std::min(taken.size() + end.size(), listing.size()));
    return std::string(taken);
  };
  std::string entries;
  std::string directory;
  size_t count = 0;
  for (take_until(mark.substr(1)); !listing.empty(); ++count) {
    const std::string name = take_until("\n");
    const std::string bytes = take_until(mark);
    // The version, zeros for the flags, method and time, and then the checksum and four lengths.
    const std::string header = field<uint16_t>(20) + field<uint64_t>(0) +
                               field<uint32_t>(checksum(bytes.data(), bytes.size())) +
                               field<uint32_t>(bytes.size()) + field<uint32_t>(bytes.size()) +
                               field<uint16_t>(name.size()) + field<uint16_t>(0);
    directory += fmt::format("PK\1\2{}{}{}{}{}", field<uint16_t>(20), header, std::string(10, '\0'),
                             field<uint32_t>(entries.size()), name);
    entries += fmt::format("PK\3\4{}{}{}", header, name, bytes);
  }
  return entries + directory + "PK\5\6" + field<uint32_t>(0) + field<uint16_t>(count) +
         field<uint16_t>(count) + field<uint32_t>(directory.size()) +
         field<uint32_t>(entries.size()) + field<uint16_t>(0);
}

void read_elements(const Tensor& tensor) {
  if (tensor.numel() == 0) {
    return;
  }
  // Not element by element, since an expanded tensor may have 2^60 of them.
  const std::span<const std::byte> bytes = storage_bytes(tensor);
  const volatile auto zeros = std::ranges::count(bytes, std::byte{0});
  (void)zeros;
  int64_t room = (std::ssize(bytes) / element_size(tensor.dtype())) - 1;
  const auto step = [&](int64_t count, int64_t stride) {
    require(count >= 0 && stride >= 0 && room >= 0 && (stride == 0 || count <= room / stride),
            "a tensor lies within its storage");
    room -= count * stride;
  };
  step(tensor.storage_offset(), 1);
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    step(tensor.size(d) - 1, tensor.stride(d));
  }
  require(reinterpret_cast<uintptr_t>(bytes.data()) % element_size(tensor.dtype()) == 0,
          "elements are aligned");
}

void check_loading(const std::function<TensorMap()>& load) {
  TensorMap tensors;
  try {
    tensors = load();
  } catch (const IoError& error) {
    require(printable(error.what()) == error.what(), "an error can be printed");
  }
  for (const auto& [name, tensor] : tensors) {
    read_elements(tensor);
    const auto is_bool = [](std::byte byte) { return byte <= std::byte{1}; };
    require(tensor.dtype() != DType::boolean || std::ranges::all_of(storage_bytes(tensor), is_bool),
            "a bool is 0 or 1");
  }
}

void try_loading(std::string_view bytes, Loader load) {
  const MemoryFile file(bytes);
  for (const bool memory_map : {false, true}) {
    check_loading([&] { return load(file.path(), {.memory_map = memory_map}); });
  }
}

}  // namespace strata::fuzz
