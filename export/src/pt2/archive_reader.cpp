#include <strata/core/detail/lasting_memory.h>
#include <strata/io/detail/elements.h>
#include <strata/io/torch_weights.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "archive.h"
#include "format.h"
#include "state/zero_pages.h"
#include "symbols.h"
#include "weight_names.h"

namespace strata::pt2 {
namespace {

constexpr std::string_view export_it =
    "save the model with torch.export.save(torch.export.export(model, inputs), path)";

/// Says what a file that cannot be read as a zip archive is, going by its start.
[[noreturn]] void refuse_by_start(std::string_view start) {
  if (start.empty()) {
    throw IoError("it is empty");
  }
  if (start.size() > 8 && start[8] == '{') {
    throw IoError(
        "it is a safetensors file, which holds weights but no graph; read it with load_tensors(), "
        "or {}",
        export_it);
  }
  if (start[0] == '\x80') {
    throw IoError("it is a pickle, which Strata does not run; {}", export_it);
  }
  if (start[0] == '\x08') {  // The field that holds the version of ONNX.
    throw IoError("it looks like an ONNX model; {}", export_it);
  }
  if (start.starts_with("PK")) {
    throw IoError("it is truncated or damaged: it lacks its zip directory; copy or save it again");
  }
  throw IoError("it is not a .pt2 file, which is a zip archive; {}", export_it);
}

constexpr size_t telling_bytes = 16;

std::string start_of(const std::string& path) {
  std::string start(telling_bytes, '\0');
  start.resize(
      std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return start;
}

std::string start_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), std::min(bytes.size(), telling_bytes)};
}

template <class Source, class... Options>
detail::ZipReader open_zip(const Source& source, const Options&... options) {
  try {
    return detail::ZipReader(source, options...);
  } catch (const IoError& error) {
    if (std::string_view(error.what()).starts_with("it is truncated")) {
      refuse_by_start(start_of(source));
    }
    throw;
  }
}

}  // namespace

ArchiveReader::ArchiveReader(const std::string& path, bool memory_map)
    : ArchiveReader(open_zip(path, FileOptions{.memory_map = memory_map})) {}

ArchiveReader::ArchiveReader(std::span<const std::byte> bytes) : ArchiveReader(open_zip(bytes)) {}

ArchiveReader::ArchiveReader(detail::ZipReader zip)
    : zip_(std::move(zip)), top_(zip_.top_folder()) {
  check_kind();
}

void ArchiveReader::check_kind() const {
  if (has("constants.pkl")) {
    throw IoError("it is a TorchScript program; {}", export_it);
  }
  if (has("data.pkl")) {
    throw IoError(
        "it is from torch.save, and holds weights but no graph; read it with load_tensors(), or {}",
        export_it);
  }
  if (has("serialized_exported_program.json")) {
    throw IoError("it has the layout of PyTorch 2.7 and earlier; save it again with 2.8 or later");
  }
  if (!has("archive_format") || zip_.read_string(top_ + "archive_format", 64) != "pt2") {
    throw IoError("it is a zip archive, but not a .pt2 one; {}", export_it);
  }
  if (const std::string version = zip_.read_string(top_ + "archive_version", 64); version != "0") {
    throw IoError("its archive version is {}, but only 0 is read; a newer Strata may read it",
                  in_quotes(version));
  }
}

std::vector<std::string> ArchiveReader::program_names() const {
  constexpr std::string_view extension = ".json";
  const std::string folder = top_ + "models/";
  std::vector<std::string> models;
  bool is_compiled = false;
  for (const std::string& name : zip_.names()) {
    if (name.starts_with(folder) && name.ends_with(extension)) {
      models.push_back(name.substr(folder.size(), name.size() - folder.size() - extension.size()));
    }
    is_compiled = is_compiled || name.starts_with(top_ + "data/aotinductor/");
  }
  if (models.empty()) {
    throw IoError("{}; {}",
                  is_compiled
                      ? "it is an AOTInductor package, which holds compiled code but no graph"
                      : "it holds no program",
                  export_it);
  }
  std::ranges::sort(models);
  return models;
}

void ArchiveReader::choose(const std::string& name) {
  constexpr size_t most_listed = 64;
  const std::vector<std::string> names = program_names();
  model_ = !name.empty() ? name : names.size() == 1 ? names[0] : "model";
  if (std::ranges::count(names, model_) != 0) {
    return;
  }
  if (!name.empty()) {
    throw IoError("it has no program called {}, only {}", in_quotes(name),
                  some_of(names, most_listed));
  }
  throw IoError(
      "it holds {} programs, {}; choose one, as {{.name = ...}} or the command's --program",
      names.size(), some_of(names, most_listed));
}

Json ArchiveReader::read_json(const std::string& entry) const {
  const std::string text = zip_.read_string(top_ + entry);
  return concerning("entry", entry, [&] { return Json::parse(text); });
}

