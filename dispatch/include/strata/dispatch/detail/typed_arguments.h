#pragma once

#include <strata/dispatch/detail/table.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#pragma GCC visibility push(default)

// What a typed call does with its arguments: reads their keys, counts writes to them, boxes them.
namespace strata::detail {

/// What the dispatcher needs to know of a call's arguments.
struct ArgumentScan {
  template <class T>
  [[gnu::always_inline]] void add(const T& argument, size_t index) {
    if constexpr (std::is_same_v<T, Tensor>) {
      if (argument.defined()) [[likely]] {
        keys |= argument.keys();
      } else {
        undefined |= uint64_t{1} << index;
      }
    } else if constexpr (std::is_same_v<T, Device>) {
      keys |= argument.key();
    } else if constexpr (is_instance<T, std::optional>) {
      if (argument) {
        add(*argument, index);
      }
    } else if constexpr (is_any_of<T, std::vector<Tensor>, std::span<const Tensor>>) {
      for (const Tensor& tensor : argument) {
        add(tensor, index);
      }
    }
  }

  KeySet keys;
  /// Bit i is set if argument i is, or holds, an undefined tensor.
  uint64_t undefined = 0;
};

/// Adds the keys of a usual argument. False for one that needs a closer look: a tensor that is
/// undefined or in a module's slot, or a list.
template <class T>
[[gnu::always_inline]] inline bool add_usual_keys(KeySet& keys, const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    if (!argument.is_plain()) [[unlikely]] {
      return false;
    }
    keys |= argument.keys();
  } else if constexpr (std::is_same_v<T, Device>) {
    keys |= argument.key();
  } else if constexpr (is_instance<T, std::optional>) {
    return !argument || add_usual_keys(keys, *argument);
  }
  return !is_any_of<T, std::vector<Tensor>, std::span<const Tensor>>;
}

/// Where the results of a call go: its `Device` argument, else the highest device among its
/// tensors.
[[nodiscard]] Device device_of_call(Arguments args);

/// Raises the version of each tensor in an argument that `op` has written.
void note_write(const OpRecord& op, const Value& argument);

/// The same for each argument that the schema declares written.
template <class... Args>
[[gnu::flatten]] void note_writes(const OpRecord& op, const Args&... args) {
  [[maybe_unused]] uint64_t written = op.written;
  [[maybe_unused]] const auto note = [&]<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      if ((written & 1) != 0 && argument.defined()) {
        argument.storage().note_write(op.full_name.c_str());
      }
    } else if constexpr (cpp_type<T>()->base == Type::Base::tensor) {
      if ((written & 1) != 0) {
        note_write(op, Value::borrow(argument));
      }
    }
    written >>= 1;
  };
  (note(args), ...);
}

/// For a handler: raises the versions of the arguments that the kernel may have written to before
/// it threw the current exception.
void note_interrupted_writes(const OpRecord& op, Arguments args);

/// What a kernel is given for an argument. A module's slot is looked up once, and on this thread.
template <class T>
const T& resolved(const T& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return argument.resolved();
  } else {
    return argument;  // NOLINT(bugprone-return-const-ref-from-parameter)
  }
}

/// Shows a call that has been made beneath `key` to the kernel there. See `Kernel::observe`.
void observe_call(const Op& op, const Table& table, Key key, Arguments args, Tensor& result);

/// Whether the first of these is a tensor, and no other holds one.
template <class... Args>
inline constexpr bool has_one_tensor = false;
template <class... Rest>
inline constexpr bool has_one_tensor<Tensor, Rest...> =
    ((cpp_type<Rest>()->base != Type::Base::tensor) && ...);

template <class... Rest>
const Tensor& first_of(const Tensor& first, const Rest&... /*rest*/) {
  return first;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

template <class... Args>
std::array<Value, sizeof...(Args)> borrow_all(const Args&... args) {
  return {Value::borrow(args)...};
}

/// Gives `Handle` a call for each shorter list of arguments, which leaves the rest to the schema's
/// defaults. They are not templates, so that braces and conversions work as in a full call.
template <class Handle, class R, class Given, class... Rest>
struct ShortCalls {  // NOLINT(bugprone-crtp-constructor-accessibility): it holds nothing.
  void operator()(ShortCalls, ShortCalls) const = delete;
};

template <class Handle, class R, class... Given, class Next, class... Rest>
struct ShortCalls<Handle, R, TypeList<Given...>, Next, Rest...>
    : ShortCalls<Handle, R, TypeList<Given..., Next>, Rest...> {
  using ShortCalls<Handle, R, TypeList<Given..., Next>, Rest...>::operator();
  R operator()(const Given&... args) const {
    return unbox_results<R>(static_cast<const Handle&>(*this).call(borrow_all(args...)));
  }
};

}  // namespace strata::detail

#pragma GCC visibility pop
