#pragma once

#include "example.h"

namespace docs::export_md {

struct Model : nn::Module<Model> {
  nn::Linear& head = add_module("head", nn::Linear(512, 10));

  Tensor forward(const Tensor& x, const Tensor& mask = {}) const {
    const Tensor pooled = x.mean(1);
    return head(mask.defined() ? pooled * mask : pooled);
  }
};

struct Page : Example {
  Model model;
  Model original;
  Tensor images = randn({4, 5, 512});
  Tensor other_images = randn({3, 5, 512});
  Tensor x = images;
  Tensor mask = ones({4, 1});
};

}  // namespace docs::export_md
