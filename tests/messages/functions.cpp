// Mistakes in the functions that transforms and control flow are given, each beneath its corrected
// twin. The build compiles the twins, and cmake/CheckMessages.cmake each mistake alone. A comment
// gives words of the error.
#include <strata/strata.h>

namespace strata {
namespace {

[[maybe_unused]] double number(const Tensor& x) { return x.sum().item<double>(); }
[[maybe_unused]] Tensor total(const Tensor& x) { return x.sum(); }
[[maybe_unused]] Tensor product(const Tensor& a, const Tensor& b) { return (a * b).sum(); }

struct Unlisted {
  Tensor weight;
};

struct Listed {
  Tensor weight;
  [[maybe_unused]] static constexpr std::tuple tree_fields{Field{"weight", &Listed::weight}};
};

struct Weigher : nn::Module<Weigher> {
  [[maybe_unused]] static Tensor forward(const Listed& layer) { return layer.weight * 2; }
};

[[maybe_unused]] void gradients([[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  (void)grad(total)(x).sum();
#elif defined(GRAD_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)grad(number)(x).sum();
#endif
#ifndef MISTAKE
  (void)grad(grad(total))(x).sum();
#elif defined(GRAD_OF_GRAD_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)grad(grad(number))(x).sum();
#endif
#ifndef MISTAKE
  {
    const auto [value, gradient] = value_and_grad(total)(x);
    (void)(gradient * value);
  }
#elif defined(VALUE_AND_GRAD_OF_NUMBER)  // must return a Tensor, not a C++ number
  const auto [value, gradient] = value_and_grad(number)(x);
  (void)(gradient * value);
#endif
#ifndef MISTAKE
  (void)grad([](const Tensor& t) { return total(t); })(x).sum();
#elif defined(GRAD_OF_NOTHING)  // must return its loss as a Tensor
  (void)grad([](const Tensor& t) { (void)total(t); })(x).sum();
#endif
#ifndef MISTAKE
  {
    const auto [gradient, other] = grad([](const Tensor& t) { return std::pair(total(t), t); })(x);
    (void)(gradient + other);
  }
#elif defined(GRAD_OF_NUMBER_AND_TENSOR)  // must return its loss as a Tensor
  const auto [gradient, other] = grad([](const Tensor& t) { return std::pair(number(t), t); })(x);
  (void)(gradient + other);
#endif
#ifndef MISTAKE
  (void)grad([](const Tensor& t) { return std::pair(total(t), std::tuple(t, t)); })(x);
#elif defined(GRAD_OF_TRIPLE)  // std::pair(loss, auxiliary)
  (void)grad([](const Tensor& t) { return std::tuple(total(t), t, t); })(x);
#endif
#ifndef MISTAKE
  (void)grad(product)(x, x).sum();
#elif defined(GRAD_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)grad(product)(x).sum();
#endif
#ifndef MISTAKE
  (void)grad<1>(product)(x, x).sum();
#elif defined(GRAD_BY_ABSENT_ARGUMENT)  // positions count from 0
  (void)grad<2>(product)(x, x).sum();
#endif
#ifndef MISTAKE
  (void)(x * grad<1>([](double by, const Tensor& t) { return total(t) * by; })(2.0, x));
#elif defined(GRAD_BY_NUMBER)  // a derivative is by a tensor
  (void)(x * grad([](double by, const Tensor& t) { return total(t) * by; })(2.0, x));
#endif
#ifndef MISTAKE
  (void)grad([](const Tensor& t) { return sum(t); })(x).sum();
#elif defined(GRAD_OF_OVERLOADED)  // WrapOverloadedFunctionInALambda
  (void)grad(sum)(x).sum();
#endif
#ifndef MISTAKE
  (void)gradcheck(total, x).failure;
#elif defined(GRADCHECK_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)gradcheck(number, x).failure;
#endif
}

[[maybe_unused]] void other_transforms([[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  {
    const auto [y, pullback] = vjp(total, x);
    const auto [gradient] = pullback(y);
    (void)gradient.sum();
  }
#elif defined(VJP_OF_NUMBER)  // must return a Tensor, not a C++ number
  const auto [y, pullback] = vjp(number, x);
  const auto [gradient] = pullback(y);
  (void)gradient.sum();
#endif
#ifndef MISTAKE
  {
    const auto [y, slope] = jvp(total, x, x);
    (void)(y + slope);
  }
#elif defined(JVP_OF_NUMBER)  // must return a Tensor, not a C++ number
  const auto [y, slope] = jvp(number, x, x);
  (void)(y + slope);
#endif
#ifndef MISTAKE
  (void)jvp(product, std::tuple(x, x), std::tuple(x, x)).second.sum();
#elif defined(JVP_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)jvp(product, x, x).second.sum();
#endif
#ifndef MISTAKE
  (void)jvp(product, std::tuple(x, x), std::tuple(x, x)).second.sum();
#elif defined(JVP_OF_LOOSE_ARGUMENTS)  // one primal and one tangent
  (void)jvp(product, x, x, x, x).second.sum();
#endif
#ifndef MISTAKE
  (void)jvp(total, x, x).second.sum();
#elif defined(JVP_WITHOUT_TANGENT)  // one primal and one tangent
  (void)jvp(total, x).second.sum();
#endif
#ifndef MISTAKE
  (void)jacrev(total)(x).sum();
#elif defined(JACREV_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)jacrev(number)(x).sum();
#endif
#ifndef MISTAKE
  (void)jacfwd(total)(x).sum();
#elif defined(JACFWD_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)jacfwd(number)(x).sum();
#endif
#ifndef MISTAKE
  (void)hessian(total)(x).sum();
#elif defined(HESSIAN_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)hessian(number)(x).sum();
#endif
#ifndef MISTAKE
  (void)vmap(total)(x).sum();
#elif defined(VMAP_OF_NUMBER)  // must return a Tensor, not a C++ number
  (void)vmap(number)(x).sum();
#endif
#ifndef MISTAKE
  (void)vmap(product)(x, x).sum();
#elif defined(VMAP_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)vmap(product)(x).sum();
#endif
#ifndef MISTAKE
  {
    int64_t calls = 0;
    (void)vmap([&calls](const Tensor& t) { return t * ++calls; })(x).sum();
  }
#elif defined(VMAP_OF_MUTABLE)  // remove `mutable`
  int64_t calls = 0;
  (void)vmap([calls](const Tensor& t) mutable { return t * ++calls; })(x).sum();
#endif
}

template <class Layer>
Tensor weigh(const Layer& layer) {
  return total(layer.weight);
}

[[maybe_unused]] void hidden_tensors([[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  (void)grad(weigh<Listed>)(Listed{x}).weight;
#elif defined(GRAD_BY_STRUCT)  // list its `tree_fields`
  (void)grad(weigh<Unlisted>)(Unlisted{x}).weight;
#endif
#ifndef MISTAKE
  (void)grad([](const auto& all) { return weigh(all[0]); })(std::vector{Listed{x}});
#elif defined(GRAD_BY_NESTED_STRUCT)  // list its `tree_fields`
  (void)grad([](const auto& all) { return weigh(all[0]); })(std::vector{Unlisted{x}});
#endif
#ifndef MISTAKE
  (void)grad([](const Tensor& t) { return std::pair(total(t), Listed{t}); })(x);
#elif defined(GRAD_RETURNS_STRUCT)  // list its `tree_fields`
  (void)grad([](const Tensor& t) { return std::pair(total(t), Unlisted{t}); })(x);
#endif
#ifndef MISTAKE
  (void)vjp(weigh<Listed>, Listed{x}).first;
#elif defined(VJP_BY_STRUCT)  // list its `tree_fields`
  (void)vjp(weigh<Unlisted>, Unlisted{x}).first;
#endif
#ifndef MISTAKE
  (void)jvp(weigh<Listed>, Listed{x}, Listed{x}).second;
#elif defined(JVP_BY_STRUCT)  // list its `tree_fields`
  (void)jvp(weigh<Unlisted>, Unlisted{x}, Unlisted{x}).second;
#endif
#ifndef MISTAKE
  (void)jvp([](const Tensor& t) { return Listed{t}; }, x, x).second;
#elif defined(JVP_RETURNS_STRUCT)  // list its `tree_fields`
  (void)jvp([](const Tensor& t) { return Unlisted{t}; }, x, x).second;
#endif
#ifndef MISTAKE
  (void)jacfwd(weigh<Listed>)(Listed{x}).weight;
#elif defined(JACFWD_BY_STRUCT)  // list its `tree_fields`
  (void)jacfwd(weigh<Unlisted>)(Unlisted{x}).weight;
#endif
#ifndef MISTAKE
  (void)hessian(weigh<Listed>)(Listed{x});
#elif defined(HESSIAN_BY_STRUCT)  // list its `tree_fields`
  (void)hessian(weigh<Unlisted>)(Unlisted{x});
#endif
#ifndef MISTAKE
  (void)gradcheck(weigh<Listed>, Listed{x}).failure;
#elif defined(GRADCHECK_BY_STRUCT)  // list its `tree_fields`
  (void)gradcheck(weigh<Unlisted>, Unlisted{x}).failure;
#endif
#ifndef MISTAKE
  (void)vmap([](const Tensor& t) { return Listed{t}; })(x).weight;
#elif defined(VMAP_RETURNS_STRUCT)  // list its `tree_fields`
  (void)vmap([](const Tensor& t) { return Unlisted{t}; })(x).weight;
#endif
#ifndef MISTAKE
  (void)map(weigh<Listed>, Listed{x}).sum();
#elif defined(MAP_OVER_STRUCT)  // list its `tree_fields`
  (void)map(weigh<Unlisted>, Unlisted{x}).sum();
#endif
#ifndef MISTAKE
  (void)scan([](const auto& h, const Tensor& t) { return std::pair(h, t); }, Listed{x}, x);
#elif defined(SCAN_CARRIES_STRUCT)  // list its `tree_fields`
  (void)scan([](const auto& h, const Tensor& t) { return std::pair(h, t); }, Unlisted{x}, x);
#endif
}

[[maybe_unused]] void traces([[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  (void)functionalize(product)(x, x).sum();
#elif defined(FUNCTIONALIZE_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)functionalize(product)(x).sum();
#endif
#ifndef MISTAKE
  (void)functionalize([](const Tensor& t) { return Listed{t}; })(x).weight;
#elif defined(FUNCTIONALIZE_RETURNS_STRUCT)  // list its `tree_fields`
  (void)functionalize([](const Tensor& t) { return Unlisted{t}; })(x).weight;
#endif
#ifndef MISTAKE
  (void)trace(product, x, x)(x, x).sum();
#elif defined(TRACE_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)trace(product, x)(x, x).sum();
#endif
#ifndef MISTAKE
  (void)trace([](const Listed& layer) { return layer.weight; }, Listed{x}).nodes();
#elif defined(TRACE_TAKES_STRUCT)  // list its `tree_fields`
  (void)trace([](const Unlisted& layer) { return layer.weight; }, Unlisted{x}).nodes();
#endif
#ifndef MISTAKE
  {
    Weigher model;
    (void)export_program(model, Listed{x});
  }
#elif defined(EXPORT_TAKES_STRUCT)  // list its `tree_fields`
  Weigher model;
  (void)export_program(model, Unlisted{x});
#endif
}

[[maybe_unused]] void control_flow([[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  {
    const auto [last, ys] =
        scan([](const Tensor& h, const Tensor& t) { return std::pair(h + t, h); }, x, x);
    (void)(last + ys);
  }
#elif defined(SCAN_RETURNS_NO_PAIR)  // write std::pair(next_carry, y)
  const auto [last, ys] = scan([](const Tensor& h, const Tensor& t) { return h + t; }, x, x);
  (void)(last + ys);
#endif
#ifndef MISTAKE
  (void)scan([](const Tensor&, const Tensor& t) { return std::pair(t, t); }, x, x).first.sum();
#elif defined(SCAN_LACKS_CARRY)  // called as f(carry, slice)
  (void)scan([](const Tensor& t) { return std::pair(t, t); }, x, x).first.sum();
#endif
#ifndef MISTAKE
  (void)cond(x > 0, [&] { return x; }, [&] { return x + x; }).sum();
#elif defined(COND_BRANCHES_DIFFER)  // must return the same type
  (void)cond(x > 0, [&] { return x; }, [&] { return std::pair(x, x); }).sum();
#endif
#ifndef MISTAKE
  (void)cond(x > 0, total, total, x).sum();
#elif defined(COND_BRANCH_RETURNS_NUMBER)  // must return the same type
  (void)cond(x > 0, number, total, x).sum();
#endif
#ifndef MISTAKE
  (void)cond(x > 0, total, total, x).sum();
#elif defined(COND_LACKS_OPERAND)  // cannot be called with these arguments
  (void)cond(x > 0, total, total).sum();
#endif
#ifndef MISTAKE
  (void)switch_case(x, std::tuple([] { return 1; }, [] { return 2; }));
#elif defined(SWITCH_BRANCHES_DIFFER)  // return the same type
  (void)switch_case(x, std::tuple([] { return 1; }, [] { return 2.5; }));
#endif
#ifndef MISTAKE
  (void)while_loop([](const Tensor& t) { return t.any(); }, total, x).sum();
#elif defined(WHILE_TEST_RETURNS_NOTHING)  // returns a bool or a bool Tensor
  (void)while_loop([](const Tensor& t) { (void)t.any(); }, total, x).sum();
#endif
#ifndef MISTAKE
  (void)associative_scan([](const Tensor& a, const Tensor& b) { return a + b; }, x).sum();
#elif defined(COMBINE_TAKES_ONE_SLICE)  // called as combine(a, b)
  (void)associative_scan(total, x).sum();
#endif
#ifndef MISTAKE
  (void)custom_root(total, x, [](const auto& f, const Tensor& t) { return f(t); }).sum();
#elif defined(SOLVER_LACKS_FUNCTION)  // solve(f, x)
  (void)custom_root(total, x, total).sum();
#endif
#ifndef MISTAKE
  (void)while_loop(total, [](const Tensor& t) { return t - 1; }, x).sum();
#elif defined(WHILE_BODY_RETURNS_NOTHING)  // returns its next value
  (void)while_loop(total, [](const Tensor& t) { t.sub_(1); }, x).sum();
#endif
#ifndef MISTAKE
  (void)map(product, x, x).sum();
#elif defined(MAP_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)map(product, x).sum();
#endif
#ifndef MISTAKE
  (void)checkpoint(product, x, x).sum();
#elif defined(CHECKPOINT_LACKS_ARGUMENT)  // cannot be called with these arguments
  (void)checkpoint(product, x).sum();
#endif
}

[[maybe_unused]] void custom_rules([[maybe_unused]] const Tensor& x) {
#ifndef MISTAKE
  (void)custom_vjp(total, product)(x).sum();
#elif defined(CUSTOM_VJP_LACKS_ARGUMENT)  // backward(grad, args...)
  (void)custom_vjp(total, total)(x).sum();
#endif
#ifndef MISTAKE
  (void)custom_jvp(total, product)(x).sum();
#elif defined(CUSTOM_JVP_LACKS_ARGUMENT)  // forward(tangents..., args...)
  (void)custom_jvp(total, total)(x).sum();
#endif
#ifndef MISTAKE
  (void)custom_vmap([](const Tensor& t) { return t; })(x).sum();
#elif defined(CUSTOM_VMAP_IS_GENERIC)  // write each type out
  (void)custom_vmap([](const auto& t) { return t; })(x).sum();
#endif
#ifndef MISTAKE
  custom_vmap(total).def_vmap(
      [](SymInt, const BatchFlags&, const Tensor& t) { return std::pair(t, true); });
#elif defined(CUSTOM_VMAP_RETURNS_NO_FLAGS)  // std::pair(result, out_batched)
  custom_vmap(total).def_vmap([](SymInt, const BatchFlags&, const Tensor& t) { return t; });
#endif
}

}  // namespace
}  // namespace strata
