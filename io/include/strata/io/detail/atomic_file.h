#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace strata::detail {

/// New contents for `path`, which take the place of the old all at once in `commit`, or else not at
/// all. An existing file passes on its permissions, and symbolic links are followed. Failures throw
/// IoError with the cause alone.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() = default;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }

  /// As `fseek` and `ftell`.
  void seek(int64_t offset, int whence);
  [[nodiscard]] int64_t position() const;

  /// Returns once the new contents are on the disk under their name.
  void commit();

 private:
  /// Removes the file at `path`, unless that is empty.
  struct Temporary {
    ~Temporary();
    std::string path;
  };

  std::string target_;
  Temporary temporary_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
};

}  // namespace strata::detail

#pragma GCC visibility pop
