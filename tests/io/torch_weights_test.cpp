#include <fmt/ranges.h>
#include <strata/io/torch_weights.h>

#include "pickles.h"

namespace strata {
namespace {

using namespace pickled;

Storage storage_of(const std::string& bytes) {
  Storage storage = Storage::allocate(std::ssize(bytes));
  std::ranges::copy(std::as_bytes(std::span(bytes)), storage.data());
  return storage;
}

struct TorchWeights : FileTest {
  TorchWeights() : FileTest([](const std::string& from) { return load_torch_weights(from); }) {}

  [[nodiscard]] std::string saved(const std::string& value,
                                  std::map<std::string, std::string> entries = {}) const {
    entries.emplace("top/data.pkl", "\x80\x02" + value + ".");
    entries.emplace("top/data/0", raw({1.0F, 2.0F, 3.0F, 4.0F}));
    return zipped(entries);
  }
};

TEST_F(TorchWeights, ReadsACheckpointThatPyTorchWrote) {
  const Tensor weight = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const TensorMap expected = {{"model.0.weight", weight},
                              {"model.1.weight", weight},
                              {"views.0", weight},
                              {"views.1", tensor({2.0, 4.0})},
                              {"buffer", tensor({0.5}).to(DType::bfloat16)},
                              {"state.7", tensor({65535}).to(DType::int32)},
                              {"numbers.0", Tensor::from_number(3)},
                              {"numbers.1", Tensor::from_number(-(int64_t{1} << 40))},
                              {"numbers.2", Tensor::from_number(0.1)},
                              {"numbers.3", Tensor::from_number(true)},
                              {"numbers.4.0", Tensor::from_number(5)}};
  for (const char* const name : {"protocol_2.pt", "protocol_5.pt"}) {
    const TensorMap loaded = load_torch_weights(fixture(name));
    EXPECT_EQ(fingerprint(loaded), fingerprint(expected));
    EXPECT_TRUE(loaded.at("model.0.weight").is_same(loaded.at("model.1.weight")));
    EXPECT_TRUE(loaded.at("views.1").shares_storage(loaded.at("views.0")));
    EXPECT_FALSE(loaded.at("views.0").requires_grad());
  }
}

TEST_F(TorchWeights, KeepsRequiresGradWhenReadingBytes) {
  const TensorMap loaded =
      detail::load_torch_weights(storage_of(contents_of(fixture("protocol_2.pt"))));
  EXPECT_TRUE(loaded.at("views.0").requires_grad());
  EXPECT_FALSE(loaded.at("model.0.weight").requires_grad());
  EXPECT_TRUE(loaded.at("views.0").shares_storage(loaded.at("model.0.weight")));
}

TEST_F(TorchWeights, NamesALoneTensorZeroAndBringsItToTheCpu) {
  EXPECT_THAT(load(saved(view(1, 2, 2))).at("0"), HasValues({2.0, 4.0}));
  EXPECT_THAT(load(saved(view(3, 3, 0))).at("0"), HasValues({4.0, 4.0, 4.0}));
}

TEST_F(TorchWeights, ReadsABigEndianFile) {
  const std::string one_and_a_half = raw<uint8_t>({0x3f, 0xc0, 0, 0});
  const std::string bytes =
      saved(view(0, 1, 1), {{"top/byteorder", "big"}, {"top/data/0", repeated(one_and_a_half, 4)}});
  EXPECT_THAT(load(bytes).at("0"), HasValues({1.5}));
}

TEST_F(TorchWeights, RefusesATensorThatItCannotHoldRatherThanLeaveItOut) {
  const auto made_by = [](const std::string& module, const std::string& name) {
    return global(module, name) + ")R";
  };
  expect_refusal(saved(made_by("torch._utils", "_rebuild_sparse_tensor")), "call to_dense()");
  expect_refusal(saved(made_by("torch._utils", "_rebuild_meta_tensor_no_storage")), "has no data");
  expect_refusal(saved(made_by("torch.storage", "_load_from_bytes")), "rather than torch.save");
  std::string quantized = view(0, 1, 1);
  quantized.replace(quantized.find("Float"), 5, "QInt8");
  expect_refusal(saved(quantized), "'torch.QInt8Storage', which Strata lacks; call dequantize()");
  expect_refusal(
      saved(dict(text("a") + global("models", "Box") + tuple(tuple(view(0, 1, 1))) + "R")),
      "'a' is made by calling 'models.Box' with a tensor");
  expect_refusal(saved("(imodels\nNet\n"), "opcode 0x69");
}

TEST_F(TorchWeights, RefusesAViewThatItCannotRebuild) {
  expect_refusal(saved(view(2, 3, 1)), "needs 20 bytes of float32, but its storage has 16");
  expect_refusal(saved(view(0, 3, INT64_MAX)), "overflows");
  expect_refusal(saved(view(3, 2, -1)), "an offset of -1");
  expect_refusal(saved(view(0, 1, 1, dict(text("zero") + "\x88"))), "unknown flag 'zero'");
  expect_refusal(saved(view(0, 1, 1), {{"top/data/0", "1234"}}), "should have 16 bytes");
  expect_refusal(zipped({{"top/data.pkl", "\x80\x02" + view(0, 1, 1) + "."}}),
                 "no entry 'top/data/0'");
}

TEST_F(TorchWeights, RefusesValuesWithoutANameOfTheirOwn) {
  expect_refusal(saved(dict(text("a.0") + integer(1) + text("a") + tuple(integer(2)))),
                 "both be named 'a.0'");
}

TEST_F(TorchWeights, RefusesCyclesDepthAndExponentialSharing) {
  expect_refusal(saved("]q\1h\1a"), "hold themselves");
  expect_refusal(saved("N" + repeated("\x85", 200'000)), "deeper than the limit of 100");
  expect_refusal(saved("K\1" + repeated("2\x86", 60)), "unfold beyond the limits");
  expect_refusal(saved("N" + repeated("2\x86", 60)), "unfold beyond the limits");
  expect_refusal(saved("Nr\xff\xff\xff\xff"), "steps, which is the limit");
  // A call whose arguments are its own.
  const std::string rebuild = global("torch._tensor", "_rebuild_from_type_v2");
  expect_refusal(saved(rebuild + "]q\1(" + rebuild + "2h\1NeR"), "malformed");
}

TEST_F(TorchWeights, AllowsASmallPickleOnlyLittleWork) {
  expect_refusal(saved("Nr" + raw({0xff'ffff})), "the limit for its size");
  expect_refusal(saved("K\1" + repeated("2\x86", 21)), "unfold beyond the limits");
  expect_refusal(saved(dict(text(std::string(100'000, 'k')) + "K\1" + repeated("2\x86", 13))),
                 "bytes of names");
  const std::string pairs = tuple(tuple("K\1K\1\x86" + repeated("2", 2000))) + "q\2";
  expect_refusal(saved(global("collections", "OrderedDict") + "q\1" + pairs + "R" +
                       repeated("0h\1h\2R", 2000)),
                 "the limit for its size");
  EXPECT_EQ(load(saved(tuple(repeated("N", 1'000'000) + "K\1"))).size(), 1);
}

TEST_F(TorchWeights, SaysWhatElseAFileIs) {
  expect_refusal(saved("N", {{"top/constants.pkl", ""}}), "TorchScript");
  expect_refusal(zipped({{"top/archive_format", "pt2"}}), "load_program()");
  expect_refusal(zipped({{"x.npy", ""}}), "without data.pkl");
  expect_refusal(zipped({{"top/data.pkl", "\x80\x06N."}}), "protocol 6");
}

TEST_F(TorchWeights, NeverGivesWrongValuesForADamagedFile) {
  const std::string bytes = saved(view(1, 2, 2));
  expect_refusal_of_every_truncation(bytes);
  damage_every_byte(bytes, [](const TensorMap& loaded) {
    EXPECT_EQ(fingerprint(loaded), fingerprint({{"0", tensor({2.0, 4.0})}}));
  });
}

// With a checksum of 0, as PyTorch can write, nothing but the parser stands in the way.
TEST_F(TorchWeights, SurvivesADamagedPickle) {
  for (const char* const name : {"protocol_2.pt", "protocol_5.pt"}) {
    std::string archive = contents_of(fixture(name));
    const detail::ZipReader zip(fixture(name));
    const std::string pickle = zip.read_string(zip.top_folder() + "data.pkl");
    archive.replace(archive.find("PK\1\2") + 16, 4, raw({0}));
    const size_t start = archive.find(pickle);
    damage_every_byte(
        archive,
        [](const TensorMap& loaded) {
          EXPECT_THAT(fingerprint(loaded), ::testing::HasSubstr("float32"));
        },
        start, start + pickle.size());
  }
  const std::string value = dict(text("w") + view(0, 4, 1));
  for (size_t size = 0; size < value.size(); size += 7) {
    expect_refusal(zipped({{"top/data.pkl", "\x80\x02" + value.substr(0, size)}}), "truncated");
  }
}

}  // namespace
}  // namespace strata
