#include <strata/autograd/detail/stand_in.h>
#include <strata/core/detail/tensor_holder.h>
#include <strata/dispatch/detail/capture_watch.h>
#include <strata/higher_order/body.h>

#include <algorithm>
#include <exception>
#include <new>

#include "active_modes.h"
#include "body_layouts.h"
#include "capture.h"
#include "shared.h"

// Choosing between a function's graph and the function itself.
namespace strata {
namespace {

constexpr std::string_view stores = "stores a tensor outside itself";

/// Erases the hooks and their like from the graph of a function that never runs.
void erase_gradient_effects(Graph graph) {
  for (const char* const name :
       {"strata::register_hook", "strata::assert_requires_grad", "strata::forbid_gradient"}) {
    for (Node* const call : graph.calls_of(name)) {
      graph.erase(*call);
    }
  }
}

/// One attempt to capture the functions of a call. It stops at the first that a graph cannot stand
/// for.
class Attempt {
 public:
  struct Options {
    /// The function to start with.
    size_t first = 0;
    /// If not, no function will ever run, and so none has an effect.
    bool may_run = true;
    /// If not, a mode that a function enters sees only its capture, as in a trace.
    bool stops_at_modes = false;
    /// Whether the caller can do without graphs, should an active mode want to see each call.
    bool may_skip = false;
  };

  Attempt(const std::vector<TensorFunction>& functions, std::span<const Tensor> examples,
          const OperandNames& names, const Writable& writable, Options options) {
    if (options.may_skip && detail::mode_needs_plain_run(functions.size())) {
      return;
    }
    detail::WriteCheck writes(writable, names, examples.size());
    std::optional<Tensors> next = detail::slice_of(examples, 0);
    Tensors used;
    std::vector<detail::CapturedFunction> each;
    while (next) {
      used = *std::exchange(next, std::nullopt);
      each.clear();
      for (size_t i = 0; i < functions.size(); ++i) {
        obstacle_ = (options.first + i) % functions.size();
        const size_t carried = obstacle_ + 1 == functions.size() ? writable.carried.size() : 0;
        std::optional<detail::CapturedFunction> one =
            capture_function(functions[obstacle_], used, writes, carried, options);
        if (!one) {
          return;
        }
        each.push_back(std::move(*one));
      }
      std::ranges::rotate(each, each.end() - static_cast<ptrdiff_t>(options.first));
      try {
        next = detail::check_layouts(each, used, names, writable);
      } catch (const std::exception& error) {
        note_failure(error);
        return;
      }
    }
    std::optional<detail::WritesPermitted> keeps_aliases;
    if (writes.has_seen_write()) {
      keeps_aliases.emplace();
    }
    captured = detail::with_same_operands(each, used);
  }

  /// Whether the function at `position` was captured whole, and has left fakes outside.
  [[nodiscard]] bool can_resume(size_t position) const {
    return first_call_.has_value() && position == obstacle_;
  }

  [[nodiscard]] bool can_resume() const { return first_call_.has_value(); }

  /// Stands in for the first plain call of that function, whose C++ code has run already: its graph
  /// gives the results, and the values of the fakes that it left.
  Tensors resume(std::span<const Tensor> operands) {
    const detail::CapturedFunction call = std::exchange(first_call_, std::nullopt).value();
    const std::vector<std::pair<Tensor, Port>> fakes = escapes_->all();
    Graph graph = call.subgraph.graph();
    std::vector outputs(graph.output().operands().begin(), graph.output().operands().end());
    const size_t count = outputs.size();
    for (const auto& [fake, port] : fakes) {
      outputs.emplace_back(port);
    }
    graph.set_outputs(std::move(outputs));
    const ExcludeKeys applied_already(detail::keys_above_composite);
    Tensors results = call.subgraph(joined(operands, call.outside));
    for (size_t i = 0; i < fakes.size(); ++i) {
      escapes_->realize(fakes[i].first, results[count + i]);
    }
    escapes_->redo_stores();
    results.resize(count);
    return results;
  }

  /// Gives up on `resume`. Throws if the function has put fakes where they cannot be taken back.
  void abandon() {
    first_call_.reset();
    if (escapes_ && escapes_->discard()) {
      throw BodyError(
          "the function put a tensor in an outside container while it was captured, and {}; return "
          "the tensor, or assign it to a variable that exists. If it only fills a static or a "
          "cache, call it once before",
          failure_           ? "then failed: " + failure_text_
          : effect == stores ? "plain code would not have called it then"
                             : "also " + effect);
    }
  }

