#include <strata/runtime.h>

#include <bit>
#include <cmath>
#include <sstream>

#include "support.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Property;
using ::testing::Throws;
using Aliasing = SchemaCheckMode::Aliasing;
using Kind = SchemaViolation::Kind;
using Mutation = SchemaCheckMode::Mutation;
using Tensors = std::vector<Tensor>;

auto Violates(Kind kind, const std::string& text) {
  return Throws<SchemaViolation>(
      AllOf(Property(&SchemaViolation::kind, kind),
            Property(&SchemaViolation::what, AllOf(HasSubstr("liar::op"), HasSubstr(text)))));
}

auto Mutates(const std::string& argument) {
  return Violates(Kind::undeclared_mutation, "argument '" + argument + "'");
}

auto Passes() { return ::testing::Not(Throws<std::exception>()); }

class SchemaCheck : public ::testing::Test {
 protected:
  /// A function that defines an operator with this kernel, and calls it under the checker.
  template <class Kernel>
  std::function<void()> call(const std::string& signature, Kernel kernel, const Values& args,
                             std::optional<Tag> tag = std::nullopt) {
    return [=, this] {
      Library lib("liar");
      const auto op = lib.define("op" + signature).kernel(Key::cpu, kernel);
      if (tag) {
        op.tag(*tag);
      }
      const ModeScope scope(checker_);
      op.call(args);
    };
  }

  std::function<void()> touch(void (*kernel)(const Tensor&), const Tensor& x) {
    return call("(Tensor x) -> ()", kernel, {x});
  }

  void logging(const std::function<void()>& body) {
    checker_.reset();
    const ModeScope scope(checker_);
    body();
  }

  ExcludeKeys only_our_checker_{Key::schema_check};  // These kernels lie on purpose.
  SchemaCheckMode checker_;
  Tensor x_ = tensor({1.0, 2.0});
  Tensor y_ = tensor({3.0, 4.0});
};

Tensor view_of(const Tensor& x) { return alias(x); }
Tensor itself(const Tensor& x) { return x; }
Tensor copy_of(const Tensor& x) { return x.clone(); }
void write_first(const Tensor& x) { *x.data<float>() += 1; }

TEST_F(SchemaCheck, LogsPrimitivesInOrderAndNotTheCallsInsideKernels) {
  logging([&] { (void)relu(cat({x_.reshape({2, 1}), y_.view({2, 1})})); });
  EXPECT_THAT(checker_.ops(), ElementsAre("aten::view", "aten::view", "aten::cat", "aten::relu"));
}

TEST_F(SchemaCheck, RunsTheKernelOnceAndReturnsItsResultUntouched) {
  Library lib("liar");
  Tensors made;
  const auto op = lib.define<Tensor()>("op() -> Tensor").kernel(Key::cpu, [&] {
    return made.emplace_back(ones({1}));
  });
  const ModeScope scope(checker_);
  const Tensor result = op();
  ASSERT_EQ(made.size(), 1);
  EXPECT_TRUE(result.is_same(made[0]));
}

TEST_F(SchemaCheck, LogsAccumulateUntilResetAndPrintOnOneLine) {
  logging([&] { x_.add_(y_); });
  {
    const ModeScope again(checker_);
    (void)sin(x_);
  }
  std::ostringstream out;
  checker_.display_ops(out);
  EXPECT_EQ(out.str(), "aten::add_,aten::sin\n");
  checker_.reset();
  EXPECT_THAT(checker_.ops(), IsEmpty());
  EXPECT_THAT(checker_.mutated(), IsEmpty());
  EXPECT_THAT(checker_.aliasing(), IsEmpty());
}

TEST_F(SchemaCheck, LogsTheWritesAndAliasesThatItSees) {
  logging([&] { (void)(x_ + y_); });
  EXPECT_THAT(checker_.mutated(), IsEmpty());
  EXPECT_THAT(checker_.aliasing(), IsEmpty());

  logging([&] { x_.add_(y_); });
  EXPECT_THAT(checker_.mutated(), ElementsAre(Mutation{"aten::add_", "input"}));
  EXPECT_THAT(checker_.aliasing(), ElementsAre(Aliasing{"aten::add_", "input", "output_0"}));

  logging([&] { x_.add_(x_); });
  EXPECT_THAT(checker_.mutated(),
              ElementsAre(Mutation{"aten::add_", "input"}, Mutation{"aten::add_", "other"}));
  EXPECT_THAT(checker_.aliasing(), ElementsAre(Aliasing{"aten::add_", "input", "output_0"},
                                               Aliasing{"aten::add_", "other", "output_0"}));

  logging([&] { add_out(zeros({2}), x_, y_); });
  EXPECT_THAT(checker_.mutated(), ElementsAre(Mutation{"aten::add", "out"}));
  EXPECT_THAT(checker_.aliasing(), ElementsAre(Aliasing{"aten::add", "out", "output_0"}));

  logging([&] { (void)x_.split(1); });
  EXPECT_THAT(checker_.mutated(), IsEmpty());
  EXPECT_THAT(checker_.aliasing(), ElementsAre(Aliasing{"aten::split", "input", "output_0"}));
}

