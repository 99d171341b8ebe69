// Strata's side of the decoding rows, on a model from examples/export_decoder.py.
//
//     decode_bench convert decoder.pt2 int4 narrow.pt2
//     decode_bench measure narrow.pt2
//
// `measure` prints its figures as JSON, in nanoseconds and bytes. Each run is a fresh process, so
// it also has the peak memory, and the time of its first token on the monotonic clock.

#include <strata/strata.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <set>

using namespace strata;

namespace {

constexpr int64_t short_prompt = 8;
constexpr int64_t prompt_length = 128;
constexpr int64_t decoded_count = 64;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Unlike `getrusage`, it leaves out what the parent held when it forked.
int64_t peak_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes * 1024;
}

template <class Maps>
int64_t bytes_in(const Maps& tensors) {
  std::set<const void*> seen;
  int64_t bytes = 0;
  for_each_leaf(tensors, [&](const Tensor& tensor) {
    bytes += seen.insert(tensor.storage().impl()).second ? tensor.storage().bytes() : 0;
  });
  return bytes;
}

/// Feeds `ids` from `position` on, and gives the likeliest next token as the next `ids`.
Tensor step(ProgramInstance& decoder, const Tensor& ids, int64_t position) {
  const Tensor logits =
      decoder(keyword("input_ids", ids),
              keyword("cache_position", arange(position, position + ids.size(1))));
  return argmax(logits[0][-1]).view({1, 1});
}

/// For a token of the prompt, and for one that is decoded.
std::pair<int64_t, int64_t> time_text(ProgramInstance& decoder) {
  decoder.reset();
  const int64_t start = now();
  Tensor token = step(decoder, arange(prompt_length).unsqueeze(0), 0);
  const int64_t middle = now();
  for (int64_t i = 0; i < decoded_count; ++i) {
    token = step(decoder, token, prompt_length + i);
  }
  return {(middle - start) / prompt_length, (now() - middle) / decoded_count};
}

/// The mean time in which the threads read `bytes`, again and again as decoding does.
int64_t time_reading(int64_t bytes) {
  constexpr int64_t passes = 16;
  const Tensor memory = ones({bytes}, DType::uint8);
  const uint8_t* const data = memory.data<uint8_t>();
  const int64_t start = now();
  for (int64_t pass = 0; pass < passes; ++pass) {
    parallel_for(bytes, 1, [&](int64_t begin, int64_t end) {
      // The C library reads with the widest vectors that the processor has.
      if (std::memchr(data + begin, 0, end - begin) != nullptr) {
        throw Error("the memory has changed");
      }
    });
  }
  return (now() - start) / passes;
}

void measure(const std::string& path) {
  ExportedProgram program = load_program(path);
  use_plans(program);
  ProgramInstance decoder(program);
  const int64_t cache = bytes_in(decoder.state());
  const int64_t weights = bytes_in(std::tie(program.state, program.constants)) - cache;
  program = {};  // The instance needs no second cache.

  (void)step(decoder, arange(short_prompt).unsqueeze(0), 0);
  const int64_t first_token_at = now();
  (void)time_text(decoder);  // Makes the plans.
  const auto [prompt, decode] = time_text(decoder);
  const int64_t peak = peak_bytes();
  fmt::print(
      R"({{"prompt": {}, "decode": {}, "limit": {}, "first_token_at": {}, "peak": {}, "weights": {}, "cache": {}}})"
      "\n",
      prompt, decode, time_reading(weights), first_token_at, peak, weights, cache);
}

void convert(const std::string& source, const std::string& format, const std::string& destination) {
  ExportedProgram program = load_program(source);
  quantize_weights(program, parse_weight_format(format));
  save_program(program, destination);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  try {
    if (words.size() == 2 && words[0] == "measure") {
      measure(words[1]);
    } else if (words.size() == 4 && words[0] == "convert") {
      convert(words[1], words[2], words[3]);
    } else {
      fmt::print(stderr, "usage: {0} convert MODEL FORMAT OUTPUT\n       {0} measure MODEL\n",
                 argv[0]);
      return 2;
    }
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
