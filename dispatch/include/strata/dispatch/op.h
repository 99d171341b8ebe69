#pragma once

#include <strata/core/log.h>
#include <strata/core/source_location.h>
#include <strata/dispatch/detail/mistakes.h>
#include <strata/dispatch/detail/table.h>
#include <strata/dispatch/detail/typed_arguments.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

/// A call has nowhere to go, or a registration or a scope breaks the dispatcher's rules.
class DispatchError : public Error {
 public:
  using Error::Error;
};

template <class Signature>
class TypedOp;

/// One line of an operator's record, for people to read.
struct Registration {
  /// A rule ("shape", "vjp", "jvp", "batch", "flops", "functional"), a key's name, or "definition".
  std::string subject;
  /// For a key: "kernel", "default kernel", "fallback" or "fallthrough". For "functional", the
  /// operator's name.
  std::string detail;
  /// Set for a kernel.
  std::optional<Key> key;
  SourceLocation location;
};

/// A handle on one overload of an operator. It is one word, and stays safe to use after the
/// definition is gone: calls then throw DispatchError. It stands for a schema, so it works again if
/// that very schema is defined anew.
class Op {
 public:
  explicit Op(const detail::OpRecord& record) : record_(&record) {}

  /// "aten::add"
  [[nodiscard]] const std::string& name() const { return schema().name; }
  /// "aten::add.Tensor"
  [[nodiscard]] const std::string& full_name() const { return record_->full_name; }
  [[nodiscard]] const Schema& schema() const { return record_->schema; }

  [[nodiscard]] bool is_defined() const { return detail::TableGuard().load(*record_).is_defined; }
  [[nodiscard]] bool has_tag(Tag tag) const {
    return detail::TableGuard().load(*record_).has_tag(tag);
  }
  [[nodiscard]] std::vector<Tag> tags() const;

  /// Whether it has a kernel of its own for `key`, as opposed to the key's fallback.
  [[nodiscard]] bool has_kernel(Key key) const {
    const detail::TableGuard guard;
    const detail::Table& table = guard.load(*record_);
    return table.own.has(key) && !table.kernel(key)->falls_through;
  }
  [[nodiscard]] bool is_composite() const { return has_kernel(Key::composite); }
  [[nodiscard]] bool has_shape_rule() const {
    return detail::TableGuard().load(*record_).shape != nullptr;
  }

  /// For an operator that writes, such as an in-place or `out=` form, the pure operator whose
  /// results it writes. See `OpBuilder::writes_result_of`.
  [[nodiscard]] std::optional<Op> functional_form() const;
  /// Those of a call's arguments that its functional form takes.
  [[nodiscard]] Values functional_arguments(Arguments args) const;

  /// The definition, the rules, and what runs at each key from the highest down.
  [[nodiscard]] std::vector<Registration> registrations() const;

  /// Calls with arguments in schema order, keyword-only ones included. Trailing defaults may be
  /// left out, and values are converted as by `Schema::bind`.
  // NOLINTBEGIN(modernize-use-nodiscard): a call may be made for its effect.
  Values call(Arguments args) const { return call_within(KeySet::all(), args); }
  Values call(std::initializer_list<Value> args) const {
    return call(Arguments(args.begin(), args.size()));
  }

  /// Calls, but lets this one call skip `key` and all above it. A kernel or mode needs this only
  /// after making its key visible again: otherwise a plain call already goes on beneath it.
  Values redispatch(Key key, Arguments args) const { return call_within(KeySet::below(key), args); }

  /// Calls a composite's decomposition, whatever kernels it has: for a kernel that leaves some
  /// calls to it. Throws DispatchError for a primitive.
  Values decompose(Arguments args) const;
  // NOLINTEND(modernize-use-nodiscard)

  /// Runs the shape rule. Throws DispatchError if there is none.
  [[nodiscard]] ResultSpecs result_specs(ShapeContext& context, Arguments args) const;

  /// Runs the flop rule, if there is one.
  [[nodiscard]] std::optional<SymInt> flops(Arguments args) const;

  /// A handle that takes and returns plain C++ values. Throws SchemaError if `Signature` disagrees
  /// with the schema.
  template <class Signature>
  [[nodiscard]] TypedOp<Signature> typed() const {
    return TypedOp<Signature>(*this);
  }

