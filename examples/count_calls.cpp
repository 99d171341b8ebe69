// A whole mode: it counts the operators that a function and its gradient call.

#include <strata/strata.h>

#include <map>

using namespace strata;

namespace {

struct OpCounter final : Mode {
  Values handle(const Op& op, Arguments args) override {
    ++counts[op.name()];
    return op.call(args);  // Only the modes beneath this one see the call.
  }
  std::map<std::string, int> counts;
};

}  // namespace

int main() {
  const Tensor weight = randn({4, 8}).requires_grad_();
  const Tensor x = randn({2, 8});

  OpCounter counter;
  {
    const ModeScope scope(counter);
    tanh(linear(x, weight)).sum().backward();
  }
  for (const auto& [name, count] : counter.counts) {
    fmt::print("{:2} {}\n", count, name);
  }
}
