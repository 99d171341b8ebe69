#include "sizes.h"

#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <numeric>

namespace strata::opchecking {
namespace {

bool is_integral(const Tensor& tensor) {
  return is_integer(tensor.dtype()) && !tensor.spec().is_number;
}

/// A size of 1 is a batch only in front. Elsewhere it broadcasts.
bool is_resizable(const Tensor& tensor, int64_t dim) {
  return tensor.size(dim) > 1 || (tensor.size(dim) == 1 && dim == 0 && tensor.numel() > 1);
}

Dims shape_after(const Tensor& tensor, const Resizing& resizing) {
  Dims shape = tensor.sizes();
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (const auto found = resizing.sizes.find(shape[d]);
        found != resizing.sizes.end() && is_resizable(tensor, d)) {
      shape[d] = found->second;
    }
  }
  return shape;
}

/// The integers of argument `i`, unless they seem to name dimensions.
Dims counts_in(const Trial& trial, size_t i) {
  const Value& value = trial.args[i];
  const bool is_list =
      value.kind() == Value::Kind::int_list || value.kind() == Value::Kind::sym_int_list;
  if ((!is_list && value.kind() != Value::Kind::integer) ||
      trial.op.schema().arguments[i].type.base == Type::Base::scalar) {
    return {};
  }
  Dims counts = is_list ? value.as<Dims>() : Dims{value.as<int64_t>()};
  int64_t rank = 0;
  for_each_tensor(trial.args, [&](const Tensor& tensor) { rank = std::max(rank, tensor.dim()); });
  const bool names_dims = is_named_as_dim(trial.op.schema().arguments[i]) &&
                          std::ranges::all_of(counts, [&](int64_t dim) { return dim < rank; });
  return names_dims ? Dims() : counts;
}

Dims all_counts(const Trial& trial) {
  Dims counts;
  for (size_t i = 0; i < trial.args.size(); ++i) {
    std::ranges::copy(counts_in(trial, i), std::back_inserter(counts));
  }
  return counts;
}

/// The last sizes of the floating tensors.
Dims widths_of(Arguments args) {
  Dims widths;
  for_each_tensor(args, [&](const Tensor& tensor) {
    if (is_differentiable(tensor) && tensor.dim() > 0 && tensor.size(-1) > 1) {
      widths.push_back(tensor.size(-1));
    }
  });
  return widths;
}

/// The larger sizes that may be room for `size`: the rows of a table or a cache, in which the
/// kernel finds one for each of as many tokens.
Dims rooms_for(Arguments args, int64_t size) {
  const Tensors tensors = tensors_of(args);
  Dims rooms;
  for (const Tensor& tensor : has_indices_along(args, size) ? Tensors() : tensors) {
    for (int64_t d = 0; d < std::max<int64_t>(tensor.dim() - 1, std::min<int64_t>(tensor.dim(), 1));
         ++d) {
      const int64_t room = tensor.size(d);
      const auto has_both = [&](const Tensor& x) {
        return std::ranges::count(x.sizes(), size) > 0 && std::ranges::count(x.sizes(), room) > 0;
      };
      if (room > size && std::ranges::none_of(tensors, has_both)) {
        rooms.push_back(room);
      }
    }
  }
  return rooms;
}

int64_t next_multiple(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

/// Offsets into a dimension, such as those at which sequences start, rise from 0 to its size.
bool holds_offsets_into(const Tensor& tensor, const Resizing& resizing) {
  if (!is_integral(tensor) || tensor.dim() != 1 || tensor.numel() < 2) {
    return false;
  }
  const std::vector<int64_t> offsets = tensor.to_vector<int64_t>();
  return offsets[0] == 0 && resizing.sizes.contains(offsets.back()) &&
         std::ranges::is_sorted(offsets);
}

Tensor with_offsets_scaled(const Tensor& tensor, const Resizing& resizing) {
  if (!holds_offsets_into(tensor, resizing)) {
    return tensor;
  }
  const auto size = tensor[-1].item<int64_t>();
  return floor_divide(tensor.to(DType::int64) * resizing.sizes.at(size), size).to(tensor.dtype());
}

int64_t longest_sequence(const Tensor& offsets) {
  return offsets.numel() < 2 ? 0
                             : max(slice(offsets, 0, 1) - slice(offsets, 0, 0, -1)).item<int64_t>();
}

class Resizer {
 public:
  Resizer(Arguments args, const Resizing& resizing) : args_(args), resizing_(resizing) {}

  Tensor operator()(const Tensor& tensor) const {
    for (const auto& [original, result] : made_) {
      if (original.is_same(tensor)) {
        return result;
      }
    }
    return made_.emplace_back(tensor, resize(tensor)).second;
  }

 private:
  [[nodiscard]] Tensor resize(const Tensor& tensor) const {
    if (tensor.spec().is_number) {
      return tensor;
    }
    const Dims shape = shape_after(tensor, resizing_);
    Tensor elements = with_offsets_scaled(on_host(tensor).detach(), resizing_);
    bool has_repeats = false;
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      const int64_t size = tensor.size(d);
      if (shape[d] < size) {
        elements = narrow(elements, d, resizing_.keeps_end ? size - shape[d] : 0, shape[d]);
      } else if (shape[d] > size) {
        // Rows with one index are equal, so it does not matter which of them is written last.
        const bool stretches = has_indices_along(args_, size);
        has_repeats = has_repeats || !stretches;
        elements =
            index_select(elements, d,
                         stretches ? floor_divide(arange(shape[d]) * size, shape[d])
                                   : randint(size, {shape[d]}, DType::int64, Generator(size)));
      }
    }
    // Whole numbers may be masks or positions.
    if (has_repeats && is_inexact(tensor.dtype()) &&
        !all(parts_of(elements) == floor(parts_of(elements))).item<bool>()) {
      elements = elements * (1 - (0.05 * jitter(tensor, shape)));
    }
    const TensorSpec spec =
        TensorSpec(Shape(shape), tensor.sym_strides(), tensor.dtype()).like(tensor.dtype());
    const Tensor result =
        Tensor::allocate(spec, tensor.device()).copy_(elements.to(tensor.dtype()));
    return tensor.requires_grad() ? result.requires_grad_() : result;
  }

  /// It does not vary along a dimension that was stretched.
  [[nodiscard]] Tensor jitter(const Tensor& tensor, Dims shape) const {
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      shape[d] =
          shape[d] > tensor.size(d) && has_indices_along(args_, tensor.size(d)) ? 1 : shape[d];
    }
    return rand(shape, DType::float64, generator_);
  }

