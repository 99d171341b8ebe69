#include "rewrite/search.h"

#include <algorithm>
#include <stdexcept>

#include "rewrite/bodies.h"
#include "rewrite/site.h"
#include "training/mode_calls.h"

namespace strata::rewriting {
namespace {

using ParameterKind = detail::PatternRule::Parameter;

/// Nothing if the parameter cannot take it.
std::optional<Scalar> as_parameter(const Scalar& number, ParameterKind kind) {
  if (kind == ParameterKind::floating && !number.is_symbolic() && !number.is_complex()) {
    return number.to<double>();
  }
  const bool fits = kind == ParameterKind::number ||
                    (kind == ParameterKind::integer && number.is_integer()) ||
                    (kind == ParameterKind::boolean && number.is_bool());
  return fits ? std::optional(number) : std::nullopt;
}

bool holds_mode_call(std::span<Node* const> nodes) {
  return std::ranges::any_of(nodes, [](const Node* node) { return detail::is_mode_call(*node); });
}

}  // namespace

class Search::InGraph {
 public:
  InGraph(Search& search, const Graph& graph, const Surroundings& around)
      : search_(search),
        graph_(graph),
        around_(around),
        terms_(graph, around.terms),
        sites_(graph, terms_) {}

  GraphEdits run() && {
    GraphEdits all{graph_};
    for (const Item& anchor : terms_.items()) {
      if (anchor.source.term != nullptr && !sites_.is_taken(anchor.source.term->position)) {
        if (std::optional<Edit> edit = edit_at(anchor)) {
          accept(all.edits.emplace_back(std::move(*edit)));
        }
      }
    }
    std::ranges::sort(all.edits, {},
                      [&](const Edit& edit) { return terms_.position_of(*edit.position); });
    for (Node* const node : graph_.nodes()) {
      const Item* const item = node->op() ? nullptr : terms_.item_of(*node);
      if (item != nullptr && item->held.defined() && node->kind() == Node::Kind::input) {
        all.holders.emplace(item->held.impl_or_null(), node);
      }
    }
    rewrite_bodies(all, "replace_pattern", [&](Graph& body, const Node& holder) {
      const size_t before = search_.matches_;
      const std::unordered_map<const Node*, Port> shared = shared_operands(holder, body);
      const auto tensor_of = [&](const Node& input) {
        return shared.contains(&input) ? terms_.item_of(shared.at(&input))->held : Tensor();
      };
      search_
          .run(body, {.terms = {.device = terms_.device_of(holder), .tensor_of = tensor_of},
                      .path = std::string(detail::module_path(holder, around_.path)),
                      .tracks_modes = around_.tracks_modes,
                      .is_converted = around_.is_converted})
          .apply();
      return search_.matches_ != before;
    });
    return all;
  }

