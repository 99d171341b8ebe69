// Trains a small GPT on the bytes of a text file, lets it write, and exports it.

#include <strata/strata.h>

#include <charconv>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "check_export.h"
#include "narrow_weights.h"
#include "progress_bar.h"

using namespace strata;

namespace {

constexpr int64_t vocabulary = 256;
constexpr int64_t context = 64;
constexpr int64_t width = 64;
constexpr int64_t heads = 4;
constexpr int64_t depth = 2;
constexpr int64_t default_steps = 1000;

struct Block : nn::Module<Block> {
  nn::LayerNorm& attention_norm = add_module("attention_norm", nn::LayerNorm(width));
  nn::MultiheadAttention& attention =
      add_module("attention", nn::MultiheadAttention(width, heads, {.batch_first = true}));
  nn::Sequential& mlp =
      add_module("mlp", nn::Sequential{nn::LayerNorm(width), nn::Linear(width, 4 * width),
                                       nn::GELU(), nn::Linear(4 * width, width)});

  [[nodiscard]] Tensor forward(const Tensor& x) const {
    const Tensor h = attention_norm(x);
    const Tensor y =
        x + std::get<0>(attention(h, h, h, {.need_weights = false, .is_causal = true}));
    return y + mlp(y);
  }
};

struct Gpt : nn::Module<Gpt> {
  nn::Embedding& tokens = add_module("tokens", nn::Embedding(vocabulary, width));
  nn::Embedding& positions = add_module("positions", nn::Embedding(context, width));
  nn::ModuleList<Block>& blocks =
      add_module("blocks", nn::ModuleList<Block>(depth, [] { return Block(); }));
  nn::LayerNorm& norm = add_module("norm", nn::LayerNorm(width));
  nn::Linear& head = add_module("head", nn::Linear(width, vocabulary, {.bias = false}));

  Gpt() {
    nn::init::normal_(tokens.weight, 0, 0.05);
    nn::init::normal_(positions.weight, 0, 0.05);
    head.weight = tokens.weight;
  }

  /// Bytes [batch, length] give scores [batch, length, vocabulary] for the byte after each.
  [[nodiscard]] Tensor forward(const Tensor& bytes) const {
    Tensor x = tokens(bytes) + positions(arange(bytes.sym_size(1), bytes.device()));
    for (const Block& block : blocks) {
      x = block(x);
    }
    return head(norm(x));
  }
};

Tensor read_bytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw IoError("{} cannot be read; name a text file", path);
  }
  std::string text(std::istreambuf_iterator<char>(file), {});
  if (std::ssize(text) <= context) {
    throw ValueError("{} holds {} bytes, but training needs more than {}", path, text.size(),
                     context);
  }
  return from_blob(text.data(), TensorSpec({text.size()}, DType::uint8)).to(DType::int64);
}

/// Each window holds a context and the byte that follows it.
template <class Model>
Tensor loss_on(Model& model, const Tensor& windows) {
  return cross_entropy_loss(Tensor(model(windows.slice(1, 0, -1))).flatten(0, 1),
                            windows.slice(1, 1).flatten());
}

void train(const Gpt& model, const Tensor& text, int64_t steps) {
  const std::vector<Tensor> parameters = model.parameters();
  std::vector<Tensor> matrices;
  std::vector<Tensor> vectors;
  for (const Tensor& parameter : parameters) {
    (parameter.dim() > 1 ? matrices : vectors).push_back(parameter);
  }
  nn::AdamW optimizer(matrices, {.lr = 5e-3, .weight_decay = 0.1});
  optimizer.add_group(vectors, {.lr = 5e-3, .weight_decay = 0});
  nn::Schedule schedule(
      optimizer, nn::curves::warm_up(steps / 10, nn::curves::cosine(steps - (steps / 10), 0.1)));
  nn::DataLoader loader(unfold(text, 0, context + 1, 1), {.batch_size = 16, .shuffle = true});

  const Tensor probe = loader.next();
  const auto before = loss_on(model, probe).item<double>();
  const auto train_step = compile([&](const Tensor& windows) {
    optimizer.zero_grad();
    Tensor loss = loss_on(model, windows);
    loss.backward();
    nn::clip_grad_norm_(parameters, 1);
    optimizer.step();
    schedule.step();
    return loss;
  });
  const ProgressBar bar("training", steps);
  while (schedule.steps() < steps) {
    const Tensor loss = train_step(loader.next());
    bar.show(schedule.steps(), fmt::format("loss {:.4f}", loss.item<double>()));
  }
  const auto after = loss_on(model, probe).item<double>();
  fmt::print("The loss on one batch went from {:.3f} to {:.3f}\n", before, after);
  if (after > 0.8 * before) {
    throw Error("the model has learnt too little; give it more steps");
  }
}

/// `bytes`, and `count` more that are drawn one by one.
std::string write_on(const Gpt& model, Tensor bytes, int count) {
  const InferenceScope no_autograd;
  constexpr double temperature = 0.7;
  for (int i = 0; i < count; ++i) {
    const Tensor scores = model(bytes.slice(0, -context).unsqueeze(0))[0][-1];
    bytes = cat({bytes, multinomial(softmax(scores / temperature, 0), 1)});
  }
  std::string text;
  for (const uint8_t byte : bytes.to_vector<uint8_t>()) {
    text += byte < ' ' && byte != '\n' ? ' ' : static_cast<char>(byte);  // Spares the terminal.
  }
  return text;
}

void run(const std::string& path, int64_t steps) {
  const Tensor text = read_bytes(path);
  Gpt model;
  train(model, text, steps);
  model.eval();
  fmt::print("\n{}\n\n", write_on(model, text.slice(0, 0, 16), 300));

  const auto some = [](int64_t batch, int64_t length) {
    return randint(vocabulary, {batch, length});
  };
  const Tensor x = some(2, 16);
  const DynamicSize length("length", {.min = 1, .max = context});
  const ExportedProgram program =
      export_program(model, {.dynamic = {{x, 0, "batch"}, {x, 1, length}}}, x);
  check_export(model, program, {x, some(1, 1), some(5, context)});

  const Tensor windows = unfold(text, 0, context + 1, context).slice(0, 0, 256);
  const auto loss_of = [&](nn::AnyModule& some_model) {
    const InferenceScope no_autograd;
    return fmt::format("a loss of {:.4f}", loss_on(some_model, windows).item<double>());
  };
  fmt::print("On the start of the text: {}\n", loss_of(model));
  show_narrow_weights(program, loss_of);
}

/// Gives 0 unless all of `text` is a number.
int64_t parse_count(const std::string& text) {
  int64_t count = 0;
  const char* const end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end ? count : 0;
}

}  // namespace

int main(int argc, char** argv) {
  const int64_t steps = argc == 3 ? parse_count(argv[2]) : default_steps;
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || steps < 1) {
    fmt::print(stderr,
               "usage: {} FILE [STEPS]\nTrains on the text in FILE, by default for {} steps\n",
               argv[0], default_steps);
    return 2;
  }
  try {
    run(argv[1], steps);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
