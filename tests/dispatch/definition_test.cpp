#include <strata/dispatch/define_op.h>

#include "support.h"
#include "test_ops.h"

namespace strata::test {
namespace {

using Definition = WithOps;
using enum Library::Kind;

std::string here(int line) { return fmt::format("tests/dispatch/definition_test.cpp:{}", line); }

std::string location_of(const Op& op, std::string_view subject) {
  for (const Registration& line : op.registrations()) {
    if (line.subject == subject) {
      return to_string(line.location);
    }
  }
  return "nowhere";
}

void shift(const Tensor& x, double by) { *x.data<float>() += static_cast<float>(by); }

TEST_F(Definition, InfersEachTypeWithDefaultsAndKeywords) {
  const auto op =
      define_op(lib,
                {.name = "f.all",
                 .arguments = {"x", "bias", "xs", "n", "sizes", "dims", "on", "alpha", "*",
                               "eps=1e-05", "mode=\"sum\"", "dtype=None"}},
                [](const Tensor& x, const std::optional<Tensor>&, const std::vector<Tensor>& xs,
                   int64_t n, const Shape&, const Dims&, bool, const Scalar&, double,
                   const std::string&, std::optional<DType>) { return std::tuple(x, xs, n); });
  EXPECT_EQ(
      to_string(op.schema()),
      "test::f.all(Tensor x, Tensor? bias, Tensor[] xs, int n, SymInt[] sizes, int[] dims, bool "
      "on, Scalar alpha, *, "
      "float eps=1e-05, str mode=\"sum\", ScalarType? dtype=None) -> (Tensor, Tensor[], int)");
  EXPECT_EQ(to_string(define_op(lib, {.name = "nothing"}, [] {}).schema()),
            "test::nothing() -> ()");
}

TEST_F(Definition, TheResultsThatAKernelFillsAreNotArguments) {
  const auto one =
      define_op(lib, {.name = "one", .arguments = {"x"}}, [](const Tensor& x, Tensor& out) {
        *out.data<float>() = value_of(x) + 5;
      }).shape(same_as_input);
  EXPECT_EQ(to_string(one.schema()), "test::one(Tensor x) -> Tensor");
  EXPECT_THAT(one(zero), HasValues(5));
  const auto two =
      define_op(lib, {.name = "two", .arguments = {"n"}}, [](int64_t, Tensor&, Tensor&) {});
  EXPECT_EQ(to_string(two.schema()), "test::two(int n) -> (Tensor, Tensor)");
}

TEST_F(Definition, EachWrittenArgumentHasItsOwnAliasSetAndARaisedVersion) {
  const auto op = define_op(
      lib, {.name = "f_", .arguments = {"x", "read", "ys", "z"}, .mutates = {"z", "x", "ys"}},
      [](const Tensor&, const Tensor&, const std::vector<Tensor>&, const std::optional<Tensor>&) {
      });
  EXPECT_EQ(to_string(op.schema()),
            "test::f_(Tensor(a0!) x, Tensor read, Tensor(a2!)[] ys, Tensor(a3!)? z) -> ()");
  const std::vector<Tensor> all = {number(0), number(0), number(0), number(0)};
  op(all[0], all[1], {all[2], all[3]}, std::nullopt);
  std::vector<uint64_t> versions(all.size());
  std::ranges::transform(all, versions.begin(),
                         [](const Tensor& x) { return x.storage().version(); });
  EXPECT_THAT(versions, ElementsAre(1, 0, 1, 1));
}

TEST_F(Definition, ADeclarationThatDoesNotFitDefinesNothing) {
  const auto defining = [this](const OpDeclaration& declaration) {
    return [this, declaration] { define_op(lib, declaration, shift); };
  };
  EXPECT_THAT(defining({.name = "f", .arguments = {"x"}}),
              Fails<SchemaError>("takes 2 arguments", "names 1: [x]"));
  EXPECT_THAT(defining({.name = "f", .arguments = {"x", "by=True"}}), Fails<SchemaError>("float"));
  EXPECT_THAT(defining({.name = "f", .arguments = {"x", "x"}}), Fails<SchemaError>("'x'"));
  EXPECT_THAT(defining({.name = "f", .arguments = {"x", "by, int n"}}),
              Fails<SchemaError>("the schema has 3"));
  EXPECT_THAT(defining({.name = "f", .arguments = {"x", "by"}, .mutates = {"y"}}),
              Fails<SchemaError>("'y'", "no such argument"));
  EXPECT_THAT(defining({.name = "f", .arguments = {"x", "by"}, .mutates = {"by"}}),
              Fails<SchemaError>("'by'", "only tensors"));
  EXPECT_THAT(defining({.schema = "f(Tensor! x, float by) -> ()"}),
              Fails<SchemaError>("leaves out 'x'"));
  EXPECT_THAT(defining({.mutates = {"x"}, .schema = "f(Tensor x, float by) -> ()"}),
              Fails<SchemaError>("names 'x'", "not written"));
  EXPECT_THAT(defining({.schema = "f(Tensor x, int by) -> ()"}),
              Fails<SchemaError>("float", "'int by'"));
  EXPECT_THAT(defining({.name = "f", .schema = "f(Tensor x, float by) -> ()"}),
              Fails<SchemaError>("either"));
  EXPECT_THAT(defining({}), Fails<SchemaError>("either"));
  EXPECT_THAT([&] { define_op(lib, {.name = "f", .arguments = {"x"}}, [](Unused) {}); },
              Fails<SchemaError>("Unused"));
  EXPECT_FALSE(find_op("test::f"));

  defining({.mutates = {"x"}, .schema = "f(Tensor! x, float by=2.0) -> ()"})();
  get_op("test::f").call({zero});
  EXPECT_THAT(zero, HasValues(2));
}

TEST_F(Definition, ADevicesKernelBeatsTheDefaultWhicheverCameFirst) {
  const auto first =
      define_op(lib, {.name = "first", .arguments = {"x"}}, adding(1)).kernel(Key::cpu, adding(2));
  const auto second =
      define_op(lib, {.name = "second", .arguments = {"x"}, .key = Key::cpu}, adding(2));
  const Tensor elsewhere = with_keys(zero, backend_key());
  EXPECT_THAT([&] { second(elsewhere); },
              Fails<DispatchError>("test::second", "no kernel for toy"));
  second.default_kernel(adding(1));
  for (const auto& op : {first, second}) {
    EXPECT_THAT(op(zero), HasValues(2));
    EXPECT_THAT(op(elsewhere), HasValues(1));
  }
}

TEST_F(Definition, AForbiddenOverrideSaysWhereTheOneInForceWasMade) {
  Library other("other", implementation);
  const auto strict = other.extend(inc).without_override();
  const int line = __LINE__ + 1;
  strict.shape(same_as_input).default_kernel(adding(3)).tag(Tag::pointwise).tag(Tag::linear);
  EXPECT_THAT([&] { strict.shape(same_as_input); },
              Fails<DispatchError>("test::inc", "shape rule", here(line)));
  EXPECT_THAT([&] { strict.default_kernel(adding(4)); },
              Fails<DispatchError>("default kernel", here(line)));
  EXPECT_THAT([&] { strict.kernel(Key::cpu, adding(2)); },
              Fails<DispatchError>("kernel for CPU", "test_ops.h"));
  EXPECT_THAT(inc(zero), HasValues(1));

  // Neither another key nor another builder is bound.
  strict.kernel(low_key(), adding(5));
  other.extend(inc).kernel(Key::cpu, adding(2));
  EXPECT_THAT(inc(zero), HasValues(2));
}

TEST_F(Definition, AShapeRuleKnowsTheLineThatRegisteredItByEveryRoute) {
  const auto identity = [](const TensorSpec& x) { return x; };
  int line = __LINE__ + 1;
  lib.extend("inc").shape(same_as_input);
  EXPECT_EQ(location_of(inc, "shape"), here(line));
  line = __LINE__ + 1;
  lib.extend(get_op("test::inc")).shape(identity);
  EXPECT_EQ(location_of(inc, "shape"), here(line));
  line = __LINE__ + 1;
  inc.shape([](const TensorSpec& x) { return x; });
  EXPECT_EQ(location_of(inc, "shape"), here(line));
  {
    Library other("other");
    other.extend(inc).shape(identity);
    EXPECT_EQ(location_of(inc, "shape"), here(__LINE__ - 1));
  }
  EXPECT_EQ(location_of(inc, "shape"), here(line));

  line = __LINE__ + 1;
  const auto op = define_op(lib, {.name = "f", .arguments = {"x"}}, adding(1));
  op.shape(same_as_input);
  EXPECT_EQ(location_of(op, "definition"), here(line));
  EXPECT_EQ(location_of(op, "CPU"), here(line));
  EXPECT_EQ(location_of(op, "shape"), here(line + 1));
}

TEST_F(Definition, AnOldHandleServesANewDefinitionOnlyOfItsOwnSchema) {
  lib = Library("unrelated");
  {
    Library again("test");
    again.define("inc(Tensor renamed) -> Tensor").kernel(Key::cpu, adding(2));
    EXPECT_THAT([&] { inc(zero); }, Fails<DispatchError>("no longer defined"));
  }
  Library again("test");
  again.define("inc(Tensor x) -> Tensor").kernel(Key::cpu, adding(3));
  EXPECT_THAT(inc(zero), HasValues(3));
  EXPECT_THAT([&] { inc.tag(Tag::random); }, Fails<DispatchError>("has been destroyed"));
}

TEST_F(Definition, ALibraryListsWhatItDefinedOrAddedTo) {
  Library more("test", fragment);
  const Op added = more.define("added() -> ()").tag(Tag::random);
  more.extend(twice).tag(Tag::pointwise);
  EXPECT_THAT(more.ops(), ElementsAre(added, Op(twice)));
}

TEST_F(Definition, AVjpRuleRefusesKeywordOnlyTensors) {
  const auto op = lib.define("f(Tensor x, *, Tensor? weight) -> Tensor");
  EXPECT_THAT([&] { op.vjp([](const Tensor& grad) { return grad; }); },
              Fails<SchemaError>("test::f", "'weight' is keyword-only"));
}

TEST_F(Definition, OnlyNewTensorsCanBeMarkedNonDifferentiable) {
  const auto op =
      lib.define("f(Tensor(a) x, Tensor(b!) y) -> (Tensor(a), Tensor(b!), int, Tensor[])");
  for (const size_t index : {0, 1, 2}) {
    EXPECT_THAT([&] { op.non_differentiable_result(index); },
                Fails<SchemaError>("must be new tensors"));
  }
  EXPECT_NO_THROW(op.non_differentiable_result(3));
  EXPECT_THAT([&] { op.non_differentiable_result(4); }, Fails<SchemaError>("no result 4"));
}

}  // namespace
}  // namespace strata::test
