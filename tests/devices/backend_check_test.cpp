// The conformance suite: the test device passes it, and kernels with faults do not.
#include <strata/testing/backend_check.h>
#include <strata/testing/opcheck_suite.h>

#include "devices/on_device.h"

namespace strata {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// In `Database/`, so that it is left out of the run under schema-check, which it would not see.
const size_t test_device_tests = register_backend_tests("Database/TestDevice", test_device());

class BackendCheck : public ::testing::Test {
 protected:
  ~BackendCheck() override { synchronize(test_device()); }

  static OpConformance check(const std::string& name, DTypes dtypes = {DType::float32}) {
    return check_backend(test_device(), {.ops = {get_op(name)}, .dtypes = std::move(dtypes)})
        .ops.at(0);
  }

  /// What the suite finds while `kernel` is the test device's for that operator.
  static OpConformance with_kernel(const std::string& name,
                                   const std::function<Values(const Op&, Arguments)>& kernel,
                                   DTypes dtypes = {DType::float32}) {
    Library lib("aten", Library::Kind::implementation);
    lib.extend(name).kernel(test_device().key(), kernel);
    return check("aten::" + name, std::move(dtypes));
  }

  /// The fault that is found if `change` is applied to the right result of `neg`.
  static std::string fault_of_neg(Tensor (*change)(const Tensor& result, const Tensor& self)) {
    return with_kernel("neg",
                       [=](const Op& op, Arguments args) {
                         return Values{
                             change(cpu_fallback(op, args)[0].as<Tensor>(), args[0].as<Tensor>())};
                       })
        .fault;
  }
};

TEST_F(BackendCheck, CatchesWrongValuesAndShowsTheCall) {
  const OpConformance result = with_kernel(
      "tanh", [](const Op&, Arguments args) { return Values{sigmoid(args[0].as<Tensor>())}; });
  EXPECT_THAT(result.fault, HasSubstr("output 0 is wrong"));
  EXPECT_THAT(to_string(result),
              HasSubstr("aten::tanh: FAILED\n    input: aten::tanh(self=float32"));
  EXPECT_FALSE((BackendReport{.device = test_device(), .ops = {result}}));
  EXPECT_THAT(check("aten::tanh").fault, IsEmpty());
}

TEST_F(BackendCheck, CatchesAWrongDtypeLayoutOrDevice) {
  EXPECT_THAT(fault_of_neg([](const Tensor& y, const Tensor&) { return y.to(DType::float64); }),
              HasSubstr("its outputs are (float64"));
  EXPECT_THAT(fault_of_neg([](const Tensor& y, const Tensor&) { return y.contiguous(); }),
              HasSubstr("but on the CPU it is float32"));
  EXPECT_THAT(fault_of_neg([](const Tensor& y, const Tensor&) { return y.to(Device()); }),
              HasSubstr("output 0 is on cpu"));
}

TEST_F(BackendCheck, CatchesAliasingAndStrayWrites) {
  EXPECT_THAT(fault_of_neg([](const Tensor& y, const Tensor& x) { return x.copy_(y); }),
              HasSubstr("output 0 is argument 'self', but on the CPU it has its own memory"));
  EXPECT_THAT(fault_of_neg([](const Tensor& y, const Tensor& x) { return x.fill_(0), y; }),
              HasSubstr("argument 'self' is wrong"));
  const auto clears_what_lies_before = [](const Tensor& y, const Tensor& x) {
    if (x.storage_offset() > 0) {
      x.make_view({{1}, x.dtype()}).fill_(0);
    }
    return y;
  };
  EXPECT_THAT(fault_of_neg(clears_what_lies_before),
              HasSubstr("the memory around argument 'self' has changed"));
}

TEST_F(BackendCheck, CatchesAKernelThatTakesWhatTheCpuRefuses) {
  const auto lenient = [](const Op& op, Arguments args) {
    try {
      return cpu_fallback(op, args);
    } catch (const ShapeError&) {
      return Values{args[0].as<Tensor>().clone()};
    }
  };
  EXPECT_THAT(with_kernel("bmm", lenient).fault, HasSubstr("takes arguments that the CPU refuses"));
}

TEST_F(BackendCheck, CatchesAWrongKernelThatOnlyBackwardCalls) {
  Library lib("aten", Library::Kind::implementation);
  lib.extend("tanh_backward").kernel(test_device().key(), [](const Op&, Arguments args) {
    return Values{args[0].as<Tensor>().clone()};
  });
  EXPECT_THAT(check("aten::tanh").fault, HasSubstr("gradient 0 is wrong"));
}

TEST_F(BackendCheck, CatchesAMissingSynchronisation) {
  const auto on_a_side_stream = [](bool waits) {
    return [waits, side = Stream(test_device())](const Op&, Arguments args) {
      const Stream caller = current_stream(test_device());
      side.wait_stream(caller);
      const StreamScope scope(side);
      const Tensor result = args[0].as<Tensor>() * -1;
      record_stream(result, caller);
      if (waits) {
        caller.wait_stream(side);
      }
      return Values{result};
    };
  };
  EXPECT_THAT(with_kernel("neg", on_a_side_stream(true)).fault, IsEmpty());
  EXPECT_THAT(with_kernel("neg", on_a_side_stream(false)).fault, HasSubstr("output 0 is wrong"));
}

TEST_F(BackendCheck, HoldsRandomOperatorsToTheirSeedButNotToTheCpusNumbers) {
  const auto mirrored = [](const Op& op, Arguments args) {
    return Values{1 - cpu_fallback(op, args)[0].as<Tensor>()};
  };
  const auto unseeded = [calls = std::make_shared<int>()](const Op& op, Arguments args) {
    return Values{cpu_fallback(op, args)[0].as<Tensor>() / ++*calls};
  };
  const Generator::State before = default_generator(test_device()).state();
  EXPECT_THAT(with_kernel("rand", mirrored).fault, IsEmpty());
  EXPECT_THAT(with_kernel("rand", unseeded).fault, HasSubstr("when it is run again"));
  EXPECT_EQ(default_generator(test_device()).state(), before);
}

TEST_F(BackendCheck, HoldsRandomKernelsToTheCpusDistribution) {
  const auto fault_of = [](const std::string& name, Tensor (*change)(const Tensor&)) {
    return with_kernel(name,
                       [=](const Op& op, Arguments args) {
                         const Tensor drawn = cpu_fallback(op, args)[0].as<Tensor>();
                         return Values{drawn.copy_(change(drawn))};
                       })
        .fault;
  };
  const auto is_caught = HasSubstr("output 0 has the wrong distribution");
  EXPECT_THAT(fault_of("uniform_", [](const Tensor& x) { return x * 0; }), is_caught);
  EXPECT_THAT(fault_of("rand", [](const Tensor& x) { return x * x; }), is_caught);
  EXPECT_THAT(fault_of("rand", [](const Tensor& x) { return (x * 1.2) - 0.1; }), is_caught);
  EXPECT_THAT(fault_of("randn", [](const Tensor& x) { return x * 1.5; }), is_caught);
  EXPECT_THAT(fault_of("randperm", [](const Tensor& x) { return std::get<0>(sort(x)); }),
              is_caught);
  EXPECT_THAT(fault_of("randn", [](const Tensor& x) { return -x; }), IsEmpty());
  for (const char* const name : {"uniform_", "exponential", "bernoulli.p", "randint", "randperm"}) {
    const OpConformance result = with_kernel(name, cpu_fallback, {DType::float32, DType::bfloat16});
    EXPECT_GT(result.calls, 0) << name;
    EXPECT_THAT(result.fault, IsEmpty()) << name;
  }
}

TEST_F(BackendCheck, ChecksABackendsOwnKernelForAComposite) {
  const auto only_copies = [](const Op&, Arguments args) {
    return Values{args[0].as<Tensor>().clone()};
  };
  const OpConformance result = with_kernel("rms_norm", only_copies);
  EXPECT_EQ(result.coverage, Coverage::native);
  EXPECT_THAT(result.fault, HasSubstr("output 0 is wrong"));
}

TEST_F(BackendCheck, HasValidSamplesForCompositesThatASchemaCannotGive) {
  for (const char* const name :
       {"lstm.input", "gru.input", "rnn_relu.input", "rnn_tanh.input", "lstm_cell", "gru_cell",
        "_native_multi_head_attention", "convolution_backward", "native_layer_norm_backward",
        "native_group_norm_backward", "affine_grid_generator", "grid_sampler_3d", "to.device"}) {
    const OpConformance result = check(fmt::format("aten::{}", name));
    EXPECT_GT(result.calls, 0) << name;
    EXPECT_THAT(result.fault, IsEmpty()) << name;
  }
}

TEST_F(BackendCheck, SaysWhatRunsEachOperator) {
  EXPECT_EQ(coverage_of(get_op("aten::mm"), test_device()), Coverage::native);
  EXPECT_EQ(coverage_of(get_op("aten::view"), test_device()), Coverage::generic);
  EXPECT_EQ(coverage_of(get_op("aten::linear"), test_device()), Coverage::decomposed);
  EXPECT_EQ(coverage_of(get_op("aten::tanh"), test_device()), Coverage::fallback);
  EXPECT_EQ(coverage_of(get_op("aten::tanh"), Device(claim_key("unserved", KeyPlace::backend))),
            Coverage::missing);

  const OpConformance passed_on = with_kernel("neg", cpu_fallback);
  EXPECT_EQ(passed_on.coverage, Coverage::native);
  EXPECT_GT(passed_on.calls, 0);
  EXPECT_EQ(passed_on.calls_fallen_back, passed_on.calls);
  EXPECT_EQ(check("aten::mm").calls_fallen_back, 0);
}

TEST_F(BackendCheck, RanksPrimitivesByTheOperatorsThatReachThem) {
  Library lib("ranking");
  lib.define("twice(Tensor x) -> Tensor").composite([](const Tensor& x) { return sin(sin(x)); });
  lib.define("floored(Tensor x) -> Tensor").composite([](const Tensor& x) {
    return floor(relu(sin(x.detach())));
  });
  const BackendReport report =
      check_backend(test_device(), {.ops = {get_op("ranking::twice"), get_op("ranking::floored")}});
  EXPECT_TRUE(report) << to_string(report);
  EXPECT_THAT(report.ops[0].reached, Contains("aten::cos"));  // In backward.
  EXPECT_THAT(report.ops[1].reached, ElementsAre("aten::floor", "aten::sin"));
  EXPECT_EQ(report.most_wanted().at(0).primitive, "aten::sin");
  EXPECT_EQ(report.most_wanted().at(0).operators, 2);
  EXPECT_THAT(report.summary(), HasSubstr("     2  aten::sin\n"));
  EXPECT_THAT(report.summary(), EndsWith("2 passed, 0 failed, 0 skipped\n"));
}

TEST_F(BackendCheck, AKernelWithoutSamplesFailsAndTheCpuIsRefused) {
  Library lib("unsampled");
  lib.define("same(Tensor x) -> Tensor").kernel(test_device().key(), [](const Tensor& x) {
    return x.clone();
  });
  EXPECT_THAT(check("unsampled::same").fault, HasSubstr("add_op_entry"));
  EXPECT_THAT([] { return check_backend(Device()); }, Fails<ValueError>("is the CPU"));
}

}  // namespace
}  // namespace strata
