#pragma once

#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata/testing/matchers.h>
#include <strata/testing/op_database.h>

#include <filesystem>

#include "scratch_folder.h"

// What every block of the manual may take for granted, and parts for the pages' contexts.
using namespace strata;

namespace docs {

/// The base of each `Page`. A block starts from seed 0, in an empty folder.
class Example : public testing::Test {
 protected:
  Example() {
    manual_seed(0);
    std::filesystem::current_path(folder_.path());
  }
  ~Example() override { std::filesystem::current_path(home_); }

 private:
  std::filesystem::path home_ = std::filesystem::current_path();
  ScratchFolder folder_;
};

/// The least that has a ResNet's last layer.
struct Resnet : nn::Module<Resnet> {
  nn::Linear& fc = add_module("fc", nn::Linear(2048, 10));

  Tensor forward(const Tensor& images) const { return fc(images.flatten(1)); }
};

/// For the pages that load "resnet.pt2".
struct ResnetExample : Example {
  ResnetExample() {
    Resnet model;
    save_program(export_program(model, {.dynamic = {{images, 0, "batch"}}}, images), "resnet.pt2");
  }

  Tensor images = randn({2, 2, 32, 32});
  Tensor labels = tensor({0, 6});
};

inline void cube_cpu(const Tensor& x, Tensor& out) { out.copy_(x * x * x); }

/// For the pages that check the README's operator.
struct CubeExample : Example {
  Library lib{"demo"};
  TypedOp<Tensor(const Tensor&)> cube =
      lib.define<Tensor(const Tensor&)>("cube(Tensor x) -> Tensor")
          .kernel(Key::cpu, cube_cpu)
          .shape(same_as_input);
};

}  // namespace docs
