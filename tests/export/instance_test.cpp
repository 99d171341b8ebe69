#include <gmock/gmock.h>
#include <strata/strata.h>

#include <future>

#include "scratch_folder.h"
#include "support.h"

namespace strata {
namespace {

using TokenList = std::vector<int64_t>;

/// What PyTorch gives; see data/decoder/README.md.
const TokenList decoder_prompt = {5, 17, 42, 9};
const TokenList pytorchs_tokens = {24, 35, 30, 0, 50, 2, 63, 54, 19, 19, 63, 57};

template <class Decoder>
int64_t next_token(Decoder& decoder, const TokenList& tokens, int64_t position) {
  const Tensor logits =
      decoder(keyword("input_ids", tensor(tokens).unsqueeze(0)),
              keyword("cache_position", arange(position, position + std::ssize(tokens))));
  return argmax(logits[0][-1]).template item<int64_t>();
}

TokenList greedy_tokens(ProgramInstance& decoder, const TokenList& prompt, int64_t count) {
  TokenList tokens = {next_token(decoder, prompt, 0)};
  while (std::ssize(tokens) < count) {
    tokens.push_back(
        next_token(decoder, {tokens.back()}, std::ssize(prompt) + std::ssize(tokens) - 1));
  }
  return tokens;
}

/// The file's name, and whether it is planned.
class DecoderInstance : public ::testing::TestWithParam<std::tuple<std::string, bool>> {
 protected:
  DecoderInstance() {
    if (std::get<1>(GetParam())) {
      use_plans(program);
    }
  }

