#include <strata/kernels/factories.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/reductions.h>
#include <strata/nn/init.h>

#include <cmath>

#include "support.h"

namespace strata::nn::init {
namespace {

Tensor weight() { return empty({200, 25, 2}).requires_grad_(); }
double variance(const Tensor& x) { return var(x).item<double>(); }

TEST(Init, ScalesByTheFans) {
  manual_seed(1);
  EXPECT_EQ(fans(weight()).in, 50);
  EXPECT_EQ(fans(weight()).out, 400);
  EXPECT_NEAR(variance(xavier_uniform_(weight(), 3)) / (18.0 / 450), 1, 0.05);
  EXPECT_NEAR(variance(xavier_normal_(weight())) / (2.0 / 450), 1, 0.05);
  EXPECT_NEAR(variance(kaiming_uniform_(weight(), {.a = 1})) / (1.0 / 50), 1, 0.05);
  EXPECT_NEAR(variance(kaiming_normal_(weight(), {.mode = FanMode::fan_out})) / (2.0 / 400), 1,
              0.05);
  EXPECT_THAT(constant_(empty({2}).requires_grad_(), 3), HasValues({3, 3}));
  EXPECT_THAT([] { xavier_normal_(empty({3})); }, Fails<ShapeError>("[3]", "2 dimensions"));
}

TEST(Init, TruncatesANormalDistributionAnywhere) {
  manual_seed(1);
  const Tensor central = trunc_normal_(weight());
  EXPECT_NEAR(variance(central), 0.7737, 0.03);
  EXPECT_LE(max(central).item<double>(), 2);
  // Ten deviations out, where the mean is 10.098.
  const Tensor tail = trunc_normal_(weight(), 1, 2, 21, INFINITY);
  EXPECT_GE(min(tail).item<double>(), 21);
  EXPECT_NEAR(tail.mean().item<double>(), 21.196, 0.01);
  EXPECT_THAT([] { trunc_normal_(weight(), 0, 1, 2, 1); }, Fails<ValueError>("'b' is 1"));
}

TEST(Init, MakesOrthonormalRowsOrColumns) {
  const Tensor wide = orthogonal_(empty({3, 2, 4}), 2).flatten(1);
  EXPECT_THAT(mm(wide, wide.t()), IsClose(eye(3).mul_(4)));
  const Tensor tall = orthogonal_(empty({9, 4}).requires_grad_());
  EXPECT_THAT(mm(tall.t(), tall), IsClose(eye(4)));
}

}  // namespace
}  // namespace strata::nn::init
