#include "batches.h"

#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace strata::opchecking {
namespace {

/// The dimension along which a roll is least likely to break up records, such as boxes or pairs of
/// indices. Those of floats are rows; those of indices may lie either way, and outnumber their
/// fields.
std::optional<int64_t> dim_to_roll(const Tensor& tensor) {
  const Dims sizes = tensor.sizes();
  const auto* const found = is_inexact(tensor.dtype())
                                ? std::ranges::find_if(sizes, [](int64_t size) { return size > 1; })
                                : std::ranges::max_element(sizes);
  return found != sizes.end() && *found > 1 ? std::optional(found - sizes.begin()) : std::nullopt;
}

bool is_in_order(const Tensor& tensor, int64_t dim) {
  const Tensor later = slice(tensor, dim, 1);
  const Tensor earlier = slice(tensor, dim, 0, -1);
  return all(later >= earlier).item<bool>() || all(later <= earlier).item<bool>();
}

Tensor rolled(const Tensor& tensor, int64_t shift, bool keeps_order) {
  const std::optional<int64_t> dim = dim_to_roll(tensor);
  if (!dim || (keeps_order && !is_complex(tensor.dtype()) && is_in_order(tensor, *dim))) {
    return tensor;
  }
  const int64_t cut = shift % tensor.size(*dim);
  return cat({slice(tensor, *dim, cut), slice(tensor, *dim, 0, cut)}, *dim);
}

/// Gives `example` other elements that are as valid.
void vary(const Trial& trial, const Tensor& example, int64_t step, bool rolls) {
  const bool is_raw = example.spec().may_self_overlap() || trial.op.has_tag(Tag::addresses_storage);
  const Tensor elements = is_raw ? storage_of(example) : example;
  // Offsets, boundaries and scores must be in order, which a kernel in the making may not check.
  const Tensor moved =
      rolls ? rolled(elements, step, /*keeps_order=*/trial.recorded == nullptr) : elements;
  if (is_inexact(example.dtype())) {
    const double shrink = std::clamp(4 * trial.tolerance_for(example.dtype()).relative, 0.03, 0.25);
    elements.copy_(moved * (1 - (shrink * static_cast<double>(step))));
  } else if (!moved.is_same(elements)) {
    elements.copy_(moved);
  }
}

/// The sets of tensors to batch, as bits: all of them for a few tensors, otherwise each alone, all
/// but each, and all.
std::vector<uint64_t> combinations(size_t count) {
  const uint64_t every = (uint64_t{1} << std::min<size_t>(count, 63)) - 1;
  std::vector<uint64_t> sets = {every};
  for (uint64_t set = 1; set < every && count <= 4; ++set) {
    sets.push_back(set);
  }
  for (uint64_t one = 1; one < every && count > 4; one <<= 1) {
    sets.insert(sets.end(), {one, every - one});
  }
  return sets;
}

class Arrangements {
 public:
  Arrangements(const Trial& trial, const std::vector<bool>& written)
      : trial_(trial), written_(written), tensors_(tensors_of(trial.args)) {}

  /// All tensors batched in front, then at the back, and each alone and each left out in between.
  void add_placements() {
    const Placement interleaved =
        trial_.op.has_tag(Tag::addresses_storage) ? Placement::apart : Placement::interleaved;
    add(Placement::apart, [](size_t) { return BatchDim(0); });
    add(interleaved, [&](size_t i) { return BatchDim(tensors_[i].dim()); });
    for (size_t one = 0; one < tensors_.size(); ++one) {
      add(Placement::apart,
          [&](size_t i) { return dim_if(i == one, i, (tensors_[i].dim() + 1) / 2); });
      if (tensors_.size() > 2) {
        add(interleaved, [&](size_t i) { return dim_if(i != one, i, 0); });
      }
    }
  }

  /// For each set of tensors, each goes through all its positions: first in step with the others,
  /// then out of step.
  void add_positions() {
    // Whether a view exists, and what raw strides read, depends on the layout of an example.
    const bool keeps_layout = trial_.op.schema().returns_views() ||
                              trial_.op.has_tag(Tag::addresses_storage) ||
                              trial_.op.has_tag(Tag::changes_metadata) || trial_.equivalent;
    int64_t positions = 1;
    for (const Tensor& tensor : tensors_) {
      positions = std::max(positions, tensor.dim() + 1);
    }
    for (const uint64_t set : combinations(tensors_.size())) {
      const int64_t turns = (std::has_single_bit(set) ? 1 : 2) * positions;
      for (int64_t turn = 0; turn < turns; ++turn) {
        if (!trial_.is_exhaustive && std::cmp_not_equal(turn, set % static_cast<uint64_t>(turns))) {
          continue;
        }
        add(keeps_layout ? Placement::apart : Placement::stacked, [&](size_t i) {
          const int64_t position =
              (turn % positions) + (turn < positions ? 0 : static_cast<int64_t>(i));
          return dim_if(((set >> std::min<size_t>(i, 62)) & 1) != 0, i,
                        position % (tensors_[i].dim() + 1));
        });
      }
    }
  }

