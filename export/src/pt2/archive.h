#pragma once

#include <strata/core/tensor_map.h>
#include <strata/io/detail/zip.h>

#include <map>
#include <set>
#include <string>

#include "json.h"

// The zip archive around a program. Failures throw IoError with the cause alone.
namespace strata::pt2 {

class ArchiveReader {
 public:
  /// Says what the file is, if it is no `.pt2` archive.
  explicit ArchiveReader(const std::string& path);

  [[nodiscard]] Json read_program() const;

  /// `folder` is "weights" or "constants". Equal views of one storage are the very same tensor.
  [[nodiscard]] TensorMap read_tensors(std::string_view folder);

 private:
  [[nodiscard]] bool has(const std::string& entry) const { return zip_.contains(top_ + entry); }
  [[nodiscard]] Json read_json(const std::string& entry) const;
  void check_kind() const;
  [[nodiscard]] std::string find_model() const;
  [[nodiscard]] Tensor read_tensor(const std::string& folder, const Json& payload);

  detail::ZipReader zip_;
  std::string top_;
  std::string model_;
  std::map<std::pair<std::string, DType>, Storage> storages_;
  std::map<std::pair<const void*, std::string>, Tensor> views_;
};

class ArchiveWriter {
 public:
  ArchiveWriter();

  void add_program(const Json& program);

  /// The weights go first. No storage in host memory is copied.
  void add_tensors(const std::string& folder, const TensorMap& tensors,
                   const std::set<std::string>& parameters);

  void save(const std::string& path) const { zip_.save(path); }

 private:
  [[nodiscard]] Json add_tensor(const std::string& folder, const Tensor& tensor, bool is_parameter);

  detail::ZipWriter zip_;
  /// For each storage, its name in each folder that has it.
  std::map<std::pair<const void*, DType>, std::map<std::string, std::string>> payloads_;
  int64_t payload_count_ = 0;
};

}  // namespace strata::pt2
