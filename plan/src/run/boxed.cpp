// The routine for a call that goes through the dispatcher.
#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/has_strides.h>
#include <strata/graph/detail/host.h>
#include <strata/graph/detail/node_call.h>
#include <strata/kernels/copy.h>
#include <strata/plan/detail/planner.h>

#include "run/routine.h"

namespace strata::planning {
namespace {

class BoxedRoutine final : public Routine {
 public:
  BoxedRoutine(const Step& step, const Binder& binder) : call_(*step.as<Boxed>()) {
    for (const View& view : step.reads) {
      reads_.push_back(binder.tensor_place(view));
    }
    for (size_t i = 0; i < call_.results.size(); ++i) {
      const Buffer& buffer = binder.program.buffers[step.writes[i].buffer];
      results_.push_back({step.writes[i].buffer, buffer.is_dynamic
                                                     ? std::nullopt
                                                     : std::optional(binder.layout(buffer.spec))});
    }
  }

  void run(Frame& frame) override {
    const NoGradScope no_grad;  // The tape sees the plan as a whole.
    Values tensors;
    for (const TensorPlace& place : reads_) {
      tensors.emplace_back(place.in(frame));
    }
    const auto call = [&](Arguments given) {
      Values args = assemble(call_.args, [&](int32_t read) { return given[read].as<Tensor>(); });
      evaluate_literals(args, frame.bindings);
      return detail::GraphHost().call(*call_.node, args);
    };
    const Values results =
        call_.planner ? call_.planner->run(tensors, std::ref(call)) : call(tensors);
    if (!call_.node->defined_symbols().empty()) {
      detail::bind_results(*call_.node, results, frame.bindings);
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const auto [result, item] = call_.results[i];
      const std::span<const Tensor> given = results[result].tensors();
      frame.hold(results_[i].buffer,
                 adopted(item < given.size() ? given[item] : Tensor(), results_[i].spec));
    }
  }

 private:
  struct Result {
    BufferId buffer;
    /// Nothing if it depends on data.
    std::optional<TensorSpec> spec;
  };

  /// Compiled steps trust the sizes that were traced, so this is where a wrong shape rule shows.
  [[nodiscard]] Tensor adopted(const Tensor& given, const std::optional<TensorSpec>& spec) const {
    if (!given.defined() ||
        (spec && (given.dtype() != spec->dtype || !identical(given.sym_sizes(), spec->shape)))) {
      throw GuardError("{} gave {} where its shape rule says {}; try opcheck on it", call_.op,
                       Value(given), spec.value_or(TensorSpec()));
    }
    if (is_plain(given) && (!spec || detail::has_strides(given.spec(), spec->strides))) {
      return given;
    }
    return Tensor::allocate(spec.value_or(given.spec().like(given.dtype()))).copy_(given);
  }

  const Boxed& call_;
  std::vector<TensorPlace> reads_;
  std::vector<Result> results_;
};

}  // namespace

RoutinePtr bind_boxed(const Step& step, const Binder& binder) {
  return std::make_unique<BoxedRoutine>(step, binder);
}

}  // namespace strata::planning
