#pragma once

#include <strata/testing/opcheck_suite.h>
#include <strata/testing/schema_checked.h>

#include "example.h"

namespace docs::google_test_md {

inline Tensor scale(const Tensor& x, double factor) {
  return get_op("audio::scale").call({x, factor})[0].as<Tensor>();
}

/// The page's own tests need the operator too, so it is there for the whole run.
inline const bool is_defined = [] {
  Library lib("audio");
  lib.define("scale(Tensor x, float factor) -> Tensor")
      .shape(same_as_input)
      .kernel(Key::cpu, [](const Tensor& x, double factor, Tensor& out) { out.copy_(x * factor); })
      .vjp([](const Tensor& grad, Unused, double factor) { return grad * factor; })
      .tag(Tag::linear);
  std::move(lib).release();
  return true;
}();

struct Page : CubeExample {};

}  // namespace docs::google_test_md
