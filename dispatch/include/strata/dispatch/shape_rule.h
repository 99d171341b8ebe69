#pragma once

#include <strata/dispatch/detail/signature.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <variant>
#include <vector>

#pragma GCC visibility push(default)

// A *shape rule* validates a call and describes its results, reading no data. It takes the leading
// arguments of the operator, with `TensorSpec` for `Tensor`, and returns the results in the same
// way:
//
//     TensorSpec cumsum_shape(const TensorSpec& x, int64_t dim) {
//       (void)wrap_dim(dim, x.dim());
//       return {x.shape, x.dtype};
//     }
//
// A `Tensor?` is an optional `TensorSpec`, in a list too. The rule may take a `ShapeContext&`
// first. A rule for a whole family of operators can take
// `(ShapeContext&, Arguments)` and return `ResultSpecs`, or one `TensorSpec`.
namespace strata {

class Op;

/// What a shape rule says of one result: a tensor, a list of them, or any other value.
using ResultSpec = std::variant<TensorSpec, std::vector<TensorSpec>, Value>;
using ResultSpecs = SmallVector<ResultSpec, 3>;

class ShapeContext {
 public:
  explicit ShapeContext(const Op& op) : op_(op) {}
  ShapeContext(const ShapeContext&) = delete;
  ShapeContext& operator=(const ShapeContext&) = delete;
  virtual ~ShapeContext() = default;

  /// The operator being called, whose schema has the names for error messages.
  [[nodiscard]] const Op& op() const { return op_; }

  // Stand-ins for what only the data can tell. Both throw DataDependentError in a context that has
  // no symbols, so an operator that needs them allocates its own results.

  /// A new size that lies between `min` and `max`, inclusive.
  [[nodiscard]] virtual SymInt new_size(int64_t min = 0, std::optional<int64_t> max = std::nullopt);
  [[nodiscard]] virtual Scalar new_number(Scalar::Kind kind);

 private:
  const Op& op_;
};

using ShapeRule = std::function<ResultSpecs(ShapeContext&, Arguments)>;

/// Counts the floating-point operations of a call, with a multiply-add as two. It is written as a
/// shape rule is, and returns a `SymInt`.
using FlopRule = std::function<SymInt(Arguments)>;

/// The rule of an operator whose result is contiguous, with its first argument's shape and dtype.
[[nodiscard]] TensorSpec same_as_input(const TensorSpec& input);

namespace detail {

/// Whether `T` is a tensor, or an optional, list or tuple with one in it.
template <class T>
inline constexpr bool has_tensor = std::is_same_v<T, Tensor>;
template <template <class...> class Holder, class... T>
inline constexpr bool has_tensor<Holder<T...>> = (has_tensor<T> || ...);

[[noreturn]] void refuse_tensor_results(const Schema& schema);

/// The usual shape rule, which describes one tensor. A filling kernel needs no list for that.
struct OnlySpecRule {
  ResultSpecs operator()(ShapeContext& context, Arguments args) const;

  std::function<TensorSpec(ShapeContext&, Arguments)> spec;
};

template <class F, class... P>
ShapeRule box_shape_rule(const Schema& schema, F rule,
                         TypeList<ShapeContext&, P...> /*parameters*/) {
  check_leading_arguments(schema, cpp_types<P...>, "the shape rule");
  using R = std::invoke_result_t<F, ShapeContext&, P...>;
  if constexpr (has_tensor<R>) {
    refuse_tensor_results(schema);
  }
  check_results(schema, result_types<R>(), "the shape rule");
  auto unboxing = [rule = std::move(rule)](ShapeContext& context, Arguments args) {
    return with_unboxed<P...>(args, [&](const auto&... each) { return rule(context, each...); });
  };
  if constexpr (std::is_same_v<R, TensorSpec>) {
    return OnlySpecRule{std::move(unboxing)};
  } else {
    return [unboxing = std::move(unboxing)](ShapeContext& context, Arguments args) {
      return collect_results<ResultSpecs>([&] { return unboxing(context, args); });
    };
  }
}

template <class F, class... P>
ShapeRule box_shape_rule(const Schema& schema, F rule, TypeList<P...> /*parameters*/) {
  return box_shape_rule(
      schema,
      [rule = std::move(rule)](ShapeContext&, const Plain<P>&... args) { return rule(args...); },
      TypeList<ShapeContext&, P...>());
}

template <class F>
ShapeRule make_shape_rule(const Schema& schema, F rule) {
  using Parameters = typename Traits<F>::Parameters;
  if constexpr (!std::is_same_v<Parameters, TypeList<ShapeContext&, Arguments>>) {
    return box_shape_rule(schema, std::move(rule), Parameters());
  } else if constexpr (std::is_same_v<typename Traits<F>::Result, TensorSpec>) {
    return OnlySpecRule{std::move(rule)};
  } else {
    return rule;
  }
}

template <class F, class... P>
FlopRule make_flop_rule(const Schema& schema, F rule, TypeList<P...> /*parameters*/) {
  check_leading_arguments(schema, cpp_types<P...>, "the flop rule");
  return [rule = std::move(rule)](Arguments args) { return with_unboxed<P...>(args, rule); };
}

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
