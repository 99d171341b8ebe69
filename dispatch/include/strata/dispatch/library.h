#pragma once

#include <strata/core/source_location.h>
#include <strata/dispatch/detail/form_checks.h>
#include <strata/dispatch/detail/kernel_adapter.h>
#include <strata/dispatch/detail/vjp_adapter.h>
#include <strata/dispatch/op.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

namespace detail {

struct LibraryState;

/// Adds to one operator's record on behalf of one library.
class Registrar {
 public:
  Registrar(std::weak_ptr<LibraryState> library, const Op& op)
      : library_(std::move(library)), op_(op) {}

  /// No key means the default kernel.
  void add_kernel(std::optional<Key> key, KernelPtr kernel, SourceLocation where) const;
  void add_fallthrough(Key key, SourceLocation where) const;
  void add_shape_rule(ShapeRule rule, SourceLocation where) const;
  void add_vjp_rule(VjpRule rule, SourceLocation where) const;
  void add_jvp_rule(JvpRule rule, SourceLocation where) const;
  void add_batch_rule(BatchRule rule, SourceLocation where) const;
  void add_flop_rule(FlopRule rule, SourceLocation where) const;
  void add_functional_form(const Op& functional, SourceLocation where) const;
  void add_tag(Tag tag, SourceLocation where) const;
  void add_non_differentiable_result(size_t index, SourceLocation where) const;

  void forbid_override() { may_override_ = false; }

 private:
  std::weak_ptr<LibraryState> library_;
  Op op_;
  bool may_override_ = true;
};

}  // namespace detail

/// An operator (an `Op` or a `TypedOp`) to which kernels and rules can be added. Each addition
/// takes effect at once, overrides any earlier one of its kind, and lasts as long as the library
/// does. C++ signatures are checked against the schema, and throw SchemaError if they disagree.
template <class Handle>
class OpBuilder : public Handle {
 public:
  OpBuilder(const std::weak_ptr<detail::LibraryState>& library, const Op& op)
      : Handle(op), registrar_(library, op) {}

  /// A builder through which a kernel or rule must be the first of its kind. Any other throws
  /// DispatchError, saying where the one in force was registered.
  ///
  ///     lib.extend("demo::cube").without_override().shape(same_as_input);
  [[nodiscard]] OpBuilder without_override() const {
    OpBuilder strict = *this;
    strict.registrar_.forbid_override();
    return strict;
  }

  // NOLINTBEGIN(modernize-use-nodiscard): the result is only for chaining.

  /// What runs at `key`. It runs with `key` and all above it hidden, so calling the operator again
  /// passes the call on; a backend's key is never hidden, so its kernel uses `Op::redispatch` for
  /// that. `function` has one of these forms:
  ///
  ///     Tensor(const Tensor& x, int64_t dim)               returns its own results
  ///     void(const Tensor& x, int64_t dim, Tensor& out)    fills results made from the shape rule
  ///     Values(const Op& op, Arguments args)               is boxed
  ///
  /// For a mode's key, the first and the last may take a `SomeMode&` first. The kernel is then
  /// handed the mode, and applies only to modes of that class.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder kernel(Key key, F function, SourceLocation where = {}) const {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::KernelForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      registrar_.add_kernel(key, detail::make_kernel(this->schema(), std::move(function)), where);
    }
    return *this;
  }

  /// The kernel for each real backend that has none of its own.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder default_kernel(F function, SourceLocation where = {}) const {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::KernelForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      registrar_.add_kernel(std::nullopt, detail::make_kernel(this->schema(), std::move(function)),
                            where);
    }
    return *this;
  }

  /// Defines the operator in terms of others. It then needs no rules, and the keys below Composite
  /// see only its parts. A kernel or a rule that is added to it beats the decomposition, wherever
  /// nothing above needs the parts.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder composite(F function, SourceLocation where = {}) const {
    return kernel(Key::composite, std::move(function), where);
  }

  /// Has calls of this operator skip `key`.
  OpBuilder fallthrough(Key key, SourceLocation where = {}) const {
    registrar_.add_fallthrough(key, where);
    return *this;
  }

  /// See <strata/dispatch/shape_rule.h>.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder shape(F rule, SourceLocation where = {}) const {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::ShapeForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      registrar_.add_shape_rule(detail::make_shape_rule(this->schema(), std::move(rule)), where);
    }
    return *this;
  }

  /// See <strata/dispatch/vjp_rule.h>. For an operator that writes, the results of a rule are the
  /// new values of the written arguments and then its other results, and the arguments are as they
  /// were before the call.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder vjp(F rule, SourceLocation where = {}) const {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::VjpForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      registrar_.add_vjp_rule(detail::make_vjp_rule(this->schema(), std::move(rule)), where);
    }
    return *this;
  }

  /// See <strata/dispatch/jvp_rule.h>.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder jvp(F rule, SourceLocation where = {}) const {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::JvpForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      registrar_.add_jvp_rule(detail::make_jvp_rule(this->schema(), std::move(rule)), where);
    }
    return *this;
  }

  /// Makes the schema's result number `index` a constant to every derivative, though it be
  /// floating. It keeps its slot in the rules: a vjp rule is given zeros for it, and the tangent
  /// that a jvp rule gives it is dropped. Throws SchemaError unless that result is new tensors.
  OpBuilder non_differentiable_result(size_t index, SourceLocation where = {}) const {
    registrar_.add_non_differentiable_result(index, where);
    return *this;
  }

  /// See <strata/dispatch/batch_rule.h>.
  OpBuilder batch(BatchRule rule, SourceLocation where = {}) const {
    registrar_.add_batch_rule(std::move(rule), where);
    return *this;
  }

  /// Only says what is wrong with `F`.
  template <class F>
    requires(!std::is_convertible_v<F, BatchRule>)
  OpBuilder batch(F /*rule*/, SourceLocation /*where*/ = {}) const {
    detail::refuse_signature<detail::mistake_unless(std::is_convertible_v<F, BatchRule>,
                                                    detail::Mistake::batch_rule)>();
    return *this;
  }

  /// See `FlopRule`.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  OpBuilder flops(F rule, SourceLocation where = {}) const {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::FlopForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      const typename detail::Traits<F>::Parameters parameters;
      registrar_.add_flop_rule(detail::make_flop_rule(this->schema(), std::move(rule), parameters),
                               where);
    }
    return *this;
  }

  /// Names the pure form of this operator, which makes it differentiable wherever that is.
  /// `functional` returns the new value of each written argument, and then this operator's other
  /// results. It takes the same arguments, but may leave out written ones and the last ones.
  OpBuilder writes_result_of(const Op& functional, SourceLocation where = {}) const {
    registrar_.add_functional_form(functional, where);
    return *this;
  }

  OpBuilder tag(Tag tag, SourceLocation where = {}) const {
    registrar_.add_tag(tag, where);
    return *this;
  }

  // NOLINTEND(modernize-use-nodiscard)

 private:
  detail::Registrar registrar_;
};

