#include "unflatten/module_modes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "paths.h"
#include "training/mode_calls.h"
#include "training/switch.h"
#include "unflatten/routine.h"

namespace strata {

void detail::restore_modes(GraphModule& root, const ExportedProgram& program,
                           const ModeObstacles& obstacles) {
  std::unordered_map<std::string_view, const TrainingMode*> listed;
  for (const ModuleEntry& entry : program.modules) {
    listed.emplace(entry.path, &entry.mode);
  }
  const nn::AnyModule::Named descendants = root.descendants();
  std::vector<std::pair<std::string_view, GraphModule*>> all{{"", &root}};
  for (const auto& [path, module] : descendants) {
    all.emplace_back(path, &dynamic_cast<GraphModule&>(*module));
  }

  const DType dtype = exported_dtype(program);
  std::unordered_map<std::string_view, GraphModule*> by_path(all.begin(), all.end());
  for (const auto& [path, module] : all) {
    GraphModuleBody& body = module->body();
    body.exported_dtype = dtype;
    body.conversion = conversion_of(program);
    ModuleMode& mode = body.mode;
    if (mode.paths.empty()) {
      const GraphModule& model = body.owner ? *body.owner : *by_path.at(parent_of(path));
      mode.current = listed.contains(path) ? *listed.at(path)
                                           : TrainingMode{model.body().mode.current.is_training};
      module->assume_mode(mode.current.is_training);
    }
    mode.paths.emplace(path);
    if (const auto obstacle = obstacles.find(path); obstacle != obstacles.end()) {
      mode.obstacle = obstacle->second;
    }
  }

  std::unordered_set<const Routine*> seen;
  for (const auto& [path, module] : all) {
    const GraphModuleBody& body = module->body();
    const std::string& owner = *(body.owner ? body.owner->body() : body).mode.paths.begin();
    for (const auto& routine : body.routines) {
      if (!seen.insert(routine.get()).second) {
        continue;
      }
      std::unordered_set<GraphModule*> callers;
      for (const ModeCall& call : mode_calls(routine->graph, owner)) {
        const auto caller = by_path.find(call.path);
        if (caller != by_path.end() && callers.insert(caller->second).second) {
          caller->second->body().mode.graphs.emplace_back(routine->graph, owner);
        }
      }
    }
  }
}

void GraphModule::assume_mode(bool is_training) { AnyModule::set_mode(is_training); }

void GraphModule::check_mode(bool is_training, bool with_parent) const {
  if (body_->owner) {
    body_->owner->check_mode(is_training, with_parent);
  }
  const detail::ModuleMode& mode = body_->mode;
  detail::check_switch(*mode.paths.begin(), mode.current, mode.obstacle, is_training, with_parent);
}

void GraphModule::set_mode(bool is_training) {
  AnyModule::set_mode(is_training);
  if (body_->owner) {
    body_->owner->set_mode(is_training);
  }
  detail::ModuleMode& mode = body_->mode;
  if (std::exchange(mode.current.is_training, is_training) == is_training) {
    return;
  }
  for (std::pair<Graph, std::string>& each : mode.graphs) {
    Graph& graph = each.first;
    const detail::ModeSwitch to{
        .mode_of =
            [&](std::string_view path) {
              return mode.paths.contains(path) ? &mode.current : nullptr;
            },
        .buffer_of =
            [](const Node& node) {
              return node.kind() == Node::Kind::attribute ? std::string_view(node.target()) : "";
            },
        .read_buffer = [&](const std::string& path, Node& position) -> Node* {
          const std::vector<nn::Slot> own = slots();
          const auto found = std::ranges::find(own, path, &nn::Slot::path);
          return found != own.end() ? &graph.insert_attribute(position, path, found->tensor->spec())
                                    : nullptr;
        }};
    to.apply(graph, each.second);
  }
}

}  // namespace strata
