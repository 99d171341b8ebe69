#pragma once

#include <strata/runtime.h>

#include <functional>
#include <map>
#include <string>

// Programs whose bodies write, each to be run with the operators and with plain C++.
namespace strata::writing {

using Operands = std::span<const Tensor>;

struct Flow {
  enum class Kind : uint8_t { plain, operators, uncaptured };

  [[nodiscard]] Tensors loop(const TensorFunction& test, const TensorFunction& body,
                             Tensors carry) const {
    if (kind != Kind::plain) {
      return while_loop([&](const Tensors& now) { return call(test, now)[0]; },
                        [&](const Tensors& now) { return call(body, now); }, carry);
    }
    while (test(carry)[0].item<bool>()) {
      carry = body(carry);
    }
    return carry;
  }

  [[nodiscard]] Tensor choose(const Tensor& pred, const TensorFunction& on_true,
                              const TensorFunction& on_false, const Tensors& operands) const {
    if (kind == Kind::plain) {
      return (pred.item<bool>() ? on_true : on_false)(operands)[0].clone();
    }
    return cond(
        pred, [&](const Tensors& all) { return call(on_true, all)[0]; },
        [&](const Tensors& all) { return call(on_false, all)[0]; }, operands);
  }

  /// `step` takes a carry and a row, and gives a carry and a y.
  [[nodiscard]] Tensors fold(const TensorFunction& step, Tensor carry, const Tensor& xs,
                             bool reverse = false) const {
    if (kind != Kind::plain) {
      const auto [last, ys] = scan(
          [&](const Tensor& now, const Tensor& row) {
            const Tensors results = call(step, {now, row});
            return std::pair(results[0], results[1]);
          },
          carry, xs, {.reverse = reverse});
      return {last, ys};
    }
    Tensors ys(xs.size(0));
    for (int64_t i = 0; i < xs.size(0); ++i) {
      const int64_t row = reverse ? xs.size(0) - 1 - i : i;
      const Tensors results = step(Tensors{carry, xs[row]});
      carry = results[0];
      ys[row] = results[1].clone();
    }
    return {carry, stack(ys)};
  }

  [[nodiscard]] Tensors call(const TensorFunction& f, const Tensors& operands) const {
    if (kind == Kind::uncaptured) {
      (void)ones({}).item<bool>();
    }
    return f(operands);
  }

