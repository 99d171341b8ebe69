#include <strata/core/allocator.h>
#include <strata/io/detail/zip.h>

#include <filesystem>

#include "files.h"

namespace strata::detail {
namespace {

using ::testing::ElementsAre;
using Method = ZipWriter::Method;

TensorMap load_entries(const std::string& path) {
  return with_file("load", path, [&] {
    const ZipReader zip(path);
    TensorMap entries;
    for (const std::string& name : zip.names()) {
      entries[name] = Tensor({{zip.size(name)}, DType::uint8}, zip.read_storage(name));
    }
    return entries;
  });
}

struct Zip : FileTest {
  Zip() : FileTest(load_entries) {}

  [[nodiscard]] std::string archive(Method method, const std::string& text) const {
    ZipWriter zip(method);
    zip.add("a", text);
    zip.add("b", "second");
    zip.save(path);
    return contents_of(path);
  }
};

/// Overwrites part of the first entry's record in the directory.
std::string patched(std::string archive, size_t offset, const std::string& bytes) {
  return archive.replace(archive.find("PK\1\2") + offset, bytes.size(), bytes);
}

constexpr size_t method_field = 10;
constexpr size_t checksum_field = 16;
constexpr size_t packed_size_field = 20;
constexpr size_t size_field = 24;
constexpr size_t name_field = 46;

TEST_F(Zip, KeepsEntriesInOrderWhetherStoredOrDeflated) {
  const Tensor values = arange(1000);
  for (const Method method : {Method::stored, Method::deflated}) {
    ZipWriter writer(method);
    writer.add("top/", "");
    writer.add("top/values", values.storage());
    writer.add("top/empty", Storage::allocate(0));
    writer.add("top/both", "head", bytes_of(values[1]), values.storage());
    writer.save(path);
    EXPECT_EQ(std::filesystem::file_size(path) > 8000, method == Method::stored);

    const ZipReader zip(path);
    EXPECT_THAT(zip.names(), ElementsAre("top/values", "top/empty", "top/both"));
    EXPECT_EQ(zip.top_folder(), "top/");
    EXPECT_EQ(zip.size("top/values"), 8000);
    EXPECT_EQ(zip.read_string("top/empty"), "");
    EXPECT_EQ(zip.read_string("top/both"), "head" + raw<int64_t>({1}));
    const Storage storage = zip.read_storage("top/values");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(storage.data()) % storage_alignment, 0);
    EXPECT_THAT(Tensor(values.spec(), storage), IsClose(values));
    EXPECT_THAT([&] { return zip.read_string("none"); }, Fails<IoError>("no entry 'none'"));
    EXPECT_THAT([&] { return zip.read_string("top/both", 5); }, Fails<IoError>("limit is 5"));
  }
}

TEST_F(Zip, ReadsAnArchiveInsideAnother) {
  ZipWriter outer;
  outer.add("inner", archive(Method::stored, "first"));
  outer.save(path);
  const ZipReader inner(ZipReader(path).read_storage("inner"));
  EXPECT_EQ(inner.read_string("b"), "second");
  EXPECT_EQ(inner.top_folder(), "");
  EXPECT_THAT([] { return ZipReader(Storage::allocate(0)); }, Fails<IoError>("not a zip archive"));
}

TEST_F(Zip, WritesAnArchiveWithoutEntries) {
  ZipWriter().save(path);
  EXPECT_TRUE(ZipReader(path).names().empty());
}

TEST_F(Zip, RefusesToWriteNamesThatWouldNotComeBack) {
  const auto saving = [&](const std::string& name) {
    return [&, name] {
      ZipWriter zip;
      zip.add("a", "");
      zip.add(name, "");
      zip.save(path);
    };
  };
  EXPECT_THAT(saving("a"), Fails<IoError>("entry 'a': it was added twice"));
  EXPECT_THAT(saving("\xff"), Fails<IoError>("UTF-8"));
  EXPECT_THAT(saving(std::string("b\0c", 3)), Fails<IoError>("none of them zero"));
  EXPECT_THAT(saving(std::string(65536, 'b')), Fails<IoError>("at most 65535"));
}

TEST_F(Zip, ChecksChecksumsUnlessTheWriterLeftThemOut) {
  std::string bytes = archive(Method::stored, "first");
  EXPECT_EQ(load(patched(bytes, checksum_field, raw({0}))).size(), 2);
  bytes[bytes.find("first")] = 'F';
  expect_refusal(bytes, "entry 'a': it is damaged: its checksum does not match");
}

TEST_F(Zip, RefusesADirectoryThatLies) {
  const std::string stored = archive(Method::stored, "first");
  const std::string deflated = archive(Method::deflated, std::string(1000, 'x'));
  expect_refusal(patched(stored, name_field, "b"), "the entry 'b' twice");
  expect_refusal(patched(stored, method_field, "\14"), "compressed by method 12");
  expect_refusal(patched(stored, size_field, raw({6})), "5 bytes cannot unpack to the 6");
  expect_refusal(patched(stored, packed_size_field, raw({1 << 30, 1 << 30})), "claims 1073741824");
  expect_refusal(patched(deflated, size_field, raw({1 << 30})), "cannot unpack to the 1073741824");
  expect_refusal(patched(deflated, size_field, raw({999})), "more than its stated size");
  expect_refusal(patched(deflated, size_field, raw({1001})), "it ends 1 bytes early");
}

TEST_F(Zip, SpendsMemoryOnALargeSizeOnlyOnceItIsProven) {
  const std::string honest = archive(Method::deflated, std::string(17 << 20, 'x'));
  EXPECT_EQ(load(honest).at("a").numel(), 17 << 20);
  set_memory_cache_limit(set_memory_cache_limit(0));
  expect_refusal(patched(honest, size_field, raw({(17 << 20) + 1})), "it ends 1 bytes early");
  EXPECT_LT(memory_stats().bytes_cached, 4 << 20);
}

TEST_F(Zip, RefusesABombBeforeUnpackingIt) {
  // Deflate could pack so well, so only the limit speaks against this.
  const std::string stored = archive(Method::stored, std::string(2 << 20, 'x'));
  const std::string bomb =
      patched(patched(stored, method_field, "\x08"), size_field, raw({2'000'000'000}));
  expect_refusal(bomb, "it unpacks to 2000000000 bytes, and the limit");

  const ZipReader zip(folder.write("text", archive(Method::deflated, std::string(8 << 20, ' '))));
  EXPECT_THAT([&] { return zip.read_string("a"); }, Fails<IoError>("8388608 bytes", "the limit"));
}

TEST_F(Zip, SurvivesEveryTruncationAndDamagedByte) {
  for (const Method method : {Method::stored, Method::deflated}) {
    const std::string bytes = archive(method, "first first first");
    expect_refusal_of_every_truncation(bytes);
    damage_every_byte(bytes, [](const TensorMap& entries) {
      std::vector<std::string> texts;  // Names have no checksum.
      for (const auto& [name, entry] : entries) {
        texts.emplace_back(reinterpret_cast<const char*>(entry.raw_data()), entry.numel());
      }
      EXPECT_THAT(texts, ::testing::UnorderedElementsAre("first first first", "second"));
    });
  }
}

}  // namespace
}  // namespace strata::detail
