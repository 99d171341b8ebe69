#include "simd/instruction_set.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace strata::cpu {

void apply_instruction_set_limit() {
  const char* const setting = std::getenv("STRATA_MAX_ISA");  // NOLINT(concurrency-mt-unsafe)
  const std::string_view name = setting != nullptr ? setting : "";
  // Of two of Highway's targets, the better has the lower bit.
  if (name == "avx2") {
    hwy::DisableTargets(HWY_AVX2 - 1);
  } else if (name == "baseline") {
    hwy::DisableTargets(HWY_STATIC_TARGET - 1);
  } else if (!name.empty() && name != "avx512") {
    fmt::print(stderr, "strata: STRATA_MAX_ISA is '{}', which is none of avx512, avx2, baseline\n",
               name);
  }
}

}  // namespace strata::cpu
