// An extension on the stable ABI, built as a module for Python: it leaves Python's symbols to the
// interpreter, and has no path to libtorch.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

// NOLINTBEGIN(readability-identifier-naming): Python's names.
extern "C" void* PyModule_New(const char* name);
extern "C" void* PyInit_stable() { return PyModule_New("stable"); }
// NOLINTEND(readability-identifier-naming)

namespace {

/// Takes `x` to be contiguous.
torch::stable::Tensor negate(const torch::stable::Tensor& x) {
  STD_TORCH_CHECK(x.scalar_type() == torch::headeronly::ScalarType::Float, "x must be float32");
  torch::stable::Tensor out = torch::stable::new_empty(x, x.sizes());
  for (int64_t i = 0; i < x.numel(); ++i) {
    out.mutable_data_ptr<float>()[i] = -x.const_data_ptr<float>()[i];
  }
  return out;
}

}  // namespace

STABLE_TORCH_LIBRARY(stable, m) { m.def("negate(Tensor x) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(stable, CPU, m) { m.impl("negate", TORCH_BOX(&negate)); }