TEST_F(SchemaCheck, ADeclaredWriteIsLoggedOnlyIfSomethingChanged) {
  logging([&] { x_.add_(0).mul_(1); });
  EXPECT_THAT(checker_.mutated(), IsEmpty());
  logging([&] { resize_(t_(ones({2, 2})), {9}); });
  EXPECT_THAT(checker_.mutated(),
              ElementsAre(Mutation{"aten::t_", "input"}, Mutation{"aten::resize_", "input"}));
}

TEST_F(SchemaCheck, NamesArgumentsByTheSchemaAndSkipsWhatIsNoTensor) {
  const auto write_both = [](const Tensor& a, const Tensor& b, const Tensor&, int64_t) {
    write_first(a);
    write_first(b);
  };
  call("(Tensor(a!) self, Tensor(b!) input, Tensor? absent=None, *, int n=1) -> ()", write_both,
       {x_, y_})();
  EXPECT_THAT(checker_.mutated(),
              ElementsAre(Mutation{"liar::op", "self"}, Mutation{"liar::op", "input"}));
  EXPECT_THAT(call("(Tensor self) -> ()", write_first, {x_}), Mutates("input"));
}

TEST_F(SchemaCheck, AKernelsExceptionPassesUncheckedAndItsCallStaysLogged) {
  const auto failing = [](const Tensor& x) {
    write_first(x);
    throw std::out_of_range("mine");
  };
  EXPECT_THAT(touch(failing, x_), Throws<std::out_of_range>());
  EXPECT_THAT(checker_.ops(), ElementsAre("liar::op"));
}

TEST_F(SchemaCheck, ThrowsTheFirstViolationAndRollsNothingBack) {
  const auto worst = [](const Tensor& x, const Tensor& y) {
    write_first(x);
    return std::tuple(alias(y), alias(y));
  };
  EXPECT_THAT(call("(Tensor x, Tensor y) -> (Tensor, Tensor)", worst, {x_, y_}), Mutates("x"));
  EXPECT_THAT(x_, HasValues({2, 2}));
  EXPECT_THAT(call("(Tensor x, Tensor y) -> (Tensor, Tensor)", worst, {x_, x_}),
              Violates(Kind::undeclared_aliasing, "'x'"));
}

TEST_F(SchemaCheck, CatchesChangedMetadata) {
  EXPECT_THAT(touch([](const Tensor& x) { t_(x); }, ones({2, 2})), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { x.rebind(x.spec(), x.clone().storage()); }, x_),
              Violates(Kind::undeclared_mutation, "another storage"));
  EXPECT_THAT(touch([](const Tensor& x) { x.rebind({{2}, {1}, x.dtype(), 2}, x.storage()); },
                    ones({4}).slice(0, 0, 2)),
              Violates(Kind::undeclared_mutation, "offset 2"));
  EXPECT_THAT(touch([](const Tensor& x) { x.rebind({{2}, DType::int32}, x.storage()); }, ones({2})),
              Violates(Kind::undeclared_mutation, "int32"));
  EXPECT_THAT(touch([](const Tensor& x) { x.storage().grow(64); }, y_),
              Violates(Kind::undeclared_mutation, "64 bytes"));
  EXPECT_THAT(touch([](const Tensor& x) { x.requires_grad_(); }, y_),
              Violates(Kind::undeclared_mutation, "requires_grad"));
}

TEST_F(SchemaCheck, ComparesBitForBit) {
  EXPECT_THAT(touch([](const Tensor& x) { *x.data<float>() += 1e-6F; }, tensor(1.0)), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { *x.data<float>() = 1e-9F; }, tensor(0.0)), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { *x.data<float>() = -0.0F; }, tensor(0.0)), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { ++*x.data<int64_t>(); }, tensor(1000000)), Mutates("x"));
  EXPECT_THAT(touch(write_first, tensor({1000000.0, 2000000.0})), Mutates("x"));
}

TEST_F(SchemaCheck, ANanIsMutatedOnlyIfItsBitsChange) {
  EXPECT_THAT(touch([](const Tensor& x) { (void)(x * 2); }, tensor({NAN, 2.0})), Passes());
  EXPECT_THAT(touch([](const Tensor& x) { *x.data<float>() += 0; }, tensor({NAN, 2.0})), Passes());
  EXPECT_THAT(touch([](const Tensor& x) { *x.data<float>() = 1; }, tensor(NAN)), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { *x.data<float>() = NAN; }, x_), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { *x.raw_data() ^= std::byte{1}; }, tensor(NAN)),
              Mutates("x"));
}

