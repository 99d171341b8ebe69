#include "trace/trace_watch.h"

#include <strata/autograd/detail/effect_recorder.h>
#include <strata/autograd/detail/slots.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/detail/own_mode.h>
#include <strata/graph/subgraph.h>
#include <strata/modes/detail/capture.h>

#include <algorithm>
#include <atomic>

#include "trace/gradient_refusal.h"

namespace strata::detail {
namespace {

bool is_same_argument(const Value& a, const Value& b) {
  if (a.tensors().empty() || b.tensors().empty()) {
    return to_string(a) == to_string(b);
  }
  return std::ranges::equal(a.tensors(), b.tensors(), &Tensor::is_same);
}

std::vector<Tensor> differentiable_among(Arguments values) {
  std::vector<Tensor> found;
  for_each_tensor(values, [&](const Tensor& tensor) {
    if (autograd::has_gradient_dtype(tensor.dtype()) && !tensor.spec().is_number) {
      found.push_back(tensor);
    }
  });
  return found;
}

}  // namespace

/// With no function, it only tells whether a gradient has arrived.
class TraceWatch::RecordedHook final : public Callable {
 public:
  explicit RecordedHook(Hook hook) : function(std::move(hook)) {}

  [[nodiscard]] Values call(Arguments args) const override {
    return {function && !is_removed ? function(args[0].as<Tensor>()) : Tensor()};
  }
  [[nodiscard]] std::string describe() const override { return "<hook>"; }

