// Views that are made of others, and the forms of views that copy.
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/derived.h"
#include "support/checks.h"

namespace strata {
namespace {

using Tensors = std::vector<Tensor>;

Tensor reversed_dims(const Tensor& self) {
  Dims order;
  for (int64_t d = self.dim() - 1; d >= 0; --d) {
    order.push_back(d);
  }
  return permute(self, order);
}

Tensor matrix_transpose(const Tensor& self) {
  if (self.dim() == 1) {
    throw ShapeError("argument 'self' has shape {}, but must be a matrix or a batch of them",
                     self.sym_sizes());
  }
  return self.dim() == 0 ? alias(self) : transpose(self, -2, -1);
}

Tensor ravel_composite(const Tensor& self) { return view(contiguous(self), {self.sym_numel()}); }

Tensor reshape_as_composite(const Tensor& self, const Tensor& other) {
  return reshape(self, other.sym_sizes());
}

/// A vector becomes a row, and a third dimension comes last.
Tensor with_rank(const Tensor& x, int64_t rank) {
  return x.dim() >= rank ? x : with_rank(unsqueeze(x, x.dim() == 2 ? 2 : 0), rank);
}

void define_least_rank(Library& lib, int64_t rank) {
  const auto raise = [rank](const Op& /*op*/, Arguments args) {
    return map_tensors(args, [rank](const Tensor& x) { return with_rank(x, rank); });
  };
  lib.define(fmt::format("atleast_{}d(Tensor self) -> Tensor", rank)).composite(raise);
  lib.define(fmt::format("atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank))
      .composite(raise);
}

Tensors broadcast_tensors_composite(const Tensors& tensors) {
  Shape shape;
  for (size_t i = 0; i < tensors.size(); ++i) {
    shape =
        broadcast_shapes(shape, tensors[i].sym_sizes(), "tensors", fmt::format("tensors[{}]", i));
  }
  return tree_map([&](const Tensor& x) { return expand(x, shape); }, tensors);
}

Tensors meshgrid_composite(const Tensors& tensors, const std::string& indexing) {
  if (tensors.empty() || (indexing != "ij" && indexing != "xy")) {
    throw ValueError(
        "there are {} tensors and 'indexing' is '{}', but there must be some, and it must be 'ij' "
        "or 'xy'",
        tensors.size(), indexing);
  }
  const size_t swapped = indexing == "xy" && tensors.size() > 1 ? 2 : 0;
  Shape shape(tensors.size(), 1);
  Tensors lines;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string name = fmt::format("tensors[{}]", i);
    const Tensor line = with_rank(tensors[i], 1);
    require_rank({name, line.spec()}, 1);
    require_same_dtype({"tensors[0]", tensors[0].spec()}, {name, line.spec()});
    const size_t dim = i < swapped ? 1 - i : i;
    Shape along(tensors.size(), 1);
    shape[dim] = along[dim] = line.sym_size(0);
    lines.push_back(view(line, along));
  }
  return tree_map([&](const Tensor& line) { return expand(line, shape); }, lines);
}

/// `hsplit` and its kin, which are `tensor_split` along `dim`, or for vectors along 0.
void define_split(Library& lib, char letter, int64_t dim, int64_t least_rank) {
  const auto split_evenly = [=](const Op& /*op*/, Arguments args) {
    const auto& self = args[0].as<Tensor>();
    if (self.dim() < least_rank) {
      require_rank({"self", self.spec()}, least_rank);
    }
    const int64_t d = std::min(dim, self.dim() - 1);
    if (!args[1].is_number()) {
      return Values{tensor_split(self, args[1].as<Shape>(), d)};
    }
    const auto sections = args[1].as<int64_t>();
    if (sections <= 0 || !expect(self.sym_size(d) % sections == 0)) {
      throw ValueError("argument 'sections' is {}, but must divide dim {} of shape {}", sections, d,
                       self.sym_sizes());
    }
    return Values{tensor_split(self, sections, d)};
  };
  for (const std::string_view form :
       {"int(Tensor(a -> *) self, int sections)", "array(Tensor(a -> *) self, int[] indices)"}) {
    lib.define(fmt::format("{}split.{} -> Tensor(a)[]", letter, form)).composite(split_evenly);
  }
}

/// `permute_copy` for `permute`, say: contiguous copies of what the view gives.
void define_copying_form(Library& lib, std::string_view name) {
  const Op view = get_op(fmt::format("aten::{}", name));
  Schema schema = view.schema();
  schema.name += "_copy";
  schema.arguments[0].alias = schema.results[0].alias = std::nullopt;
  const auto copying =
      lib.define(std::move(schema)).composite([view](const Op& /*op*/, Arguments args) {
        return map_tensors(view.call(args),
                           [](const Tensor& x) { return clone(x, MemoryFormat::contiguous); });
      });
  if (view.has_tag(Tag::addresses_storage)) {
    copying.tag(Tag::addresses_storage);
  }
}

Tensors coordinates_of(const Tensor& condition) {
  return unbind(nonzero(with_rank(condition, 1)), 1);
}

}  // namespace

void define_view_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("numpy_T(Tensor(a) self) -> Tensor(a)").composite(reversed_dims);
  lib.define("mT(Tensor(a) self) -> Tensor(a)").composite(matrix_transpose);
  lib.define("ravel(Tensor(a) self) -> Tensor(a)").composite(ravel_composite);
  lib.define("reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)")
      .composite(reshape_as_composite);
  define_forwarder(lib, "broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)", "expand");
  lib.define("broadcast_tensors(Tensor[] tensors) -> Tensor[]")
      .composite(broadcast_tensors_composite);
  lib.define("meshgrid.indexing(Tensor[] tensors, *, str indexing) -> Tensor[]")
      .composite(meshgrid_composite);
  lib.define("meshgrid(Tensor[] tensors) -> Tensor[]").composite([](const Tensors& tensors) {
    return meshgrid(tensors);
  });
  lib.define("where(Tensor condition) -> Tensor[]")
      .composite(coordinates_of)
      .tag(Tag::data_dependent);
  lib.define("nonzero_numpy(Tensor self) -> Tensor[]")
      .composite(coordinates_of)
      .tag(Tag::data_dependent);
  for (const int64_t rank : {1, 2, 3}) {
    define_least_rank(lib, rank);
  }
  define_split(lib, 'h', 1, 1);
  define_split(lib, 'v', 0, 2);
  define_split(lib, 'd', 2, 3);
  for (const std::string_view name :
       {"alias", "as_strided", "detach", "diagonal", "expand", "narrow", "permute", "select.int",
        "slice.Tensor", "split.Tensor", "split_with_sizes", "squeeze", "squeeze.dim",
        "squeeze.dims", "t", "transpose.int", "unbind.int", "unfold", "unsqueeze"}) {
    define_copying_form(lib, name);
  }
  // Unlike `view`, it takes any strides.
  lib.define("view_copy(Tensor self, SymInt[] size) -> Tensor")
      .composite([](const Tensor& self, const Shape& size) {
        return view(clone(self, MemoryFormat::contiguous), size);
      });
}

Tensors meshgrid(const Tensors& tensors, const std::string& indexing) {
  return call<"aten::meshgrid.indexing", Tensors>(tensors, indexing);
}

}  // namespace strata
