// The operators that take functions. Each sample is the call that a public function makes.
#include <strata/dispatch/mode.h>
#include <strata/higher_order/checkpoint.h>
#include <strata/higher_order/cond.h>
#include <strata/higher_order/custom_derivatives.h>
#include <strata/higher_order/map.h>
#include <strata/higher_order/scan.h>
#include <strata/higher_order/while_loop.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>

#include "../makers.h"

namespace strata::entries {
namespace {

class Recorder final : public Mode {
 public:
  explicit Recorder(std::string name) : Mode(Key::pre_autograd), name_(std::move(name)) {}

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
  return {name, [=](Sampler& make) {
            Recorder recorder(name);
            const ModeScope scope(recorder);
            program(make);
            return recorder.samples;
          }};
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

void call_cond(Sampler& make) {
  const Tensor x = values(make, {2, 3});
  const Tensor y = values(make, {3});
  for (const bool choice : {true, false}) {
    (void)cond(full({}, choice), [&] { return x * y; }, [&] { return (x * x) + y; });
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
  (void)checkpoint([&](const Tensor& x) { return sin(x * weight); }, values(make, {2, 3}));
}

void call_custom(Sampler& make) {
  const auto square = [](const Tensor& x) { return x * x; };
  const auto slope = [](const Tensor& change, const Tensor& x) { return 2 * change * x; };
  (void)custom_vjp(square, slope)(values(make, {2, 3}));
  (void)custom_jvp(square, slope)(values(make, {}));
}

}  // namespace

Entries higher_order() {
  return {
      recorded("higher_order::map", call_map),
      recorded("higher_order::scan", call_scan),
      recorded("higher_order::cond", call_cond),
      recorded("higher_order::while_loop", call_while_loop),
      recorded("higher_order::checkpoint", call_checkpoint),
      recorded("higher_order::custom_call", call_custom),
      // Its purpose is to differ from a loop under vmap, where it gives the largest of the batch.
      {"higher_order::longest", unary(positive), every_dtype, {.vmap = false}},
  };
}

}  // namespace strata::entries
