#include <strata/io/numpy.h>
#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>

#include "input_file.h"
#include "npy_header.h"
#include "readers.h"

namespace strata {
namespace {

/// The format has no signature, but it starts with a modest length and then a JSON object.
bool looks_like_safetensors(std::string_view start) {
  return start.size() > 8 && detail::little_endian(start.substr(4, 4)) == 0 &&
         std::string_view("{ \t\r\n").find(start[8]) != std::string_view::npos;
}

TensorMap read_any(detail::InputFile& file) {
  const std::string start = file.peek(32);
  // First, because its length may happen to spell another format's signature.
  if (looks_like_safetensors(start)) {
    return read_safetensors(file);
  }
  if (start.starts_with(detail::npy_signature)) {
    return {{detail::sole_tensor_name, read_npy(file)}};
  }
  if (start.starts_with("PK")) {
    const detail::ZipReader archive(file);
    return is_from_torch(archive) ? read_torch_weights(archive, /*keep_requires_grad=*/false)
                                  : read_npz(archive);
  }
  refuse_legacy_torch(file);
  if (start.empty()) {
    throw IoError("it is empty");
  }
  throw IoError("it is not a safetensors, .npz, .npy or torch.save file: it starts with {}",
                detail::in_quotes(start));
}

}  // namespace

TensorMap load_tensors(const std::string& path, const LoadOptions& options) {
  return detail::with_file("load", path, [&] {
    detail::InputFile file(path, options);
    return read_any(file);
  });
}

TensorMap load_tensors(std::span<const std::byte> bytes) {
  return detail::with_buffer(bytes.size(), [&] {
    detail::InputFile file(bytes);
    return read_any(file);
  });
}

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
