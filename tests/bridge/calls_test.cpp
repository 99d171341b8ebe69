#include "extensions.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::StrEq;
using ::testing::ThrowsMessage;

using Calls = WithKinds;

TEST_F(Calls, SchemasAndTagsAreKept) {
  EXPECT_EQ(to_string(get_op("kinds::twice.out").schema()),
            "kinds::twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)");
  EXPECT_TRUE(get_op("kinds::accumulate").schema().arguments[0].is_written());
  EXPECT_EQ(get_op("kinds::inferred").schema().arguments.size(), 3);
  EXPECT_TRUE(get_op("kinds::noise").has_tag(Tag::random));
  EXPECT_TRUE(get_op("kinds::keep").has_tag(Tag::effectful));
  EXPECT_EQ(get_op("kinds::tagged").tags(),
            (std::vector{Tag::data_dependent, Tag::nondeterministic}));
}

TEST_F(Calls, WhatCannotCrossIsListedWithTheReason) {
  using LeftOut = TorchExtension::LeftOut;
  EXPECT_EQ(kinds.left_out().size(), 2);
  EXPECT_THAT(kinds.left_out(), Contains(AllOf(Field(&LeftOut::name, "kinds::takes_dict"),
                                               Field(&LeftOut::reason, HasSubstr("Dict")))));
  EXPECT_THAT(kinds.left_out(), Contains(Field(&LeftOut::reason, "it has no kernel for CPU")));
  EXPECT_THAT([&] { return result_of("kinds::complex32_result", {x}); },
              ThrowsMessage<TypeError>(HasSubstr("ComplexHalf")));
}

TEST_F(Calls, ComplexNumbersCrossWithNothingPending) {
  using Complex = std::complex<double>;
  const Tensor z = tensor({Complex(1, 2), Complex(3, -1)});
  const Scalar unit = Complex(0, 1);
  EXPECT_THAT(result_of("kinds::lazy_conjugate", {z, unit}),
              HasValues({Complex(-2, -1), Complex(1, -3)}));
  EXPECT_THAT(result_of("kinds::lazy_imag", {z}), HasValues({-2, 1}));
  EXPECT_EQ(get_op("kinds::same_number").call({z, unit})[0].as<Scalar>().to<Complex>(),
            Complex(0, 1));
}

TEST_F(Calls, ATensorKeepsItsAddressAndLayout) {
  const Tensor view = x.t().slice(0, 1);
  const Values seen = get_op("kinds::describe").call({view});
  EXPECT_EQ(seen[0].as<Dims>(), (Dims{2, 2}));
  EXPECT_EQ(seen[1].as<Dims>(), (Dims{1, 3}));
  EXPECT_EQ(seen[2].as<int64_t>(), 1);
  EXPECT_EQ(seen[3].as<int64_t>(), reinterpret_cast<int64_t>(view.data<const float>()));
  EXPECT_FALSE(x.storage().is_exposed());
  EXPECT_TRUE(get_op("kinds::are_aliases").call({x[0], x[1]})[0].as<bool>());
}

TEST_F(Calls, EveryDtypeCrossesBothWays) {
  for (const DType dtype : all_dtypes) {
    const Tensor typed = (x - 1).to(dtype);
    EXPECT_THAT(result_of("kinds::raw_copy", {typed}), IsClose(typed));
  }
  EXPECT_EQ(get_op("kinds::describe").call({x.to(DType::bfloat16)})[4].as<std::string>(),
            "BFloat16");
  EXPECT_EQ(result_of("kinds::cube", {zeros({0, 3})}).sizes(), (Dims{0, 3}));
}

TEST_F(Calls, ANumberPromotesAsANumber) {
  EXPECT_THAT(result_of("kinds::inferred", {tensor(1.0, DType::float16), 2.5, 2.0}),
              IsClose(tensor(6.0, DType::float16)));
}

TEST_F(Calls, OtherValuesCrossBothWays) {
  const Values results = get_op("kinds::echo")
                             .call({2.5, true, std::vector{0.5, 1.5}, std::vector{true, false},
                                    DType::int16, Device(), MemoryFormat::channels_last});
  const Values expected = {
      2.5,          true,      std::vector{0.5, 1.5},       std::vector{true, false},
      DType::int16, Device(),  MemoryFormat::channels_last, "a, b",
      Value(),      Dims{3, 3}};
  ASSERT_EQ(results.size(), expected.size());
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(to_string(results[i]), to_string(expected[i]));
  }
}

TEST_F(Calls, ListsOfOtherValuesCrossBothWays) {
  const Values args = {std::vector<std::string>{"a", "b"}, std::vector<Scalar>{1, 2.5, true},
                       std::vector<Dims>{{1, 2}, {}}, 0.25};
  const Values results = get_op("kinds::echo_lists").call(args);
  ASSERT_EQ(results.size(), args.size());
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(to_string(results[i]), to_string(i == 1 ? Value(true) : args[i]));
  }
}

TEST_F(Calls, ListsAndAbsentTensorsCross) {
  const Values results =
      get_op("kinds::add_all").call({std::vector{x, x[0]}, {}, std::vector{Tensor(), x}});
  EXPECT_THAT(results[0].tensors()[0], IsClose(x * 2));
  EXPECT_THAT(results[0].tensors()[1], HasValues({2, 4, 6}));
}

