#include <strata/core/promotion.h>
#include <strata/dispatch/op.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>

#include <algorithm>

namespace strata {
namespace {

/// The arguments, with each tensor replaced by `f(argument, item)`.
template <class F>
Values map_arguments(const BatchCall& call, const F& f) {
  Values args;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.args[i].kind() != Value::Kind::tensor_list) {
      args.push_back(call.args[i].is_tensor() ? Value(f(i, 0)) : call.args[i]);
      continue;
    }
    std::vector<Tensor> items;
    for (const Tensor& item : call.args[i].tensors()) {
      items.push_back(item.defined() ? f(i, items.size()) : item);
    }
    args.emplace_back(std::move(items));
  }
  return args;
}

int64_t example_rank(const BatchCall& call, size_t argument, size_t item = 0) {
  return call.args[argument].tensors()[item].dim() - (call.dim_of(argument, item) ? 1 : 0);
}

/// What a pointwise rule needs to know of the tensors of one example.
struct Operands {
  explicit Operands(const BatchCall& call) {
    std::optional<DType> first;
    for (size_t i = 0; i < call.args.size(); ++i) {
      const std::span<const Tensor> tensors = call.args[i].tensors();
      for (size_t item = 0; item < tensors.size(); ++item) {
        if (!tensors[item].defined()) {
          continue;
        }
        const TensorSpec& spec = tensors[item].spec();
        const BatchDim dim = call.dim_of(i, item);
        const int64_t own = spec.dim() - (dim ? 1 : 0);
        rank = std::max(rank, own);
        least_batched_rank = dim ? std::min(least_batched_rank, own) : least_batched_rank;
        batches_are_first = batches_are_first && dim.value_or(0) == 0;
        first = first.value_or(spec.dtype);
        differ_in_dtype = differ_in_dtype || first != spec.dtype;
      }
    }
  }

  [[nodiscard]] bool are_aligned() const { return batches_are_first && least_batched_rank >= rank; }
  /// A batch gives one of rank 0 a dimension, and so more weight in promotion.
  [[nodiscard]] bool promote_otherwise() const {
    return least_batched_rank == 0 && differ_in_dtype;
  }

  int64_t rank = 0;
  int64_t least_batched_rank = max_rank;
  bool batches_are_first = true;
  bool differ_in_dtype = false;
};

DType promoted_for_example(const BatchCall& call) {
  Promotion promotion;
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.args[i].is_tensor()) {
      promotion.add(example_spec(call, i));
    }
  }
  return promotion.result();
}

/// Casts the tensors to the dtype that one example works in, and calls.
Values call_promoted(const BatchCall& call, const Values& args) {
  const DType result =
      call.example_results.empty() ? promoted_for_example(call) : example_result(call).dtype;
  // A factor of rank 0 keeps its range and precision beside half types.
  const bool is_half = is_half_precision(result);
  const DType widened = is_half ? DType::float32 : result;
  const DType working = result == DType::boolean ? promoted_for_example(call) : widened;
  // A bool may be a condition, and never sways promotion.
  const Values results = call.op.call(map_tensors(args, [&](const Tensor& x) {
    return x.dtype() == DType::boolean || x.spec().is_number ? x : to(x, working);
  }));
  return map_tensors(results, [&](const Tensor& x) {
    return is_half && is_floating(x.dtype()) ? to(x, result) : x;
  });
}

Value shifted(const Value& dims, int64_t rank, std::string_view name) {
  if (dims.is_number()) {
    return wrap_dim(dims.as<int64_t>(), rank, name) + 1;
  }
  auto list = wrap_dims(dims.as<Dims>(), rank, name);
  for (int64_t& dim : list) {
    ++dim;
  }
  return list;
}

}  // namespace

BatchResult batch_pointwise(const BatchCall& call) {
  const Operands operands(call);
  if (operands.are_aligned() && !operands.promote_otherwise()) {
    return {call.op.call(call.args)};
  }
  const Values args = map_arguments(
      call, [&](size_t i, size_t item) { return batch_aligned(call, operands.rank, i, item); });
  return {operands.promote_otherwise() ? call_promoted(call, args) : call.op.call(args)};
}

