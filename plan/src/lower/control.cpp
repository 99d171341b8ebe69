// Loops and branches. Each body is traced again, in the plan's symbols and on the layouts that the
// plan gives it, and lowered into a block of the step.
#include <strata/core/promotion.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/graph/detail/aliases.h>
#include <strata/graph/detail/numbers.h>
#include <strata/modes/trace.h>

#include <algorithm>

#include "ir/geometry.h"
#include "lower/loop_memo.h"
#include "lower/lowering.h"

namespace strata::planning {
namespace {

/// Says why a call must be boxed. It is thrown before any step has been emitted.
class StaysBoxed : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

using Views = std::vector<View>;

Views joined_views(Views first, const Views& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Port> output_ports(const Graph& graph) {
  std::vector<Port> ports;
  detail::for_each_port(graph.output().operands(),
                        [&](const Port& port) { ports.push_back(port); });
  return ports;
}

}  // namespace

class ControlLowering {
 public:
  ControlLowering(Lowering& outer, const Node& node, const Op& op)
      : outer_(outer),
        program_(outer.program),
        node_(node),
        op_(op),
        name_(op.schema().bare_name()) {}

  void lower() {
    if (op_.schema().is_mutating() && outer_.lowered.is_entangled) {
      throw StaysBoxed("it writes to memory that something else may show");
    }
    if (name_ == "scan") {
      repeat(views(1), views(2), views(3), literal(4).as<bool>(), 0);
    } else if (name_ == "map") {
      if (!literal(3).is_none()) {
        throw StaysBoxed("it runs its rows in batches");
      }
      repeat({}, views(1), views(2), false, static_cast<size_t>(literal(4).as<int64_t>()));
    } else if (name_ == "while_loop") {
      loop_while();
    } else if (name_ == "cond" || name_ == "switch_case") {
      branch();
    } else {
      expand();
    }
  }

 private:
  [[nodiscard]] const Value& literal(size_t argument) const {
    return *node_.operands()[argument].literal();
  }
  [[nodiscard]] Views views(size_t argument) const {
    return outer_.views_of(node_.operands()[argument]);
  }
  [[nodiscard]] Port result(size_t item) const { return {const_cast<Node&>(node_), 0, item}; }
  [[nodiscard]] bool writes_operand(size_t position) const {
    return op_.schema().is_mutating() &&
           std::ranges::count(node_.operands().back().literal()->as<Dims>(),
                              static_cast<int64_t>(position)) > 0;
  }

  [[nodiscard]] TracedGraph retrace(const detail::BoxedFunction& f, const Views& operands) const {
    const ShapeEnv& env = outer_.lowered.env;
    TracedGraph traced{Graph(env), env.assertions().size()};
    Values examples;
    for (const View& operand : operands) {
      TensorSpec spec = operand.spec;
      spec.offset = 0;
      traced.graph.add_input(spec);
      examples.emplace_back(stand_in(std::move(spec)));
    }
    try {
      detail::trace_boxed(f, examples, {}, {}, traced.graph);
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error& error) {
      throw StaysBoxed(fmt::format("its body cannot be traced: {}", error.what()));
    }
    for (const Node* const node : traced.graph.nodes()) {
      if (node->op() &&
          (node->op()->has_tag(Tag::addresses_storage) ||
           (node->op()->has_tag(Tag::changes_metadata) && op_.schema().is_mutating()))) {
        throw StaysBoxed("its body goes by offsets in a storage");
      }
    }
    for (const Port& port : output_ports(traced.graph)) {
      if (std::ranges::any_of(port.spec()->shape,
                              [](SymInt size) { return depends_on_data(size); })) {
        throw StaysBoxed("its sizes depend on data");
      }
    }
    return traced;
  }

  [[nodiscard]] TracedGraph retrace(size_t argument, const Views& operands) const {
    const Subgraph& body = Subgraph::of(literal(argument));
    return retrace([&](Arguments args) { return body.call(args); }, operands);
  }