  ExportedProgram program =
      load_program(STRATA_TEST_DATA "/decoder/" + std::get<0>(GetParam()) + ".pt2");
};

INSTANTIATE_TEST_SUITE_P(Llama, DecoderInstance,
                         ::testing::Combine(::testing::Values("in_place", "functional"),
                                            ::testing::Bool()));

TEST_P(DecoderInstance, OwnsJustTheCacheAndOutlivesItsProgram) {
  ProgramInstance decoder(program);
  const Tensor programs_cache = program.constants.at("key_cache_0");
  program = {};
  EXPECT_EQ(greedy_tokens(decoder, decoder_prompt, 12), pytorchs_tokens);
  EXPECT_FALSE(any(programs_cache != 0).item<bool>());
  EXPECT_TRUE(any(decoder.state().at("key_cache_0") != 0).item<bool>());
  for (const auto& [path, own] : decoder.state()) {
    EXPECT_THAT(path, ::testing::ContainsRegex("_cache_|cumulative_length|lifted_tensor"));
  }
  decoder.reset();
  for (const auto& [path, own] : decoder.state()) {
    EXPECT_FALSE(any(own != 0).item<bool>()) << path;
  }
}

TEST_P(DecoderInstance, SaysWhenTheCacheIsFullAndWorksAfterAReset) {
  ProgramInstance decoder(program);
  const auto is_full = Fails<CacheFullError>("cache is full", "key_cache_0", "capacity of 16");
  EXPECT_EQ(greedy_tokens(decoder, decoder_prompt, 13).size(), 13);
  EXPECT_THAT([&] { next_token(decoder, {1}, 16); }, is_full);
  EXPECT_THAT([&] { next_token(decoder, {1, 2, 3}, 14); }, is_full);
  EXPECT_THAT([&] { next_token(program, {1}, 16); }, is_full);
  EXPECT_THAT([&] { next_token(decoder, {64}, 15); }, Fails<IndexError>("is 64", "[64, 32]"));
  decoder.reset();
  EXPECT_EQ(greedy_tokens(decoder, decoder_prompt, 12), pytorchs_tokens);
}

TEST_P(DecoderInstance, ACloneGoesOnFromTheSamePrefix) {
  ProgramInstance decoder(program);
  EXPECT_EQ(next_token(decoder, decoder_prompt, 0), pytorchs_tokens[0]);
  ProgramInstance branch = decoder.clone();
  decoder.reset();
  for (int64_t i = 0; i < 4; ++i) {
    EXPECT_EQ(next_token(branch, {pytorchs_tokens[i]}, 4 + i), pytorchs_tokens[i + 1]);
  }
}

TEST_P(DecoderInstance, ThreadsRunTheirOwnOnTheSamePlans) {
  const auto converse = [&](int64_t first) {
    ProgramInstance decoder(program);
    return greedy_tokens(decoder, {first, 17, 42, 9}, 12);
  };
  // A new thread is under no mode, which would keep it from plans.
  const auto start = [&](int64_t first) { return std::async(std::launch::async, converse, first); };
  std::vector<TokenList> alone = {start(0).get()};
  const bool is_planned = std::get<1>(GetParam());
  const int64_t plans_for_one = is_planned ? plan_report(program.graph).plans_made : 0;
  std::vector<std::future<TokenList>> together(4);
  for (int64_t first = 1; first < 4; ++first) {
    alone.push_back(start(first).get());
  }
  for (int64_t first = 0; first < 4; ++first) {
    together[first] = start(first);
  }
  for (size_t i = 0; i < 4; ++i) {
    EXPECT_EQ(together[i].get(), alone[i]);
  }
  if (is_planned) {
    EXPECT_EQ(plan_report(program.graph).plans_made, plans_for_one);
    EXPECT_EQ(plan_report(program.graph).interpreted_runs, 0);
  }
}

/// A program of `f`, whose first inputs are the `buffers`, called "b0", "b1" and so on.
template <class F, class... Tensors>
ExportedProgram program_with_buffers(const F& f, size_t buffers, const Tensors&... examples) {
  ExportedProgram program;
  program.graph = trace(f, examples...);
  const std::vector<Tensor> all = {examples...};
  for (size_t i = 0; i < all.size(); ++i) {
    const std::string& name = program.graph.inputs()[i]->name();
    if (i < buffers) {
      program.signature.inputs.push_back({InputSpec::Kind::buffer, name, fmt::format("b{}", i)});
      program.state[fmt::format("b{}", i)] = all[i];
    } else {
      program.signature.inputs.push_back({InputSpec::Kind::user, name});
    }
  }
  program.signature.outputs = {{}};
  program.modules = {{"", "", {{call_inputs(all.back()).without_leaves(), ValueTree()}}}};
  return program;
}

TEST(ProgramInstance, KeepsTiesAndViewsAndResetsToWhatItStartedFrom) {
  const Tensor memory = tensor({1.0, 2.0, 3.0, 4.0});
  ExportedProgram program = program_with_buffers(
      [](const Tensor& tail, const Tensor& scale, const Tensor& x) { return tail.add_(x) * scale; },
      2, memory.narrow(0, 2, 2), tensor({10.0, 10.0}), ones({2}));
  program.state["tied"] = program.state.at("b0");
  program.constants["bits"] = memory.view(DType::int32);
  ProgramInstance instance(program);
  EXPECT_THAT(Tensor(instance(ones({2}))), HasValues({40.0, 50.0}));
  const TensorMap own = instance.state();
  EXPECT_FALSE(own.contains("b1"));
  EXPECT_TRUE(own.at("tied").is_same(own.at("b0")));
  EXPECT_THAT(own.at("bits").view(DType::float32), HasValues({1.0, 2.0, 4.0, 5.0}));
  EXPECT_THAT(memory, HasValues({1.0, 2.0, 3.0, 4.0}));

  ProgramInstance branch = instance.clone();
  program(ones({2}) * 7);
  instance.reset();
  EXPECT_THAT(own.at("b0"), HasValues({3.0, 4.0}));
  EXPECT_THAT(Tensor(branch(ones({2}))), HasValues({50.0, 60.0}));
  branch.reset();
  EXPECT_THAT(Tensor(branch(ones({2}))), HasValues({40.0, 50.0}));
}

TEST(ProgramInstance, FindsAWriteThroughACompositeThatPassesItsOperandOn) {
  const ExportedProgram program = program_with_buffers(
      [](const Tensor& total, const Tensor& x) { return total + x; }, 1, zeros({2}), ones({2}));
  Graph graph = program.graph;
  Node& total = *graph.inputs()[0];
  Node& x = *graph.inputs()[1];
  Node& same = graph.insert_call(graph.output(), get_op("aten::type_as"), {total, x});
  graph.insert_call(graph.output(), get_op("aten::add_.Tensor"), {same, x});
  ProgramInstance instance(program);
  instance(ones({2}));
  EXPECT_THAT(Tensor(instance(ones({2}))), HasValues({2.0, 2.0}));
  EXPECT_THAT(program.state.at("b0"), HasValues({0.0, 0.0}));
}

TEST(ProgramInstance, OfAMappedProgramSharesItsWeights) {
  const ScratchFolder folder;
  const std::string path = folder.path() + "/stored.pt2";
  save_program(load_program(STRATA_TEST_DATA "/decoder/in_place.pt2"), path);
  ProgramInstance decoder(load_program(path, {.memory_map = true}));
  EXPECT_THAT(decoder.state(),
              ::testing::Not(::testing::Contains(::testing::Key(::testing::EndsWith("weight")))));
  EXPECT_EQ(greedy_tokens(decoder, decoder_prompt, 12), pytorchs_tokens);
}

TEST(ProgramInstance, FindsWritesInBodies) {
  const ExportedProgram program = load_program(STRATA_TEST_DATA "/body_writes.pt2");
  const ExportedProgram twin = program.clone();
  ProgramInstance instance(program);
  for (int call = 0; call < 2; ++call) {
    EXPECT_THAT(Tensor(instance(ones({3, 2}))), IsClose(Tensor(twin(ones({3, 2})))));
  }
  EXPECT_THAT(program.state.at("cache"), IsClose(zeros({3, 2})));
}

TEST(ProgramInstance, OwnsRunningStatisticsOnlyInTrainingModeAndRefusesAnEditedGraph) {
  nn::Sequential model{nn::Linear(2, 2), nn::BatchNorm1d(2)};
  const Tensor x = randn({4, 2});
  ExportedProgram program = export_program(model, x);
  program.eval();
  ProgramInstance evaluating(program);
  use_plans(program);
  EXPECT_TRUE(evaluating.state().empty());
  EXPECT_FALSE(Tensor(evaluating(x)).requires_grad());
  EXPECT_TRUE(is_grad_enabled());

  program.train();
  EXPECT_THAT([&] { evaluating(x); }, Fails<ExportError>("edited since this instance was made"));
  ProgramInstance training(program);
  training(x);
  model(x);
  EXPECT_THAT(training.state().at("1.running_mean"), IsClose(model.buffer("1.running_mean")));
  EXPECT_THAT(program.state.at("1.running_mean"), IsClose(zeros({2})));
}

struct CountingDecoder : nn::Module<CountingDecoder> {
  Tensor& table = add_parameter("table", randn({3, 2}));
  Tensor& cache = add_buffer("cache", zeros({3, 2}));
  Tensor& length = add_buffer("length", zeros({1}, DType::int64));

