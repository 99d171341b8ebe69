#include <rapidcheck/gtest.h>
#include <strata/strata.h>

#include "support.h"

// Random programs that give the passes something to do must be the same compiled as eager.
namespace strata {
namespace {

using Pool = std::vector<Tensor>;
using Pair = std::pair<Tensor, Tensor>;

/// `a` and `b` are earlier tensors, `w` is a captured matrix, and `i` a small number. It may throw
/// where they do not fit.
struct Operation {
  const char* name;
  Tensor (*apply)(const Tensor& a, const Tensor& b, const Tensor& w, int i);
};

#define OPERATION(...)                                                         \
  Operation {                                                                  \
    #__VA_ARGS__,                                                              \
        []([[maybe_unused]] const Tensor& a, [[maybe_unused]] const Tensor& b, \
           [[maybe_unused]] const Tensor& w,                                   \
           [[maybe_unused]] int i) -> Tensor { return __VA_ARGS__; }           \
  }

/// No draw of inputs comes close to this after rounding, so comparisons with it agree.
constexpr double threshold = 0.3141;

Tensor scanned(const Tensor& rows, const Tensor& shared, bool gives_rows) {
  const auto step = [&](const Tensor& carry, const Tensor& row) {
    return Pair(tanh(carry * shared.mean() + row), carry * row);
  };
  const auto [last, all] = scan(step, zeros_like(rows[0]), rows);
  return gives_rows ? all : last;
}

Tensor recurred(const Tensor& rows, const Tensor& w) {
  const auto step = [&](const Pair& carry, const Tensor& row) {
    return std::pair(Pair(carry.second, tanh(matmul(carry.first, w) + row)), carry.second.sum());
  };
  const Tensor start = stack({rows[0], rows[-1]});
  const auto [last, sums] = scan(step, Pair(start, -start), rows);
  return last.first + sums.mean();
}

Tensor filled_by_rows(const Tensor& a) {
  const auto body = [&](const Tensor& i, const Tensor& all) {
    return Pair(i + 1, index_put(all, {i.view({1})}, sin(all[0])));
  };
  return while_loop([](const Tensor& i, const Tensor& /*all*/) { return i < 2; }, body,
                    Pair(zeros({}, DType::int64), a))
      .second;
}

Tensor with_row(const Tensor& a, const Tensor& row, int index) {
  Tensor copy = a.clone();
  copy[index].copy_(row);
  return copy;
}

constexpr std::array operations = {
    OPERATION(a.transpose(0, -1)),
    OPERATION(a.select(i % 2, i - 2)),
    OPERATION(a.slice(i % 2, 1, {}, 1 + (i / 2))),
    OPERATION(a.unsqueeze(i % 3 - 1)),
    OPERATION(a.reshape({-1})),
    OPERATION(a.unflatten(-1, {2, -1})),
    OPERATION(a.contiguous()),
    OPERATION(a.expand_as(b)),
    OPERATION(a + b),
    OPERATION(a - 0.5 * b),
    OPERATION(a* b),
    OPERATION(a * 1),
    OPERATION(a / (1 + b * b)),
    OPERATION(tanh(a)),
    OPERATION(sin(a*(i + 1))),
    OPERATION(relu(a - threshold)),
    OPERATION(where(a > threshold, a, b)),
    OPERATION(a*(b < threshold)),
    OPERATION((a > threshold).sum(i % 2).to(a.dtype()) / 8),
    OPERATION(a*(a > threshold).any(-1, true)),
    OPERATION(a.to(DType::float64).sin().to(a.dtype())),
    OPERATION(a.mean(i % 2)),
    OPERATION(a - a.mean(i % 2 - 1, true)),
    OPERATION(a* rsqrt((a * a).mean(-1, true) + 1)),
    OPERATION(a.detach().amax(-1, i % 2 == 0)),
    OPERATION(a.mean() + b),
    OPERATION(softmax(a, -1)),
    OPERATION(cumsum(a, 0) / 8),
    OPERATION(cat({a, b}, i % 2 - 1)),
    OPERATION(stack({a, b * 2}, i % 2)),
    OPERATION(constant_pad_nd(a, {1, i}, 0.5)),
    OPERATION(full_like(a, 0.25)),
    OPERATION(matmul(a, w)),
    OPERATION(linear(a, w, w[i])),
    OPERATION(tanh(matmul(a, b.transpose(0, -1)) / 8)),
    OPERATION(tanh(matmul(a.transpose(0, -1), b) / 8)),
    OPERATION(a* sin(w[i])),
    OPERATION(a.add_(b.clone(), 0.5)),
    OPERATION(a.mul_(0.5)),
    OPERATION(a.copy_(b.clone())),
    OPERATION(a[i % 2].fill_(0.75)),
    OPERATION(with_row(a, b, i % 2)),
    OPERATION(select_scatter(a, a[0] * 2, 0, -1)),
    OPERATION(scanned(a, b, i % 2 == 0)),
    OPERATION(recurred(a, w)),
    OPERATION(map([&](const Tensor& row) { return row * cos(row).mean() + b.mean(); }, a)),
    OPERATION(cond(
        b.mean() > threshold / 8, [](const Tensor& x) { return sin(x); },
        [&](const Tensor& x) { return x * b.mean(); }, a)),
    OPERATION(filled_by_rows(a)),
    OPERATION(checkpoint([&](const Tensor& x) { return sin(x) * b.mean(); }, a)),
};

constexpr int64_t columns = 16;

Tensor ripple(const Shape& shape, DType dtype, double phase) {
  const Tensor i = arange(numel(shape), DType::float64);
  return sin(i * i + phase).to(dtype).view(shape);
}

struct RandomFunction {
  struct Call {
    size_t operation;
    size_t a;
    size_t b;
    int i;
  };

