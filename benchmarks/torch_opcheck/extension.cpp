// The gallery's kernels as a PyTorch extension. tabulate_bugs.py builds it, and adds the rules.
#include <torch/library.h>

#include "kernels/kv_cache.h"
#include "kernels/nms.h"
#include "kernels/rms_norm.h"
#include "kernels/rotary.h"
#include "kernels/small.h"
#include "kernels/softmax.h"

extern "C" void plant(int bug) { gallery::planted = static_cast<gallery::Bug>(bug); }

TORCH_LIBRARY(gallery, lib) {
  using namespace gallery;
  const auto define = [&](const std::string& name, const char* signature, auto* kernel) {
    lib.def((name + signature).c_str());
    lib.impl(name.c_str(), c10::DispatchKey::CPU, kernel);
  };
  define("rms_norm", "(Tensor x, Tensor weight, float eps) -> Tensor", rms_norm_cpu);
  define("composite_rms_norm", "(Tensor x, Tensor weight, float eps) -> Tensor", rms_norm_cpu);
  define("rms_norm_out", "(Tensor(a!) out, Tensor x, Tensor weight, float eps) -> ()",
         rms_norm_out_cpu);
  define("rms_norm_backward",
         "(Tensor grad, Tensor x, Tensor weight, float eps) -> (Tensor, Tensor)",
         rms_norm_backward_cpu);
  define("rotary", "(Tensor x, Tensor cos, Tensor sin) -> Tensor", rotary_cpu);
  define("cache_update", "(Tensor(a!) cache, Tensor values, Tensor slots) -> ()", cache_update_cpu);
  define("cache_append", "(Tensor(a!) cache, Tensor values, int position) -> ()", cache_append_cpu);
  define("nms", "(Tensor boxes, Tensor scores, float threshold) -> Tensor", nms_cpu);
  define("softmax", "(Tensor x) -> Tensor", softmax_cpu);
  define("token_shift", "(Tensor x) -> Tensor", token_shift_cpu);
  define("scale", "(Tensor x, float factor) -> Tensor", scale_cpu);
  define("squared_norm", "(Tensor x) -> Tensor", squared_norm_cpu);
  define("fill_mask", "(Tensor(a!) mask, int value) -> ()", fill_mask_cpu);
}
