#include <strata/autograd/detail/stand_in.h>
#include <strata/dispatch/key_scope.h>
#include <strata/modes/trace.h>

#include "fake/fake_storage.h"
#include "trace/tracer.h"

namespace strata {
namespace {

/// Makes the inputs of a graph, and the values that the traced function gets for them.
class Inputs {
 public:
  Inputs(Graph graph, const Tracer& tracer, bool symbolic)
      : graph_(std::move(graph)), tracer_(tracer), is_symbolic_(symbolic) {}

  void add(const Value& example, bool is_size) {
    const std::string name = fmt::format("arg{}", values_.size());
    if (example.is_tensor()) {
      add_tensor(example.as<Tensor>(), name);
    } else {
      values_.push_back(is_size ? size_for(example.as<SymInt>(), SymRange::all()) : example);
      graph_.add_input(values_.back(), name);
    }
    examples_.push_back(example);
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

  void add_tensor(const Tensor& example, const std::string& name) {
    TensorSpec spec = tracer_.input_spec(
        example.spec(), dense_order(example.spec()), name,
        [&](SymInt size, std::string_view role) { return size_for(size, {}, role); });
    Node& node = graph_.add_input(spec, name);
    const auto* const earlier = std::ranges::find_if(examples_, [&](const Value& other) {
      return other.is_tensor() && example.shares_storage(other.as<Tensor>());
    });
    Storage storage;
    if (earlier != examples_.end()) {
      node.aliased_input = earlier - examples_.begin();
      storage = values_[*node.aliased_input].as<Tensor>().storage();
    } else {
      // Of no limit: the storage of each run's argument sets that.
      storage = make_fake_storage(graph_.shape_env(), INT64_MAX, example.device());
    }
    const Tensor fake(std::move(spec), std::move(storage), Key::fake);
    detail::mirror_grad_state(fake, example);
    tracer_.track(fake, node);
    values_.emplace_back(fake);
  }

  Graph graph_;
  const Tracer& tracer_;
  bool is_symbolic_;
  Values examples_;
  Values values_;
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
                          const std::vector<bool>& is_size, const TraceOptions& options) {
  Graph graph;
  FakeMode fakes(graph.shape_env());
  Tracer tracer(graph, options.decompositions);
  Inputs inputs(graph, tracer, options.symbolic);
  for (size_t i = 0; i < examples.size(); ++i) {
    inputs.add(examples[i], i < is_size.size() && is_size[i]);
  }

  const CleanStateScope clean;
  const ModeScope fake_scope(fakes);
  const ModeScope trace_scope(tracer);
  tracer.finish(f(inputs.values()));
  inputs.note_fixed_aliases();
  return graph;
}

void detail::check_traced_structure(const TreeStructure& given, const TreeStructure& traced) {
  if (given != traced) {
    throw GuardError("the graph was traced for the arguments {}, but was given {}", traced, given);
  }
}

}  // namespace strata
