#include <strata/io.h>
#include <strata/io/call_recorder.h>
#include <strata/io/dlpack.h>
#include <strata/io/recorded_call.h>
#include <strata/kernels/complex.h>
#include <strata/kernels/pointwise.h>
#include <strata/testing/replay.h>

#include "files.h"

namespace strata {
namespace {

struct ComplexFiles : FileTest {
  using Complex = std::complex<double>;

  ComplexFiles() : FileTest([](const std::string& from) { return load_tensors(from); }) {}

  /// The `z` of data/README.md.
  static Tensor sample(DType dtype) {
    return tensor({{Complex(1, 2), Complex(3, -4)}, {Complex(0, 0.5), Complex(-1, 0)}}, dtype);
  }

  static TensorMap awkward() {
    const Tensor fine = tensor({Complex(0.1, -0.0), Complex(INFINITY, 1e-300)}, DType::complex128);
    return {{"single", sample(DType::complex64).t()},
            {"double", sample(DType::complex128).t()},
            {"fine", fine},
            {"scalar", fine[0]},
            {"empty", zeros({0, 2}, DType::complex128)},
            {"pairs", ones({3, 2}, DType::float64)}};
  }
};

TEST_F(ComplexFiles, EveryWriterKeepsEveryBit) {
  for (const char* const extension : {".safetensors", ".npz"}) {
    save_tensors(path + extension, awkward());
    EXPECT_EQ(fingerprint(load_tensors(path + extension)), fingerprint(awkward()));
  }
}

TEST_F(ComplexFiles, SafetensorsHoldsComplex128AsMarkedPairs) {
  save_safetensors(path, {{"z", sample(DType::complex128)}}, {{"epoch", "3"}});
  EXPECT_THAT(load_safetensors_metadata(path),
              ::testing::ElementsAre(::testing::Pair("epoch", "3")));
  const std::string bytes = contents_of(path);
  const std::string stored = R"("dtype":"F64","shape":[2,2,2])";
  for (const char* const wrong :
       {R"("dtype":"I64","shape":[2,2,2])", R"("dtype":"F64","shape":[1,2,4])"}) {
    expect_refusal(std::string(bytes).replace(bytes.find(stored), stored.size(), wrong),
                   "is marked as complex128");
  }
  EXPECT_THAT([&] { save_safetensors(path, {}, {{"strata.complex128:z", "1"}}); },
              Fails<IoError>("reserved"));
}

TEST_F(ComplexFiles, ReadsWhatNumPyAndSafetensorsWrote) {
  const TensorMap arrays = load_npz(fixture("complex.npz"));
  for (const char* const order : {"little", "big"}) {
    for (const DType dtype : {DType::complex64, DType::complex128}) {
      EXPECT_THAT(arrays.at(fmt::format("{}_{}", order, dtype)), IsClose(sample(dtype)));
    }
  }
  EXPECT_THAT(load_safetensors(fixture("complex.safetensors")).at("z"),
              IsClose(sample(DType::complex64)));
}

TEST_F(ComplexFiles, ReadsWhatTorchSaveLeftPending) {
  const TensorMap loaded = load_torch_weights(fixture("complex.pt"));
  EXPECT_THAT(loaded.at("z"), IsClose(sample(DType::complex64)));
  EXPECT_THAT(loaded.at("double"), IsClose(sample(DType::complex128)));
  EXPECT_THAT(loaded.at("conj"), HasValues({Complex(3, 4), Complex(-1, 0)}));
  EXPECT_THAT(loaded.at("both"), HasValues({Complex(-1, 2), Complex(-3, -4)}));
  EXPECT_THAT(loaded.at("neg"), HasValues({{-2, 4}, {-0.5, 0}}));
  EXPECT_THAT(loaded.at("number"), IsClose(tensor(Complex(0.1, 2), DType::complex128)));
}

TEST_F(ComplexFiles, DlpackLendsBothDtypes) {
  for (const DType dtype : {DType::complex64, DType::complex128}) {
    const Tensor z = sample(dtype).t();
    const Tensor back = from_dlpack(to_dlpack(z));
    EXPECT_THAT(back, IsClose(z));
    EXPECT_EQ(back.raw_data(), z.raw_data());
  }
}

TEST_F(ComplexFiles, RecordedCallsReplay) {
  const Tensor z = sample(DType::complex128);
  const Tensor parts = arange(7.0).narrow(0, 2, 4).view({2, 2});
  {
    CallRecorder recorder(path);
    const ModeScope scope(recorder);
    (void)add(z * Scalar(Complex(0.1, -2)), view_as_complex(parts), Complex(0, 1));
    imag(z).mul_(2);
  }
  std::ifstream lines(path);
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    EXPECT_THAT(replay_call(RecordedCall::parse(line), ReplayMode::eager).mismatches,
                ::testing::IsEmpty())
        << line;
  }
  EXPECT_GE(count, 5);
}

}  // namespace
}  // namespace strata
