#include <strata/io/detail/limits.h>
#include <strata/io/torch_weights.h>

#include "input_file.h"
#include "readers.h"
#include "torch/flatten.h"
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

template <class T>
Tensor rank_zero(T number) {
  Tensor tensor = Tensor::allocate({{}, dtype_of<T>});
  *tensor.borrowed_data<T>() = number;
  return tensor;
}

Tensor number_to_tensor(const pickle::Value& number) {
  if (const auto* const parts = std::get_if<pickle::ComplexNumber>(&number)) {
    return rank_zero(std::complex(parts->real, parts->imag));
  }
  return std::holds_alternative<bool>(number)      ? rank_zero(std::get<bool>(number))
         : std::holds_alternative<int64_t>(number) ? rank_zero(std::get<int64_t>(number))
                                                   : rank_zero(std::get<double>(number));
}

}  // namespace

bool is_from_torch(const ZipReader& archive) {
  return has(archive, pickle_entry) || has(archive, exported_program_entry);
}

void refuse_legacy_torch(const InputFile& file) {
  constexpr std::string_view magic_number = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  if (file.peek(32).find(magic_number) != std::string::npos) {
    throw IoError(
        "it has the legacy format that torch.save wrote before PyTorch 1.6, which is not a zip "
        "archive; convert it with torch.save(torch.load(path), new_path)");
  }
}

TensorMap read_torch_weights(const ZipReader& archive, bool keep_requires_grad) {
  refuse_other_archives(archive);
  const std::string bytes = archive.read_string(archive.top_folder() + pickle_entry);
  const int64_t max_steps = limits::pickle_steps.for_bytes(std::ssize(bytes));
  pickle::Heap heap(max_steps);
  pickle::TorchVocabulary vocabulary(archive, heap);
  TensorMap tensors;
  pickle::flatten(pickle::load(bytes, heap, vocabulary), max_steps,
                  [&](const std::string& name, const pickle::Value& leaf) {
                    const Tensor tensor = concerning("tensor", name, [&] {
                      const auto* const object = std::get_if<pickle::Object>(&leaf);
                      return object != nullptr ? vocabulary.to_tensor(*object, keep_requires_grad)
                                               : number_to_tensor(leaf);
                    });
                    if (!tensors.emplace(name, tensor).second) {
                      throw IoError("two of its values would both be named {}", in_quotes(name));
                    }
                  });
  return tensors;
}

TensorMap load_torch_weights(const Storage& bytes) {
  return read_torch_weights(ZipReader(bytes), /*keep_requires_grad=*/true);
}

}  // namespace detail

TensorMap load_torch_weights(const std::string& path, const LoadOptions& options) {
  return detail::with_file("load", path, [&] {
    const detail::InputFile file(path, options);
    refuse_legacy_torch(file);
    return read_torch_weights(detail::ZipReader(file), /*keep_requires_grad=*/false);
  });
}

}  // namespace strata
