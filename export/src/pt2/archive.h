#pragma once

#include <strata/core/tensor_map.h>
#include <strata/io/detail/elements.h>
#include <strata/io/detail/zip.h>

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "json.h"

// The zip archive around a program. Failures throw IoError with the cause alone.
namespace strata::pt2 {

class ArchiveReader {
 public:
  // Each says what the file is, if it is no `.pt2` archive.
  ArchiveReader(const std::string& path, bool memory_map);
  explicit ArchiveReader(std::span<const std::byte> bytes);

  /// Sorted.
  [[nodiscard]] std::vector<std::string> program_names() const;
  /// Picks the program that the rest is about. Without a name, it is the only one, or "model".
  void choose(const std::string& name);

  [[nodiscard]] Json read_program() const;

  /// `folder` is "weights" or "constants". Equal views of one storage are the very same tensor.
  /// They need have no data until `read_data`, so that nothing is read only to be replaced.
  [[nodiscard]] TensorMap list_tensors(std::string_view folder);
  /// Whether the file has no values for a listed tensor, as for one on the meta device.
  [[nodiscard]] bool lacks_data(const Tensor& tensor) const;
  /// Replaces each listed tensor that the file has values for.
  void read_data(TensorMap& weights, TensorMap& constants) const;

 private:
  /// What a listed storage is to hold.
  struct Payload {
    std::string entry;
    detail::StoredType type;
  };

  explicit ArchiveReader(detail::ZipReader zip);

  [[nodiscard]] bool has(const std::string& entry) const { return zip_.contains(top_ + entry); }
  [[nodiscard]] Json read_json(const std::string& entry) const;
  void check_kind() const;
  [[nodiscard]] Tensor list_tensor(const std::string& folder, const Json& payload);

  detail::ZipReader zip_;
  std::string top_;
  std::string model_;
  std::map<std::tuple<std::string, DType, bool>, Storage> storages_;
  /// By placeholder.
  std::map<const void*, Payload> payloads_;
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
