#include <strata/core/detail/sanitizers.h>
#include <strata/io/dlpack.h>
#include <strata/runtime.h>

#include <array>
#include <thread>

#include "support.h"

// Aliasing that storages do not show: by address, and between the results of different calls.
namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

class SchemaCheckByAddress : public ::testing::Test {
 protected:
  using Kind = SchemaViolation::Kind;

  template <class Kernel>
  Op define(const std::string& schema, Kernel kernel, std::optional<Tag> tag = std::nullopt) {
    auto op = lib_.define(schema).kernel(Key::cpu, kernel);
    if (tag) {
      op.tag(*tag);
    }
    return op;
  }

  Values call(const Op& op, const Values& args = {}) {
    const ModeScope scope(checker_);
    return op.call(args);
  }

  Tensor result_of(const Op& op, const Values& args = {}) { return call(op, args)[0].as<Tensor>(); }

  void expect_violation(const Op& op, const Values& args, Kind kind, const std::string& text) {
    EXPECT_THAT(
        [&] { call(op, args); },
        Throws<SchemaViolation>(
            AllOf(Property(&SchemaViolation::kind, kind),
                  Property(&SchemaViolation::what, AllOf(HasSubstr(op.name()), HasSubstr(text))))));
  }

  /// Calls to `op` may follow each other, but not while a result, or a view of one, is held.
  void expect_shared_while_held(const Op& op) {
    call(op);
    Tensor held = result_of(op);
    expect_violation(op, {}, Kind::shared_between_calls, "an earlier call of " + op.name());
    held = held[1];
    expect_violation(op, {}, Kind::shared_between_calls, "still alive");
    held = Tensor();
    EXPECT_NO_THROW(call(op));
  }

  static Tensor wrapping(const Tensor& x) { return from_blob(x.data<float>(), x.sym_sizes()); }

  ExcludeKeys only_our_checker_{Key::schema_check};  // These kernels lie on purpose.
  Library lib_{"by_address"};
  SchemaCheckMode checker_;
  Tensor x_ = tensor({1.0, 2.0, 3.0, 4.0});
};

TEST_F(SchemaCheckByAddress, CatchesAResultThatWrapsAnArgument) {
  const std::string text = "output 0 wraps the memory of argument 'x'";
  const auto lent = [](const Tensor& x) { return from_dlpack(to_dlpack(x)); };
  const auto last_byte = [](const Tensor& x) {
    return Tensor(TensorSpec({1}, DType::uint8), Storage::wrap(x.raw_data() + 15, 1));
  };
  expect_violation(define("whole(Tensor x) -> Tensor", wrapping), {x_}, Kind::undeclared_aliasing,
                   text);
  expect_violation(define("lent(Tensor x) -> Tensor", lent), {x_}, Kind::undeclared_aliasing, text);
  expect_violation(define("part(Tensor x) -> Tensor", last_byte), {x_}, Kind::undeclared_aliasing,
                   text);
  EXPECT_NO_THROW(call(define("hidden(Tensor x) -> Tensor", wrapping, Tag::hides_view), {x_}));
}

TEST_F(SchemaCheckByAddress, ADeclaredViewMustHaveTheArgumentsStorage) {
  expect_violation(define("view(Tensor(a) x) -> Tensor(a)", wrapping), {x_}, Kind::missing_alias,
                   "wraps its memory in another storage");
}

TEST_F(SchemaCheckByAddress, CatchesOneOutputThatWrapsAnother) {
  const Op op = define("pair() -> (Tensor, Tensor)", [] {
    const Tensor made = ones({3});
    return std::tuple(made, wrapping(made[2]));
  });
  expect_violation(op, {}, Kind::outputs_alias, "outputs 0 and 1 share memory");
}

TEST_F(SchemaCheckByAddress, ComparesElementsAndNotTheirBounds) {
  const Tensor matrix = zeros({4, 2});
  const Op column = define("column(Tensor x, int i) -> Tensor", [&](const Tensor&, int64_t i) {
    return from_blob(matrix.data<float>() + i, {4}, {2});
  });
  EXPECT_NO_THROW(call(column, {matrix.select(1, 0), 1}));
  expect_violation(column, {matrix[3], 1}, Kind::undeclared_aliasing, "'x'");
}

TEST_F(SchemaCheckByAddress, ArgumentsOnTheSameMemoryShareTheirPermissions) {
  const Op write =
      define("write(Tensor(a!) x, Tensor y, int i) -> ()",
             [](const Tensor& x, const Tensor&, int64_t i) { x.data<float>()[i] += 1; });
  const Tensor middle = wrapping(x_.slice(0, 1, 3));
  call(write, {middle, x_, 1});
  call(write, {x_, middle, 1});
  EXPECT_THAT(x_.to_vector<float>(), ElementsAre(1, 3, 4, 4));
  expect_violation(write, {middle, x_, 2}, Kind::undeclared_mutation, "argument 'y'");

  const Op view = define("first(Tensor(a) x, Tensor y) -> Tensor(a)",
                         [](const Tensor& x, const Tensor&) { return alias(x); });
  EXPECT_NO_THROW(call(view, {x_, middle}));
}

TEST_F(SchemaCheckByAddress, CatchesACachedTensorWhileItsEarlierCallerHoldsIt) {
  expect_shared_while_held(define("cached() -> Tensor", [&] { return x_; }));
}

