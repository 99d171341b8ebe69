#include <strata/core/allocator.h>
#include <strata/core/tree.h>
#include <strata/testing/matchers.h>

#include <cmath>
#include <numeric>
#include <thread>

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::ThrowsMessage;
using enum DType;

Tensor make(const NestedList& values) { return values.to_tensor(); }

Tensor counting(const Shape& shape) {
  Tensor result = Tensor::allocate({shape, int32});
  const std::span<int32_t> elements = result.span<int32_t>();
  std::iota(elements.begin(), elements.end(), 0);
  return result;
}

TEST(Tensor, RefusesSizesThatOverflow) {
  const int64_t big = int64_t{1} << 32;
  const Tensor four = counting({4});
  EXPECT_THROW((void)Tensor::allocate({{big, big}, float32}), ShapeError);
  EXPECT_THROW((void)Tensor::allocate({{0, big, big}, float32}), ShapeError);
  EXPECT_THROW((void)Tensor::allocate({{int64_t{1} << 62}, float32}), ShapeError);
  EXPECT_THROW((void)four.make_view({{big, big}, {0, 0}, int32}), ShapeError);
  EXPECT_THROW((void)four.make_view({{2}, {1}, int32, INT64_MAX}), ShapeError);
  EXPECT_THROW((void)four.make_view({{2}, {1}, int32, int64_t{1} << 62}), ShapeError);
  EXPECT_THROW((void)four.make_view({{5}, {int64_t{1} << 62}, int32}), ShapeError);
  EXPECT_THROW((void)Tensor::allocate({{int64_t{1} << 60}, int8}), OutOfMemoryError);
}

TEST(Tensor, StaysWithinItsStorage) {
  const Tensor four = counting({4});
  EXPECT_THAT(four.make_view({{2}, {2}, int32, 1}), HasValues({1, 3}));
  EXPECT_EQ(four.make_view({{0}, {1}, int32, 99}).numel(), 0);
  EXPECT_THAT([&] { return four.make_view({{2}, {3}, int32, 1}); },
              ThrowsMessage<ShapeError>(AllOf(HasSubstr("needs 20 bytes"), HasSubstr("has 16"))));
  EXPECT_THROW((void)four.make_view({{2}, {-1}, int32, 1}), ShapeError);
  EXPECT_THROW((void)four.make_view({{-1}, {1}, int32}), ShapeError);
  EXPECT_THROW((void)four.make_view({{2, 2}, {1}, int32}), ShapeError);
  EXPECT_THROW(four.rebind({{5}, int32}, four.storage()), ShapeError);
  EXPECT_THAT(four, HasValues({0, 1, 2, 3}));
}

TEST(Tensor, RebindingChangesEveryHandleButNoShallowCopy) {
  const Tensor x = counting({2, 2});
  const std::vector<Tensor> others{x, x.shallow_copy()};
  x.rebind({{2, 2}, {1, 2}, int32}, x.storage());
  EXPECT_FALSE(others[0].is_contiguous());
  EXPECT_TRUE(others[1].is_contiguous());
  EXPECT_TRUE(others[1].shares_storage(x));
}

TEST(Tensor, MisuseIsAnErrorOfItsOwnKind) {
  const Tensor x = counting({2, 3});
  EXPECT_THROW((void)Tensor().dim(), ValueError);
  EXPECT_THROW((void)x.size(2), ShapeError);
  EXPECT_THROW((void)make(1).size(0), ShapeError);
  EXPECT_THROW((void)x.data<float>(), TypeError);
  EXPECT_THROW((void)(x.accessor<int32_t, 1>()), ShapeError);
  EXPECT_THROW((void)x.make_view({{3, 2}, {1, 3}, int32}).span<int32_t>(), ShapeError);
  EXPECT_THROW((void)Tensor(x.spec(), Storage::placeholder(24)).to_vector<int>(), DataAccessError);
}

TEST(Accessor, FollowsStridesAndOffset) {
  const Tensor x = counting({7});
  const auto m = x.make_view({{3, 2}, {1, 3}, int32, 1}).accessor<int32_t, 2>();
  EXPECT_EQ(m(2, 1), 6);
  m[1][0] = -1;
  EXPECT_THAT(x, HasValues({0, 1, -1, 3, 4, 5, 6}));
}

