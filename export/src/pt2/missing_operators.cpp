#include "missing_operators.h"

#include <fmt/ranges.h>
#include <strata/dispatch/op.h>

#include <algorithm>
#include <array>

#include "json.h"

namespace strata::pt2 {
namespace {

enum class Remedy : uint8_t { define, decompose, keep_whole, keep_unlowered, upgrade, rewrite };

/// In the order of `Remedy`.
constexpr std::array remedy_texts{
    "define each custom operator first, in a Library or a plugin",
    "call run_decompositions() on the program before saving it",
    "save the program without run_decompositions(), which wraps the custom operators that write to "
    "their arguments; without it they stay as they are",
    "save the program before it is lowered to a backend",
    "load it with the Strata that saved it, or a later one",
    "Strata lacks this part of PyTorch, so write the model with other operators",
};

/// The `aten` operators that PyTorch 2.14 decomposes into ones that are all defined here. Many more
/// have a decomposition, but it leads to another that is missing.
constexpr auto decomposable_operators = std::to_array<std::string_view>({
    // clang-format off
    "_cast_Byte", "_cast_Char", "_cast_Double", "_cast_Float", "_cast_Half", "_cast_Int",
    "_cast_Long", "_cast_Short", "_chunk_cat", "_convolution_mode", "_dim_arange",
    "_euclidean_dist", "_fused_rms_norm", "_fused_rms_norm_backward", "_make_dual", "_pad_circular",
    "_pad_enum", "_prelu_kernel_backward", "_reshape_alias", "_scaled_dot_product_attention_math",
    "_unpack_dual", "_unsafe_masked_index", "_unsafe_masked_index_put_accumulate",
    "binary_cross_entropy_backward", "chain_matmul", "data", "diagonal_backward", "elu_backward",
    "embedding_backward", "flatten_dense_tensors", "gather_backward", "glu_backward",
    "hardsigmoid_backward", "huber_loss_backward", "index_select_backward", "log_sigmoid_backward",
    "log_sigmoid_forward", "logit_backward", "mse_loss_backward", "native_batch_norm_backward",
    "nll_loss2d_backward", "nll_loss2d_forward", "reflection_pad1d_backward",
    "reflection_pad2d_backward", "reflection_pad3d_backward", "select_backward", "slice_backward",
    "smooth_l1_loss_backward", "soft_margin_loss_backward", "to_dense", "trace_backward",
    "unflatten_dense_tensors", "unfold_backward",
    // clang-format on
});

/// Any other namespace is somebody's own.
constexpr auto pytorch_namespaces = std::to_array<std::string_view>({
    // clang-format off
    "_c10d_functional", "_c10d_functional_autograd", "_dtensor", "_quantized", "aten", "c10d",
    "higher_order", "inductor", "mkl", "mkldnn", "onednn", "onnx", "prim", "prims", "profiler",
    "quantized", "quantized_decomposed", "rngprims", "sparse", "symm_mem",
    // clang-format on
});

/// `name` comes without "aten::".
bool is_decomposable(std::string_view name) {
  if (std::ranges::count(decomposable_operators, name) != 0) {
    return true;
  }
  // An in-place or `out` form becomes the functional one.
  std::string_view base = name.substr(0, name.find('.'));
  std::string_view overload = name.substr(base.size());
  const auto has = [&](std::string_view form) {
    return find_op(fmt::format("aten::{}{}", base, form)).has_value();
  };
  if (overload == ".out") {
    return has("") || has(".Tensor");
  }
  if (overload.ends_with("_out")) {
    overload.remove_suffix(4);
    return has(overload);
  }
  if (base.ends_with('_')) {
    base.remove_suffix(1);
    return has(overload) || (overload.empty() && has(".Tensor")) ||
           (!overload.empty() && has(fmt::format(".Tensor_{}", overload.substr(1))));
  }
  return false;
}

Remedy remedy_for(std::string_view name) {
  const size_t colons = name.find("::");
  if (colons == std::string_view::npos) {  // A Python function. These are those of `torch.func`.
    return name.starts_with("torch._functorch.predispatch.") ? Remedy::decompose : Remedy::rewrite;
  }
  const std::string_view space = name.substr(0, colons);
  if (space == "strata") {
    return Remedy::upgrade;
  }
  if (std::ranges::count(pytorch_namespaces, space) == 0) {
    return Remedy::define;
  }
  // That form has lost which of its arguments shared memory, so it cannot give eager's result.
  if (name.starts_with("higher_order::auto_functionalized")) {
    return Remedy::keep_whole;
  }
  if (name == "higher_order::executorch_call_delegate" ||
      name == "higher_order::aoti_call_delegate") {
    return Remedy::keep_unlowered;
  }
  return space == "aten" && is_decomposable(name.substr(colons + 2)) ? Remedy::decompose
                                                                     : Remedy::rewrite;
}

}  // namespace

UnsupportedOperatorsError error_for(const MissingOperators& missing, std::string_view source) {
  std::vector<std::string> names;
  std::vector<std::string> custom;
  std::map<Remedy, std::vector<std::string>> groups;
  for (const auto& [name, count] : missing) {
    const Remedy remedy = remedy_for(name);
    names.push_back(name);
    if (remedy == Remedy::define) {
      custom.push_back(name);
    }
    groups[remedy].push_back(
        fmt::format("{} ({} {})", in_quotes(name), count, count == 1 ? "call" : "calls"));
  }
  std::string message =
      fmt::format("cannot load {}: it calls operators that are not defined here", source);
  for (const auto& [remedy, listed] : groups) {
    message += fmt::format(". {}: {}", fmt::join(listed, ", "),
                           remedy_texts.at(static_cast<size_t>(remedy)));
  }
  return {std::move(message), std::move(names), std::move(custom)};
}

}  // namespace strata::pt2
