#include <fmt/ranges.h>
#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/core/detail/may_overlap.h>
#include <strata/dispatch/key_scope.h>
#include <strata/export/export.h>
#include <strata/graph/detail/outside_effects.h>
#include <strata/kernels/factories.h>
#include <strata/modes/detail/escapes.h>
#include <strata/modes/functionalize.h>
#include <strata/modes/trace.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "boundary.h"
#include "capture/assemble.h"
#include "capture/layers.h"
#include "capture/mode_watch.h"
#include "capture/module_recorder.h"
#include "tensors.h"
#include "training/mode_calls.h"

namespace strata::detail {
namespace {

/// One attempt at an export.
class Export {
 public:
  /// If the trace shows that `way` will not do, `run` amends that and gives nothing.
  Export(nn::AnyModule& module, ExportOptions options, ModeWatch::Options& way)
      : module_(module),
        options_(std::move(options)),
        way_(way),
        slots_(module.slots()),
        watch_(program_.graph.shape_env(), options_.dynamic),
        modes_(module, program_.graph, way) {
    options_.functional = way.functional;
  }

  /// The program shares the module's tensors.
  std::optional<ExportedProgram> run(const TreeForward& forward, const ValueTree& examples,
                                     const std::vector<bool>& is_size) {
    Escapes escapes;
    escapes.follow_modules();
    if (!trace(forward, examples, is_size, escapes)) {
      return std::nullopt;
    }
    if (escapes.has_only_scratch()) {
      // A variable that only takes a value from one module to another is no state of the model.
      escapes.excuse_stores(program_.graph.shape_env(), [&] {
        ModeWatch::Options way = way_;
        Escapes again;
        try {
          (void)Export(module_, options_, way).trace(forward, examples, is_size, again);
        } catch (const Error& error) {
          throw TraceError(
              "the module stores a tensor in a variable and reads it on its next call, which a "
              "program would not do; make that a buffer, or call the module once before export "
              "({})",
              error.what());
        }
      });
    }
    escapes.refuse(program_.graph);
    program_.modules[0].calls = {{.inputs = examples.without_leaves(), .outputs = outputs_}};
    const CleanStateScope clean;
    assemble(program_, options_.functional, assigned_);
    adopt_bodies(program_);
    modes_.record(program_);
    return std::move(program_);
  }

  [[nodiscard]] const ModuleSet& mode_readers() const { return modes_.readers(); }

 private:
  bool trace(const TreeForward& forward, const ValueTree& examples,
             const std::vector<bool>& is_size, Escapes& escapes) {
    declare_state();
    declare_inputs(examples, is_size);
    ModuleRecorder recorder(module_, options_.preserved, program_.graph, watch_);
    recorder.mode_of = std::bind_front(&ModeWatch::mode_of, &modes_);
    TraceOptions tracing;
    if (way_.keeps_layers) {
      tracing.keeps = [&](const Op& op, Arguments args) {
        return modes_.keeps(op) || is_layer(op, args);
      };
    }
    trace_into(
        program_.graph, [&](Arguments args) { return call(forward, examples, args); }, examples_,
        {}, tracing, escapes);
    if (const std::string effect = outside_effect_of(program_.graph); !effect.empty()) {
      throw TraceError(
          "the module {}, which a program cannot do; pass that state as an argument, or make it "
          "a buffer of the module",
          effect);
    }
    if (options_.functional && !options_.loss && recorder.shares_writes()) {
      way_.functional = false;
      return false;
    }
    if (modes_.hid_alias()) {
      way_.keeps_idle_dropout = false;
      return false;
    }
    watch_.finish();
    program_.modules = std::move(recorder.entries());
    return true;
  }

  Node& declare(InputSpec input, ResultSpec spec, Value example) {
    Node& node = program_.graph.add_input(std::move(spec), input.name);
    input.name = node.name();
    program_.signature.inputs.push_back(std::move(input));
    examples_.push_back(std::move(example));
    return node;
  }

  void declare_state() {
    using Kind = nn::Slot::Kind;
    const auto is_parameter = [](const nn::Slot& slot) { return slot.kind == Kind::parameter; };
    std::vector<nn::Slot> ordered;
    std::ranges::copy_if(slots_, std::back_inserter(ordered), is_parameter);
    std::ranges::remove_copy_if(slots_, std::back_inserter(ordered), is_parameter);
    slots_ = std::move(ordered);
    std::unordered_map<const void*, size_t> first_on_storage;
    std::unordered_map<const void*, size_t> first_slots;
    for (const auto& [path, kind, tensor] : slots_) {
      const bool is_persistent = kind != Kind::transient_buffer;
      (is_persistent ? program_.state : program_.constants)[path] = *tensor;
      const size_t position = examples_.size();
      Node& input =
          declare({kind == Kind::parameter ? InputSpec::Kind::parameter : InputSpec::Kind::buffer,
                   path, path, is_persistent},
                  tensor->spec(), *tensor);
      const auto [sharer, is_alone] = first_on_storage.emplace(tensor->storage().impl(), position);
      input.aliased_input = is_alone ? std::nullopt : std::optional(sharer->second);
      first_of_tie_.push_back(first_slots.emplace(tensor->impl_or_null(), position).first->second);
    }
  }

