#include "training/switch.h"

#include <strata/nn/any_module.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "paths.h"
#include "training/mode_calls.h"
#include "training/statistics.h"

namespace strata {
namespace detail {
namespace {

std::string_view mode_name(bool is_training) { return is_training ? "training" : "evaluation"; }

/// Empty if there is none.
std::string obstacle_in(const ModeCall& call, const TrainingMode& mode,
                        const BufferPaths& buffers) {
  const Node& node = *call.node;
  const Op& op = node.op().value();
  if (is_attention(op)) {
    if (mode.is_training || mode.attention_dropout) {
      return "";
    }
    return "the graph does not say what the dropout_p of its attention would be. State it with "
           "set_attention_dropout() on the program, or export the model in training mode";
  }
  const Operand* const momentum = operand_named(node, "momentum");
  if (momentum == nullptr) {
    return "";
  }
  const Value* const share = momentum->literal();
  const bool is_cumulative = share != nullptr && share->is_number() &&
                             !share->as<Scalar>().is_symbolic() && share->as<double>() == 0;
  if (!mode.is_training && is_cumulative) {
    return fmt::format(
        "its call of {} has a momentum of 0, which is what remains of a cumulative average", op);
  }
  if (!can_update_in_place(node, buffers)) {
    return fmt::format(
        "its call of {} does not work on its running statistics directly. Export the model in {} "
        "mode",
        op, mode_name(!mode.is_training));
  }
  return "";
}

void count_batches(const ModeSwitch& to, Graph& graph, const Node& norm, Node& next) {
  const std::string_view statistic = to.buffer_of(*norm.operands()[3].ports()[0].node);
  if (statistic.empty()) {
    return;
  }
  const std::string_view owner = parent_of(statistic);
  Node* const counter =
      to.read_buffer(fmt::format("{}{}{}", owner, owner.empty() ? "" : ".", batch_counter), next);
  if (counter != nullptr) {
    graph.insert_call(next, get_op("aten::add_.Scalar"), {*counter, 1}, {counter->results()[0]})
        .modules = norm.modules;
  }
}

void stop_counting(const ModeSwitch& to, Graph& graph, Node& increment) {
  Node& counter = *increment.operands()[0].ports()[0].node;
  if (last_name_of(to.buffer_of(counter)) == batch_counter && increment.users().empty()) {
    graph.erase(increment);
    if (counter.kind() == Node::Kind::attribute && counter.users().empty()) {
      graph.erase(counter);
    }
  }
}

/// The result of a call may lie otherwise in the other mode, while its readers were traced for this
/// layout. The `contiguous` that keeps it costs nothing where it does not.
void pin_layout(Graph& graph, Node& call, Node& next) {
  constexpr std::string_view key = "layout";
  const Op& op = call.op().value();
  const TensorSpec* const result = Port(call).spec();
  const TensorSpec* const input =
      call.operands()[0].ports().empty() ? nullptr : call.operands()[0].ports()[0].spec();
  const auto is_plain = [](const TensorSpec* spec) {
    return identical(spec->strides, contiguous_strides(spec->shape));
  };
  if (result == nullptr || input == nullptr || op.schema().is_mutating() ||
      call.metadata.contains(key) || !result->is_dense() || (is_plain(input) && is_plain(result))) {
    return;
  }
  call.metadata.emplace(key, "pinned");
  const Dims order = result->dim_order();
  Dims back(order.size());
  for (int64_t d = 0; d < std::ssize(order); ++d) {
    back[order[d]] = d;
  }
  const auto add = [&](std::string_view name, std::vector<Operand> operands) -> Node& {
    Node& node = graph.insert_call(next, get_op(name), std::move(operands));
    node.modules = call.modules;
    node.without_grad = call.without_grad;
    return node;
  };
  Node& ordered = add("aten::permute", {call, order});
  Node& pinned = add("aten::permute", {add("aten::contiguous", {ordered}), back});
  graph.replace_uses(call, pinned);
  graph.set_operand(ordered, 0, call);  // It was among the uses.
}

void set_mode_argument(Graph& graph, Node& call, const TrainingMode& mode, Node& next) {
  const Op& op = call.op().value();
  const double dropout_p = mode.is_training ? mode.attention_dropout.value_or(0) : 0;
  if (is_attention(op) && ModeCall{&call, {}, nullptr}.dropout_p() == dropout_p) {
    return;
  }
  pin_layout(graph, call, next);
  graph.set_operand(call, mode_argument(op).value(),
                    is_attention(op) ? Value(dropout_p) : Value(mode.is_training));
}

/// The entries of the module at `path` and of those beneath it, under all of their paths.
std::vector<ModuleEntry*> entries_from(std::vector<ModuleEntry>& modules, std::string_view path) {
  const auto identity = [](const ModuleEntry& entry) -> std::string_view {
    return entry.same_as ? *entry.same_as : entry.path;
  };
  std::set<std::string_view> chosen;
  for (const ModuleEntry& entry : modules) {
    if (entry.path == path || is_beneath(entry.path, path)) {
      chosen.insert(identity(entry));
    }
  }
  if (chosen.empty()) {
    throw nn::ModuleError("the program has no module '{}'", path);
  }
  std::vector<ModuleEntry*> entries;
  for (ModuleEntry& entry : modules) {
    if (chosen.contains(identity(entry))) {
      entries.push_back(&entry);
    }
  }
  return entries;
}

}  // namespace

ModeObstacles mode_obstacles(const ExportedProgram& program) {
  ModeObstacles obstacles;
  std::unordered_map<std::string_view, const TrainingMode*> following;
  for (const ModuleEntry& entry : program.modules) {
    if (entry.mode.effect == TrainingMode::Effect::arguments) {
      following.emplace(entry.path, &entry.mode);
    } else if (entry.mode.effect == TrainingMode::Effect::fixed) {
      obstacles[entry.path] = fmt::format(
          "the graph lacks what {} does in that mode. Export the model in {} mode, with its layers "
          "whole",
          entry.type.empty() ? "it" : "a " + entry.type, mode_name(!entry.mode.is_training));
    }
  }
  const BufferPaths buffers = buffer_paths(program);
  for (const ModeCall& call : mode_calls(program.graph)) {
    if (const auto mode = following.find(call.path); mode != following.end()) {
      if (std::string obstacle = obstacle_in(call, *mode->second, buffers); !obstacle.empty()) {
        obstacles.emplace(call.path, std::move(obstacle));
      }
    }
  }
  return obstacles;
}

void check_switch(std::string_view path, const TrainingMode& mode, std::string_view obstacle,
                  bool is_training, bool with_parent) {
  if (mode.effect == TrainingMode::Effect::with_parent && !with_parent) {
    obstacle =
        "the file lists the calls in a subgraph as those of a module above it. Switch that module";
  }
  if (is_training != mode.is_training && !obstacle.empty()) {
    throw nn::ModuleError("{} cannot be put in {} mode, so nothing was changed: {}",
                          path.empty() ? "the model" : fmt::format("'{}'", path),
                          mode_name(is_training), obstacle);
  }
}

void ModeSwitch::apply(Graph& graph, std::string_view path) const {
  const std::vector<Node*> nodes = graph.nodes();
  bool has_bodies = false;
  for (size_t i = 0; i + 1 < nodes.size(); ++i) {
    Node& node = *nodes[i];
    const std::string_view owner = module_path(node, path);
    edit_bodies(graph, node, [&](Graph& body) {
      apply(body, owner);
      has_bodies = true;
    });
    const TrainingMode* const mode = mode_of(owner);
    if (mode == nullptr || mode->effect != TrainingMode::Effect::arguments) {
      continue;
    }
    if (is_mode_call(node)) {
      set_mode_argument(graph, node, *mode, *nodes[i + 1]);
      if (mode->is_training && node.op().value().name() == "aten::batch_norm") {
        count_batches(*this, graph, node, *nodes[i + 1]);
      }
    } else if (!mode->is_training && is_increment(node) &&
               node.op().value().schema().is_mutating()) {
      stop_counting(*this, graph, node);
    }
  }
  if (has_bodies) {  // A checkpoint reports on each generator that its body now draws from.
    graph.update_results();
  }
}

}  // namespace detail

bool ExportedProgram::is_training(std::string_view path) const {
  const auto found = std::ranges::find(modules, path, &ModuleEntry::path);
  if (found == modules.end()) {
    throw nn::ModuleError("the program has no module '{}'", path);
  }
  return found->mode.is_training;
}

void ExportedProgram::train(bool is_training, std::string_view path) {
  verify();
  detail::ModeObstacles obstacles = detail::mode_obstacles(*this);
  std::unordered_map<std::string_view, TrainingMode*> changing;
  for (ModuleEntry* const entry : detail::entries_from(modules, path)) {
    detail::check_switch(entry->path, entry->mode, obstacles[entry->path], is_training,
                         entry->path != path);
    if (entry->mode.is_training != is_training) {
      changing.emplace(entry->path, &entry->mode);
    }
  }
  if (changing.empty()) {
    return;
  }
  detail::update_statistics_in_place(*this);
  for (const auto& [name, mode] : changing) {
    mode->is_training = is_training;
  }
  const detail::BufferPaths paths = detail::buffer_paths(*this);
  std::unordered_map<std::string_view, Node*> buffers;
  for (Node* const input : graph.inputs()) {
    if (paths.contains(input)) {
      buffers.emplace(paths.at(input), input);
    }
  }
  const detail::ModeSwitch to{
      .mode_of =
          [&](std::string_view name) {
            return changing.contains(name) ? changing.at(name) : nullptr;
          },
      .buffer_of = [&](const Node& node) { return paths.contains(&node) ? paths.at(&node) : ""; },
      .read_buffer =
          [&](const std::string& name, Node& /*position*/) {
            return buffers.contains(name) ? buffers.at(name) : nullptr;
          }};
  to.apply(graph, "");
}

void ExportedProgram::set_attention_dropout(double p) {
  if (!(p >= 0) || p > 1) {
    throw ValueError("set_attention_dropout: argument 'p' is {}, but must lie between 0 and 1", p);
  }
  for (ModuleEntry& entry : modules) {
    if (TrainingMode& mode = entry.mode; mode.effect == TrainingMode::Effect::arguments &&
                                         !mode.is_training && !mode.attention_dropout) {
      mode.attention_dropout = p;
    }
  }
}

}  // namespace strata
