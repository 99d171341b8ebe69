#include <strata/autograd/detail/writing_call.h>
#include <strata/core/detail/mask_stream.h>
#include <strata/dispatch/mode.h>
#include <strata/graph/subgraph.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>

#include "checkpoint/record.h"

// The forward half of an eager checkpoint.
namespace strata::detail::checkpointing {
namespace {

/// Whether its storage and its geometry say all that there is to say.
bool is_ordinary(const Tensor& tensor) {
  return tensor.has_data() && tensor.keys() - Key::autograd == KeySet(tensor.device().key());
}

/// Whether a second call on the same elements, wherever they lie, would do the same and no more.
bool is_repeatable(const Op& op, Arguments args) {
  // A function among the arguments may be C++ code, or carry modes that will have ended.
  return !op.has_tag(Tag::effectful) && !op.has_tag(Tag::nondeterministic) &&
         !op.has_tag(Tag::addresses_storage) &&
         std::ranges::count(args, Value::Kind::callable, &Value::kind) == 0;
}

bool computes_tensors(const Op& op) {
  const Schema& schema = op.schema();
  const auto holds_tensors = [](const Parameter& result) { return result.type.holds_tensors(); };
  return schema.is_mutating() ||
         (!schema.returns_views() && std::ranges::any_of(schema.results, holds_tensors));
}

/// Stands beneath the tape and the User modes, so the record has what those made of each call.
class CallRecorder final : public Mode {
 public:
  explicit CallRecorder(const CheckpointOptions& options)
      : Mode(Key::schema_check), options_(options) {}

  Values handle(const Op& op, Arguments args) override {
    std::optional<Step> step = begin_step(op, args);
    autograd::for_each_written(op, [&](size_t index) {
      for_each_tensor(args.subspan(index, 1), [&](const Tensor& x) { prepare_write(x.storage()); });
    });
    const CallInProgress in_progress(depth_);
    if (step) {
      return run_step(std::move(*step), args);
    }
    Values results = op.call(args);
    for_each_tensor(results, [&](const Tensor& result) { (void)adopt(result); });
    return results;
  }

  Unpacker pack(const Tensor& tensor) {
    if (!is_ordinary(tensor)) {
      return {};
    }
    const auto saved = std::make_shared<const Source>(source_of(tensor));
    record_->saves.push_back(saved);
    return [record = record_, saved] { return recompute(*record, saved); };
  }

  /// Lets go of all that backward will not need. Call once the scopes have ended.
  void finish() {
    std::deque<Step> needed;
    for (const size_t position : record_->steps_for(record_->live_saves())) {
      needed.push_back(std::move(record_->steps[position]));
    }
    record_->steps = std::move(needed);
    for (auto& [address, entry] : entries_) {
      // The function's next call is likely to write it again, and may come before backward.
      if (entry.is_written && !entry.is_freed) {
        for_each_alive(entry.holds, &Held::make_private);
      }
    }
    for_each_alive(holds_, &Held::pack);
  }

 private:
  using Holds = std::vector<std::weak_ptr<Held>>;

  /// What is known of one storage. It does not keep that alive.
  struct Entry {
    /// Null unless the function made it. Once it is true, the address may be another storage's.
    std::shared_ptr<std::atomic<bool>> is_freed;
    /// Nothing if the record cannot make what it holds now.
    std::optional<size_t> state;
    uint64_t version = 0;
    Holds holds;
    bool is_written = false;
  };

  class [[nodiscard]] CallInProgress {
   public:
    explicit CallInProgress(int& depth) : depth_(++depth) {}
    CallInProgress(const CallInProgress&) = delete;
    CallInProgress& operator=(const CallInProgress&) = delete;
    ~CallInProgress() { --depth_; }

   private:
    int& depth_;
  };

  static void for_each_alive(const Holds& holds, void (Held::*act)()) {
    for (const std::weak_ptr<Held>& each : holds) {
      if (const std::shared_ptr<Held> held = each.lock()) {
        std::invoke(act, *held);
      }
    }
  }

  Entry& entry_of(const Storage& storage) {
    Entry& entry = entries_[storage.impl()];
    if (entry.is_freed && *entry.is_freed) {
      entry = {};
    }
    if (storage.version() != entry.version || has_user_pointer(storage)) {
      entry.state.reset();  // It was written, or may have been, out of this mode's sight.
    }
    return entry;
  }

  /// Whether a replay could not count on it, even if it were held: the function may fill it again
  /// through a pointer, or it wraps memory that may be a local variable's.
  bool is_volatile(const Storage& storage) {
    const StorageImpl& impl = *storage.impl();
    return (entry_of(storage).is_freed && has_user_pointer(storage)) ||
           (impl.memory == StorageImpl::Memory::foreign && !impl.deleter);
  }

