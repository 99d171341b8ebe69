#include "lower/lowering.h"

#include <strata/core/detail/unexpanded.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/detail/builtin_kernels.h>
#include <strata/graph/detail/numbers.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/graph/subgraph.h>
#include <strata/plan/detail/planner.h>

#include <algorithm>

#include "ir/geometry.h"
#include "lower/loop_memo.h"
#include "lower/reinterpretation.h"

namespace strata::planning {
namespace {

/// Leaves room for the axes that fusing splits off.
constexpr int64_t highest_rank = 16;

constexpr std::string_view on_data = "its sizes or numbers depend on data";

[[noreturn]] void refuse_call(const Op& op, std::string_view what) {
  throw detail::NotRepeatable(fmt::format("the function calls {}, {}", op, what));
}

Port first_result(const Node& node) { return {const_cast<Node&>(node)}; }

bool has_guarded_body(const Node& node) {
  return std::ranges::any_of(subgraphs_of(node), [](const Subgraph* body) {
    const Graph& graph = body->graph();
    return !graph.shape_env().guards().empty() ||
           std::ranges::any_of(graph.nodes(),
                               [](const Node* each) { return has_guarded_body(*each); });
  });
}

/// A body that runs boxed tests its own guards, too late for the function to be traced again. So
/// the plan holds only for the sizes that are known to pass them.
void pin_sizes(const Node& node) {
  std::vector<Scalar> symbols = detail::symbols_used_by(node);
  detail::for_each_port(node.operands(), [&](const Port& port) {
    symbols.insert(symbols.end(), port.spec()->shape.begin(), port.spec()->shape.end());
  });
  for (const Scalar& each : symbols) {
    if (each.is_integer() && each.is_symbolic() && !depends_on_data(each)) {
      (void)each.to_sym_int().guard();
    }
  }
}

bool names_other_memory(const Node& node, const Op& op) {
  for (size_t i = 0; i < node.operands().size(); ++i) {
    const Value* const literal = node.operands()[i].literal();
    if (literal != nullptr && !literal->is_none() &&
        (literal->kind() == Value::Kind::device
             ? literal->as<Device>() != Device()
             : op.schema().arguments[i].name == "pin_memory" && literal->as<bool>())) {
      return true;
    }
  }
  return false;
}

}  // namespace

TensorSpec settled(TensorSpec spec) {
  for (SymInt& size : spec.shape) {
    if (size.is_symbolic() && !(size >= 2)) {
      size = size.guard();
    }
  }
  const auto simplified = [](SymInt number) {
    return number.is_symbolic() ? simplify(number).to_sym_int() : number;
  };
  for (Shape* const numbers : {&spec.shape, &spec.strides}) {
    std::ranges::transform(*numbers, numbers->begin(), simplified);
  }
  spec.offset = simplified(spec.offset);
  return spec;
}

View LoweredProgram::add_operand(const TensorSpec& spec) {
  View view = program.add_temporary(spec);
  program.buffers.back().kind = Buffer::Kind::operand;
  return view;
}

void LoweredProgram::share_storage(BufferId operand, const Tensor& tensor) {
  if (const auto [first, is_new] = by_storage.emplace(tensor.storage().impl(), operand); !is_new) {
    program.buffers[operand].shares_with = first->second;
  }
}

View LoweredProgram::captured(const Tensor& tensor) {
  const auto [place, is_new] = by_capture.try_emplace(tensor.impl_or_null());
  if (is_new) {
    place->second = operands.emplace_back(add_operand(tensor.spec()).buffer);
    captures.push_back(&tensor);
    share_storage(place->second, tensor);
  }
  return {place->second, program.buffers[place->second].spec};
}

void lower_graph(LoweredProgram& lowered, const TracedGraph& traced, const JointCut& cut) {
  Lowering lowering(lowered, lowered.program.steps);
  for (Node* const input : traced.graph.inputs()) {
    const TensorSpec* const spec = Port(*input).spec();
    const View view = lowered.add_operand(spec != nullptr ? settled(*spec) : TensorSpec());
    lowered.operands.push_back(view.buffer);
    if (spec != nullptr) {
      lowered.offsets.insert(spec->offset.word());
      lowering.place(*input, view);
    }
  }
  for (size_t i = lowered.operands.size() - cut.lifted.size();
       const Tensor* const tensor : cut.lifted) {
    lowered.share_storage(lowered.operands[i++], *tensor);
    lowered.captures.push_back(tensor);
  }
  lowering.lower_nodes(traced, cut);
  const std::span<const Operand> outputs = traced.graph.output().operands();
  lowering.lower_return(cut.tangents.empty() ? outputs : outputs.subspan(cut.results));
}

Lowering::Lowering(LoweredProgram& shared, Block& steps)
    : lowered(shared),
      program(shared.program),
      block(steps),
      loops_(std::make_unique<LoopMemo>()) {}

Lowering::~Lowering() = default;

void Lowering::place(const Port& port, const View& view) { define(port, view, false); }

void Lowering::define(const Port& port, const View& view, bool is_local) {
  const bool is_dynamic = program.buffers[view.buffer].is_dynamic;
  const TensorSpec spec = is_dynamic ? *port.spec() : spec_of(port);
  memories_.push_back(
      {view.buffer, is_dynamic ? 0 : view.spec.offset - spec.offset, port, is_local});
  refs_.insert_or_assign(port, Ref{memories_.size() - 1, spec, port});
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it guards this one's sizes.
TensorSpec Lowering::spec_of(const Port& port) const {
  if (port.spec()->dim() > highest_rank) {
    throw detail::NotRepeatable(
        fmt::format("the function has a tensor of more than {} dimensions", highest_rank));
  }
  return settled(*port.spec());
}

bool Lowering::is_dynamic(const Port& port) const {
  return program.buffers[memories_[refs_.at(port).memory].buffer].is_dynamic;
}

View Lowering::view_of(const Port& port) const {
  const Ref& ref = refs_.at(port);
  View view{memories_[ref.memory].buffer, ref.spec};
  if (!is_dynamic(port)) {
    view.spec.offset += memories_[ref.memory].shift;
    view.spec = settled(std::move(view.spec));
  }
  return view;
}

std::vector<View> Lowering::views_of(const Operand& operand) const {
  std::vector<View> views;
  for (const Port& port : operand.ports()) {
    views.push_back(view_of(port));
  }
  return views;
}

std::vector<CallArgument> Lowering::arguments_of(std::span<const Operand> operands,
                                                 std::vector<View>& reads) const {
  std::vector<CallArgument> args;
  args.reserve(operands.size());
  for (const Operand& operand : operands) {
    CallArgument& argument = args.emplace_back(CallArgument{.is_list = operand.is_list()});
    if (operand.literal() != nullptr) {
      argument.literal = *operand.literal();
    }
    for (const Port& port : operand.ports()) {
      if (port.node != nullptr) {
        argument.reads.push_back(static_cast<int32_t>(reads.size()));
        reads.push_back(view_of(port));
      } else if (argument.is_list) {
        argument.reads.push_back(CallArgument::undefined);
      }
    }
  }
  return args;
}

void Lowering::lower_nodes(const TracedGraph& traced, const JointCut& cut) {
  lowered.graphs.push_back(traced.graph);
  size_t assertions = 0;
  size_t tangents = 0;
  std::optional<detail::Aliases> aliases;
  for (Node* const node : traced.graph.nodes()) {
    if (tangents < cut.tangents.size() && node == cut.tangents[tangents]) {
      if (tangents++ == 0) {
        lower_return(traced.graph.output().operands().first(cut.results));
      }
      const View tangent = lowered.add_operand(spec_of(*node));
      lowered.tangents.push_back(tangent.buffer);
      place(*node, tangent);
    } else if (node->kind() == Node::Kind::constant) {
      place(*node, lowered.captured(node->constant()));
    } else if (node->kind() == Node::Kind::assertion) {
      if (++assertions > traced.foreign_assertions) {
        emit({.name = "assert", .work = Check{node}, .has_effects = true, .may_throw = true});
      }
    } else if (node->op() && !refs_.contains(*node)) {
      if (is_reinterpretation(*node) && obstacle_to(*node, *node->op()).empty() &&
          lower_as_copy(*this, traced.graph, aliases ? *aliases : aliases.emplace(traced.graph),
                        *node)) {
        continue;
      }
      lower_call(*node, *node->op());
    }
  }
}

std::string Lowering::obstacle_to(const Node& node, const Op& op) const {
  if (detail::is_host_op(op)) {
    return "it runs on the host";
  }
  if (!detail::runs_builtin_code(op)) {
    return "its kernel is not built in";
  }
  bool is_dynamic = !node.defined_symbols().empty() ||
                    std::ranges::any_of(detail::symbols_used_by(node), [](const Scalar& symbol) {
                      return depends_on_data(symbol);
                    });
  detail::for_each_port(node.operands(),
                        [&](const Port& port) { is_dynamic |= this->is_dynamic(port); });
  for_each_result(node, [&](const Port& port) { is_dynamic |= depends_on_data(*port.spec()); });
  if (is_dynamic) {
    return std::string(on_data);
  }
  const bool gives_numbers = std::ranges::any_of(node.results(), [](const ResultSpec& result) {
    return std::holds_alternative<Value>(result) && !std::get<Value>(result).is_none();
  });
  return gives_numbers ? "it gives a number" : "";
}

void Lowering::lower_call(const Node& node, const Op& op) {
  // A plan is for operands that require grad or not, and tests the guards before it starts.
  if (op.name() == "strata::forbid_gradient" || detail::is_host_guard(node)) {
    return;
  }
  if (names_other_memory(node, op)) {
    refuse_call(op, "which makes a tensor on a device or in pinned memory");
  }
  std::string why = obstacle_to(node, op);
  if (op.name().starts_with("higher_order::")) {
    why = why.empty() ? lower_control(node, op) : why;
    if (why.empty()) {
      pass_written_on(node, op);
      return;
    }
    if (has_guarded_body(node)) {
      pin_sizes(node);
    }
    bool has_dynamic_operand = false;
    detail::for_each_port(node.operands(),
                          [&](const Port& port) { has_dynamic_operand |= is_dynamic(port); });
    Step& step = lower_boxed(node, op, why);
    if (has_dynamic_operand && detail::symbols_used_by(node).empty()) {
      step.as<Boxed>()->planner = std::make_shared<detail::Planner>(PlanOptions());
      step.as<Boxed>()->why += ", so it is compiled once they are known";
    }
    return;
  }
  const bool is_view = op.has_tag(Tag::view) || op.has_tag(Tag::changes_metadata);
  if (why.empty() && is_reinterpretation(node)) {
    why = "it shows memory as another dtype";
  }
  if (why.empty() && is_view && lower_view(node, op)) {
    return;
  }
  if (op.has_tag(Tag::changes_metadata) && !is_dynamic(node.operands()[0].ports()[0])) {
    refuse_call(op, "whose change of geometry the compiler cannot follow");
  }
  if (why.empty() &&
      (is_view || op.has_tag(Tag::addresses_storage) || op.has_tag(Tag::hides_view))) {
    why = "it reads the storage by offsets";
  }
  if (!why.empty()) {
    lower_boxed(node, op, std::move(why));
  } else if (op.schema().is_mutating()) {
    lower_write(node, op);
  } else {
    lower_kernel_call(node, op);
  }
}

bool Lowering::lower_view(const Node& node, const Op& op) {
  const Ref source = refs_.at(node.operands()[0].ports()[0]);
  const Memory memory = memories_[source.memory];
  const bool is_in_place = op.has_tag(Tag::changes_metadata);
  const std::optional<Op> view = is_in_place ? op.functional_form() : op;
  const bool is_own_handle = is_in_place && source.identity == memory.maker && !memory.is_local;
  if (!view ||
      (is_own_handle && (view->has_tag(Tag::non_differentiable) || &block != &program.steps))) {
    return false;
  }
  if (op.has_tag(Tag::addresses_storage)) {
    TensorSpec part = spec_of(first_result(node));
    part.offset += memory.shift;
    const auto is_offset = [&](const Scalar& symbol) {
      return lowered.offsets.contains(symbol.word());
    };
    const Buffer& buffer = program.buffers[memory.buffer];
    if (buffer.kind == Buffer::Kind::adopted ||
        std::ranges::any_of(symbols_of(simplify(part.offset)), is_offset) ||
        !guard_or_false((part.offset >= 0) & (part.extent() <= buffer.spec.extent()))) {
      return false;
    }
  }
  for_each_result(node, [&](const Port& port) {
    refs_.emplace(port, Ref{source.memory, spec_of(port), is_in_place ? source.identity : port,
                            source.is_detached || view->has_tag(Tag::non_differentiable),
                            source.is_without_grad || (node.without_grad && !is_in_place)});
  });
  if (is_own_handle) {
    std::erase_if(reshaped_, [&](const View& each) { return each.buffer == memory.buffer; });
    reshaped_.push_back(view_of(first_result(node)));
  }
  return true;
}

void Lowering::pass_written_on(const Node& node, const Op& op) {
  for_each_result(node, [&](const Port& port) {
    if (op.schema().results[port.result].is_written()) {
      const Operand& given = node.operands()[op.schema().aliased_argument(port.result).value()];
      refs_.emplace(port, refs_.at(given.ports()[port.item.value_or(0)]));
    }
  });
  if (op.schema().is_mutating()) {
    loops_->forget();
  }
}

void Lowering::lower_write(const Node& node, const Op& op) {
  Step step{.name = step_name(op),
            .work = Declare(),
            .has_effects = op.has_tag(Tag::random),
            .may_throw = true};
  const std::vector<CallArgument> args = arguments_of(node.operands(), step.reads);
  Port target;
  bool is_shared = false;
  bool overlaps = false;
  for (size_t i = 0; i < args.size(); ++i) {
    for (const int32_t read : op.schema().arguments[i].is_written() ? std::span(args[i].reads)
                                                                    : std::span<const int32_t>()) {
      const View& view = step.writes.emplace_back(step.reads[read]);
      const Buffer& buffer = program.buffers[view.buffer];
      target = node.operands()[i].ports()[0];
      is_shared |= buffer.kind == Buffer::Kind::operand || buffer.kind == Buffer::Kind::row
                       ? lowered.is_entangled
                       : buffer.is_shared();
      is_shared |= detail::unexpanded(view.spec).may_self_overlap();
      overlaps |= buffer.kind == Buffer::Kind::row ||
                  std::ranges::count_if(step.reads, [&](const View& other) {
                    return program.memory_of(other.buffer) == program.memory_of(view.buffer);
                  }) > 1;
    }
  }
  const std::optional<Op> pure = op.functional_form();
  std::optional<View> value;
  if (!is_shared && pure && op.has_tag(Tag::pointwise) && detail::runs_builtin_code(*pure)) {
    const auto taken = static_cast<ptrdiff_t>(pure->schema().arguments.size());
    const std::vector<View> inputs(step.reads.begin(),
                                   step.reads.end() - (std::ssize(args) - taken));
    const TensorSpec& place = step.writes[0].spec;
    value = lower_primitive({*pure, {args.begin(), args.begin() + taken}}, inputs,
                            ordered_like(place.shape, place.dtype, place), step.name);
  }
  const bool gives_more = !std::ranges::all_of(op.schema().results, &Parameter::is_written);
  if (value) {
    Memory& memory = memories_[refs_.at(target).memory];
    if (memory.is_local && covers(step.writes[0].spec, program.buffers[memory.buffer].spec)) {
      memory.buffer = program.add_temporary(program.buffers[memory.buffer].spec).buffer;
    }
    View part = view_of(target);
    part.spec = settled(detail::unexpanded(part.spec));
    value->spec.shape = part.spec.shape;
    emit_copy(part, *value);
    if (auto* const copy = block.back().as<Copy>()) {
      copy->may_come_early = lowered.writes_back;
    }
  } else if (is_shared || overlaps || gives_more) {
    lower_boxed(node, op, "it writes to memory that something else may show");
    return;
  } else {
    for (View& view : step.reads) {
      view.is_rigid = step.has_effects;
    }
    step.work = KernelCall{{op, args}};
    emit(std::move(step));
  }
  pass_written_on(node, op);
}

void Lowering::lower_kernel_call(const Node& node, const Op& op) {
  Step step{.name = step_name(op), .work = Declare()};
  KernelCall call{{op, arguments_of(node.operands(), step.reads)}};
  if (!node.results().empty() && std::holds_alternative<TensorSpec>(node.results()[0])) {
    const Port first = first_result(node);
    if (const std::optional<View> result =
            lower_primitive(call, step.reads, spec_of(first), step.name)) {
      // Any others are empty.
      for_each_result(node, [&](const Port& port) {
        define(port,
               port == first
                   ? *result
                   : emit({"", Declare(), {}, {program.add_temporary(spec_of(port))}}).writes[0]);
      });
      return;
    }
  }
  if (std::ranges::any_of(node.results(),
                          [](const ResultSpec& each) { return each.index() == 1; })) {
    lower_boxed(node, op, "it gives a list");
    return;
  }
  call.results = Dims(node.results().size(), CallArgument::undefined);
  for_each_result(node, [&](const Port& port) {
    call.results[port.result] = std::ssize(step.writes);
    define(port, step.writes.emplace_back(program.add_temporary(spec_of(port))));
  });
  step.has_effects = op.has_tag(Tag::random) || op.has_tag(Tag::effectful);
  // Indices may be out of range, and a pointwise call comes here only if its loop may throw.
  step.may_throw = op.has_tag(Tag::pointwise) || step.writes.empty() ||
                   std::ranges::any_of(
                       step.reads, [](const View& view) { return !is_floating(view.spec.dtype); });
  for (std::vector<View>* const views : {&step.reads, &step.writes}) {
    for (View& view : *views) {
      view.is_rigid = step.has_effects;  // Numbers are drawn in the order of memory.
    }
  }
  step.work = std::move(call);
  emit(std::move(step));
}

}  // namespace strata::planning
