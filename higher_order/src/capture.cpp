#include <strata/dispatch/detail/whole_call.h>
#include <strata/dispatch/module_scope.h>
#include <strata/higher_order/body.h>
#include <strata/kernels/copy.h>
#include <strata/modes/detail/capture.h>

#include <algorithm>
#include <new>

#include "shared.h"

// Capturing a function, and holding it to what a `Subgraph` promises.
namespace strata {
namespace {

/// Notes the versions of some operands, to tell afterwards whether one was written.
class WriteCheck {
 public:
  explicit WriteCheck(std::span<const Tensor> operands) {
    for (const Tensor& operand : operands) {
      versions_.push_back(operand.storage().version());
    }
  }

  /// Operands past the first ones are the stand-ins of captured tensors, which start at version 0.
  void run(std::span<const Tensor> operands, const OperandNames& names) const {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Storage& storage = operands[i].storage();
      if (storage.version() == (i < versions_.size() ? versions_[i] : 0)) {
        continue;
      }
      std::string name = fmt::format("a {} tensor that it captures", Value(operands[i]));
      if (i < versions_.size()) {
        name = names ? names(i) : fmt::format("operand {}", i);
      }
      throw BodyError("the function writes to {}, with {}; write to a clone", name,
                      storage.last_writer());
    }
  }

 private:
  std::vector<uint64_t> versions_;
};

Tensors with_own_memory(Tensors results, std::span<const Tensor> operands) {
  for (auto result = results.begin(); result != results.end(); ++result) {
    const auto is_shared = [&](const Tensor& other) { return result->shares_storage(other); };
    // A caller can describe sizes that depend on data, but not strides.
    const bool depends_on_data =
        std::ranges::any_of(result->sym_sizes(), [](SymInt size) { return !example_of(size); });
    if (depends_on_data) {
      *result = contiguous(*result);
    }
    if (std::ranges::any_of(operands, is_shared) ||
        std::any_of(results.begin(), result, is_shared) ||
        !is_known(result->sym_storage_offset() == 0) || !result->spec().is_dense()) {
      *result = clone(*result);
    }
  }
  return results;
}

detail::CapturedFunction capture_one(const TensorFunction& f, std::span<const Tensor> examples,
                                     const OperandNames& names,
                                     detail::CaptureOptions options = {}) {
  std::optional<WriteCheck> writes;
  options.finish = [&](std::span<const Tensor> operands, Tensors results) {
    writes.value().run(operands, names);
    return with_own_memory(std::move(results), operands);
  };
  const auto watched = [&](std::span<const Tensor> operands) {
    writes.emplace(operands);
    return f(operands);
  };
  return detail::capture_function(watched, examples, options);
}

/// A graph that has just been captured holds a composite only if that was to be kept whole.
struct StayWhole final : Mode {
  StayWhole() : Mode(Key::pre_autograd) {}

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

}  // namespace

Subgraph detail::recapture(const TensorFunction& f, std::span<const Tensor> examples,
                           const Decompositions& decompositions) {
  const ExcludeKeys applied_already(keys_above_composite);
  return capture_one(f, examples, {},
                     {.lifts = false, .decompositions = decompositions, .finish = {}})
      .subgraph;
}

Captured capture(const std::vector<TensorFunction>& functions, std::span<const Tensor> examples,
                 const OperandNames& names) {
  Captured all;
  std::vector<detail::CapturedFunction> each;
  for (const TensorFunction& f : functions) {
    for (const Tensor& used : each.emplace_back(capture_one(f, examples, names)).outside) {
      if (std::ranges::none_of(all.outside,
                               [&](const Tensor& seen) { return seen.is_same(used); })) {
        all.outside.push_back(used);
      }
    }
  }
  for (const detail::CapturedFunction& captured : each) {
    all.bodies.push_back(widened(captured, examples, all.outside).share());
  }
  return all;
}

std::optional<Captured> try_capture(const std::vector<TensorFunction>& functions,
                                    std::span<const Tensor> examples, const OperandNames& names) {
  try {
    return capture(functions, examples, names);
  } catch (const BodyError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;  // A plain run would need more memory still.
  } catch (const std::exception& error) {
    // If the fault lies in the function, and not in its having fakes, a plain run meets it again.
    if (current_mode(Key::proxy) != nullptr) {
      throw;
    }
    log_message(LogLevel::info, "a function runs as it is, since capturing it failed: {}",
                error.what());
    return std::nullopt;
  }
}

Tensors call_uncaptured(const TensorFunction& f, std::span<const Tensor> operands,
                        const OperandNames& names) {
  const WriteCheck writes(operands);
  Tensors results = f(operands);
  writes.run(operands, names);
  return with_own_memory(std::move(results), operands);
}

Tensor example_tensor(TensorSpec spec, Device device) {
  spec.offset = 0;
  return {std::move(spec), Storage::placeholder(INT64_MAX, device)};
}

}  // namespace strata
