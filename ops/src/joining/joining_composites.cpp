// Tensors that are put together from the parts of others.
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "convolution/image_layout.h"
#include "support/checks.h"
#include "support/shape_parts.h"

namespace strata {
namespace {

using Tensors = std::vector<Tensor>;

void require_some(const Tensors& tensors, std::string_view name) {
  if (tensors.empty()) {
    throw ValueError("argument '{}' is empty, but needs at least one tensor", name);
  }
}

Tensor hstack_composite(const Tensors& tensors) {
  require_some(tensors, "tensors");
  return cat(call<"aten::atleast_1d.Sequence", Tensors>(tensors), tensors[0].dim() > 1 ? 1 : 0);
}

Tensor vstack_composite(const Tensors& tensors) {
  return cat(call<"aten::atleast_2d.Sequence", Tensors>(tensors), 0);
}

Tensor dstack_composite(const Tensors& tensors) {
  return cat(call<"aten::atleast_3d.Sequence", Tensors>(tensors), 2);
}

Tensor column_stack_composite(const Tensors& tensors) {
  const auto as_columns = [](const Tensor& x) {
    return x.dim() < 2 ? view(x, {x.sym_numel(), 1}) : x;
  };
  return cat(tree_map(as_columns, tensors), 1);
}

Tensor cartesian_prod_composite(const Tensors& tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    require_rank({fmt::format("tensors[{}]", i), tensors[i].spec()}, 1);
  }
  return tensors.size() == 1 ? tensors[0] : flatten(stack(meshgrid(tensors), -1), 0, -2);
}

Tensor block_diag_composite(const Tensors& tensors) {
  if (tensors.empty()) {
    return empty({1, 0});
  }
  Tensors blocks = call<"aten::atleast_2d.Sequence", Tensors>(tensors);
  SymInt after = 0;
  for (const Tensor& block : blocks) {
    require_rank({"tensors", block.spec()}, 2);
    after += block.sym_size(1);
  }
  SymInt before = 0;
  for (Tensor& block : blocks) {
    const SymInt width = block.sym_size(1);
    after -= width;
    block = constant_pad_nd(block, {before, after});
    before += width;
  }
  return cat(blocks);
}

Tensor pad_sequence_composite(const Tensors& sequences, bool batch_first, double padding_value,
                              const std::string& padding_side) {
  require_some(sequences, "sequences");
  if (padding_side != "left" && padding_side != "right") {
    throw ValueError("argument 'padding_side' is '{}', but must be 'left' or 'right'",
                     padding_side);
  }
  SymInt longest = 0;
  for (const Tensor& sequence : sequences) {
    longest = sym_max(longest, sequence.sym_size(0));
  }
  const auto padded = [&](const Tensor& sequence) {
    Shape pad(2 * sequence.sym_sizes().size(), 0);
    pad[pad.size() - (padding_side == "left" ? 2 : 1)] = longest - sequence.sym_size(0);
    return constant_pad_nd(to(sequence, sequences[0].dtype()), pad, padding_value);
  };
  return stack(tree_map(padded, sequences), batch_first ? 0 : 1);
}

Tensor tile_composite(const Tensor& self, const Shape& dims) {
  const auto missing = static_cast<size_t>(std::max<int64_t>(self.dim() - std::ssize(dims), 0));
  return repeat(self, joined(Shape(missing, 1), dims));
}

Tensor diag_embed_composite(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  const SymInt side = self.sym_size(-1) + sym_max(offset, -SymInt(offset));
  const Tensor blank = new_zeros(self, joined(all_but_last(self.sym_sizes(), 1), {side, side}));
  return contiguous(movedim(diagonal_scatter(blank, self, offset, -2, -1), {-2, -1}, {dim1, dim2}));
}

Tensor diagflat_composite(const Tensor& self, int64_t offset) {
  return diag_embed(flatten(self), offset);
}

Tensor diag_composite(const Tensor& self, int64_t offset) {
  if (self.dim() == 1) {
    return diag_embed(self, offset);
  }
  require_rank({"self", self.spec()}, 2);
  return clone(diagonal(self, offset), MemoryFormat::contiguous);
}

Tensor fill_diagonal(const Tensor& self, const Scalar& fill_value, bool wrap) {
  if (self.dim() < 2 ||
      (self.dim() > 2 &&
       !expect_equal(self.sym_sizes(), Shape(self.sym_sizes().size(), self.sym_size(0))))) {
    throw ShapeError(
        "argument 'self' has shape {}, but must be a matrix, or have more dimensions of one size",
        self.sym_sizes());
  }
  if (wrap && self.dim() == 2) {  // The diagonal of a tall matrix starts anew after a blank row.
    const auto positions = [&](int64_t dim) { return arange(self.sym_size(dim), self.device()); };
    return masked_fill_(self, unsqueeze(positions(0) % (self.sym_size(1) + 1), 1) == positions(1),
                        fill_value);
  }
  Tensor line = self;
  while (line.dim() > 1) {
    line = diagonal(line);
  }
  fill_(line, fill_value);
  return self;
}

Tensor fliplr_composite(const Tensor& self) { return flip(self, {1}); }

Tensor flipud_composite(const Tensor& self) {
  if (self.dim() == 0) {
    throw ShapeError("argument 'self' has shape [], but must have at least 1 dimension");
  }
  return flip(self, {0});
}

Tensor rot90_composite(const Tensor& self, int64_t k, const Dims& dims) {
  if (wrap_dims(dims, self.dim(), "dims").size() != 2) {
    throw ValueError("argument 'dims' is {}, but must name two dimensions", dims);
  }
  const int64_t turns = k & 3;
  if (turns % 2 == 0) {
    return turns == 0 ? clone(self, MemoryFormat::contiguous) : flip(self, dims);
  }
  return transpose(flip(self, {dims[turns == 1 ? 1 : 0]}), dims[0], dims[1]);
}

/// Splits the last three dimensions of `image` as `parts` says, reorders those, and merges them
/// into `merged`. The result is a copy in the layout of `image`.
Tensor shuffled(const Tensor& image, const Shape& parts, const Dims& order, const Shape& merged) {
  const Shape batch = all_but_last(image.sym_sizes(), 3);
  const Tensor moved = permute(reshape(image, joined({numel(batch)}, parts)), order);
  const Tensor result = view(clone(moved, MemoryFormat::contiguous), joined(batch, merged));
  return image.dim() == 4 ? contiguous(result, format_of(image.spec())) : result;
}

/// The channels, height and width.
std::array<SymInt, 3> image_sizes(const Tensor& self, int64_t factor) {
  if (self.dim() < 3 || factor <= 0) {
    throw ValueError(
        "argument 'self' has shape {} and the factor is {}, but they must be [..., channels, "
        "height, width] and positive",
        self.sym_sizes(), factor);
  }
  return {self.sym_size(-3), self.sym_size(-2), self.sym_size(-1)};
}

SymInt divided(SymInt size, SymInt divisor, std::string_view what) {
  if (!expect(divisor > 0) || !expect(size % divisor == 0)) {
    throw ShapeError("argument 'self' has {} {}, which do not divide into runs of {}", size, what,
                     divisor);
  }
  return size / divisor;
}

Tensor pixel_shuffle_composite(const Tensor& self, int64_t f) {
  const auto [channels, height, width] = image_sizes(self, f);
  const SymInt fewer = divided(channels, SymInt(f) * f, "channels");
  return shuffled(self, {fewer, f, f, height, width}, {0, 1, 4, 2, 5, 3},
                  {fewer, height * f, width * f});
}

Tensor pixel_unshuffle_composite(const Tensor& self, int64_t f) {
  const auto [channels, height, width] = image_sizes(self, f);
  const SymInt rows = divided(height, f, "rows");
  const SymInt columns = divided(width, f, "columns");
  return shuffled(self, {channels, rows, f, columns, f}, {0, 1, 3, 5, 2, 4},
                  {channels * f * f, rows, columns});
}

Tensor channel_shuffle_composite(const Tensor& self, SymInt groups) {
  if (self.dim() < 3) {
    throw ShapeError("argument 'self' has shape {}, but must be [batch, channels, positions, ...]",
                     self.sym_sizes());
  }
  const SymInt members = divided(self.sym_size(1), groups, "channels");
  const Tensor order = view(arange(self.sym_size(1), self.device()), {groups, members});
  return contiguous(index_select(self, 1, flatten(t(order))), format_of(self.spec()));
}

}  // namespace

