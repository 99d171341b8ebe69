#include <strata/io/numpy.h>
#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>
#include <strata/kernels/pointwise.h>

#include <filesystem>

#include "files.h"

namespace strata {
namespace {

constexpr LoadOptions mapped{.memory_map = true};

/// Whether the system says that the bytes lie in a mapping of the file.
bool lies_in(const Storage& storage, const std::string& file) {
  const auto address = reinterpret_cast<uintptr_t>(storage.borrowed_data());
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (address >= std::stoull(line, nullptr, 16) &&
        address < std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) {
      return line.find(std::filesystem::path(file).filename()) != std::string::npos;
    }
  }
  return false;
}

struct Mapping : FileTest {
  Mapping() : FileTest([](const std::string& file) { return load_tensors(file, mapped); }) {}

  const std::array<std::string, 3> files = {path + ".safetensors", path + ".npz", path + ".npy"};
};

TEST_F(Mapping, MapsEveryTensorOfStratasOwnFilesThatNeedsNoConversion) {
  TensorMap tensors = awkward_tensors();
  tensors.erase("bfloat16");
  std::erase_if(tensors, [](const auto& named) { return named.first.starts_with("float8"); });
  for (const std::string& file : {files[0], files[1]}) {
    save_tensors(file, tensors);
    const TensorMap loaded = load_tensors(file, mapped);
    EXPECT_EQ(fingerprint(loaded), fingerprint(tensors));
    for (const auto& [name, value] : loaded) {
      EXPECT_EQ(lies_in(value.storage(), file), name != "bool" && name != "empty") << name;
      EXPECT_FALSE(value.storage().is_exposed());
    }
    EXPECT_FALSE(lies_in(load_tensors(file).at("weight").storage(), file));
  }
}

TEST_F(Mapping, MapsWhatPyTorchWroteAndKeepsItsTies) {
  const std::string file = fixture("protocol_2.pt");
  const TensorMap loaded = load_tensors(file, mapped);
  EXPECT_EQ(fingerprint(loaded), fingerprint(load_tensors(file)));
  EXPECT_TRUE(lies_in(loaded.at("views.1").storage(), file));
  EXPECT_TRUE(loaded.at("views.1").shares_storage(loaded.at("model.0.weight")));
  EXPECT_FALSE(lies_in(loaded.at("state.7").storage(), file));  // It is uint16.
}

TEST_F(Mapping, KeepsWritesFromTheFileAndFromOtherLoads) {
  for (const std::string& file : files) {
    save_tensors(file, {{"0", ones({5000})}});
    const std::string before = contents_of(file);
    const Tensor written = load_tensors(file, mapped).at("0");
    const Tensor other = load_tensors(file, mapped).at("0");
    written.add_(1);
    EXPECT_THAT(written, IsClose(full({5000}, 2.0)));
    EXPECT_THAT(other, IsClose(ones({5000})));
    EXPECT_EQ(contents_of(file), before);
  }
}

TEST_F(Mapping, OutlivesASaveOverTheFileAndItsRemoval) {
  for (const std::string& file : files) {
    save_tensors(file, {{"0", arange(5000)}});
    const Tensor old = load_tensors(file, mapped).at("0");
    save_tensors(file, {{"0", old.slice(0, 1, 3)}});
    EXPECT_THAT(load_tensors(file, mapped).at("0"), HasValues({1, 2}));
    std::filesystem::remove(file);
    EXPECT_THAT(old, IsClose(arange(5000)));
  }
}

TEST_F(Mapping, FreeingATensorLeavesTheWritesToItsNeighbours) {
  save_safetensors(path, {{"a", zeros({3000})}, {"b", zeros({3000})}, {"c", zeros({3000})}});
  TensorMap loaded = load_safetensors(path, mapped);
  loaded.at("a").add_(1);
  loaded.at("c").add_(1);
  loaded.erase("b");
  EXPECT_THAT(mul(loaded.at("a"), loaded.at("c")), IsClose(ones({3000})));
}

TEST_F(Mapping, ReadsWhatIsMisalignedOrCompressed) {
  const std::string header = R"({"x":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}} )";
  const Tensor x = load(raw({header.size()}) + header + raw({1.5F})).at("x");
  EXPECT_THAT(x, HasValues({1.5}));
  EXPECT_FALSE(lies_in(x.storage(), path));

  save_npz(path, {{"x", arange(3)}}, {.compress = true});
  EXPECT_THAT(load_npz(path, mapped).at("x"), HasValues({0, 1, 2}));
}

TEST_F(Mapping, AlignsZipEntriesWhateverComesBeforeAndNeverGivesTheSameMemoryTwice) {
  detail::ZipWriter writer;
  for (int64_t i = 1; i <= 70; ++i) {
    writer.add(fmt::format("text é {}", i), std::string(i, 't'));
    writer.add(std::string(i, 'n'), arange(i).storage());
  }
  writer.save(path);
  const detail::ZipReader zip(path, mapped);
  for (int64_t i = 1; i <= 70; ++i) {
    const Storage first = zip.read_storage(std::string(i, 'n'));
    const Storage second = zip.read_storage(std::string(i, 'n'));
    EXPECT_TRUE(lies_in(first, path));
    EXPECT_EQ(reinterpret_cast<uintptr_t>(first.borrowed_data()) % 64, 0);
    EXPECT_FALSE(lies_in(second, path));
    EXPECT_THAT(Tensor({{i}, DType::int64}, first), IsClose(arange(i)));
  }
}

TEST_F(Mapping, NeverMapsBeyondTheEndOfADamagedFile) {
  for (const std::string& file : files) {
    save_tensors(file, {{"0", arange(3)}});
    const std::string bytes = contents_of(file);
    expect_refusal_of_every_truncation(bytes);
    damage_every_byte(bytes, [](const TensorMap& loaded) { EXPECT_NE(fingerprint(loaded), ""); });
  }
}

TEST_F(Mapping, AReadOfManyPiecesStillNoticesOneChangedByte) {
  const Tensor values = arange(300'001);
  save_npz(path, {{"x", values}});
  EXPECT_THAT(load_npz(path).at("x"), IsClose(values));
  std::string bytes = contents_of(path);
  bytes[2'000'000] ^= 1;
  EXPECT_THAT([&] { return load_npz(folder.write("changed", bytes)); }, Fails<IoError>("checksum"));
}

TEST_F(Mapping, ABufferGivesCopies) {
  for (const std::string& file : files) {
    save_tensors(file, {{"0", arange(3)}});
    std::string bytes = contents_of(file);
    const TensorMap loaded = load_tensors(std::as_bytes(std::span(bytes)));
    std::ranges::fill(bytes, 'x');
    EXPECT_THAT(loaded.at("0"), HasValues({0, 1, 2}));
  }
  EXPECT_THAT([] { return load_tensors(std::span<const std::byte>()); },
              Fails<IoError>("cannot load a buffer of 0 bytes: it is empty"));
}

}  // namespace
}  // namespace strata
