#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/randn.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include "row.h"

namespace bench {
namespace {

using at::Tensor;

Tensor noop(const Tensor& x) { return x; }

class CustomNoop {
 public:
  Tensor operator()() const { return noop_.call(x_); }

 private:
  static torch::Library define() {
    torch::Library library(torch::Library::DEF, "bench", std::nullopt, __FILE__, __LINE__);
    library.def("noop(Tensor x) -> Tensor");
    library.impl("noop", c10::DispatchKey::CPU, TORCH_FN(noop));
    // Otherwise each call would pay for the boxed fallback that warns of a missing gradient.
    library.impl("noop", c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
    return library;
  }

  torch::Library library_ = define();
  c10::TypedOperatorHandle<Tensor(const Tensor&)> noop_ = c10::Dispatcher::singleton()
                                                              .findSchemaOrThrow("bench::noop", "")
                                                              .typed<Tensor(const Tensor&)>();
  Tensor x_ = at::randn({8});
};

/// What stands for a mode in libtorch's C++: a boxed fallback on a key that the thread includes.
class AddUnderMode {
 public:
  AddUnderMode() { library_.fallback(torch::CppFunction::makeFromBoxedFunction<&pass_on>()); }

  Tensor operator()() const { return a_.add(b_); }

 private:
  static constexpr c10::DispatchKey key = c10::DispatchKey::TESTING_ONLY_GenericMode;

  static void pass_on(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
    const c10::impl::ExcludeDispatchKeyGuard hide(key);
    op.callBoxed(stack);
  }

  Tensor a_ = at::randn({8});
  Tensor b_ = at::randn({8});
  torch::Library library_{torch::Library::IMPL, "_", key, __FILE__, __LINE__};
  c10::impl::IncludeDispatchKeyGuard scope_{key};
};

}  // namespace

void add_own_rows() {
  small.row("custom_noop", [] { return CustomNoop(); });
  small.row("add_8_boxed_mode", [] { return AddUnderMode(); });
}

}  // namespace bench
