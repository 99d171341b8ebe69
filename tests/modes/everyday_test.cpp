#include <strata/core/detail/json.h>
#include <strata/runtime.h>

#include <cmath>
#include <limits>
#include <sstream>
#include <thread>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr double inf = std::numeric_limits<double>::infinity();

TEST(CallLog, ShowsArgumentsResultsAndErrors) {
  const Tensor x = ones({2, 3});
  CallLog log;
  const ModeScope scope(log);
  (void)add(x, x, 2);
  (void)(x * 1.5);
  transpose_(x, 0, 1);
  EXPECT_THROW((void)mm(x, x), ShapeError);
  EXPECT_THAT(
      log.lines(),
      ElementsAre("aten::add.Tensor(float32[2, 3], float32[2, 3], alpha=2) -> float32[2, 3]",
                  ContainsRegex(R"(^aten::mul.*\(float32\[2, 3\], 1.5\) -> float32\[2, 3\]$)"),
                  "aten::transpose_(float32[2, 3], 0, 1) -> float32[3, 2]",
                  StartsWith("aten::mm(float32[3, 2], float32[3, 2]) threw: aten::mm: argument")));
}

TEST(CallLog, StreamsWholeCallsWithoutKeepingThem) {
  const Tensor x = ones({2, 3});
  std::ostringstream out;
  CallLog log({.key = Key::pre_autograd, .stream = &out, .keep = false});
  const ModeScope scope(log);
  (void)linear(x, x);
  EXPECT_EQ(out.str(), "aten::linear(float32[2, 3], float32[2, 3], None) -> float32[2, 2]\n");
  EXPECT_THAT(log.lines(), IsEmpty());
}

TEST(NanFinder, NamesTheOperatorTheOutputAndTheIndex) {
  const Tensor x = tensor({{1.0, 2.0, 3.0}, {4.0, 5.0, -6.0}}).t();
  NanFinder finder;
  const ModeScope scope(finder);
  EXPECT_THAT([&] { return log(x * 2) + 1; },
              Fails<NonFiniteError>("aten::log: output 0 has nan at index [2, 1]",
                                    "aten::log(float32[3, 2])"));
}

TEST(NanFinder, BlamesOnlyACallThatMakesThingsWorse) {
  const Tensor bad = tensor({not_a_number, 1.0});
  const Tensor endless = tensor({inf, 1.0});
  NanFinder finder({.infinities = true});
  const ModeScope scope(finder);
  EXPECT_NO_THROW((void)exp(bad + endless));
  EXPECT_NO_THROW((void)(endless * 2 + full({2}, inf)));
  EXPECT_THAT([&] { return endless - endless; }, Fails<NonFiniteError>("nan at index [0]"));
}

TEST(NanFinder, StopsAtInfinitiesOnlyOnRequest) {
  NanFinder lenient;
  const ModeScope outer(lenient);
  EXPECT_NO_THROW((void)log(zeros({1})));
  NanFinder strict({.infinities = true});
  const ModeScope inner(strict);
  EXPECT_THAT([] { return log(zeros({1})); }, Fails<NonFiniteError>("-inf at index [0]"));
  EXPECT_THAT([] { return full({}, 1e6).to(DType::float16); },
              Fails<NonFiniteError>("aten::_to_copy"));
}

TEST(NanFinder, SeesBackwardAndWrites) {
  NanFinder finder;
  const ModeScope scope(finder);
  const Tensor loss = (sqrt(zeros({2}).requires_grad_()) * 0).sum();
  EXPECT_THAT([&] { loss.backward(); }, Fails<NonFiniteError>("aten::div"));
  EXPECT_THAT([] { return sqrt_(tensor({1.0, -1.0})); },
              Fails<NonFiniteError>("aten::sqrt_: argument 'self' was left with nan at index [1]"));
  EXPECT_THAT(
      [] { return get_op("aten::log.out").call({tensor({-1.0}), full({1}, not_a_number)}); },
      Fails<NonFiniteError>("argument 'out'"));
}