  /// Rethrows what kept a function from running on fakes, if it would in a plain run too, or if a
  /// trace needs its graph.
  void rethrow_unless_plain_may_work() const {
    if (failure_ && (is_final_ || current_mode(Key::proxy) != nullptr)) {
      std::rethrow_exception(failure_);
    }
    log_plain_run();
  }

  /// Rethrows an inner operator's refusal of an append, which a plain run would add to.
  void rethrow_if_half_done() const {
    if (failure_ && escapes_ && escapes_->has_inner_leftovers()) {
      std::rethrow_exception(failure_);
    }
  }

  void log_plain_run() const {
    if (failure_ || !effect.empty()) {
      log_message(LogLevel::info, "a function runs as it is, since {}",
                  failure_ ? "capturing it failed: " + failure_text_ : "it " + effect);
    }
  }

  /// Whether graphs will do after all, where no plain run is possible.
  [[nodiscard]] bool can_trace_effect() const {
    return effect == detail::enters_mode || effect == detail::looks_at_data;
  }

  /// Throws for a call that needs graphs after all. An enclosing body may run plainly instead.
  [[noreturn]] void refuse(std::string_view reason) {
    if (failure_) {
      (void)escapes_->discard();
      std::rethrow_exception(failure_);
    }
    abandon();
    detail::note_effect(effect);
    throw BodyError("the function {}, which its graph would lose, and it cannot run plainly: {}",
                    effect, reason);
  }

  std::optional<Captured> captured;
  /// Completes "the function ...", if that is what stopped the attempt.
  std::string effect;

 private:
  /// Call while `error` is being handled.
  void note_failure(const std::exception& error) {
    failure_ = std::current_exception();
    failure_text_ = error.what();
    // A plain run would break the same rule, or need more memory still.
    is_final_ = dynamic_cast<const BodyError*>(&error) != nullptr ||
                dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  }

  std::optional<detail::CapturedFunction> capture_function(const TensorFunction& f,
                                                           std::span<const Tensor> examples,
                                                           detail::WriteCheck& writes,
                                                           size_t carried, const Options& options) {
    escapes_.emplace();
    try {
      detail::CapturedFunction one =
          detail::capture_one(f, examples, writes, carried,
                              {.finish = {},
                               .escapes = &*escapes_,
                               .stops_at_effects = options.may_run,
                               .stops_at_modes = options.stops_at_modes});
      if (!options.may_run) {
        erase_gradient_effects(one.subgraph.graph());
      }
      const std::vector<std::pair<Tensor, Port>> fakes = escapes_->all();
      // A kernel that stores does so again when the graph runs.
      if (fakes.empty() && (!escapes_->has_stores() || escapes_->has_untracked_store())) {
        return one;
      }
      effect = stores;
      const auto is_leaf = [](const std::pair<Tensor, Port>& fake) {
        return detail::tracks_grad(fake.first) && fake.first.is_leaf();
      };
      if (!options.may_run) {
        unused_ = std::move(one);
      } else if (std::ranges::none_of(fakes, is_leaf)) {  // A graph makes no leaves.
        first_call_ = std::move(one);
      } else {
        effect = "stores a leaf that it makes";
      }
    } catch (const detail::EffectFound& found) {
      effect = found.what();
    } catch (const std::exception& error) {
      note_failure(error);
    }
    if (unused_) {
      abandon();
    }
    return std::exchange(unused_, std::nullopt);
  }

