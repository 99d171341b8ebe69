#include "families/derived.h"

#include <strata/core/promotion.h>
#include <strata/kernels/copy.h>

#include <algorithm>

#include "families/in_place.h"

namespace strata {
namespace {

Op aten_op(std::string_view name) { return get_op(fmt::format("aten::{}", name)); }

/// Copies the tags that describe results, which hold for composites as for primitives.
void share_tags(const OpBuilder<Op>& derived, const Op& original, SourceLocation where) {
  for (const Tag tag : {Tag::pointwise, Tag::reduction, Tag::random, Tag::data_dependent,
                        Tag::non_differentiable, Tag::effectful}) {
    if (original.has_tag(tag)) {
      derived.tag(tag, where);
    }
  }
}

void forward(const OpBuilder<Op>& derived, const Op& original, SourceLocation where) {
  derived.composite([original](const Op& /*op*/, Arguments args) { return original.call(args); },
                    where);
  share_tags(derived, original, where);
}

/// A cast could hide what the result's own dtype has already lost, or wrap an index.
void check_output(const TensorSpec& output, const TensorSpec& result, std::string_view name) {
  check_destination(output, result, name);
  if (output.dtype != result.dtype) {
    throw TypeError("argument '{}' has dtype {}, but must have that of the result, {}", name,
                    output.dtype, result.dtype);
  }
}

Values copy_results_out(const Op& functional, const Op& op, Arguments args) {
  const size_t inputs = functional.schema().arguments.size();
  const Arguments outputs = args.subspan(inputs);
  // Backward may need the elements that are about to be overwritten.
  Values operands = map_tensors(args.first(inputs), [&](const Tensor& x) {
    const auto holds_it = [&](const Value& out) { return x.shares_storage(out.as<Tensor>()); };
    return std::ranges::any_of(outputs, holds_it) ? clone(x) : x;
  });
  // As in ATen, so that float16 elements can be summed into a float32 output.
  const std::optional<size_t> dtype_at = functional.schema().find_argument("dtype");
  const DType wanted = outputs[0].as<Tensor>().dtype();
  if (dtype_at && args[*dtype_at].is_none() && can_cast(args[0].as<Tensor>().dtype(), wanted)) {
    operands[*dtype_at] = wanted;
  }
  Values results = functional.call(operands);
  for (size_t i = 0; i < results.size(); ++i) {
    check_output(outputs[i].as<Tensor>().spec(), results[i].as<Tensor>().spec(),
                 op.schema().arguments[inputs + i].name);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = copy_(outputs[i].as<Tensor>(), results[i].as<Tensor>());
  }
  return results;
}

}  // namespace

void define_synonym(Library& lib, std::string_view name, std::string_view original,
                    SourceLocation where) {
  const Op op = aten_op(original);
  const size_t dot = name.find('.');
  Schema schema = op.schema();
  schema.name = fmt::format("aten::{}", name.substr(0, dot));
  schema.overload = dot == std::string_view::npos ? "" : name.substr(dot + 1);
  forward(lib.define(std::move(schema), where), op, where);
}

void define_forwarder(Library& lib, std::string_view schema, std::string_view original,
                      SourceLocation where) {
  forward(lib.define(schema, where), aten_op(original), where);
}

void define_assigning_form(Library& lib, const Op& functional, SourceLocation where) {
  const auto assign = [functional](const Op& op, Arguments args) {
    const auto& self = args[0].as<Tensor>();
    // Backward may need the elements that are about to be overwritten.
    const Values operands =
        map_tensors(args, [&](const Tensor& x) { return x.shares_storage(self) ? clone(x) : x; });
    const Tensor result = functional.call(operands)[0].as<Tensor>();
    check_destination(self.spec(), result.spec(), op.schema().arguments[0].name);
    return Values{copy_(self, result)};
  };
  share_tags(lib.define(in_place_schema(functional.schema()), where).composite(assign, where),
             functional, where);
}

void define_copying_out_form(Library& lib, const Op& functional, std::string_view overload,
                             const std::vector<std::string>& outputs, SourceLocation where) {
  Schema schema = functional.schema();
  schema.overload = overload;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Parameter& out = schema.arguments.emplace_back();
    out.name = outputs[i];
    out.is_keyword_only = true;
    out.alias = schema.results.at(i).alias = AliasInfo{
        .before = {std::string(1, static_cast<char>('a' + i))}, .after = {}, .is_write = true};
  }
  const auto copy_out = [functional](const Op& op, Arguments args) {
    return copy_results_out(functional, op, args);
  };
  share_tags(lib.define(std::move(schema), where).composite(copy_out, where), functional, where);
}

const Value& named_argument(const Op& op, Arguments args, std::string_view name) {
  static const Value none;
  const std::optional<size_t> at = op.schema().find_argument(name);
  return at ? args[*at] : none;
}

}  // namespace strata
