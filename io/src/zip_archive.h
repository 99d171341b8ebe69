#pragma once

#include <zip.h>

#include <memory>

#include "input_file.h"

namespace strata::detail {

/// libzip's handle on an archive in an InputFile. Failures throw IoError with the cause alone.
class ZipArchive {
 public:
  using OpenEntry = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

  /// `owner` keeps the bytes alive that `file` has borrowed.
  explicit ZipArchive(const InputFile& file, Storage owner = {});
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;
  ~ZipArchive() = default;

  [[nodiscard]] const InputFile& file() const { return file_; }
  [[nodiscard]] uint64_t entry_count() const;
  [[nodiscard]] zip_stat_t describe(uint64_t index) const;
  [[nodiscard]] OpenEntry open(uint64_t index) const;

  /// Where in the file the data of a stored entry starts, which must not be empty.
  [[nodiscard]] int64_t data_offset(uint64_t index) const;

 private:
  static int64_t respond(void* self, void* data, uint64_t length, zip_source_cmd_t command);
  int64_t perform(zip_source_cmd_t command, void* data, uint64_t length);

  Storage owner_;
  InputFile file_;
  int64_t position_ = 0;
  int64_t latest_read_ = 0;
  zip_error_t error_{};
  std::unique_ptr<zip_t, void (*)(zip_t*)> handle_{nullptr, zip_discard};
};

}  // namespace strata::detail
