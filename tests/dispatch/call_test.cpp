#include "test_ops.h"

namespace strata::test {
namespace {

using Call = WithOps;

TEST_F(Call, EachFormOfKernelServesTypedAndBoxedCalls) {
  const auto op = lib.define<Tensor(const Tensor&, int64_t)>("f(Tensor x, int n=2) -> Tensor");
  const auto expect_sum_with = [&](float extra) {
    EXPECT_THAT(op(number(1), 5), HasValues(6 + extra));
    EXPECT_THAT(op.call({number(1)})[0].as<Tensor>(), HasValues(3 + extra));
  };
  const auto sum = [](const Tensor& x, int64_t n) { return value_of(x) + static_cast<float>(n); };
  op.kernel(Key::cpu, [=](const Tensor& x, int64_t n) { return number(sum(x, n)); });
  expect_sum_with(0);
  op.shape(same_as_input).kernel(Key::cpu, [=](const Tensor& x, int64_t n, Tensor& out) {
    *out.data<float>() = sum(x, n) + 10;
  });
  expect_sum_with(10);
  op.kernel(Key::cpu, [=](const Op&, Arguments args) {
    return Values{number(sum(args[0].as<Tensor>(), args[1].as<int64_t>()) + 20)};
  });
  expect_sum_with(20);
  op.kernel(Key::cpu, [=](const Tensor& x, SymInt n) { return number(sum(x, n.guard()) + 30); });
  expect_sum_with(30);
}

TEST_F(Call, ListsOptionalsAndSeveralResultsSurviveBoxing) {
  using Results = std::tuple<std::vector<Tensor>, std::string, double>;
  const auto op =
      lib.define<Results(std::vector<Tensor>, Dims, std::optional<double>)>(
             "f(Tensor?[] xs, int[] dims, float? scale) -> (Tensor[], str, float)")
          .kernel(Key::cpu, [](const std::vector<Tensor>& xs, const Dims& dims,
                               std::optional<double> scale) {
            return Results({number(value_of(xs.back()))}, to_string(dims), scale.value_or(-1));
          });
  const std::vector<Tensor> xs{Tensor(), with_keys(number(4), low_key())};
  op.kernel(low_key(), noting(events, "low"));
  const auto [tensors, text, scale] = op(xs, {1, 2}, std::nullopt);
  EXPECT_THAT(tensors, ElementsAre(HasValues(4)));
  EXPECT_EQ(text, "[1, 2]");
  EXPECT_EQ(scale, -1);
  EXPECT_THAT(events, ElementsAre("low f"));
}

TEST_F(Call, SignaturesAreCheckedAtRegistration) {
  EXPECT_THAT([&] { inc.kernel(Key::cpu, [](double) { return Tensor(); }); },
              ThrowsMessage<SchemaError>(HasSubstr("float for argument 0, which is 'Tensor x'")));
  EXPECT_THROW(inc.kernel(Key::cpu, [](const Tensor&) {}), SchemaError);
  EXPECT_THROW(inc.shape([](const TensorSpec& x, int64_t) { return x; }), SchemaError);
  EXPECT_THROW((void)inc.typed<Tensor(std::optional<Tensor>)>(), SchemaError);
  EXPECT_THROW(lib.define<Unary>("f(Tensor[] x) -> Tensor"), SchemaError);
  EXPECT_FALSE(find_op("test::f"));
  EXPECT_THAT(inc(zero), HasValues(1));
}

TEST_F(Call, BadArgumentsAndResultsAreErrors) {
  EXPECT_THAT([&] { inc(Tensor()); },
              ThrowsMessage<TypeError>(HasSubstr("test::inc: argument 'x' must be Tensor")));
  EXPECT_THROW(inc.call({zero, zero}), TypeError);
  const Op list = lib.define("list(Tensor[] xs) -> ()");
  EXPECT_THAT([&] { list.call({std::vector{zero, Tensor()}}); },
              ThrowsMessage<TypeError>(HasSubstr("element 1 of argument 'xs'")));
  EXPECT_THROW(lib.define("write(Tensor(a!) x) -> ()").call({1.5}), TypeError);
  inc.kernel(Key::cpu, [](const Op&, Arguments) { return Values{1}; });
  EXPECT_THAT([&] { inc(zero); }, ThrowsMessage<DispatchError>(HasSubstr("kernel returned (1)")));
}

TEST_F(Call, AnErrorNamesTheOperatorAndTheCallAroundIt) {
  inc.kernel(Key::cpu, [](const Tensor&) -> Tensor { throw ValueError("no"); });
  EXPECT_THAT([&] { twice(zero); },
              ThrowsMessage<ValueError>("test::inc: no (inside a call of test::twice)"));
}

TEST_F(Call, AMissingKernelSaysWhichKeysHaveOne) {
  inc.fallthrough(high_key());
  EXPECT_THAT([&] { inc(with_keys(zero, low_key())); },
              ThrowsMessage<DispatchError>(
                  HasSubstr("test::inc: no kernel for Low. It has kernels for: CPU.")));
  EXPECT_THAT([&] { lib.define("bare() -> ()").call({}); },
              ThrowsMessage<DispatchError>(HasSubstr("nor for any other key")));
}

TEST_F(Call, KeysRunFromTheHighestDownAroundComposites) {
  lib.fallback(low_key(), noting(events, "low"));
  lib.fallback(high_key(), noting(events, "high"));
  const IncludeKeys include({low_key(), high_key()});
  EXPECT_THAT(twice(zero), HasValues(2));
  EXPECT_THAT(events, ElementsAre("high twice", "low inc", "low inc"));
}

TEST_F(Call, ATypedKernelPassesTheCallOnByCallingAgain) {
  inc.kernel(low_key(), [&](const Tensor& x) { return inc(inc(x)); });
  const Tensor wrapped = with_keys(zero, low_key());
  EXPECT_THAT(inc(wrapped), HasValues(2));
  EXPECT_THAT(inc.redispatch(low_key(), Values{wrapped})[0].as<Tensor>(), HasValues(1));
  const ExcludeKeys exclude(low_key());
  EXPECT_THAT(inc(wrapped), HasValues(1));
  const IncludeKeys include(low_key());
  EXPECT_THAT(inc(zero), HasValues(2));
}

TEST_F(Call, AnOperatorsOwnEntryBeatsTheKeysFallback) {
  const Tensor wrapped = with_keys(zero, low_key());
  lib.fallthrough(low_key());
  inc(wrapped);
  lib.fallback(low_key(), noting(events, "fallback"));
  inc(wrapped);
  inc.kernel(low_key(), noting(events, "own"));
  inc(wrapped);
  inc.fallthrough(low_key());
  EXPECT_THAT(inc(wrapped), HasValues(1));
  EXPECT_THAT(events, ElementsAre("fallback inc", "own inc"));
  EXPECT_THROW(inc.fallthrough(Key::cpu), DispatchError);
}

TEST_F(Call, ADeviceOrATensorPicksTheBackend) {
  const Device toy(backend_key(), 1);
  const auto make = lib.define<Tensor(Device)>("make(Device device) -> Tensor")
                        .shape([] { return TensorSpec({}, DType::float32); })
                        .default_kernel([](Device, Tensor& out) { *out.data<float>() = 5; });
  EXPECT_TRUE(make(Device()).device().is_cpu());
  const Tensor x = make(toy);
  EXPECT_EQ(x.device(), toy);
  EXPECT_THROW(inc(x), DispatchError);
  lib.fallback(toy.key(),
               [&](const Op& op, Arguments args) { return op.redispatch(toy.key(), args); });
  EXPECT_THAT(inc(x), HasValues(6));
  inc.default_kernel(adding(10));
  EXPECT_THAT(inc(x), HasValues(15));
  EXPECT_THAT(inc(zero), HasValues(1));
  inc.kernel(toy.key(), adding(20));
  EXPECT_THAT(inc(x), HasValues(25));
}

TEST_F(Call, ADeclaredWriteRaisesTheVersionWhicheverKeysAreOff) {
  const auto write =
      lib.define<void(const Tensor&, const Tensor&, std::vector<Tensor>)>(
             "write(Tensor x, Tensor(a!)? y, Tensor(b!)[] zs) -> ()")
          .kernel(Key::cpu, [](const Tensor&, const Tensor&, const std::vector<Tensor>&) {});
  const Tensor y = number(0);
  const Tensor z = number(0);
  write(zero, y, {z});
  write.call({zero, y, std::vector{z}});
  const ExcludeKeys exclude(KeySet::all());
  write(zero, Tensor(), {z.shallow_copy()});
  EXPECT_EQ(zero.storage().version(), 0);
  EXPECT_EQ(y.storage().version(), 2);
  EXPECT_EQ(z.storage().version(), 3);
  EXPECT_STREQ(z.storage().last_writer(), "test::write");
}

TEST_F(Call, TheTraceLogShowsEachStep) {
  const ExcludeKeys unchecked(Key::schema_check);  // It would be one more step.
  Events ignored;
  lib.fallback(low_key(), noting(ignored, "low"));
  set_log_sink([&](LogLevel, std::string_view line) { events.emplace_back(line); });
  set_log_level(LogLevel::trace);
  twice(with_keys(zero, low_key()));
  set_log_level(LogLevel::off);
  set_log_sink({});
  EXPECT_THAT(events, ElementsAre("test::twice(float32[]) at Composite: kernel",
                                  "  test::inc(float32[]) at Low: fallback",
                                  "    test::inc(float32[]) at CPU: kernel",
                                  "  test::inc(float32[]) at CPU: kernel"));
}

}  // namespace
}  // namespace strata::test