  static void place_inputs(Lowering& body, const TracedGraph& traced, const Views& operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      body.place(*traced.graph.inputs()[i], operands[i]);
    }
  }

  /// What a body returns, in memory that compiled steps can read.
  static Views results_of(const Lowering& body, const TracedGraph& traced) {
    Views results;
    for (const Port& port : output_ports(traced.graph)) {
      if (body.is_dynamic(port)) {
        throw detail::NotRepeatable(
            "the function has a body that returns a view which depends on data");
      }
      results.push_back(body.view_of(port));
    }
    return results;
  }

  /// Lowers a body that runs once, and has its results go to `places`.
  void lower_once(Block& block, const TracedGraph& traced, const Views& operands,
                  const Views& places) const {
    Lowering body(outer_.lowered, block);
    place_inputs(body, traced, operands);
    body.lower_nodes(traced);
    for (size_t i = 0; const View& result : results_of(body, traced)) {
      body.emit_copy(places[i++], result);
    }
  }

  /// A carry that the body writes to stays where it is. Any other is copied, and is contiguous.
  [[nodiscard]] Views carry_like(const Views& init) const {
    Views carry = init;
    for (size_t i = 0; i < init.size(); ++i) {
      carry[i].spec =
          writes_operand(i) ? init[i].spec : TensorSpec(init[i].spec.shape, init[i].spec.dtype);
    }
    return carry;
  }

  /// A plain loop does not copy its carry, which could tell once the body writes.
  void check_carry(const TracedGraph& traced, const Views& init) const {
    if (!op_.schema().is_mutating()) {
      return;
    }
    const detail::Aliases aliases(traced.graph);
    const std::vector<Port> next = output_ports(traced.graph);
    const Views written = views(node_.operands().size() - 2);
    for (size_t i = 0; i < init.size(); ++i) {
      const bool is_passed_on = detail::maker_of(next[i]).node == traced.graph.inputs()[i];
      const auto may_share = [&](const View& view) {
        return program_.memory_of(view.buffer) == program_.memory_of(init[i].buffer) ||
               program_.buffers[view.buffer].kind == Buffer::Kind::row ||
               program_.buffers[init[i].buffer].kind == Buffer::Kind::row;
      };
      if (writes_operand(i) ? !is_passed_on
                            : (!is_passed_on && aliases.use_of(*next[i].node).is_outside) ||
                                  std::ranges::any_of(written, may_share)) {
        throw StaysBoxed("its carry may share memory with what it writes");
      }
    }
  }

  Views start_carry(const Views& init) {
    Views carry = carry_like(init);
    for (size_t i = 0; i < init.size(); ++i) {
      if (!writes_operand(i)) {
        carry[i] = outer_.emit_copy(carry[i].spec, init[i]);
        program_.buffers[carry[i].buffer].is_carry = true;
      }
    }
    return carry;
  }

  /// Gives how many steps at the end of the body overwrite the carry. One may be another's next.
  size_t advance_carry(Lowering& body, const Views& carry, Views next) const {
    for (size_t i = 0; i < carry.size(); ++i) {
      next[i] = writes_operand(i) ? next[i] : body.emit_copy(carry[i].spec, next[i]);
    }
    const size_t before = body.block.size();
    for (size_t i = 0; i < carry.size(); ++i) {
      if (!writes_operand(i)) {
        body.emit_copy(carry[i], next[i]);
      }
    }
    return body.block.size() - before;
  }

  void give(size_t item, const View& value) {
    outer_.define(result(item), outer_.emit_copy(outer_.spec_of(result(item)), value));
  }

  /// False unless an earlier loop has all that this one gives.
  bool recall(const LoopMemo::Loop& loop, size_t carried, std::span<const Port> ys) {
    LoopMemo& memo = *outer_.loops_;
    const Views* const last = memo.last_carry(loop);
    if (last == nullptr ||
        !std::ranges::all_of(ys, [&](const Port& y) { return memo.has(loop, y); })) {
      return false;
    }
    for (size_t i = 0; i < carried; ++i) {
      give(i, (*last)[i]);
    }
    for (size_t i = 0; i < ys.size(); ++i) {
      const TensorSpec row(settled(*ys[i].spec()).shape, ys[i].spec()->dtype);
      give(carried + i, memo.stack_of(loop, ys[i], row, program_));
      memo.note_copy(loop, ys[i], outer_.view_of(result(carried + i)));
    }
    return true;
  }

