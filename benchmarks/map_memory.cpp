// The memory that `map` takes for a forward and a backward pass, against a plain loop and `vmap`.
// Each way runs in a process of its own, whose peak resident size tells what it took.

#include <strata/runtime.h>

#include <chrono>

#include "peak_memory.h"

using namespace strata;

namespace {

constexpr int64_t rows = 100'000;
constexpr int64_t width = 32;
constexpr int64_t hidden = 256;

using Body = std::function<Tensor(const Tensor&)>;
using Way = std::function<Tensor(const Body&, const Tensor&)>;

void measure(const char* name, const Way& way) {
  const Tensor up = (randn({hidden, width}) / 6).requires_grad_();
  const Tensor down = (randn({width, hidden}) / 16).requires_grad_();
  const auto pass = [&](int64_t count) {
    const Tensor xs = randn({count, width}).requires_grad_();
    const Tensor ys = way([&](const Tensor& x) { return mv(down, tanh(mv(up, x))); }, xs);
    return gradients(ys, {xs, up, down}, randn({count, width}));
  };
  (void)pass(1);  // Loads the code and starts the threads, which every way needs alike.
  const double before = peak_megabytes();
  const auto start = std::chrono::steady_clock::now();
  (void)pass(rows);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const double taken = peak_megabytes() - before;
  const double unavoidable = 4.0 * rows * width * sizeof(float) / 1e6;
  fmt::print("{:<22}{:>8.1f} MB{:>8.2f}x{:>8.2f} s\n", name, taken, taken / unavoidable,
             time.count());
}

}  // namespace

int main() {
  fmt::print(
      "{} rows of {} through {} units. The ratio is to inputs, outputs and their gradients.\n",
      rows, width, hidden);
  const std::vector<std::pair<const char*, Way>> ways = {
      {"map", [](const Body& f, const Tensor& xs) { return map(f, xs); }},
      {"map, batch_size 64",
       [](const Body& f, const Tensor& xs) { return map({.batch_size = 64}, f, xs); }},
      {"vmap", [](const Body& f, const Tensor& xs) { return vmap(f)(xs); }},
      {"plain loop",
       [](const Body& f, const Tensor& xs) { return stack(tree_map(f, unbind(xs))); }}};
  const auto succeeds = [](const auto& way) {
    return run_apart([&] { measure(way.first, way.second); });
  };
  return std::ranges::all_of(ways, succeeds) ? 0 : 1;
}