  Tensor forward(const Tensor& x) const {
    cache.index_copy_(0, length, x + embedding(table, length).detach());
    length.add_(1);
    return cache.sum(0);
  }
};

TEST(ProgramInstance, FindsAFullCacheByItsOwnCounterThoughAnotherTableEndsFirst) {
  CountingDecoder model;
  ExportedProgram program = export_program(model, ones({1, 2}));
  for (int planned = 0; planned < 2; ++planned, use_plans(program)) {
    ProgramInstance instance(program);
    for (int step = 0; step < 3; ++step) {
      instance(ones({1, 2}));
    }
    EXPECT_THAT([&] { instance(ones({1, 2})); }, Fails<CacheFullError>("\"cache\"", "of 3"));
  }
}

TEST(InstanceInFunctions, AResetIsNotLostToATrace) {
  struct Summer : nn::Module<Summer> {
    Tensor& total = add_buffer("total", zeros({1}));
    Tensor forward(const Tensor& x) const { return total.add_(x) * 1; }
  };
  const CleanStateScope clean;
  Summer summer;
  ProgramInstance instance(export_program(summer, ones({1})));
  const auto f = [&](const Tensor& x) {
    instance.reset();
    return Tensor(instance(x));
  };
  const auto compiled = compile(f);
  for (int call = 0; call < 3; ++call) {
    EXPECT_THAT(compiled(ones({1})), HasValues({1.0}));
  }
  EXPECT_THAT([&] { (void)trace(f, ones({1})); }, Fails<TraceError>("resets a program instance"));
}

TEST(InstanceInFunctions, ACloneKeepsAStateThatIsPartlyZeros) {
  struct Holder : nn::Module<Holder> {
    Tensor& rows = add_buffer("rows", zeros({9, 30001}));
    Tensor forward(const Tensor& at) const { return index_fill_(rows, 0, at, 1).sum(1); }
  };
  Holder holder;
  ProgramInstance instance(export_program(holder, tensor({0})));
  instance(tensor({1}));
  instance(tensor({5}));
  ProgramInstance twin = instance.clone();
  EXPECT_THAT(Tensor(twin(tensor({8}))) / 30001, HasValues({0., 1., 0., 0., 0., 1., 0., 0., 1.}));
  twin.reset();
  EXPECT_EQ(sum(Tensor(twin(tensor({8})))).item<double>(), 30001);
}

}  // namespace
}  // namespace strata