  Hook function;
  std::atomic<bool> is_removed = false;
  bool is_spent = false;
};

TraceWatch::TraceWatch(Tracer& tracer)
    : CaptureWatch(tracer),
      tracer_(tracer),
      listener_(tracer, [this](const Op& op, Arguments args, Arguments /*results*/) {
        check_draws(op, args);
      }) {}

TraceWatch::~TraceWatch() {
  for (Pending& each : pending_) {
    each.on_tape.remove();  // The tensor may be a real one.
  }
}

void TraceWatch::follow(const Tensor& tensor, Node& call, std::shared_ptr<RecordedHook> hook) {
  const CaptureWatch::Pause unheard;
  Pending& added = pending_.emplace_back(Pending{&call, hook, {}});
  added.on_tape = tensor.register_hook([this, hook = std::move(hook)](const Tensor& grad) {
    // That a gradient has arrived implies the answer to a question. A hook serves later passes too.
    hook->is_spent = !hook->function || !pass_retains_graph_;
    return hook->call(Values{grad})[0].as<Tensor>();
  });
}

bool TraceWatch::has_own_effects(const Mode& mode) {
  // All that these do is in the calls that they make, and so in the graph.
  constexpr KeySet recorded = transform_keys | KeySet{Key::autocast, Key::proxy, Key::fake};
  const ModeFrame* frame = thread_state.frames;
  while (frame != nullptr && frame->mode != &mode) {
    frame = frame->next;
  }
  return !recorded.has(mode.key()) && frame == nullptr;
}

void TraceWatch::hear_mode_entered(const Mode& mode) {
  if (has_own_effects(mode) && dynamic_cast<const OwnMode*>(&mode) == nullptr) {
    Assumptions::refuse(enters_mode);
  }
}

void TraceWatch::hear_failed_read() { Assumptions::refuse("reads the elements of a tensor"); }

void TraceWatch::hear_host_access() {
  Assumptions::refuse("prints a tensor, or takes a pointer to one");
}

void TraceWatch::hear_question(const Tensor& tensor, bool answer) {
  static const Op guard = get_op("strata::assert_requires_grad");
  // A plan is made for arguments that require grad or not, and so needs no guard.
  if (!tracer_.tracks(tensor) || Assumptions::current() != nullptr) {
    return;
  }
  Node& call = tracer_.record_effect(guard, Values{tensor, answer});
  if (answer) {
    follow(tensor, call, std::make_shared<RecordedHook>(nullptr));
  }
}

void TraceWatch::hear_backward(std::span<const Tensor> /*inputs*/, bool retains_graph) {
  pass_retains_graph_ = retains_graph;
}

std::function<void()> TraceWatch::add_hook(const Tensor& tensor, Hook hook) {
  static const Op add = get_op("strata::register_hook");
  const auto recorded = std::make_shared<RecordedHook>(std::move(hook));
  static const Op forbid = get_op("strata::forbid_gradient");
  const auto* const refusal = recorded->function.target<GradientRefusal>();
  Node& call =
      refusal != nullptr
          ? tracer_.record_effect(forbid, Values{tensor, std::vector{tensor}, refusal->reason})
          : tracer_.record_effect(add, Values{tensor, CallablePtr(recorded)});
  follow(tensor, call, recorded);
  return [weak = std::weak_ptr(recorded)] {
    if (const auto alive = weak.lock()) {
      alive->is_removed = true;
    }
  };
}

void TraceWatch::take_seed(uint64_t seed) {
  EffectRecorder::for_effect("calls manual_seed")
      ->record_effect("manual_seed", {}, false,
                      [seed](std::span<const Tensor>) { manual_seed(seed); });
}

void TraceWatch::hear_state_set() {
  EffectRecorder::refuse("sets the state of a generator, or forks one", "do that outside it");
}

void TraceWatch::hear_generator_made(const Generator& generator) {
  own_generators_.push_back(generator);
}

void TraceWatch::check_draws(const Op& op, Arguments args) {
  if (own_generators_.empty()) {
    return;
  }
  const std::vector<Generator> used = generators_of(op, args);
  if (std::ranges::find_first_of(used, own_generators_) != used.end()) {
    constexpr std::string_view draws = "draws from a generator that it makes";
    hear_effect(draws);
    throw TraceError(
        "the function {}, which its graph would not make again; make it outside, or use "
        "manual_seed()",
        draws);
  }
}

// The tape differentiates the call that a mode beneath it was given, but the graph holds the calls
// that the mode made. Unless those are the same, the graph's gradient would be another.
Values TraceWatch::pass_to(Mode& mode, const Op& op, Arguments args) {
  static const Op forbid = get_op("strata::forbid_gradient");
  if (mode.key() < Key::user || mode.key() >= Key::autograd || !thread_state.grad_enabled ||
      op.has_tag(Tag::non_differentiable)) {
    return mode.handle(op, args);
  }
  std::vector<std::pair<Tensor, uint64_t>> passed_on;
  const Tracer::Listener listener(tracer_, [&](const Op& made, Arguments given, Arguments results) {
    if (made == op && std::ranges::equal(given, args, is_same_argument)) {
      for_each_tensor(results, [&](const Tensor& result) {
        passed_on.emplace_back(result, result.storage().version());
      });
    }
  });
  Values results = mode.handle(op, args);
  const std::vector<Tensor> sources = differentiable_among(args);
  for (const Tensor& result : differentiable_among(results)) {
    const auto is_untouched = [&](const std::pair<Tensor, uint64_t>& own) {
      return own.first.is_same(result) && own.second == result.storage().version();
    };
    if (!sources.empty() && std::ranges::none_of(passed_on, is_untouched)) {
      const std::string reason = fmt::format(
          "a mode replaced the result of {} while it was traced, so the graph cannot give the "
          "function's gradient; trace the backward pass too, or give the mode Key::pre_autograd",
          op.full_name());
      (void)tracer_.record_effect(forbid, Values{result, sources, reason});
    }
  }
  return results;
}

bool TraceWatch::finish(Graph& graph) {
  bool has_hook = false;
  for (const Pending& each : pending_) {
    if (each.hook->is_spent || each.hook->is_removed) {
      graph.erase(*each.call);
    } else {
      has_hook = has_hook || each.hook->function;
    }
  }
  return has_hook;
}

}  // namespace strata::detail
