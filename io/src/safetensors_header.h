#pragma once

#include <strata/io/detail/byte_source.h>
#include <strata/io/detail/elements.h>

#include <map>
#include <string>
#include <vector>

// A safetensors file is the length of a JSON header in 8 bytes, that header, and the elements of
// each tensor in row-major order with nothing between them. Everything is little-endian.
namespace strata::detail {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    StoredType type;
    Shape shape;
  };

  /// In the order of their elements.
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

/// Reads up to the first element, and checks that the entries fill exactly what is left.
[[nodiscard]] SafetensorsHeader read_safetensors_header(ByteSource& file);

/// All that comes before the first element, which is a multiple of 64 bytes.
[[nodiscard]] std::string to_bytes(const SafetensorsHeader& header);

}  // namespace strata::detail