TEST(NanFinder, PassesOverUninitialisedMemoryViewsAndFakes) {
  // Stands for an allocator that hands out the worst.
  struct Poison final : Mode {
    Values handle(const Op& op, Arguments args) override {
      Values results = op.call(args);
      if (op.name().starts_with("aten::empty") || op.name() == "aten::resize_") {
        results[0].as<Tensor>().fill_(not_a_number);
      }
      return results;
    }
  } poison;
  const Tensor good_part = tensor({1.0, not_a_number}).narrow(0, 0, 1);
  NanFinder finder({.infinities = true});
  const ModeScope beneath(poison);
  const ModeScope scope(finder);
  EXPECT_TRUE(std::isnan(empty({1}).item<float>()));
  EXPECT_TRUE(std::isnan(empty_like(good_part).item<float>()));
  EXPECT_TRUE(std::isnan(empty_strided({1}, {1}).item<float>()));
  EXPECT_TRUE(std::isnan(resize_(ones({1}), {4})[3].item<float>()));
  EXPECT_TRUE(std::isnan(as_strided(good_part, {2}, {1})[1].item<float>()));

  FakeMode fake;
  const ModeScope no_data(fake);
  EXPECT_TRUE(log(-ones({2})).sum().item().is_symbolic());
}

struct Cost {
  int64_t flops;
  int64_t peak_bytes;
  int64_t live_bytes;
  friend bool operator==(const Cost&, const Cost&) = default;
};

/// Forward and backward through a stack of square linear layers.
void run_stack(int64_t depth, int64_t width, SymInt rows, std::vector<Tensor>& weights) {
  Tensor x = zeros({rows, width});
  for (int64_t i = 0; i < depth; ++i) {
    x = relu(linear(x, weights.emplace_back(zeros({width, width}).requires_grad_())));
  }
  x.sum().backward();
}

Cost cost_of_stack(int64_t depth, int64_t width, int64_t rows) {
  FlopCounter flops;
  MemoryCounter memory;
  const ModeScope count_flops(flops);
  const ModeScope count_memory(memory);
  std::vector<Tensor> weights;
  run_stack(depth, width, rows, weights);
  return {.flops = flops.total().guard(),
          .peak_bytes = memory.peak_bytes().guard(),
          .live_bytes = memory.live_bytes().guard()};
}

TEST(Counters, AgreeOnRealAndFakeTensors) {
  const Cost real = cost_of_stack(3, 8, 5);
  EXPECT_EQ(real.flops, 2 * 5 * 8 * 8 * (3 * 3 - 1));
  EXPECT_EQ(real.live_bytes, 2 * 3 * 8 * 8 * 4);  // The weights and their gradients.
  FakeMode fake;
  const ModeScope scope(fake);
  EXPECT_EQ(cost_of_stack(3, 8, 5), real);
}

TEST(Counters, MatchTheClosedFormForSevenBillionParameters) {
  constexpr int64_t depth = 105;
  constexpr int64_t width = 8192;
  constexpr int64_t rows = 4096;
  FakeMode fake;
  const ModeScope scope(fake);
  const Cost cost = cost_of_stack(depth, width, rows);
  // Each layer has three products, but the input needs no gradient.
  EXPECT_EQ(cost.flops, 2 * rows * width * width * (3 * depth - 1));
  EXPECT_EQ(cost.live_bytes, 2 * depth * width * width * 4);
  EXPECT_GT(cost.peak_bytes, cost.live_bytes);
}

TEST(Counters, KeepSymbolicSizesWithoutGuardingThem) {
  FlopCounter flops;
  MemoryCounter memory;
  {
    FakeMode fake;
    const SymInt rows = fake.shape_env().new_symbol(5, {.min = 2});
    const ModeScope no_data(fake);
    const ModeScope count_flops(flops);
    const ModeScope count_memory(memory);
    std::vector<Tensor> weights;
    run_stack(3, 8, rows, weights);
    EXPECT_THAT(fake.shape_env().guards(), IsEmpty());
  }
  EXPECT_EQ(to_string(flops.total()), "1024*s0");
  EXPECT_EQ(example_of(memory.peak_bytes())->to<int64_t>(), cost_of_stack(3, 8, 5).peak_bytes);
  EXPECT_EQ(memory.live_bytes().known(), 0);
}

