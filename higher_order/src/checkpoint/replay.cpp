#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/pass_scope.h>
#include <strata/core/detail/mask_stream.h>
#include <strata/dispatch/mode.h>
#include <strata/higher_order/kernels.h>

#include <algorithm>
#include <unordered_map>

#include "checkpoint/record.h"

// The backward half of an eager checkpoint.
namespace strata::detail::checkpointing {
namespace {

Values repeat_call(const Step& step, Arguments args) {
  if (!step.draws.empty() && step.dropout_stream != mask_stream()) {
    throw AutogradError(
        "checkpoint: the dropout stream has changed since forward, so the same numbers cannot be "
        "drawn again; call set_dropout_stream() before forward or after backward");
  }
  const ReplayedDraws draws(step.draws);
  return step.op.call(args);
}

/// Rises if a tensor is written to, or handed out for writing.
uint64_t count_writes(Arguments values) {
  uint64_t count = 0;
  for_each_tensor(values, [&](const Tensor& tensor) {
    const Storage& storage = tensor.storage();
    count += storage.version() + (has_user_pointer(storage) ? 1 : 0);
  });
  return count;
}

bool is_same_argument(const Value& a, const Value& b) {
  const auto is_same = [](const Tensor& x, const Tensor& y) { return x.is_same(y); };
  return &a == &b ||
         (a.kind() == b.kind() && std::ranges::equal(a.tensors(), b.tensors(), is_same) &&
          to_string(a) == to_string(b));
}

/// Lets the User modes watch a step, and takes its results from beneath them. The record has their
/// effect on forward already, and what they do now must not change what was saved.
class StepTap final : public Mode {
 public:
  StepTap(const Step& step, Arguments args) : Mode(Key::schema_check), step_(step), args_(args) {}

  /// Nothing if a mode did not pass the call on as it was, or wrote to one of its tensors.
  std::optional<Values> run() {
    const ModeScope scope(*this);
    writes_ = count_writes(args_);
    (void)step_.op.call(args_);
    return results_ && writes_ == count_writes(args_) + count_writes(*results_)
               ? std::move(results_)
               : std::nullopt;
  }

  Values handle(const Op& op, Arguments args) override {
    if (results_ || op != step_.op || !std::ranges::equal(args, args_, is_same_argument) ||
        writes_ != count_writes(args_)) {
      return op.call(args);
    }
    Values results = repeat_call(step_, args_);
    writes_ = count_writes(args_) + count_writes(results);
    return results_.emplace(std::move(results));
  }