 private:
  /// A pattern such as `a * b` fits one place in two ways, and the replacement may suit only one.
  std::optional<Edit> edit_at(const Item& anchor) {
    std::optional<std::string> refusal;
    for (const Sketch& sketch : search_.sketches_.all()) {
      for (const Proposal& proposal : propose(search_.sketches_, sketch, anchor)) {
        const std::optional<std::vector<Example>> examples = examples_for(proposal);
        const Outline* const pattern = examples ? pattern_for(*examples) : nullptr;
        const std::optional<Occurrence> found =
            pattern != nullptr ? compare(*pattern, proposal) : std::nullopt;
        std::optional<Edit> edit = found ? edit_for(*found, *examples) : std::nullopt;
        try {
          if (edit && add_replacement(*edit, *found, *examples)) {
            return edit;
          }
        } catch (const Error& error) {
          refusal = refusal.value_or(
              fmt::format("replace_pattern: nothing was changed, since the match at '{}' cannot be "
                          "replaced: {}. A filter can leave such a match out",
                          edit->erased.back()->name(), error.what()));
        }
      }
    }
    if (refusal) {
      throw GraphError("{}", *refusal);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::vector<Example>> examples_for(const Proposal& proposal) const {
    std::vector<Example> examples;
    size_t next = 0;
    for (const ParameterKind kind : search_.rule_.parameters) {
      const std::optional<Scalar>& number = proposal.numbers[examples.size()];
      const std::optional<Example> example =
          number ? Example{{}, {}, as_parameter(*number, kind)} : proposal.items[next++]->example;
      if (!example || (number && !example->number)) {
        return std::nullopt;
      }
      examples.push_back(*example);
    }
    return examples;
  }

  /// Nothing if the pattern does not suit them, or would hold for only some of their sizes.
  [[nodiscard]] std::optional<Fragment> trace_pattern(std::span<const Example> examples) const {
    try {
      return trace_fragment(graph_.shape_env(),
                            std::bind_front(&Sketches::call_pattern, &search_.sketches_), examples,
                            {.keeps_composites = true, .subject = "the pattern"});
    } catch (const Error& error) {
      log_message(LogLevel::info, "no match for {} {}", key_of(examples), error.what());
    } catch (const std::logic_error& error) {
      log_message(LogLevel::info, "no match for {} {}", key_of(examples), error.what());
    }
    return std::nullopt;
  }

  const Outline* pattern_for(std::span<const Example> examples) {
    const auto [entry, is_new] = patterns_.try_emplace(key_of(examples));
    if (const std::optional<Fragment> traced = is_new ? trace_pattern(examples) : std::nullopt) {
      std::vector<Example> inputs(examples.begin(), examples.end());
      std::erase_if(inputs, [](const Example& example) { return example.number.has_value(); });
      entry->second = std::make_unique<Outline>(traced->graph, TermOptions{.inputs = inputs});
      if (!std::ranges::all_of(entry->second->terms.steps(),
                               [](const Step& step) { return !step.node->op() || step.is_pure; })) {
        throw GraphError(
            "replace_pattern: the pattern writes to an argument, or to a tensor that it reads "
            "elsewhere. Write it with functional calls, which also match in-place ones on "
            "temporaries");
      }
    }
    return entry->second.get();
  }

  [[nodiscard]] std::optional<Edit> edit_for(const Occurrence& found,
                                             std::span<const Example> examples) const {
    // A number that comes from data may not exist until the call that uses it.
    const bool must_be_last = std::ranges::any_of(examples, [](const Example& example) {
      return example.number && !example_of(*example.number);
    });
    std::optional<Edit> edit = sites_.edit_for(found, must_be_last);
    // A program that is edited through its graph would not learn that it has lost a mode call.
    if (!edit ||
        (!around_.tracks_modes && !edit->modules.empty() && holds_mode_call(edit->erased))) {
      return std::nullopt;
    }
    PatternMatch match{{}, {edit->erased.begin(), edit->erased.end()}, edit->modules};
    size_t next = 0;
    for (const Example& example : examples) {
      match.arguments.push_back(example.number ? Operand(*example.number)
                                               : Operand(edit->inputs[next++].port()));
    }
    const auto& filter = search_.options_.filter;
    return !filter || filter(match) ? edit : std::nullopt;
  }

  [[nodiscard]] Fragment trace_replacement(std::span<const Example> examples,
                                           std::vector<Promise> promises) const {
    Fragment fragment = trace_fragment(graph_.shape_env(), search_.rule_.replacement, examples,
                                       {.keeps_composites = true,
                                        .promises = std::move(promises),
                                        .subject = "the replacement",
                                        .allows_data = true});
    if (std::ranges::count(fragment.written, true) > 0) {
      throw GraphError("the replacement writes to an argument; have it write to a clone");
    }
    refuse_outside_effects(fragment, "the replacement");
    return fragment;
  }

  bool add_replacement(Edit& edit, const Occurrence& found,
                       const std::vector<Example>& examples) const {
    if (around_.is_converted && std::ranges::any_of(edit.erased, [](const Node* node) {
          return node->op()->name() == "aten::to";
        })) {
      throw GraphError(
          "it holds a cast, and to(dtype) has changed what that does; rewrite the model before you "
          "convert it, or export it again");
    }
    const std::vector<Promise> promises = sites_.promises_for(found);
    edit.fragment = trace_replacement(examples, promises);
    return sites_.keeps_views(found, edit.fragment) && Sites::keeps_hooks(found, edit.fragment) &&
           std::ranges::all_of(around_.other_calls, [&](const detail::SpecsByPort& specs) {
             return serves(specs, edit, examples, promises);
           });
  }

  /// Whether the edit is also right for a call of the module whose tensors have these `specs`.
  [[nodiscard]] bool serves(const detail::SpecsByPort& specs, const Edit& edit,
                            const std::vector<Example>& examples,
                            std::vector<Promise> promises) const {
    bool is_described = true;
    const auto look_up = [&](const Port& port, TensorSpec& spec) {
      const auto found = specs.find(to_string(port));
      is_described = is_described && found != specs.end();
      spec = is_described ? found->second : spec;
    };
    std::vector<Example> others = examples;
    size_t next = 0;
    for (Example& example : others) {
      if (!example.number) {
        look_up(edit.inputs[next++].port(), example.spec);
      }
    }
    for (const auto& [port, result] : edit.results) {
      look_up(port, promises[result].spec);
    }
    const std::optional<Fragment> pattern = is_described ? trace_pattern(others) : std::nullopt;
    if (!pattern || pattern->text() != trace_pattern(examples).value().text()) {
      return false;
    }
    if (trace_replacement(others, std::move(promises)).text() != edit.fragment.text()) {
      throw GraphError(
          "one graph serves calls of its module with other shapes or dtypes, and the replacement "
          "differs between them; rewrite the program before you unflatten it");
    }
    return true;
  }

  void accept(const Edit& edit) {
    sites_.take(edit);
    ++search_.matches_;
    for (const Node* const node : edit.erased) {
      search_.mode_losses_.note(*node, detail::module_path(*node, around_.path));
    }
    for (const detail::ModeCall& call : detail::mode_calls(edit.fragment.graph)) {
      search_.mode_losses_.note(*call.node,
                                edit.modules.empty() ? around_.path : edit.modules.back().path);
    }
  }

  Search& search_;
  const Graph& graph_;
  const Surroundings& around_;
  Terms terms_;
  Sites sites_;
  /// By the key of their examples. Null where the pattern cannot be traced.
  std::unordered_map<std::string, std::unique_ptr<Outline>> patterns_;
};

GraphEdits Search::run(const Graph& graph, const Surroundings& around) {
  graph.verify();
  return InGraph(*this, graph, around).run();
}

}  // namespace strata::rewriting
