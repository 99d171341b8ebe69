#include "cpu/chain.h"

#include <strata/kernels/detail/pointwise_chain.h>
#include <strata/kernels/detail/register.h>
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <unordered_map>

namespace strata {
namespace {

using Chain = detail::PointwiseChain;

/// Several blocks of this many elements fit in the first-level cache.
constexpr int64_t block_elements = 1024;

std::unordered_map<const detail::OpRecord*, cpu::BlockFunction>& loops() {
  // Never destroyed, so that it serves static destructors too.
  static auto* const all = new std::unordered_map<const detail::OpRecord*, cpu::BlockFunction>;
  return *all;
}

/// Where a loop finds one of its arguments.
struct Place {
  enum class Kind : uint8_t { absent, number, input, scratch };

  Kind kind = Kind::absent;
  size_t index = 0;
  float single = 0;
  double wide = 0;
};

struct Step {
  cpu::BlockFunction loop = nullptr;
  std::array<Place, cpu::max_inputs> places{};
  std::string option = {};
  /// The block of scratch memory that it writes. The last step writes the output instead.
  size_t scratch = 0;
};

/// For each link, the last one that reads its result.
std::vector<size_t> last_readers(std::span<const Chain::Link> links) {
  std::vector<size_t> readers(links.size());
  for (size_t i = 0; i < links.size(); ++i) {
    for (const Chain::Source& source : links[i].sources) {
      if (const auto* const earlier = std::get_if<Chain::Earlier>(&source)) {
        readers[earlier->index] = i;
      }
    }
  }
  return readers;
}

}  // namespace

void cpu::offer_to_chains(const Op& op, BlockFunction loop) { loops().emplace(&op.record(), loop); }

struct Chain::Program {
  void add(const Link& link) {
    Step step{.loop = loops().at(&link.op.record())};
    for (size_t i = 0; i < link.sources.size(); ++i) {
      const Source& source = link.sources[i];
      if (const auto* const input = std::get_if<Input>(&source)) {
        step.places[i] = {Place::Kind::input, input->index};
      } else if (const auto* const earlier = std::get_if<Earlier>(&source)) {
        step.places[i] = {Place::Kind::scratch, steps[earlier->index].scratch};
      } else if (const auto& value = std::get<Value>(source); value.is_number()) {
        const auto number = value.as<Scalar>();
        step.places[i] = {Place::Kind::number, 0, number.to<float>(), number.to<double>()};
      } else if (!value.is_none()) {
        step.option = value.as<std::string>();
      }
    }
    steps.push_back(std::move(step));
  }

  /// Runs every step on the `count` elements from `first` on.
  void run_block(std::span<const Tensor> inputs, const Tensor& out, const Tensor& scratch,
                 int64_t first, int64_t count) const {
    const int64_t size = element_size(dtype);
    const auto scratch_block = [&](size_t index) {
      return scratch.borrowed_raw_data() + (static_cast<int64_t>(index) * scratch.size(1) * size);
    };
    for (const Step& step : steps) {
      cpu::Block block{.dtype = dtype, .count = count, .option = step.option};
      for (size_t i = 0; i < step.places.size(); ++i) {
        const Place& place = step.places[i];
        bool repeats = place.kind == Place::Kind::number;
        if (repeats) {
          block.in[i] = dtype == DType::float32 ? static_cast<const void*>(&place.single)
                                                : static_cast<const void*>(&place.wide);
        } else if (place.kind == Place::Kind::input) {
          repeats = inputs[place.index].numel() == 1;
          block.in[i] = inputs[place.index].borrowed_raw_data() + (repeats ? 0 : first * size);
        } else if (place.kind == Place::Kind::scratch) {
          block.in[i] = scratch_block(place.index);
        }
        block.repeated |= static_cast<uint32_t>(repeats) << i;
      }
      block.out = &step == &steps.back() ? out.borrowed_raw_data() + (first * size)
                                         : scratch_block(step.scratch);
      step.loop(block);
    }
  }

  DType dtype = default_dtype;
  std::vector<Step> steps;
  size_t scratch_blocks = 0;
};

bool Chain::can_link(const Op& op) {
  return loops().contains(&op.record()) && builtin_kernel(op) != nullptr;
}

Chain::PointwiseChain(std::span<const Link> links, DType dtype) {
  auto program = std::make_shared<Program>();
  program->dtype = dtype;
  const std::vector<size_t> readers = last_readers(links);
  // For each block of scratch memory, the last link that needs what it holds.
  std::vector<size_t> needed_until;
  for (size_t i = 0; i + 1 < links.size(); ++i) {
    program->add(links[i]);
    auto free = std::ranges::find_if(needed_until, [&](size_t reader) { return reader <= i; });
    free = free != needed_until.end() ? free : needed_until.insert(free, 0);
    *free = readers[i];
    program->steps.back().scratch = free - needed_until.begin();
  }
  program->add(links.back());
  program->scratch_blocks = needed_until.size();
  program_ = std::move(program);
}

void Chain::run(std::span<const Tensor> inputs, const Tensor& out) const {
  const int64_t count = out.numel();
  const int64_t blocks = (count + block_elements - 1) / block_elements;
  const int64_t work = block_elements * std::ssize(program_->steps);
  const int64_t grain = std::max<int64_t>(cpu::elementwise_grain / work, 4);
  parallel_for(blocks, grain, [&](int64_t begin, int64_t end) {
    const Tensor scratch =
        program_->scratch_blocks == 0
            ? Tensor()
            : Tensor::allocate(
                  {{program_->scratch_blocks, std::min(count, block_elements)}, out.dtype()});
    for (int64_t first = begin * block_elements; first < end * block_elements;
         first += block_elements) {
      program_->run_block(inputs, out, scratch, first, std::min(block_elements, count - first));
    }
  });
}

}  // namespace strata
