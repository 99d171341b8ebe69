#pragma once

#include <cstdint>

namespace gallery {

/// A kernel is right but for the one bug that is planted. That is chosen at run time, so a bug and
/// its twin differ in nothing else, and no compiler warns of it or optimises it away.
enum class Bug : uint8_t {
  none,
  // RMSNorm.
  loads_next_row_early,
  drops_vector_tail,
  stores_whole_vectors,
  keeps_pointer_to_converted_weight,
  keeps_pointer_to_contiguous_copy,
  fixed_size_workspace,
  divides_by_width,
  shares_scratch_row,
  offset_within_share,
  ignores_strides,
  row_offset_in_int,
  epsilon_outside_root,
  divides_by_one_less,
  sums_in_element_type,
  squares_in_element_type,
  truncates_to_bfloat16,
  adds_to_uncleared_gradient,
  shares_gradient_sums,
  weight_gradient_lacks_scale,
  // Rotary embedding.
  rotates_backwards,
  interleaves_pairs,
  table_stays_at_first_tile,
  ignores_storage_offset,
  loads_aligned,
  // KV cache.
  writes_padding_slot,
  position_off_by_one,
  ignores_row_stride,
  slot_offset_in_int,
  // Non-maximum suppression.
  sorts_scores_in_place,
  flags_not_cleared,
  assumes_a_best_box,
  asserts_few_boxes,
  returns_static_buffer,
  // Softmax.
  no_maximum,
  one_tile_only,
  scratch_of_calling_thread,
  // The small kernels.
  reads_row_before_first,
  returns_blob_of_argument,
  returns_dlpack_of_argument,
  total_outlives_call,
  adds_in_order_of_arrival,
  count_in_int,
  // In rules, and in the kernel for a device, which each framework has its own way to write.
  shape_rule_keeps_strides,
  shape_rule_keeps_all_boxes,
  device_sums_for_mean,
};

inline Bug planted = Bug::none;

inline bool has(Bug bug) { return planted == bug; }

}  // namespace gallery
