#include <strata/io/recorded_call.h>
#include <strata/testing/matchers.h>

#include <cmath>

#include "scratch_folder.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::ThrowsMessage;

Value argument(std::string_view json) {
  return RecordedCall::parse(fmt::format(R"({{"id":"a","op":"f","args":[{}],"out":[]}})", json))
      .args[0];
}

std::string vector_of(std::string_view dtype, int size, std::string_view storage) {
  return fmt::format(R"({{"dtype":"{}","shape":[{}],"strides":[1],"offset":0,"storage":[{}]}})",
                     dtype, size, storage);
}

TEST(RecordedCall, ReadsEveryKindOfPlainArgument) {
  EXPECT_TRUE(argument("null").is_none());
  EXPECT_TRUE(argument("true").as<bool>());
  EXPECT_EQ(argument("-3").as<int64_t>(), -3);
  EXPECT_EQ(argument(R"({"float":2})").kind(), Value::Kind::floating);
  EXPECT_EQ(argument(R"({"float":"-inf"})").as<double>(), -INFINITY);
  EXPECT_EQ(argument(R"("tanh")").as<std::string>(), "tanh");
  EXPECT_EQ(argument(R"({"dtype":"bool"})").as<DType>(), DType::boolean);
  EXPECT_EQ(argument(R"({"device":"cpu"})").as<Device>(), Device());
  EXPECT_EQ(argument(R"({"layout":"strided"})").as<Layout>(), Layout::strided);
  EXPECT_EQ(argument(R"({"memory_format":"channels_last"})").as<MemoryFormat>(),
            MemoryFormat::channels_last);
}

TEST(RecordedCall, ReadsEveryKindOfList) {
  EXPECT_THAT(argument("[1,2]").as<Dims>(), ElementsAre(1, 2));
  EXPECT_THAT(argument("[true,false]").as<std::vector<bool>>(), ElementsAre(true, false));
  EXPECT_THAT(argument(R"([1,{"float":0.5}])").as<std::vector<double>>(), ElementsAre(1, 0.5));
  const Value tensors = argument(fmt::format("[null,{}]", vector_of("int8", 1, "5")));
  EXPECT_FALSE(tensors.tensors()[0].defined());
  EXPECT_THAT(tensors.tensors()[1], HasValues({5}));
}

TEST(RecordedCall, ATensorIsAViewOfItsWholeStorage) {
  const Tensor x =
      argument(
          R"({"dtype":"int16","shape":[2,2],"strides":[0,2],"offset":1,"storage":[0,1,2,3,4]})")
          .take_tensor();
  EXPECT_THAT(x, HasValues({{1, 3}, {1, 3}}));
  EXPECT_EQ(x.storage().bytes(), 10);
}

TEST(RecordedCall, IntegersStayExactAndFloatsRoundToTheirDtype) {
  EXPECT_THAT(argument(vector_of("int64", 1, "9007199254740993")).as<Tensor>().to_vector<int64_t>(),
              ElementsAre(9007199254740993));
  EXPECT_THAT(
      argument(vector_of("float16", 3, R"(2049,"nan","inf")")).as<Tensor>().to_vector<double>(),
      ElementsAre(2048, IsNan(), INFINITY));
}

TEST(RecordedCall, ReadsTheOutcome) {
  const RecordedCall call = RecordedCall::parse(R"({
    "id":"a", "op":"demo::f", "args":[], "kwargs":{"dim":1}, "rtol":0.5, "atol":0.25,
    "out":[null, 3, {"dtype":"uint8","shape":[2],"values":false,"strides":[3],"offset":4,"alias_of":1}],
    "after":[{"arg":1,"dtype":"bool","shape":[],"values":[1]}],
    "grad":{"cotangents":[null,null,{"dtype":"float32","shape":[1],"values":[2]}],
            "inputs":[{"arg":2,"item":3,"dtype":"float32","shape":[1],"values":[4]}]}})");
  EXPECT_EQ(call.kwargs.at(0).first, "dim");
  EXPECT_EQ(call.tolerance.relative, 0.5);
  EXPECT_EQ(call.tolerance.absolute, 0.25);
  EXPECT_TRUE(std::holds_alternative<std::monostate>(call.results.at(0)));
  EXPECT_TRUE(std::get<Scalar>(call.results.at(1)).is(3));
  const auto& view = std::get<RecordedTensor>(call.results.at(2));
  EXPECT_FALSE(view.values.defined());
  EXPECT_EQ(view.strides, Dims({3}));
  EXPECT_EQ(view.offset, 4);
  EXPECT_EQ(view.alias_of, 1U);
  EXPECT_THAT(call.after.at(0).tensor.values, HasValues(true));
  const RecordedGradients gradients = call.gradients.value_or(RecordedGradients());
  EXPECT_THAT(gradients.cotangents.at(2), HasValues({2}));
  EXPECT_EQ(gradients.inputs.at(0).argument, 2U);
  EXPECT_EQ(gradients.inputs.at(0).item, 3U);
}

