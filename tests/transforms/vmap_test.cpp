#include <strata/runtime.h>

#include <set>

#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

Tensor grid() { return tensor({{1.0, 2.0}, {3.0, 4.0}}); }
Tensor times(const Tensor& a, const Tensor& b) { return a * b; }
Tensor total(const Tensor& x) { return x.sum(); }

TEST(Vmap, MapsTreesOverChosenDimsAndCallsEachOperatorOnce) {
  const auto f = [](const std::pair<Tensor, Tensor>& pair, const Tensor& shared, double scale) {
    return std::tuple((pair.first + pair.second) * scale, shared);
  };
  CallNames calls;
  const Tensor x = grid();
  const ModeScope scope(calls);
  EXPECT_THAT(
      vmap(f, {.in_dims = {{0, -1}, none, none}, .out_dims = {1, none}})(std::pair(x, x), x, 10.0),
      FieldsAre(HasValues({{20, 50}, {50, 80}}), IsClose(x)));
  EXPECT_THAT(calls.names, ::testing::Contains("aten::add").Times(1));
}

TEST(Vmap, NestsWithoutConfusingEqualBatchSizes) {
  const auto outer_product = vmap(vmap(times, {.in_dims = {none, 0}}), {.in_dims = {0, none}});
  EXPECT_THAT(outer_product(tensor({1.0, 2.0}), tensor({10.0, 100.0})),
              HasValues({{10, 100}, {20, 200}}));
}

TEST(Vmap, TakesScalarExamplesConstantResultsAndBatchesOfOneAndZero) {
  const auto along = [](const Tensor& x) { return x.sum(0); };
  const Tensor three = tensor({4.0, 5.0, 6.0});
  EXPECT_THAT(vmap(total)(tensor({4.0})), HasValues({4}));
  EXPECT_THAT(vmap(along)(tensor({4.0})), HasValues({4}));
  EXPECT_THAT(vmap(along)(three), IsClose(three));
  EXPECT_THAT(vmap([](const Tensor& x) { return repeat(x, {2}); })(three),
              HasValues({{4, 4}, {5, 5}, {6, 6}}));
  EXPECT_THAT(vmap([](const Tensor&) { return tensor(7.0); })(three), HasValues({7, 7, 7}));
  EXPECT_EQ(vmap(along)(ones({0, 2, 3})).sizes(), (Dims{0, 3}));
}

TEST(Vmap, LoopsOverAnOperatorWithoutARuleAndLogsThatOnce) {
  Library lib("vmap_test");
  const auto spec = [](const TensorSpec& a, const TensorSpec& b) {
    return TensorSpec({a.shape[0] + b.shape[0], a.shape[1] + b.shape[1]}, a.dtype);
  };
  const auto block_diag =
      lib.define<Tensor(const Tensor&, const Tensor&)>("block_diag(Tensor a, Tensor b) -> Tensor")
          .shape(spec)
          .kernel(Key::cpu, [](const Tensor& a, const Tensor& b, Tensor& out) {
            out.zero_().slice(0, 0, a.size(0)).slice(1, 0, a.size(1)).copy_(a);
            out.slice(0, a.size(0)).slice(1, a.size(1)).copy_(b);
          });
  std::vector<std::string> warnings;
  set_log_sink([&](LogLevel, std::string_view message) { warnings.emplace_back(message); });
  set_log_level(LogLevel::warn);
  EXPECT_THAT(vmap(block_diag, {.in_dims = {2, none}})(tensor({{{1.0, 2.0}}}), ones({1, 1})),
              HasValues({{{1, 0}, {0, 1}}, {{2, 0}, {0, 1}}}));
  EXPECT_EQ(vmap(block_diag)(ones({0, 2, 2}), ones({0, 1, 3})).sizes(), (Dims{0, 3, 5}));
  set_log_level(LogLevel::off);
  set_log_sink({});
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("vmap_test::block_diag has no batch rule")));

  block_diag.batch(
      [](const BatchCall& call) { return BatchResult{{ones({call.batch_size + 1})}}; });
  EXPECT_THAT([&] { return vmap(block_diag)(ones({2, 1, 1}), ones({2, 1, 1})); },
              Fails<DispatchError>("shape [3]", "2 examples"));
}

TEST(Vmap, WritesReachTheCallersTensor) {
  const Tensor x = grid();
  vmap([](const Tensor& column) { column[0].add_(column[1] * 10); }, {.in_dims = 1})(x);
  EXPECT_THAT(x, HasValues({{31, 42}, {3, 4}}));
}

