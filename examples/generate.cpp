// Generates tokens with a language model that export_decoder.py has exported from transformers.
// Tokens go in and come out as numbers, so use the model's tokenizer at both ends.
//
//     generate decoder.pt2 --count 32 504 3575 282
//     generate decoder.pt2 --count 32 --temperature 0.8 --top-p 0.9 --seed 1 504 3575 282

#include <strata/strata.h>

#include <charconv>

using namespace strata;

namespace {

struct Settings {
  std::string model;
  std::vector<int64_t> prompt;
  /// A format to quantise to, or nothing.
  std::string weights = {};
  int64_t count = 32;
  /// The token that ends a text.
  int64_t stop = -1;
  /// With 0, each token is the likeliest.
  double temperature = 0;
  int64_t top_k = INT64_MAX;
  double top_p = 1;
  int64_t seed = 0;
};

int64_t choose_token(const Tensor& logits, const Settings& settings, const Generator& generator) {
  if (settings.temperature == 0) {
    return argmax(logits).item<int64_t>();
  }
  const auto [scores, tokens] =
      topk(logits.to(DType::float64), std::min(settings.top_k, logits.size(0)));
  const Tensor chances = softmax((scores - scores[0]) / settings.temperature, 0);
  // A token is kept unless the likelier ones already add up to top_p.
  const Tensor kept = masked_fill(chances, cumsum(chances, 0) - chances >= settings.top_p, 0);
  return tokens[multinomial(kept, 1, false, generator).item<int64_t>()].item<int64_t>();
}

void generate(const Settings& settings) {
  ExportedProgram model = load_program(settings.model);
  if (!settings.weights.empty()) {
    quantize_weights(model, parse_weight_format(settings.weights));
  }
  use_plans(model);
  ProgramInstance decoder(model);
  const Generator generator(settings.seed);

  // The first call takes the whole prompt, and each later one only the newest token.
  std::vector<int64_t> unseen = settings.prompt;
  int64_t seen = 0;
  for (int64_t step = 0; step < settings.count; ++step) {
    const int64_t end = seen + std::ssize(unseen);
    const Tensor logits = decoder(keyword("input_ids", tensor(unseen).unsqueeze(0)),
                                  keyword("cache_position", arange(seen, end)));
    const int64_t token = choose_token(logits[0][-1], settings, generator);
    fmt::print("{}{}", step > 0 ? " " : "", token);
    std::fflush(stdout);
    if (token == settings.stop) {
      break;
    }
    unseen = {token};
    seen = end;
  }
  fmt::print("\n");
}

template <class T>
T read_number(std::string_view name, std::string_view text, T least, T most) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || !(value >= least && value <= most)) {
    throw ValueError("{} is '{}', but must be a number from {} to {}", name, text, least, most);
  }
  return value;
}

Settings read_settings(const std::vector<std::string>& words) {
  Settings settings{.model = words[0], .prompt = {}};
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string& word = words[i];
    const std::string value = word.starts_with("--") && ++i < words.size() ? words[i] : "";
    if (word == "--count") {
      settings.count = read_number<int64_t>(word, value, 0, INT32_MAX);
    } else if (word == "--stop") {
      settings.stop = read_number<int64_t>(word, value, 0, INT32_MAX);
    } else if (word == "--temperature") {
      settings.temperature = read_number<double>(word, value, 0, 1000);
    } else if (word == "--top-k") {
      settings.top_k = read_number<int64_t>(word, value, 1, INT32_MAX);
    } else if (word == "--top-p") {
      settings.top_p = read_number<double>(word, value, 1e-9, 1);
    } else if (word == "--seed") {
      settings.seed = read_number<int64_t>(word, value, 0, INT64_MAX);
    } else if (word == "--weights") {
      settings.weights = value;
      (void)parse_weight_format(value);
    } else if (word.starts_with("--")) {
      throw ValueError("there is no option {}", word);
    } else {
      settings.prompt.push_back(read_number<int64_t>("a token", word, 0, INT32_MAX));
    }
  }
  if (settings.prompt.empty()) {
    throw ValueError("the prompt needs at least one token");
  }
  return settings;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    fmt::print(stderr,
               "usage: {} MODEL.pt2 [--count N] [--stop TOKEN] [--temperature T] [--top-k K]\n"
               "       [--top-p P] [--seed S] [--weights FORMAT] TOKEN...\n",
               argv[0]);
    return 2;
  }
  try {
    generate(read_settings({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "\n{}\n", error.what());
    return 1;
  }
}