  Arguments args_;
  const Resizing& resizing_;
  Generator generator_{1};
  mutable std::vector<std::pair<Tensor, Tensor>> made_;
};

}  // namespace

bool can_be_resized(const Trial& trial) {
  // Each process must make the same calls of a collective, and a graph is made for its sizes.
  return !trial.op.has_tag(Tag::effectful) && !trial.op.has_tag(Tag::addresses_storage) &&
         std::ranges::count(trial.args, Value::Kind::callable, &Value::kind) == 0;
}

Dims sizes_of(Arguments args) {
  Dims sizes;
  const auto add = [&](const Tensor& tensor, int64_t dim) {
    if (is_resizable(tensor, dim) && std::ranges::count(sizes, tensor.size(dim)) == 0) {
      sizes.push_back(tensor.size(dim));
    }
  };
  for_each_tensor(args, [&](const Tensor& tensor) {
    for (int64_t d = -1; d < tensor.dim() - 1; ++d) {
      add(tensor, d < 0 ? tensor.dim() - 1 : d);
    }
  });
  return sizes;
}

std::vector<Resizing> resizings_of(const Trial& trial, int64_t size, int64_t target) {
  const Dims widths = widths_of(trial.args);
  const Dims counts = all_counts(trial);
  const bool is_width = std::ranges::count(widths, size) > 0;
  std::vector<Resizing> ways;
  const auto add_way = [&](const std::map<int64_t, int64_t>& sizes) {
    if (std::ranges::any_of(counts, [&](int64_t count) { return sizes.contains(count); })) {
      ways.push_back({.sizes = sizes, .moves_integers = true});
    }
    ways.push_back({.sizes = sizes});
  };
  const auto add = [&](const std::map<int64_t, int64_t>& sizes) {
    const int64_t growth = sizes.at(size) - size;
    std::map<int64_t, int64_t> with_room = sizes;
    for (const int64_t room : growth > 0 && !is_width ? rooms_for(trial.args, size) : Dims()) {
      with_room.emplace(room, room + growth);
    }
    if (with_room != sizes) {
      add_way(with_room);
    }
    if (growth != 0) {
      add_way(sizes);
    }
  };

  // Widths keep their ratios, as those of a vector and of its table of rotations must.
  int64_t unit = size;
  std::map<int64_t, int64_t> related = {{size, 0}};
  for (const int64_t width : widths) {
    if (is_width && (width % size == 0 || size % width == 0)) {
      related[width] = 0;
      unit = std::gcd(unit, width);
    }
  }
  if (related.size() > 1) {
    // So does a count that lies between them, as the size of a head does.
    const int64_t widest = related.rbegin()->first;
    for (const int64_t count : counts) {
      if (count > unit && count % unit == 0 && widest % count == 0) {
        related[count] = 0;
      }
    }
    const int64_t new_unit =
        next_multiple(next_multiple(target, size / unit) / (size / unit), unit % 2 == 0 ? 2 : 1);
    for (auto& [old_size, new_size] : related) {
      new_size = old_size / unit * new_unit;
    }
    add(related);
  }

  // A width stays a whole number of pairs, and of heads or groups.
  int64_t step = is_width && size % 2 == 0 ? 2 : 1;
  for (const int64_t count : counts) {
    step = count > 1 && count < size && size % count == 0 ? std::lcm(step, count) : step;
  }
  add({{size, next_multiple(target, step)}});
  return ways;
}

