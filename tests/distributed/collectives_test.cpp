#include <strata/autograd/autograd.h>
#include <strata/autograd/transforms.h>
#include <strata/distributed/collectives.h>
#include <strata/graph/passes.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>
#include <strata/modes/fake.h>
#include <strata/modes/trace.h>
#include <strata/plan/plan.h>
#include <strata/testing/matchers.h>

#include <cmath>

#include "in_world.h"

// Every rank makes the whole of a tensor with a row for each, so it can tell what to expect.
namespace strata::distributed {
namespace {

using Collectives = InWorld;
using Function = std::function<Tensor(const Tensor&)>;

constexpr Tolerance exactly{0, 0};

struct Case {
  std::string name;
  Function collective;
  /// From all the ranks' tensors to all of their results, in one process.
  Function reference;
};

/// For tensors that themselves have a row for each rank.
std::vector<Case> all_cases(int64_t size) {
  const auto for_all = [](const Function& f) {
    return [f](const Tensor& rows) { return f(rows).expand(rows.sym_sizes()); };
  };
  const auto reduction = [&](const char* name, ReduceOp op, const Function& f) {
    return Case{name, [op](const Tensor& x) { return all_reduce(x, op); }, for_all(f)};
  };
  return {reduction("sum", ReduceOp::sum, [](const Tensor& rows) { return sum(rows, 0); }),
          reduction("mean", ReduceOp::mean, [](const Tensor& rows) { return mean(rows, 0); }),
          reduction("product", ReduceOp::product, [](const Tensor& rows) { return prod(rows, 0); }),
          reduction("min", ReduceOp::min, [](const Tensor& rows) { return amin(rows, 0); }),
          reduction("max", ReduceOp::max, [](const Tensor& rows) { return amax(rows, 0); }),
          {"all_gather", all_gather,
           [size](const Tensor& rows) { return rows.expand({size, -1, -1, -1}); }},
          {"reduce_scatter", reduce_scatter, [](const Tensor& rows) { return sum(rows, 0); }},
          {"broadcast", [size](const Tensor& x) { return broadcast(x, size - 1); },
           for_all([size](const Tensor& rows) { return rows[size - 1]; })}};
}

TEST_F(Collectives, WorkOnEveryDtypeAndLayout) {
  const Tensor wide = (rand({size, size, 14}) * 200).to(DType::int64) * (rand({size, 1, 14}) > 0.3);
  for (const DType dtype : all_dtypes) {
    const Tensor all = wide.to(dtype);
    for (const Tensor& rows : {all, all.slice(2, 1, 14, 2), all.slice(2, 0, 0),
                               all.slice(2, 3, 4).expand({-1, -1, 5})}) {
      for (const Case& each : all_cases(size)) {
        if (is_complex(dtype) && (each.name == "min" || each.name == "max")) {
          EXPECT_THROW((void)each.collective(rows[rank]), TypeError);
        } else if (each.name != "mean" || is_inexact(dtype)) {
          EXPECT_THAT(each.collective(rows[rank]), IsClose(each.reference(rows)[rank].to(dtype)))
              << each.name;
        }
      }
    }
  }
}

TEST_F(Collectives, KeepBothPartsOfComplexNumbersAndConjugateGradients) {
  const Tensor values = randn({size, size, 4}, DType::complex128);
  const auto gradient = [](const Function& f, const Tensor& at, const Tensor& weights) {
    const Tensor x = at.clone().requires_grad_();
    return gradients(f(x), {x}, weights)[0];
  };
  for (const Case& each : all_cases(size)) {
    if (each.name != "min" && each.name != "max") {
      const Tensor expected = each.reference(values);
      const Tensor weights = randn(expected.sym_sizes(), DType::complex128);
      EXPECT_THAT(each.collective(values[rank]), IsClose(expected[rank])) << each.name;
      EXPECT_THAT(gradient(each.collective, values[rank], weights[rank]),
                  IsClose(gradient(each.reference, values, weights)[rank]))
          << each.name;
    }
  }
}

TEST_F(Collectives, TakeScalars) {
  EXPECT_THAT(all_reduce(tensor(rank + 1)), HasValues(size * (size + 1) / 2));
  EXPECT_THAT(all_gather(tensor(rank)), IsClose(arange(size)));
  EXPECT_THAT(reduce_scatter(arange(size)), HasValues(rank * size));
  EXPECT_THAT(broadcast(tensor(rank + 7)), HasValues(7));
}

TEST_F(Collectives, SpreadANanAndAverageHalvesWithoutOverflow) {
  for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
    const Tensor x = where(arange(size) == rank, NAN, 1.0);
    EXPECT_TRUE(all(isnan(all_reduce(x, op))).item<bool>());
  }
  const Tensor large = full({2}, 60000, DType::float16);
  EXPECT_THAT(all_reduce(large, ReduceOp::mean), IsClose(large, exactly));
}

TEST_F(Collectives, MoveALargeTensorInPieces) {
  const int64_t count = (1 << 21) + 5;  // A little over one piece.
  const Tensor x = arange(size * count).view({size, count});
  const Tensor own = x[rank];
  EXPECT_TRUE(all(all_gather(own) == x).item<bool>());
  EXPECT_TRUE(all(reduce_scatter(x) == own * size).item<bool>());
  EXPECT_TRUE(all(broadcast(own, size - 1) == x[size - 1]).item<bool>());
}

TEST_F(Collectives, HaveTheDerivativesOfTheSumOfAllLosses) {
  const Tensor values = randn({size, size, 4}, DType::float64);
  values.select(2, 0).fill_(2);  // A tie.
  values[0].select(1, 1).zero_();
  const Tensor tangents = randn(values.sym_sizes(), DType::float64);
  const auto derivatives = [](const Function& f, const Tensor& at, const Tensor& weights,
                              const Tensor& tangent) {
    const Tensor x = at.clone().requires_grad_();
    const Tensor first = gradients(sum(sin(f(x)) * weights), {x}, {}, {.create_graph = true})[0];
    return std::array{first, gradients(sum(first * tangent), {x})[0], jvp(f, at, tangent).second};
  };
  for (const Case& each : all_cases(size)) {
    const Tensor weights = randn(each.reference(values).sym_sizes(), DType::float64);
    const auto expected = derivatives(each.reference, values, weights, tangents);
    const auto found = derivatives(each.collective, values[rank], weights[rank], tangents[rank]);
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_THAT(found[i], IsClose(expected[i][rank])) << each.name << ", derivative " << i;
    }
  }
}

