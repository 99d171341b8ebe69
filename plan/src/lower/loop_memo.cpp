#include "lower/loop_memo.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "ir/geometry.h"
#include "lower/lowering.h"

namespace strata::planning {
namespace {

/// A loop is often chosen to save memory, so a plan keeps no more than this of what eager code
/// would compute again.
constexpr int64_t most_bytes_kept = int64_t{32} << 20;

/// Whether it takes longer than storing and loading its result would.
bool is_costly(const Op& op) {
  static const std::set<std::string_view> cheap = {
      "add", "sub", "rsub", "mul", "neg", "abs",   "relu", "where", "clone",   "_to_copy", "eq",
      "ne",  "lt",  "le",   "gt",  "ge",  "zeros", "ones", "full",  "maximum", "minimum"};
  return !op.has_tag(Tag::view) && !cheap.contains(op.schema().bare_name());
}

View current_row(Program& program, const TensorSpec& stack) {
  TensorSpec row = stack;
  row.shape.erase(row.shape.begin());
  row.strides.erase(row.strides.begin());
  View view = program.add_temporary(std::move(row));
  program.buffers.back().kind = Buffer::Kind::row;
  return view;
}

}  // namespace

std::pair<View, View> add_stack(Program& program, Step& loop, const TensorSpec& row) {
  Repeat& repeat = *loop.as<Repeat>();
  TensorSpec spec = row;
  spec.shape.insert(spec.shape.begin(), repeat.length);
  spec.strides.insert(spec.strides.begin(), sym_max(row.numel(), 1));
  const View stack = program.add_temporary(spec);
  const View current = current_row(program, spec);
  loop.writes.push_back({stack.buffer, stack.spec, true});
  repeat.written_rows.push_back(current.buffer);
  return {stack, current};
}

View add_rows(Program& program, Step& loop, const View& stack) {
  View current = current_row(program, stack.spec);
  loop.reads.push_back({stack.buffer, stack.spec, true});
  loop.as<Repeat>()->read_rows.push_back(current.buffer);
  return current;
}

LoopMemo::Term LoopMemo::intern(const std::string& text) {
  return terms_.try_emplace(text, terms_.size()).first->second;
}

std::string LoopMemo::text_of(const View& view) {
  return fmt::format("{} {}", view.buffer, view.spec);
}

void LoopMemo::name_calls(const Graph& body, Loop& loop) {
  for (Node* const node : body.nodes()) {
    if (node->kind() == Node::Kind::input || node->kind() == Node::Kind::output) {
      continue;
    }
    const bool is_comparable = node->op() && node->defined_symbols().empty();
    std::string text =
        is_comparable ? node->op()->full_name() : fmt::format("unique {}", terms_.size());
    for (const Operand& operand : node->operands()) {
      const Value* const literal = operand.literal();
      text += literal == nullptr ? ";"
              : literal->kind() == Value::Kind::callable
                  ? fmt::format(";unique {}", terms_.size())
                  : fmt::format(";{} {}", literal->kind(), *literal);
      for (const Port& port : operand.ports()) {
        text += port.node != nullptr ? fmt::format(" {}", loop.terms.at(port)) : " none";
      }
    }
    for (uint32_t r = 0; r < node->results().size(); ++r) {
      const auto* const list = std::get_if<std::vector<TensorSpec>>(&node->results()[r]);
      for (uint32_t item = 0; list != nullptr && item < list->size(); ++item) {
        loop.terms[{*node, r, item}] = intern(fmt::format("{}#{} {}", text, r, item));
      }
      if (std::holds_alternative<TensorSpec>(node->results()[r])) {
        loop.terms[{*node, r}] = is_comparable && node->op()->name() == "aten::clone"
                                     ? loop.terms.at(node->operands()[0].ports()[0])
                                     : intern(fmt::format("{}#{}", text, r));
      }
    }
  }
}

LoopMemo::Loop LoopMemo::describe(const Graph& body, const Operands& operands,
                                  const Repeat& repeat) {
  Loop loop{.terms = {}, .length = repeat.length};
  const size_t carried = operands.init.size();
  const auto name_all = [&](const std::string& course) {
    const auto* input = body.inputs().data();
    for (size_t i = 0; i < carried; ++i) {
      loop.terms[**input++] = intern(fmt::format("carry {} of {}", i, course));
    }
    for (const View& x : operands.xs) {
      const auto known = rows_.find(text_of(x));
      loop.terms[**input++] = known != rows_.end() ? known->second : intern("row of " + text_of(x));
    }
    for (const View& shared : operands.shared) {
      loop.terms[**input++] = intern("all of " + text_of(shared));
    }
    name_calls(body, loop);
  };
  name_all("any");
  std::string course = fmt::format("{} {}", repeat.length, repeat.is_reversed);
  for (size_t i = 0; i < carried; ++i) {
    course += fmt::format(";{}>{}", text_of(operands.init[i]),
                          loop.terms.at(body.output().operands()[i].ports()[0]));
  }
  loop.course = intern(course);
  name_all(std::to_string(loop.course));
  return loop;
}

const std::vector<View>* LoopMemo::last_carry(const Loop& loop) const {
  const auto found = carries_.find(loop.course);
  return found != carries_.end() ? &found->second : nullptr;
}

bool LoopMemo::has(const Loop& loop, const Port& port) const {
  // A value that no row enters is the same in loops of any length.
  const auto found = values_.find(loop.terms.at(port));
  return found != values_.end() && same(found->second.step->as<Repeat>()->length, loop.length);
}

View LoopMemo::stack_of(const Loop& loop, const Port& port, const TensorSpec& row,
                        Program& program) {
  const Term term = loop.terms.at(port);
  // The caller may write to one that it gets.
  if (const auto known = stacks_.find(term);
      known != stacks_.end() && program.buffers[known->second.buffer].is_private()) {
    const TensorSpec& spec = known->second.spec;
    if (same(spec.shape[0], loop.length) &&
        lie_alike({row.shape, Shape(spec.strides.begin() + 1, spec.strides.end()), row.dtype},
                  row)) {
      return known->second;
    }
  }
  const auto& [step, closing, view] = values_.at(term);
  const auto [stack, current] = add_stack(program, *step, row);
  Block& body = step->blocks[0];
  if (!is_empty(row)) {
    body.insert(std::prev(body.end(), static_cast<ptrdiff_t>(closing)),
                {"", Copy(), {{view.buffer, expanded(view.spec, row.shape)}}, {current}});
  }
  note_stack(term, stack);
  return stack;
}

void LoopMemo::note_stack(Term term, const View& stack) {
  stacks_.insert_or_assign(term, stack);
  rows_[text_of(stack)] = term;
}

std::vector<Port> LoopMemo::worth_keeping(const Loop& loop, const Graph& body) {
  const std::vector<Node*> nodes = body.nodes();
  const auto is_known_call = [&](Node* node) {
    return node->op() && node->results().size() == 1 && Port(*node).spec() != nullptr &&
           has(loop, *node);
  };
  // Those that something new is computed from, if only through views.
  std::unordered_set<const Node*> needed;
  for (Node* const node : nodes | std::views::reverse) {
    if (!is_known_call(node) || (node->op()->has_tag(Tag::view) && needed.contains(node))) {
      detail::for_each_port(node->operands(), [&](const Port& port) { needed.insert(port.node); });
    }
  }
  std::unordered_set<const Node*> costly;
  std::vector<Port> kept;
  for (Node* const node : nodes) {
    if (!is_known_call(node)) {
      continue;
    }
    bool costs = is_costly(*node->op());
    detail::for_each_port(node->operands(),
                          [&](const Port& port) { costs |= costly.contains(port.node); });
    const TensorSpec& spec = *Port(*node).spec();
    const int64_t bytes =
        stacks_.contains(loop.terms.at(*node))
            ? 0
            : hint(loop.length) * hinted_count(spec.shape) * element_size(spec.dtype);
    if (costs && needed.contains(node) && !node->op()->has_tag(Tag::view) &&
        is_packed(settled(spec)) && bytes_kept_ + bytes <= most_bytes_kept) {
      bytes_kept_ += bytes;
      kept.emplace_back(*node);
    } else if (costs) {
      costly.insert(node);
    }
  }
  return kept;
}

void LoopMemo::remember(const Loop& loop, Step& step, size_t closing, const Lowering& body,
                        const std::vector<View>& carry,
                        std::span<const std::pair<Port, View>> stacks) {
  for (const auto& [port, term] : loop.terms) {
    if (!body.is_dynamic(port)) {
      values_.try_emplace(term, Source{&step, closing, body.view_of(port)});
    }
  }
  carries_.try_emplace(loop.course, carry);
  for (const auto& [port, stack] : stacks) {
    note_stack(loop.terms.at(port), stack);
  }
}

void LoopMemo::forget() {
  values_.clear();
  carries_.clear();
  stacks_.clear();
  rows_.clear();
}

}  // namespace strata::planning
