#pragma once

#include <strata/core/half.h>
#include <strata/core/text.h>

#include <array>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)

namespace strata {

enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e5m2,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  float8_e8m0fnu,
};

inline constexpr std::array real_dtypes = {
    DType::boolean, DType::uint8,   DType::int8,     DType::int16,   DType::int32,
    DType::int64,   DType::float16, DType::bfloat16, DType::float32, DType::float64};

/// The dtypes that have arithmetic.
inline constexpr std::array all_dtypes = {DType::boolean, DType::uint8,     DType::int8,
                                          DType::int16,   DType::int32,     DType::int64,
                                          DType::float16, DType::bfloat16,  DType::float32,
                                          DType::float64, DType::complex64, DType::complex128};

/// The dtypes that only hold numbers: their tensors can be viewed, copied, converted and saved.
inline constexpr std::array storage_dtypes = {DType::float8_e4m3fn, DType::float8_e5m2,
                                              DType::float8_e4m3fnuz, DType::float8_e5m2fnuz,
                                              DType::float8_e8m0fnu};

/// What factories make, and what integers become in `x / y` or `exp(x)`.
inline constexpr DType default_dtype = DType::float32;

namespace detail {
[[noreturn]] void throw_not_real(DType dtype);
}  // namespace detail

/// Calls `f(std::type_identity<T>{})` with the C++ type that holds one element of `dtype`. Throws
/// TypeError for a complex one, so that `f` may order its numbers, and for a storage dtype.
///
///     visit_dtype(x.dtype(), [&]<class T>(std::type_identity<T>) { use(x.data<T>()); });
template <class F>
constexpr decltype(auto) visit_dtype(DType dtype, F&& f) {
  switch (dtype) {
    case DType::boolean: return f(std::type_identity<bool>{});
    case DType::uint8: return f(std::type_identity<uint8_t>{});
    case DType::int8: return f(std::type_identity<int8_t>{});
    case DType::int16: return f(std::type_identity<int16_t>{});
    case DType::int32: return f(std::type_identity<int32_t>{});
    case DType::int64: return f(std::type_identity<int64_t>{});
    case DType::float16: return f(std::type_identity<Half>{});
    case DType::bfloat16: return f(std::type_identity<BFloat16>{});
    case DType::float32: return f(std::type_identity<float>{});
    case DType::float64: break;
    default: detail::throw_not_real(dtype);
  }
  return f(std::type_identity<double>{});
}

/// The same, with `std::complex<float>` and `std::complex<double>` too.
template <class F>
constexpr decltype(auto) visit_any_dtype(DType dtype, F&& f) {
  switch (dtype) {
    case DType::complex64: return f(std::type_identity<std::complex<float>>{});
    case DType::complex128: return f(std::type_identity<std::complex<double>>{});
    default: return visit_dtype(dtype, f);
  }
}

namespace detail {

template <class T>
consteval std::optional<DType> find_dtype() {
  for (const DType dtype : all_dtypes) {
    if (visit_any_dtype(dtype,
                        []<class U>(std::type_identity<U>) { return std::is_same_v<T, U>; })) {
      return dtype;
    }
  }
  return std::nullopt;
}

}  // namespace detail

/// A C++ type that a tensor can hold, possibly const.
template <class T>
concept Element = detail::find_dtype<std::remove_const_t<T>>().has_value();

template <Element T>
inline constexpr DType dtype_of = *detail::find_dtype<std::remove_const_t<T>>();

/// The kinds of number. A cast to an earlier kind loses what the later one adds.
enum class DTypeCategory : uint8_t { storage, boolean, integer, floating, complex };

/// What there is to know of a dtype. The order of `DType`'s enumerators means nothing.
struct DTypeTraits {
  std::string_view name;
  DTypeCategory category;
  /// Bytes per element.
  int8_t size;
  bool is_signed;
  /// The bits of a magnitude that it, or each of its two parts, holds exactly.
  int8_t digits;
  /// Every finite magnitude is at most 2 to this power.
  int16_t max_exponent;
  /// What sums and intermediate results are kept in.
  DType accumulator;
};

