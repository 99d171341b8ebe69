#include <strata/io/numpy.h>
#include <strata/io/tensor_files.h>
#include <strata/io/torch_weights.h>

#include "pickles.h"

namespace strata {
namespace {

using namespace pickled;
using ::testing::ElementsAre;

constexpr std::array value_files = {"values_2.pt", "values_5.pt", "values_legacy.pt"};

/// What a file has under `prefix`, without that.
TensorMap part_of(const TensorFile& file, const std::string& prefix) {
  TensorMap part;
  for (const auto& [name, value] : file.tensors) {
    if (name.starts_with(prefix)) {
      part[name.substr(prefix.size())] = value;
    }
  }
  return part;
}

std::vector<std::string> left_out_of(const TensorFile& file, const std::string& prefix = "") {
  std::vector<std::string> lines;
  for (const auto& [name, type] : file.left_out) {
    if (name.starts_with(prefix)) {
      lines.push_back(fmt::format("{}: {}", name.substr(prefix.size()), type));
    }
  }
  return lines;
}

Tensor whole(int64_t number) { return Tensor::from_number(number); }

std::string object(const std::string& state) {
  return global("models", "Node") + ")\x81" + state + "b";
}

/// As Python 2 and NumPy 1 wrote an array of int16.
std::string old_array(const std::string& shape, const std::string& bytes) {
  const std::string dtype = global("numpy", "dtype") + tuple("U\2i2K" + raw<char>({0}) + "K\1") +
                            "R" + tuple("K\3U\1<NNN") + "b";
  return global("numpy.core.multiarray", "_reconstruct") + ")R" +
         tuple("K\1" + tuple(shape) + dtype + "\x89" + bytes) + "b";
}

/// A file from before PyTorch 1.6, whose storage "0" has four floats.
std::string legacy_file(const std::string& value, uint64_t count = 4) {
  std::string bytes;
  for (const std::string& item : {std::string("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"),
                                  integer(1001), dict(""), value, tuple(text("0"))}) {
    bytes += "\x80\x02" + item + ".";
  }
  return bytes + raw({count}) + raw({1.0F, 2.0F, 3.0F, 4.0F});
}

struct PickledValues : FileTest {
  PickledValues() : FileTest([](const std::string& from) { return load_tensors(from); }) {}

