// The operators that take functions. Each sample is the call that a public function makes.
#include <strata/autograd/grad_mode.h>
#include <strata/dispatch/detail/own_mode.h>
#include <strata/higher_order/associative_scan.h>
#include <strata/higher_order/body.h>
#include <strata/higher_order/cond.h>
#include <strata/higher_order/custom_derivatives.h>
#include <strata/higher_order/custom_root.h>
#include <strata/higher_order/low_level.h>
#include <strata/higher_order/map.h>
#include <strata/higher_order/scan.h>
#include <strata/higher_order/switch_case.h>
#include <strata/higher_order/while_loop.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include "../makers.h"

namespace strata::entries {
namespace {

class Recorder final : public detail::OwnMode {
 public:
  explicit Recorder(std::string name) : name_(std::move(name)) {}

  Values handle(const Op& op, Arguments args) override {
    if (op.full_name() == name_) {
      samples.emplace_back(args);
    }
    return op.call(args);
  }

  Samples samples;

 private:
  std::string name_;
};

/// An entry whose samples are the calls of the operator that `program` makes.
OpEntry recorded(const std::string& name, void (*program)(Sampler&)) {
  return {name,
          [=](Sampler& make) {
            Recorder recorder(name);
            const ModeScope scope(recorder);
            program(make);
            return recorder.samples;
          },
          real_and_complex_dtypes};
}

void call_map(Sampler& make) {
  const Tensor weight = values(make, {2});
  const auto body = [&](const Tensor& row) { return std::pair(row * weight, sum(row * row)); };
  (void)map(body, values(make, {3, 2}));
}

void call_scan(Sampler& make) {
  const Tensor weight = values(make, {});
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    return std::pair((carry * weight) + row, carry * row);
  };
  (void)scan(step, values(make, {2}), values(make, {3, 2}));
  (void)scan(step, values(make, {}), values(make, {3}), {.reverse = true});
}

void call_associative_scan(Sampler& make) {
  const Tensor weight = values(make, {2});
  const auto combine = [&](const Tensor& a, const Tensor& b) { return a * weight * b; };
  for (const int64_t length : {3, 1}) {
    (void)associative_scan(combine, values(make, {length, 2}));
  }
}

void call_custom_root(Sampler& make) {
  const Tensor target = values(make, {2});
  const auto solve = [&](const auto& /*f*/, const Tensor& /*guess*/) { return target / 2; };
  (void)custom_root([&](const Tensor& x) { return x + x - target; }, target, solve);
}

/// Finite differences would move the operands and leave the root behind.
OpEntry custom_root_entry() {
  OpEntry entry = recorded("higher_order::custom_root", call_custom_root);
  entry.dtypes = inexact_dtypes;
  entry.supports = {.gradient = false, .second_gradient = false, .forward_mode = false};
  return entry;
}

void call_cond(Sampler& make) {
  const Tensor x = values(make, {2, 3});
  const Tensor y = values(make, {3});
  for (const bool choice : {true, false}) {
    (void)cond(full({}, choice), [&] { return x * y; }, [&] { return (x * x) + y; });
  }
}

void call_switch(Sampler& make) {
  const Tensor x = values(make, {2, 3});
  const Tensor y = values(make, {3});
  for (const int64_t index : {1, 7}) {
    (void)switch_case(full({}, index),
                      {[&] { return x + x; }, [&] { return x * y; }, [&] { return (x * x) + y; }});
  }
}

void call_while_loop(Sampler& make) {
  const Tensor weight = values(make, {2});
  const auto test = [](const Tensor& left, const Tensor& /*x*/) { return left > 0; };
  const auto body = [&](const Tensor& left, const Tensor& x) {
    return std::pair(left - 1, x * weight);
  };
  for (const int64_t steps : {2, 0}) {
    (void)while_loop(test, body, std::pair(full({}, steps), values(make, {2})));
  }
}

void call_checkpoint(Sampler& make) {
  const Tensor weight = values(make, {3});
  const Tensor x = values(make, {2, 3});
  // An eager `checkpoint` does not call the operator.
  const auto body = [&](std::span<const Tensor> xs) { return Tensors{sin(xs[0] * weight)}; };
  (void)get_op("higher_order::checkpoint")
      .call({capture({body}, Tensors{x}).bodies[0], Tensors{x, weight}, Tensor(), false});
}

void call_custom(Sampler& make) {
  const auto square = [](const Tensor& x) { return x * x; };
  const auto slope = [](const Tensor& change, const Tensor& x) { return 2 * change * x; };
  const auto pull = [&](const Tensor& grad, const Tensor& x) { return slope(grad, conj(x)); };
  (void)custom_vjp(square, pull)(values(make, {2, 3}));
  (void)custom_jvp(square, slope)(values(make, {}));
}

/// The same for an operator that has no derivative, and whose functions write.
OpEntry recorded_without_grad(const std::string& name, void (*program)(Sampler&)) {
  OpEntry entry = recorded(name, program);
  entry.samples = [record = entry.samples](Sampler& make) {
    const NoGradScope no_grad;
    return record(make);
  };
  entry.supports = {.gradient = false, .second_gradient = false, .forward_mode = false};
  return entry;
}

void write_in_map(Sampler& make) {
  const Tensor weight = values(make, {2});
  (void)map([&](const Tensor& row) { return sum(mul_(row, weight)); }, values(make, {3, 2}));
}

void write_in_scan(Sampler& make) {
  const Tensor total = values(make, {2});
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    return std::pair(carry * row, add_(total, row) * carry);
  };
  (void)scan(step, values(make, {2}), values(make, {3, 2}));
}

