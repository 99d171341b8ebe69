// The `out` forms of pointwise operators: their names, and those that have no loop of their own.
#include "pointwise/out_forms.h"

#include <strata/kernels/copy.h>

#include <algorithm>
#include <array>
#include <utility>

#include "builtin.h"
#include "families/in_place.h"

namespace strata {
namespace {

/// The `out` overloads that ATen names otherwise than "out" and "Overload_out".
constexpr auto irregular_out_overloads =
    std::to_array<std::pair<std::string_view, std::string_view>>({
        {"aten::add.Tensor", "out"},
        {"aten::copysign.Tensor", "out"},
        {"aten::div.Tensor", "out"},
        {"aten::div.Tensor_mode", "out_mode"},
        {"aten::divide.Tensor", "out"},
        {"aten::divide.Tensor_mode", "out_mode"},
        {"aten::gelu_backward", "grad_input"},
        {"aten::hardtanh_backward", "grad_input"},
        {"aten::ldexp.Tensor", "out"},
        {"aten::leaky_relu_backward", "grad_input"},
        {"aten::max.other", "out"},
        {"aten::min.other", "out"},
        {"aten::mul.Tensor", "out"},
        {"aten::multiply.Tensor", "out"},
        {"aten::sigmoid_backward", "grad_input"},
        {"aten::silu_backward", "grad_input"},
        {"aten::softplus_backward", "grad_input"},
        {"aten::sub.Tensor", "out"},
        {"aten::subtract.Tensor", "out"},
        {"aten::tanh_backward", "grad_input"},
        {"aten::threshold_backward", "grad_input"},
        {"aten::true_divide.Tensor", "out"},
        {"aten::xlogy.Scalar_Other", "OutScalar_Other"},
        {"aten::xlogy.Scalar_Self", "OutScalar_Self"},
        {"aten::xlogy.Tensor", "OutTensor"},
    });

/// Calls `functional` and copies its result.
void define_composite_out_form(Library& lib, const Op& functional, Schema schema) {
  const auto call_and_copy = [functional](const Op& op, Arguments args) {
    const auto& out = args.back().as<Tensor>();
    // Backward may need the elements that are about to be overwritten.
    const Values inputs = map_tensors(args.first(args.size() - 1), [&](const Tensor& x) {
      return x.shares_storage(out) ? clone(x) : x;
    });
    const Tensor result = functional.call(inputs)[0].as<Tensor>();
    check_destination(out.spec(), result.spec(), op.schema().arguments.back().name);
    return Values{copy_(out, result)};
  };
  const SourceLocation where = functional.registrations()[0].location;
  const OpBuilder<Op> form = lib.define(std::move(schema), where)
                                 .composite(call_and_copy, where)
                                 .tag(Tag::pointwise, where);
  if (functional.has_tag(Tag::non_differentiable)) {
    form.tag(Tag::non_differentiable, where);
  }
}

/// Its `out` stands for the arguments that describe the result, so the schema is not derived.
void define_to_copy_out_form(Library& lib) {
  const SourceLocation where = get_op("aten::_to_copy").registrations()[0].location;
  lib.define(
         "_to_copy.out(Tensor self, *, bool non_blocking=False, MemoryFormat? memory_format=None, "
         "Tensor(a!) out) -> Tensor(a!)",
         where)
      .composite(
          [](const Tensor& self, bool non_blocking, std::optional<MemoryFormat> /*format*/,
             const Tensor& out) {
            check_destination(out.spec(), self.spec().like(out.dtype()), "out");
            return call<"aten::copy_">(out, self, non_blocking);
          },
          where)
      .tag(Tag::pointwise, where);
}

}  // namespace

Schema pointwise_out_schema(const Schema& functional) {
  const std::string name = functional.full_name();
  std::string overload = functional.overload.empty() ? "out" : functional.overload + "_out";
  for (const auto& [irregular, spelling] : irregular_out_overloads) {
    if (irregular == name) {
      overload = spelling;
    }
  }
  Schema schema = out_schema(functional, overload);
  if (overload == "grad_input") {
    schema.arguments.back().name = overload;
  }
  return schema;
}

void define_pointwise_out_forms(Builtins& libs) {
  define_to_copy_out_form(libs.aten);
  for (Library* const lib : {&libs.aten, &libs.strata}) {
    for (const Op& op : lib->ops()) {
      if (!op.has_tag(Tag::pointwise) || op.schema().is_mutating()) {
        continue;
      }
      if (Schema schema = pointwise_out_schema(op.schema()); !find_op(schema.full_name())) {
        define_composite_out_form(*lib, op, std::move(schema));
      }
    }
  }
}

}  // namespace strata
