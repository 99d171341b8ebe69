#include <strata/runtime.h>

#include "support.h"

// Each operator, and each pair of them nested, against the plain C++ that it stands for.
namespace strata {
namespace {

using Function = std::function<Tensor(const Tensor& x, const Tensor& w)>;

/// Two ways to make a new function from `f`, which must agree. The second is made of plain C++.
struct Wrapping {
  std::string name;
  std::function<Function(Function)> tested;
  std::function<Function(Function)> plain = [](Function f) { return f; };
};

std::ostream& operator<<(std::ostream& out, const Wrapping& wrapping) {
  return out << wrapping.name;
}

/// It has the shape of `x`, and writes through a view of a temporary.
Tensor innermost(const Tensor& x, const Tensor& w) {
  const Tensor y = x * w;
  y.select(-1, 0).mul_(0.5);
  return tanh(y + 0.3);
}

Wrapping map_rows(const std::string& name, MapOptions options) {
  return {name,
          [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              return map(options, [&](const Tensor& row) { return f(row, w); }, x);
            };
          },
          [](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              return stack(tree_map([&](const Tensor& row) { return f(row, w); }, unbind(x)));
            };
          }};
}

std::pair<Tensor, Tensor> recur(const Function& f, const Tensor& carry, const Tensor& row,
                                const Tensor& w) {
  const Tensor next = f(carry + row, w);
  return {next, next * carry};
}

Wrapping scan_rows(const std::string& name, bool reverse) {
  return {name,
          [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              const auto step = [&](const Tensor& c, const Tensor& row) {
                return recur(f, c, row, w);
              };
              const Shape row(x.sym_sizes().begin() + 1, x.sym_sizes().end());
              const auto [last, ys] = scan(step, ones(row, x.dtype()), x, {.reverse = reverse});
              return ys + last;
            };
          },
          [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              Tensor carry = ones_like(x[0]);
              Tensors ys(x.size(0));
              for (int64_t step = 0; step < x.size(0); ++step) {
                const int64_t row = reverse ? x.size(0) - 1 - step : step;
                std::tie(carry, ys[row]) = recur(f, carry, x[row], w);
              }
              return stack(ys) + carry;
            };
          }};
}

const Wrapping branching = {
    "cond",
    [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) {
        return cond(
            sum(x) > 0, [&](const Tensor& v) { return f(v, w) * sqrt(sum(v)); },
            [](const Tensor& v) { return v * v * v; }, x);
      };
    },
    [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) {
        return sum(x).item<double>() > 0 ? f(x, w) * sqrt(sum(x)) : x * x * x;
      };
    }};

const Wrapping looping = {
    "while_loop",
    [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) {
        const Tensor count = where(sum(x) > 0, 2, where(sum(w) > 0, 1, 0));
        return while_loop(
                   [&](const Tensor& i, const Tensor&) { return i < count; },
                   [&](const Tensor& i, const Tensor& v) { return std::pair(i + 1, f(v, w) - x); },
                   std::pair(tensor(0), x))
            .second;
      };
    },
    [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) {
        const auto count = where(sum(x) > 0, 2, where(sum(w) > 0, 1, 0)).item<int64_t>();
        Tensor v = x;
        for (int64_t i = 0; i < count; ++i) {
          v = f(v, w) - x;
        }
        return v;
      };
    }};

const Wrapping accumulating = {"associative_scan",
                               [](const Function& f) {
                                 return [=](const Tensor& x, const Tensor& w) {
                                   const auto combine = [&](const Tensor& a, const Tensor& b) {
                                     return a * f(x[0], w) * b;
                                   };
                                   return associative_scan(combine, x);
                                 };
                               },
                               [](const Function& f) {
                                 return [=](const Tensor& x, const Tensor& w) {
                                   Tensors rows = unbind(x);
                                   for (size_t i = 1; i < rows.size(); ++i) {
                                     rows[i] = rows[i - 1] * f(x[0], w) * rows[i];
                                   }
                                   return stack(rows);
                                 };
                               }};

/// The `r` with `exp(r + flip(r) / 2) == 2 + sin(y)`.
Tensor coupled_root(const Tensor& y) {
  const Tensor sums = log(2 + sin(y));
  return (sums - (flip(sums, {-1}) / 2)) / 0.75;
}

const Wrapping solving = {
    "custom_root",
    [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) {
        return custom_root(
            [&](const Tensor& r) { return exp(r + (flip(r, {-1}) / 2)) - 2 - sin(f(x, w)); }, x,
            [&](const auto&, const Tensor&) { return coupled_root(f(x, w)); });
      };
    },
    [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) { return coupled_root(f(x, w)); };
    }};

const std::vector<Wrapping> operators = {
    map_rows("map", {}),
    map_rows("map_in_chunks", {.batch_size = 2}),
    scan_rows("scan", false),
    scan_rows("reverse_scan", true),
    accumulating,
    solving,
    branching,
    looping,
    {"checkpoint",
     [](const Function& f) {
       return [=](const Tensor& x, const Tensor& w) {
         return checkpoint([&](const Tensor& v) { return f(v, w); }, x);
       };
     }},
    {"sequential_vmap", [](const Function& f) {
       return [=](const Tensor& x, const Tensor& w) {
         return sequential_vmap([f, w](const Tensor& v) { return f(v, w); })(x);
       };
     }}};

Tensor side_by_side(const Tensor& a, const Tensor& b) { return cat({a.flatten(), b.flatten()}); }

