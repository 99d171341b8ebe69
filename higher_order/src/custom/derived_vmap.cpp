#include <strata/autograd/detail/slots.h>
#include <strata/autograd/transforms.h>
#include <strata/higher_order/map.h>

#include <algorithm>

#include "custom.h"

namespace strata::detail {
namespace {

using Dim = BatchDim;

void refuse_if(bool by_captured) {
  if (by_captured) {
    throw AutogradError(
        "a vmap rule cannot be differentiated by a tensor that its function captures; pass it as "
        "an argument");
  }
}

void broadcast(Batched& operands, size_t index, SymInt size) {
  operands.tensors[index] = at_front(operands.tensors[index], operands.dims[index], size);
  operands.dims[index] = 0;
}

/// Runs `rule` as if nothing were batched, inside an ordinary vmap over what is.
Batched under_plain_vmap(const FlatBatchRule& rule, SymInt size, const Batched& in) {
  std::vector<Dim> flagged;
  const auto unbatched = [&](std::span<const Tensor> operands) {
    Batched out =
        rule(size, {{operands.begin(), operands.end()}, std::vector<Dim>(operands.size())});
    flagged = std::move(out.dims);
    return std::move(out.tensors);
  };
  Batched out = call_batched(unbatched, in, size, Randomness::error);
  for (size_t i = 0; i < flagged.size(); ++i) {
    if (flagged[i] && out.dims[i]) {
      throw ValueError(
          "the vmap rule flagged a result as batched although no argument was; pass the flags on");
    }
    if (out.dims[i]) {
      broadcast(out, i, size);
    } else {
      out.dims[i] = flagged[i];
    }
  }
  return out;
}

/// The first `count` operands as a function of which `rule` can be differentiated. It notes the
/// rule's dims.
FlatFunction as_function(const FlatBatchRule& rule, SymInt size, const Batched& in, size_t count,
                         std::vector<Dim>& out_dims) {
  return [&, size, count](std::span<const Tensor> primals) {
    Batched out =
        rule(size, {{primals.begin(), primals.end()}, {in.dims.data(), in.dims.data() + count}});
    out_dims = std::move(out.dims);
    return std::move(out.tensors);
  };
}

std::vector<Tensor> with_tangents(const FlatFunction& f, std::span<const Tensor> operands) {
  const size_t count = operands.size() / 2;
  const FlatJvp flat = jvp_flat(f, operands.first(count), operands.subspan(count));
  return joined(flat.outputs, flat.tangents);
}

}  // namespace

Custom sequential(const Custom& plain) {
  const auto loop = [=](SymInt /*size*/, const Batched& in) {
    Tensors rows = in.tensors;
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = in.dims[i] ? rows[i] : Tensor();
    }
    // The same operator again, so that each enclosing vmap adds a loop of its own.
    const auto of_row = [&](Tensors operands) {
      for (size_t i = 0; i < operands.size(); ++i) {
        operands[i] = in.dims[i] ? operands[i] : in.tensors[i];
      }
      return call_operator(sequential(plain), operands);
    };
    // A derivative calls the rule with nothing batched if only a tangent or a gradient is.
    const bool is_batched = std::ranges::any_of(in.dims, &Dim::has_value);
    const Tensors results = is_batched ? map(of_row, rows) : plain.function.body(in.tensors);
    return Batched{results, std::vector(results.size(), is_batched ? Dim(0) : std::nullopt)};
  };
  return Custom({.name = "sequential_vmap",
                 .body = plain.function.body,
                 .vmap = loop,
                 .is_sequential = true},
                plain.drawn_from)
      .derived_from(plain, &sequential);
}

Custom custom_vmap_jvp(const Custom& base, bool by_captured) {
  // For operands whose primal and tangent are both batched, or neither.
  const FlatBatchRule in_step = [rule = base.function.vmap](SymInt size, const Batched& in) {
    std::vector<Dim> dims;
    Batched out{with_tangents(as_function(rule, size, in, in.tensors.size() / 2, dims), in.tensors),
                dims};
    out.dims.insert(out.dims.end(), dims.begin(), dims.end());
    return out;
  };
  const auto vmap = [in_step, by_captured](SymInt size, Batched in) {
    refuse_if(by_captured);
    const size_t count = in.tensors.size() / 2;
    bool any_in_step = false;
    for (size_t i = 0; i < count; ++i) {
      any_in_step = any_in_step || (in.dims[i] && in.dims[count + i]);
    }
    if (!any_in_step) {
      return under_plain_vmap(in_step, size, in);
    }
    // A plain vmap around a rule that has batched arguments would give a result two batch
    // dimensions.
    for (size_t i = 0; i < count; ++i) {
      if (in.dims[i] || in.dims[count + i]) {
        broadcast(in, i, size);
        broadcast(in, count + i, size);
      }
    }
    return in_step(size, in);
  };
  return Custom({.name = "jvp of " + base.function.name,
                 .body = [body = base.function.body](
                             std::span<const Tensor> all) { return with_tangents(body, all); },
                 .vmap = vmap,
                 .is_sequential = base.function.is_sequential},
                base.drawn_from)
      .derived_from(base, [=](const Custom& other) { return custom_vmap_jvp(other, by_captured); });
}

Custom custom_vmap_vjp(const Custom& base, size_t operand_count, bool by_captured) {
  const size_t count = operand_count;
  const size_t arguments = operand_count - base.captured;
  const FlatBatchRule through_rule = [rule = base.function.vmap, count](SymInt size,
                                                                        const Batched& in) {
    const bool is_batched =
        std::any_of(in.dims.data(), in.dims.data() + count, std::mem_fn(&Dim::has_value));
    std::vector<Dim> dims;
    const FlatFunction f = as_function(rule, size, in, count, dims);
    const auto for_each_example = [&](std::span<const Tensor> primals) {
      std::vector<Tensor> results = f(primals);
      for (size_t i = 0; i < results.size() && is_batched; ++i) {
        results[i] = at_front(results[i], dims[i], size);
      }
      return results;
    };
    const std::span<const Tensor> all = in.tensors;
    return Batched{vjp_flat(for_each_example, all.first(count)).pullback(all.subspan(count)),
                   {in.dims.data(), in.dims.data() + count}};
  };
  const auto vmap = [=](SymInt size, Batched in) {
    refuse_if(by_captured);
    if (std::none_of(in.dims.data(), in.dims.data() + count, std::mem_fn(&Dim::has_value))) {
      return under_plain_vmap(through_rule, size, in);
    }
    // Each example needs a gradient of its own, also for an argument that they share.
    for (size_t i = 0; i < in.tensors.size(); ++i) {
      if (i >= count || (i < arguments && autograd::has_gradient_dtype(in.tensors[i].dtype()))) {
        broadcast(in, i, size);
      }
    }
    return through_rule(size, in);
  };
  const auto body = [f = base.function.body, count](std::span<const Tensor> all) {
    return vjp_flat(f, all.first(count)).pullback(all.subspan(count));
  };
  return Custom({.name = "vjp of " + base.function.name,
                 .body = body,
                 .vmap = vmap,
                 .is_sequential = base.function.is_sequential},
                base.drawn_from)
      .derived_from(
          base, [=](const Custom& other) { return custom_vmap_vjp(other, count, by_captured); });
}

}  // namespace strata::detail
