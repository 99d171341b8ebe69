#include "interpreter.h"

#include <strata/autograd/grad_mode.h>
#include <strata/core/detail/thread_state.h>
#include <strata/dispatch/detail/geometry_watch.h>
#include <strata/dispatch/detail/module_place.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/node_call.h>
#include <strata/graph/detail/precision_note.h>

#include <unordered_map>

#include "body.h"

namespace strata::detail {
namespace {

[[noreturn]] void throw_has_no_module(const Node& node) {
  throw GraphError("the graph uses '{}' of the module that owns it; call that module instead",
                   node.target());
}

}  // namespace

Tensor GraphHost::attribute(const Node& node) { throw_has_no_module(node); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): a module keeps them.
Values GraphHost::call_module(const Node& node, Values /*args*/, Bindings& /*bindings*/) {
  throw_has_no_module(node);
}

Values GraphHost::call(const Node& node, Values& args) {
  if (AnyPrecisionScope::is_active()) {
    forget_asserted_dtype(node.op().value(), args);
  }
  const PrecisionNote note = node.metadata.empty() ? PrecisionNote::none : precision_note(node);
  if (note == PrecisionNote::none) {
    return call_node(node, args);
  }
  const PrecisionNoteScope noted(note_in_effect(note));
  const ExcludeKeys as_noted(is_settled(note) ? KeySet(Key::autocast) : KeySet());
  return call_node(node, args);
}

void bind_results(const Node& node, Arguments results, Bindings& bindings) {
  const auto bind = [&](const Scalar& traced, const Scalar& actual) {
    if (const auto reason = bindings.bind(traced, actual)) {
      throw GuardError("the result of '{}' breaks its shape rule: {}", node.name(), *reason);
    }
  };
  for (size_t i = 0; i < results.size(); ++i) {
    const ResultSpec& traced = node.results()[i];
    if (const auto* const value = std::get_if<Value>(&traced)) {
      const std::vector<Scalar> expected = numbers_in(*value);
      const std::vector<Scalar> actual = numbers_in(results[i]);
      if (!value->is_none() && expected.size() != actual.size()) {
        throw GuardError("the result of '{}' breaks its shape rule: it is {}, but must be {}",
                         node.name(), results[i], *value);
      }
      for (size_t item = 0; item < expected.size(); ++item) {
        bind(expected[item], actual[item]);
      }
      continue;
    }
    const auto* const single = std::get_if<TensorSpec>(&traced);
    const auto specs = single != nullptr ? std::span(single, 1)
                                         : std::span(std::get<std::vector<TensorSpec>>(traced));
    for (size_t item = 0; item < std::min(specs.size(), results[i].tensors().size()); ++item) {
      for (int64_t d = 0; d < specs[item].dim(); ++d) {
        bind(specs[item].shape[d], results[i].tensors()[item].sym_size(d));
      }
    }
  }
}

void test_assertion(const Node& node, Bindings& bindings) {
  const Assertion assertion{node.operands()[0].literal()->as<SymBool>(),
                            node.operands()[1].literal()->as<std::string>()};
  if (const auto reason = bindings.check(assertion)) {
    throw GuardError("an assertion of the graph failed: {}", *reason);
  }
}

Interpreter::Interpreter(const Graph& graph) : env_(graph.shape_env()), guards_(graph) {
  std::unordered_map<const Node*, uint32_t> first_slots;
  std::vector<size_t> last_uses;
  for (const Node* const node : graph.nodes()) {
    Step step{.node = node, .first_slot = slot_count_};
    first_slots.emplace(node, slot_count_);
    slot_count_ += node->op() ? node->op()->schema().results.size() : node->results().size();
    last_uses.resize(slot_count_, steps_.size());
    for_each_port(node->operands(), [&](const Port& port) {
      step.reads.push_back({first_slots.at(port.node) + port.result});
      last_uses[step.reads.back().slot] = steps_.size();
    });
    steps_.push_back(std::move(step));
  }
  for (uint32_t slot = 0; slot < slot_count_; ++slot) {
    steps_[last_uses[slot]].frees.push_back(slot);
  }
  std::vector<bool> is_read_later(slot_count_);
  for (size_t s = steps_.size(); s-- != 0;) {
    for (size_t r = steps_[s].reads.size(); r-- != 0;) {
      Read& read = steps_[s].reads[r];
      read.is_last = !is_read_later[read.slot];
      is_read_later[read.slot] = true;
    }
  }
}

class Interpreter::Run {
 public:
  Run(const Interpreter& plan, Values& args, Bindings& bindings, GraphHost& host)
      : bindings_(bindings), host_(host), inputs_(args), slots_(plan.slot_count_) {}

