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
  /// An example may itself be symbolic, in an enclosing trace.
  [[nodiscard]] SymInt symbol_for(SymInt example, SymRange range, std::string_view name) const {
    // One that depends on data has no example. Guards that follow from this stand-in become
    // assertions there.
    const Scalar plain = example_of(example).value_or(2);
    return graph_.shape_env().new_symbol(plain.to<int64_t>(), range, name);
  }

  [[nodiscard]] SymInt size_for(SymInt example, SymRange range = {},
                                std::string_view name = {}) const {
    return is_symbolic_ ? symbol_for(example, range, name) : example.guard();
  }

  [[nodiscard]] TensorSpec spec_for(const TensorSpec& example, const std::string& name) const {
    TensorSpec spec = example;
    std::ranges::transform(example.shape, spec.shape.begin(),
                           [&](SymInt size) { return size_for(size); });
    if (example.is_dense()) {
      spec.strides = dense_strides(spec.shape, example.dim_order());
    } else {
      for (int64_t d = 0; d < spec.dim(); ++d) {
        const SymInt stride = example.strides[d];
        spec.strides[d] =
            stride.word() == 0 ? 0 : size_for(stride, {}, fmt::format("{}_stride{}", name, d));
      }
    }
    // Always a symbol, so that any graph serves every row of a data set.
    spec.offset = symbol_for(example.offset, {}, name + "_offset");
    return spec;
  }

  void add_tensor(const Tensor& example, const std::string& name) {
    TensorSpec spec = spec_for(example.spec(), name);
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

detail::CapturedFunction detail::capture(const FlatFunction& f, std::span<const Tensor> examples) {
  CapturedFunction captured;
  const Decompositions no_decompositions;
  FakeMode fakes(captured.graph.shape_env());
  Tracer tracer(captured.graph, no_decompositions);
  Inputs inputs(captured.graph, tracer, std::ranges::any_of(examples, [](const Tensor& example) {
                  return std::ranges::any_of(example.sym_sizes(), &SymInt::is_symbolic);
                }));
  const auto add_input = [&](const Tensor& example) {
    inputs.add(example, false);
    return inputs.values().back().as<Tensor>();
  };
  tracer.lift = [&](const Tensor& outside) {
    return add_input(captured.outside.emplace_back(outside));
  };
  std::vector<Tensor> stand_ins(examples.size());
  std::ranges::transform(examples, stand_ins.begin(), add_input);

  const CleanStateScope clean;
  const ExcludeKeys let_wrappers_through(transform_keys);
  const ModeScope fake_scope(fakes);
  const ModeScope trace_scope(tracer);
  tracer.finish(Values(f(stand_ins)));
  return captured;
}

void detail::check_traced_structure(const TreeStructure& given, const TreeStructure& traced) {
  if (given != traced) {
    throw GuardError("the graph was traced for the arguments {}, but was given {}", traced, given);
  }
}

}  // namespace strata