TEST(FlopCounter, TabulatesTheCallsThatSucceed) {
  FlopCounter flops;
  const ModeScope scope(flops);
  (void)tanh(mm(ones({2, 3}), ones({3, 4})));
  (void)linear(ones({10, 3}), ones({4, 3}), ones({4}));
  EXPECT_THROW((void)mm(ones({2, 3}), ones({})), ShapeError);
  EXPECT_EQ(flops.by_op().at("aten::mm").guard(), 48);
  EXPECT_EQ(flops.table(),
            "operator   FLOPs\n"
            "aten::addmm  240\n"
            "aten::mm      48\n"
            "total        288\n");
}

TEST(MemoryCounter, CountsEachStorageOnceAndFollowsItsGrowth) {
  const Tensor outside = ones({10});
  MemoryCounter memory;
  const ModeScope scope(memory);
  Tensor x = ones({100});
  Tensor row = x.view({10, 10})[0].add_(outside);
  (void)outside.mul_(2).split(5);
  EXPECT_EQ(memory.peak_bytes().guard(), 400);
  (void)(x + x);
  resize_(x, {150});
  resize_(outside, {11});
  EXPECT_EQ(memory.live_bytes().guard(), 604);
  x = tensor({1.0, 2.0});
  EXPECT_EQ(memory.live_bytes().guard(), 612);  // The view still holds the old storage.
  row = {};
  EXPECT_EQ(memory.live_bytes().guard(), 12);
  EXPECT_EQ(memory.peak_bytes().guard(), 800);
}

TEST(MemoryCounter, TakesAFakeViewOfARealTensorForAView) {
  const Tensor real = ones({4, 4});
  FakeMode fake;
  MemoryCounter memory;
  const ModeScope no_data(fake);
  const ModeScope scope(memory);
  (void)real.t().split(2);
  EXPECT_EQ(memory.peak_bytes().guard(), 0);
}

TEST(MemoryCounter, LetsStoragesDieElsewhereOrLater) {
  Tensor survivor;
  MemoryCounter outer;
  const ModeScope outer_scope(outer);
  {
    MemoryCounter inner;
    const ModeScope scope(inner);
    survivor = ones({1});
    std::thread([doomed = ones({100})]() mutable { doomed = {}; }).join();
    EXPECT_EQ(inner.live_bytes().guard(), 4);
  }
  survivor = {};
  EXPECT_EQ(outer.live_bytes().guard(), 0);
}

TEST(Profiler, SortsOperatorsByTimeAcrossThreads) {
  Library lib("timed");
  const Op nap = lib.define("nap() -> ()").kernel(Key::cpu, [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  });
  Profiler profiler;
  const auto work = [&] {
    const ModeScope scope(profiler);
    (void)ones({2});
    nap.call({});
    nap.call({});
  };
  std::thread other(work);
  work();
  other.join();

  const std::vector<Profiler::Row> rows = profiler.rows();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_GE(rows[0].seconds, rows[1].seconds);
  EXPECT_GE(std::ranges::find(rows, "timed::nap", &Profiler::Row::op)->seconds, 0.008);
  EXPECT_THAT(profiler.table(), AllOf(ContainsRegex(" 4 +[0-9.]+ +[0-9.]+  timed::nap\n"),
                                      ContainsRegex(" 2 +[0-9.]+ +[0-9.]+  aten::ones\n")));
  profiler.reset();
  EXPECT_THAT(profiler.rows(), IsEmpty());
}

TEST(Profiler, WritesAChromeTraceOrSaysWhyNot) {
  Profiler profiler;
  const ModeScope scope(profiler);
  const Tensor x = ones({2});
  EXPECT_THROW((void)mm(x, x), ShapeError);

  const ScratchFolder folder;
  const std::string path = folder.path() + "/trace.json";
  profiler.write_chrome_trace(path);
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  const std::string rest =
      R"(", "ph": "X", "pid": 1, "tid": [0-9]+, "ts": [0-9.]+, "dur": [0-9.]+\})";
  EXPECT_THAT(text.str(),
              ::testing::MatchesRegex("\\{\"traceEvents\": \\[\n\\{\"name\": \"aten::ones" + rest +
                                      ",\n\\{\"name\": \"aten::mm" + rest + "\n\\]\\}\n"));
  EXPECT_THAT([&] { profiler.write_chrome_trace(folder.path()); },
              Fails<IoError>(folder.path(), "cannot be written"));
}

