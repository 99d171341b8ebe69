#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>
#include <strata/io/torch_weights.h>

#include <filesystem>

#include "files.h"

namespace strata {
namespace {

struct TensorFiles : FileTest {
  TensorFiles() : FileTest([](const std::string& from) { return load_tensors(from); }) {}
};

TEST_F(TensorFiles, SavesByExtensionAndLoadsByContent) {
  const TensorMap tensors = {{"0", arange(6).view({2, 3})}};
  for (const auto& [extension, mark] : std::map<std::string, std::string>{
           {".safetensors", "data_offsets"}, {".npz", "PK\3\4"}, {".npy", "NUMPY"}}) {
    save_tensors(path + extension, tensors);
    const std::string bytes = contents_of(path + extension);
    EXPECT_THAT(bytes, ::testing::HasSubstr(mark));
    EXPECT_EQ(fingerprint(load(bytes)), fingerprint(tensors));
    expect_refusal_of_every_truncation(bytes);
  }
  EXPECT_EQ(fingerprint(load_tensors(fixture("protocol_2.pt"))),
            fingerprint(load_torch_weights(fixture("protocol_2.pt"))));
}

TEST_F(TensorFiles, IsNotMisledByALengthThatLooksLikeASignature) {
  std::string header = "{}";
  header.resize(0x4b50, ' ');
  EXPECT_TRUE(load(raw({header.size()}) + header).empty());  // It starts with "PK".
}

TEST_F(TensorFiles, SaysWhatItCannotRead) {
  expect_refusal("", "it is empty");
  expect_refusal("version https://git-lfs", "it starts with 'version https://git-lfs'");
  expect_refusal("\x80\x04}.", "a pickle that torch.save did not write");
  expect_refusal(std::string(257, 'x') + "ustar", "a tar archive");
  expect_refusal(zipped({{"top/archive_format", "pt2"}}), "torch.export.save");
}

TEST_F(TensorFiles, SaysWhatItCannotWrite) {
  const TensorMap tensors = {{"a", ones({1})}, {"b", ones({1})}};
  EXPECT_THAT([&] { save_tensors(path + ".pt", tensors); }, Fails<IoError>(path, "must end in"));
  EXPECT_THAT([&] { save_tensors(path + ".npy", tensors); }, Fails<IoError>("there are 2"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace strata
