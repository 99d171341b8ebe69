#include <strata/dispatch/detail/assumptions.h>

#include <algorithm>

namespace strata::detail {
namespace {

constinit thread_local Assumptions* innermost_assumptions = nullptr;

}  // namespace

Assumptions::Assumptions() : outer_(std::exchange(innermost_assumptions, this)) {}

Assumptions::~Assumptions() { innermost_assumptions = outer_; }

Assumptions* Assumptions::current() { return innermost_assumptions; }

void Assumptions::add(const void* subject, std::function<bool()> holds) {
  if (subjects_.insert(subject).second) {
    conditions.push_back(std::move(holds));
  }
}

void Assumptions::refuse(std::string_view what) {
  if (Assumptions* const all = current()) {
    all->refusal = all->refusal.empty() ? fmt::format("the function {}", what) : all->refusal;
    throw NotRepeatable(all->refusal);
  }
}

void Assumptions::refuse_for_argument(const Tensor& tensor, std::string_view what) {
  const auto is_it = [&](const Tensor& argument) { return argument.is_same(tensor); };
  if (const Assumptions* const all = current();
      all != nullptr && !tensor.has_data() && std::ranges::any_of(all->arguments, is_it)) {
    refuse(what);
  }
}

}  // namespace strata::detail
