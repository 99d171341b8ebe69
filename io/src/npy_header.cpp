#include "npy_header.h"

#include <fmt/ranges.h>
#include <strata/io/detail/file_errors.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

namespace strata::detail {
namespace {

struct TypeCode {
  std::string_view code;
  StoredType type;
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {"b1", {DType::boolean}},
    {"u1", {DType::uint8}},
    {"i1", {DType::int8}},
    {"i2", {DType::int16}},
    {"i4", {DType::int32}},
    {"i8", {DType::int64}},
    {"f2", {DType::float16}},
    {"f4", {DType::float32}},
    {"f8", {DType::float64}},
    {"c8", {DType::complex64}},
    {"c16", {DType::complex128}},
    {"u2", {.dtype = DType::int16, .is_unsigned = true}},
    {"u4", {.dtype = DType::int32, .is_unsigned = true}},
    {"u8", {.dtype = DType::int64, .is_unsigned = true}},
    {"?", {DType::boolean}},
});

std::string_view without_byte_order(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

/// As much of Python's syntax as headers use, Python 2's u'text' and 3L included.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    NpyHeader header;
    std::set<std::string_view> keys;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      if (!keys.insert(key).second) {
        throw IoError("its header has the key {} twice", in_quotes(key));
      }
      expect(":");
      field(key, header);
    });
    if (skip_space(); !rest_.empty()) {
      fail("nothing more");
    }
    if (keys.size() != 3) {
      throw IoError("its header lacks 'descr', 'fortran_order' or 'shape'");
    }
    return header;
  }

 private:
  void field(std::string_view key, NpyHeader& header) {
    if (key == "descr") {
      if (accept("[")) {
        throw IoError("its dtype is structured, which Strata lacks; save each field on its own");
      }
      header.descr = string();
    } else if (key == "fortran_order") {
      header.is_column_major = accept("True");
      if (!header.is_column_major && !accept("False")) {
        fail("True or False");
      }
    } else if (key == "shape") {
      sequence("(", ")", [&] { header.shape.push_back(size()); });
    } else {
      throw IoError("its header has the unknown key {}", in_quotes(key));
    }
  }

  template <class Item>
  void sequence(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) {
        expect(close);
        break;
      }
    }
  }

  std::string_view string() {
    accept("u");
    const size_t end =
        rest_.find_first_of("'\"") == 0 ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) {
      fail("a string");
    }
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  int64_t size() {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) {
      fail("a size from 0 to 2^63 - 1");
    }
    rest_.remove_prefix(end - rest_.data());
    accept("L");
    return value;
  }

  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    const bool found = rest_.starts_with(token);
    rest_.remove_prefix(found ? token.size() : 0);
    return found;
  }

  void expect(std::string_view token) {
    if (!accept(token)) {
      fail(in_quotes(token));
    }
  }

  [[noreturn]] void fail(std::string_view wanted) const {
    throw IoError("its header is malformed: it should have {} at {}", wanted,
                  in_quotes(rest_.substr(0, 24)));
  }

  std::string_view rest_;
};

}  // namespace

std::optional<StoredType> find_npy_type(std::string_view descr) {
  const auto* const found =
      std::ranges::find(type_codes, without_byte_order(descr), &TypeCode::code);
  if (found == type_codes.end()) {
    return std::nullopt;
  }
  StoredType type = found->type;
  type.is_big_endian = descr.starts_with('>');
  return type;
}

StoredType npy_type(std::string_view descr) {
  if (const std::optional<StoredType> type = find_npy_type(descr)) {
    return *type;
  }
  const std::string_view name = name_of_missing_type(descr);
  throw IoError("its dtype is {} ({}), which Strata lacks; {}", name, in_quotes(descr),
                name == "object" ? "load_tensors() gives the arrays and numbers inside"
                                 : "convert it before saving");
}

std::string_view name_of_missing_type(std::string_view descr) {
  constexpr auto names = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"c24", "clongdouble"},
      {"c32", "clongdouble"},
      {"f12", "longdouble"},
      {"f16", "longdouble"},
      {"U", "str"},
      {"S", "bytes"},
      {"M", "datetime64"},
      {"m", "timedelta64"},
      {"O", "object"},
      {"V", "void"},
  });
  for (const auto& [start, name] : names) {
    if (without_byte_order(descr).starts_with(start)) {
      return name;
    }
  }
  return "unknown";
}

std::string numpy_type_name(std::string_view dtype, bool is_scalar) {
  return fmt::format("numpy.{} of {}", is_scalar ? "generic" : "ndarray", dtype);
}

NpyHeader read_npy_header(ByteSource& file) {
  const std::string signature = file.read_string(npy_signature.size(), "the signature");
  if (signature != npy_signature) {
    throw IoError("it is not a .npy file: it starts with {}", in_quotes(signature));
  }
  const uint64_t major = file.read_integer(1, "the version");
  const uint64_t minor = file.read_integer(1, "the version");
  if (major < 1 || major > 3 || minor != 0) {
    throw IoError("its version is {}.{}, but only 1.0, 2.0 and 3.0 are known", major, minor);
  }
  const uint64_t length = file.read_integer(major == 1 ? 2 : 4, "the length of the header");
  if (length > limits::npy_header_bytes) {
    throw IoError("it claims a header of {} bytes, and the limit is {}", length,
                  limits::npy_header_bytes);
  }
  return HeaderParser(file.read_string(length, "the header")).parse();
}

std::string npy_header_for(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const auto* const found = std::ranges::find(type_codes, StoredType{dtype}, &TypeCode::type);
  if (found == type_codes.end()) {
    throw IoError(
        "NumPy has no {}; convert with to(DType::float32), which loses nothing, or use "
        "save_safetensors",
        dtype);
  }
  const Dims sizes = tensor.sizes();
  const std::string dict =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  element_size(dtype) == 1 ? '|' : '<', found->code, fmt::join(sizes, ", "),
                  sizes.size() == 1 ? "," : "");
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  constexpr size_t lead = npy_signature.size() + 4;
  const size_t length = ((lead + dict.size()) / 64 * 64) + 64 - lead;
  const std::string version_and_length = {1, 0, static_cast<char>(length),
                                          static_cast<char>(length >> 8)};
  return fmt::format("{}{}{:<{}}\n", npy_signature, version_and_length, dict, length - 1);
}

}  // namespace strata::detail
