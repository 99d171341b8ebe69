// Per-sample gradient clipping, as in differentially private training: no example may move the
// weights by more than a fixed amount. Here that keeps a few wild labels from spoiling a linear
// fit.

#include <strata/strata.h>

using namespace strata;

namespace {

struct Line {
  Tensor weight;
  Tensor bias;
  static constexpr std::tuple tree_fields{Field{"weight", &Line::weight},
                                          Field{"bias", &Line::bias}};
};

Tensor loss_of_one(const Line& line, const Tensor& x, const Tensor& y) {
  return square(dot(line.weight, x) + line.bias - y);
}

/// Gives how far the fitted weights are from `truth`.
double fit(const Tensor& xs, const Tensor& ys, const Tensor& truth, double largest_norm) {
  const auto clipped_gradient = [&](const Line& line, const Tensor& x, const Tensor& y) {
    const Line gradient = grad(loss_of_one)(line, x, y);
    const Tensor norm = sqrt(square(gradient.weight).sum() + square(gradient.bias));
    const Tensor scale = clamp(largest_norm / norm, std::nullopt, 1);
    return tree_map([&](const Tensor& part) { return part * scale; }, gradient);
  };
  const auto per_sample = vmap(clipped_gradient, {.in_dims = {none, 0, 0}});

  Line line{zeros_like(truth), zeros({})};
  for (int step = 0; step < 300; ++step) {
    line =
        tree_map([](const Tensor& value, const Tensor& all) { return value - 0.1 * all.mean(0); },
                 line, per_sample(line, xs, ys));
  }
  return sqrt(square(line.weight - truth).sum()).item<double>();
}

}  // namespace

int main() {
  const Tensor truth = tensor({1.0, -2.0, 3.0});
  const Tensor xs = randn({256, 3});
  const Tensor ys = mv(xs, truth);
  ys.slice(0, 0, 8).fill_(200);

  const double plain = fit(xs, ys, truth, 1e9);
  const double clipped = fit(xs, ys, truth, 1);
  fmt::print("Distance from the true weights: {:.3f} without clipping, {:.3f} with it\n", plain,
             clipped);
  return clipped < 0.1 && plain > 1 ? 0 : 1;
}
