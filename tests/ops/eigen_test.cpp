#include <gmock/gmock.h>
#include <strata/eigen.h>
#include <strata/runtime.h>
#include <strata/testing/matchers.h>

namespace strata {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using RowMajorXf = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class Dense>
concept SharedWithATensor = requires(Dense&& dense) { from_eigen(std::forward<Dense>(dense)); };

static_assert(SharedWithATensor<Eigen::MatrixXf&> && SharedWithATensor<Eigen::Map<RowMajorXf>>);
static_assert(!SharedWithATensor<const Eigen::MatrixXf&>);
static_assert(!SharedWithATensor<Eigen::Map<const Eigen::MatrixXf>>);
static_assert(!SharedWithATensor<Eigen::Block<const Eigen::MatrixXf>>);
static_assert(!SharedWithATensor<Eigen::Transpose<const Eigen::MatrixXf>>);
static_assert(!SharedWithATensor<EigenMap<const Eigen::MatrixXf>>);

Tensor counting_matrix() { return arange(12.0).view({3, 4}); }

TEST(ToEigen, ReadsAnyStridesInEitherOrder) {
  const Tensor x = counting_matrix();
  for (const Tensor& view :
       {x, x.t(), x.slice(1, 1, 4, 2), as_strided(x, {3, 2}, {1, 1}), x.narrow(0, 0, 0)}) {
    const auto by_columns = to_eigen<const Eigen::MatrixXf>(view);
    const auto by_rows = to_eigen<const RowMajorXf>(view);
    ASSERT_EQ(by_columns.rows(), view.size(0));
    ASSERT_EQ(by_columns.cols(), view.size(1));
    EXPECT_THAT(from_eigen(Eigen::MatrixXf(by_columns)), IsClose(view));
    EXPECT_THAT(from_eigen(Eigen::MatrixXf(by_rows * by_columns.transpose())),
                IsClose(mm(view, view.t())));
  }
  EXPECT_EQ(to_eigen<const Eigen::Vector3f>(x.select(1, 1)), Eigen::Vector3f(1, 5, 9));
  EXPECT_EQ(to_eigen<const Eigen::RowVectorXf>(x.select(1, 2)), Eigen::RowVector3f(2, 6, 10));
  EXPECT_FALSE(x.storage().is_exposed());
}

TEST(ToEigen, WritesReachTheTensor) {
  const Tensor x = zeros({2, 3});
  to_eigen<Eigen::MatrixXf>(x.t())(2, 0) = 5;
  to_eigen<Eigen::ArrayXf>(x[1]) += 1;
  EXPECT_THAT(x, IsClose(tensor({{0.0, 0.0, 5.0}, {1.0, 1.0, 1.0}})));
  EXPECT_TRUE(x.storage().is_exposed());

  to_eigen<Eigen::VectorXf>(x[1]) = to_eigen<Eigen::VectorXf>(arange(3.0));
  EXPECT_THAT(x[1], IsClose(tensor({0.0, 1.0, 2.0})));
}

TEST(ToEigen, TheMapKeepsTheStorageAlive) {
  bool is_freed = false;
  {
    Tensor x = counting_matrix();
    x.storage().on_release([&] { is_freed = true; });
    const auto mapped = to_eigen<const Eigen::MatrixXf>(x);
    x = Tensor();
    EXPECT_FALSE(is_freed);
    EXPECT_EQ(mapped.sum(), 66);
  }
  EXPECT_TRUE(is_freed);
}

TEST(ToEigen, MapsHalfTypesAndIntegers) {
  using Halves = Eigen::Matrix<Eigen::half, Eigen::Dynamic, 1>;
  using Brains = Eigen::Matrix<Eigen::bfloat16, Eigen::Dynamic, 1>;
  EXPECT_EQ(static_cast<float>(to_eigen<const Halves>(tensor({1.5}, DType::float16))(0)), 1.5);
  EXPECT_EQ(static_cast<float>(to_eigen<const Brains>(tensor({2.5}, DType::bfloat16))(0)), 2.5);
  EXPECT_THAT(from_eigen(Eigen::Vector2i(3, 4)), IsClose(tensor({3, 4}, DType::int32)));
}

TEST(ToEigen, SaysWhatDoesNotFit) {
  const Tensor x = counting_matrix();
  EXPECT_THAT([&] { (void)to_eigen<const Eigen::MatrixXd>(x); },
              ThrowsMessage<TypeError>(HasSubstr("is float32, but the Eigen type holds float64")));
  EXPECT_THAT([&] { (void)to_eigen<const Eigen::VectorXf>(x); },
              ThrowsMessage<ShapeError>(HasSubstr("[3, 4], but an Eigen vector has one")));
  EXPECT_THAT([&] { (void)to_eigen<const Eigen::Matrix3f>(x); },
              ThrowsMessage<ShapeError>(HasSubstr("has size 3 along dim 1")));
  EXPECT_THAT([&] { (void)to_eigen<Eigen::MatrixXf>(as_strided(x, {3, 2}, {1, 1})); },
              ThrowsMessage<ShapeError>(HasSubstr("map it as a const type")));
  EXPECT_THAT([&] { (void)to_eigen<const Eigen::MatrixXf>(x[0].expand({2, 4})); },
              ThrowsMessage<ShapeError>(HasSubstr("is expanded")));

  const Tensor no_data(x.spec(), Storage::placeholder(48));
  EXPECT_THROW((void)to_eigen<const Eigen::MatrixXf>(no_data), DataAccessError);
}

TEST(ToEigen, RefusesAnotherDevice) {
  const Tensor x(TensorSpec({2}, DType::float32),
                 Storage::placeholder(8, Device(claim_key("far", KeyPlace::backend))));
  EXPECT_THAT([&] { (void)to_eigen<const Eigen::VectorXf>(x); },
              ThrowsMessage<DataAccessError>(HasSubstr("is on far:0")));
}

TEST(FromEigen, SharesAMatrixAndItsBlocks) {
  Eigen::MatrixXd m = Eigen::MatrixXd::Zero(3, 4);
  const Tensor whole = from_eigen(m);
  EXPECT_EQ(whole.strides(), (Dims{1, 3}));
  from_eigen(m.block(1, 1, 2, 2)).fill_(1);
  from_eigen(m.row(0)).add_(2);
  from_eigen(m.transpose())[3].add_(5);
  EXPECT_THAT(whole, IsClose(tensor({{2, 2, 2, 7}, {0, 1, 1, 5}, {0, 1, 1, 5}}, DType::float64)));
  EXPECT_EQ(m(0, 3), 7);
}

TEST(FromEigen, TakesOverAMatrixThatIsMovedIn) {
  RowMajorXf m = RowMajorXf::Constant(2, 2, 3);
  const float* const elements = m.data();
  const Tensor x = from_eigen(std::move(m));
  EXPECT_EQ(x.data<const float>(), elements);
  EXPECT_THAT(x, IsClose(full({2, 2}, 3.0)));
}

TEST(FromEigen, AMapOfATensorGivesAViewOfItsStorage) {
  const Tensor x = counting_matrix();
  const Tensor column = from_eigen(to_eigen<Eigen::VectorXf>(x.select(1, 2)));
  EXPECT_TRUE(column.shares_storage(x));
  EXPECT_THAT(column, IsClose(tensor({2.0, 6.0, 10.0})));
}

}  // namespace
}  // namespace strata