TEST_F(Collectives, PassOpcheck) {
  OpcheckOptions options{.needs_rules = true};
  if (size > 1) {  // Finite differences would move every rank's tensor at once.
    std::erase(options.checks, Check::gradient);
    std::erase(options.checks, Check::second_gradient);
  }
  const Tensor x = rand({size, size, 3})[rank] + 1;
  for (const char* op : {"sum", "mean", "product", "min", "max"}) {
    EXPECT_THAT(opcheck("distributed::all_reduce", Sample{x, op}, options), Passes()) << op;
  }
  EXPECT_THAT(opcheck("distributed::all_gather", Sample{x}, options), Passes());
  EXPECT_THAT(opcheck("distributed::reduce_scatter", Sample{x}, options), Passes());
  EXPECT_THAT(opcheck("distributed::broadcast", Sample{x, size - 1}, options), Passes());
}

TEST_F(Collectives, DoNotCommunicateOnFakesOrInATrace) {
  const auto f = [](const Tensor& x) { return all_gather(all_reduce(x)); };
  if (rank == 0) {
    (void)trace(f, ones({2}));
    FakeMode fake;
    const ModeScope scope(fake);
    EXPECT_EQ(f(ones({4, 5})).sizes(), Dims({size, 4, 5}));
  }
  const auto graph = trace({.symbolic = true}, f, ones({2}));
  EXPECT_THAT(graph(ones({5})), IsClose(ones({size, 5}) * size));
}

TEST_F(Collectives, AreNeverDroppedMergedOrFolded) {
  // Only rank 0 uses every result, and only there are two calls equal.
  const Tensor constant = ones({2});
  const auto f = [&](const Tensor& x) {
    const Tensor first = all_reduce(x);
    const Tensor second = all_reduce(rank == 0 ? x : x * 2);
    const Tensor third = broadcast(constant);
    return rank == 0 ? first + second + third : first + 0;
  };
  const Tensor expected = f(ones({2}));
  auto graph = trace(f, ones({2}));
  EXPECT_EQ(eliminate_common_subexpressions(graph), 0);
  EXPECT_EQ(eliminate_dead_code(graph), 0);
  use_plans(graph);
  const CleanStateScope without_modes;  // Under one, the graph would be interpreted.
  const NoGradScope no_grad;
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(graph(ones({2})), IsClose(expected));
  }
  std::vector<std::string> steps = plan_report(graph).steps;
  std::erase_if(steps, [](const std::string& step) {
    return !step.ends_with("all_reduce") && !step.ends_with("broadcast");
  });
  EXPECT_THAT(steps, ::testing::ElementsAre("all_reduce", "all_reduce", "broadcast"));
}

TEST_F(Collectives, RejectBadArguments) {
  EXPECT_THAT([] { return all_reduce(arange(2), ReduceOp::mean); },
              Fails<TypeError>("all_reduce: argument 'x' is int64"));
  EXPECT_THAT([] { return get_op("distributed::all_reduce").call({ones({2}), "median"}); },
              Fails<ValueError>("argument 'op' is 'median'"));
  EXPECT_THAT([] { return broadcast(ones({2}), -1); }, Fails<ValueError>("'root' is -1"));
  EXPECT_THAT([&] { return broadcast(ones({2}), size); }, Fails<ValueError>("must be a rank"));
  EXPECT_THAT([] { return reduce_scatter(ones({7})); }, Fails<ShapeError>("a row for each rank"));
  EXPECT_THAT([] { return World(); }, Fails<ValueError>("another one is alive"));
  EXPECT_THAT(all_reduce(ones({})), HasValues(size));
}

TEST(World, IsNeededByCollectivesAndChecksItsOptions) {
  EXPECT_THAT([] { return all_reduce(ones({2})); }, Fails<CommunicationError>("there is no world"));
  EXPECT_THAT([] { return World({.timeout_seconds = NAN}); }, Fails<ValueError>("is nan"));
}

}  // namespace
}  // namespace strata::distributed
