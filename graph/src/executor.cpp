#include <strata/graph/detail/executor.h>

#include "body.h"
#include "interpreter.h"

namespace strata::detail {

RoutedGraph::RoutedGraph(Graph graph, Routines routines) : graph_(std::move(graph)) {
  verify_structure(graph_);  // Routines choose the layouts of their results.
  interpreter_ = std::make_shared<Interpreter>(graph_, std::move(routines));
}

std::optional<Values> RoutedGraph::try_call(Arguments args) const {
  Bindings bindings(graph_.shape_env());
  Values admitted;
  try {
    admitted = interpreter_->guards().admit(args, bindings);
  } catch (const GuardError&) {
    return std::nullopt;
  }
  return interpreter_->run(std::move(admitted), bindings, nullptr);
}

}  // namespace strata::detail
