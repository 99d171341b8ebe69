#include "rewrite/sketch.h"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "rewrite/sketcher.h"

namespace strata::rewriting {
namespace {

using Kind = detail::PatternRule::Parameter;

constexpr int64_t highest_rank = 5;

bool gives_list(const Op& op) {
  const std::vector<Parameter>& results = op.schema().results;
  return !results.empty() && results[0].type.is_list && results[0].type.holds_tensors();
}

class ListCheck final : public Mode {
 public:
  explicit ListCheck(std::span<const size_t> lengths)
      : Mode(Key::pre_autograd), lengths_(lengths) {}

  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    if (gives_list(op) && !lengths_.empty()) {
      if (results[0].tensors().size() < lengths_[0]) {
        throw GraphError("the pattern reads {} results of {}", lengths_[0], op);
      }
      lengths_ = lengths_.subspan(1);
    }
    return results;
  }

 private:
  std::span<const size_t> lengths_;
};

/// For each call that gives a list, how much of that is read.
std::vector<size_t> lengths_read(const Graph& graph) {
  std::vector<size_t> lengths;
  for (const Node* const node : graph.nodes()) {
    if (node->op() && gives_list(*node->op())) {
      size_t& length = lengths.emplace_back();
      for (const Node* const user : node->users()) {
        detail::for_each_port(user->operands(), [&](const Port& port) {
          length = std::max<size_t>(length, port.node == node ? port.item.value_or(0) + 1 : 0);
        });
      }
    }
  }
  return lengths;
}

/// The calls that `item` is computed from, without their literals. With `skips`, it leaves out
/// those that only pass a tensor on.
void add_wiring(const Item* item, bool skips, std::map<const Term*, size_t>& seen,
                std::string& text) {
  while (skips && item != nullptr && item->source.term != nullptr &&
         item->source.term->passed_on() != nullptr) {
    item = item->source.term->passed_on();
  }
  if (item == nullptr || item->source.term == nullptr) {
    text += item != nullptr && item->input ? fmt::format("x{} ", *item->input) : "_ ";
    return;
  }
  const auto [entry, is_new] = seen.emplace(item->source.term, seen.size());
  text += fmt::format("{}.{} ", entry->second, item->source.index);
  if (is_new) {
    text += item->source.term->op.full_name() + '(';
    for (const TermOperand& operand : item->source.term->operands) {
      for (const Item* const each : operand.items) {
        add_wiring(each, skips, seen, text);
      }
    }
    text += ')';
  }
}

std::string wiring_of(std::span<const Item* const> results, bool skips) {
  std::map<const Term*, size_t> seen;
  std::string text;
  for (const Item* const result : results) {
    add_wiring(result, skips, seen, text);
  }
  return text;
}

/// All that `item` is computed from.
void add_sources(const Item& item, std::set<const Item*>& sources) {
  if (item.source.term == nullptr) {
    return;
  }
  for (const TermOperand& operand : item.source.term->operands) {
    for (const Item* const each : operand.items) {
      if (each != nullptr && sources.insert(each).second) {
        add_sources(*each, sources);
      }
    }
  }
}

/// Whether each result can be reached from the first through tensors that they share.
bool hang_together(std::vector<const Item*> results) {
  std::set<const Item*> reached{results[0]};
  const auto joins = [&](const Item* result) {
    std::set<const Item*> own{result};
    add_sources(*result, own);
    own.insert(result->source.term->results.begin(), result->source.term->results.end());
    const bool meets =
        std::ranges::any_of(own, [&](const Item* item) { return reached.contains(item); });
    if (meets) {
      reached.merge(own);
    }
    return meets;
  };
  while (std::erase_if(results, joins) > 0) {
  }
  return results.empty();
}

/// A sketch does not show these: it unrolls loops, and makes up results.
void refuse_unmatchable(const Graph& traced) {
  for (const Node* const node : traced.nodes()) {
    if (node->op() && (!is_traceable(*node) || !node->defined_symbols().empty())) {
      throw GraphError("replace_pattern: the pattern cannot be used: its call of {} {}",
                       *node->op(),
                       node->defined_symbols().empty()
                           ? "takes a function; match the calls in that function"
                           : "gives a size that depends on data; make its result a parameter");
    }
  }
}

std::optional<Scalar> marker_for(Kind kind, size_t position) {
  switch (kind) {
    case Kind::floating:
    case Kind::number: return 0.1234567 + (0.001 * static_cast<double>(position));
    case Kind::integer: return 2;
    case Kind::boolean: return true;
    default: return std::nullopt;
  }
}

}  // namespace

Outline::Outline(Graph traced, const TermOptions& options)
    : graph(std::move(traced)), terms(graph, options) {
  for (const Operand& output : graph.output().operands()) {
    results.push_back(output.ports().size() == 1 ? terms.item_of(output.ports()[0]) : nullptr);
  }
}