  Source source_of(const Tensor& tensor) {
    Entry& entry = entry_of(tensor.storage());
    if (entry.state) {
      return {.held = nullptr, .made = {*entry.state, tensor.spec()}};
    }
    Holds& holds = entry.holds;
    std::shared_ptr<Held> held = holds.empty() ? nullptr : holds.back().lock();
    if (!held || !held->is(tensor)) {
      held = std::make_shared<Held>(tensor);
      holds.push_back(held);
      holds_.push_back(held);
    }
    return {.held = std::move(held), .made = {}};
  }

  void prepare_write(const Storage& storage) {
    Entry& entry = entry_of(storage);
    for_each_alive(std::exchange(entry.holds, {}), &Held::make_private);
    entry.state.reset();
    entry.is_written = true;
  }

  /// Says whether `result` is new memory, which it then knows for the function's own.
  bool adopt(const Tensor& result) {
    const Storage& storage = result.storage();
    if (depth_ > 1 || !is_ordinary(result) || !result.impl().is_unique() ||
        !storage.impl()->is_unique() || storage.impl()->memory != StorageImpl::Memory::owned) {
      return false;
    }
    const auto is_freed = std::make_shared<std::atomic<bool>>(false);
    storage.on_release([is_freed] { *is_freed = true; });
    (entries_[storage.impl()] = {}).is_freed = is_freed;
    return true;
  }

  /// Nothing if the call will not be repeated.
  std::optional<Step> begin_step(const Op& op, Arguments args) {
    // An operator that takes a function shows that function's calls too, while it runs.
    bool repeats = depth_ == 0 && computes_tensors(op) && is_repeatable(op, args) &&
                   current_mode(Key::fake) == nullptr;
    for (size_t i = 0; i < args.size(); ++i) {
      for_each_tensor(args.subspan(i, 1), [&](const Tensor& x) {
        repeats = repeats && is_ordinary(x) && !is_volatile(x.storage()) &&
                  (!op.schema().arguments[i].is_written() || entry_of(x.storage()).state);
      });
    }
    if (!repeats || (options_.keep && options_.keep(op, args))) {
      return std::nullopt;
    }
    std::vector<Step::Input> inputs;
    for (size_t i = 0; i < args.size(); ++i) {
      for_each_tensor(args.subspan(i, 1), [&](const Tensor& x) {
        inputs.push_back({source_of(x), op.schema().arguments[i].is_written()});
      });
    }
    return Step{.op = op,
                .args = map_tensors(args, [](const Tensor&) { return placeholder_leaf(); }),
                .inputs = std::move(inputs),
                .outputs = {},
                .draws = {},
                .dropout_stream = mask_stream(),
                .place = PlaceScope::current_place()};
  }

  Values run_step(Step step, Arguments args) {
    const std::vector<Generator> generators = generators_of(step.op, args);
    const HeldDraws before(generators);
    const DrawWatch draws;
    Values results = step.op.call(args);
    bool repeats = true;
    if (!generators.empty() || draws.has_seen_draw()) {
      // If those that it announced stand still, its numbers came from somewhere else.
      repeats = !std::ranges::equal(before.marks(), HeldDraws(generators).marks(), {},
                                    &DrawMark::state, &DrawMark::state);
      step.draws.assign(before.marks().begin(), before.marks().end());
    }
    size_t position = 0;
    for_each_tensor(results, [&](const Tensor& result) {
      if (adopt(result) && repeats) {
        add_output(step, result, position, false);
      }
      ++position;
    });
    position = 0;
    for_each_tensor(args, [&](const Tensor& x) {
      if (step.inputs[position].is_written && repeats && entry_of(x.storage()).is_freed) {
        add_output(step, x, position, true);
      }
      ++position;
    });
    if (!step.outputs.empty()) {
      record_->steps.push_back(std::move(step));
    }
    return results;
  }

  void add_output(Step& step, const Tensor& tensor, size_t position, bool is_write) {
    step.outputs.push_back(
        {{record_->state_count, tensor.spec()}, tensor.device(), position, is_write});
    Entry& entry = entry_of(tensor.storage());
    entry.state = record_->state_count++;
    entry.version = tensor.storage().version();
  }

  const CheckpointOptions& options_;
  std::shared_ptr<Record> record_ = std::make_shared<Record>();
  std::unordered_map<const StorageImpl*, Entry> entries_;
  Holds holds_;
  int depth_ = 0;
};

}  // namespace

std::vector<Tensor> run_recorded(const std::function<std::vector<Tensor>()>& f,
                                 const CheckpointOptions& options) {
  CallRecorder recorder(options);
  std::vector<Tensor> results = [&] {
    const ModeScope calls(recorder);
    const PackerScope saves([&](const Tensor& tensor) { return recorder.pack(tensor); });
    return f();
  }();
  recorder.finish();
  return results;
}

}  // namespace strata::detail::checkpointing
