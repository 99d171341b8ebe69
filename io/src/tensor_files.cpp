#include <strata/io/numpy.h>
#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>

#include <filesystem>

#include "input_file.h"
#include "npy_header.h"
#include "readers.h"
#include "shards.h"

namespace strata {
namespace {

/// The format has no signature, but it starts with a modest length and then a JSON object.
bool looks_like_safetensors(std::string_view start) {
  return start.size() > 8 && detail::little_endian(start.substr(4, 4)) == 0 &&
         std::string_view("{ \t\r\n").find(start[8]) != std::string_view::npos;
}

bool looks_like_json(std::string_view start) {
  const size_t first = start.find_first_not_of(" \t\r\n");
  return !looks_like_safetensors(start) && first != std::string_view::npos && start[first] == '{';
}

[[noreturn]] void refuse_unknown_format(const detail::InputFile& file) {
  constexpr size_t tar_signature_at = 257;
  const std::string start = file.peek(tar_signature_at + 5);
  if (start.empty()) {
    throw IoError("it is empty");
  }
  if (looks_like_json(start)) {
    throw IoError("it is JSON; an index of shards is read only by its own path or its folder's");
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    throw IoError(
        "it is a pickle that torch.save did not write, or the start of one that it did; convert it "
        "with torch.save(pickle.load(file), new_path)");
  }
  if (start.rfind("ustar") == tar_signature_at) {
    throw IoError(
        "it is a tar archive; unpack it, or if an early PyTorch wrote it, convert it with "
        "torch.save(torch.load(path, weights_only=False), new_path)");
  }
  throw IoError("it is not a safetensors, .npz, .npy or torch.save file: it starts with {}",
                detail::in_quotes(start.substr(0, 32)));
}

}  // namespace

TensorFile detail::read_tensor_file(InputFile& file) {
  const std::string start = file.peek(32);
  // First, because its length may happen to spell another format's signature.
  if (looks_like_safetensors(start)) {
    return {read_safetensors(file), {}};
  }
  if (start.starts_with(npy_signature)) {
    return read_npy(file);
  }
  if (start.starts_with("PK")) {
    const ZipReader archive(file);
    return is_from_torch(archive) ? read_torch_weights(archive, /*keep_requires_grad=*/false)
                                  : read_npz(archive);
  }
  if (!is_legacy_torch(file)) {
    refuse_unknown_format(file);
  }
  return read_legacy_torch(file);
}

TensorFile load_tensor_file(const std::string& path, const LoadOptions& options) {
  return detail::with_file("load", path, [&] {
    if (std::error_code is_absent; std::filesystem::is_directory(path, is_absent)) {
      return detail::read_model_folder(path, options);
    }
    detail::InputFile file(path, options);
    return looks_like_json(file.peek(32)) ? read_shards(file, path, options)
                                          : read_tensor_file(file);
  });
}

TensorFile load_tensor_file(std::span<const std::byte> bytes) {
  return detail::with_buffer(bytes.size(), [&] {
    detail::InputFile file(bytes);
    return read_tensor_file(file);
  });
}

TensorMap load_tensors(const std::string& path, const LoadOptions& options) {
  return load_tensor_file(path, options).tensors;
}

TensorMap load_tensors(std::span<const std::byte> bytes) { return load_tensor_file(bytes).tensors; }

void save_tensors(const std::string& path, const TensorMap& tensors) {
  if (path.ends_with(".safetensors")) {
    save_safetensors(path, tensors);
  } else if (path.ends_with(".npz")) {
    save_npz(path, tensors);
  } else if (!path.ends_with(".npy")) {
    throw IoError("cannot save '{}': the name must end in .safetensors, .npz or .npy", path);
  } else if (tensors.size() == 1) {
    save_npy(path, tensors.begin()->second);
  } else {
    throw IoError("cannot save '{}': a .npy file holds one tensor, but there are {}; use .npz",
                  path, tensors.size());
  }
}

}  // namespace strata