/// Owns registrations, and undoes them when it is destroyed: its operators go, and whatever it
/// overrode comes back. Calls that are running on other threads finish unharmed.
///
///     Library lib("demo");
///     auto cube = lib.define<Tensor(const Tensor&)>("cube(Tensor x) -> Tensor")
///                     .kernel(Key::cpu, cube_cpu)
///                     .shape(same_as_input)
///                     .vjp([](const Tensor& grad, const Tensor& x) { return 3 * x * x * grad; });
///     Tensor y = cube(x);
class Library {
 public:
  enum class Kind : uint8_t {
    /// Defines the namespace's operators. At most one is alive for each namespace.
    definition,
    /// Defines further operators. Any number may be alive.
    fragment,
    /// Only adds kernels and rules.
    implementation,
  };

  explicit Library(std::string_view name_space, Kind kind = Kind::definition,
                   SourceLocation where = {});
  Library(Library&&) noexcept = default;
  Library& operator=(Library&&) noexcept = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() = default;

  /// Defines an operator in this library's namespace. Throws SchemaError for a malformed schema,
  /// and DispatchError if the name and overload are taken.
  OpBuilder<Op> define(std::string_view schema, SourceLocation where = {});
  OpBuilder<Op> define(Schema schema, SourceLocation where = {});

  /// The same, giving a handle that is called with the C++ types of `Signature`.
  template <class Signature>
  OpBuilder<TypedOp<Signature>> define(std::string_view schema, SourceLocation where = {}) {
    Schema parsed = parse(schema);
    TypedOp<Signature>::check(parsed);  // First, so that a mismatch defines nothing.
    return {state_, define(std::move(parsed), where)};
  }

  /// An operator that exists, in any namespace. A name without one is looked up in this library's.
  [[nodiscard]] OpBuilder<Op> extend(std::string_view full_name);
  [[nodiscard]] OpBuilder<Op> extend(const Op& op) { return {state_, op}; }

  /// What runs at `key` for every operator, in any namespace, that has no kernel there.
  void fallback(Key key, std::function<Values(const Op&, Arguments)> kernel,
                SourceLocation where = {});

  /// Has every operator that has no kernel for `key` skip it.
  void fallthrough(Key key, SourceLocation where = {});

  /// The operators that it defined or added to, sorted by full name.
  [[nodiscard]] std::vector<Op> ops() const;

  /// Gives up ownership: what was registered lasts for the life of the process.
  void release() &&;

  /// For the layers of Strata itself: `fallback` with a kernel that is already made.
  void add_fallback(Key key, detail::KernelPtr kernel, SourceLocation where = {});

 private:
  [[nodiscard]] detail::LibraryState& state() const;
  [[nodiscard]] Schema parse(std::string_view text) const;

  std::shared_ptr<detail::LibraryState> state_;
};

namespace detail {

/// Registers the built-in operators and fallbacks. The first use of the registry calls it, and the
/// umbrella target defines it, since only that sees every layer.
void register_builtins();

}  // namespace detail

}  // namespace strata

#pragma GCC visibility pop