  void declare_inputs(const ValueTree& examples, const std::vector<bool>& is_size) {
    const std::vector<std::string> paths = input_paths(examples);
    const Values leaves = examples.leaves();
    std::set<std::string> size_paths;
    for (size_t i = 0; i < is_size.size(); ++i) {
      size_paths.insert(is_size[i] ? fmt::format("args[{}]", i) : "");
    }
    for (size_t i = 0; i < leaves.size(); ++i) {
      const std::string name = input_name(paths[i]);
      ResultSpec spec = leaves[i];
      if (leaves[i].is_tensor()) {
        spec = watch_.spec_for(leaves[i].as<Tensor>(), paths[i]);
      } else if (size_paths.contains(paths[i])) {
        spec = Value(watch_.integer_for(leaves[i].as<int64_t>(), name));
      }
      declare({.name = name}, std::move(spec), leaves[i]);
    }
    watch_.check_all_used();
  }

  /// What is traced. `args` are stand-ins for the state, then for the user's inputs.
  Values call(const TreeForward& forward, const ValueTree& examples, Arguments args) {
    TensorMap stand_ins;
    for (size_t i = 0; i < slots_.size(); ++i) {
      stand_ins[slots_[i].path] = args[first_of_tie_[i]].as<Tensor>();
    }
    const nn::StateScope state(module_, stand_ins);
    const ModeScope watching(watch_);
    const ModeScope keeping(modes_);
    const auto step = [&](Arguments inputs) {
      const ValueTree outputs = forward(examples.with_leaves(inputs));
      outputs_ = outputs.without_leaves();
      Values results = outputs.leaves();
      program_.signature.outputs.resize(results.size());
      if (options_.loss) {
        add_gradients(args.first(slots_.size()), inputs, results);
      }
      add_assigned_buffers(stand_ins, inputs, results);
      return results;
    };
    const Arguments inputs = args.subspan(slots_.size());
    return options_.functional ? call_functionalized(step, inputs, {}) : step(inputs);
  }

  void add_gradients(Arguments state, Arguments inputs, Values& results) {
    const size_t position = *options_.loss;
    if (position >= results.size() || !results[position].is_tensor() ||
        !is_known(results[position].as<Tensor>().sym_numel() == 1) ||
        !tracks_grad(results[position].as<Tensor>())) {
      throw ExportError(
          "the loss must be a tensor of one element that requires grad, but it is leaf {} of ({})",
          position, fmt::join(results, ", "));
    }
    std::vector<OutputSpec>& outputs = program_.signature.outputs;
    outputs[position].kind = OutputSpec::Kind::loss;
    std::vector<Tensor> sources;
    for (size_t i = 0; i < state.size() + inputs.size(); ++i) {
      const InputSpec& input = program_.signature.inputs[i];
      const bool is_user = i >= state.size();
      const Value& value = is_user ? inputs[i - state.size()] : state[i];
      if ((is_user || (input.kind == InputSpec::Kind::parameter && first_of_tie_[i] == i)) &&
          value.is_tensor() && tracks_grad(value.as<Tensor>())) {
        sources.push_back(value.as<Tensor>());
        outputs.push_back(is_user ? OutputSpec{OutputSpec::Kind::input_gradient, input.name}
                                  : OutputSpec{OutputSpec::Kind::parameter_gradient, input.path});
      }
    }
    const std::vector<Tensor> found = gradients(results[position].as<Tensor>(), sources);
    for (size_t i = 0; i < found.size(); ++i) {
      results.emplace_back(found[i].defined() ? found[i] : zeros_like(sources[i]));
    }
  }

