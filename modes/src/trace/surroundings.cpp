#include "trace/surroundings.h"

#include <strata/autograd/detail/slots.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/has_strides.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/ops/detail/copy_choice.h>

#include <algorithm>

#include "trace/tracer.h"

namespace strata {
namespace {

bool is_trained(const Tensor& tensor) { return tensor.requires_grad() && tensor.is_leaf(); }

}  // namespace

Surroundings::Surroundings(Tracer& tracer, Graph graph)
    : EffectRecorder(tracer), tracer_(tracer), graph_(std::move(graph)) {
  if (const auto* const around = dynamic_cast<const Surroundings*>(outer())) {
    enclosing_ = around->enclosing_;
    enclosing_.push_back(around->graph_.shape_env());
  }
  if (const auto* const around = dynamic_cast<const Tracer*>(current_mode(Key::proxy))) {
    enclosing_.push_back(around->shape_env());
  }
  tracer.surroundings = this;
}

Surroundings::~Surroundings() {
  for (const Memory& memory : memories_) {
    if (memory.writes != 0) {
      memory.outside.impl()->version -= memory.writes;
      memory.outside.impl()->last_writer = memory.last_writer;
    }
  }
  tracer_.surroundings = nullptr;
}

bool Surroundings::is_enclosing(const ShapeEnv& env) const {
  return std::ranges::find(enclosing_, env) != enclosing_.end();
}

Storage Surroundings::stand_in_for(Node& constant) {
  const Storage& outside = constant.constant().storage();
  Memory*& memory = by_storage_[outside.impl()];
  if (memory == nullptr) {
    const SymInt bytes = outside.sym_bytes().is_symbolic() ? INT64_MAX : outside.sym_bytes();
    memory = &memories_.emplace_back(
        Memory{outside, make_fake_storage(graph_.shape_env(), bytes, outside.device())});
    by_storage_[memory->fake.impl()] = memory;
  }
  memory->constants.push_back(&constant);
  return memory->fake;
}

Surroundings::Memory* Surroundings::memory_of(const Tensor& fake) {
  const auto found = by_storage_.find(fake.storage().impl());
  return found != by_storage_.end() ? found->second : nullptr;
}

void Surroundings::note_call(const Op& op, Arguments given, Arguments args) {
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& declared = op.schema().arguments[i];
    if (declared.is_written() && op.has_tag(Tag::changes_metadata) && args[i].is_tensor() &&
        !args[i].as<Tensor>().is_same(given[i].as<Tensor>())) {
      throw TraceError(
          "argument '{}' is a tensor from outside the trace, whose geometry cannot change; work on "
          "a view of it, or pass it to trace() as an argument",
          declared.name);
    }
    for_each_tensor(args.subspan(i, declared.is_written() ? 1 : 0),
                    [&](const Tensor& fake) { note_write(fake, op.full_name().c_str()); });
  }
  if (op.has_tag(Tag::addresses_storage) && args[0].is_tensor()) {
    if (const Memory* const memory = memory_of(args[0].as<Tensor>())) {
      for (const Node* const constant : memory->constants) {
        (void)constant->constant().storage_offset();  // Guards one of an enclosing trace.
      }
    }
  }
  follow_histories(op, given, args);
}

void Surroundings::note_write(const Tensor& fake, const char* writer) {
  if (const FakeStorage* const storage = as_fake(fake.storage());
      storage != nullptr && !storage->is_fresh) {
    decisive_strides_.merge(consulted_strides_);
  }
  Memory* const memory = memory_of(fake);
  if (memory == nullptr) {
    return;
  }
  for (const Node* const constant : memory->constants) {
    histories_.add(constant->constant());
  }
  if (memory->writes++ == 0) {
    memory->last_writer = memory->outside.last_writer();
  }
  memory->outside.note_write(writer);
}

void Surroundings::follow_histories(const Op& op, Arguments given, Arguments args) {
  const bool is_view = op.schema().returns_views();
  if (op.has_tag(Tag::non_differentiable) || (!is_view && !detail::thread_state.grad_enabled)) {
    return;
  }
  bool has_history = false;
  if (op.schema().is_mutating()) {
    for_each_tensor(given, [&](const Tensor& each) { has_history |= each.requires_grad(); });
  }
  for (size_t i = 0; i < args.size(); ++i) {
    for_each_tensor(args.subspan(i, 1), [&](const Tensor& fake) {
      Memory* const memory = autograd::has_gradient_dtype(fake.dtype()) ? memory_of(fake) : nullptr;
      if (memory == nullptr) {
        return;
      }
      if (op.schema().arguments[i].is_written()) {
        memory->has_split_history |= has_history && memory->has_fake_views;
      } else if (is_view) {
        memory->has_fake_views = true;
      } else if (memory->has_split_history) {
        lost_history_ = fake.spec();
      }
    });
  }
}

