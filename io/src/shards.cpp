#include "shards.h"

#include <fmt/ranges.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>

#include "checked_json.h"
#include "readers.h"

namespace strata::detail {
namespace {

using FileNames = std::set<std::string>;

/// Each shard's name, with the tensors that it should hold.
using ShardPlan = std::map<std::string, std::vector<std::string>>;

constexpr std::string_view index_suffix = ".index.json";

ShardPlan read_index(InputFile& index) {
  if (std::cmp_greater(index.size(), limits::safetensors_header_bytes)) {
    throw IoError("it is JSON of {} bytes, and the limit for an index of shards is {}",
                  index.size(), limits::safetensors_header_bytes);
  }
  const nlohmann::json object =
      parse_json_object(index.read_string(index.size(), "the index"), "its text");
  const auto weight_map = object.find("weight_map");
  if (weight_map == object.end() || !weight_map->is_object()) {
    throw IoError("it is JSON, but no index of shards: it has no object 'weight_map'");
  }
  ShardPlan plan;
  for (const auto& item : weight_map->items()) {
    const auto* const shard = item.value().get_ptr<const std::string*>();
    if (shard == nullptr || shard->empty() || *shard == "." || *shard == ".." ||
        shard->find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
      throw IoError("its index puts the tensor {} in {}, which is no name of a file beside it",
                    in_quotes(item.key()),
                    shard != nullptr ? in_quotes(*shard) : item.value().type_name());
    }
    plan[*shard].push_back(item.key());
  }
  return plan;
}

bool is_same_tensor(const Tensor& a, const Tensor& b) {
  return identical(a.spec(), b.spec()) && a.storage().bytes() == b.storage().bytes() &&
         std::equal(a.storage().borrowed_data(), a.storage().borrowed_data() + a.storage().bytes(),
                    b.storage().borrowed_data());
}

TensorFile read_planned(const std::filesystem::path& folder, const ShardPlan& plan,
                        const LoadOptions& options) {
  // A download that stopped early should be told before gigabytes are read.
  for (const auto& shard : plan) {
    concerning("shard", shard.first, [&] { (void)InputFile((folder / shard.first).string()); });
  }
  TensorFile all;
  for (const auto& shard : plan) {
    concerning("shard", shard.first, [&] {
      InputFile file((folder / shard.first).string(), options);
      TensorFile part = read_tensor_file(file);
      std::set<std::string_view> left_out;
      for (const LeftOut& value : part.left_out) {
        left_out.insert(value.name);
      }
      for (const std::string& name : shard.second) {
        if (!part.tensors.contains(name) && !left_out.contains(name)) {
          throw IoError("it lacks the tensor {}, which the index puts there", in_quotes(name));
        }
      }
      all.tensors.merge(part.tensors);
      for (const auto& [name, again] : part.tensors) {
        if (!is_same_tensor(all.tensors.at(name), again)) {
          throw IoError("an earlier shard has the tensor {} too, and they differ", in_quotes(name));
        }
      }
      all.left_out.insert(all.left_out.end(), part.left_out.begin(), part.left_out.end());
    });
  }
  return all;
}

FileNames files_in(const std::string& folder) {
  FileNames names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    // Not the hidden ones, such as the "._model.safetensors" of a copy from macOS.
    if (std::string name = entry->path().filename().string(); !name.starts_with('.')) {
      names.insert(std::move(name));
    }
  }
  if (error) {
    throw IoError(error.message());
  }
  return names;
}

/// The name "model-00002-of-00003.safetensors" taken apart.
struct NumberedShard {
  [[nodiscard]] std::string name(int number) const {
    return fmt::format("{}-{:05}-of-{:05}{}", stem, number, count, extension);
  }

  std::string stem;
  int count = 0;
  std::string extension;
};

std::optional<NumberedShard> as_numbered(const std::string& name) {
  constexpr size_t digits = 5;
  const size_t of = name.rfind("-of-");
  if (of == std::string::npos || of <= digits || name.size() < of + 4 + digits) {
    return std::nullopt;
  }
  NumberedShard shard{.stem = name.substr(0, of - digits - 1),
                      .extension = name.substr(of + 4 + digits)};
  int number = 0;
  std::from_chars(&name[of - digits], &name[of], number);
  std::from_chars(&name[of + 4], &name[of + 4 + digits], shard.count);
  return number >= 1 && number <= shard.count && shard.name(number) == name ? std::optional(shard)
                                                                            : std::nullopt;
}

/// The file, index or first shard that stands for the folder. Those that the libraries look for
/// come first, in their order.
std::string choose_weights(const FileNames& names) {
  for (const std::string usual :
       {"model.safetensors", "pytorch_model.bin", "diffusion_pytorch_model.safetensors",
        "diffusion_pytorch_model.bin", "adapter_model.safetensors", "adapter_model.bin"}) {
    for (const std::string& name : {usual, usual + std::string(index_suffix)}) {
      if (names.contains(name)) {
        return name;
      }
    }
  }
  for (const std::string_view suffix : {index_suffix, std::string_view(".safetensors")}) {
    FileNames found;
    for (const std::string& name : names) {
      if (name.ends_with(suffix)) {
        const std::optional<NumberedShard> shard = as_numbered(name);
        found.insert(shard ? shard->name(1) : name);
      }
    }
    if (found.size() > 1) {
      throw IoError(
          "the folder has several sets of weights, such as {} and {}; pass the path of one",
          in_quotes(*found.begin()), in_quotes(*found.rbegin()));
    }
    if (!found.empty()) {
      return *found.begin();
    }
  }
  throw IoError(
      "it is a folder without safetensors files, pytorch_model.bin or an index of shards; pass the "
      "path of a file");
}

}  // namespace

TensorFile read_shards(InputFile& index, const std::string& path, const LoadOptions& options) {
  return read_planned(std::filesystem::path(path).parent_path(), read_index(index), options);
}

TensorFile read_model_folder(const std::string& folder, const LoadOptions& options) {
  const std::string name = choose_weights(files_in(folder));
  if (const std::optional<NumberedShard> first = as_numbered(name)) {
    ShardPlan plan;
    for (int number = 1; number <= first->count; ++number) {
      plan[first->name(number)];
    }
    return read_planned(folder, plan, options);
  }
  return concerning("file", name, [&] {
    InputFile file((std::filesystem::path(folder) / name).string(), options);
    return name.ends_with(index_suffix) ? read_planned(folder, read_index(file), options)
                                        : read_tensor_file(file);
  });
}

}  // namespace strata::detail
