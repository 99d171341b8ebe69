#include <strata/io/idx.h>
#include <strata/testing/matchers.h>
#include <zlib.h>

#include <numeric>

#include "memory_cap.h"
#include "scratch_folder.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using Bytes = std::vector<uint8_t>;

Bytes idx(uint8_t type, const std::vector<uint32_t>& sizes, const Bytes& elements) {
  Bytes bytes = {0, 0, type, static_cast<uint8_t>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) {
      bytes.push_back(static_cast<uint8_t>(size >> shift));
    }
  }
  bytes.insert(bytes.end(), elements.begin(), elements.end());
  return bytes;
}

class Idx : public ::testing::Test {
 protected:
  [[nodiscard]] Tensor load(const Bytes& bytes) const {
    return load_idx(folder.write("data.idx", std::string(bytes.begin(), bytes.end())));
  }

  [[nodiscard]] Bytes gzipped(const Bytes& bytes) const {
    const std::string path = folder.path() + "/packed.gz";
    gzFile file = gzopen(path.c_str(), "wb1");
    gzwrite(file, bytes.data(), static_cast<unsigned>(bytes.size()));
    gzclose(file);
    std::ifstream packed(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(packed), {}};
  }

  void expect_refusal(const Bytes& bytes, const std::string& words) const {
    const MemoryCap cap;
    EXPECT_THAT([&] { return load(bytes); },
                ThrowsMessage<IoError>(AllOf(HasSubstr("data.idx"), HasSubstr(words))));
  }

  ScratchFolder folder;
};

TEST_F(Idx, ReadsPlainAndGzippedFilesAlike) {
  const Bytes file = idx(0x08, {2, 3}, {1, 2, 3, 4, 5, 255});
  EXPECT_THAT(load(file), HasValues({{1, 2, 3}, {4, 5, 255}}));
  EXPECT_THAT(load(gzipped(file)), IsClose(load(file)));
}

TEST_F(Idx, ReadsEveryElementTypeAsBigEndian) {
  EXPECT_EQ(load(idx(0x08, {1}, {0xFE})).data<uint8_t>()[0], 254);
  EXPECT_EQ(load(idx(0x09, {1}, {0xFE})).data<int8_t>()[0], -2);
  EXPECT_EQ(load(idx(0x0B, {2}, {0, 0, 0xFE, 0x01})).data<int16_t>()[1], -511);
  EXPECT_EQ(load(idx(0x0C, {1}, {1, 2, 3, 4})).data<int32_t>()[0], 0x01020304);
  EXPECT_EQ(load(idx(0x0D, {1}, {0x3F, 0xC0, 0, 0})).data<float>()[0], 1.5F);
  EXPECT_EQ(load(idx(0x0E, {1}, {0xC0, 0x04, 0, 0, 0, 0, 0, 0})).data<double>()[0], -2.5);
}

TEST_F(Idx, ReadsEmptyAndRankZeroTensors) {
  EXPECT_EQ(load(idx(0x0D, {0, 28}, {})).sizes(), Dims({0, 28}));
  EXPECT_THAT(load(idx(0x08, {}, {7})), HasValues(7));
}

TEST_F(Idx, ReadsAFileOfSeveralMegabytes) {
  Bytes elements(size_t{1500} * 1501);
  std::iota(elements.begin(), elements.end(), 0);
  const Tensor tensor = load(gzipped(idx(0x08, {1500, 1501}, elements)));
  EXPECT_TRUE(std::ranges::equal(tensor.span<uint8_t>(), elements));
}

TEST_F(Idx, RefusesAFileOfAnotherLengthThanItsHeaderSays) {
  expect_refusal({}, "ends within the header");
  expect_refusal({0, 0, 0x08, 2, 0, 0, 0, 1}, "ends within the header");
  expect_refusal(idx(0x0B, {2}, {1, 2, 3}), "int16[2], which is 4 bytes, but 3 follow");
  expect_refusal(idx(0x08, {2}, {1, 2, 3}), "goes on after the uint8[2]");
}

TEST_F(Idx, RefusesHugeSizesWithoutAllocatingThem) {
  expect_refusal(idx(0x08, {UINT32_MAX, 1U << 24}, {1}), "truncated");
  expect_refusal(idx(0x0E, {UINT32_MAX, UINT32_MAX, UINT32_MAX}, {1}), "too large");
  expect_refusal(idx(0x0E, {UINT32_MAX, 1U << 30}, {1}), "overflow");
  expect_refusal(gzipped(idx(0x08, {1U << 31}, {1})), "unpacks to 2147483648 bytes, and the limit");
  expect_refusal(idx(0x08, std::vector<uint32_t>(65, 1), {1}), "rank is 65");
}

TEST_F(Idx, RefusesOtherFormats) {
  expect_refusal({0x89, 'P', 'N', 'G', 0, 0}, "not an IDX file: it starts with the bytes 89 50");
  expect_refusal(idx(0x0A, {1}, {1}), "not an IDX file");
}

TEST_F(Idx, RefusesADamagedGzipStream) {
  Bytes packed = gzipped(idx(0x08, {3}, {1, 2, 3}));
  expect_refusal({packed.begin(), packed.end() - 4}, "the gzip stream ends early");
  packed[packed.size() - 8] ^= 1;  // The checksum.
  expect_refusal(packed, "the gzip stream is damaged");
}

TEST_F(Idx, SaysWhyAFileCannotBeRead) {
  EXPECT_THAT([&] { return load_idx(folder.path() + "/none"); },
              ThrowsMessage<IoError>(HasSubstr("/none': No such file")));
  EXPECT_THAT([&] { return load_idx(folder.path()); },
              ThrowsMessage<IoError>(HasSubstr("Is a directory")));
}

}  // namespace
}  // namespace strata
