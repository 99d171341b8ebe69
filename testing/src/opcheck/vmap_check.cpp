#include <fmt/ranges.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <strata/modes/fake.h>
#include <strata/modes/vmap.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "trial.h"

namespace strata::opchecking {
namespace {

constexpr int64_t batch_size = 3;

/// Another example that is valid wherever `tensor` is: its rows rotated, unless they are in order
/// as offsets and boundaries must be, and its floats a little smaller.
Tensor another_example(const Tensor& tensor, int64_t number) {
  Tensor example = tensor;
  if (const int64_t length = tensor.dim() > 0 ? tensor.size(-1) : 0;
      length > 1 && !all(slice(tensor, -1, 1) >= slice(tensor, -1, 0, -1)).item<bool>()) {
    example = cat({slice(tensor, -1, number % length), slice(tensor, -1, 0, number % length)}, -1);
  }
  return is_floating(tensor.dtype()) ? example * (1 - (0.03 * static_cast<double>(number)))
                                     : example;
}

/// All the examples, along `dim`. Each keeps the order in which the tensor's dimensions lie.
Tensor batch_of(const Tensor& tensor, int64_t dim, bool keeps_layout) {
  Tensors examples;
  for (int64_t number = 0; number < batch_size; ++number) {
    examples.push_back(another_example(tensor, number));
  }
  if (!keeps_layout) {
    return stack(examples, dim);
  }
  // Each example gets a copy of the tensor's whole storage.
  const int64_t span = tensor.storage().bytes() / element_size(tensor.dtype());
  TensorSpec spec = tensor.spec();
  spec.shape.insert(spec.shape.begin() + dim, batch_size);
  spec.strides.insert(spec.strides.begin() + dim, span);
  const Tensor batch =
      repeat(tensor.make_view({{span}, tensor.dtype()}), {batch_size}).make_view(spec);
  return tensor.spec().may_self_overlap() ? batch : batch.copy_(stack(examples, dim));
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

/// Whether the sizes of the results are known without the data, as for an index that is no mask.
bool has_fixed_sizes(const Trial& trial) {
  try {
    FakeMode fakes;
    const Values args = with_tensors(trial.args, fakes.from_real(tensors_of(trial.copies())));
    const ModeScope scope(fakes);
    return std::ranges::all_of(trial.run(args).values, [](const Value& result) {
      return result.is_tensor() &&
             std::ranges::none_of(result.as<Tensor>().sym_sizes(), &SymInt::is_symbolic);
    });
  } catch (const Error&) {
    return false;
  }
}

class BatchTrial {
 public:
  BatchTrial(const Trial& trial, std::vector<BatchDim> dims)
      : trial_(trial), dims_(std::move(dims)), batches_(make_batches()) {}

  void run() const {
    std::vector<Outcome> rows;
    try {
      for (int64_t number = 0; number < batch_size; ++number) {
        rows.push_back(trial_.run(with_tensors(trial_.args, examples(number))));
      }
    } catch (const Error& error) {
      throw NotApplicable("the operator refuses the other examples: {}", error.what());
    }
    Outcome expected = rows[0];
    for (size_t i = 0; i < expected.values.size(); ++i) {
      if (expected.values[i].is_tensor()) {
        Tensors column;
        for (const Outcome& row : rows) {
          column.push_back(row.values.size() > i ? row.values[i].as<Tensor>() : Tensor());
        }
        expected.values[i] = stack(column);
      }
    }
    try {
      trial_.compare(describe(), batched(Randomness::same), expected);
      if (!generators_of(trial_.op, trial_.args).empty()) {
        const OpcheckOptions shapes_only{.tolerance = Tolerance{.absolute = INFINITY}};
        const auto as_floats = [](Outcome outcome) {
          outcome.values =
              map_tensors(outcome.values, [](const Tensor& x) { return x.to(DType::float64); });
          return outcome;
        };
        Trial{trial_.op, {}, shapes_only}.compare(describe() + " and different draws",
                                                  as_floats(batched(Randomness::different)),
                                                  as_floats(expected));
      }
    } catch (const Mismatch&) {
      throw;
    } catch (const Error& error) {
      throw Mismatch("{}, the call throws: {}", describe(), error.what());
    }
  }

 private:
  [[nodiscard]] Tensors make_batches() const {
    Tensors tensors = tensors_of(trial_.copies());
    // Whether a view exists, and what raw strides read, depends on the layout of an example.
    const bool keeps_layout = trial_.op.schema().returns_views() ||
                              trial_.op.has_tag(Tag::addresses_storage) ||
                              trial_.op.has_tag(Tag::changes_metadata) || trial_.equivalent;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (const BatchDim dim = dims_[i]) {
        tensors[i] = batch_of(tensors[i], *dim, keeps_layout);
      }
    }
    return tensors;
  }

  /// Each has the offset that the sample has, as it does under `vmap`.
  [[nodiscard]] Tensors examples(int64_t number) const {
    Tensors tensors = batches_;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (const BatchDim dim = dims_[i]) {
        const Tensor batch = tensors[i];
        tensors[i] = select(batch, *dim, 0);
        const int64_t start = number * batch.stride(*dim);
        const int64_t rest = (batch.storage().bytes() / element_size(batch.dtype())) - start;
        if (batch.numel() > 0) {
          tensors[i] = clone(batch.make_view({{rest}, {1}, batch.dtype(), start}))
                           .make_view(tensors[i].spec());
        }
      }
    }
    return tensors;
  }