namespace detail {
// Outside its function, which would otherwise build it on the stack in every call.
inline constexpr std::array<DTypeTraits, all_dtypes.size() + storage_dtypes.size()> dtype_table = {{
    {"bool", DTypeCategory::boolean, 1, false, 1, 1, DType::int64},
    {"uint8", DTypeCategory::integer, 1, false, 8, 8, DType::int64},
    {"int8", DTypeCategory::integer, 1, true, 7, 7, DType::int64},
    {"int16", DTypeCategory::integer, 2, true, 15, 15, DType::int64},
    {"int32", DTypeCategory::integer, 4, true, 31, 31, DType::int64},
    {"int64", DTypeCategory::integer, 8, true, 63, 63, DType::int64},
    {"float16", DTypeCategory::floating, 2, true, 11, 16, DType::float32},
    {"bfloat16", DTypeCategory::floating, 2, true, 8, 128, DType::float32},
    {"float32", DTypeCategory::floating, 4, true, 24, 128, DType::float32},
    {"float64", DTypeCategory::floating, 8, true, 53, 1024, DType::float64},
    {"complex64", DTypeCategory::complex, 8, true, 24, 128, DType::complex64},
    {"complex128", DTypeCategory::complex, 16, true, 53, 1024, DType::complex128},
    {"float8_e4m3fn", DTypeCategory::storage, 1, true, 4, 9, DType::float32},
    {"float8_e5m2", DTypeCategory::storage, 1, true, 3, 16, DType::float32},
    {"float8_e4m3fnuz", DTypeCategory::storage, 1, true, 4, 8, DType::float32},
    {"float8_e5m2fnuz", DTypeCategory::storage, 1, true, 3, 16, DType::float32},
    {"float8_e8m0fnu", DTypeCategory::storage, 1, false, 1, 127, DType::float32},
}};
}  // namespace detail

[[nodiscard]] constexpr const DTypeTraits& dtype_traits(DType dtype) {
  return detail::dtype_table[static_cast<size_t>(dtype)];
}

[[nodiscard]] constexpr int64_t element_size(DType dtype) { return dtype_traits(dtype).size; }

[[nodiscard]] constexpr bool is_floating(DType dtype) {
  return dtype_traits(dtype).category == DTypeCategory::floating;
}

[[nodiscard]] constexpr bool is_complex(DType dtype) {
  return dtype_traits(dtype).category == DTypeCategory::complex;
}

/// True for the float8 dtypes, which count as neither floating nor integer.
[[nodiscard]] constexpr bool is_storage_dtype(DType dtype) {
  return dtype_traits(dtype).category == DTypeCategory::storage;
}

/// Floating or complex: the dtypes that have gradients.
[[nodiscard]] constexpr bool is_inexact(DType dtype) {
  return dtype_traits(dtype).category >= DTypeCategory::floating;
}

/// The dtype of each part of a complex number. A real dtype stays as it is.
[[nodiscard]] constexpr DType to_real(DType dtype) {
  if (!is_complex(dtype)) {
    return dtype;
  }
  return dtype == DType::complex128 ? DType::float64 : DType::float32;
}

/// complex128 for float64 and for itself, and complex64 for any other.
[[nodiscard]] constexpr DType to_complex(DType dtype) {
  return to_real(dtype) == DType::float64 ? DType::complex128 : DType::complex64;
}

/// True for the five integer dtypes, and not for bool.
[[nodiscard]] constexpr bool is_integer(DType dtype) {
  return dtype_traits(dtype).category == DTypeCategory::integer;
}

/// float32 for the half types, int64 for integers and bool, and otherwise `dtype` itself.
[[nodiscard]] constexpr DType accumulation_dtype(DType dtype) {
  return dtype_traits(dtype).accumulator;
}

/// True for float16 and bfloat16.
[[nodiscard]] constexpr bool is_half_precision(DType dtype) {
  return is_floating(dtype) && accumulation_dtype(dtype) != dtype;
}

/// Converts one element as a cast between tensors does. Floats reach integers by truncation and
/// then wrap; NaN and values beyond int64 count as the lowest int64, where C++ leaves them
/// undefined. A complex number gives its real part, but is true if either part is.
template <Element To, Element From>
[[nodiscard]] constexpr To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_complex(dtype_of<To>) && is_complex(dtype_of<From>)) {
    return To(value);
  } else if constexpr (is_complex(dtype_of<To>)) {
    return To(convert_element<typename To::value_type>(value));
  } else if constexpr (is_complex(dtype_of<From>) && std::is_same_v<To, bool>) {
    return value != From();
  } else if constexpr (is_complex(dtype_of<From>)) {
    return convert_element<To>(value.real());
  } else if constexpr (std::is_class_v<From>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    const bool fits = value >= From{-0x1p63} && value < From{0x1p63};
    return static_cast<To>(fits ? static_cast<int64_t>(value) : INT64_MIN);
  } else {
    return static_cast<To>(value);
  }
}

/// PyTorch's name for the dtype: "bool", "int64", "float32", ...
[[nodiscard]] std::string_view to_string(DType dtype);
[[nodiscard]] std::optional<DType> parse_dtype(std::string_view name);

}  // namespace strata

template <>
struct fmt::formatter<strata::DType> : strata::detail::TextFormatter<strata::DType> {};

#pragma GCC visibility pop
