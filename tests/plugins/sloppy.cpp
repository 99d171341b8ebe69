// Loads well, but only one of its operators is fit to ship.

#include <strata/dispatch/plugin.h>
#include <strata/kernels/pointwise.h>
#include <strata/testing/op_database.h>

using namespace strata;

namespace {

void define_double(Library& lib, const std::string& name, double slope) {
  lib.define(name + "(Tensor x) -> Tensor")
      .kernel(Key::cpu, [](const Tensor& x) { return x.contiguous() * 2; })
      .shape(same_as_input)
      .vjp([slope](const Tensor& grad) { return grad * slope; })
      .jvp(from_vjp);
}

void add_entry(const std::string& name, const Sample& sample) {
  add_op_entry({.op = name,
                .samples = [sample](Sampler&) { return Samples{sample}; },
                .dtypes = {DType::float64}});
}

}  // namespace

STRATA_PLUGIN(plugin) {
  Library& lib = plugin.library("sloppy");
  define_double(lib, "right", 2);
  define_double(lib, "wrong", 7);
  define_double(lib, "misfit", 2);
  define_double(lib, "untested", 2);
  lib.define("composed(Tensor x) -> Tensor").composite([](const Tensor& x) { return x + x; });
  plugin.library("sloppy", Library::Kind::implementation).extend("right").tag(Tag::pointwise);

  const Tensor x = Sampler(DType::float64)({3});
  add_entry("sloppy::right", {x});
  add_entry("sloppy::wrong", {x});
  add_entry("sloppy::misfit", {x, x});
}
