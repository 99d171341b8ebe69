#pragma once

#include <strata/runtime.h>

#include <array>
#include <tuple>
#include <vector>

// Whole programs, written as plainly as their twins in ../jax/programs.py.
namespace bench {

/// Inputs that any library can repeat: element i is `scale * sin(i * i)`, rounded to float32.
inline strata::Tensor wave(const strata::Shape& shape, double scale = 1) {
  using namespace strata;
  const Tensor i = arange(numel(shape), DType::float64);
  return (scale * sin(i * i)).to(DType::float32).view(shape);
}

namespace programs {

using namespace strata;
using Pair = std::pair<Tensor, Tensor>;

/// A driven, damped pendulum, by the midpoint rule. `p` holds its gravity and its friction.
inline Tensor swing(const Pair& p, const Tensor& forces) {
  const auto slope = [&](const Pair& s, const Tensor& u) {
    return Pair(s.second, u - p.first * sin(s.first) - p.second * s.second);
  };
  const auto step = [&](const Pair& s, const Tensor& u) {
    const Pair k1 = slope(s, u);
    const Pair k2 = slope({s.first + 0.005 * k1.first, s.second + 0.005 * k1.second}, u);
    return std::pair(Pair(s.first + 0.01 * k2.first, s.second + 0.01 * k2.second), s.first);
  };
  const Pair start(ones({}, DType::float64), zeros({}, DType::float64));
  const Tensor angles = scan(step, start, forces).second;
  return mean(angles * angles);
}

inline Tensor recur(const Tensor& w, const Tensor& xs) {
  const auto step = [&](const Tensor& before, const Tensor& x) {
    const Tensor h = tanh(matmul(before, w) + x);
    return Pair(h, h);
  };
  const Tensor hs = scan(step, zeros({16, 64}), xs).second;
  return mean(hs * hs);
}

using Network = std::array<Tensor, 5>;

inline Tensor position(const Network& w, const Tensor& t) {
  const Tensor hidden = tanh(matmul(w[2], tanh(w[0] * t + w[1])) + w[3]);
  return 1 - t + t * t * dot(w[4], hidden);
}

inline Tensor residual(const Network& w, const Tensor& t) {
  const auto speed = grad<1>(position);
  return grad<1>(speed)(w, t) + 2 * speed(w, t) + 17 * position(w, t);
}

inline Tensor misfit(const Network& w, const Tensor& ts) {
  return mean(pow(vmap(residual, {.in_dims = {none, 0}})(w, ts), 2));
}

inline Tensor energy(const Tensor& x) {
  const Tensor d = x.unsqueeze(1) - x.unsqueeze(0);
  return sum(rsqrt(sum(d * d, -1) + 0.01));
}

inline Tensor norm_and_gate(const Tensor& x, const Tensor& g, const Tensor& w) {
  const Tensor y = x * rsqrt(mean(x * x, -1, true) + 1e-5) * w;
  return x + y * g * sigmoid(g);
}

using Blocks = std::vector<std::array<Tensor, 4>>;

inline Tensor transform(const Blocks& blocks, Tensor x) {
  const auto norm = [](const Tensor& given) {
    const Tensor centred = given - mean(given, -1, true);
    return centred * rsqrt(mean(centred * centred, -1, true) + 1e-5);
  };
  const auto heads = [](const Tensor& h) { return h.reshape({8, 128, 4, 64}).transpose(1, 2); };
  for (const auto& [qkv, out, up, down] : blocks) {
    const std::vector<Tensor> h = matmul(norm(x), qkv).chunk(3, -1);
    const Tensor attended =
        scaled_dot_product_attention(heads(h[0]), heads(h[1]), heads(h[2]), {}, 0, true);
    x = x + matmul(attended.transpose(1, 2).reshape({8, 128, 256}), out);
    x = x + matmul(gelu(matmul(norm(x), up)), down);
  }
  return mean(x * x);
}

}  // namespace programs

/// Calls `visit(name, function, make_arguments)` for each program.
template <class Visit>
void for_each_program(const Visit& visit) {
  using namespace programs;
  visit("pendulum_scan_grad", grad(swing), [] {
    return std::tuple(Pair(full({}, 9.8, DType::float64), full({}, 0.1, DType::float64)),
                      wave({2000}).to(DType::float64));
  });
  visit("rnn_scan_grad", grad(recur),
        [] { return std::tuple(wave({64, 64}, 0.1), wave({256, 16, 64})); });
  visit("pinn_grad", grad(misfit), [] {
    return std::tuple(
        Network{wave({32}, 2), wave({32}), wave({32, 32}, 0.2), wave({32}, 0.1), wave({32}, 0.2)},
        abs(wave({128})));
  });
  visit("nbody_forces", grad(energy), [] { return std::tuple(wave({1024, 3})); });
  visit("norm_gate_by_hand", &norm_and_gate,
        [] { return std::tuple(wave({2048, 1024}), wave({2048, 1024}, 2), wave({1024})); });
  visit("transformer_grad", grad(transform), [] {
    const auto block = [] {
      return std::array{wave({256, 768}, 0.03), wave({256, 256}, 0.03), wave({256, 1024}, 0.03),
                        wave({1024, 256}, 0.03)};
    };
    return std::tuple(Blocks{block(), block(), block(), block()}, wave({8, 128, 256}));
  });
}

}  // namespace bench
