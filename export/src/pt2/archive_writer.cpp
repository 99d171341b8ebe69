#include <strata/core/detail/host_copy.h>
#include <strata/io/detail/elements.h>

#include "archive.h"
#include "load.h"
#include "spelling.h"

namespace strata::pt2 {
namespace {

/// Not the file's stem, so that the bytes do not depend on the path.
const std::string top = "archive/";

}  // namespace

ArchiveWriter::ArchiveWriter() {
  zip_.add(top + "archive_format", "pt2");
  zip_.add(top + "archive_version", "0");
  zip_.add(top + ".data/version", "6\n");
  zip_.add(top + "byteorder", "little");
  zip_.add(top + "data/sample_inputs/model.pt", "");
}

void ArchiveWriter::add_program(const Json& program) {
  const std::string text = program.dump();
  // What is beyond the reader's limits must not replace a good file.
  MissingOperators unsupported;
  (void)read_program(Json::parse(text), unsupported);
  zip_.add(top + "models/model.json", text);
}

Json ArchiveWriter::add_tensor(const std::string& folder, const Tensor& tensor, bool is_parameter) {
  const Tensor stored = tensor.has_data() ? tensor : detail::row_major_on_host(tensor);
  const void* const identity = tensor.has_data() ? static_cast<const void*>(tensor.storage().impl())
                                                 : static_cast<const void*>(tensor.impl_or_null());
  std::map<std::string, std::string>& places = payloads_[{identity, tensor.dtype()}];
  const auto [place, is_new] = places.emplace(
      folder, fmt::format("{}_{}", folder == "weights" ? "weight" : "tensor", payload_count_));
  if (is_new) {
    ++payload_count_;
    const Storage storage =
        stored.device().is_cpu()
            ? stored.storage()
            : detail::copy_to_host(stored.storage(), 0, stored.storage().bytes());
    const int64_t bytes = storage.bytes() - (storage.bytes() % element_size(stored.dtype()));
    zip_.add(fmt::format("{}data/{}/{}", top, folder, place->second), "",
             {storage.borrowed_data(), static_cast<size_t>(bytes)}, storage);
  }
  Json no_ranges = Object();
  Json payload = Object{
      {"path_name", place->second},
      {"is_param", is_parameter},
      {"use_pickle", false},
      {"tensor_meta", Spelling(no_ranges).tensor_meta(stored.spec(), tensor.requires_grad())}};
  if (folder != "weights" && places.contains("weights")) {
    payload.at("strata_weight") = places["weights"];
  }
  if (tensor.spec().is_number) {
    payload.at("strata_is_number") = true;
  }
  return payload;
}

void ArchiveWriter::add_tensors(const std::string& folder, const TensorMap& tensors,
                                const std::set<std::string>& parameters) {
  Json config = Object();
  for (const auto& named : tensors) {
    config.at(named.first) = concerning("tensor", named.first, [&] {
      return add_tensor(folder, named.second, parameters.contains(named.first));
    });
  }
  zip_.add(fmt::format("{0}data/{1}/model_{1}_config.json", top, folder),
           tagged("config", std::move(config)).dump());
}

}  // namespace strata::pt2
