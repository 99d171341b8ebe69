#include <strata/core/detail/mutex.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "ir/geometry.h"
#include "passes/passes.h"

namespace strata::planning {
namespace {

/// Lets all plans share one packed copy of a weight, for as long as any of them holds it.
class PackedWeights {
 public:
  static std::shared_ptr<const Tensor> of(std::vector<Tensor> weights, const Layer& layer) {
    static auto* const all = new PackedWeights;  // A static plan may outlive any other static.
    Identity identity = {static_cast<int64_t>(layer.packing), layer.groups};
    for (const Tensor& each : weights) {
      identity.insert(identity.end(),
                      {std::bit_cast<int64_t>(each.storage().impl()),
                       static_cast<int64_t>(each.storage().version()), each.storage_offset()});
      std::ranges::copy(each.sizes(), std::back_inserter(identity));
      std::ranges::copy(each.strides(), std::back_inserter(identity));
    }
    const std::scoped_lock lock(all->mutex_);
    if (const auto found = all->entries_.find(identity); found != all->entries_.end()) {
      if (const std::shared_ptr<const Entry> entry = found->second.lock()) {
        return {entry, &entry->packed};
      }
    }
    if (all->entries_.size() >= all->next_sweep_) {
      std::erase_if(all->entries_, [](const auto& each) { return each.second.expired(); });
      all->next_sweep_ = (2 * all->entries_.size()) + 16;
    }
    const auto entry = std::make_shared<const Entry>(pack(weights, layer), std::move(weights));
    all->entries_.insert_or_assign(std::move(identity), entry);
    return {entry, &entry->packed};
  }

 private:
  using Identity = std::vector<int64_t>;

  struct Entry {
    Entry(Tensor tensor, std::vector<Tensor>&& from)
        : packed(std::move(tensor)), sources(std::move(from)) {}

    Tensor packed;
    /// No other storage may come to have their addresses.
    std::vector<Tensor> sources;
  };

  static Tensor pack(std::span<const Tensor> weights, const Layer& layer) {
    Tensor packed = Tensor::allocate(
        {{detail::packed_count(layer.packing, layer.weight_sizes, layer.groups)}, DType::float32});
    auto* next = packed.borrowed_data<float>();
    for (const Tensor& each : weights) {
      const std::array operands = {reinterpret_cast<std::byte*>(next), each.borrowed_raw_data()};
      detail::make_packer(layer.packing, each.sizes(), each.strides(), layer.groups)
          ->run(operands.data(), nullptr);
      next += detail::packed_count(layer.packing, each.sym_sizes(), layer.groups).word();
    }
    return packed;
  }

  detail::Mutex mutex_;
  std::map<Identity, std::weak_ptr<const Entry>> entries_;
  size_t next_sweep_ = 0;
};

}  // namespace

void pack_weights(Program& program) {
  for_each_step(program.steps, [&](Block& block, Block::iterator step) {
    auto* const layer = step->as<Layer>();
    if (layer == nullptr || reads_rows(layer->packing)) {
      return;
    }
    View& weights = step->reads[1];
    if (program.is_fixed(weights)) {
      std::vector<Tensor> tensors = {program.bake(weights)};
      for (const View& more : std::exchange(layer->more_weights, {})) {
        tensors.push_back(program.bake(more));
      }
      weights = program.add_constant(
          *program.packed.emplace_back(PackedWeights::of(std::move(tensors), *layer)));
    } else {
      const View packed = program.add_temporary(
          {{detail::packed_count(layer->packing, layer->weight_sizes, 1)}, DType::float32});
      block.insert(step, {"", Pack{layer->packing}, {weights}, {packed}});
      weights = packed;
    }
    if (layer->packing != detail::Packing::winograd) {
      step->reads[2] = weights;
    }
  });
}

}  // namespace strata::planning
