#include <strata/io/detail/atomic_file.h>
#include <strata/io/safetensors.h>

#include <algorithm>

#include "input_file.h"
#include "readers.h"
#include "safetensors_header.h"

namespace strata {

using detail::concerning;
using detail::SafetensorsHeader;
using detail::with_file;
using Entry = SafetensorsHeader::Entry;

namespace {

Tensor read_tensor(detail::ByteSource& file, const Entry& entry) {
  const int64_t bytes = stored_bytes(entry.shape, entry.type);
  return {{entry.shape, entry.type.loaded()}, read_elements(file, bytes, entry.type, "its data")};
}

/// The widest elements come first, so that a reader that maps the file finds all of them aligned.
std::vector<Entry> entries_for(const TensorMap& tensors) {
  std::vector<Entry> entries;
  for (const auto& named : tensors) {
    concerning("tensor", named.first, [&] {
      entries.push_back({named.first, {named.second.dtype()}, named.second.sym_sizes()});
    });
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::pair(-element_size(entry.type.dtype), std::string_view(entry.name));
  });
  return entries;
}

}  // namespace

TensorMap detail::read_safetensors(ByteSource& file) {
  TensorMap tensors;
  for (const Entry& entry : read_safetensors_header(file).entries) {
    tensors[entry.name] =
        concerning("tensor", entry.name, [&] { return read_tensor(file, entry); });
  }
  return tensors;
}

TensorMap load_safetensors(const std::string& path, const LoadOptions& options) {
  return with_file("load", path, [&] {
    detail::InputFile file(path, options);
    return read_safetensors(file);
  });
}

std::map<std::string, std::string> load_safetensors_metadata(const std::string& path) {
  return with_file("load", path, [&] {
    detail::InputFile file(path);
    return read_safetensors_header(file).metadata;
  });
}

void save_safetensors(const std::string& path, const TensorMap& tensors,
                      const std::map<std::string, std::string>& metadata) {
  with_file("save", path, [&] {
    const SafetensorsHeader header{entries_for(tensors), metadata};
    detail::AtomicFile file(path);
    file.write(to_bytes(header));
    for (const Entry& entry : header.entries) {
      const Tensor elements = concerning(
          "tensor", entry.name, [&] { return detail::row_major_on_host(tensors.at(entry.name)); });
      file.write(detail::bytes_of(elements));
    }
    file.commit();
  });
}

}  // namespace strata
