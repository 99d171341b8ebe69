#include <strata/io.h>
#include <strata/runtime.h>

#include <bit>
#include <cmath>
#include <filesystem>
#include <limits>
#include <sstream>

#include "replay.h"
#include "scratch_folder.h"
#include "support.h"

namespace strata::tools {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Recorder : public ::testing::Test {
 protected:
  void record(const std::function<void()>& program) {
    const ModeScope scope(recorder);
    program();
  }

  [[nodiscard]] std::string replay() const {
    std::ostringstream out;
    (void)replay_files({.paths = {path}}, out, out);
    return out.str();
  }

  [[nodiscard]] std::string all_passed() const {
    return fmt::format("{} passed, 0 failed, 0 skipped\n", recorder.recorded());
  }

  [[nodiscard]] std::vector<RecordedCall> read() const {
    std::vector<RecordedCall> calls;
    RecordedCallReader reader(path);
    while (auto call = reader.next()) {
      calls.push_back(std::move(*call));
    }
    return calls;
  }

  ScratchFolder folder;
  std::string path = folder.path() + "/calls.jsonl";
  CallRecorder recorder{path};
};

void training_step() {
  const std::vector<Tensor> parameters = {randn({8, 5}), zeros({8}), empty({3, 8}).fill_(0.1)};
  for (const Tensor& parameter : parameters) {
    parameter.requires_grad_();
  }
  const Tensor hidden = tanh(linear(rand({4, 5}), parameters[0], parameters[1]));
  const Tensor loss =
      cross_entropy_loss(linear(hidden * hidden, parameters[2]), tensor({0, 2, 1, 1}));
  loss.backward();
  (void)loss.item();
  const NoGradScope no_grad;
  for (const Tensor& parameter : parameters) {
    parameter.sub_(parameter.grad() * 0.5, 0.1);
  }
}

TEST_F(Recorder, ATrainingStepReplays) {
  record(training_step);
  EXPECT_GT(recorder.recorded(), 30);
  EXPECT_THAT(recorder.skipped(), IsEmpty());
  EXPECT_EQ(replay(), all_passed());
}

TEST_F(Recorder, AChangedKernelFailsTheReplay) {
  record(training_step);
  Library patch("aten", Library::Kind::implementation);
  patch.extend("tanh").kernel(Key::cpu, [](const Tensor& x) { return sigmoid(x); });
  EXPECT_THAT(replay(),
              AllOf(HasSubstr("(aten::tanh)\n  result 0 is wrong"), HasSubstr(" 1 failed")));
}

TEST_F(Recorder, KeepsArgumentsAsTheyWereAndWhatBecameOfThem) {
  const Tensor row = tensor({{1.0, 2.0}, {3.0, 4.0}})[1];
  record([&] {
    row.mul_(2);
    EXPECT_THROW((void)row[2], IndexError);
    (void)empty_like(row);
  });
  const std::vector<RecordedCall> calls = read();
  ASSERT_EQ(calls.size(), 3);
  EXPECT_THAT(calls[0].args[0].as<Tensor>(), HasValues({3, 4}));
  EXPECT_THAT(calls[0].after.at(0).tensor.values, HasValues({6, 8}));
  EXPECT_EQ(std::get<RecordedTensor>(calls[0].results.at(0)).alias_of, 0);
  EXPECT_EQ(std::get<RecordedTensor>(calls[0].results.at(0)).offset, 2);
  EXPECT_EQ(calls[1].error, "index");
  EXPECT_FALSE(std::get<RecordedTensor>(calls[2].results.at(0)).values.defined());
  EXPECT_EQ(replay(), all_passed());
}

TEST_F(Recorder, EveryKindOfValueReplays) {
  Library lib("kinds");
  const Op echo =
      lib.define(
             "echo(str text, float[] numbers, bool[] flags, Tensor?[] tensors, *, Layout layout, "
             "Device device, float x) -> (int, float)")
          .kernel(Key::cpu, [](const Op& /*op*/, Arguments args) {
            return Values{args[0].as<std::string>().size(), args[1].as<std::vector<double>>()[0]};
          });
  record([&] {
    const Tensor x = arange(24).view({1, 2, 3, 4});
    for (const DType dtype : all_dtypes) {
      (void)cat(x.to(dtype).contiguous(MemoryFormat::channels_last).split(1, 1), 3);
      (void)empty({3}, dtype).zero_();
    }
    (void)(x.to(DType::float16) * 0.1 + INT64_C(3));
    (void)log(transpose_(x - 1, 1, 2));
    resize_(zeros({0}), {3}).zero_();
    (void)get_op("aten::randn.generator").call({Dims{2}, Generator(1)});
    echo.call({"a\"\n\\", std::vector<double>{0.1, 2}, std::vector<bool>{true},
               std::vector<Tensor>{{}, x}, Layout::strided, Device(), 1e300});
  });
  EXPECT_THAT(recorder.skipped(), IsEmpty());
  EXPECT_EQ(replay(), all_passed());
}

template <class T, class Bits>
void expect_exact_round_trip(Bits step) {
  using Limits = std::numeric_limits<T>;
  // The last float is the one whose shortest text changes when read by way of a double.
  std::vector<T> numbers = {
      -0.0,         Limits::max(), Limits::denorm_min(), Limits::infinity(), -Limits::infinity(),
      7.038531e-26F};
  for (Bits bits = 0; numbers.size() < 1000; bits += step) {
    numbers.push_back(std::isnan(std::bit_cast<T>(bits)) ? Limits::quiet_NaN()
                                                         : std::bit_cast<T>(bits));
  }
  RecordedCall call;
  call.args = {from_blob(numbers.data(), {std::ssize(numbers)})};
  const Tensor back = RecordedCall::parse(call.to_json()).args[0].as<Tensor>();
  for (size_t i = 0; i < numbers.size(); ++i) {
    EXPECT_EQ(std::bit_cast<Bits>(back.data<T>()[i]), std::bit_cast<Bits>(numbers[i]))
        << numbers[i];
  }
}

TEST(RecordedCallWriter, FloatsComeBackBitForBit) {
  expect_exact_round_trip<float>(uint32_t{0x9e3779b9});
  expect_exact_round_trip<double>(uint64_t{0x9e3779b97f4a7c15});
}

TEST(RecordedCallWriter, WritesWhatItReads) {
  const std::string line =
      R"({"id":"a","op":"b::c","args":[null,true],"kwargs":{"k":[]},"out":[{"float":"nan"},null],)"
      R"("grad":{"cotangents":[null,{"dtype":"float32","shape":[],"values":[0.5]}],)"
      R"("inputs":[{"arg":1,"item":2,"dtype":"bool","shape":[1],"values":[1]}]},"rtol":0.25,"atol":0})";
  EXPECT_EQ(RecordedCall::parse(line).to_json(), line);
}

TEST_F(Recorder, LeavesOutTheRestOfALargeStorage) {
  const Tensor large = randn({300, 300});
  const Tensor block = large.narrow(0, 100, 3).narrow(1, 7, 4);
  const std::vector<Tensor> parts = {large[299], large.select(1, 5),      block,
                                     block.t(),  block[1].expand({2, 4}), large.narrow(0, 300, 0)};
  record([&] {
    for (const Tensor& part : parts) {
      (void)exp(part).sum();
      (void)part.unsqueeze(0);
    }
    block.add_(1);
    EXPECT_THROW((void)block.view({12}), Error);
  });
  EXPECT_THAT(recorder.skipped(), IsEmpty());
  EXPECT_LT(std::filesystem::file_size(path), 100'000);
  EXPECT_EQ(replay(), all_passed());
}

TEST_F(Recorder, ListsTheCallsThatTheFormatCannotHold) {
  const Tensor x = tensor({1.0, 2.0, 3.0});
  const Tensor small_view = zeros({5000}).narrow(0, 10, 2);
  record([&] {
    x[0].add_(x[1]);
    x.narrow(0, 0, 2).add_(x.narrow(0, 1, 2));
    (void)as_strided(small_view, {2}, {1}, 4000);
    FakeMode fake;
    const ModeScope no_data(fake);
    (void)exp(x.t());
  });
  EXPECT_THAT(x, HasValues({5, 5, 3}));
  EXPECT_THAT(
      recorder.skipped(),
      ElementsAre("aten::add_.Tensor: argument 'self' is written, and may overlap another",
                  HasSubstr("aten::as_strided: the storage of argument 'self' matters"),
                  HasSubstr("aten::t: a value is fake"), HasSubstr("aten::exp: a value is fake")));
  EXPECT_EQ(replay(), all_passed());
}

TEST_F(Recorder, IsUnseenByOtherModesAndReportsABadPath) {
  const Tensor column = zeros({100, 100}).select(1, 0);
  CallNames beneath;
  const ModeScope scope(beneath);
  record([&] { (void)exp(column); });
  EXPECT_THAT(beneath.names, ElementsAre("aten::exp"));
  EXPECT_THAT([&] { return CallRecorder(folder.path()).recorded(); },
              Fails<IoError>(folder.path(), "cannot be written"));
}

}  // namespace
}  // namespace strata::tools
