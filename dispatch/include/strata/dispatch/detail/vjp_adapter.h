#pragma once

#include <strata/dispatch/vjp_rule.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#pragma GCC visibility push(default)

// Turns the forms in which vjp rules are written into a `VjpRule`.
namespace strata::detail {

/// What a pullback holds on behalf of a parameter of type `T`.
template <class T>
struct Kept {
  Kept(VjpContext& /*context*/, const Value& argument) : value(unbox<T>(argument)) {}
  [[nodiscard]] const T& get() const { return value; }
  [[no_unique_address]] T value;
};

template <>
struct Kept<Tensor> : Saved {
  Kept(VjpContext& context, const Value& argument) : Saved(context.save(argument.as<Tensor>())) {}
};

template <>
struct Kept<std::optional<Tensor>> : Kept<Tensor> {
  using Kept<Tensor>::Kept;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): each Kept gives its own type.
  [[nodiscard]] std::optional<Tensor> get() const {
    Tensor tensor = Saved::get();
    return tensor.defined() ? std::optional(std::move(tensor)) : std::nullopt;
  }
};

template <>
struct Kept<std::vector<Tensor>> {
  Kept(VjpContext& context, const Value& argument);
  [[nodiscard]] std::vector<Tensor> get() const;
  std::vector<Saved> saved;
};

template <size_t Index>
struct Kept<ResultAt<Index>> {
  Kept(VjpContext& context, const Value& /*argument*/) : saved(context.save_result(Index)) {}
  [[nodiscard]] ResultAt<Index> get() const { return {saved.get()}; }
  Saved saved;
};

template <class T>
inline constexpr bool is_result = false;
template <size_t Index>
inline constexpr bool is_result<ResultAt<Index>> = true;

// Each throws SchemaError.
void check_one_gradient(const Schema& schema);
void check_has_result(const Schema& schema, size_t index);

template <class Grad, class... Others>
void check_gradient_parameter(const Schema& schema, TypeList<Grad, Others...> /*parameters*/) {
  if constexpr (std::is_same_v<Plain<Grad>, Tensor>) {
    check_one_gradient(schema);
  }
}

template <size_t Index>
void add_parameter_type(const Schema& schema, std::type_identity<ResultAt<Index>> /*type*/,
                        std::span<CppType>& /*rest*/) {
  check_has_result(schema, Index);
}

template <class T>
void add_parameter_type(const Schema& /*schema*/, std::type_identity<T> /*type*/,
                        std::span<CppType>& rest) {
  rest.front() = cpp_type<T>();
  rest = rest.subspan(1);
}

template <class Grad>
decltype(auto) as_gradient_parameter(std::span<const Tensor> grads) {
  if constexpr (std::is_same_v<Grad, Tensor>) {
    return grads[0];
  } else {
    return Grad(grads.begin(), grads.end());
  }
}

template <class R>
void append_gradients(Gradients& all, R&& some) {
  if constexpr (std::is_convertible_v<R, Tensor>) {
    all.push_back(std::forward<R>(some));
  } else if constexpr (requires { std::tuple_size<Plain<R>>::value; }) {
    std::apply([&](auto&... each) { (append_gradients(all, std::move(each)), ...); }, some);
  } else {
    for (Tensor& each : some) {
      all.push_back(std::move(each));
    }
  }
}

/// One short-form function together with what it keeps of a call.
template <class F, class Parameters = typename Traits<F>::Parameters>
class Closure;

template <class F, class Grad, class... P>
class Closure<F, TypeList<Grad, P...>> {
 public:
  Closure(const F& function, VjpContext& context, Arguments args)
      : Closure(function, context, args, std::index_sequence_for<P...>()) {}

  static void check(const Schema& schema) {
    check_gradient_parameter(schema, TypeList<Grad>());
    std::array<CppType, arguments_before(sizeof...(P))> types;
    [[maybe_unused]] std::span<CppType> rest = types;
    (add_parameter_type(schema, std::type_identity<Plain<P>>(), rest), ...);
    check_leading_arguments(schema, types, "the vjp rule");
  }

  void run(std::span<const Tensor> grads, Gradients& out) const {
    std::apply(
        [&](const auto&... kept) {
          append_gradients(out,
                           function_(as_gradient_parameter<Plain<Grad>>(grads), kept.get()...));
        },
        kept_);
  }

 private:
  /// A `Result` may stand anywhere among the arguments.
  static constexpr size_t arguments_before(size_t position) {
    [[maybe_unused]] size_t at = 0;
    size_t count = 0;
    ((count += at++ < position && !is_result<Plain<P>> ? 1 : 0), ...);
    return count;
  }

  template <size_t... I>  // NOLINTNEXTLINE(modernize-pass-by-value): it is never an rvalue.
  Closure(const F& function, [[maybe_unused]] VjpContext& context, [[maybe_unused]] Arguments args,
          std::index_sequence<I...> /*positions*/)
      : function_(function),
        kept_{Kept<Plain<P>>(context, args[is_result<Plain<P>> ? 0 : arguments_before(I)])...} {}

  [[no_unique_address]] F function_;
  [[no_unique_address]] std::tuple<Kept<Plain<P>>...> kept_;
};

