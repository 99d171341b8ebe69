#include "input_file.h"

#include <fcntl.h>

#include <cerrno>

namespace strata::detail {
namespace {

int64_t size_of(const Descriptor& file) {
  struct stat status{};
  if (!file.is_open() || fstat(file.get(), &status) != 0) {
    throw_system_error();
  }
  require_regular_file(status);
  return status.st_size;
}

template <class Read>
int64_t despite_signals(const Read& read) {
  while (true) {
    if (const int64_t count = read(); count >= 0) {
      return count;
    }
    if (errno != EINTR) {
      throw_system_error();
    }
  }
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::string& path)
    : InputFile(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK))) {}

InputFile::InputFile(Descriptor descriptor)
    : ByteSource(size_of(descriptor)), descriptor_(std::move(descriptor)) {}

std::string InputFile::peek(size_t bytes) const {
  std::string start(bytes, '\0');
  start.resize(despite_signals([&] { return pread(descriptor_.get(), start.data(), bytes, 0); }));
  return start;
}

int64_t InputFile::read_some(std::byte* into, int64_t bytes) {
  return despite_signals([&] { return read(descriptor_.get(), into, bytes); });
}

}  // namespace strata::detail