TEST_F(SchemaCheckByAddress, CatchesAViewOfAWorkspaceWhileAnEarlierOneIsHeld) {
  expect_shared_while_held(define("workspace() -> Tensor", [&] { return x_.slice(0, 0, 3); }));
}

TEST_F(SchemaCheckByAddress, CatchesAWrappedArrayWhileAnEarlierWrapperIsHeld) {
  static std::array<float, 3> array{};
  expect_shared_while_held(
      define("array() -> Tensor", [] { return from_blob(array.data(), {3}); }));
}

TEST_F(SchemaCheckByAddress, NamesBothOperatorsAndRemembersThroughAReset) {
  const Op first = define("first() -> (Tensor, Tensor)", [&] { return std::tuple(ones({1}), x_); });
  const Op second = define("second() -> Tensor", [&] { return wrapping(x_[3]); });
  const Values held = call(first);
  checker_.reset();
  expect_violation(second, {}, Kind::shared_between_calls,
                   "output 0 shares memory with output 1 of an earlier call of by_address::first");
}

TEST_F(SchemaCheckByAddress, FollowsAResultIntoTheTape) {
  const Op op = lib_.define("saved(Tensor x) -> Tensor")
                    .kernel(Key::cpu, [&](const Tensor&) { return x_.slice(0, 0, 2); })
                    .vjp([](const Tensor& grad, const Tensor& /*x*/) { return grad; });
  const Tensor leaf = ones({2}).requires_grad_();
  Tensor loss = sin(result_of(op, {leaf}));
  expect_violation(op, {leaf}, Kind::shared_between_calls, "still alive");
  loss = Tensor();
  EXPECT_NO_THROW(call(op, {leaf}));
}

TEST_F(SchemaCheckByAddress, AnArenaMayGiveOutDisjointPartsAndReuseDeadOnes) {
  const Tensor arena = zeros({3, 200});
  const Op column =
      define("column(int i) -> Tensor", [&](int64_t i) { return arena.select(1, i); });
  std::vector<Tensor> held(200);
  for (int64_t i = 0; i < 200; ++i) {
    held[i] = result_of(column, {i});
  }
  held[7] = Tensor();
  EXPECT_NO_THROW(call(column, {7}));
  expect_violation(column, {8}, Kind::shared_between_calls, "still alive");
}

TEST_F(SchemaCheckByAddress, MemoryMayBeReusedOnceItIsFreedOnAnyThreadOrLeftByAResize) {
  std::array<float, 2> pool{};
  const Op pooled = define("pooled() -> Tensor", [&] { return from_blob(pool.data(), {2}); });
  std::thread([result = result_of(pooled)]() mutable { result = Tensor(); }).join();
  EXPECT_NO_THROW(call(pooled));

  const Op fresh = define("fresh() -> Tensor", [] {
    Tensor made = empty({5000});
    *made.data<float>() = 1;
    return made;
  });
  const Tensor grown = result_of(fresh);
  resize_(grown, {50'000});
  EXPECT_NO_THROW(call(fresh));
}

TEST_F(SchemaCheckByAddress, AllowsSharingThatIsDeclaredOrHasNoElements) {
  const Tensor none = zeros({0});
  const auto cached = [&] { return x_; };
  for (const Op& op : {define("none() -> Tensor", [&] { return Tensor(none); }),
                       define("wildcard() -> Tensor(*)", cached),
                       define("hidden() -> Tensor", cached, Tag::hides_view)}) {
    const Tensor held = result_of(op);
    EXPECT_TRUE(result_of(op).is_same(held));
  }
}

TEST_F(SchemaCheckByAddress, NestedCheckersAgree) {
  SchemaCheckMode outer;
  const ModeScope scope(outer);
  const Op op = define("workspace() -> Tensor", [&] { return alias(x_); });
  call(op);
  const Tensor held = result_of(op);
  EXPECT_THROW(op.call({}), SchemaViolation);
}

TEST_F(SchemaCheckByAddress, KeepsNoResultAlive) {
  int releases = 0;
  Tensor workspace = from_blob(x_.data<float>(), {4}, [&](void*) { ++releases; });
  call(define("view() -> Tensor", [&] { return alias(workspace); }));
  call(define("itself() -> Tensor", [&] { return workspace; }));
  workspace = Tensor();
  EXPECT_EQ(releases, 1);
}

TEST_F(SchemaCheckByAddress, CatchesAResultThatWrapsFreedMemory) {
  if (detail::has_address_sanitizer || detail::has_thread_sanitizer) {
    GTEST_SKIP() << "a sanitizer's allocator does not give freed memory out again at once";
  }
  const std::string text = "wraps memory that was freed";
  const Op temporary =
      define("temporary(int n) -> Tensor", [](int64_t n) { return wrapping(ones({n})); });
  for (const int64_t n : {3, 700, 100'000}) {
    expect_violation(temporary, {n}, Kind::dangling_result, text);
  }
  const auto on_heap = [] {
    std::vector<float> values(37);
    return from_blob(values.data(), {37});
  };
  const auto on_stack = [] {
    std::array<float, 4> values{};
    return from_blob(values.data(), {4});
  };
  expect_violation(define("on_heap() -> Tensor", on_heap), {}, Kind::dangling_result, text);
  expect_violation(define("on_stack() -> Tensor", on_stack), {}, Kind::dangling_result, text);
}

}  // namespace
}  // namespace strata
