#pragma once

#include <strata/dispatch/library.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <string_view>

namespace strata {

/// A string literal as a template argument.
template <size_t N>
struct OpName {
  // NOLINTNEXTLINE(google-explicit-constructor, modernize-avoid-c-arrays)
  consteval OpName(const char (&literal)[N]) { std::copy_n(literal, N, text.begin()); }
  [[nodiscard]] constexpr std::string_view view() const { return {text.data(), N - 1}; }

  std::array<char, N> text{};
};

template <OpName Name, class R, class... Args>
inline constinit std::atomic<const TypedOp<R(Args...)>*> found_builtin = nullptr;

/// Out of line, so that the calls after it save no registers for the lookup.
template <OpName Name, class R, class... Args>
[[gnu::noinline, gnu::cold]] R call_first(const Args&... args) {
  static const TypedOp<R(Args...)> op(get_op(Name.view()));
  found_builtin<Name, R, Args...>.store(&op, std::memory_order_release);
  return op(args...);
}

/// Calls a built-in operator, which is looked up and checked against these types on first use. The
/// call stays unboxed where they are the kernel's own types.
template <OpName Name, class R = Tensor, class... Args>
R call(const Args&... args) {
  const auto* const op = found_builtin<Name, R, Args...>.load(std::memory_order_acquire);
  return op != nullptr ? (*op)(args...) : call_first<Name, R>(args...);
}

/// The two namespaces of the built-in operators.
struct Builtins {
  Library& aten;
  /// Primitives that ATen has no name for.
  Library& strata;
};

// One for each file in ops/.
void define_activation_ops(Builtins& libs);
void define_advanced_indexing_ops(Builtins& libs);
void define_arithmetic_ops(Builtins& libs);
void define_as_strided_ops(Builtins& libs);
void define_bound_ops(Builtins& libs);
void define_attention_ops(Builtins& libs);
void define_column_ops(Builtins& libs);
void define_convolution_ops(Builtins& libs);
void define_copy_ops(Builtins& libs);
void define_einsum_ops(Builtins& libs);
void define_dimension_ops(Builtins& libs);
void define_division_ops(Builtins& libs);
void define_cumulative_ops(Builtins& libs);
void define_elementary_ops(Builtins& libs);
void define_embedding_ops(Builtins& libs);
void define_extreme_ops(Builtins& libs);
void define_factory_ops(Builtins& libs);
void define_grid_sampling_ops(Builtins& libs);
void define_gather_ops(Builtins& libs);
void define_index_composite_ops(Builtins& libs);
void define_indexing_ops(Builtins& libs);
void define_joining_ops(Builtins& libs);
void define_layer_norm_ops(Builtins& libs);
void define_logic_ops(Builtins& libs);
void define_loss_ops(Builtins& libs);
void define_matmul_ops(Builtins& libs);
void define_metadata_ops(Builtins& libs);
void define_norm_ops(Builtins& libs);
void define_normalization_ops(Builtins& libs);
void define_optimizer_ops(Builtins& libs);
void define_pooling_ops(Builtins& libs);
void define_padding_ops(Builtins& libs);
void define_random_ops(Builtins& libs);
void define_rearranging_ops(Builtins& libs);
void define_rectifier_ops(Builtins& libs);
void define_reduction_ops(Builtins& libs);
void define_reshaping_ops(Builtins& libs);
void define_rounding_ops(Builtins& libs);
void define_sampling_ops(Builtins& libs);
void define_slicing_ops(Builtins& libs);
void define_softmax_ops(Builtins& libs);
void define_sorting_ops(Builtins& libs);
void define_upsampling_ops(Builtins& libs);
void define_window_ops(Builtins& libs);
void define_trigonometric_ops(Builtins& libs);
void define_trilinear_ops(Builtins& libs);
void define_activation_composite_ops(Builtins& libs);
void define_joining_composite_ops(Builtins& libs);
void define_attention_form_ops(Builtins& libs);
void define_counting_ops(Builtins& libs);
void define_elementwise_loss_ops(Builtins& libs);
void define_factory_composite_ops(Builtins& libs);
void define_formula_ops(Builtins& libs);
void define_margin_loss_ops(Builtins& libs);
void define_norm_composite_ops(Builtins& libs);
void define_pooling_composite_ops(Builtins& libs);
void define_product_ops(Builtins& libs);
void define_recurrent_ops(Builtins& libs);
void define_cumulative_extreme_ops(Builtins& libs);
void define_special_function_ops(Builtins& libs);
void define_statistics_ops(Builtins& libs);
void define_reduction_out_forms(Builtins& libs);
void define_view_composite_ops(Builtins& libs);
void define_synonym_ops(Builtins& libs);
void define_equality_ops(Builtins& libs);
void define_printing_ops(Builtins& libs);
void define_complex_ops(Builtins& libs);
void define_reinterpreting_ops(Builtins& libs);
void define_pointwise_out_forms(Builtins& libs);

}  // namespace strata
