#pragma once

#include <strata/dispatch/detail/signature.h>

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <type_traits>

#pragma GCC visibility push(default)

// Mistakes in the C++ signature of a kernel, a rule or a handle. Finding one never fails to
// compile. The public template then calls `refuse_signature` in the place of the code that would
// trip over it, so that the compiler prints one error.
namespace strata::detail {

enum class Mistake : uint8_t {
  none,
  no_signature,
  is_mutable,
  integer_type,
  floating_type,
  string_type,
  list_type,
  other_type,
  writable_parameter,
  pair_result,
  reference_result,
  spec_result,
  filled_result_first,
  fills_and_returns,
  boxed_kernel,
  not_inferable,
  boxed_shape_rule,
  shape_result,
  flop_result,
  gradient_parameter,
  gradient_result,
  pullback,
  tangent_parameter,
  tangent_result,
  batch_rule,
};

/// It is constexpr so that Clang asserts at once, while it still knows the line of the caller.
template <Mistake M>
constexpr void refuse_signature() {
  using enum Mistake;

  static_assert(M != no_signature,
                "Strata reads this function's parameter types: pass a function or a lambda, and "
                "write each type out, as `const Tensor& x` rather than `auto x`");
  static_assert(M != is_mutable,
                "this function is called as const: remove `mutable`, and capture by reference what "
                "it changes");
  static_assert(M != integer_type,
                "a schema's `int` is int64_t in C++: write int64_t in the place of int, size_t or "
                "another integer type");
  static_assert(M != floating_type,
                "a schema's `float` is double in C++: write double in the place of float");
  static_assert(M != string_type,
                "a schema's `str` is std::string in C++: write std::string in the place of const "
                "char* or std::string_view");
  static_assert(M != list_type,
                "no schema type corresponds to this list: write std::vector<Tensor> for `Tensor[]` "
                "and `Tensor?[]`, Dims or Shape for `int[]`, std::vector<double> for `float[]`");
  static_assert(M != other_type,
                "no schema type corresponds to this C++ type: write Tensor, int64_t, double, bool, "
                "Scalar, std::string or the like, and std::optional rather than a pointer");
  static_assert(M != writable_parameter,
                "take each argument by value or by const reference: write `const Tensor&`, even "
                "for a tensor that is written to");
  static_assert(M != pair_result,
                "several results are a std::tuple: write std::tuple in the place of std::pair or "
                "std::array");
  static_assert(M != reference_result,
                "a handle returns its results by value: write Tensor in the place of Tensor&");
  static_assert(M != spec_result,
                "a kernel returns Tensor: register a function that returns TensorSpec with "
                ".shape()");
  static_assert(M != filled_result_first,
                "the results that a kernel fills come last: write void(const Tensor& in, Tensor& "
                "out), and take an argument as `const Tensor&` even to write to it");
  static_assert(M != fills_and_returns,
                "a `Tensor&` parameter is a result to fill, and such a kernel returns void; take "
                "an argument as `const Tensor&` even to write to it");
  static_assert(M != boxed_kernel, "write a boxed kernel as Values(const Op& op, Arguments args)");
  static_assert(M != not_inferable,
                "a boxed kernel has no types to infer a schema from: write "
                "lib.define(schema).kernel(key, f)");
  static_assert(M != boxed_shape_rule,
                "write a boxed shape rule as ResultSpecs(ShapeContext&, Arguments), or have it "
                "return one TensorSpec");
  static_assert(M != shape_result,
                "a shape rule returns a TensorSpec for each tensor, as in TensorSpec(x.shape, "
                "x.dtype), and a std::tuple for several results");
  static_assert(M != flop_result, "a flop rule returns its count as a SymInt or an int64_t");
  static_assert(M != gradient_parameter,
                "a vjp rule takes the gradient first: write `const Tensor& grad`, or "
                "`std::span<const Tensor> grads` for several results");
  static_assert(M != gradient_result,
                "a vjp rule returns a Tensor for each tensor argument, in a std::tuple if there "
                "are several; write Tensor() for one that has no gradient");
  static_assert(
      M != pullback,
      "a vjp rule that takes a VjpContext& returns the function for backward: write "
      "`return [saved](const Tensor& grad) { ... };`, which may also take `const Needs&`");
  static_assert(M != tangent_parameter,
                "a jvp rule takes the tangent first: write `const Tensor& tangent`, or "
                "`std::span<const Tensor> tangents` for several tensor arguments");
  static_assert(M != tangent_result,
                "a jvp rule returns a Tensor for each tensor result, in a std::tuple if there are "
                "several; write Tensor() for a tangent of zero");
  static_assert(M != batch_rule,
                "write a batch rule as BatchResult(const BatchCall& call), or pass a ready-made "
                "one such as batch_pointwise");
}

constexpr Mistake first_mistake(std::initializer_list<Mistake> mistakes) {
  for (const Mistake mistake : mistakes) {
    if (mistake != Mistake::none) {
      return mistake;
    }
  }
  return Mistake::none;
}

constexpr Mistake mistake_unless(bool is_right, Mistake mistake) {
  return is_right ? Mistake::none : mistake;
}

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// Why `cpp_type` has no answer for `T`, or no `Value` holds one.
template <class T>
consteval Mistake type_mistake() {
  using enum Mistake;
  if constexpr (is_instance<T, std::optional>) {
    return type_mistake<typename T::value_type>();
  } else if constexpr (is_instance<T, std::vector>) {
    using Item = typename T::value_type;
    constexpr bool is_held = is_any_of<Item, TensorSpec, std::optional<TensorSpec>> ||
                             std::is_constructible_v<Value, const T&>;
    return first_mistake({type_mistake<Item>(), mistake_unless(is_held, list_type)});
  } else if constexpr (std::is_same_v<T, Unused> || cpp_type<T>().has_value()) {
    return none;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_integral_v<T> ? integer_type : floating_type;
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return string_type;
  } else if constexpr (requires(T list) { list.begin(); }) {
    return list_type;
  } else {
    return other_type;
  }
}

/// For parameters that are handed the arguments of a call.
template <class... P>
consteval Mistake parameter_mistake() {
  return first_mistake({type_mistake<Plain<P>>()...,
                        mistake_unless((std::is_convertible_v<const Plain<P>&, P> && ...),
                                       Mistake::writable_parameter)});
}

/// The results among `R`, which is as `result_types` takes it.
template <class R>
inline constexpr auto each_result =
    std::conditional_t<std::is_void_v<R>, TypeList<>, TypeList<R>>();
template <class... T>
inline constexpr auto each_result<std::tuple<T...>> = TypeList<Plain<T>...>();

/// `unfit` is the mistake of a type that has a schema type, but that no `Holder` can hold.
template <class Holder, class... T>
consteval Mistake result_mistake(TypeList<T...> /*results*/, Mistake unfit) {
  return first_mistake({(TupleLike<T> ? Mistake::pair_result : type_mistake<T>())...,
                        mistake_unless((std::is_constructible_v<Holder, T> && ...), unfit)});
}

template <class R, class... P>
consteval Mistake handle_mistake() {
  return first_mistake({type_mistake<Plain<P>>()...,
                        result_mistake<Value>(each_result<Plain<R>>, Mistake::spec_result),
                        mistake_unless(!std::is_reference_v<R>, Mistake::reference_result)});
}

/// Stands for the result of a call that has been refused, so that its uses add no further errors.
template <class T>
T refused_result() {
  __builtin_unreachable();
}

/// The same for a function, which takes any call.
template <class R>
struct RefusedFunction {
  R operator()(const auto&... /*args*/) const { return refused_result<R>(); }
};

template <class F>
auto likely_result() {
  if constexpr (HasSignature<F>) {
    using R = Plain<typename Traits<F>::Result>;
    return std::type_identity<std::conditional_t<std::is_void_v<R>, Tensor, R>>();
  } else {
    return std::type_identity<Tensor>();
  }
}

/// What the author of a refused call probably takes `F` to return.
template <class F>
using LikelyResult = typename decltype(likely_result<std::decay_t<F>>())::type;

}  // namespace strata::detail

#pragma GCC visibility pop
