#pragma once

#include <strata/dispatch/callable.h>
#include <strata/dispatch/detail/call_checks.h>
#include <strata/dispatch/detail/form_checks.h>
#include <strata/graph/graph.h>

#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace strata {

/// A function cannot be captured as a graph.
class TraceError : public Error {
 public:
  using Error::Error;
};

/// Functions that a trace records in the place of certain operators.
///
///     Decompositions().add("aten::silu", [](const Tensor& x) { return x * sigmoid(x); })
class Decompositions {
 public:
  /// `function` is written as a kernel is. What it calls is decomposed in turn, except for the
  /// operator itself. Throws TraceError for a composite, which a trace never holds anyway.
  template <class F = detail::WrapOverloadedFunctionInALambda>
  Decompositions& add(std::string_view op_name, F function) {
    if constexpr (constexpr auto mistake = detail::mistake_in<detail::KernelForm, F>;
                  mistake != detail::Mistake::none) {
      detail::refuse_signature<mistake>();
    } else {
      const Op op = get_op(op_name);
      insert(op, detail::make_kernel(op.schema(), std::move(function)));
    }
    return *this;
  }

  /// Null if there is none.
  [[nodiscard]] const detail::Kernel* find(const Op& op) const;

  [[nodiscard]] bool empty() const { return kernels_.empty(); }

 private:
  void insert(const Op& op, detail::KernelPtr kernel);

  std::map<const detail::OpRecord*, detail::KernelPtr> kernels_;
};

struct TraceOptions {
  /// Makes each size of each example a symbol, and so each `SymInt` argument, so that the graph
  /// serves any sizes that meet its guards. Otherwise it serves only the examples' own.
  bool symbolic = false;
  Decompositions decompositions = {};
  /// Picks the calls of composites to record whole, in the place of their parts. Such a call must
  /// not write to an argument, return a view of one or depend on data, and the traced function
  /// cannot run backward through it. Inside `vmap`, `grad` and `jvp`, composites expand anyway.
  std::function<bool(const Op&, Arguments)> keeps = {};
};

namespace detail {

/// `is_size` has a flag for each example, set for a `SymInt`. `graph` has no inputs yet, or one for
/// each example, which then says what the function gets.
Graph trace_boxed(const BoxedFunction& f, Arguments examples, const std::vector<bool>& is_size,
                  const TraceOptions& options, Graph graph = Graph());

/// Whether calls made now go to `graph` as they are: neither into the body of a higher-order
/// operator, nor through a transform other than one `functionalize`.
[[nodiscard]] bool is_tracing_into(const Graph& graph);

/// While that holds: what gives the present value of `tensor`.
[[nodiscard]] Port traced_port(const Tensor& tensor);

void check_traced_structure(const TreeStructure& given, const TreeStructure& traced);

template <class Result>
struct RefusedGraph : Graph, RefusedFunction<Result> {
  using RefusedFunction<Result>::operator();
};

}  // namespace detail

/// A graph that is called with the C++ types of the function that it was traced from.
template <class Result, class... Args>
class Traced : public Graph {
 public:
  Traced(const Graph& graph, TreeStructure inputs, Result skeleton)
      : Graph(graph), inputs_(std::move(inputs)), skeleton_(std::move(skeleton)) {}

  /// Throws GuardError as `Graph::call` does, and for trees of another structure.
  Result operator()(const Args&... args) const {
    const std::tuple<const Args&...> inputs(args...);
    detail::check_traced_structure(tree_structure(inputs), inputs_);
    return detail::unflatten_values(skeleton_, call(detail::flatten_values(inputs)));
  }

 private:
  TreeStructure inputs_;
  Result skeleton_;
};

/// Calls `f` once on fakes of `examples`, and records the primitives that it calls, those of
/// backward passes included. Arguments and results are trees. The examples are left alone, and the
/// modes that are active here do not see the calls.
///
///     auto graph = trace({.symbolic = true}, [](const Tensor& x) { return relu(x).sum(0); }, x);
///     Tensor y = graph(longer_x);
///
/// A tensor that `f` captures becomes a constant, held by reference; `f` may not write to it.
/// Reading a traced tensor's elements throws, and so does branching on an `item()`. Gradients that
/// `f` accumulates reach the caller only if it returns them.
template <class F, class... Args>
[[nodiscard]] auto trace(const TraceOptions& options, F&& f, const Args&... examples) {
  if constexpr (!detail::CallableWith<F, Args...>) {
    detail::refuse_arguments<F, Args...>();
    return detail::refused_result<detail::RefusedGraph<detail::LikelyResult<F>>>();
  } else if constexpr (!detail::CallableOverValues<F, Args...>) {
    detail::refuse_leaf<detail::ResultOf<F, Args...>, Args...>();
    return detail::refused_result<detail::RefusedGraph<detail::LikelyResult<F>>>();
  } else {
    detail::FlatCallOf<F, Args...> call(examples...);
    std::vector<bool> is_size;
    detail::for_each_value(call.inputs(), [&]<class Leaf>(const Leaf&) {
      is_size.push_back(std::is_same_v<Leaf, SymInt>);
    });
    const Graph graph = detail::trace_boxed(
        call.over_values(f), detail::flatten_values(call.inputs()), is_size, options);
    return Traced<typename decltype(call)::Result, Args...>(graph, tree_structure(call.inputs()),
                                                            call.skeleton());
  }
}

/// `trace(matrix)` is the sum of its diagonal, from <strata/kernels/matmul.h>.
template <class F, class... Args>
  requires(!std::is_same_v<std::remove_cvref_t<F>, TraceOptions> &&
           !std::is_convertible_v<F, const Tensor&>)
[[nodiscard]] auto trace(F&& f, const Args&... examples) {
  return trace(TraceOptions{}, f, examples...);
}

}  // namespace strata

template <class Result, class... Args>
struct fmt::formatter<strata::Traced<Result, Args...>>
    : strata::detail::TextFormatter<strata::Traced<Result, Args...>> {};

#pragma GCC visibility pop
