#pragma once

#include <strata/core/error.h>
#include <strata/core/tensor_map.h>
#include <strata/io/load_options.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

/// Each target defines it. Any exception that leaves it is a finding.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace strata::fuzz {

[[nodiscard]] inline std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Aborts unless the invariant holds.
void require(bool holds, std::string_view invariant);

/// Whether `work` ended without an Error, which is the one exception that bad input may cause.
bool succeeds(const std::function<void()>& work);

/// A file that has a path but lives in memory.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view bytes);
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile();

  [[nodiscard]] std::string path() const;

 private:
  int descriptor_;
};

/// A valid zip archive of the entries in `listing`, so that mutations get past the checksums. Each
/// entry is a line "--- name" and then its bytes, up to the newline before the next.
[[nodiscard]] std::string zip_of(std::string_view listing);

/// Reads all of the tensor's storage, and requires that each element lies in it.
void read_elements(const Tensor& tensor);

/// `load` must give sound tensors, or a printable IoError.
void check_loading(const std::function<TensorMap()>& load);

using Loader = TensorMap (*)(const std::string& path, const LoadOptions& options);

/// The same, as `load` reads a file of `bytes` and as it maps one.
void try_loading(std::string_view bytes, Loader load);

}  // namespace strata::fuzz
