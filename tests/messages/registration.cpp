// Mistakes in kernels, rules and handles, each beneath its corrected twin. The build compiles the
// twins, and cmake/CheckMessages.cmake each mistake alone. A comment gives words of the error.
#include <strata/strata.h>

namespace strata {
namespace {

[[maybe_unused]] Tensor overloaded(const Tensor& x) { return x.sum(); }
[[maybe_unused]] Tensor overloaded(const Tensor& x, int64_t dim) { return x.sum(dim); }

struct Counter : Mode {};

[[maybe_unused]] void kernel_forms([[maybe_unused]] const OpBuilder<Op>& op) {
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x) { return std::tuple(x, x); });
#elif defined(KERNEL_RETURNS_PAIR)  // write std::tuple
  op.kernel(Key::cpu, [](const Tensor& x) { return std::pair(x, x); });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& in, Tensor& out) { out.copy_(in); });
#elif defined(KERNEL_FILLS_FIRST)  // write void(const Tensor& in, Tensor& out)
  op.kernel(Key::cpu, [](Tensor& out, const Tensor& in) { out.copy_(in); });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& in, Tensor& out) { out.copy_(in); });
#elif defined(KERNEL_FILLS_AND_RETURNS)  // such a kernel returns void
  op.kernel(Key::cpu, [](const Tensor& in, Tensor& out) { return out.copy_(in); });
#endif
#ifndef MISTAKE
  op.composite([](const Tensor& x) { return x * 2; });
#elif defined(KERNEL_IS_GENERIC)  // write each type out
  op.composite([](const auto& x) { return x * 2; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x) { return overloaded(x); });
#elif defined(KERNEL_IS_OVERLOADED)  // WrapOverloadedFunctionInALambda
  op.kernel(Key::cpu, overloaded);
#endif
#ifndef MISTAKE
  op.default_kernel([](const Tensor& x) { return x.clone(); });
#elif defined(KERNEL_RETURNS_SPEC)  // register a function that returns TensorSpec
  op.default_kernel([](const Tensor& x) { return x.spec(); });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Op&, Arguments args) { return Values{args[0]}; });
#elif defined(BOXED_KERNEL_RETURNS_TENSOR)  // Values(const Op& op, Arguments args)
  op.kernel(Key::cpu, [](const Op&, Arguments args) { return args[0].as<Tensor>(); });
#endif
#ifndef MISTAKE
  op.kernel(Key::user, [](Counter&, const Tensor& x, int64_t n) { return x * n; });
#elif defined(MODE_KERNEL_TAKES_INT)  // write int64_t
  op.kernel(Key::user, [](Counter&, const Tensor& x, int n) { return x * n; });
#endif
#ifndef MISTAKE
  Decompositions().add("demo::scale", [](const Tensor& x, double by) { return x * by; });
#elif defined(DECOMPOSITION_TAKES_FLOAT)  // write double
  Decompositions().add("demo::scale", [](const Tensor& x, float by) { return x * by; });
#endif
}

[[maybe_unused]] void kernel_types([[maybe_unused]] const OpBuilder<Op>& op) {
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, int64_t) { return x; });
#elif defined(KERNEL_TAKES_INT)  // write int64_t
  op.kernel(Key::cpu, [](const Tensor& x, int) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, std::optional<double>) { return x; });
#elif defined(KERNEL_TAKES_OPTIONAL_FLOAT)  // write double
  op.kernel(Key::cpu, [](const Tensor& x, std::optional<float>) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, const std::string&) { return x; });
#elif defined(KERNEL_TAKES_CHARS)  // write std::string
  op.kernel(Key::cpu, [](const Tensor& x, const char*) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, const std::string&) { return x; });
#elif defined(KERNEL_TAKES_STRING_VIEW)  // write std::string
  op.kernel(Key::cpu, [](const Tensor& x, std::string_view) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, const std::optional<Tensor>&) { return x; });
#elif defined(KERNEL_TAKES_POINTER)  // std::optional rather than a pointer
  op.kernel(Key::cpu, [](const Tensor& x, const Tensor*) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, const Dims&) { return x; });
