#include "safetensors_header.h"

#include <strata/io/detail/file_errors.h>
#include <strata/io/detail/limits.h>

#include <algorithm>
#include <array>

#include "checked_json.h"

namespace strata::detail {
namespace {

using nlohmann::json;
using Entry = SafetensorsHeader::Entry;

constexpr std::string_view metadata_key = "__metadata__";

/// The format has no complex128. Such a tensor is stored as F64 with a last size of 2, which any
/// reader can load, and the metadata has this key followed by its name.
constexpr std::string_view complex128_mark = "strata.complex128:";

struct NamedType {
  std::string_view name;
  StoredType type;
};

constexpr auto types = std::to_array<NamedType>({
    {"BOOL", {DType::boolean}},
    {"U8", {DType::uint8}},
    {"I8", {DType::int8}},
    {"I16", {DType::int16}},
    {"I32", {DType::int32}},
    {"I64", {DType::int64}},
    {"F16", {DType::float16}},
    {"BF16", {DType::bfloat16}},
    {"F32", {DType::float32}},
    {"F64", {DType::float64}},
    {"C64", {DType::complex64}},
    {"F8_E4M3", {DType::float8_e4m3fn}},
    {"F8_E5M2", {DType::float8_e5m2}},
    {"F8_E4M3FNUZ", {DType::float8_e4m3fnuz}},
    {"F8_E5M2FNUZ", {DType::float8_e5m2fnuz}},
    {"F8_E8M0", {DType::float8_e8m0fnu}},
    {"U16", {.dtype = DType::int16, .is_unsigned = true}},
    {"U32", {.dtype = DType::int32, .is_unsigned = true}},
    {"U64", {.dtype = DType::int64, .is_unsigned = true}},
});

json read_json(ByteSource& file) {
  const uint64_t length = file.read_integer(8, "the length of the header");
  if (length > limits::safetensors_header_bytes) {
    throw IoError("it is not a safetensors file: it claims a header of {} bytes; the limit is {}",
                  length, limits::safetensors_header_bytes);
  }
  return parse_json_object(file.read_string(length, "the header"), "its header");
}

const json& field(const json& description, const char* key) {
  if (!description.contains(key)) {
    throw IoError("its description has no '{}'", key);
  }
  return description[key];
}

Dims natural_numbers(const json& description, const char* key) {
  const json& list = field(description, key);
  const auto is_natural = [](const json& item) {
    return item.is_number_unsigned() && std::in_range<int64_t>(item.get<uint64_t>());
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_natural)) {
    throw IoError("its '{}' is not a list of integers from 0 to 2^63 - 1", key);
  }
  Dims numbers;
  for (const json& item : list) {
    numbers.push_back(item.get<int64_t>());
  }
  return numbers;
}

StoredType type_of(const json& description) {
  const json& dtype = field(description, "dtype");
  if (!dtype.is_string()) {
    throw IoError("its 'dtype' is not a string");
  }
  const auto name = dtype.get<std::string>();
  const auto* const found = std::ranges::find(types, name, &NamedType::name);
  if (found == types.end()) {
    throw IoError("its dtype is {}, which Strata lacks; convert it before saving", in_quotes(name));
  }
  return found->type;
}

/// An entry with the range of the data that it claims.
struct Placed {
  std::pair<int64_t, int64_t> range;
  Entry entry;
};

Placed parse_entry(const std::string& name, const json& description) {
  Entry entry{name, type_of(description), {}};
  for (const int64_t size : natural_numbers(description, "shape")) {
    entry.shape.push_back(size);
  }
  const int64_t bytes = stored_bytes(entry.shape, entry.type);
  const Dims offsets = natural_numbers(description, "data_offsets");
  if (offsets.size() != 2) {
    throw IoError("its 'data_offsets' has {} numbers, not 2", offsets.size());
  }
  if (offsets[1] - offsets[0] != bytes) {
    throw IoError("its shape {} takes {} bytes, but its 'data_offsets' are {}", entry.shape, bytes,
                  offsets);
  }
  return {{offsets[0], offsets[1]}, std::move(entry)};
}

std::map<std::string, std::string> parse_metadata(const json& block) {
  if (block.is_null()) {
    return {};
  }
  if (!block.is_object() ||
      !std::ranges::all_of(block, [](const json& item) { return item.is_string(); })) {
    throw IoError("its '{}' is not an object of strings", metadata_key);
  }
  return block.get<std::map<std::string, std::string>>();
}

std::vector<Entry> in_order_of_data(std::vector<Placed> placed, int64_t data_bytes) {
  std::ranges::sort(placed, {}, &Placed::range);
  std::vector<Entry> entries;
  int64_t end = 0;
  for (auto& [range, entry] : placed) {
    if (range.first < end) {
      throw IoError("the tensors {} and {} overlap", in_quotes(entries.back().name),
                    in_quotes(entry.name));
    }
    if (range.first > end) {
      throw IoError("there is a gap of {} bytes before the tensor {}", range.first - end,
                    in_quotes(entry.name));
    }
    end = range.second;
    entries.push_back(std::move(entry));
  }
  if (end > data_bytes) {
    throw IoError("it is truncated: its tensors need {} bytes, but {} follow the header", end,
                  data_bytes);
  }
  if (end < data_bytes) {
    throw IoError("it goes on for {} bytes after its last tensor", data_bytes - end);
  }
  return entries;
}

/// Gives the marked entries their own dtype back, and takes the marks out of the metadata.
void join_marked_parts(SafetensorsHeader& header) {
  for (auto& [name, type, shape] : header.entries) {
    if (header.metadata.contains(std::string(complex128_mark) + name)) {
      if (type.dtype != DType::float64 || shape.empty() || shape.back().guard() != 2) {
        throw IoError("the tensor {} is marked as complex128, but is not F64 with a last size of 2",
                      in_quotes(name));
      }
      type.dtype = DType::complex128;
      shape.pop_back();
    }
  }
  std::erase_if(header.metadata,
                [](const auto& item) { return item.first.starts_with(complex128_mark); });
}

std::string to_json(const SafetensorsHeader& header) {
  json object = json::object();
  for (const auto& [key, text] : header.metadata) {
    if (key.starts_with(complex128_mark)) {
      throw IoError("the metadata has the key {}, but those that start with '{}' are reserved",
                    in_quotes(key), complex128_mark);
    }
    object[std::string(metadata_key)][key] = text;
  }
  int64_t begin = 0;
  for (auto [name, type, shape] : header.entries) {
    if (type.dtype == DType::complex128) {
      object[std::string(metadata_key)][std::string(complex128_mark) + name] = "1";
      type.dtype = DType::float64;
      shape.push_back(2);
    }
    if (name == metadata_key) {
      throw IoError("the format reserves the name '{}'; give the tensor another", metadata_key);
    }
    const Dims sizes = guard(shape);
    int64_t end = 0;
    if (__builtin_add_overflow(begin, stored_bytes(shape, type), &end)) {
      throw IoError("the tensors are too large: their bytes overflow 64 bits");
    }
    object[name] = {{"dtype", std::ranges::find(types, type, &NamedType::type)->name},
                    {"shape", std::vector(sizes.begin(), sizes.end())},
                    {"data_offsets", {begin, end}}};
    begin = end;
  }
  try {
    return object.dump();
  } catch (const json::type_error&) {
    throw IoError("a tensor's name or the metadata is not valid UTF-8");
  }
}

}  // namespace

SafetensorsHeader read_safetensors_header(ByteSource& file) {
  const json object = read_json(file);
  SafetensorsHeader header;
  std::vector<Placed> placed;
  for (const auto& item : object.items()) {
    if (item.key() == metadata_key) {
      header.metadata = parse_metadata(item.value());
    } else {
      placed.push_back(
          concerning("tensor", item.key(), [&] { return parse_entry(item.key(), item.value()); }));
    }
  }
  header.entries = in_order_of_data(std::move(placed), file.left());
  join_marked_parts(header);
  return header;
}

std::string to_bytes(const SafetensorsHeader& header) {
  std::string text = to_json(header);
  text.resize(((8 + text.size() + 63) / 64 * 64) - 8, ' ');
  const uint64_t length = text.size();
  if (length > limits::safetensors_header_bytes) {
    throw IoError("the names and the metadata take {} bytes, and the format allows {}", length,
                  limits::safetensors_header_bytes);
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace strata::detail