void Surroundings::note_backward_pass() {
  has_backward_pass_ = true;
  if (lost_history_) {
    throw TraceError(
        "the function writes a value that requires grad to a captured tensor that it has taken a "
        "view of, reads {}{} of that, and runs backward, which would miss the write; pass the "
        "tensor to trace() as an argument, or write a detach()",
        lost_history_->dtype, lost_history_->shape);
  }
}

void Surroundings::note_requires_grad(const Tensor& tensor, bool requires_grad) {
  const std::string name = fmt::format("requires_grad_({})", requires_grad);
  if (tensor.has_data()) {
    const Memory* const memory = memory_of(tensor);
    const bool is_used =
        memory != nullptr && std::ranges::any_of(memory->constants, [&](const Node* constant) {
          return constant->constant().is_same(tensor);
        });
    switched_.try_emplace(tensor.impl_or_null(),
                          is_used ? std::optional(is_trained(tensor)) : std::nullopt);
    histories_.add(tensor);
    record_effect(name, {}, false, [tensor, requires_grad](std::span<const Tensor> /*none*/) {
      tensor.requires_grad_(requires_grad);
    });
    return;
  }
  // Without this, a run would give a gradient to an argument that the function has frozen.
  if (tracer_.port_of(tracer_.tracked(tensor)).node->kind() == Node::Kind::input &&
      (switched_.contains(tensor.impl_or_null()) ||
       (!requires_grad && detail::tracks_grad(tensor)))) {
    switched_.try_emplace(tensor.impl_or_null());
    record_effect(name, {&tensor, 1}, false, [requires_grad](std::span<const Tensor> given) {
      given[0].requires_grad_(requires_grad);
    });
  }
}

void Surroundings::note_deferred_write(const Tensor& tensor) {
  if ((tensor.keys() & transform_keys).empty()) {
    as_fake(tracer_.tracked(tensor).storage())->has_fixed_aliases = true;
  }
}

Node& Surroundings::append(const Op& op, std::vector<Operand> operands,
                           std::vector<ResultSpec> results) {
  tracer_.record_assertions();
  Node& node = graph_.record_call(op, std::move(operands), std::move(results), {});
  node.modules = current_modules();
  node.without_grad = !detail::thread_state.grad_enabled;
  return node;
}

void Surroundings::record_effect(std::string name, std::span<const Tensor> tensors, bool writes,
                                 std::function<void(std::span<const Tensor>)> effect) {
  std::vector<Port> ports;
  ports.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const Tensor fake = tracer_.tracked(tensor);
    ports.push_back(tracer_.port_of(fake));
    if (writes) {
      note_write(fake, detail::host_call_op().full_name().c_str());
      fake.storage().note_write(detail::host_call_op().full_name().c_str());
    } else {
      kept_on_host_.emplace_back(fake.storage(), fake.storage().version());
    }
  }
  if (writes) {
    tracer_.answers.forget();
  }
  const auto run = [effect = std::move(effect)](Arguments args) {
    effect(args[0].tensors());
    return Values();
  };
  append(detail::host_call_op(), {detail::host_function(std::move(name), run), std::move(ports)},
         {});
}

Tensor Surroundings::record_read(std::string name, const TensorSpec& spec, Device device,
                                 std::function<Tensor()> read) {
  const auto run = [name, spec, read = std::move(read)](Arguments /*args*/) {
    Tensor found = read();
    if (found.dtype() != spec.dtype || !identical(found.sym_sizes(), spec.shape) ||
        !detail::has_strides(found.spec(), spec.strides)) {
      throw GuardError("'{}' gives {}, but the graph was traced for {}", name, found.spec(), spec);
    }
    return Values{std::move(found)};
  };
  Tensor fake(spec, make_fake_storage(graph_.shape_env(), INT64_MAX, device), Key::fake);
  tracer_.track(
      fake, append(detail::host_read_op(), {detail::host_function(std::move(name), run)}, {spec}));
  return fake;
}

void Surroundings::record_guard(std::string assumed, std::function<bool()> holds) {
  add_guard(fmt::format("the graph was traced while {}; trace it again", assumed),
            std::move(holds));
}

