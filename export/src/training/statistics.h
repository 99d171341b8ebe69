#pragma once

#include <strata/export/program.h>

#include <string_view>
#include <unordered_map>

// The running statistics of a program's normalizations, and the counts of their batches.
namespace strata::detail {

inline constexpr std::string_view batch_counter = "num_batches_tracked";

/// The path of each input that is a buffer.
using BufferPaths = std::unordered_map<const Node*, std::string_view>;
[[nodiscard]] BufferPaths buffer_paths(const ExportedProgram& program);

/// Whether a normalization could be one call that updates two of the `buffers` by itself.
[[nodiscard]] bool can_update_in_place(const Node& norm, const BufferPaths& buffers);

/// Whether it adds 1 to a tensor, in place or not.
[[nodiscard]] bool is_increment(const Node& node);

/// Turns each batch normalization that follows its module's mode into a call of `batch_norm`, and
/// the counting of its batches into an `add_` that nothing reads. A switch of mode then has one
/// argument to set and one node to add or erase.
void update_statistics_in_place(ExportedProgram& program);

}  // namespace strata::detail