Sketches::Sketches(const detail::PatternRule& rule, const std::vector<Tensor>& examples)
    : rule_(rule) {
  for (const Kind kind : rule.parameters) {
    markers_.push_back(marker_for(kind, markers_.size()));
  }
  const auto count = static_cast<size_t>(std::ranges::count(rule.parameters, Kind::tensor));
  if (!examples.empty() && examples.size() != count) {
    throw GraphError("replace_pattern: the pattern takes {} tensors, but there are {} examples",
                     count, examples.size());
  }
  std::vector<std::vector<TensorSpec>> guesses;
  if (!examples.empty()) {
    std::ranges::transform(examples, std::back_inserter(guesses.emplace_back()), &Tensor::spec);
  }
  // The pattern may branch on a rank or a dtype.
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float64, DType::int64}) {
    for (int64_t rank = highest_rank; rank > 0; --rank) {
      guesses.emplace_back(count, cube(rank, dtype));
    }
  }
  std::string failure;
  for (const std::vector<TensorSpec>& specs : guesses) {
    try {
      add(specs, true);
    } catch (const Error& error) {
      failure = failure.empty() ? error.what() : failure;
    } catch (const std::logic_error& error) {
      failure = failure.empty() ? error.what() : failure;
    }
  }
  if (sketches_.empty()) {
    throw GraphError("replace_pattern: the pattern cannot be used: {}", failure);
  }
  for (const std::vector<TensorSpec>& specs : guesses) {
    if (const std::optional<Fragment> traced = try_trace(specs)) {
      refuse_unmatchable(traced->graph);
      break;
    }
  }
}

std::optional<Fragment> Sketches::try_trace(const std::vector<TensorSpec>& specs) const {
  std::vector<Example> examples;
  examples.reserve(markers_.size());
  size_t next = 0;
  for (const std::optional<Scalar>& marker : markers_) {
    examples.push_back({marker ? TensorSpec() : specs[next++], {}, marker});
  }
  try {
    return trace_fragment({}, std::bind_front(&Sketches::call_pattern, this), examples,
                          {.allows_data = true});
  } catch (const Error&) {
    return std::nullopt;
  } catch (const std::logic_error&) {
    return std::nullopt;
  }
}

void Sketches::add(const std::vector<TensorSpec>& specs, bool pads_lists) {
  const Graph graph = record_calls(rule_.pattern, markers_, specs, pads_lists);
  if (pads_lists) {
    std::vector<size_t> lengths = lengths_read(graph);
    // One that reads to the end goes by the length, which must then be the real one.
    const bool reads_to_end = std::ranges::count(lengths, long_list) > 0;
    std::ranges::replace(lengths, long_list, 1);
    list_lengths_ = std::move(lengths);
    if (reads_to_end) {
      add(specs, false);
      return;
    }
  }
  Sketch sketch{std::make_unique<Outline>(graph, TermOptions{.expands = false})};
  check(sketch);
  const std::vector<const Item*>& results = sketch.calls->results;
  std::string wiring = wiring_of(results, false);
  if (std::ranges::find(wirings_, wiring) != wirings_.end()) {
    return;
  }
  wirings_.push_back(std::move(wiring));
  std::set<const Item*> inner;
  for (const Item* const result : results) {
    add_sources(*result, inner);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (inner.insert(results[i]).second) {
      sketch.roots.push_back(i);
    }
  }
  for (const Step& step : sketch.calls->terms.steps()) {
    if (!step.terms.empty() && step.terms[0]->op.is_composite()) {
      add_variants(sketch, *step.terms[0]);
    }
  }
  sketches_.push_back(std::move(sketch));
}

void Sketches::check(const Sketch& sketch) const {
  const Outline& calls = *sketch.calls;
  if (calls.results.empty() || std::ranges::any_of(calls.results, [](const Item* result) {
        return result == nullptr || result->source.term == nullptr;
      })) {
    throw GraphError("each of its results must be a tensor that it computes");
  }
  std::set<const Item*> used;
  for (const Item* const result : calls.results) {
    add_sources(*result, used);
  }
  std::vector<Scalar> numbers;
  for (const Node* const node : calls.graph.nodes()) {
    for (const Operand& operand : node->operands()) {
      if (operand.literal() != nullptr) {
        std::ranges::copy(detail::numbers_in(*operand.literal()), std::back_inserter(numbers));
      }
    }
    if (node->constant().defined() && node->constant().spec().is_number) {
      numbers.push_back(node->constant().item());
    }
  }
  if (!hang_together(calls.results)) {
    throw GraphError("its results have no tensor in common; replace them one by one");
  }
  size_t next = 0;
  for (size_t i = 0; i < markers_.size(); ++i) {
    const std::optional<Scalar>& marker = markers_[i];
    if (marker ? std::ranges::count(numbers, marker->word(), &Scalar::word) == 0
               : !used.contains(calls.terms.item_of(*calls.graph.inputs()[next++]))) {
      throw GraphError(
          "it does not pass its parameter {} to any operator as it is, so no graph says what that "
          "stands for; capture it instead",
          i);
    }
  }
}

void Sketches::add_variants(Sketch& sketch, const Term& call) {
  std::string key = call.op.full_name();
  for (const Operand& operand : call.node->operands()) {
    key += operand.literal() != nullptr ? to_string(operand) + ','
                                        : fmt::format("[{}],", operand.ports().size());
  }
  const auto [entry, is_new] = variants_.try_emplace(key);
  sketch.variants.emplace(&call, &entry->second);
  if (!is_new) {
    return;
  }
  std::set<std::string> wirings;
  for (const std::vector<Example>& guess : guesses_for(call)) {
    try {
      auto variant =
          std::make_unique<Outline>(trace_call({}, call.op, call.node->operands(), guess, {}).graph,
                                    TermOptions{.expands = false});
      if (wirings.insert(wiring_of(variant->results, true)).second) {
        entry->second.push_back(std::move(variant));
      }
    } catch (const Error&) {
      continue;  // Most guesses do not suit.
    }
  }
}

Values Sketches::call_pattern(Arguments args) const {
  ListCheck check(list_lengths_);
  const ModeScope scope(check);
  return rule_.pattern(args);
}

}  // namespace strata::rewriting
