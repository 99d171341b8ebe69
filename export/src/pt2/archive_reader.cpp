#include <strata/io/detail/elements.h>
#include <strata/io/torch_weights.h>

#include <algorithm>
#include <fstream>

#include "archive.h"
#include "format.h"
#include "symbols.h"

namespace strata::pt2 {
namespace {

constexpr std::string_view export_it =
    "save the model with torch.export.save(torch.export.export(model, inputs), path)";

/// Says what a file that cannot be read as a zip archive is, going by its start.
[[noreturn]] void refuse_by_start(const std::string& path) {
  std::string start(16, '\0');
  start.resize(
      std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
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

detail::ZipReader open_zip(const std::string& path) {
  try {
    return detail::ZipReader(path);
  } catch (const IoError& error) {
    if (std::string_view(error.what()).starts_with("it is truncated")) {
      refuse_by_start(path);
    }
    throw;
  }
}

}  // namespace

ArchiveReader::ArchiveReader(const std::string& path)
    : zip_(open_zip(path)), top_(zip_.top_folder()) {
  check_kind();
  model_ = find_model();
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

std::string ArchiveReader::find_model() const {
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
  if (models.size() > 1 && std::ranges::count(models, "model") == 0) {
    throw IoError("it holds {} programs, and none is called 'model'; save one to a file of its own",
                  models.size());
  }
  return models.size() == 1 ? models[0] : "model";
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

Tensor ArchiveReader::read_tensor(const std::string& folder, const Json& payload) {
  if (payload.flag("use_pickle")) {
    throw IoError(
        "it is a tensor subclass or a script object, which only Python can unpickle; replace it by "
        "plain tensors before exporting");
  }
  const Json& meta = payload["tensor_meta"];
  TensorSpec spec =
      Symbols().spec(meta, [](const Json&) -> SymInt { throw IoError("its sizes are symbolic"); });
  if (meta["device"]["type"].string() == "meta") {
    throw IoError("it is on the meta device, and has no data; export the model with its weights");
  }
  // A constant that shares memory with a weight has a copy of it, for PyTorch.
  const Json* const weight = payload.find("strata_weight");
  const std::string entry = top_ + (weight != nullptr ? "data/weights/" + weight->string()
                                                      : folder + payload["path_name"].string());
  Storage& storage = storages_[{entry, to_real(spec.dtype)}];  // A view of the parts shares it.
  if (!storage.defined()) {
    const bool is_big = has("byteorder") && zip_.read_string(top_ + "byteorder", 64) == "big";
    storage = detail::decode_elements(zip_.read_storage(entry),
                                      {.dtype = spec.dtype, .is_big_endian = is_big});
  }
  spec.is_number = payload.flag("strata_is_number") && spec.dim() == 0;
  const Tensor tensor(std::move(spec), storage);
  return meta.flag("requires_grad") ? tensor.requires_grad_(true) : tensor;
}

TensorMap ArchiveReader::read_tensors(std::string_view folder) {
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
          concerning("tensor", named.first, [&] { return read_tensor(place, named.second); });
    }
  }
  for (auto& [name, tensor] : tensors) {  // Nothing else in a file marks a tie.
    const std::string view = fmt::format("{}{}", tensor.spec(), tensor.requires_grad());
    tensor = views_.try_emplace({tensor.storage().impl(), view}, tensor).first->second;
  }
  return tensors;
}

}  // namespace strata::pt2
