#include <gmock/gmock.h>
#include <strata/testing/matchers.h>

#include "../tools/run_command.h"
#include "scratch_folder.h"
#include "training_run.h"

// Files that earlier releases saved, each with what that release computed. See data/README.md.
namespace strata {
namespace {

/// For results that have come through many float32 calls, on any instruction set.
constexpr Tolerance after_many_calls{.relative = 1e-4, .absolute = 1e-5};

class SavedBy : public ::testing::TestWithParam<const char*> {
 protected:
  [[nodiscard]] static std::string file(std::string_view name) {
    return fmt::format("{}/{}/{}", STRATA_TEST_DATA, GetParam(), name);
  }

  [[nodiscard]] static ExportedProgram program(std::string_view name) {
    return load_program(file(name) + ".pt2");
  }

  /// The tensors of a record whose keys begin with "call.kind.", by the rest of their keys.
  [[nodiscard]] static TensorMap part_of(const TensorMap& record, int call, std::string_view kind) {
    const std::string prefix = fmt::format("{}.{}.", call, kind);
    TensorMap part;
    for (const auto& [key, tensor] : record) {
      if (key.starts_with(prefix)) {
        part[key.substr(prefix.size())] = tensor;
      }
    }
    return part;
  }

  static void expect_same(const TensorMap& actual, const TensorMap& expected) {
    ASSERT_FALSE(expected.empty());
    EXPECT_EQ(actual.size(), expected.size());
    for (const auto& [key, tensor] : expected) {
      ASSERT_TRUE(actual.contains(key)) << key;
      EXPECT_THAT(actual.at(key),
                  IsClose(tensor, is_floating(tensor.dtype()) ? after_many_calls : Tolerance{}))
          << key;
    }
  }

  /// Makes the recorded calls in turn, since a program's state carries over.
  template <class Model>
  static void expect_recorded_results(Model&& model, std::string_view name) {
    SCOPED_TRACE(name);
    const TensorMap record = load_safetensors(file(name) + ".safetensors");
    for (int call = 0; call == 0 || !part_of(record, call, "input").empty(); ++call) {
      manual_seed(call);
      const ValueTree result = model(part_of(record, call, "input"), DType::float64);
      const TensorMap slopes = part_of(record, call, "gradient");
      expect_same((slopes.empty() ? result : result[0]).as<TensorMap>(),
                  part_of(record, call, "output"));
      if (!slopes.empty()) {
        expect_same(result[1].as<TensorMap>(), slopes);
      }
    }
  }

  static constexpr std::array plain_programs = {"dynamic_sizes", "control_flow", "operators",
                                                "functional_operators"};
};

TEST_P(SavedBy, ProgramsGiveTheirRecordedResults) {
  for (const char* const name : plain_programs) {
    expect_recorded_results(program(name), name);
    expect_recorded_results(unflatten(program(name)), name);
  }
  expect_recorded_results(program("joint"), "joint");
}

TEST_P(SavedBy, ProgramsCanBeSavedAgain) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/again.pt2";
  const auto expect_after_saving = [&](const char* name) {
    save_program(program(name), path);
    expect_recorded_results(load_program(path), name);
  };
  std::ranges::for_each(plain_programs, expect_after_saving);
  expect_after_saving("joint");
}

TEST_P(SavedBy, DynamicSizesKeepTheirNamesRangesAndGuards) {
  const ExportedProgram model = program("dynamic_sizes");
  EXPECT_EQ(model.ranges().at("n").max, 64);
  const auto call_with = [&](int64_t rows, int64_t odd) {
    return model(TensorMap{{"x", ones({rows, 3})}, {"odd", ones({odd})}}, DType::float64);
  };
  EXPECT_NO_THROW(call_with(64, 129));
  EXPECT_THROW(call_with(65, 131), GuardError);
  EXPECT_THROW(call_with(4, 11), GuardError);
  EXPECT_THROW(call_with(6, 13), GuardError);
}

TEST_P(SavedBy, TiedAndPreservedModulesStaySo) {
  GraphModule model = unflatten(program("dynamic_sizes"));
  EXPECT_TRUE(model.parameter("head.weight").is_same(model.parameter("again.weight")));
  EXPECT_TRUE(model.buffer("alias").shares_storage(model.parameter("head.weight")));
  EXPECT_THAT(Tensor(model.child("head")(zeros({4, 3})))[0], IsClose(model.parameter("head.bias")));
}

TEST_P(SavedBy, TrainingResumesFromACheckpoint) {
  TrainingRun run(99);
  run.checkpoint().load(file("checkpoint.safetensors"));
  expect_same(run.checkpoint().state_dict(), load_safetensors(file("checkpoint.safetensors")));
  for (int step = 0; step < 6; ++step) {
    run.step();
  }
  expect_same(run.checkpoint().state_dict(),
              load_safetensors(file("checkpoint_6_steps_later.safetensors")));
}

TEST_P(SavedBy, RecordedCallsReplay) {
  const tools::CommandOutcome outcome = tools::run({"replay", file("calls.jsonl")});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, ::testing::HasSubstr(" 0 skipped"));
}

INSTANTIATE_TEST_SUITE_P(Release, SavedBy, ::testing::Values("0.1.0"));

}  // namespace
}  // namespace strata
