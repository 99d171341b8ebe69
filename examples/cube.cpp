// The README's example: a user operator, differentiated under schema-check and then traced.

#include <strata/strata.h>

using namespace strata;

namespace {

void cube_cpu(const Tensor& x, Tensor& out) { out.copy_(x * x * x); }

}  // namespace

int main() {
  Library lib("demo");
  const auto cube = lib.define<Tensor(const Tensor&)>("cube(Tensor x) -> Tensor")
                        .kernel(Key::cpu, cube_cpu)
                        .shape(same_as_input)
                        .vjp([](const Tensor& grad, const Tensor& x) { return 3 * x * x * grad; });

  const Tensor x = tensor({1.0, 2.0}).requires_grad_();
  SchemaCheckMode checker;
  const ModeScope scope(checker);  // From here on, each kernel is held to its schema.
  cube(x).sum().backward();
  fmt::print("{}\n", x.grad());  // tensor([ 3., 12.], float32[2])
  fmt::print("{}", trace([&](const Tensor& v) { return tanh(cube(v)); }, x));
}