  /// `scan`, or `map`, which adds up its last `summed` results.
  void repeat(const Views& init, const Views& xs, const Views& shared, bool is_reversed,
              size_t summed) {
    const Repeat repeat{xs[0].spec.shape[0], is_reversed};
    if (repeat.length.word() == 0) {
      throw StaysBoxed("it has no rows");
    }
    Step loop{step_name(op_), repeat, {}, {}, std::vector<Block>(1)};
    Views rows;
    for (const View& x : xs) {
      rows.push_back(add_rows(program_, loop, x));
    }
    const TracedGraph traced =
        retrace(0, joined_views(joined_views(carry_like(init), rows), shared));
    check_carry(traced, init);
    const std::vector<Port> ports = output_ports(traced.graph);
    const auto ys = std::span(ports).subspan(init.size(), ports.size() - init.size() - summed);

    LoopMemo& memo = *outer_.loops_;
    std::optional<LoopMemo::Loop> known;
    if (const Subgraph plain(traced.graph); !plain.writes() && !plain.has_effects()) {
      known = memo.describe(traced.graph, {init, xs, shared}, repeat);
      if (summed == 0 && recall(*known, init.size(), ys)) {
        return;
      }
    }
    const Views carry = start_carry(init);
    Views totals;
    for (const Port& term : std::span(ports).last(summed)) {
      const DType dtype = term.spec()->dtype;
      totals.push_back(
          outer_.emit_fill({settled(*term.spec()).shape,
                            is_floating(dtype) ? promote_types(dtype, DType::float32) : dtype},
                           -0.0));
    }
    Step& step = outer_.emit(std::move(loop));
    Lowering body(outer_.lowered, step.blocks[0]);
    place_inputs(body, traced, joined_views(joined_views(carry, rows), shared));
    for (const Port& port :
         known ? memo.worth_keeping(*known, traced.graph) : std::vector<Port>()) {
      body.place(port, add_rows(program_, step,
                                memo.stack_of(*known, port, settled(*port.spec()), program_)));
    }
    body.lower_nodes(traced);

    const Views results = results_of(body, traced);
    std::vector<std::pair<Port, View>> stacks;
    for (size_t i = 0; i < ys.size(); ++i) {
      const View& y = results[init.size() + i];
      const auto [stack, row] = add_stack(program_, step, {y.spec.shape, y.spec.dtype});
      body.emit_copy(row, y);
      stacks.emplace_back(ys[i], stack);
      outer_.define(result(init.size() + i), stack);
    }
    for (size_t i = 0; i < summed; ++i) {
      body.emit_copy(totals[i],
                     body.emit_map("aten::add.Tensor", {totals[i], results[ys.size() + i]}, {1},
                                   totals[i].spec));
      give(ys.size() + i, totals[i]);
    }
    const size_t closing = advance_carry(body, carry, results);
    for (size_t i = 0; i < carry.size(); ++i) {
      give(i, carry[i]);
    }
    if (known) {
      memo.remember(*known, step, closing, body, carry, stacks);
    }
  }

  void loop_while() {
    const Views init = views(2);
    const Views examples = joined_views(carry_like(init), views(3));
    const TracedGraph test = retrace(0, examples);
    const TracedGraph traced = retrace(1, examples);
    check_carry(traced, init);
    const Views carry = start_carry(init);
    const Views operands = joined_views(carry, views(3));
    const View goes_on =
        outer_.emit({"", Declare(), {}, {program_.add_temporary({{}, DType::boolean})}}).writes[0];
    Step& step = outer_.emit({step_name(op_), While(), {goes_on}, {}, std::vector<Block>(2)});
    lower_once(step.blocks[0], test, operands, {goes_on});
    Lowering body(outer_.lowered, step.blocks[1]);
    place_inputs(body, traced, operands);
    body.lower_nodes(traced);
    advance_carry(body, carry, results_of(body, traced));
    for (size_t i = 0; i < carry.size(); ++i) {
      give(i, carry[i]);
    }
  }

