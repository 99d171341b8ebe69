#include <strata/autograd/grad_mode.h>
#include <strata/distributed/collectives.h>
#include <strata/distributed/data_parallel.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "communicator.h"

namespace strata::distributed {
namespace {

using Bucket = std::vector<Tensor>;

bool is_parameter(const nn::Slot& slot) { return slot.kind == nn::Slot::Kind::parameter; }

std::string describe_slot(const nn::Slot& slot, const std::string& first_path) {
  const Tensor& x = *slot.tensor;
  std::string text = fmt::format("{} '{}' of {}{}", is_parameter(slot) ? "parameter" : "buffer",
                                 slot.path, x.dtype(), x.sym_sizes());
  if (is_parameter(slot) && !x.requires_grad()) {
    // An optimiser still applies a gradient from before the freezing.
    text += x.grad().defined() ? " (frozen, with a gradient)" : " (frozen)";
  }
  return first_path == slot.path ? text : fmt::format("{} (tied to '{}')", text, first_path);
}

/// Buckets follow from these terms alone, so ranks that agree on them fill the same ones.
void agree_on_model(std::string_view function, const nn::AnyModule& model,
                    const DataParallelOptions& options) {
  detail::Terms terms = {fmt::format("a call of {}", function),
                         fmt::format("bucket_bytes={}", options.bucket_bytes)};
  std::unordered_map<const void*, std::string> first_paths;
  for (const nn::Slot& slot : model.slots()) {
    const auto first = first_paths.try_emplace(slot.tensor->impl_or_null(), slot.path).first;
    terms.push_back(describe_slot(slot, first->second));
  }
  try {
    detail::Communicator::current().agree(terms);
  } catch (Error& error) {
    error.attribute_to(function);
    throw;
  }
}

std::vector<Bucket> fill_buckets(const std::vector<Tensor>& tensors, int64_t bucket_bytes) {
  struct Open {
    size_t index = 0;
    int64_t bytes = 0;
  };
  std::vector<Bucket> buckets;
  std::map<DType, Open> open;
  for (const Tensor& x : tensors) {
    const int64_t bytes = x.numel() * element_size(x.dtype());
    const auto last = open.find(x.dtype());
    if (last == open.end() || last->second.bytes + bytes > bucket_bytes) {
      open[x.dtype()] = {.index = buckets.size()};
      buckets.emplace_back();
    }
    Open& bucket = open[x.dtype()];
    buckets[bucket.index].push_back(x);
    bucket.bytes += bytes;
  }
  return buckets;
}

/// Joins `read(x)` for the tensors of each bucket, puts that through `collective`, and calls
/// `write(x, values)` with each one's part of the result.
template <class Read, class Collective, class Write>
void exchange_buckets(const std::vector<Tensor>& tensors, int64_t bucket_bytes, const Read& read,
                      const Collective& collective, const Write& write) {
  const NoGradScope no_grad;
  for (const Bucket& bucket : fill_buckets(tensors, bucket_bytes)) {
    std::vector<Tensor> parts;
    for (const Tensor& x : bucket) {
      parts.push_back(read(x).to(Device()).reshape({x.numel()}));
    }
    const Tensor joined = collective(cat(parts));
    int64_t start = 0;
    for (const Tensor& x : bucket) {
      write(x, joined.narrow(0, start, x.numel()).view(x.sym_sizes()));
      start += x.numel();
    }
  }
}

/// `copy_`, also into a tensor that was made by `expand`.
void overwrite(Tensor x, Tensor values) {
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (x.stride(d) == 0 && x.size(d) > 1) {
      x = x.narrow(d, 0, 1);
      values = values.narrow(d, 0, 1);
    }
  }
  x.copy_(values);
}

void copy_from_rank_0(const nn::AnyModule& model, bool with_parameters, int64_t bucket_bytes) {
  std::vector<Tensor> tensors;
  std::unordered_set<const void*> seen;
  for (const nn::Slot& slot : model.slots()) {
    if ((with_parameters || !is_parameter(slot)) &&
        seen.insert(slot.tensor->impl_or_null()).second) {
      tensors.push_back(*slot.tensor);
    }
  }
  exchange_buckets(
      tensors, bucket_bytes, std::identity(), [](const Tensor& x) { return broadcast(x, 0); },
      overwrite);
}

/// Those that have a gradient on any rank.
std::vector<Tensor> used_anywhere(const std::vector<Tensor>& parameters) {
  const Tensor is_used = Tensor::allocate({{std::ssize(parameters)}, DType::boolean});
  std::ranges::transform(parameters, is_used.borrowed_data<bool>(),
                         [](const Tensor& x) { return x.grad().defined(); });
  const Tensor by_any = all_reduce(is_used, ReduceOp::max);
  std::vector<Tensor> used;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (by_any.borrowed_span<const bool>()[i]) {
      used.push_back(parameters[i]);
    }
  }
  return used;
}

}  // namespace

DataParallel::DataParallel(nn::AnyModule& model, const DataParallelOptions& options)
    : model_(&model), options_(options) {
  agree_on_model("DataParallel", model, options);
  if (options.bucket_bytes <= 0) {
    throw ValueError("DataParallel: option 'bucket_bytes' is {}, but must be positive",
                     options.bucket_bytes);
  }
  copy_from_rank_0(model, true, options.bucket_bytes);
}

void DataParallel::average_gradients() const {
  agree_on_model("average_gradients", *model_, options_);
  exchange_buckets(
      used_anywhere(model_->parameters()), options_.bucket_bytes,
      [](const Tensor& x) { return x.grad().defined() ? x.grad() : zeros_like(x); },
      [](const Tensor& grads) { return all_reduce(grads, ReduceOp::mean); },
      [](const Tensor& x, const Tensor& mean) { x.set_grad(empty_like(x).copy_(mean)); });
}

void DataParallel::broadcast_buffers() const {
  agree_on_model("broadcast_buffers", *model_, options_);
  copy_from_rank_0(*model_, false, options_.bucket_bytes);
}

}  // namespace strata::distributed
