#include <atomic>
#include <latch>
#include <thread>

#include "test_ops.h"

namespace strata::test {
namespace {

using Libraries = WithOps;
using enum Library::Kind;

TEST_F(Libraries, OneDefinesANamespaceAndFragmentsAddToIt) {
  EXPECT_THAT([] { return Library("test"); },
              ThrowsMessage<DispatchError>(HasSubstr("test_ops.h")));
  Library more("test", fragment);
  EXPECT_EQ(more.define("inc.other() -> ()").full_name(), "test::inc.other");
  EXPECT_EQ(Schema::parse("test::inc_.other() -> ()").bare_name(), "inc_");
  EXPECT_EQ(Schema::parse("inc() -> ()").bare_name(), "inc");
  EXPECT_THAT([&] { more.define("inc(int x) -> int"); },
              ThrowsMessage<DispatchError>(HasSubstr("already defined")));
  EXPECT_THROW(more.define("elsewhere::f() -> ()"), DispatchError);
  EXPECT_THROW(Library("test", implementation).define("f() -> ()"), DispatchError);
  EXPECT_THROW(Library("a::b"), ValueError);
}

TEST_F(Libraries, OperatorsAreFoundByFullName) {
  EXPECT_EQ(get_op("test::inc.default"), inc);
  EXPECT_EQ(lib.extend("inc"), inc);
  EXPECT_THAT(all_ops(), ::testing::Contains(Op(twice)));
  EXPECT_THAT([] { return get_op("test::inc.out"); },
              ThrowsMessage<DispatchError>(HasSubstr("its overloads are test::inc")));
}

TEST_F(Libraries, OverridesStackAndEndInAnyOrder) {
  std::optional<Library> second(std::in_place, "test", implementation);
  std::optional<Library> third(std::in_place, "other", implementation);
  second->extend(inc).kernel(Key::cpu, adding(2)).tag(Tag::pointwise);
  third->extend("test::inc").kernel(Key::cpu, adding(3));
  EXPECT_THAT(inc.tags(), ElementsAre(Tag::pointwise));
  second.reset();
  EXPECT_THAT(inc(zero), HasValues(3));
  EXPECT_THAT(inc.tags(), IsEmpty());
  third.reset();
  EXPECT_THAT(inc(zero), HasValues(1));
}

TEST_F(Libraries, ARemovedOperatorIsAnErrorAndItsNameIsFree) {
  Library other("other", implementation);
  other.extend(inc).kernel(Key::cpu, adding(2));
  lib = Library("unrelated");
  EXPECT_FALSE(inc.is_defined() || find_op("test::inc"));
  EXPECT_THAT([&] { inc(zero); }, ThrowsMessage<DispatchError>(HasSubstr("no longer defined")));
  EXPECT_THROW(inc.tag(Tag::random), DispatchError);
  EXPECT_THROW(other.extend(inc).tag(Tag::random), DispatchError);
  Library again("test");
  EXPECT_FALSE(again.define("inc(Tensor x) -> Tensor").has_kernel(Key::cpu));
}

TEST_F(Libraries, MovingOneMovesWhatItOwns) {
  std::optional<Library> moved(std::move(lib));
  EXPECT_THROW(lib.define("f() -> ()"), DispatchError);
  EXPECT_THAT(inc(zero), HasValues(1));
  moved.reset();
  EXPECT_FALSE(inc.is_defined());
}

TEST_F(Libraries, AReleasedOneLastsForTheProcess) {
  if (!find_op("lasting::f")) {  // The test may be repeated.
    Library lasting("lasting");
    lasting.define("f(Tensor x) -> Tensor").kernel(Key::cpu, adding(4));
    std::move(lasting).release();
  }
  EXPECT_THAT(get_op("lasting::f").typed<Unary>()(zero), HasValues(4));
}

TEST_F(Libraries, ClosuresDieWithTheirLibrary) {
  const auto token = std::make_shared<int>();
  {
    Library other("other");
    other.fallback(low_key(), [token](const Op&, Arguments) { return Values(); });
    other.extend(inc)
        .kernel(Key::cpu, [token](const Tensor& /*x*/) { return number(1); })
        .shape([token](const TensorSpec& x) { return x; });
    Library("brief").define("gone() -> ()");
    inc(zero);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST_F(Libraries, RegistrationsSayWhatRunsAndWhereItCameFrom) {
  inc.shape(same_as_input).fallthrough(low_key()).default_kernel(adding(1));
  (void)backend_key();
  for (const Registration& line : inc.registrations()) {
    if (fmt::format("{}", line.location).starts_with("tests/dispatch/")) {
      events.push_back(line.subject + ' ' + line.detail);
    }
  }
  EXPECT_THAT(events, ElementsAre("definition ", "shape ", "Low fallthrough", "toy default kernel",
                                  "CPU kernel"));
}

TEST_F(Libraries, AWritingOperatorTakesItsGradientFromItsFunctionalForm) {
  const auto in_place = lib.define("inc_(Tensor(a!) x) -> Tensor(a!)");
  EXPECT_THROW(in_place.writes_result_of(lib.define("f(int x) -> Tensor")), SchemaError);
  EXPECT_EQ(in_place.writes_result_of(inc).functional_form(), Op(inc));
  EXPECT_THROW(in_place.vjp([](const Tensor& grad) { return grad; }), SchemaError);
}

TEST_F(Libraries, ARunningCallOutlivesItsLibrary) {
  std::optional<Library> other(std::in_place, "other");
  std::latch entered(1);
  std::latch removed(1);
  other->extend(inc).kernel(Key::cpu, [&, kept = number(7)](const Tensor&) {
    entered.count_down();
    removed.wait();
    return kept;
  });
  const std::jthread caller([&] { EXPECT_THAT(inc(zero), HasValues(7)); });
  entered.wait();
  other.reset();
  EXPECT_THAT(inc(zero), HasValues(1));
  removed.count_down();
}

TEST_F(Libraries, CallsMayRaceWithRegistrationAndRemoval) {
  std::atomic<bool> done = false;
  const auto call = [&] {
    do {
      const float result = value_of(twice(zero));
      ASSERT_TRUE(result >= 2 && result <= 4) << result;
    } while (!done);
  };
  const std::jthread first(call);
  const std::jthread second(call);
  for (int round = 0; round < 500; ++round) {
    Library other("other");
    other.extend(inc).kernel(Key::cpu, [two = number(2)](const Tensor& x) {
      return number(value_of(x) + value_of(two));
    });
  }
  done = true;
}

}  // namespace
}  // namespace strata::test
