#include <strata/autograd/detail/stand_in.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/detail/module_place.h>
#include <strata/dispatch/detail/own_mode.h>
#include <strata/dispatch/detail/whole_call.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/splice.h>
#include <strata/modes/detail/escapes.h>
#include <strata/modes/trace.h>

#include "trace/packer_watch.h"
#include "trace/surroundings.h"
#include "trace/trace_watch.h"
#include "trace/tracer.h"

namespace strata {
namespace {

/// Makes the inputs of a graph, and the values that the traced function gets for them.
class Inputs {
 public:
  Inputs(Graph graph, const Tracer& tracer, bool symbolic)
      : graph_(std::move(graph)), tracer_(tracer), is_symbolic_(symbolic) {}

  void add(const Value& example, bool is_size) {
    const size_t position = values_.size();
    Node& input =
        position < graph_.inputs().size() ? *graph_.inputs()[position] : declare(example, is_size);
    values_.push_back(example.is_tensor() ? stand_in(input, example.as<Tensor>())
                                          : std::get<Value>(input.results()[0]));
    if (example.is_tensor()) {
      graph_.set_input_device(input, example.as<Tensor>().device());
      first_in_storage_.emplace(example.as<Tensor>().storage().impl(), position);
    }
  }

  [[nodiscard]] const Values& values() const { return values_; }

  /// Call once the function has run.
  void note_fixed_aliases() const {
    for (size_t i = 0; i < values_.size(); ++i) {
      graph_.inputs()[i]->depends_on_aliasing =
          values_[i].is_tensor() && as_fake(values_[i].as<Tensor>().storage())->has_fixed_aliases;
    }
  }

 private:
  [[nodiscard]] SymInt size_for(SymInt example, SymRange range = {},
                                std::string_view name = {}) const {
    return is_symbolic_ ? tracer_.symbol_like(example, range, name) : example.guard();
  }

  Node& declare(const Value& example, bool is_size) {
    const std::string name = fmt::format("arg{}", values_.size());
    if (!example.is_tensor()) {
      return graph_.add_input(
          is_size ? Value(size_for(example.as<SymInt>(), SymRange::all())) : example, name);
    }
    const auto& tensor = example.as<Tensor>();
    Node& input = graph_.add_input(
        tracer_.input_spec(
            tensor.spec(), dense_order(tensor.spec()), name,
            [&](SymInt size, std::string_view role) { return size_for(size, {}, role); }),
        name);
    if (const auto first = first_in_storage_.find(tensor.storage().impl());
        first != first_in_storage_.end()) {
      input.aliased_input = first->second;
    }
    return input;
  }

  [[nodiscard]] Value stand_in(Node& input, const Tensor& example) const {
    // A new one has no limit: the storage of each run's argument sets that.
    const Storage storage =
        input.aliased_input ? values_[*input.aliased_input].as<Tensor>().storage()
                            : make_fake_storage(graph_.shape_env(), INT64_MAX, example.device());
    const Tensor fake(std::get<TensorSpec>(input.results()[0]), storage, Key::fake);
    detail::mirror_grad_state(fake, example);
    tracer_.track(fake, input);
    return fake;
  }

  Graph graph_;
  const Tracer& tracer_;
  bool is_symbolic_;
  std::unordered_map<const void*, size_t> first_in_storage_;
  Values values_;
};

/// Whether a call made now passes no transform, or only `functionalize`.
bool is_untransformed() {
  const Mode* const level = current_mode(Key::functionalize);
  return level == nullptr ||
         (level->key() == Key::functionalize && mode_depth(Key::functionalize) == 1);
}

/// Sends the composites that the options pick down to the tracer whole.
class Keeper final : public detail::OwnMode {
 public:
  explicit Keeper(const TraceOptions& options) : options_(options) {}

  Values handle(const Op& op, Arguments args) override {
    const bool keeps = op.is_composite() && current_mode(Key::proxy) != nullptr &&
                       is_untransformed() && options_.keeps(op, args);
    const detail::WholeCallScope scope(keeps ? &op : nullptr);
    return op.call(args);
  }

 private:
  const TraceOptions& options_;
};

}  // namespace

const detail::Kernel* Decompositions::find(const Op& op) const {
  const auto found = kernels_.find(&op.record());
  return found != kernels_.end() ? found->second.get() : nullptr;
}

void Decompositions::insert(const Op& op, detail::KernelPtr kernel) {
  if (op.is_composite()) {
    throw TraceError("{} is a composite, so a trace holds its parts; decompose those instead", op);
  }
  kernels_[&op.record()] = std::move(kernel);
}

Graph detail::trace_boxed(const BoxedFunction& f, Arguments examples,
                          const std::vector<bool>& is_size, const TraceOptions& options,
                          Graph graph) {
  Escapes escapes;
  trace_into(graph, f, examples, is_size, options, escapes);
  escapes.refuse(graph);
  set_plain_trace(graph);
  return graph;
}

void detail::trace_into(Graph& graph, const BoxedFunction& f, Arguments examples,
                        const std::vector<bool>& is_size, const TraceOptions& options,
                        Escapes& escapes) {
  escapes.undoing_stores(graph.shape_env(), [&] {
    FakeMode fakes(graph.shape_env());
    Tracer tracer(graph, options.decompositions, escapes.live());
    Inputs inputs(graph, tracer, options.symbolic);
    for (size_t i = 0; i < examples.size(); ++i) {
      inputs.add(examples[i], i < is_size.size() && is_size[i]);
    }

    Surroundings surroundings(tracer, graph);
    const CleanStateScope clean;
    const ResumedPlace outside_modules(nullptr);  // The graph may be run from any.
    const PrecisionNoteScope no_note(PrecisionNote::none);
    const ModeScope fake_scope(fakes);
    const ModeScope trace_scope(tracer);
    Keeper keeper(options);
    std::optional<ModeScope> keeping;
    if (options.keeps) {
      keeping.emplace(keeper);
    }
    TraceWatch watch(tracer);
    const PackerWatch packers(tracer);
    const Values results = f(inputs.values());
    surroundings.finish(inputs.values(), results);
    tracer.finish(results);
    escapes.has_hook = watch.finish(graph);
    inputs.note_fixed_aliases();
  });
}

bool detail::is_tracing_into(const Graph& graph) {
  const auto* const tracer = dynamic_cast<const Tracer*>(current_mode(Key::proxy));
  return tracer != nullptr && tracer->builds(graph) && is_untransformed();
}

Port detail::traced_port(const Tensor& tensor) {
  auto& tracer = dynamic_cast<Tracer&>(*current_mode(Key::proxy));
  const bool is_wrapped = tensor.keys().has(Key::functionalize);
  return tracer.port_of(tracer.tracked(
      is_wrapped ? dynamic_cast<TransformWrapper&>(*tensor.impl().wrapper).current(tensor)
                 : tensor));
}

void detail::check_traced_structure(const TreeStructure& given, const TreeStructure& traced) {
  if (given != traced) {
    throw GuardError("the graph was traced for the arguments {}, but was given {}", traced, given);
  }
}

}  // namespace strata
