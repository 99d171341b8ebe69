#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>
#include <strata/core/tree.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

class Callable;
using CallablePtr = std::shared_ptr<const Callable>;

/// Any argument or result of an operator: the boxed form in which modes and fallbacks see calls.
///
/// The values that a typed call hands to a mode refer to the caller's own arguments, so boxing
/// allocates nothing. A copy always owns its contents and may be kept.
class Value {
 public:
  enum class Kind : uint8_t {
    none,
    boolean,
    integer,
    floating,
    complex,
    dtype,
    device,
    layout,
    memory_format,
    tensor,
    // The rest are held by pointer, in the order of `Objects`.
    string,
    generator,
    callable,
    int_list,
    sym_int_list,
    float_list,
    bool_list,
    tensor_list,
    string_list,
    scalar_list,
    int_lists,
    sym_int_lists,
  };

  using Objects = std::tuple<std::string, Generator, CallablePtr, Dims, Shape, std::vector<double>,
                             std::vector<bool>, std::vector<Tensor>, std::vector<std::string>,
                             std::vector<Scalar>, std::vector<Dims>, std::vector<Shape>>;

  /// The kind of a type in `Objects`, otherwise `none`.
  template <class T>
  static constexpr Kind object_kind = []<class... All>(const std::tuple<All...>*) {
    int kind = static_cast<int>(Kind::string);
    const bool found = ((std::is_same_v<T, All> || (++kind, false)) || ...);
    return found ? static_cast<Kind>(kind) : Kind::none;
  }(static_cast<const Objects*>(nullptr));