TEST(Vmap, WritesAreDifferentiatedByTheTapeBeneath) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * 1;
    return tanh_(y.mul_(x).mul_(y));
  };
  EXPECT_TRUE(gradcheck({.second_order = true}, vmap(f, {.in_dims = 1}), randn({2, 3})));
}

TEST(Vmap, WritingBatchedIntoUnbatchedNeedsFunctionalize) {
  const auto f = [](const Tensor& x) {
    Tensor z = zeros({3});
    z[1].copy_(x.sum());
    return z;
  };
  EXPECT_THAT([&] { return vmap(f)(grid()); },
              Fails<ValueError>("aten::copy_", "'self'", "functionalize()"));
  EXPECT_THAT(vmap(functionalize(f))(grid()), HasValues({{0, 3, 0}, {0, 7, 0}}));
}

TEST(Vmap, RandomnessAppliesToUnbatchedTensorsToo) {
  const Tensor k = ones({64});
  const auto f = [&](const Tensor& x) { return x * dropout(k, 0.5); };
  const auto distinct_rows = [&](const VmapOptions& options) {
    const Tensor out = vmap(f, options)(ones({4}));
    EXPECT_EQ(out.sizes(), (Dims{4, 64}));
    EXPECT_TRUE(all((out == 0) | (out == 2)).item<bool>());
    std::set<std::vector<float>> rows;
    for (const Tensor& row : unbind(out)) {
      rows.insert(row.to_vector<float>());
    }
    return rows.size();
  };
  EXPECT_EQ(distinct_rows({.randomness = Randomness::different}), 4);
  EXPECT_EQ(distinct_rows({.randomness = Randomness::different, .chunk_size = 2}), 4);
  EXPECT_EQ(distinct_rows({.randomness = Randomness::same}), 1);
  EXPECT_EQ(distinct_rows({.randomness = Randomness::same, .chunk_size = 2}), 1);
  EXPECT_THAT([&] { return distinct_rows({}); }, Fails<ValueError>("Randomness::different"));

  const auto g = [](const Tensor& x) { return x + dropout(ones({1, 4}), 0.5).mean(1); };
  EXPECT_EQ(vmap(g, {.randomness = Randomness::different})(ones({3})).sizes(), (Dims{3, 1}));
}

TEST(Vmap, ChunksGiveTheSameResult) {
  const Tensor x = randn({3, 7});
  const auto f = [](const Tensor& v) { return tanh(v) * v.sum(); };
  EXPECT_THAT(vmap(f, {.in_dims = 1, .out_dims = -1, .chunk_size = 3})(x),
              IsClose(tanh(x) * x.sum(0)));
}

TEST(Vmap, MistakesGiveErrorsThatSayWhatToDo) {
  const Tensor x = grid();
  EXPECT_THAT([&] { return vmap(times)(x, ones({3})); },
              Fails<ShapeError>("[1] has 3", "[0] has 2", "none"));
  EXPECT_THAT([&] { return vmap(times, {.in_dims = {0, 0, 0}})(x, x); },
              Fails<ValueError>("list of 3", "(Tensor, Tensor)", "one entry for each"));
  EXPECT_THAT([&] { return vmap(total, {.in_dims = 2})(x); }, Fails<ShapeError>("no dim 2"));
  EXPECT_THAT([&] { return vmap(total, {.in_dims = none})(x); }, Fails<ValueError>("at least one"));
  EXPECT_THAT([&] { return vmap(total, {.out_dims = none})(x); },
              Fails<ValueError>("depends on the example"));
  EXPECT_THAT([&] { return vmap([](const Tensor& v) { return v * v[0].item(); })(x); },
              Fails<ValueError>("item()", "outside vmap"));
  EXPECT_THAT([&] { return vmap([](const Tensor& v) { return v + ones({3}); })(x); },
              Fails<ShapeError>("shape [3]", "shape [2]"));
  Tensor escaped;
  vmap([&](const Tensor& v) { escaped = v * 2; })(x);
  EXPECT_THAT([&] { return escaped + 1; },
              Fails<DispatchError>("escaped from a Vmap", "return the tensor"));
}

TEST(Vmap, OfGradGivesPerSampleGradientsWithoutALoop) {
  const auto loss = [](const std::array<Tensor, 2>& p, const Tensor& x, const Tensor& label) {
    return cross_entropy_loss(linear(relu(x), p[0], p[1]), label);
  };
  const std::array params = {randn({3, 4}), randn({3})};
  const Tensor x = randn({5, 4});
  const Tensor labels = randint(3, {5});
  const auto per_sample = vmap(grad(loss), {.in_dims = {none, 0, 0}});
  const int64_t loops = looped_call_count();
  const auto traced =
      trace({.symbolic = true}, per_sample, params, x.slice(0, 0, 2), labels.slice(0, 0, 2));
  SchemaCheckMode checker;
  const ModeScope scope(checker);
  for (const auto& grads : {per_sample(params, x, labels), traced(params, x, labels)}) {
    for (int i = 0; i < 5; ++i) {
      const auto one = grad(loss)(params, x[i], labels[i]);
      EXPECT_THAT(grads[0][i], IsClose(one[0]));
      EXPECT_THAT(grads[1][i], IsClose(one[1]));
    }
  }
  EXPECT_EQ(looped_call_count(), loops);
}

