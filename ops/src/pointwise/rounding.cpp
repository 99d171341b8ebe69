// Rounding to whole numbers and to decimal places.
#include "families/pointwise.h"

namespace strata {
namespace {

void define_rounding(Library& lib, std::string_view schema, SourceLocation where = {}) {
  define_pointwise(lib, schema, {.dtype = not_bool, .in_place = true}, where)
      .vjp(zero_gradient, where);
}

}  // namespace

void define_rounding_ops(Builtins& libs) {
  Library& lib = libs.aten;
  define_rounding(lib, "ceil(Tensor self) -> Tensor");
  define_rounding(lib, "floor(Tensor self) -> Tensor");
  define_rounding(lib, "trunc(Tensor self) -> Tensor");
  define_rounding(lib, "round(Tensor self) -> Tensor");
  define_pointwise(lib, "round.decimals(Tensor self, *, int decimals) -> Tensor",
                   {.dtype = only_floating, .operands = 1, .exact = 1, .in_place = true})
      .vjp(zero_gradient);
}

}  // namespace strata