  // NOLINTBEGIN(google-explicit-constructor): an argument list is written as its plain values.
  Value() noexcept : plain_{.object = nullptr} {}
  Value(std::nullopt_t /*none*/) noexcept : Value() {}
  /// An undefined tensor is `none`.
  Value(Tensor tensor) noexcept : Value() {
    if (tensor.defined()) {
      new (&tensor_) Tensor(std::move(tensor));
      kind_ = Kind::tensor;
    }
  }
  template <std::convertible_to<Scalar> T>
  Value(const T& number) noexcept : plain_{.scalar = number}, kind_(kind_of(number)) {}
  Value(DType dtype) noexcept : plain_{.dtype = dtype}, kind_(Kind::dtype) {}
  Value(Device device) noexcept : plain_{.device = device}, kind_(Kind::device) {}
  Value(Layout layout) noexcept : plain_{.layout = layout}, kind_(Kind::layout) {}
  Value(MemoryFormat format) noexcept : plain_{.format = format}, kind_(Kind::memory_format) {}
  template <class T>
    requires(object_kind<T> != Kind::none)
  Value(T object) : plain_{.object = new T(std::move(object))}, kind_(object_kind<T>) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(const std::vector<int64_t>& integers);
  template <std::same_as<std::vector<int64_t>> Row>
  Value(const std::vector<Row>& rows) : Value(std::vector<Dims>(rows.begin(), rows.end())) {}
  template <class T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}
  // NOLINTEND(google-explicit-constructor)

  Value(const Value& other) { copy_from(other); }
  Value(Value&& other) noexcept { take(other); }
  Value& operator=(Value other) noexcept {
    reset();
    take(other);
    return *this;
  }
  ~Value() { reset(); }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_none() const { return kind_ == Kind::none; }
  [[nodiscard]] bool is_tensor() const { return kind_ == Kind::tensor; }
  [[nodiscard]] bool is_number() const { return kind_ >= Kind::boolean && kind_ <= Kind::complex; }

  /// The contents as any type that a signature may use, by reference where that is how they are
  /// held. `none` gives an undefined `Tensor` or an empty optional. Throws TypeError for another
  /// kind.
  template <class T>
  [[nodiscard]] decltype(auto) as() const;

  /// `as<Tensor>()` without the copy.
  [[nodiscard]] Tensor take_tensor() && {
    if (kind_ == Kind::tensor && !borrowed_) {
      kind_ = Kind::none;
      return std::move(tensor_);
    }
    return copy_tensor();
  }

  /// The tensor, or those of a list (where some may be undefined), or none.
  [[nodiscard]] std::span<const Tensor> tensors() const {
    if (kind_ == Kind::tensor) {
      return {&tensor_, 1};
    }
    return kind_ == Kind::tensor_list ? object<std::vector<Tensor>>() : std::span<const Tensor>();
  }

  /// A value that refers to `argument` rather than copying it. Keep it const, and let it die first.
  template <class T>
  [[nodiscard]] static Value borrow(const T& argument) {
    if constexpr (detail::is_instance<T, std::optional>) {
      return argument ? borrow(*argument) : Value();
    } else if constexpr (std::is_same_v<T, Tensor> || object_kind<T> != Kind::none) {
      return Value(Borrowed{}, argument);
    } else {
      return Value(argument);
    }
  }

 private:
  struct Borrowed {};

  union Plain {
    const void* object;
    Scalar scalar;
    DType dtype;
    Device device;
    Layout layout;
    MemoryFormat format;
  };

  // The handle takes no reference, and `reset` never destroys it.
  Value(Borrowed /*tag*/, const Tensor& tensor) noexcept
      : tensor_(detail::Ref<detail::TensorImpl>::adopt(tensor.impl_or_null())),
        kind_(tensor_.is_plain() ? Kind::tensor : Kind::none),
        borrowed_(true) {}

  template <class T>
  Value(Borrowed /*tag*/, const T& object) noexcept
      : plain_{.object = &object}, kind_(object_kind<T>), borrowed_(true) {}

  static Kind kind_of(const Scalar& number) {
    static_assert(static_cast<int>(Kind::complex) - static_cast<int>(Kind::boolean) ==
                  static_cast<int>(Scalar::Kind::complex));
    return static_cast<Kind>(static_cast<int>(Kind::boolean) + static_cast<int>(number.kind()));
  }

  template <class T>
  [[nodiscard]] const T& object() const {
    return *static_cast<const T*>(plain_.object);
  }

  void require(Kind kind) const {
    if (kind_ != kind) [[unlikely]] {
      throw_not(kind);
    }
  }

  [[nodiscard]] const Scalar& number() const {
    if (!is_number()) {
      require(Kind::floating);
    }
    return plain_.scalar;
  }

  [[nodiscard]] Dims integers() const {
    return kind_ == Kind::sym_int_list ? guard(object<Shape>())
                                       : (require(Kind::int_list), Dims(object<Dims>()));
  }

  /// Defined for `Dims`, `Shape` and `std::vector<int64_t>`.
  template <class Row>
  [[nodiscard]] std::vector<Row> rows() const;

  void copy_from(const Value& other) {
    if (other.kind_ == Kind::tensor) {
      new (&tensor_) Tensor(other.tensor_);
    } else if (other.kind_ > Kind::tensor) {
      new (&plain_) Plain{.object = other.copy_object()};
    } else if (other.kind_ != Kind::none) {
      new (&plain_) Plain(other.plain_);
    }
    kind_ = other.kind_;
  }

  void take(Value& other) noexcept {
    if (other.kind_ == Kind::tensor) {
      new (&tensor_) Tensor(std::move(other.tensor_));
    } else if (other.kind_ != Kind::none) {
      new (&plain_) Plain(other.plain_);
    }
    kind_ = std::exchange(other.kind_, Kind::none);
    borrowed_ = other.borrowed_;
  }

  void reset() noexcept {
    if (kind_ < Kind::tensor || borrowed_) {
      return;
    }
    if (kind_ == Kind::tensor) {
      tensor_.~Tensor();
    } else {
      delete_object();
    }
  }

  [[nodiscard]] Tensor copy_tensor() const;
  [[nodiscard]] const void* copy_object() const;
  void delete_object() const noexcept;
  [[noreturn]] void throw_not(Kind wanted) const;
  static const Tensor undefined_tensor;

  union {
    Plain plain_;
    Tensor tensor_;
  };
  Kind kind_ = Kind::none;
  bool borrowed_ = false;
};

/// The arguments of a call: one for each in the schema, in its order.
using Arguments = std::span<const Value>;