template <class F>
class FunctionPullback final : public Pullback {
 public:
  explicit FunctionPullback(F function) : function_(std::move(function)) {}
  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    return function_(grads, needs);
  }

 private:
  F function_;
};

/// `function` takes `(std::span<const Tensor>, const Needs&)` and returns `Gradients`.
template <class F>
std::unique_ptr<Pullback> make_pullback(F function) {
  return std::make_unique<FunctionPullback<F>>(std::move(function));
}

/// The slots of one tensor argument.
struct SlotRange {
  [[nodiscard, gnu::always_inline]] bool any(const Needs& needs) const {
    return end == first + 1 ? needs[first] : any_in_list(needs);
  }
  [[nodiscard]] bool any_in_list(const Needs& needs) const {
    return std::any_of(needs.begin() + first, needs.begin() + end, std::identity());
  }

  uint32_t first = 0;
  uint32_t end = 0;
};

/// The positions of the first `count` tensor arguments. Throws SchemaError if there are fewer.
Dims leading_tensor_arguments(const Schema& schema, size_t count);

template <class... F>
class PerArgumentPullback final : public Pullback {
 public:
  PerArgumentPullback(const std::tuple<F...>& functions, const Dims& positions, VjpContext& context,
                      Arguments args) {
    uint32_t slot = 0;
    for_each_index([&]<size_t I>(std::integral_constant<size_t, I>) {
      const Value& argument = args[static_cast<size_t>(positions[I])];
      const size_t count = argument.is_none() ? 1 : argument.tensors().size();
      slots_[I] = {slot, slot + static_cast<uint32_t>(count)};
      slot = slots_[I].end;
      if (slots_[I].any(context.needs())) {
        std::get<I>(closures_).emplace(std::get<I>(functions), context, args);
      }
    });
  }

  [[nodiscard]] Gradients run(std::span<const Tensor> grads, const Needs& needs) const override {
    Gradients out;
    for_each_index([&]<size_t I>(std::integral_constant<size_t, I>) {
      if (const auto& closure = std::get<I>(closures_); closure && slots_[I].any(needs)) {
        closure->run(grads, out);
      } else {
        out.resize(out.size() + slots_[I].end - slots_[I].first);
      }
    });
    out.resize(out.size() + needs.size() - slots_.back().end);
    return out;
  }

 private:
  static void for_each_index(const auto& visit) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      (visit(std::integral_constant<size_t, I>()), ...);
    }(std::index_sequence_for<F...>());
  }

  std::array<SlotRange, sizeof...(F)> slots_;
  std::tuple<std::optional<Closure<F>>...> closures_;
};

template <class... F>
VjpRule make_vjp_rule(const Schema& schema, PerArgument<F...> rule) {
  (Closure<F>::check(schema), ...);
  return [rule = std::move(rule), positions = leading_tensor_arguments(schema, sizeof...(F))](
             VjpContext& context, Arguments args) -> std::unique_ptr<Pullback> {
    return std::make_unique<PerArgumentPullback<F...>>(rule.functions, positions, context, args);
  };
}

/// Wraps what the full form returns: a function of the gradient and, if it likes, the `Needs`.
template <class F, class Grad, class... MaybeNeeds>
std::unique_ptr<Pullback> adapt_pullback(F function, TypeList<Grad, MaybeNeeds...> /*parameters*/) {
  return make_pullback([function = std::move(function)](std::span<const Tensor> grads,
                                                        [[maybe_unused]] const Needs& needs) {
    Gradients out;
    append_gradients(out, function(as_gradient_parameter<Plain<Grad>>(grads),
                                   static_cast<MaybeNeeds>(needs)...));
    return out;
  });
}

template <class F, class... P>
VjpRule box_vjp_rule(const Schema& schema, F rule, TypeList<VjpContext&, P...> /*parameters*/) {
  constexpr bool is_boxed = std::is_same_v<TypeList<P...>, TypeList<Arguments>>;
  check_gradient_parameter(schema, typename Traits<typename Traits<F>::Result>::Parameters());
  if constexpr (!is_boxed) {
    check_leading_arguments(schema, cpp_types<P...>, "the vjp rule");
  }
  return [rule = std::move(rule)](VjpContext& context, Arguments args) {
    const typename Traits<typename Traits<F>::Result>::Parameters parameters;
    if constexpr (is_boxed) {
      return adapt_pullback(rule(context, args), parameters);
    } else {
      return adapt_pullback(
          with_unboxed<P...>(args, [&](const auto&... each) { return rule(context, each...); }),
          parameters);
    }
  };
}

template <class F, class... P>
VjpRule box_vjp_rule(const Schema& schema, F rule, TypeList<P...> /*parameters*/) {
  Closure<F>::check(schema);
  return [rule = std::move(rule)](VjpContext& context, Arguments args) {
    return make_pullback(
        [closure = Closure<F>(rule, context, args)](std::span<const Tensor> grads, const Needs&) {
          Gradients out;
          closure.run(grads, out);
          return out;
        });
  };
}

template <class F>
VjpRule make_vjp_rule(const Schema& schema, F rule) {
  return box_vjp_rule(schema, std::move(rule), typename Traits<F>::Parameters());
}

}  // namespace strata::detail

#pragma GCC visibility pop