TEST_F(SchemaCheck, AWriteThroughAnOperatorCountsEvenIfTheBytesEndUpEqual) {
  EXPECT_THAT(touch([](const Tensor& x) { x.mul_(1); }, x_),
              Violates(Kind::undeclared_mutation, "aten::mul_"));
  EXPECT_THAT(touch([](const Tensor& x) { x.add_(1).sub_(1); }, x_), Mutates("x"));
}

TEST_F(SchemaCheck, ChecksLeavesThatRequireGradLikeAnyTensor) {
  EXPECT_THAT(touch(write_first, x_.requires_grad_()), Mutates("x"));
  const NoGradScope no_grad;
  logging([&] { x_.add_(1); });
  EXPECT_THAT(checker_.mutated(), ElementsAre(Mutation{"aten::add_", "input"}));
}

TEST_F(SchemaCheck, CatchesAWriteOutsideTheViewEvenOfAWritableArgument) {
  const auto overrun = [](const Tensor& x) { x.data<float>()[3] += 9; };
  const Tensor head = arange(4.0).slice(0, 0, 2);
  EXPECT_THAT(touch(overrun, head), Violates(Kind::undeclared_mutation, "element 3"));
  EXPECT_THAT(call("(Tensor(a!) x) -> ()", overrun, {head}), Mutates("x"));
  EXPECT_THAT(call("(Tensor(a!) x) -> ()", overrun, {arange(6.0).slice(0, 0, 6, 2)}), Mutates("x"));
  EXPECT_THAT(
      call("(Tensor(a!) x) -> ()", [](const Tensor& x) { resize_(x, {4}).fill_(7); }, {head}),
      Passes());
}

TEST_F(SchemaCheck, OfALargeStorageComparesTheViewAndAMargin) {
  const Tensor row = zeros({1000, 1000})[500];
  EXPECT_THAT(touch(write_first, row), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { ++x.data<float>()[-1024]; }, row), Mutates("x"));
  EXPECT_THAT(touch([](const Tensor& x) { ++x.data<float>()[-1025]; }, row), Passes());
  const Tensor column = zeros({100, 10000}).select(1, 5);
  EXPECT_THAT(touch([](const Tensor& x) { ++x.data<float>()[990001]; }, column), Mutates("x"));

  SchemaCheckMode thorough({.whole_storage_bytes = INT64_MAX});
  const ModeScope scope(thorough);
  EXPECT_THAT(touch([](const Tensor& x) { ++x.data<float>()[-1025]; }, row), Mutates("x"));
}

TEST_F(SchemaCheck, WritePermissionCoversOnlyTheWritableView) {
  const Tensor whole = arange(4.0);
  const std::string signature = "(Tensor(a!) x, Tensor y) -> ()";
  const auto write_x = [](const Tensor& x, const Tensor&) { x.add_(1); };
  const auto write_y = [](const Tensor&, const Tensor& y) { y.add_(1); };
  EXPECT_THAT(call(signature, write_y, {whole.slice(0, 0, 2), whole.slice(0, 2)}), Mutates("y"));
  EXPECT_THAT(call(signature, write_x, {whole.slice(0, 0, 2), whole.slice(0, 2)}), Passes());
  EXPECT_THAT(call(signature, write_x, {whole.slice(0, 0, 3), whole.slice(0, 2)}), Passes());
  EXPECT_THAT(call(signature, write_y, {whole.slice(0, 0, 3), whole.slice(0, 2)}), Mutates("y"));
}

TEST_F(SchemaCheck, CatchesAnUndeclaredAliasHoweverSmall) {
  EXPECT_THAT(call("(Tensor x) -> Tensor", view_of, {x_}),
              Violates(Kind::undeclared_aliasing, "'x'"));
  EXPECT_THAT(call("(Tensor x) -> Tensor", [](const Tensor& x) { return x.slice(0, 0, 0); }, {x_}),
              Violates(Kind::undeclared_aliasing, "'x'"));
  EXPECT_THAT(call("(Tensor(a) x, Tensor(b) y) -> Tensor(a)",
                   [](const Tensor&, const Tensor& y) { return alias(y); }, {x_, y_}),
              Violates(Kind::undeclared_aliasing, "'y'"));
}

TEST_F(SchemaCheck, CatchesAnArgumentReturnedAsItIs) {
  EXPECT_THAT(call("(Tensor(a) x) -> Tensor(a)", itself, {x_}),
              Violates(Kind::input_returned, "'x'"));
  EXPECT_THAT(call("(Tensor x) -> Tensor", itself, {x_}),
              Violates(Kind::undeclared_aliasing, "'x'"));
  EXPECT_THAT(call("(Tensor(a!) x) -> Tensor(a!)", itself, {x_}), Passes());
}