int64_t least_size(const Trial& trial, int64_t size) {
  // An index may run over several leading dimensions at once, as a slot does over blocks.
  const Tensors tensors = tensors_of(trial.args);
  if (std::ranges::any_of(tensors, is_integral) && !has_indices_along(trial.args, size) &&
      std::ranges::any_of(tensors, [&](const Tensor& x) {
        const Dims sizes = x.sizes();
        return is_differentiable(x) && x.dim() > 2 &&
               std::count(sizes.begin(), sizes.end() - 1, size) > 0;
      })) {
    return size;
  }
  int64_t least = 1;
  Dims positions = all_counts(trial);
  for_each_tensor(trial.args, [&](const Tensor& tensor) {
    if (is_integral(tensor) && tensor.numel() > 0) {
      positions.push_back(max(on_host(tensor)).item<int64_t>());
    }
  });
  for (const int64_t position : positions) {
    least = position < size ? std::max(least, position + 1) : least;
  }
  int64_t rows = 1;
  for (const int64_t other : sizes_of(trial.args)) {
    rows =
        std::ranges::count(rooms_for(trial.args, other), size) > 0 ? std::max(rows, other) : rows;
  }
  return std::min(least + rows - 1, size);
}

bool has_positions(const Trial& trial) {
  return !all_counts(trial).empty() || std::ranges::any_of(tensors_of(trial.args), is_integral);
}

bool has_indices_along(Arguments args, int64_t size) {
  const Tensors tensors = tensors_of(args);
  return tensors.size() > 1 && std::ranges::any_of(tensors, [&](const Tensor& tensor) {
           return is_integral(tensor) && std::ranges::count(tensor.sizes(), size) > 0;
         });
}

double elements_after(Arguments args, const Resizing& resizing) {
  double total = 0;
  for_each_tensor(args, [&](const Tensor& tensor) {
    const Dims shape = shape_after(tensor, resizing);
    total += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  });
  return total;
}

Values resized(const Trial& trial, const Resizing& resizing) {
  Values args = map_tensors(trial.args, Resizer(trial.args, resizing));
  for (size_t i = 0; i < args.size() && resizing.moves_integers; ++i) {
    Dims counts = counts_in(trial, i);
    for (int64_t& count : counts) {
      count = resizing.sizes.contains(count) ? resizing.sizes.at(count) : count;
    }
    if (!counts.empty()) {
      args[i] = args[i].kind() == Value::Kind::integer ? Value(counts[0]) : Value(counts);
    }
  }
  // An argument such as `max_seqlen` must still bound the sequences.
  const Tensors before = tensors_of(trial.args);
  const Tensors after = tensors_of(args);
  for (size_t t = 0; t < before.size(); ++t) {
    for (size_t i = 0; i < args.size() && holds_offsets_into(before[t], resizing); ++i) {
      if (args[i].kind() == Value::Kind::integer &&
          trial.op.schema().arguments[i].name.find("max") != std::string::npos) {
        args[i] = std::max(args[i].as<int64_t>(), longest_sequence(after[t]));
      }
    }
  }
  return arguments_of(trial.op.schema(), Sample(args));
}

}  // namespace strata::opchecking