  [[nodiscard]] std::string saved(const std::string& value) const {
    return zipped({{"top/data.pkl", "\x80\x02" + value + "."},
                   {"top/data/0", raw({1.0F, 2.0F, 3.0F, 4.0F})}});
  }
};

TEST_F(PickledValues, LoadsNumpyArraysAndScalars) {
  const Tensor grid = arange(6).view({1, 2, 3}).to(DType::float32);
  for (const char* const name : value_files) {
    const TensorFile file = load_tensor_file(fixture(name));
    EXPECT_EQ(fingerprint(part_of(file, "numpy.")),
              fingerprint({{"c", grid},
                           {"f", grid},
                           {"k", grid.permute({2, 0, 1})},
                           {"big", grid.to(DType::int32)},
                           {"half", full({}, 1.5, DType::float16)},
                           {"ragged.0", ones({1}, DType::float64)}}));
    EXPECT_THAT(left_out_of(file, "numpy."),
                ElementsAre("ragged.1: None", "words: numpy.ndarray of str",
                            "seed: numpy.generic of uint64 beyond int64"));
  }
}

TEST_F(PickledValues, LoadsEveryStandardContainer) {
  for (const char* const name : value_files) {
    const TensorFile file = load_tensor_file(fixture(name));
    EXPECT_EQ(fingerprint(part_of(file, "containers.")), fingerprint({{"0.a.0", whole(1)},
                                                                      {"1.b", whole(2)},
                                                                      {"2.0", whole(3)},
                                                                      {"3.0", whole(4)},
                                                                      {"4.0", whole(5)},
                                                                      {"5.0", ones({1})},
                                                                      {"5.1", whole(6)},
                                                                      {"6.a", whole(7)},
                                                                      {"7.a", whole(8)},
                                                                      {"8.0", ones({})},
                                                                      {"8.1", whole(0)}}));
    EXPECT_THAT(left_out_of(file, "containers."),
                ElementsAre("7: __main__.Settings", "9: bytes", "10: slice", "11: list of str"));
  }
}

TEST_F(PickledValues, NamesEveryKindOfKey) {
  for (const char* const name : value_files) {
    EXPECT_EQ(fingerprint(part_of(load_tensor_file(fixture(name)), "keys.")),
              fingerprint({{R"(('a', 'b\''))", whole(0)},
                           {"None", whole(1)},
                           {"raw", whole(2)},
                           {"-1180591620717411303424", whole(3)},
                           {"Split(1)", whole(4)},
                           {"5", whole(5)},
                           {"é猫", whole(6)},
                           {"#7", whole(7)},
                           {"#7:key", ones({1})},
                           {"#8", whole(8)},
                           {"8", whole(9)}}));
  }
}

TEST_F(PickledValues, ListsObjectsAndLoadsOnlyTheTensorsInThem) {
  for (const char* const name : value_files) {
    const TensorFile file = load_tensor_file(fixture(name));
    EXPECT_EQ(fingerprint(part_of(file, "objects.")),
              fingerprint({{"net.weight", tensor({3.0})},
                           {"net.count", whole(4)},
                           {"net.inner.weight", tensor({3.0})},
                           {"net.inner.count", whole(4)},
                           {"args.child.mean", zeros({1}, DType::float64)},
                           {"ema.shadow", ones({1})},
                           {"marked", tensor({2.0})},
                           {"marked.scale", ones({1})}}));
    EXPECT_THAT(left_out_of(file, "objects."),
                ElementsAre("net: __main__.Net", "args: argparse.Namespace",
                            "ema: __main__.Average", ::testing::EndsWith("PurePosixPath"),
                            "split: __main__.Split", "version: torch.torch_version.TorchVersion"));
    EXPECT_EQ(fingerprint(load_torch_weights(fixture(name), {.memory_map = true})),
              fingerprint(file.tensors));
  }
}

TEST_F(PickledValues, LoadsAnNpzFileWithOtherValuesBesideItsNumbers) {
  const TensorFile file = load_tensor_file(fixture("mixed.npz"));
  EXPECT_EQ(fingerprint(file.tensors),
            fingerprint({{"x", arange(6).view({1, 2, 3}).to(DType::float32)},
                         {"meta.lr", Tensor::from_number(0.5)},
                         {"meta.std", ones({1}, DType::float64)}}));
  EXPECT_THAT(left_out_of(file),
              ElementsAre("classes: numpy.ndarray of str", "none: None", "meta.by: str"));
  EXPECT_EQ(fingerprint(load_npz(fixture("mixed.npz"))), fingerprint(file.tensors));

  const std::string meta = detail::ZipReader(fixture("mixed.npz")).read_string("meta.npy");
  EXPECT_EQ(fingerprint(load(meta)), fingerprint(part_of(file, "meta.")));
  const std::string x = detail::ZipReader(fixture("mixed.npz")).read_string("x.npy");
  expect_refusal(zipped({{"meta.npy", meta}, {"meta.lr.npy", x}}), "both be named 'meta.lr'");
}

TEST_F(PickledValues, AcceptsATensorAsAnArgumentIfItHasANameElsewhere) {
  const std::string box = global("models", "Box") + "h\1\x85R";
  EXPECT_THAT(load(saved(tuple(view(1, 1, 1) + "q\1" + box))).at("0"), HasValues({2.0}));
  const std::string factory = global("collections", "defaultdict") + tuple(box) + "R";
  expect_refusal(saved(view(1, 1, 1) + "q\1" + "0" + factory), "that tensor would be lost");
}

TEST_F(PickledValues, ReadsWhatPython2Wrote) {
  const std::string part = tuple(text("storage") + global("torch", "FloatStorage") + text("0") +
                                 text("cpu") + integer(4) + tuple(text("1") + "K\1K\3")) +
                           "Q";
  const std::string parameter = global("torch.nn.parameter", "Parameter") +
                                global("torch._utils", "_rebuild_tensor") +
                                tuple(part + "K\1K\2\x85K\1\x85") + "R\x85R";
  const std::string old_object = "(" + global("models", "Old") + "o" + dict("U\1w" + part) + "b";
  const TensorMap loaded = load(
      legacy_file(tuple(parameter + old_array("K\1", "U\2\7\1") + "I5000000000\n" + old_object)));
  EXPECT_EQ(fingerprint(loaded), fingerprint({{"0", tensor({3.0, 4.0})},
                                              {"1", tensor({263}).to(DType::int16)},
                                              {"2", whole(5'000'000'000)},
                                              {"3.w", tensor({2.0, 3.0, 4.0})}}));
}

TEST_F(PickledValues, ReadsAnOldFileWhosePickleIsLong) {
  // The names of the classes come to lie across the ends of the windows in which it is read.
  for (size_t size = 65'300; size < 65'540; size += 10) {
    const std::string value = tuple(text(std::string(size, 'x')) + view(3, 1, 1) +
                                    text(std::string(200'000, 'y')) + view(0, 1, 1));
    EXPECT_EQ(fingerprint(load(legacy_file(value))),
              fingerprint({{"1", tensor({4.0})}, {"3", tensor({1.0})}}));
  }
}

TEST_F(PickledValues, RefusesAnOldFileAtOddsWithItself) {
  const std::string bytes = legacy_file(view(0, 4, 1));
  expect_refusal_of_every_truncation(bytes);
  expect_refusal(bytes + "x", "goes on for 1 bytes after its last storage");
  expect_refusal(legacy_file(view(0, 4, 1), UINT64_MAX), "storage '0': it is truncated");
  expect_refusal(legacy_file("N"), "the pickle does not mention it");
  const std::string shorter = legacy_file(view(0, 1, 1), 3);
  expect_refusal(shorter.substr(0, shorter.size() - 4), "no storage '0' of 16 bytes");
}

TEST_F(PickledValues, RefusesNumpyValuesThatLieOrShareTheirBytes) {
  expect_refusal(saved(old_array("K\2", "U\2ab")), "shape [2] and dtype '<i2' has 2 bytes");
  expect_refusal(saved(old_array(integer(int64_t{1} << 50), "U\2ab")), "has 2 bytes");
  const std::string shared = text(std::string(100'000, 'x')) + "q\1";
  expect_refusal(saved(tuple(shared + repeated(old_array(integer(50'000), "h\1"), 100))),
                 "share their bytes");
}

TEST_F(PickledValues, LeavesOutAnyTangleWithoutTensorsAndBoundsThoseWithThem) {
  EXPECT_TRUE(load(saved(object("N" + repeated("2\x86", 60) + repeated("\x85", 10'000)))).empty());
  expect_refusal(saved(object(view(0, 1, 1) + repeated("2\x86", 60))), "unfold beyond the limits");
  expect_refusal(saved(object(view(0, 1, 1) + repeated("\x85", 200))), "deeper than the limit");
  expect_refusal(saved(dict("N" + repeated("2\x86", 60) + "K\1")), "bytes of names");
  EXPECT_TRUE(load(saved(dict("]q\1h\1aK\1"))).contains("#0"));  // The key holds itself.
}

TEST_F(PickledValues, SurvivesDamageToAFileWithoutChecksums) {
  const std::string bytes = contents_of(fixture("values_legacy.pt"));
  std::mt19937 random(bytes.size());
  int refused = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::string damaged = bytes;
    damaged[random() % bytes.size()] = static_cast<char>(random());
    try {
      (void)load_tensors(std::as_bytes(std::span(damaged)));
    } catch (const IoError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 1500);
}

}  // namespace
}  // namespace strata
