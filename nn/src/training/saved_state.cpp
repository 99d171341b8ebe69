#include "training/saved_state.h"

#include <fmt/ranges.h>
#include <strata/dispatch/value.h>
#include <strata/modes/fake.h>

namespace strata::nn {

void StateReader::read_count(const std::string& key, int64_t& count, int64_t most) {
  if (int64_t saved = 0; read(key, saved)) {
    if (saved >= 0 && saved <= most) {
      count = saved;
    } else {
      faults_.push_back(
          fmt::format("invalid: {:?} is {}, but must lie between 0 and {}", key, saved, most));
    }
  }
}

Tensor StateReader::find(const std::string& key, const Shape& shape, DType dtype, bool converts) {
  asked_.insert(key);
  const auto found = state_.find(key);
  if (found == state_.end()) {
    faults_.push_back(fmt::format("missing: {:?}", key));
    return {};
  }
  const Tensor& saved = found->second;
  const auto fits = [&](DType given) {
    return converts ? is_floating(given) || (is_complex(given) && is_complex(dtype))
                    : given == dtype;
  };
  if (!saved.defined() || saved.sizes() != guard(shape) || !fits(saved.dtype())) {
    faults_.push_back(fmt::format("misshapen: {:?} is {}, but must be {}", key, Value(saved),
                                  TensorSpec(shape, dtype)));
    return {};
  }
  if (is_fake(saved)) {
    faults_.push_back(fmt::format("invalid: {:?} is fake, and so has no values", key));
    return {};
  }
  return saved;
}

void StateReader::check(std::string_view key, const std::function<void()>& checks) {
  try {
    checks();
  } catch (const ValueError& error) {
    faults_.push_back(fmt::format("invalid: {:?}: {}", key, error.what()));
  }
}

void StateReader::finish(std::string_view owner) {
  for (const auto& [key, tensor] : state_) {
    if (!asked_.contains(key)) {
      faults_.push_back(fmt::format("unexpected: {:?}", key));
    }
  }
  if (!faults_.empty()) {
    throw StateError("the state does not fit this {}, so nothing was loaded:\n  {}", owner,
                     fmt::join(faults_, "\n  "));
  }
}

}  // namespace strata::nn
