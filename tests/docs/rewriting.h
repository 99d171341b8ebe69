#pragma once

#include "example.h"

namespace docs::rewriting_md {

struct Head : nn::Module<Head> {
  [[nodiscard]] static Tensor forward(const Tensor& x) {
    return x * rsqrt(square(x).mean(-1, true) + 1e-6);
  }
};

struct Model : nn::Module<Model> {
  nn::Linear& hidden = add_module("hidden", nn::Linear(4, 4));
  Head& head = add_module("head", Head());

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor h = hidden(x);
    return head(h * sigmoid(h));
  }
};

struct Page : Example {
  Model model;
  ExportedProgram program = export_program(model, ones({2, 4}));
};

}  // namespace docs::rewriting_md
