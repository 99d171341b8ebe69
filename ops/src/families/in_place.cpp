#include "families/in_place.h"

#include <strata/core/promotion.h>

#include <bit>

namespace strata {
namespace {

AliasInfo written_alias() { return {.before = {"a"}, .after = {}, .is_write = true}; }

}  // namespace

Schema in_place_schema(const Schema& functional) {
  Schema schema = functional;
  schema.name += '_';
  schema.arguments.at(0).alias = schema.results.at(0).alias = written_alias();
  return schema;
}

Schema out_schema(const Schema& functional, std::string_view overload) {
  Schema schema = functional;
  schema.overload = overload;
  Parameter& out = schema.arguments.emplace_back();
  out.name = "out";
  out.is_keyword_only = true;
  out.alias = schema.results.at(0).alias = written_alias();
  return schema;
}

void check_writable(const TensorSpec& destination, std::string_view name) {
  for (int64_t d = 0; d < destination.dim(); ++d) {
    if (is_known(destination.strides[d] == 0) && guard_or_false(destination.shape[d] > 1) &&
        !guard_or_false(destination.numel() == 0)) {
      throw ShapeError(
          "argument '{}' is {}, whose elements along dim {} share one address, so it cannot be "
          "written; clone() it first",
          name, destination, d);
    }
  }
}

void check_destination(const TensorSpec& destination, const TensorSpec& result,
                       std::string_view name) {
  if (!expect_equal(destination.shape, result.shape)) {
    throw ShapeError("the result has shape {}, but argument '{}', which takes it, has shape {}",
                     result.shape, name, destination.shape);
  }
  if (!can_cast(result.dtype, destination.dtype)) {
    throw TypeError("the result is {}, which cannot be written into argument '{}' of dtype {}",
                    result.dtype, name, destination.dtype);
  }
  check_writable(destination, name);
}

void check_real_result(DType operands, const TensorSpec& destination, DType result,
                       std::string_view name) {
  if (is_complex(operands) && is_floating(result) && is_complex(destination.dtype)) {
    throw TypeError("argument '{}' is complex, but the result that it is to take is {}", name,
                    result);
  }
}

OpBuilder<Op> define_written_form(Library& lib, Schema schema, const Op& functional,
                                  SourceLocation where) {
  const auto rule = [functional](ShapeContext& context, Arguments args) {
    const Op& op = context.op();
    const auto written = static_cast<size_t>(std::countr_zero(op.record().written));
    ResultSpecs specs =
        functional.result_specs(context, args.first(functional.schema().arguments.size()));
    const TensorSpec& destination = args[written].as<Tensor>().spec();
    const TensorSpec& result = std::get<TensorSpec>(specs[0]);
    const std::string& name = op.schema().arguments[written].name;
    if (args[0].is_tensor()) {
      check_real_result(args[0].as<Tensor>().dtype(), destination, result.dtype, name);
    }
    check_destination(destination, result, name);
    specs[0] = destination;
    return specs;
  };
  return lib.define(std::move(schema), where)
      .writes_result_of(functional, where)
      .shape(rule, where);
}

}  // namespace strata
