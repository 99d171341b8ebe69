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

/// Times a thousand small calls under a new `SomeMode`, its set-up included, and reports one.
template <class SomeMode>
void add_per_op_row(const char* name) {
  constexpr int calls = 1000;
  const auto prepare = [] {
    return [start = randn({8}), b = randn({8})] {
      SomeMode mode;
      const strata::ModeScope scope(mode);
      Tensor x = start;
      for (int i = 0; i < calls / 2; ++i) {
        x = tanh(x * b);
      }
      return x;
    };
  };
  modes.row(name, prepare, calls);
}

}  // namespace

void add_own_rows() {
  small.row("custom_noop", [] { return CustomNoop(); });
  small.row("add_8_boxed_mode", [] { return AddUnderMode(); });
  add_per_op_row<PassOn>("user_mode_per_op");
  add_per_op_row<strata::SchemaCheckMode>("schema_check_per_op");
  add_onednn_rows();
}

}  // namespace bench