#elif defined(KERNEL_TAKES_SPAN)  // Dims or Shape
  op.kernel(Key::cpu, [](const Tensor& x, std::span<const int64_t>) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, const std::vector<Tensor>&) { return x; });
#elif defined(KERNEL_TAKES_OPTIONALS)  // write std::vector<Tensor>
  op.kernel(Key::cpu, [](const Tensor& x, const std::vector<std::optional<Tensor>>&) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu, [](const Tensor& x, const Tensor&) { return x; });
#elif defined(KERNEL_TAKES_RVALUE)  // write `const Tensor&`
  op.kernel(Key::cpu, [](const Tensor& x, Tensor&&) { return x; });
#endif
#ifndef MISTAKE
  op.kernel(Key::cpu,
            [](const std::vector<Tensor>& all) { return static_cast<int64_t>(all.size()); });
#elif defined(KERNEL_RETURNS_SIZE)  // write int64_t
  op.kernel(Key::cpu, [](const std::vector<Tensor>& all) { return all.size(); });
#endif
}

[[maybe_unused]] void handles([[maybe_unused]] Library& lib, [[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  {
    const auto f = lib.define<Tensor(const Tensor&, int64_t)>("f(Tensor x, int n) -> Tensor")
                       .shape(same_as_input);
    (void)f(x, 2).sum();
  }
#elif defined(HANDLE_TAKES_INT)  // write int64_t
  const auto f =
      lib.define<Tensor(const Tensor&, int)>("f(Tensor x, int n) -> Tensor").shape(same_as_input);
  (void)f(x, 2).sum();
#endif
#ifndef MISTAKE
  {
    const auto [a, b] = get_op("demo::f").typed<std::tuple<Tensor, Tensor>(const Tensor&)>()(x);
    (void)(a + b);
  }
#elif defined(HANDLE_RETURNS_PAIR)  // write std::tuple
  const auto [a, b] = get_op("demo::f").typed<std::pair<Tensor, Tensor>(const Tensor&)>()(x);
  (void)(a + b);
#endif
#ifndef MISTAKE
  get_op("demo::f_").typed<Tensor(const Tensor&)>()(x);
#elif defined(HANDLE_RETURNS_REFERENCE)  // write Tensor in the place of Tensor&
  get_op("demo::f_").typed<Tensor&(const Tensor&)>()(x);
#endif
#ifndef MISTAKE
  {
    const auto f = define_op(lib, {.name = "f"}, [](const Tensor& t) { return std::tuple(t, t); });
    const auto [a, b] = f(x);
    (void)(a + b);
  }
#elif defined(INFERRED_RETURNS_PAIR)  // write std::tuple
  const auto f = define_op(lib, {.name = "f"}, [](const Tensor& t) { return std::pair(t, t); });
  const auto [a, b] = f(x);
  (void)(a + b);
#endif
#ifndef MISTAKE
  {
    const auto f =
        define_op(lib, {.name = "f"}, [](const Tensor&, Tensor&) {}).shape(same_as_input);
    (void)f(x).sum();
  }
#elif defined(INFERRED_FILLS_FIRST)  // write void(const Tensor& in, Tensor& out)
  const auto f = define_op(lib, {.name = "f"}, [](Tensor&, const Tensor&) {}).shape(same_as_input);
  (void)f(x).sum();
#endif
#ifndef MISTAKE
  lib.define("f() -> ()").kernel(Key::cpu, [](const Op&, Arguments) { return Values(); });
#elif defined(INFERRED_IS_BOXED)  // lib.define(schema).kernel(key, f)
  define_op(lib, {.name = "f"}, [](const Op&, Arguments) { return Values(); });
#endif
}

[[maybe_unused]] void shape_rules([[maybe_unused]] const OpBuilder<Op>& op) {
#ifndef MISTAKE
  op.shape([](const TensorSpec& x) { return std::tuple(x, x); });
#elif defined(SHAPE_RETURNS_PAIR)  // write std::tuple
  op.shape([](const TensorSpec& x) { return std::pair(x, x); });
#endif
#ifndef MISTAKE
  op.shape([](const TensorSpec& x) { return x; });
#elif defined(SHAPE_RETURNS_BOXED)  // returns a TensorSpec for each tensor
  op.shape([](const TensorSpec& x) { return ResultSpecs{x}; });
#endif
#ifndef MISTAKE
  op.shape([](ShapeContext&, const TensorSpec& x, int64_t) { return x; });
#elif defined(SHAPE_TAKES_INT)  // write int64_t
  op.shape([](ShapeContext&, const TensorSpec& x, int) { return x; });
#endif
#ifndef MISTAKE
  op.shape([](ShapeContext&, Arguments args) { return args[0].as<Tensor>().spec(); });
#elif defined(BOXED_SHAPE_LACKS_CONTEXT)  // ResultSpecs(ShapeContext&, Arguments)
  op.shape([](Arguments args) { return args[0].as<Tensor>().spec(); });
#endif
#ifndef MISTAKE
  op.flops([](const TensorSpec& x) { return x.numel(); });
#elif defined(FLOPS_RETURNS_NOTHING)  // returns its count
  op.flops([](const TensorSpec& x) { (void)x.numel(); });
#endif
}

[[maybe_unused]] void derivatives([[maybe_unused]] const OpBuilder<Op>& op) {
#ifndef MISTAKE
  op.vjp([](const Tensor&, Unused, const Tensor& w) { return w; });
#elif defined(VJP_LACKS_GRADIENT)  // takes the gradient first
  op.vjp([](Unused, const Tensor& w) { return w; });
#endif
#ifndef MISTAKE
  op.vjp([](const Tensor& grad) { return std::tuple(grad, Tensor()); });
#elif defined(VJP_RETURNS_NUMBER)  // write Tensor() for one that has no gradient
  op.vjp([](const Tensor& grad) { return std::tuple(grad, 0.0); });
#endif
#ifndef MISTAKE
  {
    int64_t calls = 0;
    op.vjp([&calls](const Tensor& grad) { return grad * ++calls; });
  }
#elif defined(VJP_IS_MUTABLE)  // remove `mutable`
  int64_t calls = 0;
  op.vjp([calls](const Tensor& grad) mutable { return grad * ++calls; });
#endif
#ifndef MISTAKE
  op.vjp(per_argument(no_gradient, [](const Tensor& grad) { return grad; }));
#elif defined(PER_ARGUMENT_IS_GENERIC)  // write each type out
  op.vjp(per_argument(no_gradient, [](const auto& grad) { return grad; }));
#endif
#ifndef MISTAKE
  op.vjp([](VjpContext&, const Tensor& x) { return [x](const Tensor& grad) { return grad * x; }; });
#elif defined(VJP_RETURNS_NO_PULLBACK)  // returns the function for backward
  op.vjp([](VjpContext&, const Tensor& x) { return x; });
#endif
#ifndef MISTAKE
  op.vjp([](VjpContext&) { return [](const Tensor& grad, const Needs&) { return grad; }; });
#elif defined(PULLBACK_TAKES_ARGUMENT)  // returns the function for backward
  op.vjp([](VjpContext&) { return [](const Tensor& grad, const Tensor&) { return grad; }; });
#endif
#ifndef MISTAKE
  op.jvp([](std::span<const Tensor>) { return Tensor(); });
#elif defined(JVP_LACKS_TANGENT)  // takes the tangent first
  op.jvp([]() { return Tensor(); });
#endif
#ifndef MISTAKE
  op.jvp([](const Tensor& tangent) { return tangent.neg(); });
#elif defined(JVP_RETURNS_NOTHING)  // returns a Tensor for each tensor result
  op.jvp([](const Tensor& tangent) { (void)tangent.neg(); });
#endif
#ifndef MISTAKE
  op.batch([](const BatchCall& call) { return BatchResult{{batch_first(call, 0)}}; });
#elif defined(BATCH_RETURNS_TENSOR)  // BatchResult(const BatchCall& call)
  op.batch([](const BatchCall& call) { return batch_first(call, 0); });
#endif
}

}  // namespace
}  // namespace strata