Function by_grad(const Function& f) {
  return [=](const Tensor& x, const Tensor& w) {
    const auto loss = [&](const Tensor& a, const Tensor& b) { return sum(sin(f(a, b))); };
    return std::apply(side_by_side, grad<0, 1>(loss)(x, w));
  };
}

Function by_jvp(const Function& f) {
  return [=](const Tensor& x, const Tensor& w) {
    return std::apply(side_by_side, jvp(f, std::pair(x, w), std::pair(cos(x), cos(w))));
  };
}

/// The examples differ in sign, so they take different branches and numbers of steps.
Wrapping over_examples(const std::string& name, bool of_x) {
  return {name,
          [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              return of_x ? vmap(f, {.in_dims = {1, none}})(stack({x, -x}, 1), w)
                          : vmap(f, {.in_dims = {none, 0}})(x, stack({w, -w}));
            };
          },
          [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              return stack({f(x, w), of_x ? f(-x, w) : f(x, -w)});
            };
          }};
}

Wrapping traced(const std::string& name, bool symbolic) {
  return {name, [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              return trace({.symbolic = symbolic}, f, x, w)(x, w);
            };
          }};
}

template <class SomeMode, class... Args>
Wrapping under(const std::string& name, Args... args) {
  return {name, [=](const Function& f) {
            return [=](const Tensor& x, const Tensor& w) {
              SomeMode mode(args...);
              const ModeScope scope(mode);
              return f(x, w);
            };
          }};
}

const std::vector<Wrapping> transforms = {
    {"grad", by_grad, by_grad},
    {"jvp", by_jvp, by_jvp},
    over_examples("vmap_x", true),
    over_examples("vmap_w", false),
    {"functionalize", [](const Function& f) { return functionalize(f); }},
    {"remove_views", [](const Function& f) { return functionalize(f, {.remove_views = true}); }},
    traced("trace", false),
    traced("symbolic_trace", true),
    under<SchemaCheckMode>("schema_check"),
    under<CallNames>("user_mode"),
    under<CallNames>("whole_call_mode", Key::pre_autograd),
    under<Autocast>("autocast")};

/// The value, and its first two derivatives on the tape.
Tensors with_gradients(const Function& f, const Tensor& x0, const Tensor& w0) {
  const Tensor x = x0.clone().requires_grad_();
  const Tensor w = w0.clone().requires_grad_();
  // Both always take part, so that neither gradient is undefined.
  const auto loss_of = [&](const Tensor& y) { return sum(sin(y)) + sum(x * x * w); };
  const Tensor y = f(x, w);
  const Tensors first = gradients(loss_of(y), {x, w}, {}, {.create_graph = true});
  const Tensors second = gradients(loss_of(side_by_side(first[0], first[1])), {x, w});
  return {y, first[0], first[1], second[0], second[1]};
}

class Composition : public ::testing::TestWithParam<Wrapping> {
 protected:
  /// `layers` go from the inside out.
  static void expect_agreement(const std::vector<Wrapping>& layers, bool on_the_tape) {
    Function tested = innermost;
    Function plain = innermost;
    std::string description = "f";
    for (const Wrapping& layer : layers) {
      tested = layer.tested(tested);
      plain = layer.plain(plain);
      description = fmt::format("{}({})", layer.name, description);
    }
    SCOPED_TRACE(description);
    const Tensor x = sin(arange(12, DType::float64) * 0.8).view({3, 2, 2}) + 0.1;
    const Tensor w = tensor({0.9, -0.4}, DType::float64);
    try {
      const Tensors expected = on_the_tape ? with_gradients(plain, x, w) : Tensors{plain(x, w)};
      const Tensors actual = on_the_tape ? with_gradients(tested, x, w) : Tensors{tested(x, w)};
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_THAT(actual[i], IsClose(expected[i])) << "result " << i;
      }
      FakeMode fakes;
      const ModeScope scope(fakes);
      const Tensor fake = tested(fakes.from_real(x), fakes.from_real(w));
      EXPECT_EQ(fake.sizes(), expected[0].sizes());
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
  }
};

TEST_P(Composition, MatchesPlainCodeInValueAndTwoDerivatives) {
  expect_agreement({GetParam()}, true);
}

TEST_P(Composition, MatchesUnderEachTransformAndMode) {
  for (const Wrapping& transform : transforms) {
    expect_agreement({GetParam(), transform}, true);
  }
}

TEST_P(Composition, MatchesUnderEachPair) {
  for (const Wrapping& inner : transforms) {
    for (const Wrapping& outer : transforms) {
      expect_agreement({GetParam(), inner, outer}, false);
    }
  }
}

TEST_P(Composition, MatchesInsideEachOperator) {
  for (const Wrapping& outer : operators) {
    expect_agreement({GetParam(), outer}, true);
    for (const Wrapping& transform : transforms) {
      expect_agreement({GetParam(), outer, transform}, false);
    }
  }
}

TEST_P(Composition, MatchesAroundEachTransform) {
  for (const Wrapping& transform : transforms) {
    const auto in_shape = [](const Function& f) {
      return [=](const Tensor& x, const Tensor& w) { return x * sin(sum(f(x, w))); };
    };
    expect_agreement({transform, {"in_shape", in_shape, in_shape}, GetParam()}, true);
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, Composition, ::testing::ValuesIn(operators),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace strata
