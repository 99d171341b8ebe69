#include "families/view.h"

#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>

#include "families/in_place.h"

namespace strata {

void define_in_place_view(Library& lib, const Op& view, std::optional<std::string_view> overload,
                          SourceLocation where) {
  const auto rule = [view](ShapeContext& context, Arguments args) {
    return view.result_specs(context, args);
  };
  const auto kernel = [view](const Op& op, Arguments args) -> Values {
    ShapeContext context(op);
    const auto& self = args[0].as<Tensor>();
    self.rebind(std::get<TensorSpec>(view.result_specs(context, args)[0]), self.storage());
    return {self};
  };
  Schema schema = in_place_schema(view.schema());
  schema.overload = overload.value_or(view.schema().overload);
  const auto in_place = lib.define(std::move(schema), where);
  if (view.has_tag(Tag::addresses_storage)) {
    in_place.tag(Tag::addresses_storage);
  }
  in_place.tag(Tag::changes_metadata)
      .writes_result_of(view, where)
      .shape(rule, where)
      .default_kernel(kernel, where);
}

Tensor expanded_zeros(const Tensor& like, const Shape& shape) {
  return expand(zeros({}, {like.dtype(), like.device()}), shape);
}

Tensor tangent_or_zeros(const Tensor& tangent, const Tensor& primal) {
  return tangent.defined() ? tangent : expanded_zeros(primal, primal.sym_sizes());
}

void check_scatter_source(const TensorSpec& src, const TensorSpec& view) {
  if (!expect_equal(src.shape, view.shape)) {
    throw ShapeError("argument 'src' has shape {}, but the part that it replaces has shape {}",
                     src.shape, view.shape);
  }
}

Tensor reshape_back(const Tensor& grad, const TensorSpec& self) {
  return reshape(grad, self.shape);
}

}  // namespace strata