  /// New buffers for the results, which the blocks of a step fill.
  Views declare_results() {
    Views places;
    for (size_t i = 0; i < std::get<std::vector<TensorSpec>>(node_.results()[0]).size(); ++i) {
      outer_.define(result(i),
                    places.emplace_back(program_.add_temporary(outer_.spec_of(result(i)))));
    }
    outer_.emit({"", Declare(), {}, places});
    return places;
  }

  void branch() {
    const bool is_cond = name_ == "cond";
    const Views operands = views(is_cond ? 3 : 1);
    std::vector<TracedGraph> bodies;
    for (size_t i = 1; i < node_.operands().size(); ++i) {
      if (const Value* const given = node_.operands()[i].literal();
          given != nullptr && Subgraph::find(*given) != nullptr) {
        bodies.push_back(retrace(i, operands));
      }
    }
    View selector = views(0)[0];
    selector.spec = {{}, {}, selector.spec.dtype, selector.spec.offset};
    if (is_cond) {
      selector = outer_.emit_map("aten::logical_not", {selector}, {}, {{}, DType::boolean});
    }
    selector = outer_.emit_copy(TensorSpec({}, DType::int64), selector);
    const Views places = declare_results();
    Step& step =
        outer_.emit({step_name(op_), Branch(), {selector}, {}, std::vector<Block>(bodies.size())});
    for (size_t i = 0; i < bodies.size(); ++i) {
      lower_once(step.blocks[i], bodies[i], operands, places);
    }
  }

  /// For an operator whose kernel only calls others, which are traced in its place.
  void expand() {
    const bool is_checkpoint = name_ == "checkpoint";
    if (is_checkpoint && (!node_.operands()[2].ports().empty() || literal(3).as<bool>())) {
      throw StaysBoxed("it keeps or repeats random draws");
    }
    Views operands;
    const std::vector<CallArgument> args = outer_.arguments_of(node_.operands(), operands);
    if (name_ == "associative_scan" && operands[0].spec.shape[0].is_symbolic()) {
      throw StaysBoxed("its calls depend on its length");
    }
    const auto kernel = [&](Arguments fakes) {
      const detail::TableGuard guard;
      return guard.load(op_.record())
          .kernel(Key::cpu)
          ->call(op_, assemble(args, [&](int32_t read) { return fakes[read].as<Tensor>(); }),
                 nullptr);
    };
    const TracedGraph traced = retrace(kernel, operands);
    if (is_checkpoint) {
      // A block of its own, so that what it computes again is not taken from the forward pass.
      const Views places = declare_results();
      lower_once(outer_.emit({step_name(op_), Branch(), {}, {}, std::vector<Block>(1)}).blocks[0],
                 traced, operands, places);
      return;
    }
    Lowering body(outer_.lowered, outer_.block);
    place_inputs(body, traced, operands);
    body.lower_nodes(traced);
    const bool gives_list = op_.schema().results[0].type.is_list;
    for (size_t i = 0; const View& value : results_of(body, traced)) {
      const Port port = gives_list ? result(i++) : Port(const_cast<Node&>(node_));
      outer_.define(port, outer_.emit_copy(outer_.spec_of(port), value));
    }
  }

  Lowering& outer_;
  Program& program_;
  const Node& node_;
  const Op& op_;
  std::string_view name_;
};

std::string Lowering::lower_control(const Node& node, const Op& op) {
  try {
    ControlLowering(*this, node, op).lower();
    return {};
  } catch (const StaysBoxed& obstacle) {
    return obstacle.what();
  }
}

}  // namespace strata::planning