 private:
  const Step& step_;
  Arguments args_;
  uint64_t writes_ = 0;
  std::optional<Values> results_;
};

/// The storage of `result`, laid out as in forward. Saved-tensor hooks may have changed the strides
/// of an operand, and so those of the result.
Storage as_recorded(const Step& step, const Step::Output& output, const Tensor& result) {
  const TensorSpec& spec = output.made.spec;
  if (!result.defined() || result.dtype() != spec.dtype || result.device() != output.device ||
      !identical(result.sym_sizes(), spec.shape)) {
    throw AutogradError(
        "checkpoint: {} gave {}{} on {} in forward, but {} when it was repeated; have the policy "
        "keep its results",
        step.op, spec.dtype, spec.shape, output.device, Value(result));
  }
  if (identical(result.spec(), spec)) {
    return result.storage();
  }
  const RestoreKeys restore;
  hide_from(Key::cpu);
  return Tensor::allocate(spec, output.device).copy_(result).storage();
}

/// Makes some saved tensors again, and frees each temporary after its last use.
class Replay {
 public:
  Replay(const Record& record, const Record::Saves& wanted)
      : record_(record), wanted_(wanted), positions_(record.steps_for(wanted)) {
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i]->held) {
        fetch(*wanted[i]->held);
      } else {
        saves_of_.emplace(wanted[i]->made.state, i);
      }
    }
    for (const size_t position : positions_) {
      for (const Step::Input& input : record.steps[position].inputs) {
        if (input.held) {
          fetch(*input.held);
        } else {
          last_use_[input.made.state] = position;
        }
      }
    }
  }

  Tensors run() {
    const PhaseScope phase(Phase::recomputation);
    const BlockingCopies blocking;
    const std::vector<DrawMark> marks = [] {
      const HeldDraws now({default_generator()});
      return std::vector(now.marks().begin(), now.marks().end());
    }();
    const ReplayedDraws unmoved(marks);  // For a mode that draws.
    if (!run_under({Key::user, Key::schema_check})) {
      (void)run_under({});
    }
    return std::move(saved_);
  }

 private:
  void fetch(const Held& held) {
    if (!held_.contains(&held)) {
      held_.emplace(&held, held.get());
    }
  }

  /// Hides all but the `shown` keys. False if one of their modes has spoilt a step.
  bool run_under(KeySet shown) {
    const RestoreKeys restore;
    ThreadKeys& keys = thread_state.keys;
    shown -= keys.excluded;
    const KeySet modes = keys.modes & shown;
    hide_from(Key::cpu);
    keys.modes = modes;
    keys.excluded -= shown;
    states_.clear();
    saved_.clear();
    for (const std::shared_ptr<const Source>& save : wanted_) {
      saved_.push_back(save->held ? held_.at(save->held.get()) : Tensor());
    }
    return std::ranges::all_of(positions_, [&](size_t position) { return run_step(position); });
  }

  bool run_step(size_t position) {
    const Step& step = record_.steps[position];
    const ResumedPlace in_its_modules(step.place.get());
    const Tensors inputs = inputs_of(step);
    const Values args = with_tensors(step.args, inputs);
    const std::optional<Values> results =
        current_mode(Key::user) != nullptr ? StepTap(step, args).run() : repeat_call(step, args);
    if (!results) {
      return false;
    }
    for (const Step::Input& input : step.inputs) {
      if (!input.held && last_use_.at(input.made.state) == position) {
        states_.erase(input.made.state);
      }
    }
    const Tensors fresh = tensors_of(*results);
    for (const Step::Output& output : step.outputs) {
      const size_t i = output.position;
      deliver(output.made.state,
              output.is_write ? inputs[i].storage()
                              : as_recorded(step, output, i < fresh.size() ? fresh[i] : Tensor()));
    }
    return true;
  }

  Tensors inputs_of(const Step& step) {
    for (const Step::Input& input : step.inputs) {
      if (input.is_written && saves_of_.contains(input.made.state)) {
        Storage& storage = states_.at(input.made.state);
        storage = copy_bytes(storage, 0, storage.bytes());
      }
    }
    Tensors inputs;
    inputs.reserve(step.inputs.size());
    for (const Step::Input& input : step.inputs) {
      inputs.push_back(input.held ? held_.at(input.held.get())
                                  : Tensor(input.made.spec, states_.at(input.made.state)));
    }
    return inputs;
  }

  void deliver(size_t state, const Storage& storage) {
    if (last_use_.contains(state)) {
      states_.emplace(state, storage);
    }
    for (auto [save, end] = saves_of_.equal_range(state); save != end; ++save) {
      saved_[save->second] = Tensor(wanted_[save->second]->made.spec, storage);
    }
  }

  const Record& record_;
  const Record::Saves& wanted_;
  std::vector<size_t> positions_;
  // By state.
  std::unordered_multimap<size_t, size_t> saves_of_;
  std::unordered_map<size_t, size_t> last_use_;
  std::unordered_map<size_t, Storage> states_;

  std::unordered_map<const Held*, Tensor> held_;
  Tensors saved_;
};

}  // namespace

Tensor recompute(const Record& record, const std::shared_ptr<const Source>& saved) {
  autograd::PassScope* const pass = autograd::PassScope::current();
  if (pass != nullptr) {
    if (Tensor ready = pass->use(saved.get()); ready.defined()) {
      return ready;
    }
    const Record::Saves all = record.live_saves();
    std::optional<Replay> replay;
    try {
      replay.emplace(record, all);
    } catch (const AutogradError& error) {
      // A held tensor has been written to, but this pass may never need it.
      log_message(LogLevel::info, "a checkpoint recomputes one tensor at a time: {}", error.what());
    }
    if (replay) {
      Tensors tensors = replay->run();
      for (size_t i = 0; i < all.size(); ++i) {
        pass->keep(all[i], std::move(tensors[i]));
      }
      return pass->use(saved.get());
    }
  }
  const Record::Saves one = {saved};
  return Replay(record, one).run()[0];
}

}  // namespace strata::detail::checkpointing
