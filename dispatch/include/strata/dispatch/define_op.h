#pragma once

#include <strata/dispatch/library.h>

#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// What a kernel's C++ signature cannot say of its operator.
struct OpDeclaration {
  /// "scale", or with an overload "scale.Tensor".
  std::string name = {};
  /// A name for each argument, with any default as a schema writes it: "factor=2.0". Those after an
  /// entry "*" are keyword-only.
  std::vector<std::string> arguments = {};
  /// The arguments that the kernel writes to. Each gets an alias set of its own.
  std::vector<std::string> mutates = {};
  /// In the place of `name` and `arguments`, for what cannot be inferred, such as a result that
  /// aliases an argument. The signature and `mutates` must agree with it.
  std::string schema = {};
  /// Where the kernel runs. Without one, it is the default kernel.
  std::optional<Key> key = std::nullopt;
};

namespace detail {

[[nodiscard]] Schema infer_schema(const OpDeclaration& declaration,
                                  std::span<const CppType> arguments,
                                  std::span<const CppType> results);

/// A kernel whose parameters are the operator's: neither a boxed one nor a mode's.
struct InferredKernelForm {
  template <class F, class R, class... P>
  static consteval Mistake check(TypeList<P...> parameters) {
    return first_mistake(
        {mistake_unless(!(is_any_of<Plain<P>, Op, Arguments> || ...), Mistake::not_inferable),
         type_mistake<Plain<P>>()..., KernelForm::check<F, R>(parameters)});
  }
};

/// The signature by which a kernel's operator is called: the results that it fills are returned.
template <class R, class... P>
auto call_signature(TypeList<P...> /*parameters*/) {
  constexpr size_t filled = (size_t{std::is_same_v<P, Tensor&>} + ... + 0);
  return []<size_t... In, size_t... Out>(std::index_sequence<In...>, std::index_sequence<Out...>) {
    using All = std::tuple<P...>;
    using Filled = std::tuple<Plain<std::tuple_element_t<sizeof...(In) + Out, All>>...>;
    using Results =
        std::conditional_t<filled == 0, R, std::conditional_t<filled == 1, Tensor, Filled>>;
    return std::type_identity<Results(std::tuple_element_t<In, All>...)>();
  }(std::make_index_sequence<sizeof...(P) - filled>(), std::make_index_sequence<filled>());
}

template <class R, class... P>
OpBuilder<TypedOp<R(P...)>> define_inferred(Library& lib, const OpDeclaration& declaration,
                                            std::type_identity<R(P...)> /*signature*/,
                                            SourceLocation where) {
  return lib.define<R(P...)>(
      to_string(infer_schema(declaration, cpp_types<P...>, result_types<R>())), where);
}

}  // namespace detail

/// Defines an operator whose schema is inferred from `kernel`, and registers that kernel, which
/// returns its results or fills them. Gives an `OpBuilder` that is called with the kernel's own
/// types. Throws SchemaError, and defines nothing, if the declaration does not fit the signature.
///
///     void shift_cpu(const Tensor& x, double by);
///
///     // demo::shift_(Tensor(a0!) x, float by=1.0) -> ()
///     auto shift_ = define_op(lib, {.name = "shift_", .arguments = {"x", "by=1.0"}, .mutates =
///     {"x"}},
///                             shift_cpu);
template <class F = detail::WrapOverloadedFunctionInALambda>
auto define_op(Library& lib, const OpDeclaration& declaration, F kernel,
               SourceLocation where = {}) {
  if constexpr (constexpr auto mistake = detail::mistake_in<detail::InferredKernelForm, F>;
                mistake != detail::Mistake::none) {
    detail::refuse_signature<mistake>();
    return detail::refused_result<OpBuilder<detail::RefusedHandle<detail::LikelyResult<F>>>>();
  } else {
    using Traits = detail::Traits<F>;
    const auto signature = detail::call_signature<detail::Plain<typename Traits::Result>>(
        typename Traits::Parameters());
    const auto op = detail::define_inferred(lib, declaration, signature, where);
    return declaration.key ? op.kernel(*declaration.key, std::move(kernel), where)
                           : op.default_kernel(std::move(kernel), where);
  }
}

}  // namespace strata

#pragma GCC visibility pop
