#pragma once

#include <strata/dispatch/schema.h>

#include <array>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// Stands for an argument that a rule has no use for, so that nothing is saved for it.
struct Unused {};

}  // namespace strata

// Reads C++ signatures, checks them against schemas, and carries values between the two forms.
namespace strata::detail {

template <class... T>
struct TypeList {
  static constexpr size_t size = sizeof...(T);
};

/// The result and parameter types of a function, or of a lambda with a plain signature.
template <class F>
struct Traits : Traits<decltype(&F::operator())> {};

/// A typed handle has several calls, and names the one that counts.
template <class F>
  requires requires { typename F::FullCall; }
struct Traits<F> : Traits<typename F::FullCall> {};

template <class R, class... P, bool Noexcept>
struct Traits<R(P...) noexcept(Noexcept)> {
  using Result = R;
  using Parameters = TypeList<P...>;
};

template <class R, class... P, bool Noexcept>
struct Traits<R (*)(P...) noexcept(Noexcept)> : Traits<R(P...)> {};
template <class R, class C, class... P, bool Noexcept>
struct Traits<R (C::*)(P...) const noexcept(Noexcept)> : Traits<R(P...)> {};
template <class R, class C, class... P, bool Noexcept>
struct Traits<R (C::*)(P...) noexcept(Noexcept)> : Traits<R(P...)> {};

/// Whether `Traits` can read `F`: it has one call, and that is no template.
template <class F>
concept HasSignature = std::is_function_v<std::remove_pointer_t<F>> ||
                       requires { typename F::FullCall; } || requires { &F::operator(); };

/// The default for the type of a function that is passed in. The name of an overloaded function has
/// no type, so no `static_assert` can see it; the compiler's own error then quotes this name.
struct WrapOverloadedFunctionInALambda {};

template <class T>
using Plain = std::remove_cvref_t<T>;

template <class T, class... Candidates>
inline constexpr bool is_any_of = (std::is_same_v<T, Candidates> || ...);

/// A C++ type in a schema's terms. `Unused` has none, and matches anything.
using CppType = std::optional<Type>;

template <class T>
consteval CppType cpp_type() {
  using enum Type::Base;
  if constexpr (std::is_same_v<T, Unused>) {
    return std::nullopt;
  } else if constexpr (is_instance<T, std::optional>) {
    Type type = *cpp_type<typename T::value_type>();
    type.is_optional = true;
    return type;
  } else if constexpr (is_any_of<T, std::vector<Dims>, std::vector<std::vector<int64_t>>>) {
    return Type{.base = int_list, .is_list = true};
  } else if constexpr (std::is_same_v<T, std::vector<Shape>>) {
    return Type{.base = sym_int_list, .is_list = true};
  } else if constexpr (is_instance<T, std::vector> || is_any_of<T, Dims, Shape>) {
    return Type{.base = cpp_type<typename T::value_type>()->base, .is_list = true};
  } else if constexpr (is_any_of<T, Tensor, TensorSpec>) {
    return Type{.base = tensor};
  } else {
    constexpr std::array matches = {
        std::pair{std::is_same_v<T, int64_t>, integer},
        std::pair{std::is_same_v<T, SymInt>, sym_int},
        std::pair{std::is_same_v<T, double>, floating},
        std::pair{std::is_same_v<T, bool>, boolean},
        std::pair{std::is_same_v<T, SymBool>, sym_bool},
        std::pair{std::is_same_v<T, Scalar>, scalar},
        std::pair{std::is_same_v<T, std::string>, string},
        std::pair{std::is_same_v<T, DType>, dtype},
        std::pair{std::is_same_v<T, Layout>, layout},
        std::pair{std::is_same_v<T, Device>, device},
        std::pair{std::is_same_v<T, MemoryFormat>, memory_format},
        std::pair{std::is_same_v<T, Generator>, generator},
        std::pair{std::is_same_v<T, CallablePtr>, callable},
    };
    constexpr auto index = static_cast<size_t>(
        std::ranges::find(matches, true, [](auto match) { return match.first; }) - matches.begin());
    // `type_mistake` refuses a type that has no match.
    return index < matches.size() ? CppType(Type{.base = matches[index].second}) : std::nullopt;
  }
}

template <class... T>
inline constexpr std::array<CppType, sizeof...(T)> cpp_types = {cpp_type<Plain<T>>()...};

/// One type for each result: none for `void`, several for a tuple.
template <class R>
constexpr std::span<const CppType> result_types() {
  if constexpr (std::is_void_v<R>) {
    return {};
  } else if constexpr (is_instance<R, std::tuple>) {
    return []<class... T>(const std::tuple<T...>*) {
      return std::span<const CppType>(cpp_types<T...>);
    }(static_cast<const R*>(nullptr));
  } else {
    return cpp_types<R>;
  }
}

// Each throws SchemaError. `what` names the C++ side: "the kernel", "the shape rule".
void check_arguments(const Schema& schema, std::span<const CppType> types, std::string_view what);
void check_results(const Schema& schema, std::span<const CppType> types, std::string_view what);
/// For a kernel that takes `Tensor&` for `filled` parameters, after `given` others.
void check_filled_results(const Schema& schema, size_t given, size_t filled);
/// A caller may leave out the last arguments, if they have defaults.
void check_call_arguments(const Schema& schema, std::span<const CppType> types,
                          std::string_view what);
/// A rule may leave out the last arguments.
void check_leading_arguments(const Schema& schema, std::span<const CppType> types,
                             std::string_view what);

/// `Value::as`, and the further forms in which rules take an argument.
template <class T>
decltype(auto) unbox(const Value& value) {
  if constexpr (std::is_same_v<T, Unused>) {
    return Unused{};
  } else if constexpr (std::is_same_v<T, TensorSpec>) {
    return value.as<Tensor>().spec();
  } else if constexpr (std::is_same_v<T, std::optional<TensorSpec>>) {
    return value.is_none() ? T() : T(value.as<Tensor>().spec());
  } else if constexpr (is_any_of<T, std::vector<TensorSpec>,
                                 std::vector<std::optional<TensorSpec>>>) {
    T specs;
    for (const Tensor& tensor : value.tensors()) {
      specs.emplace_back();
      if (tensor.defined() || std::is_same_v<T, std::vector<TensorSpec>>) {
        specs.back() = tensor.spec();
      }
    }
    return specs;
  } else {
    return value.as<T>();
  }
}

/// Calls `f` with the leading `args`, unboxed to the types `P`.
template <class... P, class F>
decltype(auto) with_unboxed(Arguments args, const F& f) {
  return [&]<size_t... I>(std::index_sequence<I...>) -> decltype(auto) {
    return f(unbox<Plain<P>>(args[I])...);
  }(std::index_sequence_for<P...>());
}

/// Runs `f` and gives a `List` with one entry for each result.
template <class List, class F>
List collect_results(const F& f) {
  using R = Plain<decltype(f())>;
  List results;
  if constexpr (std::is_void_v<R>) {
    f();
  } else if constexpr (is_instance<R, std::tuple>) {
    std::apply([&](auto&&... each) { (results.emplace_back(std::move(each)), ...); }, f());
  } else {
    results.emplace_back(f());
  }
  return results;
}

template <class R>
R unbox_results(Values&& results) {
  if constexpr (is_instance<R, std::tuple>) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return R(results[I].template as<std::tuple_element_t<I, R>>()...);
    }(std::make_index_sequence<std::tuple_size_v<R>>());
  } else if constexpr (std::is_same_v<R, Tensor>) {
    return std::move(results[0]).take_tensor();
  } else if constexpr (!std::is_void_v<R>) {
    return results[0].as<R>();
  }
}

/// Its address identifies a signature whose arguments are all passed by const reference.
template <class R, class... Args>
inline constexpr char signature_tag = 0;

}  // namespace strata::detail

#pragma GCC visibility pop