/// The results of a call, one for each in the schema; also a list of arguments being built.
using Values = SmallVector<Value, 6>;

template <class T>
decltype(auto) Value::as() const {
  if constexpr (detail::is_instance<T, std::optional>) {
    return is_none() ? T() : T(as<typename T::value_type>());
  } else if constexpr (std::is_same_v<T, Tensor>) {
    if (!is_none()) {
      require(Kind::tensor);
    }
    return is_none() ? undefined_tensor : tensor_;
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return number();
  } else if constexpr (std::is_same_v<T, double> || detail::is_instance<T, std::complex>) {
    return number().to<T>();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return require(Kind::integer), plain_.scalar.to<int64_t>();
  } else if constexpr (std::is_same_v<T, SymInt>) {
    return require(Kind::integer), plain_.scalar.to_sym_int();
  } else if constexpr (std::is_same_v<T, bool>) {
    return require(Kind::boolean), plain_.scalar.to<bool>();
  } else if constexpr (std::is_same_v<T, SymBool>) {
    return require(Kind::boolean), plain_.scalar.to_sym_bool();
  } else if constexpr (std::is_same_v<T, DType>) {
    return require(Kind::dtype), T{plain_.dtype};
  } else if constexpr (std::is_same_v<T, Device>) {
    return require(Kind::device), T{plain_.device};
  } else if constexpr (std::is_same_v<T, Layout>) {
    return require(Kind::layout), T{plain_.layout};
  } else if constexpr (std::is_same_v<T, MemoryFormat>) {
    return require(Kind::memory_format), T{plain_.format};
  } else if constexpr (std::is_same_v<T, Dims>) {
    return integers();
  } else if constexpr (std::is_same_v<T, Shape>) {
    return kind_ == Kind::int_list ? Shape(object<Dims>())
                                   : (require(Kind::sym_int_list), Shape(object<Shape>()));
  } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
    const Dims list = integers();
    return T(list.begin(), list.end());
  } else if constexpr (std::is_same_v<T, std::vector<Dims>> ||
                       std::is_same_v<T, std::vector<Shape>> ||
                       std::is_same_v<T, std::vector<std::vector<int64_t>>>) {
    return rows<typename T::value_type>();
  } else {
    static_assert(object_kind<T> != Kind::none, "no schema type corresponds to this C++ type");
    return require(object_kind<T>), object<T>();
  }
}

/// Calls `visit` on every defined tensor among `values`, those in lists included.
template <class Visit>
void for_each_tensor(Arguments values, const Visit& visit) {
  for (const Value& value : values) {
    for (const Tensor& tensor : value.tensors()) {
      if (tensor.defined()) {
        visit(tensor);
      }
    }
  }
}

/// A copy of `value` with each defined tensor replaced by `f(tensor)`.
template <class F>
[[nodiscard]] Value map_tensors(const Value& value, const F& f) {
  if (value.kind() == Value::Kind::tensor_list) {
    return tree_map(f, value.as<std::vector<Tensor>>());
  }
  return value.is_tensor() ? Value(f(value.as<Tensor>())) : value;
}

template <class F>
[[nodiscard]] Values map_tensors(Arguments values, const F& f) {
  Values mapped;
  for (const Value& value : values) {
    mapped.push_back(map_tensors(value, f));
  }
  return mapped;
}

namespace detail {

/// The number that `value` is, or those of its list or lists, in order. Symbolic ones stay so.
[[nodiscard]] std::vector<Scalar> numbers_in(const Value& value);

}  // namespace detail

/// The schema's word for the kind: "Tensor", "int[]".
[[nodiscard]] std::string_view to_string(Value::Kind kind);

/// One line, in which a tensor stands as its dtype and shape.
[[nodiscard]] std::string to_string(const Value& value);

}  // namespace strata

template <>
struct fmt::formatter<strata::Value> : strata::detail::TextFormatter<strata::Value> {};
template <>
struct fmt::formatter<strata::Value::Kind> : strata::detail::TextFormatter<strata::Value::Kind> {};

#pragma GCC visibility pop
