#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>

#include <filesystem>

#include "files.h"

namespace strata {
namespace {

struct Shards : ::testing::Test {
  Shards() {
    save(first, {{"a", all.at("a")}, {"b", all.at("b")}});
    save(second, {{"c", all.at("c")}});
  }

  [[nodiscard]] std::string at(const std::string& name) const { return folder.path() + "/" + name; }

  void save(const std::string& name, const TensorMap& tensors) const {
    save_safetensors(at(name), tensors);
  }

  void write_index(const std::map<std::string, std::string>& weight_map,
                   const std::string& name = "model.safetensors.index.json") const {
    std::vector<std::string> pairs;
    pairs.reserve(weight_map.size());
    for (const auto& [tensor, shard] : weight_map) {
      pairs.push_back(fmt::format(R"("{}": "{}")", tensor, shard));
    }
    folder.write(name, fmt::format("{{\n  \"weight_map\": {{{}}}}}", fmt::join(pairs, ",")));
  }

  [[nodiscard]] std::string loaded() const { return fingerprint(load_tensors(folder.path())); }

  void expect_refusal(const std::string& words) const {
    EXPECT_THAT([&] { return loaded(); }, Fails<IoError>(folder.path(), words));
  }

  ScratchFolder folder;
  const std::string first = "model-00001-of-00002.safetensors";
  const std::string second = "model-00002-of-00002.safetensors";
  const TensorMap all = {{"a", arange(2)}, {"b", ones({3})}, {"c", zeros({1, 2})}};
};

TEST_F(Shards, LoadByIndexOrByFolderAndIgnoreOtherFiles) {
  write_index({{"a", first}, {"b", first}, {"c", second}});
  save("model-00001-of-00007.safetensors", {{"stale", ones({1})}});
  folder.write("config.json", "{}");
  EXPECT_EQ(loaded(), fingerprint(all));
  EXPECT_EQ(fingerprint(load_tensors(at("model.safetensors.index.json"), {.memory_map = true})),
            fingerprint(all));
}

TEST_F(Shards, LoadWithoutAnIndexIfAllAreThere) {
  folder.write("._" + first, "junk");
  EXPECT_EQ(loaded(), fingerprint(all));
  std::filesystem::remove(at(first));
  expect_refusal("shard '" + first + "': No such file");
}

TEST_F(Shards, MayBeFromTorchSaveAndBehindLinks) {
  std::filesystem::create_symlink(fixture("protocol_2.pt"), at("one.bin"));
  write_index({{"buffer", "one.bin"}, {"left_out.0", "one.bin"}}, "pytorch_model.bin.index.json");
  const TensorFile file = load_tensor_file(folder.path());
  EXPECT_EQ(fingerprint(file.tensors), fingerprint(load_tensors(fixture("protocol_2.pt"))));
  EXPECT_EQ(file.left_out.front(), (LeftOut{"left_out.0", "str"}));
}

TEST_F(Shards, AFolderStandsForItsUsualOrItsOnlyWeights) {
  save("other.safetensors", {{"other", ones({1})}});
  expect_refusal("several sets of weights");
  std::filesystem::remove(at(first));
  std::filesystem::remove(at(second));
  EXPECT_EQ(loaded(), fingerprint({{"other", ones({1})}}));
  folder.write("pytorch_model.bin", "version https://git-lfs");
  expect_refusal("file 'pytorch_model.bin': it is not a safetensors");
  save("model.safetensors", all);
  EXPECT_EQ(loaded(), fingerprint(all));

  const ScratchFolder empty;
  EXPECT_THAT([&] { return load_tensors(empty.path()); }, Fails<IoError>("a folder without"));
}

TEST_F(Shards, MustHaveWhatTheIndexSaysAndMayHaveMore) {
  write_index({{"a", first}, {"c", second}});
  EXPECT_EQ(loaded(), fingerprint(all));
  write_index({{"a", first}, {"b", second}});
  expect_refusal("shard '" + second + "': it lacks the tensor 'b'");
  write_index({{"a", first}, {"c", "zzz"}});
  folder.write(first, "not read");
  expect_refusal("shard 'zzz': No such file");
}

TEST_F(Shards, MayRepeatATensorOnlyWithTheSameValues) {
  save(second, {{"b", all.at("b")}, {"c", all.at("c")}});
  EXPECT_EQ(loaded(), fingerprint(all));
  save(second, {{"b", zeros({3})}});
  expect_refusal("an earlier shard has the tensor 'b' too, and they differ");
}

TEST_F(Shards, CannotLeaveTheFolder) {
  for (const std::string& name : {at(first), "../" + first, "sub/../" + first, std::string(".."),
                                  std::string(), first + "\\u0000"}) {
    write_index({{"a", name}});
    expect_refusal("which is no name of a file beside it");
  }
  write_index({{"a", "model.safetensors.index.json"}});
  expect_refusal("it is JSON; an index of shards is read only by its own path");
}

TEST_F(Shards, RefuseOtherJson) {
  const auto expect = [&](const std::string& text, const std::string& words) {
    EXPECT_THAT([&] { return load_tensors(folder.write("index", text)); }, Fails<IoError>(words));
  };
  expect(R"({"model_type": "llama"})", "no index of shards");
  expect(R"({"weight_map": {"a": 1}})", "puts the tensor 'a' in number");
  expect(R"({"weight_map": {"a": "x", "a": "y"}})", "the key 'a' twice");
  expect(R"({"weight_map": )", "not valid JSON");
  expect(R"({"weight_map": )" + std::string(100, '['), "nests deeper than 64");
}

}  // namespace
}  // namespace strata
