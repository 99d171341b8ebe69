#include "rows.h"

#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/views.h>

#include <algorithm>

#include "shared.h"
#include "write_check.h"

namespace strata::detail {

Tensors row_examples(std::span<const Tensor> xs) {
  Tensors rows;
  for (const Tensor& x : xs) {
    TensorSpec spec = x.spec();
    spec.shape.erase(spec.shape.begin());
    spec.strides.erase(spec.strides.begin());
    rows.push_back(example_tensor(std::move(spec), x.device()));
  }
  return rows;
}

Tensors carry_examples(std::span<const Tensor> carried) {
  Tensors examples;
  for (const Tensor& tensor : carried) {
    examples.push_back(example_tensor({tensor.sym_sizes(), tensor.dtype()}, tensor.device()));
  }
  return examples;
}

std::vector<TensorSpec> carry_specs(std::span<const Tensor> carried) {
  return unbox<std::vector<TensorSpec>>(carry_examples(carried));
}

Tensors last_carry(std::span<const Tensor> carry, std::span<const Tensor> init) {
  Tensors results(carry.size());
  std::ranges::transform(carry, init, results.begin(), [](const Tensor& last, const Tensor& first) {
    return last.is_same(first) ? clone(last, MemoryFormat::contiguous) : contiguous(last);
  });
  return results;
}

Tensors last_plain_carry(std::span<const Tensor> carry, std::span<const Tensor> init) {
  if (!writes_are_permitted()) {
    return last_carry(carry, init);
  }
  Tensors copies(carry.size());
  std::ranges::transform(carry, copies.begin(), [&](const Tensor& last) {
    const auto is_last = [&](const Tensor& first) { return first.is_same(last); };
    return std::ranges::any_of(init, is_last) ? clone(last, MemoryFormat::contiguous)
                                              : clone_result(last, MemoryFormat::contiguous);
  });
  return copies;
}

Tensors scalars_on(Device device, Tensors carry) {
  for (Tensor& tensor : carry) {
    if (!device.is_cpu() && tensor.device().is_cpu() && tensor.dim() == 0) {
      tensor = tensor.to(device);
    }
  }
  return carry;
}

Tensors rows_at(std::span<const Tensor> xs, int64_t index) {
  Tensors rows(xs.size());
  std::ranges::transform(xs, rows.begin(), [&](const Tensor& x) { return select(x, 0, index); });
  return rows;
}

Batched batched_rows(const BatchCall& call, size_t argument) {
  Batched xs = batched_argument(call, argument);
  for (size_t i = 0; i < xs.tensors.size(); ++i) {
    xs.tensors[i] = xs.dims[i] ? transpose(xs.tensors[i], 0, 1) : xs.tensors[i];
  }
  return xs;
}

Tensors zeros_for(std::span<const TensorSpec> specs, Device device) {
  Tensors results;
  for (const TensorSpec& spec : specs) {
    results.push_back(zeros(spec.shape, {spec.dtype, device}));
  }
  return results;
}

const Tensor& Stacks::stack_for(size_t position, const Tensor& result, int64_t row_dim) {
  const auto row = std::span(result.sym_sizes()).subspan(static_cast<size_t>(row_dim));
  if (position == stacks_.size()) {
    return stacks_.emplace_back(new_empty(result, with_batch(length_, row)));
  }
  const auto first = std::span(stacks_[position].sym_sizes()).subspan(1);
  if (!std::ranges::equal(row, first, {}, &SymInt::word, &SymInt::word)) {
    throw BodyError("output {} has shape {} in one iteration, but {} in another", position,
                    Shape(first), Shape(row));
  }
  return stacks_[position];
}

void Stacks::put(int64_t index, std::span<const Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    copy_(select(stack_for(i, results[i], 0), 0, index), results[i]);
  }
}

void Stacks::put_many(int64_t start, std::span<const Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    copy_(narrow(stack_for(i, results[i], 1), 0, start, results[i].sym_size(0)), results[i]);
  }
}

Tensors stack_columns(const std::vector<Tensors>& rows, size_t start, size_t count) {
  Tensors stacks;
  for (size_t position = start; position < start + count; ++position) {
    Tensors column(rows.size());
    std::ranges::transform(rows, column.begin(), [&](const Tensors& row) { return row[position]; });
    stacks.push_back(stack(column));
  }
  return stacks;
}

}  // namespace strata::detail
