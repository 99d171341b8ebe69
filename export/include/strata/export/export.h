#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/export/program.h>
#include <strata/nn/module.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A size that may change from call to call. Dimensions that are given the same name are equal.
///
///     const DynamicSize half("half", {.min = 1, .max = 64});
///     DynamicDim odd{x, 0, 2 * half + 1};
struct DynamicSize {
  /// From 1 up, less whatever the module's code rules out.
  // NOLINTNEXTLINE(google-explicit-constructor): the name says it all.
  DynamicSize(const char* own_name) : name(own_name) {}
  /// It is an error if the module's code rules out an end of the range.
  DynamicSize(std::string own_name, SymRange values) : name(std::move(own_name)), range(values) {}

  friend DynamicSize operator*(int64_t factor, DynamicSize size) {
    size.scale *= factor;
    size.shift *= factor;
    return size;
  }
  friend DynamicSize operator+(DynamicSize size, int64_t term) {
    size.shift += term;
    return size;
  }
  friend DynamicSize operator-(DynamicSize size, int64_t term) { return std::move(size) + -term; }

  std::string name;
  std::optional<SymRange> range;
  /// The dimension's size is `scale * name + shift`.
  int64_t scale = 1;
  int64_t shift = 0;
};

struct DynamicDim {
  /// One of the examples' tensors.
  Tensor input;
  int64_t dim;
  DynamicSize size;
};

struct ExportOptions {
  /// All other sizes are fixed at the examples'.
  std::vector<DynamicDim> dynamic = {};

  /// The paths of modules that keep their call signature when unflattened, and so can be called as
  /// before and swapped.
  std::vector<std::string> preserved = {};

  /// Makes the program *joint*: it also gives the gradients of this leaf of the outputs, for each
  /// parameter and input that requires grad.
  std::optional<size_t> loss = std::nullopt;

  /// Whether writes become extra outputs. Otherwise they stay in the graph as in-place calls, as
  /// they also do if a preserved module shares written memory with its caller through an argument.
  bool functional = true;

  /// Whether calls of layers, such as `linear`, `conv2d` and `layer_norm`, stay whole. Otherwise
  /// the graph holds only primitives, as it does if the module computes gradients.
  bool keeps_layers = true;
};

namespace detail {

/// `is_size` has a flag for each positional input, set for a `SymInt`.
[[nodiscard]] ExportedProgram export_trees(nn::AnyModule& module, const TreeForward& forward,
                                           const ValueTree& examples,
                                           const std::vector<bool>& is_size,
                                           const ExportOptions& options);

}  // namespace detail

/// Calls `module` on fakes of `examples`, and captures that as a program. The module and the
/// examples are left as they were, and the program has copies of the module's tensors. Other
/// threads may use the module meanwhile.
///
///     ExportedProgram program = export_program(model, {.dynamic = {{x, 0, "batch"}}}, x);
///
/// Examples and results are trees. Numbers and strings among the examples are fixed in the program,
/// but for an argument that is a `SymInt`. A module that asks `is_training()` is traced in the
/// other mode too, to find out whether the program can be switched. Throws ExportError, saying
/// where, if the code fixes a size that was declared dynamic.
template <std::derived_from<nn::AnyModule> M, class... Args>
[[nodiscard]] ExportedProgram export_program(M& module, const ExportOptions& options,
                                             const Args&... examples) {
  if constexpr (!((std::is_same_v<Args, KeywordInput> ||
                   detail::has_value_leaves<std::decay_t<const Args>>()) &&
                  ...)) {
    detail::refuse_leaf<Args...>();
    return detail::refused_result<ExportedProgram>();
  } else {
    const auto forward = [&](const ValueTree& inputs) {
      if constexpr (detail::ForwardsTrees<M, Args...>) {
        const detail::WithHooks<M> hooked{module};
        return detail::forward_as<Args...>(hooked, inputs[0]);
      } else {
        return module.call(inputs);
      }
    };
    return detail::export_trees(module, forward, call_inputs(examples...),
                                {std::is_same_v<Args, SymInt>...}, options);
  }
}

template <std::derived_from<nn::AnyModule> M, class... Args>
[[nodiscard]] ExportedProgram export_program(M& module, const Args&... examples) {
  return export_program(module, ExportOptions{}, examples...);
}

}  // namespace strata

#pragma GCC visibility pop
