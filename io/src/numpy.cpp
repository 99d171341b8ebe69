#include <strata/io/detail/atomic_file.h>
#include <strata/io/numpy.h>

#include <algorithm>

#include "input_file.h"
#include "npy_header.h"
#include "readers.h"

namespace strata {

using detail::with_file;
using detail::ZipWriter;

namespace {

constexpr std::string_view entry_suffix = ".npy";

TensorSpec spec_of(const detail::NpyHeader& header) {
  TensorSpec spec(header.shape, header.type.loaded());
  if (header.is_column_major) {
    Dims order;
    for (int64_t d = spec.dim(); d-- > 0;) {
      order.push_back(d);
    }
    spec.strides = dense_strides(spec.shape, order);
  }
  return spec;
}

}  // namespace

Tensor detail::read_npy(ByteSource& file) {
  const NpyHeader header = read_npy_header(file);
  const int64_t bytes = stored_bytes(header.shape, header.type);
  if (file.left() > bytes) {
    throw IoError("it goes on for {} bytes after its array of shape {}", file.left() - bytes,
                  header.shape);
  }
  const std::string what = fmt::format("an array of shape {}", header.shape);
  return row_major_on_host({spec_of(header), read_elements(file, bytes, header.type, what)});
}

TensorMap detail::read_npz(const ZipReader& archive) {
  TensorMap tensors;
  for (const std::string& entry : archive.names()) {
    const size_t suffix = entry.ends_with(entry_suffix) ? entry_suffix.size() : 0;
    const std::string name = entry.substr(0, entry.size() - suffix);
    if (tensors.contains(name)) {
      throw IoError("it has two arrays named {}", in_quotes(name));
    }
    archive.read(entry, [&](ByteSource& file) { tensors[name] = read_npy(file); });
  }
  return tensors;
}

Tensor load_npy(const std::string& path, const LoadOptions& options) {
  return with_file("load", path, [&] {
    detail::InputFile file(path, options);
    return read_npy(file);
  });
}

TensorMap load_npz(const std::string& path, const LoadOptions& options) {
  return with_file("load", path, [&] { return read_npz(detail::ZipReader(path, options)); });
}

void save_npy(const std::string& path, const Tensor& tensor) {
  with_file("save", path, [&] {
    detail::AtomicFile file(path);
    file.write(detail::npy_header_for(tensor));
    file.write(detail::bytes_of(detail::row_major_on_host(tensor)));
    file.commit();
  });
}

void save_npz(const std::string& path, const TensorMap& tensors, const NpzOptions& options) {
  with_file("save", path, [&] {
    ZipWriter archive(options.compress ? ZipWriter::Method::deflated : ZipWriter::Method::stored);
    for (const auto& named : tensors) {
      detail::concerning("tensor", named.first, [&] {
        const Tensor block = detail::row_major_on_host(named.second);
        archive.add(named.first + std::string(entry_suffix), detail::npy_header_for(block),
                    detail::bytes_of(block), block.storage());
      });
    }
    archive.save(path);
  });
}

}  // namespace strata
