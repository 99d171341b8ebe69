#include "families/derived.h"

#include <strata/kernels/copy.h>

#include "families/in_place.h"

namespace strata {
namespace {

Op aten_op(std::string_view name) { return get_op(fmt::format("aten::{}", name)); }

/// Copies the tags that describe results, which hold for composites as for primitives.
void share_tags(const OpBuilder<Op>& derived, const Op& original, SourceLocation where) {
  for (const Tag tag :
       {Tag::pointwise, Tag::random, Tag::data_dependent, Tag::non_differentiable}) {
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

const Value& named_argument(const Op& op, Arguments args, std::string_view name) {
  static const Value none;
  const std::optional<size_t> at = op.schema().find_argument(name);
  return at ? args[*at] : none;
}

}  // namespace strata