  Pool operator()(const Tensor& x, const Tensor& y, const Tensor& row) const {
    Pool all = {x, y * 1, row * 1};
    for (const Call& call : calls) {
      all.push_back(operations[call.operation].apply(all[call.a], all[call.b], w, call.i));
    }
    return {all.back(), all[also_returned % all.size()]};
  }

  /// The first may be written, and so requires no grad.
  [[nodiscard]] std::array<Tensor, 3> inputs(int64_t rows, bool with_grad) const {
    return {ripple({rows, columns}, w.dtype(), 1),
            ripple({columns, rows}, w.dtype(), 2).t().requires_grad_(with_grad),
            ripple({columns}, w.dtype(), 3).requires_grad_(with_grad)};
  }

  Tensor w;
  size_t also_returned;
  std::vector<Call> calls = {};
};

/// The results, the first input as it is afterwards, and the gradients. Nothing for an error.
template <class F>
std::optional<Pool> outcome_of(const F& f, const std::array<Tensor, 3>& inputs) {
  try {
    Pool all = std::apply(f, inputs);
    const Tensor loss = sin(all[0]).sum() + (all[1] * all[1]).sum();
    all.push_back(inputs[0]);
    for (const Tensor& gradient :
         loss.requires_grad() ? gradients(loss, {inputs[1], inputs[2]}) : Pool()) {
      all.push_back(gradient.defined() ? gradient.contiguous() : zeros({}));
    }
    return all;
  } catch (const Error& error) {
    RC_LOG() << error.what() << '\n';
    return std::nullopt;
  }
}

RandomFunction draw_function() {
  const auto draw = [](size_t count) {
    return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, count));
  };
  RandomFunction f{
      ripple({columns, columns}, draw(2) == 0 ? DType::float32 : DType::float64, 4) / 4, draw(64)};
  for (size_t tries = 4 + draw(16); tries > 0; --tries) {
    const size_t count = f.calls.size() + 3;
    // Mostly the latest, so that chains form.
    f.calls.push_back({draw(operations.size()),
                       count - 1 - std::min(draw(count), draw(3) * draw(count)), draw(count),
                       static_cast<int>(draw(4))});
    try {
      RC_PRE(std::apply(f, f.inputs(4, false))[0].numel() < 1 << 14);
    } catch (const Error&) {
      f.calls.pop_back();
    }
  }
  for (size_t n = 3; const auto& [operation, a, b, i] : f.calls) {
    RC_LOG() << fmt::format("t{} = {} with a = t{}, b = t{}, i = {}\n", n++,
                            operations[operation].name, a, b, i);
  }
  RC_LOG() << fmt::format("in {}, and it also returns t{}\n", f.w.dtype(),
                          f.also_returned % (f.calls.size() + 3));
  return f;
}

void assert_same_as_eager(const RandomFunction& f, bool with_grad) {
  const CleanStateScope clean;
  const auto compiled = compile(f);
  for (const int64_t rows : {4, 6, 2, 70}) {
    RC_LOG() << rows << " rows\n";
    const std::optional<Pool> expected = outcome_of(f, f.inputs(rows, with_grad));
    const std::optional<Pool> actual = outcome_of(compiled, f.inputs(rows, with_grad));
    RC_LOG() << to_string(plan_report(compiled));
    RC_ASSERT(actual.has_value() == expected.has_value());
    if (!expected || !actual) {
      return;
    }
    RC_ASSERT(actual->size() == expected->size());
    RC_ASSERT((*actual)[0].shares_storage((*actual)[1]) ==
              (*expected)[0].shares_storage((*expected)[1]));
    for (size_t i = 0; i < expected->size(); ++i) {
      const double unit = f.w.dtype() == DType::float32 ? 1e-4 : 1e-11;
      const Tensor& wanted = (*expected)[i];
      const double scale = wanted.numel() > 0 ? 1 + abs(wanted).max().item<double>() : 1;
      if (const auto difference =
              describe_difference((*actual)[i], wanted, Tolerance{unit, unit * scale})) {
        RC_FAIL(fmt::format("outcome {}: {}", i, *difference));
      }
      RC_ASSERT(i >= 2 || to_string((*actual)[i].spec()) == to_string(wanted.spec()));
    }
  }
  RC_TAG(plan_report(compiled).why_interpreted.substr(0, 80));
  RC_ASSERT(with_grad || plan_report(compiled).interpreted_runs == 0);
}

RC_GTEST_PROP(RandomProgram, IsTheSameCompiled, ()) {
  assert_same_as_eager(draw_function(), false);
}

RC_GTEST_PROP(RandomProgram, HasTheSameGradientsCompiled, ()) {
  assert_same_as_eager(draw_function(), true);
}

}  // namespace
}  // namespace strata
