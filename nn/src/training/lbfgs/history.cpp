#include "training/lbfgs/history.h"

#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/pointwise.h>

#include <vector>

#include "arguments.h"

namespace strata::nn {
namespace {

/// A pair with less would make the estimate indefinite, or nearly singular.
constexpr double least_curvature = 1e-10;

std::string pair_key(int64_t position, std::string_view name) {
  return fmt::format("state.pairs.{}.{}", position, name);
}

}  // namespace

// The two-loop recursion. Its coefficients stay tensors, so that the host need not wait for them.
Tensor CurvatureHistory::next_direction(const Tensor& gradient, int64_t history_size) {
  if (iterations_ > 0) {
    const Tensor change = gradient - gradient_;
    if (const auto curvature = dot(change, move_).item<double>(); curvature > least_curvature) {
      pairs_.push_back({move_, change, curvature});
      keep_newest(history_size);
      scale_ = curvature / dot(change, change).item<double>();
    }
  }
  ++iterations_;
  gradient_ = gradient;

  Tensor direction = -gradient;
  std::vector<Tensor> overlaps(pairs_.size());
  for (size_t i = pairs_.size(); i-- > 0;) {
    overlaps[i] = dot(pairs_[i].move, direction) / pairs_[i].curvature;
    addcmul_(direction, pairs_[i].gradient_change, overlaps[i], -1);
  }
  direction.mul_(scale_);
  for (size_t i = 0; i < pairs_.size(); ++i) {
    const Tensor excess = dot(pairs_[i].gradient_change, direction) / pairs_[i].curvature;
    addcmul_(direction, pairs_[i].move, overlaps[i] - excess);
  }
  return direction;
}

void CurvatureHistory::keep_newest(int64_t count) {
  while (std::ssize(pairs_) > count) {
    pairs_.pop_front();
  }
}

void CurvatureHistory::follow(const FlatParameters& parameters) {
  if (iterations_ == 0 || gradient_.numel() != parameters.size()) {
    *this = {};
    return;
  }
  const auto convert = [&](Tensor& vector) {
    vector = to(vector, parameters.device(), parameters.dtype());
  };
  convert(gradient_);
  convert(move_);
  for (Pair& pair : pairs_) {
    convert(pair.move);
    convert(pair.gradient_change);
  }
}

void CurvatureHistory::save(TensorMap& state) const {
  state["state.iterations"] = saved_number(iterations_);
  if (iterations_ == 0) {
    return;
  }
  state["state.gradient"] = gradient_;
  state["state.move"] = move_;
  state["state.scale"] = saved_number(scale_);
  state["state.pair_count"] = saved_number<int64_t>(std::ssize(pairs_));
  for (int64_t i = 0; i < std::ssize(pairs_); ++i) {
    state[pair_key(i, "move")] = pairs_[i].move;
    state[pair_key(i, "gradient_change")] = pairs_[i].gradient_change;
    state[pair_key(i, "curvature")] = saved_number(pairs_[i].curvature);
  }
}

CurvatureHistory CurvatureHistory::load(StateReader& reader, const FlatParameters& parameters,
                                        int64_t most) {
  CurvatureHistory history;
  reader.read_count("state.iterations", history.iterations_);
  if (history.iterations_ == 0) {
    return history;
  }
  const auto read_vector = [&](const std::string& key) {
    const Tensor saved = reader.find(key, {parameters.size()}, parameters.dtype(), true);
    return saved.defined()
               ? empty(saved.sym_sizes(), {parameters.dtype(), parameters.device()}).copy_(saved)
               : saved;
  };
  history.gradient_ = read_vector("state.gradient");
  history.move_ = read_vector("state.move");
  reader.read("state.scale", history.scale_);
  reader.check("state.scale", [&] { Checks{"LBFGS"}.non_negative("scale", history.scale_); });
  int64_t count = 0;
  reader.read_count("state.pair_count", count, most);
  for (int64_t i = 0; i < count; ++i) {
    Pair pair{read_vector(pair_key(i, "move")), read_vector(pair_key(i, "gradient_change"))};
    if (const std::string key = pair_key(i, "curvature"); reader.read(key, pair.curvature)) {
      reader.check(key, [&] { Checks{"LBFGS"}.positive("curvature", pair.curvature); });
    }
    history.pairs_.push_back(std::move(pair));
  }
  return history;
}

}  // namespace strata::nn
