#include "input_file.h"

#include <fcntl.h>
#include <strata/kernels/parallel.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <vector>

#include "descriptor.h"
#include "mapped_file.h"

namespace strata::detail {

/// Either an open file or a buffer.
struct InputFile::Contents {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Contents(const std::string& path, const LoadOptions& options)
      : file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!file.is_open() || fstat(file.get(), &status) != 0) {
      throw_system_error();
    }
    require_regular_file(status);
    size = status.st_size;
    if (options.memory_map && size > 0) {
      mapping.emplace(file, size);
    }
  }

  explicit Contents(std::span<const std::byte> bytes)
      : buffer(bytes.data()), size(std::ssize(bytes)) {}

  void copy(int64_t offset, std::byte* into, int64_t bytes) const {
    if (!file.is_open()) {
      std::copy_n(buffer + offset, bytes, into);
      return;
    }
    for (int64_t done = 0; done < bytes;) {
      const int64_t count = pread(file.get(), into + done, bytes - done, offset + done);
      if (count == 0) {
        throw IoError("it is truncated: it became shorter while it was read");
      }
      if (count < 0 && errno != EINTR) {
        throw_system_error();
      }
      done += std::max<int64_t>(count, 0);
    }
  }

  Descriptor file;
  std::optional<MappedFile> mapping;
  const std::byte* buffer = nullptr;
  int64_t size = 0;
};

InputFile::InputFile(const std::string& path, const LoadOptions& options)
    : InputFile(std::make_shared<Contents>(path, options)) {}

InputFile::InputFile(std::span<const std::byte> bytes)
    : InputFile(std::make_shared<Contents>(bytes)) {}

InputFile::InputFile(std::shared_ptr<Contents> contents)
    : ByteSource(contents->size), contents_(std::move(contents)), size_(contents_->size) {}

InputFile::InputFile(const InputFile& whole, int64_t offset, int64_t bytes, uint32_t checksum)
    : ByteSource(bytes),
      contents_(whole.contents_),
      start_(whole.start_ + offset),
      size_(bytes),
      stated_checksum_(checksum) {
  if (bytes > whole.size_ - offset) {
    throw IoError("it is truncated or damaged: its {} bytes from byte {} on pass the file's end",
                  bytes, offset);
  }
}

int64_t InputFile::peek(int64_t offset, std::span<std::byte> into) const {
  const int64_t count = std::min<int64_t>(size_ - offset, std::ssize(into));
  contents_->copy(start_ + offset, into.data(), count);
  return count;
}

std::string InputFile::peek(int64_t bytes) const {
  std::string start(std::min(bytes, size_), '\0');
  contents_->copy(start_, reinterpret_cast<std::byte*>(start.data()), std::ssize(start));
  return start;
}

// Faulting in new pages, copying and summing each cost about the same, and all scale with threads.
int64_t InputFile::read_some(std::byte* into, int64_t bytes) {
  // Small enough that the checksum finds a piece still in the cache.
  constexpr int64_t piece = int64_t{1} << 18;
  const auto length_of = [&](int64_t i) { return std::min(piece, bytes - (i * piece)); };
  const int64_t offset = start_ + position();
  const int64_t pieces = (bytes + piece - 1) / piece;
  std::vector<uLong> sums(stated_checksum_ != 0 ? pieces : 0);
  parallel_for(pieces, 2, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::byte* const place = into + (i * piece);
      contents_->copy(offset + (i * piece), place, length_of(i));
      if (!sums.empty()) {
        sums[i] = crc32_z(0, reinterpret_cast<const Bytef*>(place), length_of(i));
      }
    }
  });
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    checksum_ = crc32_combine(checksum_, sums[i], length_of(i));
  }
  return bytes;
}

Storage InputFile::map_some(int64_t bytes, int64_t alignment) {
  const int64_t offset = start_ + position();
  if (!contents_->mapping || bytes == 0 || offset % alignment != 0) {
    return {};
  }
  Storage mapped = contents_->mapping->take(offset, bytes);
  if (mapped.defined()) {
    stated_checksum_ = 0;
  }
  return mapped;
}

void InputFile::finish() {
  if (stated_checksum_ != 0 && checksum_ != stated_checksum_) {
    throw IoError("it is damaged: its checksum does not match");
  }
}

}  // namespace strata::detail