  [[nodiscard]] Outcome batched(Randomness randomness) const {
    Outcome outcome;
    const auto call = [&](const Tensors& tensors) {
      outcome = trial_.run(with_tensors(trial_.args, tensors));
      return tensors_of(outcome.values);
    };
    const std::vector<DimTree> of_the_list(1, std::vector<DimTree>(dims_.begin(), dims_.end()));
    const Tensors results =
        vmap(call, {.in_dims = of_the_list, .randomness = randomness})(batches_);
    outcome.values = with_tensors(outcome.values, results);
    return outcome;
  }

  [[nodiscard]] std::string describe() const {
    const std::vector<std::string> names = trial_.tensor_names();
    std::vector<std::string> parts;
    for (size_t i = 0; i < dims_.size(); ++i) {
      if (const BatchDim dim = dims_[i]) {
        parts.push_back(fmt::format("'{}' along dim {}", names[i], *dim));
      }
    }
    return fmt::format("under vmap over {}", fmt::join(parts, ", "));
  }

  const Trial& trial_;
  std::vector<BatchDim> dims_;
  Tensors batches_;
};

}  // namespace

void check_vmap(const Trial& trial) {
  if (trial.op.has_tag(Tag::data_dependent) && !has_fixed_sizes(trial)) {
    throw NotApplicable("the sizes of the results depend on data");
  }
  const Tensors tensors = tensors_of(trial.args);
  const std::vector<bool> written = trial.written();
  int64_t positions = 1;
  for (const Tensor& tensor : tensors) {
    positions = std::max(positions, tensor.dim() + 1);
  }
  std::set<std::vector<BatchDim>> tried;
  for (const uint64_t set : combinations(tensors.size())) {
    // Each tensor goes through all its positions: first in step with the others, then out of step.
    const int64_t turns = (std::has_single_bit(set) ? 1 : 2) * positions;
    for (int64_t turn = 0; turn < turns; ++turn) {
      if (!trial.is_exhaustive && std::cmp_not_equal(turn, set % static_cast<uint64_t>(turns))) {
        continue;
      }
      std::vector<BatchDim> dims(tensors.size());
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (!tensors[i].spec().is_number &&
            (written[i] || ((set >> std::min<size_t>(i, 62)) & 1) != 0)) {
          dims[i] = ((turn % positions) + (turn < positions ? 0 : static_cast<int64_t>(i))) %
                    (tensors[i].dim() + 1);
        }
      }
      if (std::ranges::any_of(dims, &BatchDim::has_value) && tried.insert(dims).second) {
        BatchTrial(trial, std::move(dims)).run();
      }
    }
  }
  if (tried.empty()) {
    throw NotApplicable("there is no tensor to batch");
  }
}

}  // namespace strata::opchecking