TEST_F(Calls, AWriteLandsInTheArgument) {
  const uint64_t version = x.storage().version();
  const Tensor row = x[1];
  EXPECT_TRUE(result_of("kinds::scale_", {row, 10.0}).is_same(row));
  EXPECT_THAT(x, HasValues({{1, 2, 3}, {40, 50, 60}}));
  EXPECT_GT(x.storage().version(), version);
}

TEST_F(Calls, AnOutArgumentIsResized) {
  for (const Tensor& out : {empty({0}), empty({1}), empty({100})}) {
    const Storage storage = out.storage();
    EXPECT_TRUE(result_of("kinds::twice.out", {x, out}).is_same(out));
    EXPECT_THAT(out, IsClose(x * 2));
    EXPECT_EQ(out.storage(), storage);
  }
}

TEST_F(Calls, AViewComesBackAsAViewWhateverTheSchemaSays) {
  for (const char* const op : {"kinds::last_row", "kinds::secret_view"}) {
    EXPECT_TRUE(result_of(op, {x}).shares_storage(x));
    EXPECT_THAT(result_of(op, {x}), HasValues({4, 5, 6}));
  }
  EXPECT_TRUE(result_of("kinds::secret_blob", {x}).shares_storage(x));
  EXPECT_THAT(result_of("kinds::secret_blob", {x}), HasValues({2, 3}));
}

TEST_F(Calls, AResultIsInAStorageOfStratasOwn) {
  const Tensor y = result_of("kinds::cube", {x});
  EXPECT_FALSE(y.storage().is_exposed());
  EXPECT_EQ(y.storage().bytes(), 24);
  EXPECT_THAT(result_of("kinds::own_memory", {}), HasValues({2, 3}));
}

TEST_F(Calls, AnArgumentThatTheKernelKeepsIsExposed) {
  get_op("kinds::keep").call({x});
  EXPECT_TRUE(x.storage().is_exposed());
  EXPECT_THROW(x.storage().grow(1 << 20), ValueError);
  get_op("kinds::clear_kept").call({});
  EXPECT_THAT(x, IsClose(zeros({2, 3})));
}

TEST_F(Calls, AFailedCheckGivesItsPlainMessage) {
  EXPECT_THAT([&] { return result_of("kinds::refuses", {x}); },
              ThrowsMessage<TorchError>(StrEq("kinds::refuses: x must have rank 7")));
  EXPECT_FALSE(x.storage().is_exposed());
}

TEST_F(Calls, DrawsFollowStratasGenerators) {
  manual_seed(3);
  const Tensor first = result_of("kinds::noise", {x});
  EXPECT_FALSE(equal(result_of("kinds::noise", {x}), first));
  manual_seed(3);
  EXPECT_TRUE(equal(result_of("kinds::noise", {x}), first));

  const auto from = [&](uint64_t seed) {
    return result_of("kinds::noise_from", {x, Generator(seed)});
  };
  EXPECT_TRUE(equal(from(1), from(1)));
  EXPECT_FALSE(equal(from(1), from(2)));
}

TEST(Loading, OperatorsGoWithTheirExtensionAndCanComeBack) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_FALSE(find_op("norms::rms_norm"));
    const TorchExtension norms(extension_path("norms"));
    EXPECT_EQ(norms.ops(), std::vector{get_op("norms::rms_norm")});
    EXPECT_THAT([] { return TorchExtension(extension_path("norms")); },
                ThrowsMessage<PluginError>(HasSubstr("another TorchExtension holds")));
  }
}

TEST(Loading, TakesAPythonModuleOnTheStableAbi) {
  const TorchExtension stable(extension_path("stable"));
  EXPECT_THAT(result_of("stable::negate", {tensor({1.0, -2.0}, DType::float32)}),
              HasValues({-1, 2}));
  EXPECT_THAT(opcheck("stable::negate", randn({3, 5})), FailsAt(Check::layout));
}

TEST(Loading, SaysWhatIsWrongWithAFile) {
  EXPECT_THAT([] { return TorchExtension(extension_path("missing")); },
              ThrowsMessage<PluginError>(HasSubstr("there is no such file")));
  EXPECT_THAT([] { return TorchExtension(extension_path("other_onednn")); },
              ThrowsMessage<PluginError>(HasSubstr("defined no operator")));
  EXPECT_THAT([] { return TorchExtension::from_namespace("nowhere"); },
              ThrowsMessage<PluginError>(HasSubstr("libtorch has no operator in it")));
}

// This runs in a process that has the extension from its start.
TEST(Linked, ANamespaceIsTakenByName) {
  EXPECT_THAT([] { return TorchExtension(extension_path("norms")); },
              ThrowsMessage<PluginError>(HasSubstr("from_namespace")));
  const TorchExtension norms = TorchExtension::from_namespace("norms");
  const Tensor x = randn({5, 16});
  const Tensor weight = randn({16});
  EXPECT_THAT(result_of("norms::rms_norm", {x, weight, 1e-6}),
              IsClose(rms_norm(x, {16}, weight, 1e-6)));
}

}  // namespace
}  // namespace strata
