#include <gtest/gtest-spi.h>
#include <strata/runtime.h>
#include <strata/testing/op_database.h>
#include <strata/testing/test_device.h>

#include <algorithm>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "support.h"

// What opcheck derives from a sample, and how it reports what it finds. The gallery has the bugs.
namespace strata {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::StartsWith;

class Findings : public ::testing::Test {
 protected:
  /// Doubles each element, and then lets `spoil` do its harm.
  template <class F>
  Op doubling(F spoil) {
    return lib_.define("twice(Tensor x) -> Tensor")
        .shape(same_as_input)
        .kernel(Key::cpu, [spoil](const Tensor& x, Tensor& out) {
          out.copy_(x * 2);
          spoil(x, out);
        });
  }

  Library lib_{"found"};
  Sampler make_{DType::float32};
};

TEST_F(Findings, SizesCrossVectorsAndTilesAndAnEvenWidthStaysEven) {
  std::set<int64_t> rows;
  std::set<int64_t> widths;
  const Op op = doubling([&](const Tensor& x, const Tensor&) {
    rows.insert(x.size(0));
    widths.insert(x.size(-1));
  });
  EXPECT_THAT(opcheck(op, Sample{make_({3, 8})}, {.checks = {Check::memory}}), Passes());
  EXPECT_THAT(rows, IsSupersetOf({0, 1, 5, 17, 64, 133}));
  EXPECT_THAT(widths, IsSupersetOf({0, 2, 6, 18, 64, 134}));
  EXPECT_THAT(widths, Each(::testing::Truly([](int64_t width) { return width % 2 == 0; })));
}

TEST_F(Findings, WidthsKeepTheirRatioForAKernelThatTrustsIt) {
  const Op op = lib_.define("halves(Tensor x, Tensor table) -> Tensor")
                    .shape([](const TensorSpec& x, const TensorSpec&) { return same_as_input(x); })
                    .kernel(Key::cpu, [](const Tensor& x, const Tensor& table, Tensor& out) {
                      const Tensor dense = x.contiguous();
                      const Tensor factors = table.contiguous();
                      for (int64_t i = 0; i < x.numel(); ++i) {
                        out.data<float>()[i] =
                            dense.data<float>()[i] * factors.data<float>()[i / 2];
                      }
                    });
  EXPECT_THAT(opcheck(op, Sample{make_({3, 8}), make_({3, 4})}, {.checks = {Check::memory}}),
              Passes());
}

TEST_F(Findings, AFailureSkipsTheChecksThatItWouldFailToo) {
  const Op op = doubling([](const Tensor&, const Tensor& out) { out.add_(empty_like(out)); });
  const OpcheckReport report = opcheck(op, make_({3, 2}));
  EXPECT_THAT(report.failed(), ElementsAre(Check::memory));
  EXPECT_THAT(to_string(report),
              HasSubstr("forward_mode, vmap: skipped, as the check 'memory' failed"));
}

std::string without_spaces(const std::string& reproducer) {
  std::string code = reproducer.substr(reproducer.find('\n') + 1);  // After the comment.
  std::erase_if(code, [](char c) { return c == ' ' || c == '\n'; });
  return code;
}

// The statements as text, and as code that gives the report.
#define PASTED(...)                            \
  std::pair(without_spaces("\n" #__VA_ARGS__), \
            [] { EXPECT_NONFATAL_FAILURE({__VA_ARGS__}, "FAILED"); })

TEST_F(Findings, AFailureIsShrunkToATestThatFails) {
  const Op op = doubling([](const Tensor& x, const Tensor& out) {
    if (x.numel() > 0 && x.size(1) > 4) {
      out[0][4].copy_(empty({}));
    }
  });
  const CheckResult result = opcheck(op, full({7, 9}, 1.23456))[Check::memory];
  EXPECT_THAT(result.detail, HasSubstr("in output 0 (float32[7, 9]), element 4 was never written"));
  EXPECT_THAT(result.reproducer, StartsWith("// in output 0 (float32[1, 5]), element 4 was never"));
  const auto [text, run] = PASTED(
      const Tensor x = tensor({{1.2, 1.2, 1.2, 1.2, 1.2}}, DType::float32); EXPECT_THAT(
          opcheck(get_op("found::twice"), Sample{x}, {.checks = {Check::memory}}), Passes()););
  EXPECT_EQ(without_spaces(result.reproducer), text);
  run();
}

TEST_F(Findings, ALongSampleIsDrawnRatherThanListed) {
  const Op op = doubling([](const Tensor& x, const Tensor& out) {
    if (x.numel() > 100) {
      out[-1].copy_(empty({}));
    }
  });
  const auto [text, run] = PASTED(
      Sampler make(DType::float32); const Tensor x = make({101}, 1, 3, DType::float32); EXPECT_THAT(
          opcheck(get_op("found::twice"), Sample{x}, {.checks = {Check::memory}}), Passes()););
  EXPECT_EQ(without_spaces(opcheck(op, tensor({1.0, 2.0, 3.0}))[Check::memory].reproducer), text);
  run();
}

TEST_F(Findings, WhatTheReferenceGivesIsPartOfTheTest) {
  const Op op = lib_.define("shift_(Tensor(a!) x, int[] by, str how, bool? flag) -> ()")
                    .kernel(Key::cpu, [](const Tensor& x, const Dims& by, const std::string&,
                                         std::optional<bool>) { x.add_(by[0] + 1); });
  const auto plainly = [](const Tensor& x, const Dims& by, const std::string&,
                          std::optional<bool>) { x.add_(by[0]); };
  const Sample sample{tensor({1.5, 2.5, 3.5}), Dims{7}, "a \"b\"", std::nullopt};
  const auto [text, run] = PASTED(
      const Tensor x = tensor({1.5}, DType::float32);
      const Tensor new_x = tensor({8.5}, DType::float32); const auto reference =
                                                              [&](const Op&, Arguments args) {
                                                                args[0].tensors()[0].copy_(new_x);
                                                                return Values{};
                                                              };
      EXPECT_THAT(opcheck(get_op("found::shift_"), Sample{x, Dims{7}, "a \"b\"", std::nullopt},
                          {.checks = {Check::values}, .variants = false, .reference = reference}),
                  Passes()););
  EXPECT_EQ(without_spaces(opcheck(op, sample, {.reference = plainly})[Check::values].reproducer),
            text);
  run();
}

#undef PASTED

TEST_F(Findings, AReferenceMustFitTheSchemaAndTakeTheSample) {
  const Op op = doubling([](const Tensor&, const Tensor&) {});
  const Sample sample{make_({2})};
  EXPECT_THAT(
      [&] { return opcheck(op, sample, {.reference = [](const Tensor& x, double) { return x; }}); },
      Fails<SchemaError>("the reference"));
  const auto refusing = [](const Tensor& x) { return mm(x, x); };
  EXPECT_THAT(opcheck(op, sample, {.reference = refusing})[Check::values].detail,
              HasSubstr("the reference throws where the kernel does not"));
}

TEST_F(Findings, RoundingIsNoFaultEvenWhereTermsCancel) {
  const Op op = lib_.define("total(Tensor x) -> Tensor")
                    .shape([](const TensorSpec& x) { return TensorSpec({}, x.dtype); })
                    .kernel(Key::cpu, [](const Tensor& x, Tensor& out) {
                      float total = 0;
                      for (const float element : x.to_vector<float>()) {
                        total += element;
                      }
                      out.fill_(total);
                    });
  const Tensor half = make_({2000}, -1000, 1000);
  const Sample sample{cat({half, -half})};
  const auto exact = [](const Tensor& x) { return x.to(DType::float64).sum(); };
  ASSERT_THAT(op.call(sample.args)[0].as<Tensor>(), Not(HasValues(0.0)));
  EXPECT_THAT(opcheck(op, sample, {.checks = {Check::values}, .reference = exact}), Passes());
  const auto but_the_last = [&](const Tensor& x) { return exact(slice(x, 0, 0, -1)); };
  EXPECT_THAT(opcheck(op, sample,
                      {.checks = {Check::values}, .variants = false, .reference = but_the_last}),
              FailsAt(Check::values));
}

TEST_F(Findings, AChosenToleranceIsTheLastWordOnTheSample) {
  const Op op = doubling([](const Tensor&, const Tensor& out) { out.mul_(1 + 4e-7); });
  OpcheckOptions options{.checks = {Check::values},
                         .reference = [](const Tensor& x) { return x * 2; }};
  EXPECT_THAT(opcheck(op, Sample{make_({5})}, options), Passes());
  options.tolerance = Tolerance();
  EXPECT_THAT(opcheck(op, Sample{make_({5})}, options), FailsAt(Check::values));
}

TEST_F(Findings, AKernelOnTheBitsOfFloatsIsNotWidenedIfItSaysSo) {
  const Op op =
      doubling([](const Tensor& x, const Tensor& out) { out.fill_(element_size(x.dtype())); });
  EXPECT_THAT(opcheck(op, make_({3})), FailsAt(Check::values));
  EXPECT_THAT(opcheck(op, Sample{make_({3})}, {.widens = false}), Passes());
}

TEST_F(Findings, AKernelMayRefuseALayoutWithAnExceptionOfItsOwn) {
  const Op op = doubling([](const Tensor& x, const Tensor&) {
    if (!x.is_contiguous() || x.storage_offset() != 0) {
      throw std::invalid_argument("x must be contiguous, and have no offset");
    }
  });
  const OpcheckReport report = opcheck(op, make_({3, 2}));
  EXPECT_THAT(report, Passes());
  EXPECT_EQ(report[Check::layout].status, CheckResult::Status::skipped);
}

TEST_F(Findings, AnEntryMeetsOtherLayoutsInEveryDtype) {
  (void)doubling([](const Tensor& x, const Tensor& out) {
    if (x.dtype() == DType::int16 && !x.is_contiguous()) {
      out.zero_();
    }
  });
  const OpcheckReport report =
      opcheck(OpEntry{.op = "found::twice",
                      .samples = [](Sampler& make) { return Samples{{make({2, 3})}}; },
                      .dtypes = integer_dtypes});
  EXPECT_THAT(report.failed(), ElementsAre(Check::layout));
  EXPECT_THAT(report[Check::layout].input, HasSubstr("int16"));
}

TEST_F(Findings, AKernelMayHoldALockWhileItStrays) {
  std::mutex mutex;
  const Op op = doubling([&](const Tensor&, const Tensor& out) {
    const std::scoped_lock lock(mutex);
    if (out.numel() > 0) {
      out.data<float>()[out.numel() + 2000] = 1;
    }
  });
  EXPECT_THAT(opcheck(op, make_({2}))[Check::memory].detail,
              HasSubstr("element 2002 of a storage that has 2"));
  EXPECT_TRUE(mutex.try_lock());
  mutex.unlock();
}

TEST_F(Findings, ACrashInARuleIsBlamedOnItsCheckAndTheProgramGoesOn) {
  const auto op = lib_.define("same(Tensor x) -> Tensor")
                      .shape(same_as_input)
                      .kernel(Key::cpu, [](const Tensor& x, Tensor& out) { out.copy_(x); })
                      .batch([](const BatchCall&) -> BatchResult { std::abort(); });
  const int threads = num_threads();
  const OpcheckReport report = opcheck(op, make_({2, 3}));
  EXPECT_THAT(report.failed(), ElementsAre(Check::vmap));
  EXPECT_THAT(report[Check::vmap].detail, HasSubstr("crashed by calling abort"));
  EXPECT_THAT(report[Check::vmap].input, HasSubstr("found::same(x=float32[2, 3])"));
  EXPECT_EQ(num_threads(), threads);
  EXPECT_THAT(opcheck(op.batch(batch_pointwise), make_({2, 3})), Passes());
  // The handlers have stayed, but take no crash that is not a kernel's.
  EXPECT_EXIT((void)raise(SIGFPE), ::testing::KilledBySignal(SIGFPE), "");
}

TEST_F(Findings, AnEffectfulKernelStaysOnItsThreadAndItsCrashIsNamed) {
  std::set<std::thread::id> threads;
  const auto op =
      lib_.define("log(Tensor x) -> ()").tag(Tag::effectful).kernel(Key::cpu, [&](const Tensor&) {
        threads.insert(std::this_thread::get_id());
      });
  EXPECT_THAT(opcheck(op, Sample{make_({2})}, {.checks = {Check::memory, Check::layout}}),
              Passes());
  EXPECT_THAT(threads, ElementsAre(std::this_thread::get_id()));
  op.kernel(Key::cpu, [](const Tensor&) { std::abort(); });
  EXPECT_DEATH((void)opcheck(op, make_({2})), "crashed on found::log\\(x=float32\\[2\\]\\)");
}

class DeviceFindings : public Findings {
 protected:
  /// `kernel` gets the result with one more element at each end.
  template <class F>
  OpcheckReport check_on_device(F kernel) {
    const Device device = test_device();
    const Op op = lib_.define("twice(Tensor x) -> Tensor")
                      .shape(same_as_input)
                      .kernel(Key::cpu, [](const Tensor& x, Tensor& out) { out.copy_(x * 2); })
                      .kernel(device.key(), [kernel, device](const Tensor& x, Tensor& out) {
                        if (const int64_t count = out.numel(); count > 0) {
                          const Storage around =
                              Storage::wrap(out.raw_data() - 4, 4 * (count + 2), {}, device);
                          kernel(x * 2, Tensor({{count + 2}, DType::float32}, around));
                        }
                      });
    return opcheck(op, Sample{make_({5}).to(device)},
                   {.checks = {Check::memory, Check::values}, .widens = false});
  }
};

TEST_F(DeviceFindings, ARightKernelPasses) {
  const OpcheckReport report =
      check_on_device([](const Tensor& y, const Tensor& out) { slice(out, 0, 1, -1).copy_(y); });
  EXPECT_THAT(report, Passes());
  EXPECT_EQ(report[Check::values].status, CheckResult::Status::passed);
}

TEST_F(DeviceFindings, AWritePastTheEndIsFound) {
  const OpcheckReport report = check_on_device([](const Tensor& y, const Tensor& out) {
    slice(out, 0, 1).zero_();
    slice(out, 0, 1, -1).copy_(y);
  });
  EXPECT_THAT(report[Check::memory].detail, HasSubstr("writes past the end of output 0"));
}

TEST_F(DeviceFindings, AnElementThatIsLeftOutIsFound) {
  const OpcheckReport report = check_on_device(
      [](const Tensor& y, const Tensor& out) { slice(out, 0, 1, -2).copy_(slice(y, 0, 0, -1)); });
  EXPECT_THAT(report[Check::memory].detail, HasSubstr("element 4 was never written"));
  EXPECT_THAT(report[Check::memory].reproducer, HasSubstr(".to(*parse_device(\"test:0\"))"));
}

TEST_F(DeviceFindings, ItsValuesAreHeldToTheCpus) {
  const OpcheckReport report = check_on_device(
      [](const Tensor& y, const Tensor& out) { slice(out, 0, 1, -1).copy_(y * 1.01); });
  EXPECT_THAT(report.failed(), ElementsAre(Check::values));
  EXPECT_THAT(report[Check::values].detail, HasSubstr("against the call on CPU"));
}

}  // namespace
}  // namespace strata
