#include "capture.h"

#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/detail/own_mode.h>
#include <strata/dispatch/detail/whole_call.h>
#include <strata/dispatch/module_scope.h>
#include <strata/higher_order/body.h>
#include <strata/kernels/copy.h>
#include <strata/modes/detail/capture.h>

#include <algorithm>

#include "shared.h"

// Capturing a function, and holding it to what a `Subgraph` promises.
namespace strata {
namespace {

/// A graph that has just been captured holds a composite only if that was to be kept whole.
struct StayWhole final : detail::OwnMode {
  Values handle(const Op& op, Arguments args) override {
    const detail::WholeCallScope scope(op.is_composite() ? &op : nullptr);
    return op.call(args);
  }
};

/// `captured`, taking all of `outside` although it uses only some.
Subgraph widened(const detail::CapturedFunction& captured, std::span<const Tensor> examples,
                 const Tensors& outside) {
  const auto is_same = [](const Tensor& a, const Tensor& b) { return a.is_same(b); };
  if (std::ranges::equal(captured.outside, outside, is_same)) {
    return captured.subgraph;
  }
  const auto pick = [&](std::span<const Tensor> all) {
    Tensors own(all.begin(), all.begin() + std::ssize(examples));
    for (const Tensor& used : captured.outside) {
      const auto found =
          std::ranges::find_if(outside, [&](const Tensor& each) { return each.is_same(used); });
      own.push_back(all[examples.size() + static_cast<size_t>(found - outside.begin())]);
    }
    StayWhole whole;
    const ModeScope scope(whole);
    const ModuleStack none;
    const ModuleScope as_each_node_says(none);
    return captured.subgraph(own);
  };
  return detail::recapture(pick, joined(examples, outside));
}

/// `is_dense` would guard the sizes at which a slice or an expanded tensor happens to be dense, and
/// the graph would then refuse those.
bool is_always_dense(const TensorSpec& spec) {
  if (std::ranges::none_of(spec.shape, &SymInt::is_symbolic)) {
    return spec.is_dense();
  }
  const Shape dense = spec.like(spec.dtype).strides;
  for (int64_t d = 0; d < spec.dim(); ++d) {
    if (!is_known((spec.strides[d] == dense[d]) | (spec.shape[d] == 1))) {
      return false;
    }
  }
  return true;
}

/// Whether anything but `tensor` itself may refer to its memory.
bool is_held_elsewhere(const Tensor& tensor) {
  return !tensor.impl().is_unique() || !tensor.storage().impl()->is_unique();
}

}  // namespace

Tensor detail::clone_result(const Tensor& result, MemoryFormat format) {
  const GradScope as_made(is_grad_enabled() || (tracks_grad(result) && !result.is_leaf()));
  return clone(result, format);
}

Tensors detail::with_own_memory(Tensors results, std::span<const Tensor> operands, size_t carried) {
  const std::span<const Tensor> carry = std::span(results).first(std::min(carried, results.size()));
  for (auto result = results.begin(); result != results.end(); ++result) {
    const auto is_shared = [&](const Tensor& other) { return result->shares_storage(other); };
    if (result - results.begin() < std::ssize(carry) &&
        (std::ranges::any_of(operands, is_shared) || std::ranges::count_if(carry, is_shared) > 1)) {
      continue;
    }
    // A caller can describe sizes that depend on data, but not strides.
    const bool depends_on_data =
        std::ranges::any_of(result->sym_sizes(), [](SymInt size) { return !example_of(size); });
    if (depends_on_data) {
      *result = contiguous(*result);
    }
    if (std::ranges::any_of(operands, is_shared)) {
      *result = clone(*result);
    } else if (std::any_of(results.begin(), result, is_shared) ||
               !is_known(result->sym_storage_offset() == 0) || !is_always_dense(result->spec())) {
      *result = clone_result(*result);
    }
  }
  return results;
}

detail::CapturedFunction detail::capture_one(const TensorFunction& f,
                                             std::span<const Tensor> examples, WriteCheck& writes,
                                             size_t carried, CaptureOptions options) {
  std::vector<bool> has_fixed_aliases;
  options.before_write = std::bind_front(&WriteCheck::admit, &writes);
  options.finish = [&](std::span<const Tensor> operands, Tensors results) {
    for (const Tensor& operand : operands) {
      has_fixed_aliases.push_back(as_fake(operand.storage())->has_fixed_aliases);
    }
    const bool keeps_aliases = writes.has_seen_write() || WritesPermitted::is_active();
    return with_own_memory(std::move(results), operands, keeps_aliases ? carried : 0);
  };
  CapturedFunction captured = capture_function(f, examples, options);
  for (size_t i = 0; i < has_fixed_aliases.size(); ++i) {
    captured.subgraph.graph().inputs()[i]->depends_on_aliasing = has_fixed_aliases[i];
  }
  return captured;
}

Subgraph detail::recapture(const TensorFunction& f, std::span<const Tensor> examples,
                           const Decompositions& decompositions) {
  const ExcludeKeys applied_already(keys_above_composite);
  const Writable anything = Writable::all();
  const OperandNames no_names;
  WriteCheck writes = [&] {
    const WritesPermitted permitted;
    return WriteCheck(anything, no_names, examples.size());
  }();
  return capture_one(f, examples, writes, SIZE_MAX,
                     {.lifts = false, .decompositions = decompositions, .finish = {}})
      .subgraph;
}

Captured detail::with_same_operands(std::span<const CapturedFunction> each,
                                    std::span<const Tensor> examples) {
  Captured all;
  for (const CapturedFunction& captured : each) {
    for (const Tensor& used : captured.outside) {
      if (std::ranges::none_of(all.outside,
                               [&](const Tensor& seen) { return seen.is_same(used); })) {
        all.outside.push_back(used);
      }
    }
  }
  for (const CapturedFunction& captured : each) {
    all.bodies.push_back(widened(captured, examples, all.outside).share());
  }
  return all;
}

Tensors call_uncaptured(const TensorFunction& f, std::span<const Tensor> operands,
                        const OperandNames& names, const Writable& writable) {
  const detail::WriteCheck writes(writable, names, operands.size());
  Tensors results = writes.run(f, operands);
  const size_t carried =
      writes.allows_any() ? std::min(writable.carried.size(), results.size()) : 0;
  const Tensors carry = detail::slice_of(results, 0, carried);
  results.erase(results.begin(), results.begin() + std::ssize(carry));
  for (Tensor& result : results) {
    // It may be a view of a captured tensor, which a later write would change.
    if (writes.allows_any() && is_held_elsewhere(result)) {
      const auto is_operand = [&](const Tensor& operand) { return operand.is_same(result); };
      result =
          std::ranges::any_of(operands, is_operand) ? clone(result) : detail::clone_result(result);
    }
  }
  return joined(carry, detail::with_own_memory(std::move(results), operands));
}

Tensor example_tensor(TensorSpec spec, Device device) {
  spec.offset = 0;
  return {std::move(spec), Storage::placeholder(INT64_MAX, device)};
}

}  // namespace strata