TEST(FromBlob, SharesTheMemoryAndFreesItAfterTheLastView) {
  std::array<float, 4> memory{1, 2, 3, 4};
  int frees = 0;
  Tensor view = from_blob(memory.data(), {4}, [&](void* data) {
                  EXPECT_EQ(data, memory.data());
                  ++frees;
                }).make_view({{2}, {1}, float32, 2});
  memory[3] = 9;
  EXPECT_THAT(view, HasValues({3, 9}));
  EXPECT_THROW(view.storage().grow(64), ValueError);
  EXPECT_EQ(frees, 0);
  view = Tensor();
  EXPECT_EQ(frees, 1);
}

TEST(FromBlob, LeavesTheMemoryWithTheCallerIfItFails) {
  alignas(float) std::array<char, 16> memory{};
  const Deleter never = [](void*) { ADD_FAILURE(); };
  EXPECT_THROW((void)from_blob(&memory[1], TensorSpec({2}, float32), never), ValueError);
  EXPECT_THROW((void)from_blob(memory.data(), TensorSpec({-2}, float32), never), ShapeError);
  EXPECT_THROW((void)from_blob(nullptr, TensorSpec({2}, float32), never), ValueError);
}

TEST(Storage, IsAlignedAndKeepsItsContentsAsItGrows) {
  const Tensor x = counting({3});
  for (const int64_t bytes : {13, 4096, 4097, 5 << 20}) {
    x.storage().grow(bytes);
    EXPECT_EQ(x.storage().bytes(), bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(x.raw_data()) % storage_alignment, 0);
    x.raw_data()[bytes - 1] = std::byte{1};
    EXPECT_THAT(x, HasValues({0, 1, 2}));
  }
  EXPECT_THROW((void)Storage::allocate(-1), ValueError);
}

TEST(Storage, MayBeFreedByAnotherThread) {
  const size_t before = memory_stats().bytes_in_use;
  std::vector<Tensor> made;
  std::thread([&] { made = {counting({8}), counting({1 << 14})}; }).join();
  EXPECT_THAT(made[0].make_view({{1}, {1}, int32, 7}), HasValues({7}));
  EXPECT_EQ(memory_stats().bytes_in_use, before + (1 << 16));
  made.clear();
  EXPECT_EQ(memory_stats().bytes_in_use, before);
}

TEST(Allocator, KeepsNoMoreThanItsLimit) {
  constexpr size_t limit = 300'000;
  const size_t previous = set_memory_cache_limit(limit);
  for (int64_t bytes = 5000; bytes < 1'000'000; bytes += bytes / 5) {
    const Storage storage = Storage::allocate(bytes);
    EXPECT_GE(memory_stats().bytes_in_use, bytes);
    EXPECT_LE(memory_stats().bytes_cached, limit);
  }
  EXPECT_EQ(set_memory_cache_limit(0), limit);
  EXPECT_EQ(memory_stats().bytes_cached, 0);
  set_memory_cache_limit(previous);
}

TEST(NestedList, InfersShapeAndDType) {
  EXPECT_EQ(to_string(make({{1, 2, 3}, {4, 5, 6}}).spec()), "int64[2, 3]");
  EXPECT_EQ(to_string(make({{1}, {2.5}}).spec()), "float32[2, 1]");
  EXPECT_EQ(to_string(make({true, false}).spec()), "bool[2]");
  EXPECT_EQ(to_string(make({{}, {}}).spec()), "float32[2, 0]");
  EXPECT_EQ(to_string(make(7).spec()), "int64[]");
  EXPECT_EQ(to_string(make(std::vector<std::vector<int>>{{1}, {2}}).spec()), "int64[2, 1]");
}

TEST(NestedList, KeepsAVectorOfDoublesWhole) {
  const std::vector<double> values = {0.1, 1e-60, 1e60};
  EXPECT_EQ(make(values).to_vector<double>(), values);
  EXPECT_EQ(to_string(make(std::vector{values, values}).spec()), "float64[2, 3]");
  EXPECT_EQ(to_string(make({{1, 2, 3}, values}).spec()), "float64[2, 3]");
  EXPECT_EQ(to_string(make(std::vector<std::vector<double>>()).spec()), "float64[0]");
  EXPECT_EQ(to_string(make(std::vector<float>{1}).spec()), "float32[1]");
}

TEST(NestedList, RefusesRaggedListsAndNumbersThatDoNotFit) {
  EXPECT_THAT([] { return make({{1, 2}, {3}}); },
              ThrowsMessage<ShapeError>(HasSubstr("item [1] is a list of 1")));
  EXPECT_THROW((void)make({1, {2, 3}}), ShapeError);
  EXPECT_THROW((void)NestedList({1, 300}).to_tensor(uint8), ValueError);
}