void Surroundings::add_guard(std::string refusal, std::function<bool()> holds) {
  const auto run = [refusal = std::move(refusal), holds = std::move(holds)](Arguments /*args*/) {
    if (!holds()) {
      throw GuardError("{}", refusal);
    }
    return Values();
  };
  const std::vector<Node*> nodes = graph_.nodes();
  Node& first = **std::ranges::find_if(nodes, [](const Node* node) {
    return node->kind() != Node::Kind::input && node->kind() != Node::Kind::constant;
  });
  graph_.insert_call(
      first, detail::host_call_op(),
      {detail::host_function(std::string(detail::host_guard_name), run), std::vector<Port>()}, {});
}

/// The graph holds the gradients of just those tensors that required one.
void Surroundings::guard_leaves() {
  std::vector<std::pair<Tensor, bool>> leaves;
  for (const Memory& memory : memories_) {
    for (const Node* const constant : memory.constants) {
      const Tensor& leaf = constant->constant();
      const auto found = switched_.find(leaf.impl_or_null());
      if (const auto at_first = found != switched_.end() ? found->second : is_trained(leaf)) {
        leaves.emplace_back(leaf, *at_first);
      }
    }
  }
  record_guard("other tensors required grad", [leaves = std::move(leaves)] {
    return std::ranges::all_of(
        leaves, [](const auto& leaf) { return is_trained(leaf.first) == leaf.second; });
  });
}

/// Under `functionalize` the host keeps a value, which later writes do not reach.
void Surroundings::guard_kept_tensors() {
  if (std::ranges::any_of(kept_on_host_,
                          [](const auto& kept) { return kept.first.version() != kept.second; })) {
    add_guard(
        "the graph writes to a grad() that it has set, as clipping does, which a transform would "
        "lose; run it outside the transform",
        [] { return current_mode(Key::functionalize) == nullptr; });
  }
  kept_on_host_.clear();
}

void Surroundings::finish(Arguments inputs, Arguments results) {
  for (const Memory& memory : memories_) {
    if (memory.writes != 0 && read_on_host_.contains(memory.outside.impl())) {
      throw TraceError(
          "the function reads the elements of a {} tensor that it captures and writes to, so a "
          "stale value would be frozen into the graph; compute with operators, and use item() for "
          "a number",
          Value(memory.constants[0]->constant()));
    }
    for (Node* const constant : memory.constants) {
      constant->depends_on_aliasing = as_fake(memory.fake)->has_fixed_aliases;
    }
  }
  if (has_backward_pass_ && !gradients.empty()) {
    guard_leaves();
  }
  guard_kept_tensors();
  gradients.clear();
  free_unasked_strides(inputs, results);
}

void Surroundings::free_unasked_strides(Arguments inputs, Arguments results) const {
  std::unordered_set<const void*> returned;
  for_each_tensor(results, [&](const Tensor& result) { returned.insert(result.storage().impl()); });
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorSpec* const spec = Port(*graph_.inputs()[i]).spec();
    // Questions are traced to an input by the symbol of its offset, which a guard may have ended.
    if (spec == nullptr || !spec->offset.is_symbolic() ||
        simplify(spec->offset).word() != spec->offset.word()) {
      continue;
    }
    const bool is_returned = returned.contains(inputs[i].as<Tensor>().storage().impl());
    if (!decisive_strides_.contains(spec->offset.word()) &&
        !(is_returned && consulted_strides_.contains(spec->offset.word()))) {
      detail::free_strides(*graph_.inputs()[i]);
    }
  }
}

void Surroundings::hear_layout(SymInt offset) {
  const KeySet hidden = detail::thread_state.keys.excluded;
  // It will ask again on each run.
  const bool is_rule = hidden.has(Key::pre_autograd) && hidden.has(Key::functionalize);
  using Kind = detail::CopyChoice::Kind;
  const Kind choice = detail::CopyChoice::current;
  if (is_rule || choice == Kind::recorded) {
    return;
  }
  for (const Scalar& symbol : symbols_of(offset)) {
    (choice == Kind::hidden ? consulted_strides_ : decisive_strides_).insert(symbol.word());
  }
}

void Surroundings::hear_elements(const Tensor& tensor) {
  read_on_host_.try_emplace(tensor.storage().impl(), tensor.storage());
}

void Surroundings::throw_refusal(const std::string& message) const {
  throw TraceError("{}", message);
}

}  // namespace strata
