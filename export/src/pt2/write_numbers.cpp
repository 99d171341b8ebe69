#include <algorithm>
#include <functional>

#include "formula_steps.h"
#include "graph_writer.h"
#include "modules.h"

// The nodes that compute the numbers in a graph's expressions.
namespace strata::pt2 {
namespace {

using detail::SymOp;
using detail::SymTree;

/// `scale * symbol + shift`
struct Line {
  int64_t scale;
  int64_t shift;
};

/// Expects one symbol at most.
std::optional<Line> line_of(const SymTree& tree) {
  if (tree.form == SymTree::Form::leaf) {
    if (detail::is_formula(tree.leaf)) {
      return std::nullopt;
    }
    return tree.leaf.is_symbolic() ? Line{1, 0} : Line{0, tree.leaf.to<int64_t>()};
  }
  const std::optional<Line> a = line_of(tree.operands.front());
  const std::optional<Line> b = line_of(tree.operands.back());
  if (a && b && tree.op == SymOp::add) {
    return Line{a->scale + b->scale, a->shift + b->shift};
  }
  // A coefficient stands first.
  const bool is_multiple = a && b && tree.op == SymOp::multiply && a->scale == 0;
  return is_multiple ? std::optional(Line{a->shift * b->scale, a->shift * b->shift}) : std::nullopt;
}

Json expression_meta(std::string text) {
  return tagged("as_expr", tagged("expr_str", std::move(text)));
}

}  // namespace

Json GraphWriter::number(const Scalar& value) {
  if (!value.is_symbolic()) {
    return write_literal(value);
  }
  Reach& reach = reaches_[calls_.back()];
  const std::string text = spelling_.text(value);
  if (const auto known = reach.numbers.find(text); known != reach.numbers.end()) {
    return known->second;
  }
  if (const auto source = reach.sources.find(value.word()); source != reach.sources.end()) {
    return reach.numbers[text] = read_source(source->second, value);
  }
  if (detail::is_formula(value)) {
    const StepWriter writer{.values = file_.values,
                            .spelling = spelling_,
                            .number = [&](const Scalar& operand) { return number(operand); },
                            .add_node = std::bind_front(&GraphWriter::add_node, this)};
    return reach.numbers[text] = write_formula(value, writer);
  }
  if (!is_symbol(value)) {
    return number(steps_of(value));
  }
  // Out of reach, so PyTorch may be unable to unflatten the program, but it can still run it.
  for (const auto& [call, other] : reaches_) {
    if (other.numbers.contains(text)) {
      return other.numbers.at(text);
    }
    if (other.sources.contains(value.word())) {
      return reach.numbers[text] = read_source(other.sources.at(value.word()), value);
    }
  }
  throw IoError("no tensor has a size from which {} could be worked out", value);
}

Json GraphWriter::number(const SymTree& tree) {
  if (tree.form == SymTree::Form::leaf) {
    return number(tree.leaf);
  }
  std::map<std::string, Json>& numbers = reaches_[calls_.back()].numbers;
  const std::string text = spelling_.text(tree);
  if (!numbers.contains(text)) {
    Array operands;
    for (const SymTree& operand : tree.operands) {
      operands.push_back(number(operand));
    }
    numbers[text] = add_step(target_of(tree), operands, kind_of(tree), expression_meta(text));
  }
  return numbers[text];
}

Json GraphWriter::number_list(std::span<const Scalar> numbers) {
  const Scalar first = numbers.empty() ? Scalar() : numbers[0];
  if (first.is_complex() ||
      std::ranges::count(numbers, first.kind(), &Scalar::kind) != std::ssize(numbers)) {
    return tagged("as_tensors", named_numbers(numbers));
  }
  const bool is_symbolic = std::ranges::any_of(numbers, &Scalar::is_symbolic);
  Array items;
  for (const Scalar& each : numbers) {
    const Json item = number(each);
    items.push_back(each.is_symbolic() == is_symbolic ? item.choice().second : item);
  }
  const std::string tag =
      is_symbolic ? number_tag(first.kind()) : write_literal(first).choice().first;
  return tagged(tag + 's', std::move(items));
}

Array GraphWriter::named_numbers(std::span<const Scalar> numbers) {
  Array names;
  for (const Scalar& each : numbers) {
    Json item = number(each);
    if (name_in(item) == nullptr) {
      item = each.is_bool()
                 ? add_step("_operator.and_", {item, item}, each.kind(), item)
                 : add_step("_operator.mul", {item, write_literal(1)}, each.kind(), item);
    }
    names.push_back(tagged("name", *name_in(item)));
  }
  return names;
}

Json GraphWriter::read_source(const Source& source, const Scalar& value) {
  constexpr Scalar::Kind integer = Scalar::Kind::integer;
  Array inputs(1, node_input("self", source.tensor));
  if (source.dim) {
    inputs.push_back(node_input("dim", write_literal(*source.dim)));
  }
  Json result = file_.values.add("size", "as_sym_int", spelling_.number_meta(source.whole));
  add_node(target_for(source.target), std::move(inputs), Array(1, result));
  if (source.shift != 0) {
    result = add_step(
        "_operator.sub", {result, write_literal(source.shift)}, integer,
        expression_meta(fmt::format("Mul(Integer({}), {})", source.scale, spelling_.text(value))));
  }
  if (source.scale != 1) {
    result = add_step("_operator.floordiv", {result, write_literal(source.scale)}, integer,
                      spelling_.number_meta(value));
  }
  return result;
}

Json GraphWriter::add_step(std::string_view target, const Array& operands, Scalar::Kind kind,
                           Json meta) {
  Array inputs;
  for (const Json& operand : operands) {
    inputs.push_back(node_input(inputs.empty() ? "a" : "b", operand));
  }
  Json result =
      file_.values.add(target.substr(target.rfind('.')), number_tag(kind), std::move(meta));
  add_node(target, std::move(inputs), Array(1, result));
  return result;
}

Json GraphWriter::number_as_tensor(const Scalar& value, DType dtype) {
  return add_call("aten::scalar_tensor", {{"s", number(value)}, {"dtype", write_literal(dtype)}},
                  {{}, dtype});
}

void GraphWriter::note_number(const Scalar& value, const Json& argument) {
  if (value.is_symbolic()) {
    reaches_[calls_.back()].numbers.emplace(spelling_.text(value), argument);
  }
}

void GraphWriter::note_sources(const Port& port) {
  const TensorSpec* const spec = port.spec();
  if (spec == nullptr || !ports_.contains(port)) {
    return;
  }
  std::map<int64_t, Source>& sources = reaches_[calls_.back()].sources;
  const auto note = [&](SymInt whole, const char* target, std::optional<int64_t> dim) {
    if (!whole.is_symbolic() || sources.contains(whole.word())) {
      return;
    }
    sources.emplace(whole.word(), Source{ports_.at(port), target, dim, whole});
    const std::vector<Scalar> symbols = symbols_of(whole);
    if (const auto line = symbols.size() == 1 ? line_of(steps_of(whole)) : std::nullopt) {
      sources.emplace(symbols[0].word(),
                      Source{ports_.at(port), target, dim, whole, line->scale, line->shift});
    }
  };
  for (int64_t d = 0; d < spec->dim(); ++d) {
    note(spec->shape[d], "aten::sym_size.int", d);
  }
  if (port.node->kind() == Node::Kind::input) {
    for (int64_t d = 0; d < spec->dim(); ++d) {
      note(is_symbol(spec->strides[d]) ? spec->strides[d] : 0, "aten::sym_stride.int", d);
    }
    note(is_symbol(spec->offset) ? spec->offset : 0, "aten::sym_storage_offset", std::nullopt);
  }
}

Json& GraphWriter::add_assertion(const Scalar& condition, const std::string& message) {
  const Array inputs{node_input("self", number(condition)),
                     node_input("assert_msg", write_literal(message))};
  return add_node(target_for("aten::_assert_scalar"), inputs, {});
}

void GraphWriter::cross(const std::vector<Operand>& operands, const std::string& from,
                        const std::string& to) {
  const std::string present = calls_.back();
  for (const Operand& operand : operands) {
    const Value* const literal = operand.literal();
    calls_.back() = from;
    const Json own = literal != nullptr && literal->is_number() ? argument(operand) : Json();
    calls_.back() = to;
    if (own.is<Object>()) {
      note_number(literal->as<Scalar>(), own);
    }
    std::ranges::for_each(operand.ports(), [&](const Port& port) { note_sources(port); });
  }
  calls_.back() = present;
}

void GraphWriter::move_to(const ModuleStack& modules) {
  std::vector<std::string> wanted{""};
  std::vector<size_t> depths{0};
  for (size_t depth = 0; depth < modules.size() && !is_subgraph_; ++depth) {
    std::string name = write_call_name(modules[depth].path, modules[depth].call);
    if (file_.preserved.contains(name)) {
      wanted.push_back(std::move(name));
      depths.push_back(depth);
    }
  }
  while (calls_.size() > wanted.size() ||
         !std::equal(calls_.begin(), calls_.end(), wanted.begin())) {
    const std::string left = calls_.back();
    calls_.pop_back();
    cross(file_.preserved.at(left)->results, left, std::string(calls_.back()));
  }
  while (calls_.size() < wanted.size()) {
    const std::string& entered = wanted[calls_.size()];
    modules_.assign(modules.begin(), modules.begin() + static_cast<int64_t>(depths[calls_.size()]));
    cross(file_.preserved.at(entered)->arguments, std::string(calls_.back()), entered);
    calls_.push_back(entered);
  }
  modules_ = modules;
}

}  // namespace strata::pt2