TEST(Vmap, ComposesWithTheTapeFakesAndGraphs) {
  const auto f = [](const Tensor& x, const Tensor& w) { return tanh(mv(w, x)); };
  const auto batched = vmap(f, {.in_dims = {1, none}});
  EXPECT_TRUE(gradcheck({.second_order = true}, batched, randn({3, 4}), randn({2, 3})));
  const Tensor x = randn({3, 4});
  const Tensor w = randn({2, 3});
  EXPECT_THAT(vmap(trace(f, ones({3}), w), {.in_dims = {1, none}})(x, w), IsClose(batched(x, w)));
  FakeMode fakes;
  const ModeScope scope(fakes);
  EXPECT_EQ(batched(empty({3, 1 << 30}), w).sizes(), (Dims{1 << 30, 2}));
}

TEST(Vmap, AResultIsLaidOutAsThatOfAPlainCall) {
  // A functionalized graph reads its temporaries by the strides that they had while it was traced.
  const auto f = [](const Tensor& x, const Tensor& w) {
    const Tensor y = x * w;
    y.select(-1, 0).mul_(2);
    return y;
  };
  const Tensor xs = arange(24.0).view({3, 2, 4});
  const Tensor w = tensor({1.0, -1.0}).view({2, 1, 1});
  const auto graph = trace(functionalize(f), xs.select(1, 0), w);
  EXPECT_THAT(vmap(graph, {.in_dims = {1, none}})(xs, w),
              IsClose(stack({f(xs.select(1, 0), w), f(xs.select(1, 1), w)})));
}

TEST(Vmap, AViewThatGoesRoundTheDispatcherIsRefused) {
  const auto first = [](const Tensor& x) { return x.make_view({{1}, x.dtype()}); };
  EXPECT_THAT([&] { return vmap(first)(ones({2, 3})); }, Fails<ValueError>("make_view", "Vmap"));
}

TEST(Vmap, BatchesWhatIsMadeFromABatchedTensorSoThatItCanBeFilled) {
  using Maker = Tensor (*)(const Tensor&);
  for (const Maker make : std::initializer_list<Maker>{
           [](const Tensor& x) { return new_zeros(x, {2}); },
           [](const Tensor& x) { return new_ones(x.sum(), {2}); },
           [](const Tensor& x) { return new_empty(x.narrow(0, 0, 0), {2}); },
           [](const Tensor& x) { return new_full(x > 0, {2}, 7, DType::float32); },
           [](const Tensor& x) {
             return get_op("aten::new_empty_strided").call({x, Shape{2}, Shape{3}})[0].as<Tensor>();
           },
       }) {
    const auto fill = [&](const Tensor& x) { return make(x).copy_(x); };
    EXPECT_THAT(vmap(fill)(grid()), IsClose(grid()));
    EXPECT_THAT(vmap(fill, {.in_dims = 1, .out_dims = 1})(grid()), IsClose(grid()));
    const Tensor cube = arange(12.0).view({3, 2, 2});
    EXPECT_THAT(vmap(vmap(fill))(cube), IsClose(cube));
    EXPECT_THAT(grad([&](const Tensor& x) { return total(vmap(fill)(x) * grid()); })(grid()),
                IsClose(grid()));
  }
  const auto padded = [](const Tensor& x) {
    Tensor y = new_full(x, {3}, 9);
    y.narrow(0, 1, 2).add_(x);
    return y;
  };
  EXPECT_THAT(vmap(padded)(grid()), HasValues({{9, 10, 11}, {9, 12, 13}}));
}

TEST(Vmap, CountsIntoAGivenNumberOfBins) {
  const auto count = vmap([](const Tensor& x) { return bincount(x, {}, 3); });
  EXPECT_THAT(count(tensor({{0, 1}, {2, 2}})), HasValues({{1, 1, 0}, {0, 0, 2}}));
  EXPECT_THAT([&] { return count(tensor({{0, 3}, {2, 2}})); },
              Fails<IndexError>("'minlength', 3", "is 3", "size 3"));
}

}  // namespace
}  // namespace strata
