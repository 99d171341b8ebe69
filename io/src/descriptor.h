#pragma once

#include <strata/io/detail/file_errors.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace strata::detail {

/// Owns what `open` gave, which is negative if that failed.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) {
      close(number_);
    }
  }

  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// Readers need a file's size, and a writer must not put a file in the place of a device.
inline void require_regular_file(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) {
    throw IoError("it is {}, not a file",
                  S_ISDIR(status.st_mode) ? "a directory" : "a pipe, a socket or a device");
  }
}

}  // namespace strata::detail