  [[nodiscard]] const detail::OpRecord& record() const { return *record_; }
  friend bool operator==(const Op&, const Op&) = default;

 private:
  [[nodiscard]] Values call_within(KeySet allowed, Arguments args) const;

  const detail::OpRecord* record_;
};

/// By full name: "aten::add.Tensor", or "aten::mm" (also "aten::mm.default") with no overload name.
[[nodiscard]] std::optional<Op> find_op(std::string_view full_name);

/// `find_op`, but throws DispatchError, listing the overloads if the name has some.
[[nodiscard]] Op get_op(std::string_view full_name);

/// Every defined operator, sorted by full name.
[[nodiscard]] std::vector<Op> all_ops();

[[nodiscard]] inline const std::string& to_string(const Op& op) { return op.full_name(); }

/// An operator called with plain C++ values. The call stays unboxed and takes no lock unless it
/// meets a mode or a boxed kernel.
///
/// The signature, or a call, may leave out the last arguments if the schema has defaults for them.
/// Such a call is boxed. One that leaves out an argument with no default throws TypeError.
template <class R, class... P>
class TypedOp<R(P...)>
    : public Op,
      public detail::ShortCalls<TypedOp<R(P...)>, R, detail::TypeList<>, detail::Plain<P>...> {
 public:
  /// What the handle is taken for where a function is wanted, as by `kernel` or `composite`.
  using FullCall = R(const detail::Plain<P>&...);

  explicit TypedOp(const Op& op) : Op(op) { check(schema()); }

  /// Throws SchemaError if the signature disagrees with `schema`.
  static void check(const Schema& schema) {
    detail::check_call_arguments(schema, detail::cpp_types<P...>, "the C++ signature");
    detail::check_results(schema, detail::result_types<R>(), "the C++ signature");
  }

  using detail::ShortCalls<TypedOp, R, detail::TypeList<>, detail::Plain<P>...>::operator();
  R operator()(const detail::Plain<P>&... args) const {
    KeySet keys;
    if ((detail::add_usual_keys(keys, args) && ...)) [[likely]] {
      return enter(keys, args...);
    }
    return scan_and_enter(detail::resolved(args)...);
  }

 private:
  static constexpr const void* signature = &detail::signature_tag<R, detail::Plain<P>...>;

  // NOLINTBEGIN(modernize-use-nodiscard): R may be void.
  [[gnu::noinline]] R scan_and_enter(const detail::Plain<P>&... args) const {
    detail::ArgumentScan scan;
    [[maybe_unused]] size_t index = 0;
    (scan.add(args, index++), ...);
    return (scan.undefined & record().required_tensors) == 0 ? enter(scan.keys, args...)
                                                             : call_boxed(args...);
  }

  /// Whether a call with these keys goes straight to a CPU kernel of this signature.
  [[gnu::always_inline]] static bool is_direct(const detail::Table& table, KeySet keys) {
    return ((keys - Key::cpu) | (detail::thread_state.keys.modes & Key::cpu)).empty() &&
           table.cpu_signature == signature && !logs(LogLevel::trace);
  }

  [[gnu::noinline]] R enter(KeySet argument_keys, const detail::Plain<P>&... args) const {
    const detail::TableGuard guard;
    const detail::Table& table = guard.load(record());
    const KeySet keys = detail::keys_of_call(table, argument_keys);
    if (is_direct(table, keys)) [[likely]] {
      const detail::RestoreKeys restore;
      detail::hide_from(Key::cpu);
      if (record().written == 0) [[likely]] {
        return run(*table.kernel(Key::cpu), args...);
      }
      return run_writing(*table.kernel(Key::cpu), args...);
    }
    if constexpr (std::is_same_v<R, Tensor> && detail::has_one_tensor<detail::Plain<P>...>) {
      if (table.observe_view != nullptr && !argument_keys.has(Key::autograd) &&
          is_direct(table, keys - Key::autograd) &&
          !detail::thread_state.keys.modes.has(Key::autograd)) {
        return make_view(table, args...);
      }
    }
    return enter_above(argument_keys, args...);
  }

  /// A view that needs no gradient yet goes straight to its kernel, and is then given its base.
  [[gnu::always_inline]] Tensor make_view(const detail::Table& table,
                                          const detail::Plain<P>&... args) const {
    const detail::RestoreKeys restore;
    detail::hide_from(Key::cpu);
    Tensor view = run(*table.kernel(Key::cpu), args...);
    table.observe_view(table, detail::first_of(args...).impl(), view);
    return view;
  }

  [[gnu::noinline]] R enter_above(KeySet argument_keys, const detail::Plain<P>&... args) const {
    const detail::Table& table = *record().table.load();  // `enter` holds the guard.
    const KeySet keys = detail::keys_of_call(table, argument_keys);
    const Key key = keys.highest();
    const detail::Kernel* const kernel = table.kernel(key);
    // Modes, devices, errors and the trace log are all the business of the boxed path.
    if (kernel == nullptr || logs(LogLevel::trace) ||
        (detail::thread_state.keys.modes | transform_keys | backend_keys).has(key)) {
      return call_boxed(args...);
    }
    // So is telling a trace what the parts of a composite stand for.
    if (detail::thread_state.keys.modes.has(Key::proxy) &&
        (record().written != 0 || key == Key::composite)) [[unlikely]] {
      return call_boxed(args...);
    }
    const detail::RestoreKeys restore;
    if (kernel->signature == signature) {
      if (key != Key::composite) {
        detail::hide_from(key);
      }
      return run(*kernel, args...);
    }
    if constexpr (std::is_same_v<R, Tensor>) {
      // Rules need every argument, and the boxed path fills in the defaults.
      if (kernel->observe != nullptr && record().written == 0 &&
          record().argument_kinds.size() == sizeof...(P)) {
        return call_observed(table, keys, argument_keys, args...);
      }
    }
    return call_boxed(args...);
  }

  [[gnu::always_inline]] Tensor call_observed(const detail::Table& table, KeySet keys,
                                              KeySet argument_keys,
                                              const detail::Plain<P>&... args) const {
    const Key key = keys.highest();
    const detail::ThreadKeys outer = detail::thread_state.keys;
    const bool is_last = is_direct(table, keys - key);
    detail::hide_from(is_last ? Key::cpu : key);
    Tensor result = is_last ? run(*table.kernel(Key::cpu), args...) : enter(argument_keys, args...);
    detail::thread_state.keys = outer;
    detail::hide_from(key);
    detail::observe_call(*this, table, key, detail::borrow_all(args...), result);
    return result;
  }

  [[gnu::always_inline]] R run(const detail::Kernel& kernel,
                               const detail::Plain<P>&... args) const {
    using Entry = R (*)(const detail::Kernel&, const Op&, const detail::Plain<P>&...);
    try {
      return reinterpret_cast<Entry>(kernel.typed_entry)(kernel, *this, args...);
    } catch (Error& error) {
      error.attribute_to(full_name());
      throw;
    }
  }

  R run_writing(const detail::Kernel& kernel, const detail::Plain<P>&... args) const {
    try {
      if constexpr (std::is_void_v<R>) {
        run(kernel, args...);
        detail::note_writes(record(), args...);
      } else {
        R result = run(kernel, args...);
        detail::note_writes(record(), args...);
        return result;
      }
    } catch (...) {
      detail::note_interrupted_writes(record(), detail::borrow_all(args...));
      throw;
    }
  }

  [[gnu::noinline]] R call_boxed(const detail::Plain<P>&... args) const {
    return detail::unbox_results<R>(call(detail::borrow_all(args...)));
  }
  // NOLINTEND(modernize-use-nodiscard)
};

namespace detail {

/// Stands for a handle that has been refused.
template <class R>
struct RefusedHandle : Op, RefusedFunction<R> {
  explicit RefusedHandle(const Op& op) : Op(op) {}
};

}  // namespace detail

/// A signature with a mistake in it, which this only reports.
template <class R, class... P>
  requires(detail::handle_mistake<R, P...>() != detail::Mistake::none)
class TypedOp<R(P...)> : public detail::RefusedHandle<R> {
 public:
  explicit TypedOp(const Op& op) : detail::RefusedHandle<R>(op) { check(op.schema()); }

  static constexpr void check(const Schema& /*schema*/) {
    detail::refuse_signature<detail::handle_mistake<R, P...>()>();
  }
};

}  // namespace strata

template <>
struct fmt::formatter<strata::Op> : strata::detail::TextFormatter<strata::Op> {};

#pragma GCC visibility pop
