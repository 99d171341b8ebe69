#include "training_modes.h"

#include <strata/graph/subgraph.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <unordered_map>

#include "paths.h"
#include "training/mode_calls.h"

namespace strata::pt2 {
namespace {

using Effect = TrainingMode::Effect;

constexpr std::array<std::string_view, 4> effect_names{"none", "arguments", "with_parent", "fixed"};

TrainingMode read_mode(const Json& json) {
  const auto* const effect = std::ranges::find(effect_names, json["effect"].string());
  const Json* const dropout = json.find("attention_dropout");
  return {json["is_training"].boolean(),
          effect != effect_names.end() ? static_cast<Effect>(effect - effect_names.begin())
                                       : Effect::fixed,
          dropout != nullptr ? std::optional(dropout->number()) : std::nullopt};
}

/// What a program shows of one module.
struct ModuleEvidence {
  [[nodiscard]] bool is_named(std::initializer_list<std::string_view> words) const {
    const std::string_view name = type.substr(type.find_last_of(".:") + 1);
    return std::ranges::any_of(
        words, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
  }

  [[nodiscard]] bool has_calls() const { return trains || evaluates || !dropout_ps.empty(); }

  /// Whether it is a layer that is sure to work otherwise in the other mode.
  [[nodiscard]] bool is_modal_layer() const {
    return !has_children &&
           (is_named({"Dropout", "DropPath", "StochasticDepth", "RReLU", "SpectralNorm"}) ||
            (is_named({"BatchNorm", "InstanceNorm"}) && !is_named({"Frozen"}) &&
             state.contains("running_mean")));
  }

  /// Whether it is a layer that leaves its dropout out of the graph while that is off.
  [[nodiscard]] bool may_hide_dropout() const {
    return is_named({"MultiheadAttention"}) || state.contains("weight_ih_l1");
  }

  /// The mode that its own nodes show, if they do.
  [[nodiscard]] std::optional<bool> shown_mode() const {
    if (trains || (!has_calls() && is_modal_layer() && (draws || writes))) {
      return true;
    }
    return evaluates ? std::optional(false) : std::nullopt;
  }

  std::string_view type;
  std::set<std::string_view> state;
  bool has_children = false;

  // From its mode calls.
  bool trains = false;
  bool evaluates = false;
  std::set<double> dropout_ps;
  bool has_calls_in_bodies = false;

  // From its other calls.
  bool draws = false;
  bool draws_masks = false;
  bool writes = false;

  /// True if a module at or beneath it shows training mode, else false if one shows any.
  std::optional<bool> shown_within;
  /// Whether calls that it made in a subgraph may be listed as an ancestor's.
  bool may_be_unlisted = false;
};

class ModeInference {
 public:
  ModeInference(ExportedProgram& program, bool is_decomposed)
      : program_(program), is_decomposed_(is_decomposed) {
    for (const ModuleEntry& entry : program.modules) {
      evidence_[entry.path].type = entry.type;
      evidence_[detail::parent_of(entry.path)].has_children |= !entry.path.empty();
    }
    for (const InputSpec& input : program.signature.inputs) {
      if (input.kind == InputSpec::Kind::parameter || input.kind == InputSpec::Kind::buffer) {
        evidence_[detail::parent_of(input.path)].state.insert(detail::last_name_of(input.path));
      }
    }
    for (const OutputSpec& output : program.signature.outputs) {
      if (output.kind == OutputSpec::Kind::buffer_mutation) {
        evidence_[detail::parent_of(output.target)].writes = true;
      }
    }
    look_at(program.graph, "", false);
  }

  void run() && {
    for (const ModuleEntry& entry : std::views::reverse(program_.modules)) {
      ModuleEvidence& own = evidence_[entry.path];
      own.shown_within = std::max(own.shown_within, own.shown_mode());
      std::optional<bool>& above = evidence_[detail::parent_of(entry.path)].shown_within;
      above = std::max(above, own.shown_within);
    }
    // With nothing better to go by, a random mask is taken for an expanded dropout.
    std::unordered_map<std::string_view, bool> modes{
        {"", std::ranges::any_of(std::views::values(evidence_), &ModuleEvidence::draws_masks)}};
    for (ModuleEntry& entry : program_.modules) {
      ModuleEvidence& own = evidence_[entry.path];
      const std::string_view parent = detail::parent_of(entry.path);
      const bool is_training = own.shown_mode().value_or(own.shown_within.value_or(modes[parent]));
      modes[entry.path] = is_training;
      own.may_be_unlisted =
          !entry.path.empty() && own.type.empty() &&
          (evidence_[parent].has_calls_in_bodies || evidence_[parent].may_be_unlisted);
      entry.mode = {is_training, effect_on(own, is_training)};
      if (is_training && own.dropout_ps.size() == 1) {
        entry.mode.attention_dropout = *own.dropout_ps.begin();
      }
    }
  }

