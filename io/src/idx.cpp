#include <fmt/ranges.h>
#include <strata/io/detail/elements.h>
#include <strata/io/detail/file_errors.h>
#include <strata/io/idx.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <span>
#include <system_error>

#include "unpacking.h"

// An IDX file is two zero bytes, a type code, the rank, a 32-bit size for each dimension, and the
// elements in row-major order. Everything is big-endian.
namespace strata {
namespace {

constexpr int64_t chunk_bytes = int64_t{1} << 20;

/// zlib passes a file that is not gzipped through as it is.
class MaybeGzipped {
 public:
  explicit MaybeGzipped(const std::string& path) : file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) {
      detail::throw_system_error();
    }
    if (struct stat status{}; stat(path.c_str(), &status) == 0) {
      file_bytes_ = status.st_size;
    }
  }

  void check_claim(int64_t bytes) const {
    if (gzdirect(file_.get()) == 0) {
      detail::check_unpacked_size(bytes, file_bytes_);
    }
  }

  /// Reads at most `chunk_bytes`, and fewer than asked only at the end of the file.
  int64_t read(void* into, int64_t bytes) {
    const int count = gzread(file_.get(), into, static_cast<unsigned>(bytes));
    const int system_error = errno;
    int status = Z_OK;
    gzerror(file_.get(), &status);
    switch (status) {
      case Z_OK: return count;
      case Z_ERRNO: throw IoError(std::generic_category().message(system_error));
      case Z_BUF_ERROR: throw IoError("it is truncated: the gzip stream ends early");
      default: throw IoError("the gzip stream is damaged");
    }
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  int64_t file_bytes_ = 0;
};

using Word = std::array<uint8_t, 4>;

Word read_word(MaybeGzipped& file) {
  Word word{};
  if (file.read(word.data(), std::ssize(word)) != std::ssize(word)) {
    throw IoError("it is truncated: it ends within the header");
  }
  return word;
}

std::optional<DType> dtype_of_code(uint8_t code) {
  switch (code) {
    case 0x08: return DType::uint8;
    case 0x09: return DType::int8;
    case 0x0B: return DType::int16;
    case 0x0C: return DType::int32;
    case 0x0D: return DType::float32;
    case 0x0E: return DType::float64;
    default: return std::nullopt;
  }
}

TensorSpec read_header(MaybeGzipped& file) {
  const Word magic = read_word(file);
  const std::optional<DType> dtype = dtype_of_code(magic[2]);
  if (magic[0] != 0 || magic[1] != 0 || !dtype) {
    throw IoError("it is not an IDX file: it starts with the bytes {:02x}", fmt::join(magic, " "));
  }
  Shape shape;
  for (uint8_t d = 0; d < magic[3]; ++d) {
    int64_t size = 0;
    for (const uint8_t byte : read_word(file)) {
      size = (size << 8) | byte;
    }
    shape.push_back(size);
  }
  return {shape, *dtype};
}

/// The storage grows as data arrives, so a header that lies cannot claim memory for it.
Storage read_elements(MaybeGzipped& file, const TensorSpec& spec) {
  const int64_t bytes = detail::stored_bytes(spec.shape, {spec.dtype});
  file.check_claim(bytes);
  Storage storage = Storage::allocate(std::min(bytes, chunk_bytes));
  for (int64_t done = 0; done < bytes;) {
    if (done == storage.bytes()) {
      storage.grow(std::min(bytes, 4 * done));
    }
    const int64_t count =
        file.read(storage.borrowed_data() + done, std::min(storage.bytes() - done, chunk_bytes));
    if (count == 0) {
      throw IoError("it is truncated: its header promises {}, which is {} bytes, but {} follow",
                    spec, bytes, done);
    }
    done += count;
  }
  // Reading on to the end also has zlib verify its checksum.
  if (std::byte extra{}; file.read(&extra, 1) != 0) {
    throw IoError("it goes on after the {} that its header promises", spec);
  }
  return storage;
}

}  // namespace

Tensor load_idx(const std::string& path) {
  return detail::with_file("load", path, [&] {
    MaybeGzipped file(path);
    const TensorSpec spec = read_header(file);
    const detail::StoredType type{.dtype = spec.dtype, .is_big_endian = true};
    return Tensor(spec, decode_elements(read_elements(file, spec), type));
  });
}

}  // namespace strata
