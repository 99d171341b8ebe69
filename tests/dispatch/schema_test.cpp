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
           R"(f(str[] names=["a", 'b'], Scalar[] s=[], int[][] pads=[[0, 1], []]) -> str[])",
           "f(SymInt[][2]? a, SymFloat b, SymFloat[]? c, SymBool[] d) -> (int[][], Scalar[] s)",
           R"(f(Tensor!? key, Tensor![] xs, Tensor[]? ys, str? s="auto", int[] after) -> ())",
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
                           "f(Tensor x=No) -> ()",
                           "f(int x=[]) -> ()",
                           "f(int[][] x=[1]) -> ()",
                           "f(int[][] x=[[1.5]]) -> ()",
                           "f(int[][] x=[[[1]]]) -> ()",
                           "f(str[] x=[1]) -> ()",
                           "f(Scalar[] x=[None]) -> ()",
                           "f(int[]! x) -> ()",
                           "f(Tensor($0) x) -> ()",
                           "f(int a=1, int[] b, int c) -> ()",
                           "f(str x=\"open) -> ()",
                           "f(*) -> ()",
                           "f(*, int x, *, int y) -> ()",
                           "f() -> Tensor x y"}) {
    EXPECT_THROW((void)Schema::parse(text), SchemaError) << text;
  }
  EXPECT_THAT([] { return Schema::parse("f(Tensr x) -> ()"); },
              ThrowsMessage<SchemaError>(AllOf(HasSubstr("a type"), HasSubstr("column 3"))));
}

TEST(Schema, TakesTheSpellingsOfExtensionsAndOfLibtorch) {
  for (const auto& [text, meaning] : std::vector<std::pair<const char*, const char*>>{
           {"Tensor?! x", "Tensor!? x"},
           {"Tensor ! ? x", "Tensor!? x"},
           {"Tensor($0! -> ) a, Tensor($1! -> )? b", "Tensor! a, Tensor!? b"},
           {"Tensor[]($0! -> ) xs", "Tensor[]! xs"},
           {"Tensor?(a!)[] xs", "Tensor(a!)?[] xs"},
           {"int!? a, int($0! -> ) b", "int? a, int b"},
           {"Tensor x=None", "Tensor? x=None"},
           {"int [ ] [ ] x", "int[][] x"},
       }) {
    EXPECT_EQ(to_string(Schema::parse(fmt::format("f({}) -> ()", text))),
              fmt::format("f({}) -> ()", meaning));
  }
  const Schema two = Schema::parse("f(Tensor! a, Tensor! b) -> ()");
  EXPECT_TRUE(two.arguments[1].is_written());
  EXPECT_FALSE(may_alias(two.arguments[0], two.arguments[1]));
}

TEST(Schema, ReadsDefaults) {
  for (const auto& [text, value] : std::vector<std::pair<const char*, const char*>>{
           {R"(str[] x=["a,]", 'b'])", R"(["a,]", "b"])"},
           {R"(str x="\303\251\t")", R"("é\t")"},
           {"Scalar[] x=[1, 2., True]", "[1, 2.0, True]"},
           {"int[][] x=[[0, -1], []]", "[[0, -1], []]"},
           {"SymFloat x=- 1", "-1.0"},
           {"SymFloat[] x=[1, 1.0000000000000001e-05]", "[1.0, 1e-05]"},
           {"float[2] x=1", "[1.0, 1.0]"},
           {"bool[2] x=True", "[True, True]"},
           {"bool x=0", "False"},
           {"ScalarType x=float", "float32"},
           {"ScalarType? x=15", "bfloat16"},
           {"Device x=cpu", "cpu"},
           {R"(Device? x="cpu")", "cpu"},
       }) {
    EXPECT_EQ(to_string(Schema::parse(fmt::format("f({}) -> ()", text)).bind({})[0]), value)
        << text;
  }
}

TEST(Schema, SaysWhatToWriteForATypeThatItLacks) {
  for (const auto& [text, words] : std::vector<std::pair<const char*, const char*>>{
           {"f(Dict(str, int) x) -> ()", "two lists"},
           {"f((int, int) x) -> ()", "no tuples"},
           {"f() -> ((Tensor, Tensor))", "no tuples"},
           {"f(__torch__.torch.classes.n.Cache x) -> ()", "'__torch__.torch.classes.n.Cache'"},
           {"f(complex x) -> ()", "two parts"},
           {"f(Any x) -> ()", "no type 'Any'"},
           {"f(double x) -> ()", "write `float`"},
           {"f(float[][] x) -> ()", "no lists of float[]"},
           {"f(int[][][] x) -> ()", "no lists of int[][]"},
           {"f(Device[] x) -> ()", "no lists of Device"},
           {"f(...) -> ()", "use a list"},
           {"f() -> None", "write `-> ()`"},
       }) {
    EXPECT_THAT([&] { return Schema::parse(text); }, ThrowsMessage<SchemaError>(HasSubstr(words)));
  }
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

Value bound_as(std::string_view type, const Value& value) {
  return Schema::parse(fmt::format("f({} x) -> ()", type)).bind({&value, 1})[0];
}

TEST(Bind, ConvertsAListIfEachElementFits) {
  EXPECT_EQ(bound_as("Scalar[]", Dims{1, 2}).kind(), Value::Kind::scalar_list);
  EXPECT_EQ(to_string(bound_as("Scalar[]", Dims{1, 2})), "[1, 2]");
  EXPECT_EQ(to_string(bound_as("Scalar[]", std::vector{true})), "[True]");
  EXPECT_EQ(to_string(bound_as("SymFloat[]", std::vector<Scalar>{1, 0.5})), "[1.0, 0.5]");
  EXPECT_EQ(bound_as("int[]", std::vector<Scalar>{INT64_MIN}).as<Dims>(), Dims{INT64_MIN});
  EXPECT_THROW(bound_as("int[]", std::vector<Scalar>{1, 0.5}), TypeError);
  EXPECT_THROW(bound_as("float[]", std::vector{true}), TypeError);
  EXPECT_THROW(bound_as("int[][]", Dims{1}), TypeError);
  EXPECT_THROW(bound_as("int[]", std::vector{Dims{}}), TypeError);
  EXPECT_THROW(bound_as("str[]", "a"), TypeError);
}

TEST(Bind, TakesAnyEmptyListForAnyList) {
  using Kind = Value::Kind;
  for (const Value& empty : Values{Dims{}, std::vector<Tensor>(), std::vector<std::string>()}) {
    EXPECT_EQ(bound_as("str[]", empty).kind(), Kind::string_list);
    EXPECT_EQ(bound_as("Scalar[]?", empty).kind(), Kind::scalar_list);
    EXPECT_EQ(bound_as("int[][]", empty).kind(), Kind::int_lists);
    EXPECT_EQ(bound_as("Tensor[]", empty).kind(), Kind::tensor_list);
  }
}

TEST(Value, RowsAreReadInAnyOfTheirForms) {
  const std::vector<std::vector<int64_t>> rows{{1, 2}, {}};
  EXPECT_EQ(Value(rows).as<std::vector<Shape>>(), (std::vector<Shape>{{1, 2}, {}}));
  EXPECT_EQ(Value(rows).as<std::vector<Dims>>(), (std::vector<Dims>{{1, 2}, {}}));
  EXPECT_EQ(Value(std::vector<Shape>{{1, 2}, {}}).as<std::vector<std::vector<int64_t>>>(), rows);
  EXPECT_THROW((void)Value(Dims{1}).as<std::vector<Dims>>(), TypeError);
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
