#pragma once

#include <cstddef>
#include <cstdint>

// How much a file may ask of its reader. docs/limits.md states each of these.
namespace strata::detail::limits {

/// A bound that grows with the bytes of the input, so that a small file cannot cost much.
struct Allowance {
  [[nodiscard]] constexpr int64_t for_bytes(int64_t bytes) const {
    return bytes < (most - base) / per_byte ? base + (bytes * per_byte) : most;
  }

  int64_t base;
  int64_t per_byte;
  int64_t most = INT64_MAX;
};

/// All that a zip archive or a gzip stream unpacks to, by the size of the file.
inline constexpr Allowance unpacked_bytes{.base = int64_t{1} << 30, .per_byte = 200};
/// One entry that is parsed, by its packed size. Its values take far more room than its text.
inline constexpr Allowance parsed_entry_bytes{
    .base = int64_t{1} << 22, .per_byte = 100, .most = int64_t{1} << 30};

inline constexpr uint64_t npy_header_bytes = uint64_t{1} << 20;

inline constexpr uint64_t safetensors_header_bytes = 100'000'000;  // The format's own limit.
inline constexpr size_t safetensors_values = 10'000'000;
inline constexpr size_t safetensors_nesting = 64;

inline constexpr int64_t recorded_call_nesting = 64;

/// Also bounds the values that shared containers unfold to. A tensor takes about 40 steps.
inline constexpr Allowance pickle_steps{
    .base = int64_t{1} << 18, .per_byte = 8, .most = int64_t{1} << 24};
/// Of all NumPy values in a pickle, which could otherwise share their bytes without end.
inline constexpr Allowance pickle_array_bytes{.base = int64_t{1} << 20, .per_byte = 2};
inline constexpr int64_t pickle_name_bytes_per_step = 64;
inline constexpr int64_t pickle_leaves = int64_t{1} << 22;
inline constexpr size_t pickle_nesting = 100;

inline constexpr size_t program_json_values = size_t{1} << 24;
/// Also bounds the nesting of a program's arguments and results.
inline constexpr size_t program_json_nesting = 256;
inline constexpr size_t subgraph_nesting = 16;
inline constexpr size_t module_nesting = 256;
/// Of a module, a tensor, an input, a dynamic size or a pickled class.
inline constexpr size_t name_bytes = 4096;
inline constexpr size_t dynamic_sizes = 4096;
inline constexpr size_t guards = 1024;
inline constexpr int expression_nesting = 100;
/// An expression with more numbers and symbols than this is computed by nodes, or not at all.
inline constexpr int64_t expression_leaves = 128;
/// The numbers and functions in the text of a guard or a size.
inline constexpr int64_t formula_parts = 2048;

}  // namespace strata::detail::limits