TEST_F(SchemaCheck, CatchesOutputsThatAliasEachOther) {
  const auto twins = [] {
    const Tensor made = ones({2});
    return std::tuple(ones({2}), made, made[0]);
  };
  EXPECT_THAT(call("() -> (Tensor, Tensor, Tensor)", twins, {}),
              Violates(Kind::outputs_alias, "outputs 1 and 2"));
  EXPECT_THAT(call("() -> (Tensor, Tensor(a), Tensor(a))", twins, {}), Passes());
  EXPECT_THAT(checker_.aliasing(), IsEmpty());
}

TEST_F(SchemaCheck, ArgumentsThatShareStorageShareTheirPermissions) {
  const auto views = [](const Tensor& x, const Tensor& y) {
    return std::tuple(alias(x), alias(y));
  };
  EXPECT_THAT(call("(Tensor(a) x, Tensor(b) y) -> (Tensor(a), Tensor(b))", views, {x_, x_[0]}),
              Passes());
  EXPECT_THAT(call("(Tensor x, Tensor(a!) y) -> Tensor(a!)",
                   [](const Tensor& x, const Tensor&) { return x; }, {x_, x_}),
              Passes());
}

TEST_F(SchemaCheck, AWildcardNeedsAnotherWildcardOrAList) {
  EXPECT_THAT(
      call("(Tensor(a -> *) x) -> Tensor[]", [](const Tensor& x) { return x.split(1); }, {x_}),
      Passes());
  EXPECT_THAT(call("(Tensor(*) x) -> Tensor(*)", view_of, {x_}), Passes());
  EXPECT_THAT(call("(Tensor(*) x) -> Tensor(*)", copy_of, {x_}), Passes());
  EXPECT_THAT(call("(Tensor x) -> Tensor(*)", view_of, {x_}),
              Violates(Kind::undeclared_aliasing, "'x'"));
}

TEST_F(SchemaCheck, CatchesABrokenPromiseToAlias) {
  EXPECT_THAT(call("(Tensor(a) x) -> Tensor(a)", copy_of, {x_}),
              Violates(Kind::missing_alias, "'x'"));
  for (const auto kernel : {copy_of, view_of}) {
    EXPECT_THAT(call("(Tensor(a!) x) -> Tensor(a!)", kernel, {x_}),
                Violates(Kind::written_input_not_returned, "'x'"));
  }
}

TEST_F(SchemaCheck, ChecksEachElementOfAListAndLogsTheListOnce) {
  const auto write_last = [](const Tensors& xs) { write_first(xs.back()); };
  EXPECT_THAT(call("(Tensor?[] xs) -> ()", write_last, {Tensors{Tensor(), x_}}), Mutates("xs"));
  EXPECT_THAT(call("() -> Tensor[]", [] { return ones({2}).split(1); }, {}),
              Violates(Kind::outputs_alias, "two elements of output 0"));
  EXPECT_THAT(call("(Tensor(a -> *) x) -> Tensor(a)[]",
                   [](const Tensor& x) { return Tensors{alias(x), x}; }, {x_}),
              Violates(Kind::input_returned, "'x'"));
  EXPECT_THAT(call("(Tensor(a -> *) x) -> Tensor(a)[]",
                   [](const Tensor& x) { return Tensors{alias(x), x.clone()}; }, {x_}),
              Violates(Kind::missing_alias, "'x'"));

  checker_.reset();
  const auto write_all = [](const Tensors& xs) {
    return std::ranges::for_each(xs, write_first), xs;
  };
  call("(Tensor(a!)[] xs) -> Tensor(a!)[]", write_all, {Tensors{x_, y_}})();
  EXPECT_THAT(checker_.mutated(), ElementsAre(Mutation{"liar::op", "xs"}));
  EXPECT_THAT(checker_.aliasing(), ElementsAre(Aliasing{"liar::op", "xs", "output_0"}));
}

TEST_F(SchemaCheck, TagsExemptAHiddenViewAndAnAdoptedConstant) {
  EXPECT_THAT(call(
                  "(Tensor x) -> Tensor[]", [](const Tensor& x) { return x.split(1); }, {x_},
                  Tag::hides_view),
              Passes());
  EXPECT_THAT(checker_.aliasing(), IsEmpty());
  EXPECT_THAT(call("(Tensor(a) x) -> Tensor(a)", itself, {x_}, Tag::adopts_constant), Passes());
}

TEST_F(SchemaCheck, SeesBackwardToo) {
  const Tensor y = tanh(x_.requires_grad_()).sum();
  logging([&] { y.backward(); });
  EXPECT_THAT(checker_.ops(), ::testing::Contains("aten::tanh_backward"));
}

}  // namespace
}  // namespace strata