void define_joining_composite_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("hstack(Tensor[] tensors) -> Tensor").composite(hstack_composite);
  lib.define("vstack(Tensor[] tensors) -> Tensor").composite(vstack_composite);
  lib.define("dstack(Tensor[] tensors) -> Tensor").composite(dstack_composite);
  lib.define("column_stack(Tensor[] tensors) -> Tensor").composite(column_stack_composite);
  lib.define("cartesian_prod(Tensor[] tensors) -> Tensor").composite(cartesian_prod_composite);
  lib.define("block_diag(Tensor[] tensors) -> Tensor").composite(block_diag_composite);
  lib.define(
         "pad_sequence(Tensor[] sequences, bool batch_first=False, float padding_value=0., str "
         "padding_side=\"right\") -> Tensor")
      .composite(pad_sequence_composite);
  lib.define("tile(Tensor self, SymInt[] dims) -> Tensor").composite(tile_composite);

  lib.define("diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor")
      .composite(diag_embed_composite);
  lib.define("diagflat(Tensor self, int offset=0) -> Tensor").composite(diagflat_composite);
  lib.define("diag(Tensor self, int diagonal=0) -> Tensor").composite(diag_composite);
  lib.define("fill_diagonal_(Tensor(a!) self, Scalar fill_value, bool wrap=False) -> Tensor(a!)")
      .composite(fill_diagonal);

  lib.define("fliplr(Tensor self) -> Tensor").composite(fliplr_composite);
  lib.define("flipud(Tensor self) -> Tensor").composite(flipud_composite);
  lib.define("rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor").composite(rot90_composite);
  lib.define("pixel_shuffle(Tensor self, int upscale_factor) -> Tensor")
      .composite(pixel_shuffle_composite);
  lib.define("pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor")
      .composite(pixel_unshuffle_composite);
  lib.define("channel_shuffle(Tensor self, SymInt groups) -> Tensor")
      .composite(channel_shuffle_composite);
}

Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor) {
  return call<"aten::pixel_shuffle">(self, upscale_factor);
}
Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor) {
  return call<"aten::pixel_unshuffle">(self, downscale_factor);
}
Tensor diag_embed(const Tensor& self, int64_t offset, int64_t dim1, int64_t dim2) {
  return call<"aten::diag_embed">(self, offset, dim1, dim2);
}

}  // namespace strata
