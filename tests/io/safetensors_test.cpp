#include <fmt/ranges.h>
#include <strata/core/allocator.h>
#include <strata/io/safetensors.h>

#include "files.h"

namespace strata {
namespace {

std::string file(const std::string& header, const std::string& data = "") {
  return raw<uint64_t>({header.size()}) + header + data;
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape,
                  std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

std::string one(std::string_view dtype, std::string_view shape, const std::string& data) {
  return file("{" + entry("x", dtype, shape, fmt::format("0,{}", data.size())) + "}", data);
}

std::string two(std::string_view a_offsets, std::string_view b_offsets, const std::string& data) {
  return file("{" + entry("a", "U8", "2", a_offsets) + "," + entry("b", "U8", "2", b_offsets) + "}",
              data);
}

struct Safetensors : FileTest {
  Safetensors() : FileTest([](const std::string& from) { return load_safetensors(from); }) {}
};

TEST_F(Safetensors, KeepsEveryDtypeShapeAndName) {
  save_safetensors(path, awkward_tensors());
  const TensorMap loaded = load_safetensors(path);
  EXPECT_EQ(fingerprint(loaded), fingerprint(awkward_tensors()));
  EXPECT_THAT(loaded.at("stepped"), HasValues({{1, 3}, {5, 7}, {9, 11}}));
  EXPECT_FALSE(loaded.at("weight").requires_grad());
  EXPECT_FALSE(loaded.at("weight").shares_storage(loaded.at("tied")));

  save_safetensors(path, {});
  EXPECT_TRUE(load_safetensors(path).empty());
}

TEST_F(Safetensors, WritesAPaddedHeaderAndTheWidestElementsFirst) {
  save_safetensors(path, {{"a", tensor({7}).to(DType::uint8)}, {"b", tensor({1.5})}});
  EXPECT_EQ(contents_of(path),
            file(R"({"a":{"data_offsets":[4,5],"dtype":"U8","shape":[1]},)"
                 R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[1]}}              )",
                 raw({1.5F}) + "\7"));
}

TEST_F(Safetensors, KeepsMetadata) {
  const std::map<std::string, std::string> metadata = {{"format", "pt"}, {"note", "a\n\"é\""}};
  save_safetensors(path, {{"x", ones({2})}}, metadata);
  EXPECT_EQ(load_safetensors_metadata(path), metadata);
  EXPECT_EQ(load_safetensors(path).size(), 1);
  EXPECT_TRUE(load(file(R"({"__metadata__":null})")).empty());
  EXPECT_TRUE(load_safetensors_metadata(path).empty());
}

TEST_F(Safetensors, FollowsOffsetsRatherThanTheOrderOfTheHeader) {
  const TensorMap loaded = load(two("2,4", "0,2", "\1\2\3\4"));
  EXPECT_THAT(loaded.at("a"), HasValues({3, 4}));
  EXPECT_THAT(loaded.at("b"), HasValues({1, 2}));
}

TEST_F(Safetensors, WidensUnsignedIntegersAndNormalisesBools) {
  EXPECT_EQ(load(one("U16", "", raw<uint16_t>({65535}))).at("x").data<int32_t>()[0], 65535);
  EXPECT_EQ(load(one("U32", "", raw({UINT32_MAX}))).at("x").data<int64_t>()[0], UINT32_MAX);
  EXPECT_EQ(load(one("U64", "", raw({INT64_MAX}))).at("x").data<int64_t>()[0], INT64_MAX);
  expect_refusal(one("U64", "", raw({UINT64_MAX})), "18446744073709551615 does not fit");
  EXPECT_EQ(fingerprint(load(one("BOOL", "3", raw<uint8_t>({0, 2, 255})))), "x: bool[3] 000101\n");
}

TEST_F(Safetensors, HoldsOneCopyOfTheData) {
  save_safetensors(path, {{"x", zeros({1 << 18})}});
  set_memory_cache_limit(set_memory_cache_limit(0));
  const size_t before = memory_stats().bytes_in_use;
  const TensorMap loaded = load_safetensors(path);
  EXPECT_EQ(memory_stats().bytes_in_use + memory_stats().bytes_cached - before, 1 << 20);
}

TEST_F(Safetensors, IsNotSeenByModes) {
  const TensorMap tensors = awkward_tensors();
  CallNames calls;
  const ModeScope scope(calls);
  save_safetensors(path, tensors);
  EXPECT_EQ(load_safetensors(path).size(), tensors.size());
  EXPECT_THAT(calls.names, ::testing::IsEmpty());
}

