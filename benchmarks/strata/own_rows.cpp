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
  add_onednn_rows();
}

}  // namespace bench
