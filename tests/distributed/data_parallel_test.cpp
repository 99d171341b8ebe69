#include <strata/distributed/collectives.h>
#include <strata/distributed/data_parallel.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/losses.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>
#include <strata/nn/checkpoint.h>
#include <strata/nn/linear.h>
#include <strata/nn/normalization.h>
#include <strata/nn/optimizers.h>
#include <strata/testing/matchers.h>

#include "in_world.h"

namespace strata::distributed {
namespace {

using Training = InWorld;

/// Has tied, frozen and unused parameters, in two dtypes.
struct Assorted : nn::Module<Assorted> {
  Assorted() {
    second.weight = first.weight;
    first.bias.requires_grad_(false);
    last.to(DType::float64);
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    return last(tanh(second(tanh(first(x)))).to(DType::float64));
  }

  nn::Linear& first = add_module("first", nn::Linear(6, 6));
  nn::Linear& last = add_module("last", nn::Linear(6, 2));
  nn::Linear& second = add_module("second", nn::Linear(6, 6));
  Tensor& spare = add_parameter("spare", randn({3}));
};

TEST_F(Training, MatchesOneProcessOnTheWholeBatch) {
  for (const int64_t bucket_bytes : {1, 160, 1 << 20}) {
    manual_seed(0);
    Assorted alone;
    manual_seed(rank);
    Assorted model;
    const DataParallel parallel(model, {.bucket_bytes = bucket_bytes});
    nn::AdamW alone_optimizer(alone.parameters(), {.lr = 0.01});
    nn::AdamW optimizer(model.parameters(), {.lr = 0.01});

    manual_seed(100);
    for (int step = 0; step < 10; ++step) {
      alone_optimizer.zero_grad();
      optimizer.zero_grad();
      for (int part = 0; part < 2; ++part) {
        const Tensor x = randn({size, 4, 6});
        const Tensor y = randn({size, 4, 2}, DType::float64);
        mse_loss(alone(x.flatten(0, 1)), y.flatten(0, 1)).backward();
        mse_loss(model(x[rank]), y[rank]).backward();
        if (part == 1 || step % 2 == 0) {  // Averaging between the parts changes nothing.
          parallel.average_gradients();
        }
      }
      alone_optimizer.step();
      optimizer.step();
    }
    for (const auto& [path, parameter] : model.named_parameters()) {
      EXPECT_THAT(parameter, IsClose(alone.parameter(path), Tolerance{0, 1e-6})) << path;
      EXPECT_THAT(parameter, IsClose(broadcast(parameter), Tolerance{0, 0})) << path;
    }
    EXPECT_FALSE(model.spare.grad().defined());
    EXPECT_FALSE(model.first.bias.grad().defined());
  }
}

TEST_F(Training, CountsAMissingGradientAsZeros) {
  Assorted model;
  const DataParallel parallel(model);
  if (rank == size - 1) {
    (model.spare * 6).sum().backward();
  }
  parallel.average_gradients();
  EXPECT_THAT(model.spare.grad(), IsClose(full({3}, 6.0) / size));
  EXPECT_FALSE(model.last.weight.grad().defined());
}

TEST_F(Training, CopiesBuffersAtTheStartAndOnRequest) {
  nn::BatchNorm1d model(2);
  const Tensor& repeated = model.add_buffer("repeated", tensor({rank}).expand({3}));
  const Tensor& flag = model.add_buffer("flag", tensor(rank == 0), {.is_persistent = false});
  model.add_buffer("empty", ones({0, 2}));
  const DataParallel parallel(model);
  EXPECT_THAT(repeated, HasValues({0, 0, 0}));
  EXPECT_TRUE(flag.item<bool>());

  model(ones({4, 2}) * (rank + 1)).sum().backward();
  parallel.average_gradients();
  EXPECT_THAT(model.running_mean, IsClose(full({2}, 0.1) * (rank + 1)));
  parallel.broadcast_buffers();
  EXPECT_THAT(model.running_mean, HasValues({0.1, 0.1}));
}

/// How many ranks have the same `x` as this one, itself included.
int64_t ranks_alike(const Tensor& x) { return sum(all(all_gather(x) == x, 1)).item<int64_t>(); }

TEST_F(Training, RanksShareEveryDrawButTheirDropoutMasks) {
  const Tensor x = ones({200});
  EXPECT_EQ(ranks_alike(dropout(x, 0.5)), 1);
  EXPECT_EQ(ranks_alike(randperm(200)), size);
  manual_seed(7);
  EXPECT_EQ(ranks_alike(dropout(x, 0.5)), 1);
  EXPECT_EQ(ranks_alike(randn({200})), size);
  EXPECT_EQ(ranks_alike(bernoulli(x, 0.5, default_generator())), size);
}

TEST_F(Training, EachRankResumesItsOwnMasksFromOneCheckpoint) {
  const Tensor x = ones({200});
  const nn::Checkpoint checkpoint{{"random", default_generator()}};
  (void)dropout(x, 0.5);
  TensorMap of_rank_0 = checkpoint.state_dict();
  for (auto& [key, value] : of_rank_0) {
    value = broadcast(value, 0);
  }
  const Tensor uninterrupted = dropout(x, 0.5);
  manual_seed(99);
  checkpoint.load_state_dict(of_rank_0);
  EXPECT_THAT(dropout(x, 0.5), IsClose(uninterrupted));
  EXPECT_EQ(ranks_alike(uninterrupted), 1);
}

TEST(Masks, AreTheSameOnAllRanksIfAskedFor) {
  manual_seed(0);
  const World world({.timeout_seconds = 60, .same_dropout_masks = true});
  EXPECT_EQ(ranks_alike(dropout(ones({200}), 0.5)), world.size());
}

TEST_F(Training, TakesAnEmptyModelButNoEmptyBuckets) {
  nn::AnyModule model;
  EXPECT_NO_THROW(DataParallel(model).average_gradients());
  EXPECT_THAT([&] { return DataParallel(model, {.bucket_bytes = 0}); },
              Fails<ValueError>("'bucket_bytes' is 0"));
}

}  // namespace
}  // namespace strata::distributed
