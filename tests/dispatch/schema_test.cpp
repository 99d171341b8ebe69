#include <fmt/ranges.h>

#include "test_ops.h"

namespace strata::test {
namespace {

TEST(Schema, PrintsAsItWasWritten) {
  for (const char* text : {
           "f() -> ()",
           "ns::f.out(Tensor self, *, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)",
           "f(Tensor(a -> *) self, SymInt[] sizes, int dim=-1) -> Tensor(a)[]",
           "f(Tensor(a|b) x, Tensor(c! -> c|d) y, Tensor(*) z) -> (Tensor(a) p, Tensor q)",
           "f(Tensor(a!)[] xs, Tensor[](b!) ys, Tensor?[] indices, Tensor(c!)? state) -> ()",
           "f(Tensor! x, int[2] stride=1, int[1]? dim=None, bool[3] mask=[True,False,True]) -> int",
           R"(f(float eps=1e-05, float[]? scales=None, str mode="a, \"b", int[] d=[]) -> float)",
           "f(ScalarType? t=long, Layout? l=None, Device? d=None, Generator? g=None) -> SymBool",
           "f(MemoryFormat format=contiguous_format, int reduction=Mean) -> Scalar",
       }) {
    EXPECT_EQ(to_string(Schema::parse(text)), text);
  }
  EXPECT_EQ(to_string(Schema::parse(" f ( Tensor( a ! )x ,\n int n = 2 )->( Tensor ) ")),
            "f(Tensor(a!) x, int n=2) -> Tensor");
}

TEST(Schema, RefusesWhatIsMalformed) {
  for (const char* text : {"",
                           "f",
                           "f()",
                           "f() ->",
                           "1f() -> ()",
                           "a::b::c() -> ()",
                           "f.default() -> ()",
                           "f(Tensor) -> ()",
                           "f(Tensor x,) -> ()",
                           "f(Tensor x, Tensor x) -> ()",
                           "f(Tensor(a x) -> ()",
                           "f(Tensor() x) -> ()",
                           "f(int(a) x) -> ()",
                           "f(int[0] x) -> ()",
                           "f(int?[] x) -> ()",
                           "f(int x=1, int y) -> ()",
                           "f(int x=1.5) -> ()",
                           "f(int x=None) -> ()",
                           "f(int x=99999999999999999999) -> ()",
                           "f(int[] x=[1, True]) -> ()",
                           "f(Tensor x=1) -> ()",
                           "f(str x=\"open) -> ()",
                           "f(*) -> ()",
                           "f(*, int x, *, int y) -> ()",
                           "f() -> Tensor x y"}) {
    EXPECT_THROW((void)Schema::parse(text), SchemaError) << text;
  }
  EXPECT_THAT([] { return Schema::parse("f(Tensr x) -> ()"); },
              ThrowsMessage<SchemaError>(AllOf(HasSubstr("a type"), HasSubstr("column 3"))));
}

TEST(Schema, EveryPrefixOfASchemaParsesOrIsASchemaError) {
  const std::string_view text = "n::f.o(Tensor(a! -> a|*)?[] x, *, str s='\\'', int[2] k=[1,2]) ->";
  for (size_t length = 0; length <= text.size(); ++length) {
    EXPECT_THROW((void)Schema::parse(text.substr(0, length)), SchemaError) << length;
  }
}

TEST(Schema, TellsWritesFromViews) {
  const Schema write = Schema::parse("f(Tensor x, Tensor(a!) out) -> Tensor(a!)");
  EXPECT_TRUE(write.is_mutating());
  EXPECT_FALSE(write.returns_views());
  EXPECT_EQ(write.aliased_argument(0), 1);
  const Schema split = Schema::parse("f(Tensor(a -> *) x, Tensor y) -> Tensor(a)[]");
  EXPECT_FALSE(split.is_mutating());
  EXPECT_TRUE(split.returns_views());
  EXPECT_FALSE(may_alias(split.results[0], split.arguments[1]));
}

std::string bound(const Values& positional, const std::vector<Keyword>& keywords = {}) {
  const Schema schema =
      Schema::parse("t::f(Tensor x, int[2] k=1, *, float a=2, str? s=None) -> ()");
  return fmt::format("{}", fmt::join(schema.bind(positional, keywords), " "));
}

TEST(Bind, FillsDefaultsMatchesKeywordsAndConverts) {
  EXPECT_EQ(bound({number(0)}), "float32[] [1, 1] 2.0 None");
  EXPECT_EQ(bound({5, 3}, {{"s", "hi"}}), "int64[] [3, 3] 2.0 \"hi\"");
  EXPECT_EQ(bound({}, {{"a", 0.5}, {"x", true}}), "bool[] [1, 1] 0.5 None");
}

TEST(Bind, NamesTheArgumentAtFault) {
  const auto fails_with = [](const char* text) {
    return ThrowsMessage<TypeError>(AllOf(HasSubstr("t::f: "), HasSubstr(text)));
  };
  EXPECT_THAT([] { bound({}); }, fails_with("'x' is missing"));
  EXPECT_THAT([] { bound({1, 1.5}); }, fails_with("'k' must be int[2], but is the float 1.5"));
  EXPECT_THAT([] { bound({1, 1, 1.5}); }, fails_with("'a' must be given by name"));
  EXPECT_THAT([] { bound({1}, {{"x", 1}}); }, fails_with("'x' was given twice"));
  EXPECT_THAT([] { bound({1}, {{"b", 1}}); }, fails_with("no argument 'b'"));
}

TEST(Value, IsReadOnlyAsItsOwnKind) {
  EXPECT_EQ(Value(3).as<double>(), 3.0);
  EXPECT_EQ(Value(Dims{1, 2}).as<Shape>(), (Shape{1, 2}));
  EXPECT_EQ(Value().as<std::optional<int64_t>>(), std::nullopt);
  EXPECT_TRUE(Value(Tensor()).is_none());
  EXPECT_FALSE(Value().as<Tensor>().defined());
  EXPECT_THROW((void)Value(1.5).as<int64_t>(), TypeError);
  EXPECT_THROW((void)Value(1).as<bool>(), TypeError);
  EXPECT_THROW((void)Value("text").as<Tensor>(), TypeError);
}

TEST(Value, ACopyOfABorrowedOneOwnsItsContents) {
  Values copies;
  {
    const std::vector<Tensor> list{number(1), Tensor()};
    const Value borrowed_list = Value::borrow(list);
    const Value borrowed_tensor = Value::borrow(list[0]);
    EXPECT_EQ(borrowed_list.tensors().data(), list.data());
    EXPECT_TRUE(list[0].impl().is_unique());
    copies = {borrowed_list, borrowed_tensor};
  }
  const Values mapped = map_tensors(copies, adding(1));
  EXPECT_EQ(to_string(mapped[0]), "[float32[], None]");
  EXPECT_THAT(mapped[0].tensors()[0], HasValues(2));
  EXPECT_THAT(mapped[1].as<Tensor>(), HasValues(2));
}

}  // namespace
}  // namespace strata::test
