#pragma once

#include <strata/export/program.h>
#include <strata/io/detail/elements.h>

#include <array>
#include <string>
#include <string_view>

#include "json.h"

// The format's words and numbers for Strata's things, in both directions. Keys that start with
// "strata_" hold what PyTorch has no place for; it ignores them.
namespace strata::pt2 {

inline constexpr int64_t schema_major = 8;

[[nodiscard]] bool is_unsigned_code(const Json& code);
[[nodiscard]] detail::StoredType read_stored_type(const Json& code);
/// The dtype that it loads as.
[[nodiscard]] DType read_dtype(const Json& code);
[[nodiscard]] Json write_dtype(DType dtype);

/// Throws unless the layout is the strided one.
void check_layout(const Json& code);

/// An argument that names no value of a graph. Any device is taken for the CPU.
[[nodiscard]] Value read_literal(const Json& argument);
[[nodiscard]] Json write_literal(const Value& value);

/// "as_sym_int", for an integer.
[[nodiscard]] std::string number_tag(Scalar::Kind kind);
[[nodiscard]] std::optional<Scalar::Kind> number_kind(std::string_view tag);
/// A graph's table of the numbers of this kind: "sym_int_values".
[[nodiscard]] std::string number_table(Scalar::Kind kind);
/// That of a tensor which holds such a number exactly.
[[nodiscard]] DType dtype_for(Scalar::Kind kind);

/// The name in an argument that stands for one tensor or one symbolic number. Otherwise null.
[[nodiscard]] const std::string* name_in(const Json& argument);

/// "torch.ops.aten.add.Tensor" gives "aten::add.Tensor". Any other target stays as it is.
[[nodiscard]] std::string operator_name(const std::string& target);
[[nodiscard]] std::string target_for(std::string_view operator_name);

/// How a signature writes one kind of input or output, and the key of its path or target.
template <class Kind>
struct SpecForm {
  Kind kind;
  const char* tag;
  const char* key;
};

inline constexpr std::array<SpecForm<InputSpec::Kind>, 5> input_forms{{
    {InputSpec::Kind::parameter, "parameter", "parameter_name"},
    {InputSpec::Kind::buffer, "buffer", "buffer_name"},
    {InputSpec::Kind::constant, "tensor_constant", "tensor_constant_name"},
    {InputSpec::Kind::user, "user_input", nullptr},
    {InputSpec::Kind::user, "constant_input", nullptr},
}};

inline constexpr std::array<SpecForm<OutputSpec::Kind>, 7> output_forms{{
    {OutputSpec::Kind::parameter_mutation, "parameter_mutation", "parameter_name"},
    {OutputSpec::Kind::buffer_mutation, "buffer_mutation", "buffer_name"},
    {OutputSpec::Kind::input_mutation, "user_input_mutation", "user_input_name"},
    {OutputSpec::Kind::user, "user_output", nullptr},
    {OutputSpec::Kind::loss, "loss_output", nullptr},
    {OutputSpec::Kind::parameter_gradient, "gradient_to_parameter", "parameter_name"},
    {OutputSpec::Kind::input_gradient, "gradient_to_user_input", "user_input_name"},
}};

}  // namespace strata::pt2
