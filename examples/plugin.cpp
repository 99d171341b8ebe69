// A plugin: one operator with all its rules, and the samples to check it on.
//
//     strata check --load build/release/lib/libdemo_plugin.so

#include <strata/strata.h>
#include <strata/testing/op_database.h>

using namespace strata;

namespace {

template <class T>
void cube_loop(const Tensor& dense, Tensor& out) {
  std::ranges::transform(dense.span<const T>(), out.data<T>(), [](T v) { return v * v * v; });
}

void cube_cpu(const Tensor& x, Tensor& out) {
  (x.dtype() == DType::float32 ? cube_loop<float> : cube_loop<double>)(x.contiguous(), out);
}

TensorSpec cube_shape(const TensorSpec& x) {
  if (x.dtype != DType::float32 && x.dtype != DType::float64) {
    throw TypeError("argument 'x' is {}, but must be float32 or float64", x.dtype);
  }
  return same_as_input(x);
}

// The Jacobian is diagonal, so one function is the rule in both directions.
Tensor times_slope(const Tensor& change, const Tensor& x) { return 3 * x * x * change; }

Samples cube_samples(Sampler& make) { return {{make({4, 3}, -2, 2)}, {make({})}}; }

}  // namespace

STRATA_PLUGIN(plugin) {
  define_op(plugin.library("demo"), {.name = "cube", .arguments = {"x"}, .key = Key::cpu}, cube_cpu)
      .shape(cube_shape)
      .vjp(times_slope)
      .jvp(times_slope)
      .batch(batch_pointwise);

  add_op_entry(
      {.op = "demo::cube", .samples = cube_samples, .dtypes = {DType::float32, DType::float64}});
}
