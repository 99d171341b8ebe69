#include <strata/export/export.h>
#include <strata/export/unflatten.h>
#include <strata/nn.h>
#include <strata/testing/opcheck.h>

#include <memory>

#include "library.h"
#include "row.h"

namespace bench {
namespace {

using strata::randn;
using strata::Tensor;

struct PassOn final : strata::Mode {
  strata::Values handle(const strata::Op& op, strata::Arguments args) override {
    return op.call(args);
  }
};

class CustomNoop {
 public:
  Tensor operator()() const { return noop_(x_); }

 private:
  strata::Library library_{"bench"};
  strata::TypedOp<Tensor(const Tensor&)> noop_ =
      library_.define<Tensor(const Tensor&)>("noop(Tensor x) -> Tensor")
          .kernel(strata::Key::cpu, [](const Tensor& x) { return x; });
  Tensor x_ = randn({8});
};

class AddUnderMode {
 public:
  Tensor operator()() const { return a_ + b_; }

 private:
  Tensor a_ = randn({8});
  Tensor b_ = randn({8});
  PassOn mode_;
  strata::ModeScope scope_{mode_};
};

constexpr int calls_per_run = 1000;

Tensor small_calls(Tensor x, const Tensor& b) {
  for (int i = 0; i < calls_per_run / 2; ++i) {
    x = tanh(x * b);
  }
  return x;
}

/// Times `run(x, b)`, which makes the small calls in some mode, its set-up included, and reports
/// one.
template <class Run>
void add_per_op_row(const char* name, Run run) {
  modes.row(
      name, [run] { return [run, x = randn({8}), b = randn({8})] { return run(x, b); }; },
      calls_per_run);
}

template <class SomeMode>
Tensor under(const Tensor& x, const Tensor& b) {
  SomeMode mode;
  const strata::ModeScope scope(mode);
  return small_calls(x, b);
}

auto per_sample_grads() {
  using Weights = std::array<Tensor, 6>;
  const auto loss = [](const Weights& w, const Tensor& x, const Tensor& label) {
    const Tensor hidden = relu(linear(relu(linear(x, w[0], w[1])), w[2], w[3]));
    return cross_entropy_loss(linear(hidden, w[4], w[5]), label);
  };
  return [step = strata::vmap(strata::grad(loss), {.in_dims = {strata::none, 0, 0}}),
          weights = Weights{randn({64, 16}) / 4, randn({64}), randn({64, 64}) / 8, randn({64}),
                            randn({10, 64}) / 8, randn({10})},
          x = randn({32, 16}),
          labels = strata::randint(10, {32})] { return step(weights, x, labels); };
}

auto map_forward_and_backward(const strata::MapOptions& options) {
  return [options, xs = randn({1000, 8}), w = randn({8}).requires_grad_()] {
    const Tensor rows = strata::map(options, [&](const Tensor& row) { return tanh(row * w); }, xs);
    return gradients(rows.sum(), {w})[0];
  };
}

auto export_and_unflatten() {
  namespace nn = strata::nn;
  return [mlp = std::make_shared<nn::Sequential>(nn::Linear(16, 64), nn::ReLU(), nn::Linear(64, 64),
                                                 nn::ReLU(), nn::Linear(64, 10)),
          x = randn({32, 16})] { return unflatten(export_program(*mlp, x)); };
}

/// The default checks of an operator with a kernel, a shape rule and a gradient.
class CheckedOperator {
 public:
  void operator()() const { (void)opcheck(op_, strata::Sample{x_, weight_}, {.throws = true}); }

 private:
  static Tensor inverse_rms(const Tensor& x) { return rsqrt(mean(x * x, -1, true) + 1e-6); }

  strata::Library library_{"bench"};
  strata::Op op_ =
      library_.define("rms_norm(Tensor x, Tensor weight) -> Tensor")
          .shape([](const strata::TensorSpec& x, const strata::TensorSpec&) {
            return same_as_input(x);
          })
          .kernel(strata::Key::cpu, [](const Tensor& x, const Tensor& weight,
                                       Tensor& out) { out.copy_(x * inverse_rms(x) * weight); })
          .vjp([](const Tensor& grad, const Tensor& x, const Tensor& weight) {
            const Tensor scale = inverse_rms(x);
            const Tensor unit = x * scale;
            const Tensor inner = grad * weight;
            return std::pair(scale * (inner - (unit * mean(inner * unit, -1, true))),
                             sum(grad * unit, 0));
          });
  Tensor x_ = randn({4, 8}).requires_grad_();
  Tensor weight_ = randn({8}).requires_grad_();
};

}  // namespace

void add_own_rows() {
  small.row("custom_noop", [] { return CustomNoop(); });
  small.row("add_8_boxed_mode", [] { return AddUnderMode(); });
  add_per_op_row("user_mode_per_op", under<PassOn>);
  add_per_op_row("schema_check_per_op", under<strata::SchemaCheckMode>);
  add_per_op_row("fake_per_op", under<strata::FakeMode>);
  add_per_op_row("trace_per_op",
                 [](const Tensor& x, const Tensor& b) { return trace(small_calls, x, b); });
  add_per_op_row("functionalize_per_op", strata::functionalize(small_calls));
  modes.row(
      "vmap_per_op",
      [] {
        return [x = randn({4, 8}), b = randn({8})] {
          return strata::vmap(small_calls, {.in_dims = {0, strata::none}})(x, b);
        };
      },
      calls_per_run);
  modes.row("map_1000_fwd_bwd", [] { return map_forward_and_backward({}); });
  modes.row("map_1000_in_chunks", [] { return map_forward_and_backward({.batch_size = 100}); });
  modes.row("per_sample_grads", &per_sample_grads);
  modes.row("export_unflatten_mlp", &export_and_unflatten);
  modes.row("opcheck_rms_norm", [] { return CheckedOperator(); });
  add_program_rows();
  add_onednn_rows();
  add_lapack_rows();
}

}  // namespace bench
