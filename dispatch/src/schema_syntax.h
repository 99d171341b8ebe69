#pragma once

#include <strata/dispatch/schema.h>

#include <array>
#include <optional>
#include <string_view>

namespace strata::detail {

/// In the order of `Type::Base`.
inline constexpr std::array<std::string_view, 17> base_type_names = {
    "Tensor",    "int",      "SymInt",     "float",  "bool",    "SymBool",
    "Scalar",    "str",      "ScalarType", "Layout", "Device",  "MemoryFormat",
    "Generator", "Callable", "SymFloat",   "int[]",  "SymInt[]"};

/// The dispatcher keeps one bit for each argument.
inline constexpr size_t max_arguments = 64;

/// `value` as `type` wants it, or nothing if a call may not convert it.
std::optional<Value> convert(const Value& value, const Type& type);

/// `Schema::bind`, but keyword-only arguments may be given by position.
Values complete_arguments(const Schema& schema, Arguments leading,
                          std::span<const Keyword> keywords);

}  // namespace strata::detail