TEST(Printing, AlignsRowsInOneNotation) {
  EXPECT_EQ(to_string(make({{1, -20}, {3, 4}})),
            "tensor([[  1, -20],\n"
            "        [  3,   4]], int64[2, 2])");
  EXPECT_EQ(to_string(make({1.0, 2.0})), "tensor([1., 2.], float32[2])");
  EXPECT_EQ(to_string(make({0.5, NAN, -INFINITY})), "tensor([0.5000,    nan,   -inf], float32[3])");
  EXPECT_EQ(to_string(make({1e-6, 1.0})), "tensor([1.0000e-06, 1.0000e+00], float32[2])");
  EXPECT_EQ(to_string(make(true)), "tensor(True, bool[])");
}

TEST(Printing, TakesAPrecisionAsTheNumberOfDigits) {
  const Tensor x = make(std::vector{1.23456789012345, -20.0});
  EXPECT_EQ(fmt::format("{:.10}", x), "tensor([  1.2345678901, -20.0000000000], float64[2])");
  EXPECT_EQ(fmt::format("{:.1e}", x), "tensor([ 1.2e+00, -2.0e+01], float64[2])");
  EXPECT_EQ(fmt::format("{:7.2f}", x), "tensor([   1.23,  -20.00], float64[2])");
  EXPECT_EQ(fmt::format("{:.1}", make({1e-9})), "tensor([1.0e-09], float32[1])");
  EXPECT_EQ(fmt::format("{:.1}", make({123})), "tensor([123], int64[1])");
  EXPECT_EQ(fmt::format("{:.>21}", make(1)), "...tensor(1, int64[])");
  EXPECT_EQ(fmt::format("{:.3} {:.1}", Scalar(1.23456e-10), Scalar(123)), "1.23e-10 123");
  EXPECT_THROW((void)fmt::format(fmt::runtime("{:.{}}"), x, 3), fmt::format_error);
}

TEST(Printing, AbridgesAndNeedsNoData) {
  EXPECT_EQ(to_string(counting({2000})),
            "tensor([   0,    1,    2, ..., 1997, 1998, 1999], int32[2000])");
  EXPECT_EQ(to_string(counting({2, 0})), "tensor([], int32[2, 0])");
  EXPECT_EQ(to_string(Tensor({{2}, int8}, Storage::placeholder(2))), "tensor(..., int8[2])");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
}

TEST(Closeness, NamesTheWorstElement) {
  EXPECT_EQ(describe_difference(make({NAN, 1.0}), make({NAN, 1.000001})), std::nullopt);
  EXPECT_THAT(describe_difference(make({{1.0, 2.0}, {9.0, 4.0}}), make({{1.0, 2.5}, {3.0, 4.0}})),
              Optional(HasSubstr("2 of 4 elements differ; the worst, at [1, 0]")));
  EXPECT_TRUE(describe_difference(make(INT64_MAX), make(INT64_MAX - 1)));
}

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  double scale = 1;
  static constexpr std::tuple tree_fields{
      Field{"weight", &Layer::weight}, Field{"bias", &Layer::bias}, Field{"scale", &Layer::scale}};
};
using Model = std::pair<std::vector<Layer>, std::map<std::string, Tensor>>;

Model model() { return {{{make(1), std::nullopt, 0.5}}, {{"b", make(3)}, {"a", make(2)}}}; }

TEST(Tree, ListsLeavesAndPathsInOneOrder) {
  EXPECT_THAT(tree_leaves(model()), ElementsAre(HasValues(1), HasValues(2), HasValues(3)));
  EXPECT_THAT(tree_structure(model()).paths(),
              ElementsAre("[0][0].weight", "[1]['a']", "[1]['b']"));
  EXPECT_EQ(to_string(tree_structure(model())),
            "([{.weight = Tensor, .bias = None, .scale = constant}], {'a': Tensor, 'b': Tensor})");
}

TEST(Tree, MappingKeepsWhatIsNoTensorAndNeedsOneStructure) {
  const auto second = [](const Tensor&, const Tensor& other) { return other; };
  Model other = tree_unflatten(model(), std::vector{make(4), make(5), make(6)});
  const Model mapped = tree_map(second, model(), other);
  EXPECT_THAT(mapped.second.at("b"), HasValues(6));
  EXPECT_EQ(mapped.first[0].scale, 0.5);
  other.first[0].bias = make(0);
  EXPECT_THROW((void)tree_map(second, model(), other), ValueError);
  EXPECT_THROW((void)tree_unflatten(model(), std::vector{make(4)}), ValueError);
}

}  // namespace
}  // namespace strata