  void execute(const Step& step) {
    interpret(step);
    for (const uint32_t slot : step.frees) {
      if (!slots_[slot].is_none()) {  // Most have been moved out.
        slots_[slot] = Value();
      }
    }
  }

  [[nodiscard]] Values finish(const Step& output) { return host_.finish(operands_of(output)); }

 private:
  void interpret(const Step& step) {
    const Node& node = *step.node;
    switch (node.kind()) {
      case Node::Kind::input: slots_[step.first_slot] = std::move(inputs_[next_input_++]); break;
      case Node::Kind::constant: slots_[step.first_slot] = host_.constant(node); break;
      case Node::Kind::call: call(step, node.op().value()); break;
      case Node::Kind::assertion: test_assertion(node, bindings_); break;
      case Node::Kind::attribute: slots_[step.first_slot] = host_.attribute(node); break;
      case Node::Kind::module_call:
        std::ranges::move(host_.call_module(node, operands_of(step), bindings_),
                          slots_.begin() + step.first_slot);
        break;
      case Node::Kind::output: break;
    }
    if (!node.metadata.empty()) {
      repeat_idle_cast(node, {slots_.begin() + step.first_slot, node.results().size()});
    }
  }

  Value evaluate(const Value& literal) {
    return map_numbers(literal, [&](const Scalar& number) { return bindings_.evaluate(number); });
  }

  Value read(const Port& port, const Read*& next_read) {
    if (port.node == nullptr) {
      return {};
    }
    const auto [slot, is_last] = *next_read++;
    Value& whole = slots_[slot];
    if (port.item && *port.item >= whole.tensors().size()) {
      throw GraphError("the graph reads {}, but that list has {} tensors", port,
                       whole.tensors().size());
    }
    if (port.item) {
      return whole.tensors()[*port.item];
    }
    return is_last ? std::move(whole) : Value(whole);
  }

  Values operands_of(const Step& step) {
    Values values;
    const Read* next_read = step.reads.data();
    for (const Operand& operand : step.node->operands()) {
      if (const Value* const literal = operand.literal()) {
        values.push_back(evaluate(*literal));
      } else if (!operand.is_list()) {
        values.push_back(read(operand.ports()[0], next_read));
      } else {
        std::vector<Tensor> tensors;
        for (const Port& port : operand.ports()) {
          tensors.push_back(read(port, next_read).take_tensor());
        }
        values.emplace_back(std::move(tensors));
      }
    }
    return values;
  }

  void call(const Step& step, const Op& op) {
    std::optional<NoGradScope> no_grad;
    if (step.node->without_grad) {
      no_grad.emplace();
    }
    std::optional<NodePlace> place;
    if (!step.node->modules.empty()) {
      place.emplace(step.node->modules, latest_place_);
    }
    Values args = operands_of(step);
    Values results =
        op.record().written != 0 ? write(*step.node, op, args) : host_.call(*step.node, args);
    if (!step.node->defined_symbols().empty()) {
      bind_results(*step.node, results, bindings_);
    }
    std::ranges::move(results, slots_.begin() + step.first_slot);
  }

  Values write(const Node& node, const Op& op, Values& args) {
    host_.before_write(node, args);
    const GeometryWatch watch(op, args);
    Values results = host_.call(node, args);
    watch.check("in a graph");
    return results;
  }

  Bindings& bindings_;
  GraphHost& host_;
  Ref<ModulePlace> latest_place_;
  Values& inputs_;
  size_t next_input_ = 0;
  SmallVector<Value, 16> slots_;
};

Values Interpreter::call(Arguments args) const {
  Bindings bindings(env_);
  bool kept_strides = false;
  Values admitted =
      guards_.waves_through(args) ? Values(args) : guards_.admit(args, bindings, &kept_strides);
  OtherStrides::Host copying(guards_.other_strides(), bindings);
  return run(std::move(admitted), bindings, kept_strides ? &copying : nullptr);
}

Values Interpreter::run(Values args, Bindings& bindings, GraphHost* host) const {
  const BlockingCopies blocking;  // A graph holds no waits.
  GraphHost plain;
  host = host != nullptr ? host : &plain;
  Run run(*this, args, bindings, *host);
  for (const Step& step : std::span(steps_).first(steps_.size() - 1)) {
    run.execute(step);
  }
  return run.finish(steps_.back());
}

}  // namespace strata::detail