TEST(JsonString, AnyBytesGiveValidJson) {
  EXPECT_EQ(detail::json_string("a\"b\\c\n\x1bé"), R"("a\"b\\c\n\u001bé")");
  EXPECT_EQ(detail::json_string("x\xffy\xc3"), "\"x\ufffdy\ufffd\"");
}

class UnderAutocast : public ::testing::Test {
 protected:
  Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  Tensor narrow = x.to(DType::bfloat16);
  Autocast autocast;
  ModeScope scope{autocast};
};

TEST_F(UnderAutocast, TagsChooseThePrecision) {
  EXPECT_EQ(linear(x, narrow, ones({2})).dtype(), DType::bfloat16);
  EXPECT_THAT(matmul(x, x), IsClose(tensor({{7, 10}, {15, 22}}, DType::bfloat16)));
  EXPECT_EQ(relu(narrow).dtype(), DType::bfloat16);
  for (const Tensor& wide :
       {softmax(narrow, 0), sum(narrow), narrow.sum(0), exp(narrow), log(narrow), pow(narrow, 2),
        logsumexp(narrow, 0), mse_loss(narrow, x)}) {
    EXPECT_EQ(wide.dtype(), DType::float32);
  }
}

TEST_F(UnderAutocast, LeavesAloneWhatTheCallerHasSettled) {
  for (const DType dtype : {DType::float64, DType::int64}) {
    EXPECT_EQ(mm(x.to(dtype), x.to(dtype)).dtype(), dtype);
  }
  EXPECT_EQ(softmax(x, 0, DType::bfloat16).dtype(), DType::bfloat16);
  EXPECT_EQ(copy(narrow, x).dtype(), DType::bfloat16);
  EXPECT_TRUE(exp_(narrow).is_same(narrow));
  get_op("aten::log.out").call({ones({2, 2}), narrow});
  EXPECT_THAT(narrow, IsClose(zeros({2, 2}, DType::bfloat16)));
}

TEST_F(UnderAutocast, MixedPrecisionsMeetInFloat32) {
  EXPECT_THAT(lerp(narrow, x, 0.5), IsClose(x));
  EXPECT_THAT(where(x > 2, narrow, x), IsClose(x));
  EXPECT_THAT(addcmul(narrow, x, narrow), IsClose(x + x * x));
  EXPECT_THAT(cat({narrow, x}), IsClose(cat({x, x})));
  EXPECT_EQ((narrow * tensor(2.0)).dtype(), DType::bfloat16);
  EXPECT_THAT([&] { return narrow + ones({3}); }, Fails<ShapeError>("aten::add"));
}

TEST_F(UnderAutocast, Float32LeavesGetFloat32GradientsWithAutocastOff) {
  const Tensor weight = ones({2, 2}).requires_grad_();
  const Tensor y = linear(x, weight);
  std::optional<DType> in_backward;
  const HookHandle hook = y.register_hook([&](const Tensor& /*grad*/) {
    in_backward = mm(x, x).dtype();
    return Tensor();
  });
  y.sum().backward();
  EXPECT_THAT(weight.grad(), IsClose(tensor({{4.0, 6.0}, {4.0, 6.0}})));
  EXPECT_EQ(in_backward, DType::float32);
}

TEST_F(UnderAutocast, SeesThePartsOfACompositeAndTheInnermostDecides) {
  Library lib("mixed");
  const auto gram =
      lib.define<Tensor(const Tensor&)>("gram(Tensor x) -> Tensor").composite([](const Tensor& a) {
        return mm(a.t(), a);
      });
  {
    Autocast half(DType::float16);
    const ModeScope inner(half);
    EXPECT_EQ(gram(x).dtype(), DType::float16);
  }
  {
    const NoAutocastScope off;
    EXPECT_EQ(gram(x).dtype(), DType::float32);
    {
      const ModeScope on_again(autocast);
      EXPECT_EQ(gram(x).dtype(), DType::bfloat16);
    }
    EXPECT_EQ(gram(x).dtype(), DType::float32);
  }
  EXPECT_EQ(gram(x).dtype(), DType::bfloat16);
  EXPECT_THAT([] { return Autocast(DType::int8).key(); }, Fails<TypeError>("int8"));
}

}  // namespace
}  // namespace strata
