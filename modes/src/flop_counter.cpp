#include <strata/autograd/detail/pass_locals.h>
#include <strata/modes/flop_counter.h>

#include <algorithm>

#include "layer_paths.h"

namespace strata {
namespace {

/// An in-place or `out=` form does the work of its pure form.
std::optional<SymInt> flops_of(const Op& op, Arguments args) {
  const std::optional<SymInt> own = op.flops(args);
  const std::optional<Op> pure = own ? std::nullopt : op.functional_form();
  return pure ? pure->flops(op.functional_arguments(args)) : own;
}

}  // namespace

Values FlopCounter::handle(const Op& op, Arguments args) {
  Values results = op.call(args);  // First, so that a rule sees only valid arguments.
  if (const std::optional<SymInt> flops = flops_of(op, args)) {
    total_ += *flops;
    by_op_[op.full_name()] += *flops;
    const bool is_backward = autograd::PassLocals::current() != nullptr;
    for (const std::string& path : detail::paths_down_to(current_modules())) {
      Flops& own = by_module_[path];
      (is_backward ? own.backward : own.forward) += *flops;
    }
    if (!env_) {
      env_ = ShapeEnv::of(*flops);
    }
  }
  return results;
}

bool FlopCounter::needs_parts(const Op& composite) const {
  return detail::TableGuard().load(composite.record()).flops == nullptr;
}

std::string FlopCounter::table() const {
  std::vector<std::pair<std::string, std::string>> rows = {{"operator", "FLOPs"}};
  for (const auto& [name, flops] : by_op_) {
    rows.emplace_back(name, to_string(flops));
  }
  rows.emplace_back("total", to_string(total_));

  size_t width = 0;
  for (const auto& [name, count] : rows) {
    width = std::max(width, name.size() + count.size());
  }
  std::string text;
  for (const auto& [name, count] : rows) {
    text += fmt::format("{}  {:>{}}\n", name, count, width - name.size());
  }
  return text;
}

}  // namespace strata
