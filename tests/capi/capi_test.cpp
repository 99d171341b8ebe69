#include <gmock/gmock.h>
#include <strata/strata.h>
#include <strata_c/strata.h>

#include <fstream>
#include <thread>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// Gives back its state, a weight, its input and a number, besides a new tensor.
struct Tally : nn::Module<Tally> {
  Tensor& scale = add_parameter("scale", tensor({2.0, 3.0}));
  Tensor& total = add_buffer("total", tensor({1.0, 1.0}));

  [[nodiscard]] auto forward(const Tensor& x, double shift) const {
    total.add_(x.sum(0));
    return std::tuple(TensorMap{{"scaled", (x * scale + shift).t()}, {"total", total}}, scale, x,
                      x.sym_size(0));
  }
};

class CInterface : public ::testing::Test {
 protected:
  CInterface() {
    Tally model;
    const Tensor x = ones({3, 2});
    save_program(export_program(model, {.dynamic = {{x, 0, "rows"}}}, x, 0.5), path);
    EXPECT_EQ(strata_program_load(path.c_str(), nullptr, &program), STRATA_OK);
    EXPECT_EQ(strata_instance_create(program, &instance), STRATA_OK);
  }
  ~CInterface() override {
    strata_instance_free(instance);
    strata_program_free(program);
  }

  /// Takes over `loaded`, and frees it at once, since the instance needs none.
  void use(StrataProgram* loaded) {
    strata_instance_free(instance);
    EXPECT_EQ(strata_instance_create(loaded, &instance), STRATA_OK) << strata_last_error();
    strata_program_free(loaded);
  }

  std::vector<Tensor> run() {
    EXPECT_EQ(try_run(input), STRATA_OK) << strata_last_error();
    std::vector<Tensor> tensors;
    std::ranges::transform(outputs, std::back_inserter(tensors),
                           [](DLManagedTensor* output) { return from_dlpack(output); });
    return tensors;
  }

  StrataStatus try_run(const DLTensor& given) {
    return strata_instance_run(instance, &given, 1, outputs.data(), outputs.size());
  }

  ScratchFolder folder;
  std::string path = folder.path() + "/tally.pt2";
  StrataProgram* program = nullptr;
  StrataInstance* instance = nullptr;
  std::array<float, 4> elements = {1, 2, 3, 4};
  std::array<int64_t, 2> shape = {2, 2};
  DLTensor input{elements.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
  std::array<DLManagedTensor*, 5> outputs{};
};

void expect_refusal(StrataStatus status, const std::string& words) {
  EXPECT_EQ(status, STRATA_INVALID_ARGUMENT);
  EXPECT_THAT(strata_last_error(), HasSubstr(words));
}

TEST_F(CInterface, ListsTheOpenInputsAndTheOutputs) {
  size_t count = 0;
  const StrataTensorInfo* info = nullptr;
  ASSERT_EQ(strata_program_input_count(program, &count), STRATA_OK);
  EXPECT_EQ(count, 1);
  ASSERT_EQ(strata_program_input(program, 0, &info), STRATA_OK);
  EXPECT_THAT(std::vector(info->shape, info->shape + info->ndim), ElementsAre(-1, 2));
  EXPECT_THAT(std::vector(info->max_shape, info->max_shape + 2), ElementsAre(INT64_MAX, 2));
  ASSERT_EQ(strata_program_output_count(program, &count), STRATA_OK);
  std::vector<std::string> lines;
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(strata_program_output(program, i, &info), STRATA_OK);
    lines.push_back(fmt::format("{} {} {}", info->name, info->ndim, info->dtype.bits));
  }
  EXPECT_THAT(lines, ElementsAre("0.scaled 2 32", "0.total 1 32", "1 1 32", "2 2 32", "3 0 64"));
  EXPECT_STREQ(strata_version(), version());
}

TEST_F(CInterface, GivesRowMajorOutputsThatAreTheCallersAlone) {
  const std::vector<Tensor> first = run();
  EXPECT_THAT(first[0], HasValues({{2.5, 6.5}, {6.5, 12.5}}));
  EXPECT_TRUE(first[0].is_contiguous());
  EXPECT_THAT(first[4], IsClose(tensor(2)));
  first[2].zero_();
  first[3].zero_();
  const std::vector<Tensor> second = run();
  EXPECT_THAT(second[0], IsClose(first[0]));
  EXPECT_THAT(second[1], HasValues({9.0, 13.0}));
  EXPECT_EQ(strata_instance_reset(instance), STRATA_OK);
  EXPECT_THAT(first[1], HasValues({5.0, 7.0}));

  std::array<int64_t, 2> strides = {1, 2};
  input.strides = strides.data();
  EXPECT_THAT(run()[1], HasValues({4.0, 8.0}));
}

TEST_F(CInterface, RefusesWrongTensorsAndGoesOn) {
  const auto with = [&](const auto& change) {
    DLTensor changed = input;
    change(changed);
    return try_run(changed);
  };
  expect_refusal(with([](DLTensor& x) { x.dtype.code = kDLInt; }), "int32");
  expect_refusal(with([](DLTensor& x) { x.dtype.bits = 24; }), "float24");
  expect_refusal(with([](DLTensor& x) { x.ndim = 1; }), "not exported for");
  expect_refusal(with([](DLTensor& x) { x.ndim = -1; }), "rank is -1");
  expect_refusal(with([](DLTensor& x) { x.shape = nullptr; }), "a size for each");
  expect_refusal(with([](DLTensor& x) { x.data = nullptr; }), "null");
  expect_refusal(with([](DLTensor& x) { x.byte_offset = 1; }), "aligned");
  expect_refusal(with([](DLTensor& x) { x.device.device_type = kDLCUDA; }), "to the CPU");
  EXPECT_THAT(outputs, ::testing::Each(nullptr));
  EXPECT_THAT(run()[1], HasValues({5.0, 7.0}));
}