void write_in_cond(Sampler& make) {
  for (const bool choice : {true, false}) {
    const Tensor x = values(make, {2, 3});
    const Tensor y = values(make, {3});
    (void)cond(full({}, choice), [&] { return mul_(x, y) + y; }, [&] { return x * x; });
  }
}

void write_in_switch(Sampler& make) {
  for (const int64_t index : {0, 1, 2}) {
    const Tensor x = values(make, {2, 3});
    const Tensor y = values(make, {3});
    (void)switch_case(full({}, index), {[&] { return mul_(x, y) + y; }, [&] { return x * x; },
                                        [&] { return x + mul_(y, y); }});
  }
}

void write_in_while_loop(Sampler& make) {
  const Tensor total = values(make, {2});
  const auto test = [](const Tensor& left, const Tensor& /*x*/) { return left > 0; };
  const auto body = [&](const Tensor& left, const Tensor& x) {
    return std::pair(left - 1, add_(total, x) * x);
  };
  (void)while_loop(test, body, std::pair(full({}, 2), values(make, {2})));
}

void call_on_copies(Sampler& make) {
  const Tensors all = {values(make, {2, 3}), values(make, {3})};
  const auto body = [](std::span<const Tensor> own) {
    return Tensors{mul_(clone(own[0]), own[1])};
  };
  (void)low_level::on_copies(capture({body}, all).bodies[0], {all[0]}, {all[1]});
}

}  // namespace

Entries higher_order() {
  return {
      recorded("higher_order::map", call_map),
      recorded("higher_order::scan", call_scan),
      recorded("higher_order::associative_scan", call_associative_scan),
      custom_root_entry(),
      recorded("higher_order::cond", call_cond),
      recorded("higher_order::switch_case", call_switch),
      recorded("higher_order::while_loop", call_while_loop),
      recorded("higher_order::checkpoint", call_checkpoint),
      recorded("higher_order::custom_call", call_custom),
      recorded_without_grad("higher_order::map.writing", write_in_map),
      recorded_without_grad("higher_order::scan.writing", write_in_scan),
      recorded_without_grad("higher_order::cond.writing", write_in_cond),
      recorded_without_grad("higher_order::switch_case.writing", write_in_switch),
      recorded_without_grad("higher_order::while_loop.writing", write_in_while_loop),
      recorded_without_grad("higher_order::on_copies", call_on_copies),
      // Its purpose is to differ from a loop under vmap, where it gives the largest of the batch.
      {"higher_order::longest", unary(positive), real_and_complex_dtypes, {.vmap = false}},
  };
}

}  // namespace strata::entries
