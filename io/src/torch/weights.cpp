#include <strata/io/torch_weights.h>

#include "input_file.h"
#include "readers.h"
#include "torch/vocabulary.h"

namespace strata {
namespace detail {
namespace {

constexpr const char* pickle_entry = "data.pkl";
constexpr const char* torchscript_entry = "constants.pkl";
constexpr const char* exported_program_entry = "archive_format";

bool has(const ZipReader& archive, const char* entry) {
  return archive.contains(archive.top_folder() + entry);
}

void refuse_other_archives(const ZipReader& archive) {
  if (has(archive, torchscript_entry)) {
    throw IoError(
        "it is a TorchScript program; save its weights with "
        "torch.save(torch.jit.load(path).state_dict(), new_path)");
  }
  if (has(archive, exported_program_entry)) {
    throw IoError(
        "it is a program from torch.export.save, not a file of tensors; read it with "
        "load_program()");
  }
  if (!has(archive, pickle_entry)) {
    throw IoError("it is a zip archive without {}, so torch.save did not write it", pickle_entry);
  }
}

bool is_big_endian(const ZipReader& archive) {
  const std::string entry = archive.top_folder() + "byteorder";
  const std::string order = archive.contains(entry) ? archive.read_string(entry, 64) : "little";
  if (order != "little" && order != "big") {
    throw IoError("its byte order is {}", in_quotes(order));
  }
  return order == "big";
}

}  // namespace

bool is_from_torch(const ZipReader& archive) {
  return has(archive, pickle_entry) || has(archive, exported_program_entry);
}

TensorFile read_torch_weights(const ZipReader& archive, bool keep_requires_grad) {
  refuse_other_archives(archive);
  const std::string bytes = archive.read_string(archive.top_folder() + pickle_entry);
  const bool swaps_bytes = is_big_endian(archive);
  const auto read_storage = [&](std::string_view key, int64_t size, StoredType type) {
    const std::string entry = fmt::format("{}data/{}", archive.top_folder(), key);
    if (archive.size(entry) != size) {
      throw IoError("its storage should have {} bytes, but the entry {} has {}", size,
                    in_quotes(entry), archive.size(entry));
    }
    type.is_big_endian = swaps_bytes;
    return archive.read_elements(entry, type);
  };
  pickle::Heap heap(std::ssize(bytes));
  pickle::TorchVocabulary vocabulary(heap);
  return vocabulary.contents(pickle::load(bytes, heap, vocabulary), read_storage,
                             keep_requires_grad);
}

TensorMap load_torch_weights(const Storage& bytes) {
  return read_torch_weights(ZipReader(bytes), /*keep_requires_grad=*/true).tensors;
}

}  // namespace detail

TensorMap load_torch_weights(const std::string& path, const LoadOptions& options) {
  return detail::with_file("load", path, [&] {
    const detail::InputFile file(path, options);
    return is_legacy_torch(file)
               ? read_legacy_torch(file).tensors
               : read_torch_weights(detail::ZipReader(file), /*keep_requires_grad=*/false).tensors;
  });
}

}  // namespace strata