TEST(RecordedCall, AnErrorInAnArgumentNamesTheField) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"1.5", "'args[0]' must be a bool, an int64 or"},
      {"9223372036854775808", "but is 9223372036854775808"},
      {"[1,2.5]", "'args[0][1]' must be an int64, but is 2.5"},
      {"[[1],null]", "'args[0][0]' must be an object, but is a list"},
      {"[[1],[true]]", "'args[0][1][0]' must be an int64, but is true"},
      {R"({"dtype":"complex32"})", R"('args[0].dtype' must be a dtype, but is "complex32")"},
      {R"({"layout":"sparse"})", "'args[0].layout' must be"},
      {R"({"dtype":"int8","shape":[]})", "'args[0]' has no 'strides'"},
      {vector_of("float32", 3, "1,2"), "it needs 12 bytes of float32, but its storage has 8"},
      {vector_of("float32", -1, "1"), "'args[0]' is no tensor"},
      {vector_of("uint8", 1, "256"), "'args[0].storage[0]' must be an element of uint8"},
      {vector_of("bool", 1, "2"), "must be an element of bool"},
      {vector_of("float32", 1, R"("big")"), "must be an element of float32"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { return argument(bad.first); }, ThrowsMessage<IoError>(HasSubstr(bad.second)));
  }
}

TEST(RecordedCall, AnErrorInTheOutcomeNamesTheField) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("rtol":0)", "must have either 'out' or 'error'"},
      {R"("out":[{"dtype":"int8","shape":[1],"values":[1,2]}])", "'out[0].values' has 2 elements"},
      {R"("out":[{"dtype":"int8","shape":[],"values":[1],"strides":[1]}])", "as long as the shape"},
      {R"("out":[],"after":[{"arg":-1}])", "'after[0].arg' must be a position"},
      {R"("out":[1],"grad":{"cotangents":[],"inputs":[]})", "as long as 'out'"},
      {R"("out":[],"atol":"nan")", "'atol' must be a number"},
      {R"("out":[)", "the line is not JSON"},
  };
  for (const auto& bad : cases) {
    const std::string line = fmt::format(R"({{"id":"a","op":"f","args":[],{}}})", bad.first);
    EXPECT_THAT([&] { return RecordedCall::parse(line); },
                ThrowsMessage<IoError>(HasSubstr(bad.second)));
  }
}

TEST(RecordedCall, RefusesDeepNestingAndImpossibleSizes) {
  EXPECT_THAT([] { return argument(std::string(1'000'000, '[')); },
              ThrowsMessage<IoError>(HasSubstr("nests deeper than 64")));
  EXPECT_EQ(argument("\"\\\"" + std::string(100, '[') + '"').as<std::string>().size(), 101);
  EXPECT_THROW(argument(R"({"dtype":"int8","shape":[-9223090561878065152],"strides":[1],)"
                        R"("offset":0,"storage":[]})"),
               IoError);
}

TEST(RecordedCall, NamesStayText) {
  RecordedCall call;
  call.id = "\"},\\\n\x1b[2J</script>";
  const std::string line = call.to_json();
  EXPECT_EQ(line.find_first_of("\n\x1b"), std::string::npos);
  EXPECT_EQ(RecordedCall::parse(line).id, call.id);
}

TEST(RecordedCallReader, ReportsABadLineWithItsPlaceAndGoesOn) {
  const ScratchFolder folder;
  const std::string path = folder.write("calls.jsonl",
                                        "\r\n[]\n"
                                        R"({"id":"last","op":"f","args":[],"error":"type"})");
  RecordedCallReader reader(path);
  EXPECT_THAT([&] { return reader.next(); },
              ThrowsMessage<IoError>(HasSubstr(path + ":2: the line must be an object")));
  EXPECT_EQ(reader.next().value_or(RecordedCall()).id, "last");
  EXPECT_EQ(reader.location(), path + ":3");
  EXPECT_FALSE(reader.next());
}

TEST(RecordedCallReader, SaysWhyAFileCannotBeRead) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { RecordedCallReader(folder.path() + "/none"); },
              ThrowsMessage<IoError>(HasSubstr("/none: cannot be opened: No such file")));
  RecordedCallReader reader(folder.path());
  EXPECT_THAT([&] { return reader.next(); }, ThrowsMessage<IoError>(HasSubstr("cannot be read")));
  EXPECT_FALSE(reader.next());
}

}  // namespace
}  // namespace strata
