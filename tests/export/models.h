#pragma once

#include <strata/export/export.h>
#include <strata/export/pt2.h>
#include <strata/export/unflatten.h>
#include <strata/runtime.h>

#include <functional>
#include <string>
#include <vector>

#include "scratch_folder.h"
#include "support.h"

// Small modules for the tests of export.
namespace strata::models {

/// n += 1; x * w + n
struct Counting : nn::Module<Counting> {
  Tensor& w = add_parameter("w", tensor({2.0}));
  Tensor& n = add_buffer("n", zeros({1}));

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    n.add_(1);
    return x * w + n;
  }
};

struct Scale : nn::Module<Scale> {
  Tensor& w = add_parameter("w", tensor({2.0, 3.0}));

  [[nodiscard]] Tensor forward(const Tensor& x) const { return x * w; }
};

/// A module whose `forward` is a function of it and one tensor, and whose members a test adds.
struct Custom : nn::Module<Custom> {
  using Body = std::function<ValueTree(Custom&, const Tensor&)>;

  explicit Custom(Body function) : body(std::move(function)) {}

  ValueTree forward(const Tensor& x) { return body(*this, x); }
  [[nodiscard]] Tensor run(std::string_view path, const Tensor& x) const { return child(path)(x); }

  Body body;
};

inline Custom identity() {
  return Custom([](Custom&, const Tensor& x) { return x; });
}

/// The root calls its child `c` on what it gave, `times` times.
inline Custom counting_root(int times = 1) {
  Custom root([times](Custom& self, Tensor x) {
    for (int i = 0; i < times; ++i) {
      x = self.run("c", x);
    }
    return x;
  });
  root.add_module("c", Counting());
  return root;
}

/// `program`, saved and loaded.
inline ExportedProgram through_file(const ExportedProgram& program) {
  const ScratchFolder folder;
  save_program(program, folder.path() + "/model.pt2");
  return load_program(folder.path() + "/model.pt2");
}

/// What each step of `graph` calls or reads.
inline std::vector<std::string> steps_of(const Graph& graph) {
  std::vector<std::string> steps;
  for (const Node* const node : graph.nodes()) {
    if (node->op() || !node->target().empty()) {
      steps.push_back(node->op() ? node->op()->name() : node->target());
    }
  }
  return steps;
}

inline std::vector<std::string> paths_of(const nn::AnyModule& module) {
  std::vector<std::string> paths;
  for (const auto& [path, child] : module.descendants()) {
    paths.push_back(path);
  }
  return paths;
}

}  // namespace strata::models
