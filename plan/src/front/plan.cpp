#include "front/plan.h"

#include <strata/autograd/detail/joint_call.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/modes/trace.h>

#include <algorithm>
#include <ranges>

#include "front/gradient.h"
#include "ir/geometry.h"
#include "ir/uses.h"
#include "passes/passes.h"
#include "run/routine.h"

namespace strata::planning {
namespace {

/// An operand that is written is copied before each run that a backward pass may have to repeat.
constexpr int64_t largest_copied_operand = 1 << 20;

bool goes_by_offsets(const Graph& graph, const std::unordered_set<int64_t>& offsets) {
  const auto is_offset = [&](const Scalar& symbol) { return offsets.contains(symbol.word()); };
  return std::ranges::any_of(
             graph.shape_env().guards(),
             [&](SymBool guard) { return std::ranges::any_of(symbols_of(guard), is_offset); }) ||
         std::ranges::any_of(graph.nodes(), [&](const Node* node) {
           return std::ranges::any_of(detail::symbols_used_by(*node), is_offset);
         });
}

/// A shape rule may give a symbolic size that comes to 1 another stride than it gives a plain 1.
/// The plan is then made again without symbols.
void refuse_short_results(const Graph& graph) {
  detail::for_each_port(graph.output().operands(), [](const Port& port) {
    for (const SymInt size : port.spec()->shape) {
      if (simplify(size).is_symbolic() && hint(size) < 2) {
        throw ShapeError("a result has a symbolic size of {}", hint(size));
      }
    }
  });
}

/// The calls of a trace take more memory than its steps. Unless a step names one, a plan needs only
/// the inputs and the constants, those of its bodies included.
void drop_calls(Graph& graph, const Program& program) {
  bool names_node = false;
  for_each_step(program.steps, [&](const Block& /*block*/, Block::const_iterator step) {
    names_node = names_node || step->is<Boxed, Check>();
  });
  if (names_node) {
    return;
  }
  graph.set_outputs({});
  const std::vector<Node*> nodes = graph.nodes();
  for (Node* const node : std::views::reverse(nodes)) {
    if (node->op() && node->users().empty() && !node->op()->name().starts_with("higher_order::")) {
      graph.erase(*node);
    }
  }
}

}  // namespace

Plan::Plan(detail::PlannedCall& call, const PlanRequest& request)
    : trace{graph_for(call.args, request.varies)},
      lowered_{trace.graph.shape_env()},
      originals_(request.signature.originals) {
  try {
    trace.record(call, originals_);
    compile(call.args, request);
  } catch (const detail::NotRepeatable& obstacle) {
    refusal = obstacle.what();
    is_refused_for_good = true;
  } catch (const OutOfMemoryError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    // If the fault is the caller's, the plain call will report it in its usual words.
    refusal = fmt::format("no plan could be made: {}", error.what());
  }
  if (trace.has_leftovers) {
    throw TraceError(
        "the function leaves a tensor outside itself, as in a vector or a static, which a plan "
        "would not do; return the tensor, "
        "or copy_() it into one that exists. If it only fills a static, call it once before");
  }
  if (!refusal.empty()) {
    lowered_ = {};
    captures_.clear();
    weights_.clear();
    joint.reset();
    trace.captures.clear();
    trace.graph = Graph();
  }
  watch_surroundings(request.traits.reads_variables && refusal.empty());
}

void Plan::compile(Arguments args, const PlanRequest& request) {
  refuse_short_results(trace.graph);
  for (Node* const node : trace.graph.nodes()) {
    if (detail::is_host_guard(*node)) {
      trace.conditions.emplace_back([guard = node->operands()[0].literal()->as<CallablePtr>()] {
        try {
          guard->call({});
          return true;
        } catch (const GuardError&) {
          return false;
        }
      });
    }
  }
  for (const Tensor* const capture : trace.captures) {
    if (!is_plain(*capture)) {
      throw detail::NotRepeatable("a tensor is not a plain one on the CPU");
    }
    if (trace.has_backward_pass && detail::tracks_grad(*capture) && !capture->is_leaf()) {
      throw detail::NotRepeatable(
          "the function runs a backward pass, and captures a tensor that has a history");
    }
  }
  if (std::ranges::count(trace.histories, History::none) != std::ssize(trace.histories)) {
    (void)joint_call_op();  // Defining it later would outdate the plan.
  }
  if (std::ranges::count(trace.histories, History::live) > 0) {
    joint.emplace(trace, args, request.wanted_tangents);
  }
  lower(args, request);
  check_gradient_plan(args);
  fix_weights(args, request);
  uses_offsets = goes_by_offsets(joint ? joint->traced.graph : trace.graph, lowered_.offsets);
  if (!joint) {
    drop_calls(trace.graph, program());
  }
  {
    const NoGradScope no_grad;
    optimize(lowered_.program);
  }
  std::erase_if(weights_, [&](const Weight& weight) {
    return !weight.is_exposed && !program().buffers[lowered_.operands[weight.operand]].is_baked;
  });
  const Uses uses(lowered_.program);
  for (BufferId id = 0; id < program().buffers.size(); ++id) {
    if (Buffer& buffer = lowered_.program.buffers[id];
        buffer.kind != Buffer::Kind::constant || !uses[id].is_used()) {
      detail::replace_leaf(buffer.fixed, {});
    }
  }
  lifetimes.emplace(lowered_.program, lowered_.tangents);
}

void Plan::lower(Arguments args, const PlanRequest& request) {
  lowered_.writes_back = request.traits.writes_back;
  lowered_.is_entangled = request.signature.is_entangled();
  // The trace took the arguments to lie apart, which only a plain list of calls does not go by.
  if (lowered_.is_entangled &&
      (joint || trace.has_backward_pass ||
       std::ranges::any_of(trace.graph.nodes(), &Node::depends_on_aliasing))) {
    throw detail::NotRepeatable("two of its tensors share memory that the function writes to");
  }
  joint ? lower_graph(lowered_, joint->traced, joint->cut)
        : lower_graph(lowered_, {trace.graph}, {});
  for (const Tensor* const tensor : lowered_.captures) {
    captures_.push_back(
        {tensor, tensor->spec(), tensor->storage().impl(), detail::tracks_grad(*tensor)});
  }
  const Uses uses(lowered_.program);
  for (size_t i = 0; i < lowered_.operands.size(); ++i) {
    is_written.push_back(
        operand(i, args).defined() &&
        (lowered_.has_wild_writes || !uses[uses.root(lowered_.operands[i])].writes.empty()));
  }
  writes_ = std::ranges::count(is_written, true) > 0;
}

void Plan::check_gradient_plan(Arguments args) {
  const Step& ending =
      *std::ranges::find_if(program().steps, [](const Step& step) { return step.is<Return>(); });
  const auto kind_of = [&](size_t read) {
    return program().buffers[ending.reads[read].buffer].kind;
  };
  const auto is_new = [&](size_t read) {
    return kind_of(read) != Buffer::Kind::operand &&
           !program().buffers[ending.reads[read].buffer].is_dynamic &&
           ending.as<Return>()->handles[read].kind != Return::Handle::Kind::view;
  };
  bool is_sound =
      !joint ||
      (std::ranges::all_of(joint->outputs, is_new) &&
       std::ranges::all_of(joint->shares_with_operand,
                           [&](size_t read) { return kind_of(read) == Buffer::Kind::operand; }) &&
       std::ranges::all_of(joint->bases, [&](const auto& pair) {
         return ending.reads[pair.first].buffer == ending.reads[pair.second].buffer &&
                ending.as<Return>()->handles[pair.second].kind == Return::Handle::Kind::own;
       }));
  for (size_t i = 0; i < trace.histories.size(); ++i) {
    is_sound = is_sound && (trace.histories[i] != History::spent || is_new(i));
  }
  if (!is_sound) {
    throw detail::NotRepeatable(
        "the function returns a tensor that requires grad, and whose memory the compiler cannot "
        "follow");
  }
  if (!joint) {
    return;
  }
  generators = Subgraph(trace.graph).generators();
  can_recompute = std::ranges::none_of(trace.graph.nodes(), [](const Node* node) {
    return node->op() &&
           (detail::is_host_op(*node->op()) ||
            (node->op()->has_tag(Tag::effectful) && !node->op()->name().starts_with("aten::") &&
             !node->op()->name().starts_with("strata::")));
  });
  for (size_t i = 0; i < is_written.size(); ++i) {
    can_recompute =
        can_recompute && (!is_written[i] || operand(i, args).numel() <= largest_copied_operand);
  }
  if (!can_recompute && joint->outputs.size() > 1) {
    throw detail::NotRepeatable(
        "the function has effects, and several results that require grad; detach() all but one");
  }
}

void Plan::fix_weights(Arguments args, const PlanRequest& request) {
  for (size_t i = 0; i < lowered_.operands.size(); ++i) {
    const Tensor& tensor = operand(i, args);
    Buffer& buffer = lowered_.program.buffers[lowered_.operands[i]];
    if (!tensor.defined() || is_written[i] || lowered_.is_entangled || !is_static(buffer.spec) ||
        (i < args.size() && std::ranges::count(request.options.weights, i) == 0) ||
        (is_grad_enabled() && detail::tracks_grad(tensor))) {
      continue;
    }
    if (i < request.is_restless.size() && request.is_restless[i]) {
      has_restless = true;
      continue;
    }
    const Weight& weight = weights_.emplace_back(Weight{
        i, tensor.shallow_copy(), tensor.storage().version(), tensor.storage().is_exposed()});
    if (!weight.is_exposed) {
      buffer.fixed = weight.tensor;
    } else if (i >= args.size()) {
      unpacked.push_back(fmt::format("a constant: {}", Value(tensor)));
    } else {
      unpacked.push_back(fmt::format("{}: {}",
                                     request.graph != nullptr ? request.graph->inputs()[i]->name()
                                                              : trace.graph.inputs()[i]->name(),
                                     args[i]));
    }
  }
}

void Plan::watch_surroundings(bool reads_variables) {
  table_epoch_ = detail::table_epoch.load();  // Only now, since tracing may define operators.
  if (reads_variables) {
    slots_filled_ = detail::HandleWatch::slots_filled();
    std::ranges::for_each(trace.captures,
                          [&](const Tensor* capture) { watches_.emplace_back(*capture); });
    std::ranges::for_each(trace.read_on_host,
                          [&](const auto& read) { watches_.emplace_back(read.first); });
  }
}

const Tensor& Plan::operand(size_t index, Arguments args) const {
  static const Tensor none;
  return index >= args.size()      ? *captures_[index - args.size()].tensor
         : args[index].is_tensor() ? args[index].as<Tensor>()
                                   : none;
}

bool Plan::assumptions_hold() const {
  return std::ranges::all_of(captures_,
                             [](const Capture& capture) {
                               return detail::tracks_grad(*capture.tensor) == capture.tracks_grad;
                             }) &&
         std::ranges::all_of(trace.conditions, [](const auto& holds) { return holds(); });
}

bool Plan::is_outdated() const {
  const auto has_changed = [](const Capture& capture) {
    return !is_plain(*capture.tensor) || capture.tensor->storage().impl() != capture.storage ||
           !identical(capture.tensor->spec(), capture.spec);
  };
  return table_epoch_ != detail::table_epoch.load() ||
         (slots_filled_ && *slots_filled_ != detail::HandleWatch::slots_filled()) ||
         std::ranges::any_of(captures_, has_changed) ||
         std::ranges::any_of(watches_, &detail::HandleWatch::is_displaced) ||
         std::ranges::any_of(trace.read_on_host,
                             [](const auto& read) { return !read.second.matches(read.first); });
}

SmallVector<size_t, 4> Plan::changed_weights(Arguments args) const {
  SmallVector<size_t, 4> changed;
  for (const Weight& weight : weights_) {
    const Tensor& now = operand(weight.operand, args);
    if (now.storage().is_exposed() != weight.is_exposed ||
        (!weight.is_exposed &&
         (!now.shares_storage(weight.tensor) || now.storage().version() != weight.version ||
          !identical(now.spec(), weight.tensor.spec())))) {
      changed.push_back(weight.operand);
    }
  }
  return changed;
}

std::string_view Plan::obstacle_in(Arguments args) const {
  for (size_t i = 0; trace.has_backward_pass && i < lowered_.operands.size(); ++i) {
    const Tensor& tensor = operand(i, args);
    if (tensor.defined() && detail::has_gradient_hooks(tensor)) {
      return "the function runs a gradient hook";
    }
    if (i < args.size() && tensor.defined() && detail::tracks_grad(tensor) &&
        std::ranges::any_of(
            captures_, [&](const Capture& capture) { return capture.tensor->is_same(tensor); })) {
      return "the function runs a backward pass, and captures one of its arguments";
    }
  }
  return {};
}

bool Plan::can_write_to(Arguments places, Arguments args) const {
  const auto is_suitable = [](const Value& place) {
    return is_plain(place.as<Tensor>()) && !detail::tracks_grad(place.as<Tensor>());
  };
  return places.size() == trace.histories.size() &&
         std::ranges::count(trace.histories, History::none) == std::ssize(places) &&
         std::ranges::all_of(places, is_suitable) && !has_overlap(args, places);
}

bool Plan::has_overlap(Arguments args, Arguments places) const {
  struct Span {
    uintptr_t begin;
    uintptr_t end;
    bool is_written;
    /// The plan knows of the overlap among those that have one.
    const void* known;
  };
  thread_local std::vector<Span> spans;
  spans.clear();
  const auto add = [](const Tensor& tensor, bool writes, const void* known) {
    if (tensor.defined() && tensor.numel() > 0) {
      const auto begin = reinterpret_cast<uintptr_t>(tensor.borrowed_raw_data());
      spans.push_back({begin,
                       begin + ((tensor.spec().extent() - tensor.sym_storage_offset()).word() *
                                element_size(tensor.dtype())),
                       writes, known});
    }
  };
  for (size_t i = 0; i < is_written.size(); ++i) {
    if (i >= args.size() || originals_[i] == i) {
      add(operand(i, args), is_written[i],
          i < args.size() ? nullptr : captures_[i - args.size()].storage);
    }
  }
  std::ranges::for_each(places,
                        [&](const Value& place) { add(place.as<Tensor>(), true, nullptr); });
  std::ranges::sort(spans, {}, &Span::begin);
  // Each run of spans that overlap must be only read, or else be known.
  Span run{0, 0, false, nullptr};
  for (const Span& span : spans) {
    if (span.begin >= run.end) {
      run = span;
      continue;
    }
    run = {run.begin, std::max(run.end, span.end), run.is_written || span.is_written,
           run.known == span.known ? run.known : nullptr};
    if (run.is_written && run.known == nullptr) {
      return true;
    }
  }
  return false;
}

}  // namespace strata::planning
