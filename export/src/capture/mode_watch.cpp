#include "capture/mode_watch.h"

#include <strata/autograd/grad_mode.h>
#include <strata/graph/subgraph.h>
#include <strata/kernels/copy.h>
#include <strata/modes/trace.h>

#include <algorithm>

#include "capture/module_recorder.h"
#include "training/mode_calls.h"
#include "unflatten/routine.h"

namespace strata::detail {
namespace {

/// Whether it is a cast that gives back its argument, but would not in other dtypes.
bool is_idle_cast(const Op& op, Arguments args) {
  return op.full_name() == "aten::to.dtype" && args[0].is_tensor() &&
         is_floating(args[1].as<DType>()) && args[0].as<Tensor>().dtype() == args[1].as<DType>() &&
         !args[0].as<Tensor>().spec().is_number && !args[3].as<bool>() && args[4].is_none();
}

/// Null if the operator has no such argument.
const Value* argument_named(const Op& op, Arguments args, std::string_view name) {
  const std::optional<size_t> position = op.schema().find_argument(name);
  return position ? &args[*position] : nullptr;
}

bool is_switched_on(const Op& op, Arguments args) {
  const Value& flag = args[mode_argument(op).value()];
  return flag.is_none() || flag.as<double>() != 0;
}

}  // namespace

ModeWatch::ModeWatch(const nn::AnyModule& root, Graph graph, Options options)
    : root_(root), graph_(std::move(graph)), options_(std::move(options)) {}

bool ModeWatch::mode_of(const nn::AnyModule& module, bool is_training, bool is_for_argument) {
  (is_for_argument ? passers_ : readers_).insert(&module);
  return is_training != options_.flipped.contains(&module);
}

bool ModeWatch::keeps(const Op& op) {
  const bool is_wanted = wanted_ != nullptr && *wanted_ == op;
  wanted_ = is_wanted ? nullptr : wanted_;
  return is_wanted;
}

bool ModeWatch::has_asked(const std::string& path) const {
  const nn::AnyModule& module = root_.child(path);
  const auto* const unflattened = dynamic_cast<const GraphModule*>(&module);
  return unflattened != nullptr
             ? unflattened->body().mode.current.effect == TrainingMode::Effect::arguments
             : readers_.contains(&module) || passers_.contains(&module);
}

Values ModeWatch::handle(const Op& op, Arguments args) {
  const std::string path = current_modules().back().path;
  watch_writes(op, args);
  watch_bodies(args, path);
  if (is_idle_cast(op, args)) {
    return call_whole(op, args);
  }
  if (!op.is_composite() || !is_mode_call(op, args) || !has_asked(path)) {
    return op.call(args);
  }
  return call_following(op, args, path);
}

Values ModeWatch::call_whole(const Op& op, Arguments args) {
  wanted_ = &op;
  try {
    Values results = op.call(args);
    if (std::exchange(wanted_, nullptr) != nullptr && !is_idle_cast(op, args)) {
      expanded_.insert(current_modules().back().path);
    }
    return results;
  } catch (...) {
    wanted_ = nullptr;
    throw;
  }
}

Values ModeWatch::call_following(const Op& op, Arguments args, const std::string& path) {
  const Value* const p = argument_named(op, args, "p");
  if (p != nullptr && p->is_number() && p->as<double>() == 0) {
    return op.call(args);
  }
  const bool updates =
      argument_named(op, args, "running_mean") != nullptr && is_switched_on(op, args);
  if (!options_.keeps_layers || !op.name().starts_with("aten::")) {
    expanded_.insert(path);
    return op.call(args);
  }
  if (!is_tracing_into(graph_)) {
    kept_in_bodies_.insert(path);
  }
  if (op.schema().is_mutating()) {
    const std::optional<Op> pure = find_op(op.name().substr(0, op.name().size() - 1));
    if (options_.functional && op.name().ends_with('_') && pure) {
      return {copy_(args[0].as<Tensor>(), call_whole(*pure, args)[0].as<Tensor>())};
    }
  } else if (p != nullptr && op.schema().results.size() == 1) {
    if (options_.keeps_idle_dropout || is_switched_on(op, args)) {
      return call_dropout(op, args);
    }
  } else if (is_attention(op) && op.schema().results.size() == 1 &&
             readers_.contains(&root_.child(path))) {
    // Its layout differs with dropout, and the later calls must not.
    return {clone(call_whole(op, args)[0].as<Tensor>(), MemoryFormat::contiguous)};
  } else if (!updates || op.name().ends_with("_functional")) {
    return call_whole(op, args);
  } else if (op.name() == "aten::batch_norm" && args[0].as<Tensor>().dim() > 1 &&
             args[4].is_tensor()) {
    return call_batch_norm(args);
  }
  expanded_.insert(path);
  return op.call(args);
}

/// The later calls are traced for a result that is dense and, in a subgraph, no operand. It must
/// be so whether dropout makes a new tensor or gives back its argument.
Values ModeWatch::call_dropout(const Op& op, Arguments args) {
  const auto& input = args[0].as<Tensor>();
  const bool may_pass = is_tracing_into(graph_) && input.spec().is_dense() &&
                        is_known(input.sym_storage_offset() == 0);
  Values given(args);
  given[0] = may_pass ? input : clone(input);
  Values results = call_whole(op, given);
  if (!is_switched_on(op, args)) {
    secretly_shared_.insert(secretly_shared_.end(),
                            {traced_memory(input), traced_memory(results[0].as<Tensor>())});
  }
  return results;
}

/// A whole call may write to nothing.
Values ModeWatch::call_batch_norm(Arguments args) {
  static const Op functional = get_op("aten::_native_batch_norm_legit_functional");
  const Values results = call_whole(functional, args.first(args.size() - 1));
  const NoGradScope no_grad;
  for (const size_t statistic : {3, 4}) {
    copy_(args[statistic].as<Tensor>(), results[statistic].as<Tensor>());
  }
  return {results[0]};
}

void ModeWatch::watch_writes(const Op& op, Arguments args) {
  for (size_t i = 0; i < args.size() && !secretly_shared_.empty(); ++i) {
    if (op.schema().arguments[i].is_written()) {
      for_each_tensor(args.subspan(i, 1), [&](const Tensor& written) {
        hid_alias_ = hid_alias_ || std::ranges::count(secretly_shared_, traced_memory(written)) > 0;
      });
    }
  }
}

/// Functionalizing a subgraph that writes expands its calls.
void ModeWatch::watch_bodies(Arguments args, const std::string& path) {
  for (const Value& argument : args) {
    const Subgraph* const body = Subgraph::find(argument);
    if (body != nullptr && options_.functional && body->writes()) {
      for (const ModeCall& call : mode_calls(body->graph(), path)) {
        expanded_.insert({path, call.path});
      }
    }
  }
}

void ModeWatch::record(ExportedProgram& program) const {
  using enum TrainingMode::Effect;
  std::vector<ModuleEntry>& entries = program.modules;
  std::set<std::string> missing = kept_in_bodies_;
  for (const ModeCall& call : mode_calls(program.graph)) {
    if (call.holder != nullptr) {
      missing.erase(call.path);
    }
  }
  ModuleSet stuck;
  for (const ModuleEntry& entry : entries) {
    if (expanded_.contains(entry.path) || missing.contains(entry.path)) {
      stuck.insert(&root_.child(entry.path));
    }
  }
  for (ModuleEntry& entry : entries) {
    const nn::AnyModule& module = root_.child(entry.path);
    if (const auto* const unflattened = dynamic_cast<const GraphModule*>(&module)) {
      entry.mode = unflattened->body().mode.current;
    } else {
      entry.mode = {module.is_training(), has_asked(entry.path) ? arguments : none};
    }
    if (stuck.contains(&module) && entry.mode.effect == arguments) {
      entry.mode.effect = fixed;
    }
  }
}

}  // namespace strata::detail