BatchResult batch_like(const BatchCall& call) {
  const int64_t rank = example_rank(call, 0);
  Values args = map_arguments(call, [&](size_t i, size_t item) {
    return i == 0 ? batch_first(call, 0) : batch_aligned(call, rank, i, item);
  });
  auto* const format = std::ranges::find(args, Value::Kind::memory_format, &Value::kind);
  if (format == args.end() || format->as<MemoryFormat>() == MemoryFormat::preserve ||
      format->as<MemoryFormat>() == MemoryFormat::contiguous) {
    return {call.op.call(args)};
  }
  // A format is for one rank, so the channels are put last by hand.
  *format = MemoryFormat::contiguous;
  args[0] = movedim(args[0].as<Tensor>(), 2, -1);
  return {map_tensors(call.op.call(args), [](const Tensor& x) { return movedim(x, -1, 2); })};
}

BatchRule batch_along(std::vector<std::string> names) {
  return [names = std::move(names)](const BatchCall& call) -> BatchResult {
    const auto first =
        std::ranges::find_if(call.args, [](const Value& each) { return !each.tensors().empty(); });
    const int64_t rank = example_rank(call, static_cast<size_t>(first - call.args.begin()));
    Values args = map_arguments(call, [&](size_t i, size_t item) {
      const Tensor batch = batch_first(call, i, item);
      return rank == 0 && batch.dim() == 1 ? unsqueeze(batch, 1) : batch;
    });
    for (const std::string& name : names) {
      const std::optional<size_t> index = call.op.schema().find_argument(name);
      if (!index) {
        throw DispatchError("batch_along names '{}', which is no argument of {}", name,
                            call.op.schema());
      }
      args[*index] = shifted(args[*index], rank, name);
    }
    return {map_tensors(call.op.call(args), [&](const Tensor& x) {
      return rank == 0 && x.dim() == 2 ? squeeze(x, 1) : x;
    })};
  };
}

Tensor batch_first(const BatchCall& call, size_t argument, size_t item) {
  const std::span<const Tensor> tensors = call.args[argument].tensors();
  if (item >= tensors.size() || !tensors[item].defined()) {
    return {};
  }
  const Tensor& tensor = tensors[item];
  const BatchDim dim = call.dim_of(argument, item);
  if (!dim) {
    return expand(tensor, with_batch(call.batch_size, tensor.sym_sizes()));
  }
  return *dim == 0 ? tensor : movedim(tensor, *dim, 0);
}

Tensor batch_aligned(const BatchCall& call, int64_t rank, size_t argument, size_t item) {
  if (!call.dim_of(argument, item)) {
    const std::span<const Tensor> tensors = call.args[argument].tensors();
    return item < tensors.size() ? tensors[item] : Tensor();
  }
  Tensor batch = batch_first(call, argument, item);
  while (batch.dim() <= rank) {
    batch = unsqueeze(batch, 1);
  }
  return batch;
}

TensorSpec example_spec(const BatchCall& call, size_t argument, size_t item) {
  const std::span<const Tensor> tensors = call.args[argument].tensors();
  TensorSpec spec = (item < tensors.size() ? tensors[item] : Tensor()).spec();
  if (const BatchDim dim = call.dim_of(argument, item)) {
    spec.shape.erase(spec.shape.begin() + *dim);
    spec.strides.erase(spec.strides.begin() + *dim);
  }
  return spec;
}

const TensorSpec& example_result(const BatchCall& call) {
  const auto* const spec =
      std::get_if<TensorSpec>(call.example_results.empty() ? nullptr : call.example_results.data());
  if (spec == nullptr) {
    throw DispatchError("its batch rule needs a shape rule that gives a tensor first; add one");
  }
  return *spec;
}

Shape with_batch(SymInt batch, Shape rest) {
  rest.insert(rest.begin(), batch);
  return rest;
}

}  // namespace strata