TEST_F(Safetensors, RefusesDataThatTheHeaderDoesNotTile) {
  expect_refusal(two("0,2", "1,3", "123"), "the tensors 'a' and 'b' overlap");
  expect_refusal(two("0,2", "3,5", "12345"), "a gap of 1 bytes before the tensor 'b'");
  expect_refusal(two("0,2", "2,4", "12345"), "goes on for 1 bytes after its last tensor");
  expect_refusal(two("0,2", "2,4", "123"), "truncated: its tensors need 4 bytes, but 3 follow");
  expect_refusal(two("0,2", "4,2", "1234"), "tensor 'b': its shape [2] takes 2 bytes");
  expect_refusal(two("0,2", "2", "1234"), "has 1 numbers, not 2");
}

TEST_F(Safetensors, RefusesAMalformedHeader) {
  expect_refusal(file("{\"a\""), "not valid JSON");
  expect_refusal(file(std::string("{}\0x", 4)), "not valid JSON");
  expect_refusal(file("[]"), "a JSON array, not an object");
  expect_refusal(file(R"({"a":3})"), "tensor 'a': its description has no 'dtype'");
  expect_refusal(file(R"({"\u001b[2J":1,"\u001b[2J":1})"), R"(the key '\x1b[2J' twice)");
  expect_refusal(file(R"({"__metadata__":{"a":1}})"), "not an object of strings");
  expect_refusal(one("F6_E2M3", "4", "3"), "its dtype is 'F6_E2M3', which Strata lacks");
  for (const char* const shape : {"-1", "1.0", "\"1\"", "[1]", "9223372036854775808"}) {
    expect_refusal(one("U8", shape, "1"), "its 'shape' is not a list of integers");
  }
}

TEST_F(Safetensors, RefusesWhatLiesBeyondItsLimits) {
  expect_refusal(raw({UINT64_MAX}), "the limit is 100000000");
  expect_refusal(raw<uint64_t>({99'999'999}), "the header needs 99999999 bytes, but 0 are left");
  expect_refusal(file("[" + repeated("0,", 10'000'001)), "more than 10000000 values");
  expect_refusal(file(std::string(100'000, '[')), "nests deeper than 64");
  expect_refusal(one("U8", fmt::format("{}", fmt::join(std::vector(65, 1), ",")), "1"),
                 "rank is 65");
  expect_refusal(one("U8", "4294967296,4294967296", ""), "too large");
  expect_refusal(one("F64", "2305843009213693952", ""), "too large");
  expect_refusal(file("{" + entry("x", "U8", "1000000000000000", "0,1000000000000000") + "}"),
                 "truncated");
}

TEST_F(Safetensors, SurvivesEveryTruncationAndDamagedByte) {
  save_safetensors(path, {{"a", ones({2, 3})}, {"b", arange(2)}}, {{"k", "v"}});
  const std::string bytes = contents_of(path);
  expect_refusal_of_every_truncation(bytes);
  // The format has no checksum, so names and values may change, but the sizes must add up.
  damage_every_byte(bytes, [](const TensorMap& loaded) {
    ASSERT_EQ(loaded.size(), 2);
    EXPECT_EQ(loaded.begin()->second.numel() + loaded.rbegin()->second.numel(), 8);
  });
}

TEST_F(Safetensors, RefusesToSaveWhatItCannotAndKeepsTheOldFile) {
  folder.write("sample", "old");
  const auto saving = [&](const TensorMap& tensors) {
    return [&, tensors] { save_safetensors(path, tensors); };
  };
  const Tensor without_data({{2}, DType::uint8}, Storage::placeholder(2));
  EXPECT_THAT(saving({{"w", Tensor()}}), Fails<IoError>(path, "tensor 'w'", "undefined"));
  EXPECT_THAT(saving({{"w", without_data}}), Fails<IoError>("tensor 'w'", "cannot be read"));
  EXPECT_THAT(saving({{"__metadata__", ones({1})}}), Fails<IoError>("reserves the name"));
  EXPECT_THAT(saving({{"\xff", ones({1})}}), Fails<IoError>("not valid UTF-8"));
  EXPECT_EQ(contents_of(path), "old");
}

TEST_F(Safetensors, SaysWhyAFileCannotBeRead) {
  EXPECT_THAT([&] { return load_safetensors(path); }, Fails<IoError>(path, "No such file"));
  EXPECT_THAT([&] { return load_safetensors(folder.path()); }, Fails<IoError>("is a directory"));
}

}  // namespace
}  // namespace strata
