#include <fmt/ranges.h>
#include <strata/io/numpy.h>

#include <filesystem>

#include "files.h"

namespace strata {
namespace {

std::string npy_file(const std::string& header, const std::string& data, uint8_t version = 1) {
  return "\x93NUMPY" + raw<uint8_t>({version, 0}) +
         raw({header.size()}).substr(0, version == 1 ? 2 : 4) + header + data;
}

std::string array(std::string_view descr, std::string_view shape, const std::string& data,
                  std::string_view fortran_order = "False") {
  return npy_file(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}  \n", descr,
                              fortran_order, shape),
                  data);
}

TensorMap without_bfloat16() {
  TensorMap tensors = awkward_tensors();
  tensors.erase("bfloat16");
  return tensors;
}

struct Npy : FileTest {
  Npy() : FileTest([](const std::string& from) { return TensorMap{{"x", load_npy(from)}}; }) {}

  [[nodiscard]] Tensor x(const std::string& bytes) const { return load(bytes).at("x"); }
};

TEST_F(Npy, KeepsEveryDtypeAndShape) {
  for (const auto& [name, value] : without_bfloat16()) {
    save_npy(path, value);
    EXPECT_EQ(fingerprint({{name, load_npy(path)}}), fingerprint({{name, value}}));
  }
}

TEST_F(Npy, WritesTheHeaderThatNumPyDoes) {
  save_npy(path, tensor({1.5, 2.0}));
  std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(contents_of(path), npy_file(header + "\n", raw({1.5F, 2.0F})));
}

TEST_F(Npy, ReadsFortranOrderAsAContiguousTensor) {
  const Tensor loaded = x(array("|u1", "2, 1, 3", "\1\2\3\4\5\6", "True"));
  EXPECT_THAT(loaded, HasValues({{{1, 3, 5}}, {{2, 4, 6}}}));
  EXPECT_TRUE(loaded.is_contiguous());
  EXPECT_EQ(x(array("<f4", "3, 0", "", "True")).sizes(), Dims({3, 0}));
}

TEST_F(Npy, ReadsEitherByteOrderAndWidensUnsignedIntegers) {
  EXPECT_EQ(x(array(">i2", "", "\xfe\x01")).data<int16_t>()[0], -511);
  EXPECT_EQ(x(array(">u2", "", "\xfe\x01")).data<int32_t>()[0], 0xfe01);
  EXPECT_EQ(x(array("<u4", "", "\1\2\3\xff")).data<int64_t>()[0], 0xff030201);
  EXPECT_EQ(x(array(">u8", "", "\1\2\3\4\5\6\7\xff")).data<int64_t>()[0], 0x01020304050607ff);
  EXPECT_THAT(x(array(">f2", "", raw<uint8_t>({0x3e, 0}))), HasValues(1.5));
  expect_refusal(array("<u8", "", raw({UINT64_MAX})), "uint64, which loads as int64");
  EXPECT_EQ(fingerprint(load(array("|b1", "1,", "\7"))), "x: bool[1] 01\n");
}

TEST_F(Npy, ReadsEveryVersionAndStyleOfHeader) {
  for (const uint8_t version : {1, 2, 3}) {
    for (const char* const header : {
             "{'descr': '|i1', 'fortran_order': False, 'shape': (1, 2), }\n",
             "{u'descr': u'<i1', u'fortran_order': False, u'shape': (1L, 2L)}   \n",
             R"({"shape":(1,2,),"fortran_order":True,"descr":"i1"})",
         }) {
      EXPECT_THAT(x(npy_file(header, "\1\2", version)), HasValues({{1, 2}})) << header;
    }
  }
}

TEST_F(Npy, NamesADtypeThatStrataLacks) {
  expect_refusal(array("|O", "1,", "pickle"), "its dtype is object ('|O')");
  expect_refusal(array("<c32", "0,", ""), "its dtype is clongdouble ('<c32')");
  expect_refusal(array("<U3", "0,", ""), "its dtype is str ('<U3')");
  expect_refusal(array("<M8[s]", "0,", ""), "datetime64");
  expect_refusal(npy_file("{'descr': [('a', '<f4')]}", ""), "its dtype is structured");
}

