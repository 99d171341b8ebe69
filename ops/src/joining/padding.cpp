#include <fmt/ranges.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/padding.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "builtin.h"
#include "convolution/image_layout.h"
#include "families/pointwise.h"
#include "families/window.h"

namespace strata {
namespace {

/// What a list of paddings says of one dimension.
struct Padded {
  Padded(const TensorSpec& self, const Shape& pad, size_t pair)
      : dim(self.dim() - 1 - static_cast<int64_t>(pair)),
        size(self.shape[dim]),
        before(pad[2 * pair]),
        after(pad[(2 * pair) + 1]) {}

  [[nodiscard]] SymInt total() const { return size + before + after; }

  int64_t dim;
  SymInt size;
  SymInt before;
  SymInt after;
};

std::vector<Padded> padded_dims(const TensorSpec& self, const Shape& pad) {
  if (pad.size() % 2 != 0 || std::ssize(pad) > 2 * self.dim()) {
    throw ShapeError(
        "the padding is {}, but needs two entries for each of some dimensions of shape {}", pad,
        self.shape);
  }
  std::vector<Padded> dims;
  dims.reserve(pad.size() / 2);
  for (size_t pair = 0; pair < pad.size() / 2; ++pair) {
    dims.emplace_back(self, pad, pair);
  }
  return dims;
}

TensorSpec constant_pad_spec(const TensorSpec& self, const Shape& pad, const Scalar& value) {
  require_room(value, self.dtype, "value");
  Shape shape = self.shape;
  for (const Padded& each : padded_dims(self, pad)) {
    if (!expect(each.size + sym_min(each.before, 0) + sym_min(each.after, 0) >= 0)) {
      throw ShapeError("argument 'pad' is {}, which cuts more than the {} elements of dim {}", pad,
                       each.size, each.dim);
    }
    shape[each.dim] = each.total();
  }
  return {shape, contiguous_strides(shape, format_of(self)), self.dtype};
}

void constant_pad_kernel(const Tensor& self, const Shape& pad, const Scalar& value, Tensor& out) {
  Tensor from = self;
  Tensor to = out;
  for (const Padded& each : padded_dims(self.spec(), pad)) {
    const SymInt kept = each.size + sym_min(each.before, 0) + sym_min(each.after, 0);
    const SymInt start = sym_max(each.before, 0);
    fill_(slice(to, each.dim, 0, start), value);
    fill_(slice(to, each.dim, start + kept), value);
    from = narrow(from, each.dim, sym_max(-each.before, 0), kept);
    to = narrow(to, each.dim, start, kept);
  }
  copy_(to, from);
}

Tensor constant_pad_vjp(const Tensor& grad, Unused /*self*/, Shape pad) {
  std::ranges::transform(pad, pad.begin(), std::negate());
  return constant_pad_nd(grad, pad);
}

enum class Edge : uint8_t { reflect, replicate, circular };

/// For each position of the padded dimension, the one that it is copied from.
Tensor sources_of(const Padded& padded, Edge edge, Device device) {
  const auto [dim, size, before, after] = padded;
  const SymInt widest = sym_max(before, after);
  const bool fits =
      edge == Edge::replicate || expect(edge == Edge::reflect ? widest < size : widest <= size);
  if (!fits || !expect(size > 0) || !expect(padded.total() >= (edge == Edge::circular ? 0 : 1))) {
    throw ShapeError("the padding of dim {} is {} and {}, which its {} elements cannot give", dim,
                     before, after, size);
  }
  const Tensor position = arange(-before, size + after, 1, device);
  if (edge == Edge::reflect) {
    return (size - 1) - abs((size - 1) - abs(position));
  }
  if (edge == Edge::replicate) {
    return clamp(position, 0, size - 1);
  }
  // As in PyTorch, what is left after cutting goes round.
  const SymInt first = sym_max(-before, 0);
  const SymInt kept = size - first + sym_min(after, 0);
  if (!expect(widest <= kept)) {
    throw ShapeError("the padding of dim {} is {} and {}, which would go round more than once", dim,
                     before, after);
  }
  return where(position < first, position + kept,
               where(position >= first + kept, position - kept, position));
}

Tensor pad_from_edge(const Tensor& self, const Shape& padding, Edge edge, int64_t count) {
  if (std::ssize(padding) != 2 * count || count < 1 || count > 3 || self.dim() <= count ||
      self.dim() > count + 2) {
    throw ShapeError(
        "the padding is {} for shape {}, but must be of one to three dimensions, after one or two "
        "others",
        padding, self.sym_sizes());
  }
  if (edge != Edge::circular) {
    require_channels({"self", self.spec()}, count);
  }
  const MemoryFormat format =
      self.dim() == count + 2 ? format_of(self.spec()) : MemoryFormat::contiguous;
  Tensor result = self;
  for (const Padded& each : padded_dims(self.spec(), padding)) {
    result = select_pixels(result, each.dim, sources_of(each, edge, self.device()), format);
  }
  return result;
}

Tensor pad_composite(const Tensor& self, const Shape& pad, const std::string& mode,
                     std::optional<double> value) {
  if (mode == "constant") {
    return constant_pad_nd(self, pad, value.value_or(0));
  }
  constexpr std::array<std::string_view, 3> modes = {"reflect", "replicate", "circular"};
  const auto* const found = std::ranges::find(modes, mode);
  if (found == modes.end()) {
    throw ValueError("argument 'mode' is '{}', but must be constant, {}", mode,
                     fmt::join(modes, ", "));
  }
  if (value.value_or(0) != 0) {
    throw ValueError("argument 'value' is {}, but the mode '{}' takes none", value.value_or(0),
                     mode);
  }
  return pad_from_edge(self, pad, static_cast<Edge>(found - modes.begin()), std::ssize(pad) / 2);
}

}  // namespace

void define_padding_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor")
      .shape(constant_pad_spec)
      .default_kernel(constant_pad_kernel)
      .vjp(constant_pad_vjp)
      .jvp([](const Tensor& tangent, Unused, const Shape& pad) {
        return constant_pad_nd(tangent, pad);
      })
      .batch([](const BatchCall& call) {
        return BatchResult{call.op.call({batch_first(call, 0), call.args[1], call.args[2]})};
      });
  for (const int64_t count : {1, 2, 3}) {
    for (const auto& [name, edge] :
         {std::pair("reflection", Edge::reflect), std::pair("replication", Edge::replicate)}) {
      lib.define(fmt::format("{}_pad{}d(Tensor self, SymInt[{}] padding) -> Tensor", name, count,
                             2 * count))
          .composite([count, edge = edge](const Tensor& self, const Shape& padding) {
            return pad_from_edge(self, padding, edge, count);
          });
    }
  }
  lib.define(R"(pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor)")
      .composite(pad_composite);
}

Tensor pad(const Tensor& self, const Shape& pad, const std::string& mode,
           std::optional<double> value) {
  return call<"aten::pad">(self, pad, mode, value);
}

Tensor constant_pad_nd(const Tensor& self, const Shape& pad, const Scalar& value) {
  return call<"aten::constant_pad_nd">(self, pad, value);
}

Tensor reflection_pad1d(const Tensor& self, const Shape& padding) {
  return call<"aten::reflection_pad1d">(self, padding);
}

Tensor reflection_pad2d(const Tensor& self, const Shape& padding) {
  return call<"aten::reflection_pad2d">(self, padding);
}

Tensor reflection_pad3d(const Tensor& self, const Shape& padding) {
  return call<"aten::reflection_pad3d">(self, padding);
}

Tensor replication_pad1d(const Tensor& self, const Shape& padding) {
  return call<"aten::replication_pad1d">(self, padding);
}

Tensor replication_pad2d(const Tensor& self, const Shape& padding) {
  return call<"aten::replication_pad2d">(self, padding);
}

Tensor replication_pad3d(const Tensor& self, const Shape& padding) {
  return call<"aten::replication_pad3d">(self, padding);
}

}  // namespace strata