 private:
  void look_at(const Graph& graph, std::string_view outer, bool is_body) {
    for (const Node* const node : graph.nodes()) {
      const std::string_view path = detail::module_path(*node, outer);
      for (const Subgraph* const body : subgraphs_of(*node)) {
        look_at(body->graph(), path, true);
      }
      if (ModuleEvidence& own = evidence_[path]; detail::is_mode_call(*node)) {
        own.has_calls_in_bodies |= is_body && path == outer;
        look_at_mode_call({node, {}, nullptr}, own);
      } else if (const std::optional<Op>& op = node->op()) {
        own.writes |= op->schema().is_mutating();
        own.draws |= op->has_tag(Tag::random);
        own.draws_masks |= op->name().starts_with("aten::bernoulli") &&
                           std::ranges::any_of(node->operands(), [](const Operand& operand) {
                             return operand.literal() != nullptr && operand.literal()->is_number();
                           });
      }
    }
  }

  static void look_at_mode_call(const detail::ModeCall& call, ModuleEvidence& own) {
    if (own.is_named({"Frozen"})) {
      return;
    }
    own.trains |= call.is_training();
    if (detail::is_attention(call.node->op().value())) {
      own.dropout_ps.insert(call.dropout_p());
    } else {
      own.evaluates |= !call.is_training();
    }
  }

  /// Decomposition leaves nothing of a dropout that is off, not even the type of its module. Only
  /// PyTorch's own layers are known to have none.
  [[nodiscard]] bool may_have_lost_dropout(const ModuleEvidence& own) const {
    if (own.may_hide_dropout() && !own.has_calls()) {
      return true;
    }
    return is_decomposed_ && (own.type.empty() ? !own.has_children && own.state.empty()
                                               : !own.type.starts_with("torch.nn.modules."));
  }

  [[nodiscard]] Effect effect_on(const ModuleEvidence& own, bool is_training) const {
    const bool is_expanded =
        own.is_modal_layer() && !own.has_calls() && (!is_training || own.draws || own.writes);
    const bool is_uneven = (own.trains && own.evaluates) || own.dropout_ps.size() > 1;
    const bool has_gradients = own.has_calls() && program_.is_joint();
    if (is_expanded || is_uneven || has_gradients ||
        (is_training ? own.draws : may_have_lost_dropout(own))) {
      return Effect::fixed;
    }
    if (own.has_calls()) {
      return Effect::arguments;
    }
    return own.may_be_unlisted ? Effect::with_parent : Effect::none;
  }

  ExportedProgram& program_;
  bool is_decomposed_;
  std::unordered_map<std::string_view, ModuleEvidence> evidence_;
};

}  // namespace

Json write_mode(const TrainingMode& mode) {
  Json json = Object{{"is_training", mode.is_training},
                     {"effect", effect_names.at(static_cast<size_t>(mode.effect))}};
  if (mode.attention_dropout) {
    json.at("attention_dropout") = *mode.attention_dropout;
  }
  return json;
}

void read_modes(const Json& file, ExportedProgram& program) {
  detail::adopt_bodies(program);
  std::unordered_map<std::string_view, const Json*> recorded;
  for (const Json& entry : file["graph_module"]["module_call_graph"].items()) {
    if (const Json* const mode = entry.find(mode_key)) {
      recorded.emplace(entry["fqn"].string(), mode);
    }
  }
  if (recorded.empty()) {
    const Json* const dialects = file.find("verifiers");
    const auto is_aten = [](const Json& dialect) { return dialect.string() == "ATEN"; };
    ModeInference(program, dialects != nullptr && std::ranges::any_of(dialects->items(), is_aten))
        .run();
  }
  for (ModuleEntry& entry : program.modules) {
    if (const auto found = recorded.find(entry.path); found != recorded.end()) {
      entry.mode = concerning("module", entry.path, [&] { return read_mode(*found->second); });
    }
  }
}

}  // namespace strata::pt2