  std::optional<detail::Escapes> escapes_;
  std::optional<detail::CapturedFunction> first_call_;
  std::optional<detail::CapturedFunction> unused_;
  /// The position of the function that was captured last.
  size_t obstacle_ = 0;
  std::exception_ptr failure_;
  std::string failure_text_;
  bool is_final_ = false;
};

/// Whether a plain run made now would be one of real calls in the end, rather than be traced.
bool may_end_up_plain() {
  const detail::CaptureWatch* const outer = detail::CaptureWatch::current();
  return current_mode(Key::proxy) == nullptr || (outer != nullptr && outer->stops_at_modes());
}

}  // namespace

std::optional<double> detail::peek(Tensor selector) {
  while (selector.defined() && TensorHolder::of(selector) != nullptr) {
    selector = TensorHolder::of(selector)->held().back();
  }
  const bool is_readable = selector.defined() && selector.has_data() && selector.numel() == 1;
  return is_readable ? std::optional(selector.to_vector<double>()[0]) : std::nullopt;
}

Captured capture(const std::vector<TensorFunction>& functions, std::span<const Tensor> examples,
                 const OperandNames& names, const Writable& writable) {
  Attempt attempt(functions, examples, names, writable, {});
  if (!attempt.captured) {
    attempt.refuse("the operator needs its graph");
  }
  return std::move(*attempt.captured);
}

Captured detail::capture_for_shapes(const std::vector<TensorFunction>& functions,
                                    std::span<const Tensor> examples, const OperandNames& names,
                                    const Writable& writable) {
  Attempt attempt(functions, examples, names, writable, {.may_run = false});
  if (!attempt.captured) {
    attempt.refuse("there are no rows to tell the shapes of its results");
  }
  return std::move(*attempt.captured);
}

std::optional<Captured> try_capture(const std::vector<TensorFunction>& functions,
                                    std::span<const Tensor> examples, const OperandNames& names,
                                    const Writable& writable) {
  Attempt attempt(functions, examples, names, writable,
                  {.stops_at_modes = may_end_up_plain(), .may_skip = true});
  if (!attempt.captured) {
    attempt.rethrow_unless_plain_may_work();
    attempt.abandon();
  }
  return std::move(attempt.captured);
}

detail::CaptureForKernel detail::try_capture_for_kernel(bool may_resume, TensorFunction& f,
                                                        std::span<const Tensor> examples) {
  const auto attempt = std::make_shared<Attempt>(
      std::vector{f}, examples, OperandNames(), Writable(),
      Attempt::Options{.stops_at_modes = may_end_up_plain(), .may_skip = true});
  if (attempt->captured) {
    return {.captured = std::move(attempt->captured), .first_call = nullptr};
  }
  attempt->rethrow_unless_plain_may_work();
  if (!attempt->can_resume() || !may_resume) {
    attempt->abandon();
    return {};
  }
  f = [f, weak = std::weak_ptr(attempt)](std::span<const Tensor> operands) {
    const std::shared_ptr<Attempt> alive = weak.lock();
    return alive && alive->can_resume() ? alive->resume(operands) : f(operands);
  };
  return {.captured = std::nullopt, .first_call = attempt};
}

Tensors detail::capture_or_call(const TensorFunction& f, std::span<const Tensor> operands,
                                const std::function<Tensors(const Captured&)>& with_graph,
                                const std::function<Tensors()>& plainly) {
  Attempt attempt({f}, operands, {}, {}, {.stops_at_modes = may_end_up_plain(), .may_skip = true});
  if (attempt.captured) {
    return with_graph(*attempt.captured);
  }
  attempt.rethrow_if_half_done();
  attempt.log_plain_run();
  if (attempt.can_resume()) {
    return attempt.resume(operands);
  }
  attempt.abandon();
  return plainly();
}

Tensors capture_or_run(const std::vector<TensorFunction>& functions,
                       std::span<const Tensor> examples, const OperandNames& names,
                       const Writable& writable,
                       const std::function<Tensors(const Captured&)>& with_graphs,
                       const std::function<Tensors(std::span<const TensorFunction>)>& plainly,
                       std::optional<size_t> only) {
  Attempt attempt(
      functions, examples, names, writable,
      {.first = only.value_or(0), .stops_at_modes = may_end_up_plain(), .may_skip = true});
  if (attempt.captured) {
    return with_graphs(*attempt.captured);
  }
  attempt.rethrow_unless_plain_may_work();
  if (!attempt.can_resume()) {
    attempt.abandon();
  }
  const Writable uncarried{.operands = writable.operands, .captured = writable.captured};
  bool is_in_function = false;
  int64_t calls = 0;
  std::vector<TensorFunction> plain;
  plain.reserve(functions.size());
  for (size_t i = 0; i < functions.size(); ++i) {
    plain.emplace_back([&, i](std::span<const Tensor> operands) {
      is_in_function = true;
      ++calls;
      const bool resumes = attempt.can_resume(i);
      if (only && !resumes) {
        attempt.abandon();
      }
      const TensorFunction resume = std::bind_front(&Attempt::resume, &attempt);
      Tensors results = call_uncaptured(resumes ? resume : functions[i], operands, names,
                                        i + 1 == functions.size() ? writable : uncarried);
      is_in_function = false;
      return results;
    });
  }
  try {
    Tensors results = plainly(plain);
    is_in_function = true;
    attempt.abandon();
    return results;
  } catch (const Error& error) {
    if (is_in_function || attempt.effect.empty()) {
      throw;
    }
    // The predicate or the length has no value. At most a loop's test has run.
    if (!attempt.can_trace_effect() || calls > 1) {
      attempt.refuse(error.what());
    }
  }
  detail::note_effect(attempt.effect);
  return with_graphs(capture(functions, examples, names, writable));
}

}  // namespace strata