TEST_F(CInterface, RefusesNullPointersAndWrongCounts) {
  StrataProgram* other = program;
  size_t count = 0;
  const StrataTensorInfo* info = nullptr;
  expect_refusal(strata_program_load(nullptr, nullptr, &other), "'path' is null");
  EXPECT_EQ(other, nullptr);
  expect_refusal(strata_program_load(path.c_str(), nullptr, nullptr), "'program' is null");
  expect_refusal(strata_program_input_count(nullptr, &count), "'program' is null");
  expect_refusal(strata_program_output_count(program, nullptr), "'count' is null");
  expect_refusal(strata_program_input(program, 1, &info), "'index' is 1");
  expect_refusal(strata_program_output(program, 0, nullptr), "'info' is null");
  expect_refusal(strata_instance_create(program, nullptr), "'instance' is null");
  expect_refusal(strata_instance_reset(nullptr), "strata_instance_reset: argument 'instance'");
  expect_refusal(strata_instance_run(nullptr, &input, 1, outputs.data(), 5), "'instance' is null");
  expect_refusal(strata_instance_run(instance, nullptr, 1, outputs.data(), 5), "'inputs' is null");
  expect_refusal(strata_instance_run(instance, &input, 1, nullptr, 5), "'outputs' is null");
  expect_refusal(strata_instance_run(instance, &input, 2, outputs.data(), 5), "'input_count' is 2");
  expect_refusal(strata_instance_run(instance, &input, 1, outputs.data(), 1), "has 5: 0.scaled,");
  expect_refusal(strata_set_num_threads(0), "0");
  strata_program_free(nullptr);
  strata_instance_free(nullptr);
  strata_tensor_free(nullptr);
}

TEST_F(CInterface, TakesOptionsOfOtherReleasesUnlessAnUnknownOneIsSet) {
  struct {
    StrataLoadOptions known;
    int64_t later;
  } options{};
  const auto load = [&] {
    StrataProgram* loaded = nullptr;
    const StrataStatus status = strata_program_load(path.c_str(), &options.known, &loaded);
    strata_program_free(loaded);
    return status;
  };
  expect_refusal(load(), "'size' is 0");
  options.known.size = sizeof(size_t);
  EXPECT_EQ(load(), STRATA_OK);
  options.known.size = sizeof options;
  options.known.interpret = 1;
  EXPECT_EQ(load(), STRATA_OK);
  options.later = 1;
  expect_refusal(load(), "a field that this release of Strata lacks");
}

TEST_F(CInterface, LoadsByNameMappedOrFromABuffer) {
  StrataLoadOptions options{
      .size = sizeof options, .name = "model", .memory_map = 1, .interpret = 0, .weights = nullptr};
  StrataProgram* loaded = nullptr;
  ASSERT_EQ(strata_program_load(path.c_str(), &options, &loaded), STRATA_OK);
  use(loaded);
  EXPECT_THAT(run()[1], HasValues({5.0, 7.0}));

  options.weights = "int3";
  expect_refusal(strata_program_load(path.c_str(), &options, &loaded), "bfloat16, int8 or int4");
  options.weights = "int8";

  std::ifstream file(path, std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  expect_refusal(strata_program_load_buffer(bytes.data(), bytes.size(), &options, &loaded), "map");
  expect_refusal(strata_program_load_buffer(nullptr, 1, nullptr, &loaded), "'data' is null");
  EXPECT_EQ(strata_program_load_buffer(bytes.data(), 100, nullptr, &loaded), STRATA_BAD_FILE);
  ASSERT_EQ(strata_program_load_buffer(bytes.data(), bytes.size(), nullptr, &loaded), STRATA_OK);
  std::ranges::fill(bytes, 0);
  use(loaded);
  EXPECT_THAT(run()[1], HasValues({5.0, 7.0}));

  options.name = "absent";
  EXPECT_NE(strata_program_load(path.c_str(), &options, &loaded), STRATA_OK);
  EXPECT_THAT(strata_last_error(), HasSubstr("absent"));
}

TEST_F(CInterface, KeepsAnErrorForEachThread) {
  expect_refusal(strata_instance_reset(nullptr), "'instance'");
  std::thread([&] {
    EXPECT_STREQ(strata_last_error(), "");
    StrataProgram* loaded = nullptr;
    EXPECT_EQ(strata_program_load(folder.write("bad.pt2", "text").c_str(), nullptr, &loaded),
              STRATA_BAD_FILE);
  }).join();
  EXPECT_THAT(strata_last_error(), HasSubstr("'instance'"));
}

TEST_F(CInterface, LetsNoExceptionOfAnyTypeThrough) {
  Library lib("throwing");
  const Op fail = lib.define("fail(Tensor x) -> Tensor")
                      .shape(same_as_input)
                      .kernel(Key::cpu, [](const Tensor& /*x*/, Tensor& /*out*/) {
                        throw 7;  // NOLINT(bugprone-std-exception-baseclass): that is the case.
                      });
  ExportedProgram edited = load_program(path);
  edited.graph.set_operand(
      edited.graph.output(), 1,
      edited.graph.insert_call(edited.graph.output(), fail, {*edited.graph.inputs()[2]}));
  save_program(edited, path);
  StrataProgram* loaded = nullptr;
  ASSERT_EQ(strata_program_load(path.c_str(), nullptr, &loaded), STRATA_OK);
  use(loaded);
  EXPECT_EQ(try_run(input), STRATA_ERROR);
  EXPECT_THAT(strata_last_error(), HasSubstr("no std::exception"));
}

}  // namespace
}  // namespace strata
