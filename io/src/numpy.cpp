#include <strata/io/detail/atomic_file.h>
#include <strata/io/detail/limits.h>
#include <strata/io/numpy.h>

#include <algorithm>
#include <set>

#include "input_file.h"
#include "npy_header.h"
#include "readers.h"
#include "torch/vocabulary.h"

namespace strata {

using detail::with_file;
using detail::ZipWriter;

namespace {

constexpr std::string_view entry_suffix = ".npy";

Tensor read_array(detail::ByteSource& file, const detail::NpyHeader& header) {
  const detail::StoredType type = detail::npy_type(header.descr);
  const int64_t bytes = stored_bytes(header.shape, type);
  if (file.left() > bytes) {
    throw IoError("it goes on for {} bytes after its array of shape {}", file.left() - bytes,
                  header.shape);
  }
  const Storage elements =
      read_elements(file, bytes, type, fmt::format("an array of shape {}", header.shape));
  TensorSpec spec(header.shape, type.loaded());
  if (header.is_column_major) {
    Dims order;
    for (int64_t d = spec.dim(); d-- > 0;) {
      order.push_back(d);
    }
    spec.strides = dense_strides(spec.shape, order);
  }
  return detail::row_major_on_host({spec, elements});
}

/// A file's arrays of objects, each of which is a pickle. They share one allowance.
class ObjectArrays {
 public:
  explicit ObjectArrays(int64_t file_bytes)
      : limit_(detail::limits::parsed_entry_bytes.for_bytes(file_bytes)) {}

  /// Without a name, it is the file's only one.
  void add(std::optional<std::string> name, detail::ByteSource& pickle) {
    bytes_ += pickle.left();
    if (bytes_ > limit_) {
      throw IoError("the arrays of objects take {} bytes or more, and the limit is {}", bytes_,
                    limit_);
    }
    pickles_.emplace_back(std::move(name), pickle.read_string(pickle.left(), "the pickle"));
  }

  [[nodiscard]] TensorFile contents() const {
    namespace pickle = detail::pickle;
    pickle::Heap heap(bytes_);
    pickle::TorchVocabulary vocabulary(heap);
    pickle::Container* const by_name = heap.make(/*is_dict=*/true);
    pickle::Value root = by_name;
    for (const auto& named : pickles_) {
      const auto load = [&] { return pickle::load(named.second, heap, vocabulary); };
      if (named.first) {
        by_name->items.insert(
            by_name->items.end(),
            {std::string_view(*named.first), detail::concerning("array", *named.first, load)});
      } else {
        root = load();
      }
    }
    const auto no_storage = [](std::string_view, int64_t, detail::StoredType) -> Storage {
      pickle::throw_misplaced("a NumPy array");
    };
    return vocabulary.contents(root, no_storage, /*keep_requires_grad=*/false);
  }

 private:
  int64_t limit_;
  int64_t bytes_ = 0;
  std::vector<std::pair<std::optional<std::string>, std::string>> pickles_;
};

/// Other dtypes that Strata lacks may well be weights, and so are an error.
bool is_text_or_time(std::string_view dtype) {
  return dtype == "str" || dtype == "bytes" || dtype == "datetime64" || dtype == "timedelta64";
}

}  // namespace

TensorFile detail::read_npy(InputFile& file) {
  const NpyHeader header = read_npy_header(file);
  if (name_of_missing_type(header.descr) != "object") {
    return {{{sole_tensor_name, read_array(file, header)}}, {}};
  }
  ObjectArrays objects(file.size());
  objects.add(std::nullopt, file);
  return objects.contents();
}

TensorFile detail::read_npz(const ZipReader& archive) {
  TensorFile file;
  ObjectArrays objects(archive.file_size());
  std::set<std::string> names;
  for (const std::string& entry : archive.names()) {
    const size_t suffix = entry.ends_with(entry_suffix) ? entry_suffix.size() : 0;
    const std::string name = entry.substr(0, entry.size() - suffix);
    if (!names.insert(name).second) {
      throw IoError("it has two arrays named {}", in_quotes(name));
    }
    archive.read(entry, [&](ByteSource& array) {
      const NpyHeader header = read_npy_header(array);
      if (const std::string_view dtype = name_of_missing_type(header.descr); dtype == "object") {
        objects.add(name, array);
      } else if (is_text_or_time(dtype)) {
        // To its end, since only the checksum can tell that the header is not damaged.
        constexpr int64_t piece = int64_t{1} << 20;
        while (array.left() > 0) {
          (void)array.read_storage(std::min(array.left(), piece), "the array");
        }
        file.left_out.push_back({name, numpy_type_name(dtype, /*is_scalar=*/false)});
      } else {
        file.tensors[name] = read_array(array, header);
      }
    });
  }
  TensorFile inside = objects.contents();
  file.tensors.merge(inside.tensors);
  if (!inside.tensors.empty()) {
    throw IoError("two of its values would both be named {}",
                  in_quotes(inside.tensors.begin()->first));
  }
  file.left_out.insert(file.left_out.end(), inside.left_out.begin(), inside.left_out.end());
  return file;
}

Tensor load_npy(const std::string& path, const LoadOptions& options) {
  return with_file("load", path, [&] {
    detail::InputFile file(path, options);
    return read_array(file, read_npy_header(file));
  });
}

TensorMap load_npz(const std::string& path, const LoadOptions& options) {
  return with_file("load", path,
                   [&] { return read_npz(detail::ZipReader(path, options)).tensors; });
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