TEST_F(Npy, RefusesAMalformedFile) {
  expect_refusal("PK\3\4....", R"(not a .npy file: it starts with 'PK\x03\x04..')");
  expect_refusal(npy_file("{}", "", 4), "its version is 4.0");
  expect_refusal(npy_file("{'descr': '<f4'}", ""), "lacks 'descr', 'fortran_order' or 'shape'");
  expect_refusal(npy_file("{'shape': (), 'shape': ()}", ""), "the key 'shape' twice");
  expect_refusal(npy_file("{'size': 3}", ""), "unknown key 'size'");
  expect_refusal(npy_file("{} x", ""), "should have nothing more at 'x'");
  expect_refusal(array("|u1", "-1,", ""), "should have a size");
  expect_refusal(array("|u1", "(1,),", ""), "should have a size");
  expect_refusal(array("|u1", "2,", "123"), "goes on for 1 bytes after its array of shape [2]");
  expect_refusal(array("<i2", "2,", "123"), "shape [2] needs 4 bytes, but 3 are left");
}

TEST_F(Npy, RefusesWhatLiesBeyondItsLimits) {
  expect_refusal("\x93NUMPY" + raw<uint16_t>({2, 0, 0xffff}), "the limit is 1048576");
  expect_refusal(array("|u1", fmt::format("{}", fmt::join(std::vector(65, 1), ",")), "1"),
                 "rank is 65");
  expect_refusal(array("<f8", "1000000000000000,", ""), "truncated");
  expect_refusal(array("<f8", "4294967296, 4294967296", ""), "too large");
}

TEST_F(Npy, SurvivesEveryTruncationAndDamagedByte) {
  const std::string bytes = array("<i2", "2, 3", "123456789abc");
  expect_refusal_of_every_truncation(bytes);
  // The format has no checksum, so values may change.
  damage_every_byte(bytes, [](const TensorMap& loaded) { EXPECT_EQ(loaded.at("x").numel(), 6); });
}

TEST_F(Npy, SaysWhatToDoWithBfloat16) {
  folder.write("sample", "old");
  const Tensor value = ones({2}).to(DType::bfloat16);
  EXPECT_THAT([&] { save_npy(path, value); }, Fails<IoError>(path, "no bfloat16", "float32"));
  EXPECT_THAT(([&] { save_npz(path, {{"w", value}}); }), Fails<IoError>("'w'", "save_safetensors"));
  EXPECT_EQ(contents_of(path), "old");
}

struct Npz : FileTest {
  Npz() : FileTest([](const std::string& from) { return load_npz(from); }) {}
};

TEST_F(Npz, KeepsEveryDtypeShapeAndName) {
  TensorMap tensors = without_bfloat16();
  tensors["twice.npy"] = tensors[""] = zeros({10'000});
  for (const bool compress : {false, true}) {
    save_npz(path, tensors, {.compress = compress});
    EXPECT_EQ(fingerprint(load_npz(path)), fingerprint(tensors));
    EXPECT_EQ(std::filesystem::file_size(path) < 10'000, compress);
  }
  save_npz(path, {});
  EXPECT_TRUE(load_npz(path).empty());
}

TEST_F(Npz, ReadsWhatNumPyWrote) {
  EXPECT_EQ(fingerprint(load_npz(fixture("arrays.npz"))),
            fingerprint({{"arr_0", arange(6).view({2, 3}).to(DType::float64)},
                         {"flag", ones({}).to(DType::boolean)}}));
}

TEST_F(Npz, NamesTheEntryThatItRefuses) {
  const std::string good = array("|u1", "", "1");
  expect_refusal(zipped({{"a.npy", good}, {"b.npy", array("|V2", "", "")}}),
                 "entry 'b.npy': its dtype");
  expect_refusal(zipped({{"notes.txt", "some words"}}), "entry 'notes.txt': it is not a .npy file");
  expect_refusal(zipped({{"a.npy", good}, {"a", good}}), "two arrays named 'a'");
}

TEST_F(Npz, NeverGivesWrongValuesForADamagedFile) {
  for (const bool compress : {false, true}) {
    save_npz(path, {{"a", arange(3)}}, {.compress = compress});
    const std::string bytes = contents_of(path);
    expect_refusal_of_every_truncation(bytes);
    damage_every_byte(bytes, [](const TensorMap& loaded) {
      ASSERT_EQ(loaded.size(), 1);
      EXPECT_THAT(loaded.begin()->second, IsClose(arange(3)));
    });
  }
}

}  // namespace
}  // namespace strata