  [[nodiscard]] std::vector<Arrangement> all() && { return std::move(all_); }

 private:
  [[nodiscard]] BatchDim dim_if(bool is_chosen, size_t tensor, int64_t dim) const {
    return is_chosen || written_[tensor] ? BatchDim(dim) : std::nullopt;
  }

  template <class DimOf>
  void add(Placement placement, const DimOf& dim_of) {
    Arrangement how{{}, placement};
    for (size_t i = 0; i < tensors_.size(); ++i) {
      how.dims.push_back(tensors_[i].spec().is_number ? std::nullopt : dim_of(i));
    }
    if (std::ranges::any_of(how.dims, &BatchDim::has_value) &&
        std::ranges::find(all_, how) == all_.end()) {
      all_.push_back(std::move(how));
    }
  }

  const Trial& trial_;
  const std::vector<bool>& written_;
  Tensors tensors_;
  std::vector<Arrangement> all_;
};

}  // namespace

Variety first_variety(const Trial& trial) {
  if (trial.recorded != nullptr) {
    return Variety::all;
  }
  // Variety finds a rule that mixes examples up. vmap's own loop does not.
  const Op op = trial.op.functional_form().value_or(trial.op);
  const bool has_rule = std::ranges::count(op.registrations(), "batch", &Registration::subject) > 0;
  if (!has_rule && !op.is_composite() && !op.has_kernel(Key::vmap)) {
    return Variety::scaled;
  }
  // A table of indices that is padded with -1 goes with lengths, and neither may move alone.
  const Tensors tensors = tensors_of(trial.args);
  const auto is_padded_table = [](const Tensor& x) {
    return !is_inexact(x.dtype()) && x.dim() > 1 && any(on_host(x) == -1).item<bool>();
  };
  return std::ranges::any_of(tensors, is_differentiable) &&
                 std::ranges::any_of(tensors, is_padded_table)
             ? Variety::floating
             : Variety::all;
}

Tensors examples_of(const Trial& trial, const Tensor& tensor, Variety variety) {
  const bool varies =
      tensor.numel() > 0 && !tensor.spec().is_number &&
      (variety == Variety::all || (variety != Variety::nothing && is_inexact(tensor.dtype())));
  Tensors examples;
  for (int64_t number = 0; number < batch_size; ++number) {
    examples.push_back(copy_with_storage(tensor));
    if (varies && number != own_example) {
      vary(trial, examples.back(), number < own_example ? number + 1 : number,
           variety != Variety::scaled);
    }
  }
  return examples;
}

Tensor batch_of(const Tensors& examples, int64_t dim, Placement placement) {
  if (placement == Placement::stacked) {
    return stack(examples, dim);
  }
  const bool is_interleaved = placement == Placement::interleaved;
  Tensors storages = tree_map(storage_of, examples);
  if (placement == Placement::aligned) {
    const int64_t step = element_size(DType::complex128) / element_size(examples[0].dtype());
    const Tensor padding = new_zeros(storages[0], {step - (storages[0].numel() % step)});
    storages = tree_map([&](const Tensor& x) { return cat({x, padding}, 0); }, storages);
  }
  TensorSpec spec = examples[0].spec();
  if (is_interleaved) {
    for (SymInt& stride : spec.strides) {
      stride *= batch_size;
    }
    spec.offset *= batch_size;
  }
  spec.shape.insert(spec.shape.begin() + dim, batch_size);
  spec.strides.insert(spec.strides.begin() + dim, is_interleaved ? 1 : storages[0].numel());
  return stack(storages, is_interleaved ? 1 : 0).make_view(spec);
}

std::vector<Arrangement> arrangements_of(const Trial& trial, const std::vector<bool>& written) {
  Arrangements arrangements(trial, written);
  if (trial.is_exhaustive && trial.variant.empty()) {
    arrangements.add_placements();
  }
  // Recordings come in thousands, so for each the placements must do.
  if (trial.recorded == nullptr) {
    arrangements.add_positions();
  }
  return std::move(arrangements).all();
}

}  // namespace strata::opchecking