  /// Appends the value of each `buffer = value`, which only changes a handle, to `results`.
  void add_assigned_buffers(const TensorMap& stand_ins, Arguments inputs, Values& results) {
    std::optional<std::string> filled;
    for (const nn::Slot& slot : module_.slots()) {
      if (!stand_ins.contains(slot.path)) {
        *slot.tensor = Tensor();
        filled = slot.path;
      }
    }
    if (filled) {
      throw ExportError("the module fills in '{}' as it runs; call it once before export", *filled);
    }
    for (size_t i = 0; i < slots_.size(); ++i) {
      const nn::Slot& slot = slots_[i];
      const Tensor& old = stand_ins.at(slot.path);
      if (!identical(old.spec(), *Port(*program_.graph.inputs()[first_of_tie_[i]]).spec())) {
        throw ExportError(
            "the module changes the shape or the strides of '{}', so its next call would be "
            "another program; work on a view of it",
            slot.path);
      }
      if (!slot.tensor->is_same(old)) {
        check_assignment(slot, stand_ins);
        if (first_of_tie_[i] == i) {
          assigned_.push_back(i);
        }
      }
    }
    if (assigned_.empty()) {
      return;
    }
    // The program copies each value into its buffer, which must change no result.
    std::vector<Storage> overwritten;
    overwritten.reserve(assigned_.size());
    for (const size_t i : assigned_) {
      overwritten.push_back(traced_memory(stand_ins.at(slots_[i].path)));
    }
    results = map_tensors(results, [&](const Tensor& result) {
      return std::ranges::count(overwritten, traced_memory(result)) > 0 ? result.clone() : result;
    });
    std::vector<Storage> outside;
    for_each_tensor(inputs, [&](const Tensor& input) { outside.push_back(traced_memory(input)); });
    for (const auto& [path, stand_in] : stand_ins) {
      outside.push_back(traced_memory(stand_in));
    }
    for (const size_t i : assigned_) {
      // A view of a written input shows the write only once the program has made it.
      const Tensor& value = *slots_[i].tensor;
      const Storage memory = traced_memory(value);
      const bool is_written =
          options_.functional && memory.version() > 0 && std::ranges::count(outside, memory) > 0;
      results.emplace_back(is_written ? value.clone() : value);
    }
  }

  /// Throws unless copying the slot's new tensor into its old one has the effect of the assignment.
  void check_assignment(const nn::Slot& slot, const TensorMap& stand_ins) const {
    const Tensor& old = stand_ins.at(slot.path);
    const Tensor& value = *slot.tensor;
    const bool is_tied = std::ranges::any_of(slots_, [&](const nn::Slot& other) {
      const Tensor& held = stand_ins.at(other.path);
      return other.tensor != slot.tensor && (held.is_same(old) || may_overlap(held, old));
    });
    if (slot.kind == nn::Slot::Kind::parameter || is_tied || !value.defined() ||
        value.dtype() != old.dtype() || !identical(value.sym_sizes(), old.sym_sizes())) {
      throw ExportError(
          "the module assigns {} to '{}', which held {}; a program can only give a buffer that "
          "shares no memory new values of the same dtype and shape",
          Value(value), slot.path, Value(old));
    }
    const Storage memory = traced_memory(value);
    const auto is_written = [&](const nn::Slot& each) {
      return traced_memory(stand_ins.at(each.path)).version() > 0;
    };
    for (const nn::Slot& other : slots_) {
      if (other.tensor != slot.tensor && other.kind != nn::Slot::Kind::parameter &&
          other.tensor->defined() && traced_memory(*other.tensor) == memory &&
          (is_written(slot) || is_written(other))) {
        throw ExportError(
            "the module leaves '{}' and '{}' in the same memory and writes to one of them, so its "
            "next call would be another program; assign a clone",
            slot.path, other.path);
      }
    }
  }

  nn::AnyModule& module_;
  ExportOptions options_;
  ModeWatch::Options& way_;
  /// In the order of the graph's inputs.
  std::vector<nn::Slot> slots_;
  /// For each slot, the first that holds the same tensor. The graph reads only that one.
  std::vector<size_t> first_of_tie_;
  /// The slots that were given another tensor.
  std::vector<size_t> assigned_;
  ExportedProgram program_;
  SizeWatch watch_;
  ModeWatch modes_;
  Values examples_;
  ValueTree outputs_;
};

}  // namespace

ExportedProgram export_trees(nn::AnyModule& module, const TreeForward& forward,
                             const ValueTree& examples, const std::vector<bool>& is_size,
                             const ExportOptions& options) {
  ModeWatch::Options way{.functional = options.functional,
                         .keeps_layers = options.keeps_layers && !options.loss};
  ModuleSet readers;
  const auto trace = [&] {
    while (true) {
      Export attempt(module, options, way);
      try {
        if (std::optional<ExportedProgram> program = attempt.run(forward, examples, is_size)) {
          readers = way.flipped.empty() ? attempt.mode_readers() : readers;
          return std::move(*program);
        }
      } catch (const AutogradError&) {
        // It computes gradients, for which the tape must see the parts of each layer.
        if (!std::exchange(way.keeps_layers, false)) {
          throw;
        }
      }
    }
  };
  ExportedProgram program = trace();
  std::optional<ExportedProgram> flipped;
  if (!readers.empty() && way.keeps_layers) {
    way.flipped = readers;
    try {
      flipped = trace();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      log_message(LogLevel::info, "the other mode cannot be exported: {}", error.what());
    }
  }
  const CleanStateScope clean;
  compare_modes(program, flipped ? &*flipped : nullptr, module, readers);
  copy_tensors(program);
  program.verify();
  return program;
}

}  // namespace strata::detail
