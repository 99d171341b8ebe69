#include <fmt/ranges.h>
#include <strata/distributed/collectives.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "communicator.h"
#include "operators.h"

// MPI only moves bytes, and Strata's own reductions combine them. So every dtype works, NaNs
// spread, and each element is computed once, by one rank, for all.
namespace strata::distributed {
namespace {

using detail::Communicator;

constexpr std::array<std::string_view, 5> reduce_op_names = {"sum", "mean", "product", "min",
                                                             "max"};

ReduceOp parse_reduce_op(std::string_view name) {
  const auto* const found = std::ranges::find(reduce_op_names, name);
  if (found == reduce_op_names.end()) {
    throw ValueError("argument 'op' is '{}', but must be one of {}", name,
                     fmt::join(reduce_op_names, ", "));
  }
  return static_cast<ReduceOp>(found - reduce_op_names.begin());
}

bool is_linear(ReduceOp op) { return op == ReduceOp::sum || op == ReduceOp::mean; }

Tensor reduce_rows(const Tensor& rows, ReduceOp op) {
  switch (op) {
    case ReduceOp::sum: return sum(rows, 0).to(rows.dtype());
    case ReduceOp::mean: return mean(rows, 0);
    case ReduceOp::product: return prod(rows, 0).to(rows.dtype());
    case ReduceOp::min: return amin(rows, 0);
    case ReduceOp::max: break;
  }
  return amax(rows, 0);
}

/// What a collective does with its contiguous tensor, once the ranks have agreed on the call.
using Transfer = Tensor (*)(Communicator& ranks, const Tensor& x, Arguments args);

auto collective_kernel(Transfer transfer) {
  return [transfer](const Op& op, Arguments args) -> Values {
    const Tensor x = args[0].as<Tensor>().contiguous();
    detail::Terms terms = {"a call of " + op.name(), fmt::format("dtype {}", x.dtype()),
                           fmt::format("shape {}", x.sym_sizes())};
    for (size_t i = 1; i < args.size(); ++i) {
      terms.push_back(fmt::format("{}={}", op.schema().arguments[i].name, args[i]));
    }
    Communicator& ranks = Communicator::current();
    const auto turn = ranks.lock();
    ranks.agree(terms);
    // Validating only now has a bad argument fail on every rank, and leave none waiting.
    ShapeContext context(op);
    const auto spec = std::get<TensorSpec>(op.result_specs(context, args)[0]);
    Tensor result;
    ranks.transfer([&] { result = transfer(ranks, x, args).contiguous().make_view(spec); });
    return {result};
  };
}

/// For a collective that treats each element alike, and keeps the shape.
BatchResult batch_elements(const BatchCall& call) {
  Values args(call.args);
  args[0] = batch_first(call, 0);
  return {call.op.call(args)};
}

// all_reduce

TensorSpec all_reduce_shape(const TensorSpec& x, const std::string& op) {
  if (parse_reduce_op(op) == ReduceOp::mean && !is_inexact(x.dtype)) {
    throw TypeError("argument 'x' is {}, but a mean needs a floating dtype; convert it first",
                    x.dtype);
  }
  if (is_complex(x.dtype) && (op == "min" || op == "max")) {
    throw TypeError(
        "argument 'x' is {}, which has no order and so no {}; reduce its abs() or real()", x.dtype,
        op);
  }
  return same_as_input(x);
}

/// Each rank reduces an equal share of the elements, and sends that to the others.
Tensor all_reduce_transfer(Communicator& ranks, const Tensor& x, Arguments args) {
  const int64_t share = (x.numel() + ranks.size() - 1) / ranks.size();
  const int64_t padding = (share * ranks.size()) - x.numel();
  const Tensor padded = padding == 0 ? x : cat({x.view({-1}), zeros({padding}, x.dtype())});
  const Tensor rows = ranks.all_to_all(padded.view({ranks.size(), share}));
  return ranks.all_gather(reduce_rows(rows, parse_reduce_op(args[1].as<std::string>())));
}

/// The derivative of a product, a minimum or a maximum by this rank's `x`.
Tensor own_slope(const Tensor& x, ReduceOp op) {
  if (op == ReduceOp::product) {  // Dividing the product by `x` would fail at a zero.
    const Tensor rows = all_gather(x);
    const int64_t rank = Communicator::current().rank();
    return prod(cat({rows.slice(0, 0, rank), rows.slice(0, rank + 1)}), 0);
  }
  // Ranks that tie have equal shares, as elements do in `amax`.
  const Tensor is_chosen = (x == all_reduce(x.detach(), op)).to(x.dtype());
  return is_chosen / all_reduce(is_chosen);
}

auto all_reduce_vjp(VjpContext& context, const Tensor& x, const std::string& name) {
  const ReduceOp op = parse_reduce_op(name);
  return [op, x = is_linear(op) ? Saved() : context.save(x)](const Tensor& grad, const Needs&) {
    return Gradients{is_linear(op) ? all_reduce(grad, op)
                                   : all_reduce(grad) * conj(own_slope(x.get(), op))};
  };
}

Tensor all_reduce_jvp(const Tensor& tangent, const Tensor& x, const std::string& name) {
  const ReduceOp op = parse_reduce_op(name);
  return is_linear(op) ? all_reduce(tangent, op) : all_reduce(tangent * own_slope(x, op));
}

// all_gather and reduce_scatter, each the transpose of the other

TensorSpec all_gather_shape(const TensorSpec& x) {
  if (x.dim() == max_rank) {
    throw ShapeError("argument 'x' has {} dimensions, which leaves no room for another", x.dim());
  }
  return {with_batch(Communicator::current().size(), x.shape), x.dtype};
}

Tensor all_gather_transfer(Communicator& ranks, const Tensor& x, Arguments) {
  return ranks.all_gather(x);
}

BatchResult all_gather_batch(const BatchCall& call) {
  return {{all_gather(batch_first(call, 0))}, {1}};
}

TensorSpec reduce_scatter_shape(const TensorSpec& x) {
  const int64_t size = Communicator::current().size();
  if (x.dim() == 0 || !expect(x.shape[0] == size)) {
    throw ShapeError(
        "argument 'x' has shape {}, but its first size must be {}, a row for each rank", x.shape,
        size);
  }
  return {Shape(x.shape.begin() + 1, x.shape.end()), x.dtype};
}

Tensor reduce_scatter_transfer(Communicator& ranks, const Tensor& x, Arguments) {
  return reduce_rows(ranks.all_to_all(x), ReduceOp::sum);
}

BatchResult reduce_scatter_batch(const BatchCall& call) {
  return {{reduce_scatter(batch_first(call, 0).transpose(0, 1))}};
}

// broadcast

TensorSpec broadcast_shape(const TensorSpec& x, int64_t root) {
  if (const int64_t size = Communicator::current().size(); root < 0 || root >= size) {
    throw ValueError("argument 'root' is {}, but must be a rank from 0 to {}", root, size - 1);
  }
  return same_as_input(x);
}

Tensor broadcast_transfer(Communicator& ranks, const Tensor& x, Arguments args) {
  return ranks.broadcast(x, args[1].as<int64_t>());
}

/// The others' zeros stay tied to `grad`, so that all ranks take part in a second derivative.
Tensor broadcast_vjp(const Tensor& grad, Unused, int64_t root) {
  const Tensor is_root = full({}, Communicator::current().rank() == root, grad.device());
  return where(is_root, all_reduce(grad), 0);
}

/// Without a world the operator is not defined, and the dispatcher could not say what to do.
template <class Signature>
TypedOp<Signature> find_collective(std::string_view name) {
  (void)Communicator::current();
  return get_op(name).typed<Signature>();
}

}  // namespace

void detail::define_collectives(Library& lib) {
  const auto define = [&](std::string_view schema, Transfer transfer, SourceLocation where = {}) {
    return lib.define(schema, where)
        .kernel(Key::cpu, collective_kernel(transfer), where)
        .tag(Tag::effectful, where);
  };
  define("all_reduce(Tensor x, str op=\"sum\") -> Tensor", all_reduce_transfer)
      .shape(all_reduce_shape)
      .vjp(all_reduce_vjp)
      .jvp(all_reduce_jvp)
      .batch(batch_elements);
  define("all_gather(Tensor x) -> Tensor", all_gather_transfer)
      .shape(all_gather_shape)
      .vjp([](const Tensor& grad) { return reduce_scatter(grad); })
      .tag(Tag::linear)
      .batch(all_gather_batch);
  define("reduce_scatter(Tensor x) -> Tensor", reduce_scatter_transfer)
      .shape(reduce_scatter_shape)
      .vjp([](const Tensor& grad) { return all_gather(grad); })
      .tag(Tag::linear)
      .batch(reduce_scatter_batch);
  define("broadcast(Tensor x, int root=0) -> Tensor", broadcast_transfer)
      .shape(broadcast_shape)
      .vjp(broadcast_vjp)
      .tag(Tag::linear)
      .batch(batch_elements);
}

Tensor all_reduce(const Tensor& x, ReduceOp op) {
  return find_collective<Tensor(const Tensor&, const std::string&)>("distributed::all_reduce")(
      x, std::string(reduce_op_names.at(static_cast<size_t>(op))));
}

Tensor all_gather(const Tensor& x) {
  return find_collective<Tensor(const Tensor&)>("distributed::all_gather")(x);
}

Tensor reduce_scatter(const Tensor& x) {
  return find_collective<Tensor(const Tensor&)>("distributed::reduce_scatter")(x);
}

Tensor broadcast(const Tensor& x, int64_t root) {
  return find_collective<Tensor(const Tensor&, int64_t)>("distributed::broadcast")(x, root);
}

}  // namespace strata::distributed
