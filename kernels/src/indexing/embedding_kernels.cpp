
#include "indexing/embedding.h"
#include "register.h"

namespace strata::cpu {

void register_embedding_kernels(Library& lib) {
  lib.extend("strata::bag_numbers")
      .kernel(Key::cpu, [](const Tensor& offsets, SymInt /*count*/, Tensor& out) {
        bag_numbers(offsets, out);
      });
  lib.extend("strata::bag_sum")
      .kernel(Key::cpu, [](const Tensor& weight, const Tensor& indices, const Tensor& bags,
                           SymInt /*num_bags*/, const Tensor& factors,
                           Tensor& out) { bag_sum(weight, indices, bags, factors, out); });
  lib.extend("strata::bag_argmax")
      .kernel(Key::cpu,
              [](const Tensor& weight, const Tensor& indices, const Tensor& bags,
                 SymInt /*num_bags*/, Tensor& out) { bag_argmax(weight, indices, bags, out); });
}

}  // namespace strata::cpu