  Kind kind;
};

/// Both tensors are [3, 2] and may be written.
using Program = Tensor (*)(const Flow& flow, const Tensor& x, const Tensor& state);

inline Tensor flat(const Tensors& all) {
  return cat(tree_map([](const Tensor& t) { return t.reshape({-1}).to(DType::float32); }, all));
}

inline Tensor first_step() { return zeros({}, DType::int64); }
inline Tensors three_steps(Operands carry) { return {carry[0] < 3}; }

inline Tensor decode(const Flow& flow, const Tensor& x, const Tensor& cache) {
  const auto step = [&](Operands carry) -> Tensors {
    index_copy_(cache, 0, carry[0].unsqueeze(0), carry[1].unsqueeze(0));
    return {carry[0] + 1, tanh(carry[1] + cache.sum(0))};
  };
  return flat(flow.loop(three_steps, step, {first_step(), x.sum(0)}));
}

inline Tensor carried_cache(const Flow& flow, const Tensor& x, const Tensor& cache) {
  const auto step = [&](Operands carry) -> Tensors { return {carry[0] + 1, carry[1].add_(x)}; };
  const Tensor last = flow.loop(three_steps, step, {first_step(), cache})[1];
  return last + cache;
}

inline Tensor transposed_carry(const Flow& flow, const Tensor& x, const Tensor& cache) {
  const auto step = [&](Operands carry) -> Tensors {
    carry[1].reshape({-1}).add_(100);  // A copy, which it would not be if that were contiguous.
    return {carry[0] + 1, carry[1].mul_(x.t())};
  };
  return flat(flow.loop(three_steps, step, {first_step(), cache.t()}));
}

inline Tensor swapped_carries(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto step = [](Operands carry) -> Tensors {
    return {carry[0] + 1, carry[2], carry[1].add_(carry[2])};
  };
  return flat(flow.loop(three_steps, step, {first_step(), x, state}));
}

inline Tensor test_writes(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto test = [&](Operands carry) -> Tensors {
    state.add_(carry[1]);
    return {carry[0] < 2};
  };
  const auto step = [&](Operands carry) -> Tensors { return {carry[0] + 1, state}; };
  return flat(flow.loop(test, step, {first_step(), x}));
}

inline Tensor no_iterations(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto step = [&](Operands carry) -> Tensors { return {carry[0] + 1, carry[1].add_(x)}; };
  return flat(flow.loop(three_steps, step, {first_step() + 3, state}));
}

inline Tensor ends_by_data(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto test = [&](Operands /*carry*/) -> Tensors { return {state.sum() < 20}; };
  const auto step = [&](Operands carry) -> Tensors {
    state.add_(x.abs());
    return {carry[0] + 1};
  };
  return flat(flow.loop(test, step, {first_step()}));
}

inline Tensor overlapping_views(const Flow& flow, const Tensor& x, const Tensor& state) {
  const Tensor upper = state.slice(0, 0, 2);
  const Tensor column = state.select(1, 1);
  const auto step = [&](Operands given) -> Tensors {
    upper.add_(given[1]);
    column.mul_(2);
    return {given[0] + upper.sum(0), column};
  };
  return flat(flow.fold(step, x.sum(0), x));
}

inline Tensor slices_in_reverse(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto step = [](Operands given) -> Tensors {
    return {given[0].add_(given[1].mul_(given[0])), given[0]};
  };
  return flat(flow.fold(step, state[1], x, true));
}

inline Tensor reads_later_slices(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto step = [&](Operands given) -> Tensors {
    state.mul_(2);
    return {given[0] + given[1], given[1]};
  };
  return flat(flow.fold(step, x.sum(0), state));
}

inline Tensor operand_is_captured(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto on_true = [&](Operands given) -> Tensors {
    given[0].add_(x);
    return {state};
  };
  const auto on_false = [&](Operands given) -> Tensors {
    state[0].zero_();
    return {given[0] * 3};
  };
  const Tensor before = state * 2;
  const Tensor chosen = flow.choose(x.sum() > 0, on_true, on_false, {state});
  state.add_(1);
  return before + chosen + state * 2;
}

inline Tensor results_unused(const Flow& flow, const Tensor& x, const Tensor& state) {
  const auto step = [&](Operands given) -> Tensors {
    const auto add = [&](Operands /*none*/) -> Tensors { return {state[1].add_(given[1])}; };
    const auto scale = [&](Operands /*none*/) -> Tensors { return {given[1].mul_(-2)}; };
    return {given[0], flow.choose(given[1].sum() > 0, add, scale, {})};
  };
  (void)flow.fold(step, x.sum(0), x);
  return state + 0;
}

inline Tensor own_cache(const Flow& flow, const Tensor& x, const Tensor& /*state*/) {
  return decode(flow, x, zeros_like(x));
}

inline const std::map<std::string, Program>& programs() {
  static const std::map<std::string, Program> all{{"decode", decode},
                                                  {"carried_cache", carried_cache},
                                                  {"transposed_carry", transposed_carry},
                                                  {"swapped_carries", swapped_carries},
                                                  {"test_writes", test_writes},
                                                  {"no_iterations", no_iterations},
                                                  {"ends_by_data", ends_by_data},
                                                  {"overlapping_views", overlapping_views},
                                                  {"slices_in_reverse", slices_in_reverse},
                                                  {"reads_later_slices", reads_later_slices},
                                                  {"operand_is_captured", operand_is_captured},
                                                  {"results_unused", results_unused},
                                                  {"own_cache", own_cache}};
  return all;
}

inline std::vector<std::string> program_names() {
  std::vector<std::string> names;
  names.reserve(programs().size());
  for (const auto& [name, program] : programs()) {
    names.push_back(name);
  }
  return names;
}

inline Tensor some_x(double sign = 1) { return (arange(6.0).view({3, 2}) - 1.25) * sign; }
inline Tensor some_state() { return arange(6.0).view({3, 2}) / 4; }

using Way = std::function<Tensor(const Tensor& x, const Tensor& state)>;

/// The result, and what has become of both tensors.
inline Tensor outcome(const Way& way, const Tensor& x, const Tensor& state = some_state()) {
  const Tensor result = way(x, state);
  return flat({result, x, state});
}

inline Way run_with(Flow::Kind kind, Program program) {
  return [=](const Tensor& x, const Tensor& state) {
    const NoGradScope no_grad;
    return program({kind}, x, state);
  };
}

}  // namespace strata::writing
