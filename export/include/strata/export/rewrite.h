#pragma once

#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/signature.h>
#include <strata/export/program.h>
#include <strata/export/unflatten.h>
#include <strata/modes/trace.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <tuple>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A place where a graph computes what a pattern does.
struct PatternMatch {
  /// For each parameter of the pattern, a port or a number.
  std::vector<Operand> arguments;
  /// The calls that would go, in order.
  std::vector<const Node*> nodes;
  /// The calls of modules that they were all made in. The replacement is listed under these.
  ModuleStack modules;
};

struct PatternOptions {
  /// Picks the matches to replace. It must not edit the graph.
  std::function<bool(const PatternMatch&)> filter = {};
  /// One for each tensor that the pattern takes, for a pattern that fits only certain shapes.
  /// Matches of other shapes are still found.
  std::vector<Tensor> examples = {};
};

namespace detail {

struct PatternRule {
  enum class Parameter : uint8_t { tensor, floating, integer, boolean, number, unsupported };

  std::vector<Parameter> parameters;
  BoxedFunction pattern;
  BoxedFunction replacement;
};

size_t replace_matches(Graph& graph, const PatternRule& rule, const PatternOptions& options);
size_t replace_matches(ExportedProgram& program, const PatternRule& rule,
                       const PatternOptions& options);
size_t replace_matches(GraphModule& module, const PatternRule& rule, const PatternOptions& options);

template <class T>
consteval PatternRule::Parameter pattern_parameter() {
  using enum PatternRule::Parameter;
  return std::is_same_v<T, Tensor>                            ? tensor
         : std::is_same_v<T, bool>                            ? boolean
         : std::is_same_v<T, double>                          ? floating
         : std::is_integral_v<T> || std::is_same_v<T, SymInt> ? integer
         : std::is_same_v<T, Scalar>                          ? number
                                                              : unsupported;
}

template <class Pattern, class Replacement, class... P>
consteval bool is_pattern_rule(TypeList<P...> /*parameters*/) {
  return ((pattern_parameter<Plain<P>>() != PatternRule::Parameter::unsupported) && ...) &&
         CallableOverValues<Pattern, Plain<P>...> && CallableOverValues<Replacement, Plain<P>...>;
}

template <class Pattern, class Replacement>
consteval bool is_pattern_rule() {
  if constexpr (HasSignature<std::decay_t<Pattern>>) {
    return is_pattern_rule<Pattern, Replacement>(
        typename Traits<std::decay_t<Pattern>>::Parameters());
  } else {
    return false;
  }
}

template <class Pattern>
constexpr void refuse_pattern_rule() {
  static_assert(always_false<Pattern>,
                "a pattern's parameters must be written out as Tensor, double, an integer, bool or "
                "Scalar, and its replacement must take the same; both return tensors");
}

/// The functions must outlive it.
template <class Pattern, class Replacement, class... P>
PatternRule pattern_rule(Pattern& pattern, Replacement& replacement, TypeList<P...> /*types*/) {
  const auto boxed = []<class F>(F& f) {
    return [&f](Arguments args) {
      return flatten_values(
          FlatCallOf<F, Plain<P>...>::invoke(f, unflatten_values(std::tuple<Plain<P>...>(), args)));
    };
  };
  return {{pattern_parameter<Plain<P>>()...}, boxed(pattern), boxed(replacement)};
}

}  // namespace detail

/// Has `target` compute `replacement` wherever it computes `pattern`, and returns at how many
/// places. `target` is a `Graph`, an `ExportedProgram` or a `GraphModule` with those beneath it,
/// and its subgraphs are searched too.
///
///     replace_pattern(program, [](const Tensor& x) { return x * sigmoid(x); },
///                     [](const Tensor& x) { return silu(x); });
///
/// Both functions take the same tensors and numbers, and return a tensor or a tree of them. They
/// are called on fakes, many times. A place is left alone if the change could show in anything but
/// what the replacement computes.
///
/// Throws GraphError, and changes nothing, if the replacement gives another shape or dtype, fixes a
/// symbolic size or writes to an argument.
template <class Target, class Pattern, class Replacement>
size_t replace_pattern(Target& target, Pattern&& pattern, Replacement&& replacement,
                       const PatternOptions& options = {}) {
  if constexpr (!detail::is_pattern_rule<Pattern, Replacement>()) {
    detail::refuse_pattern_rule<Pattern>();
    return 0;
  } else {
    using Parameters = typename detail::Traits<std::decay_t<Pattern>>::Parameters;
    return detail::replace_matches(target, detail::pattern_rule(pattern, replacement, Parameters()),
                                   options);
  }
}

struct DecomposeOptions {
  /// Picks the calls to leave as they are.
  std::function<bool(const Node&)> keeps = {};
};

/// Takes the composites of `program` apart, and puts the calls of each function in `decompositions`
/// in the place of its operator, in subgraphs too. The signature, the state and the ranges stay as
/// they are, so a composite stays whole if its parts would serve only some of the sizes.
///
/// A module whose dropout or normalization was taken apart can no longer change its mode.
/// Throws GraphError, and changes nothing, if a function gives another shape or dtype than its
/// operator or fixes a dynamic size, and ExportError for a program that `to(dtype)` has converted.
void run_decompositions(ExportedProgram& program, const Decompositions& decompositions = {},
                        const DecomposeOptions& options = {});

}  // namespace strata

#pragma GCC visibility pop