Json ArchiveReader::read_program() const {
  Json program = read_json(fmt::format("models/{}.json", model_));
  if (const Json& version = program["schema_version"]; version["major"].integer() != schema_major) {
    throw IoError(
        "its schema version is {}.{}, but only {}.x is read; export it with a PyTorch that writes "
        "that, such as 2.8 to 2.14",
        version["major"].integer(), version["minor"].integer(), schema_major);
  }
  return program;
}

Tensor ArchiveReader::list_tensor(const std::string& folder, const Json& payload) {
  if (payload.flag("use_pickle")) {
    throw IoError(
        "it is a tensor subclass or a script object, which only Python can unpickle; replace it by "
        "plain tensors before exporting");
  }
  const Json& meta = payload["tensor_meta"];
  TensorSpec spec =
      Symbols().spec(meta, [](const Json&) -> SymInt { throw IoError("its sizes are symbolic"); });
  spec.is_number = payload.flag("strata_is_number") && spec.dim() == 0;
  // A constant that shares memory with a weight has a copy of it, for PyTorch.
  const Json* const weight = payload.find("strata_weight");
  const std::string entry = top_ + (weight != nullptr ? "data/weights/" + weight->string()
                                                      : folder + payload["path_name"].string());
  detail::StoredType type = read_stored_type(meta["dtype"]);
  Storage storage;
  if (meta["device"]["type"].string() == "meta" || zip_.size(entry) == 0) {
    // All such tensors name one empty entry, so that says nothing about ties.
    const SymInt bytes = spec.extent() * element_size(spec.dtype);
    storage = is_known(bytes == 0) ? Storage::allocate(0) : Storage::placeholder(bytes);
  } else {
    // A view of the parts of a complex tensor shares its storage.
    Storage& listed = storages_[{entry, to_real(type.dtype), type.is_unsigned}];
    if (!listed.defined()) {
      type.is_big_endian = has("byteorder") && zip_.read_string(top_ + "byteorder", 64) == "big";
      const int64_t widening = element_size(spec.dtype) / element_size(type.dtype);
      listed = Storage::placeholder(zip_.size(entry) * widening);
      payloads_.emplace(listed.impl(), Payload{entry, type});
    }
    storage = listed;
  }
  const Tensor tensor(std::move(spec), storage);
  return meta.flag("requires_grad") ? tensor.requires_grad_(true) : tensor;
}

TensorMap ArchiveReader::list_tensors(std::string_view folder) {
  const std::string place = fmt::format("data/{}/", folder);
  const std::string config = fmt::format("{}{}_{}_config.json", place, model_, folder);
  TensorMap tensors;
  if (const std::string pickled = place + model_ + ".pt"; has(pickled) && !has(config)) {
    tensors = concerning("entry", pickled, [&] {
      return detail::load_torch_weights(zip_.read_storage(top_ + pickled));
    });
  } else {
    const Json payloads = read_json(config);
    for (const auto& named : payloads["config"].members()) {
      tensors[named.first] =
          concerning("tensor", named.first, [&] { return list_tensor(place, named.second); });
    }
  }
  for (auto& [name, tensor] : tensors) {  // Nothing else in a file marks a tie.
    const std::string view = fmt::format("{}{}", tensor.spec(), tensor.requires_grad());
    tensor = views_.try_emplace({tensor.storage().impl(), view}, tensor).first->second;
  }
  return tensors;
}

bool ArchiveReader::lacks_data(const Tensor& tensor) const {
  return !tensor.has_data() && !payloads_.contains(tensor.storage().impl());
}

void ArchiveReader::read_data(TensorMap& weights, TensorMap& constants) const {
  std::map<const void*, size_t> positions;
  std::vector<const Payload*> wanted;
  std::vector<std::pair<Tensor*, size_t>> places;
  for (TensorMap* const tensors : {&weights, &constants}) {
    for (auto& [name, tensor] : *tensors) {
      if (const auto payload = payloads_.find(tensor.storage().impl());
          payload != payloads_.end()) {
        const auto [position, is_new] = positions.emplace(payload->first, wanted.size());
        if (is_new) {
          wanted.push_back(&payload->second);
        }
        places.emplace_back(&tensor, position->second);
      }
    }
  }
  std::vector<Storage> storages(wanted.size());
  const auto read = [&](size_t position) {
    if (Storage& storage = storages[position]; !storage.defined()) {
      storage = zip_.read_elements(wanted[position]->entry, wanted[position]->type);
      detail::release_zero_pages(storage);
    }
  };
  {
    const detail::LastingBuffersScope for_matrices;
    for (const auto& [place, position] : places) {
      if (place->dim() == 2) {
        read(position);
      }
    }
  }
  std::ranges::for_each(std::views::values(places), read);
  std::map<const void*, Tensor> made;  // By listed tensor, which `views_` keeps alive.
  for (const auto& [place, position] : places) {
    Tensor& tensor = made[place->impl_or_null()];
    if (!tensor.defined()) {
      tensor = Tensor(place->spec(), storages[position]).requires_grad_(place->requires_grad());
    }
    *place = tensor;
  }
}

}  // namespace strata::pt2
