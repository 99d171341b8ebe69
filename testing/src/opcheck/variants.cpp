#include "variants.h"

#include <fmt/ranges.h>
#include <strata/autograd/grad_mode.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/views.h>
#include <strata/modes/fake.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "device_guards.h"
#include "trusted_sizes.h"

namespace strata::opchecking {
namespace {

/// With its dimensions in the opposite order in memory.
Tensor transposed(const Tensor& tensor) {
  Dims order(static_cast<size_t>(tensor.dim()));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::reverse(order);
  return permute(clone(permute(tensor, order), MemoryFormat::contiguous), order);
}

/// What lies before and between the elements would show in any result.
Tensor among_filler(const Tensor& tensor, const Shape& strides, int64_t offset) {
  const Scalar filler = is_complex(tensor.dtype())    ? Scalar(std::complex(77.0, 77.0))
                        : is_floating(tensor.dtype()) ? Scalar(77.0)
                                                      : Scalar(false);
  const SymInt count = TensorSpec(tensor.sym_sizes(), strides, tensor.dtype(), offset).extent() + 1;
  return as_strided(new_full(tensor, {count}, filler), tensor.sym_sizes(), strides, offset)
      .copy_(tensor);
}

/// At an offset, with a gap after each element.
Tensor spread_out(const Tensor& tensor) {
  Shape strides = contiguous_strides(tensor.sym_sizes());
  for (SymInt& stride : strides) {
    stride *= 2;
  }
  return among_filler(tensor, strides, 1);
}

/// As a slice of a tensor whose last dimension is longer by `gap`.
Tensor with_row_gaps(const Tensor& tensor, int64_t gap) {
  if (tensor.dim() < 2) {
    return tensor;
  }
  Shape wider = tensor.sym_sizes();
  wider.back() += gap;
  return among_filler(tensor, contiguous_strides(wider), 0);
}

Tensor first_row_repeated(const Tensor& tensor) {
  const bool has_rows = is_differentiable(tensor) && tensor.dim() > 0 && tensor.size(0) > 1;
  return has_rows ? expand_as(clone(narrow(tensor, 0, 0, 1)), tensor) : tensor;
}

bool have_one_layout(Arguments a, Arguments b) {
  return std::ranges::equal(tensors_of(a), tensors_of(b), [](const Tensor& x, const Tensor& y) {
    return identical(x.spec(), y.spec());
  });
}

bool has_shape_rule(const Op& op) {
  return op.has_shape_rule() || op.is_composite() || op.has_kernel(Key::fake);
}

class Variants {
 public:
  explicit Variants(const Trial& sample) : sample_(sample), trials_{sample} {
    // The results of such an operator depend on the layout by definition.
    if (!sample.op.has_tag(Tag::addresses_storage)) {
      add_layout("transposed in memory", transposed);
      add_layout("with gaps between its elements", spread_out);
      add_layout("expanded from its first row", first_row_repeated);
      add_slices();
      add_empty();
      add_aliased();
    }
    add_absent();
    add_negative_dims();
  }

  [[nodiscard]] std::vector<Trial> all() && { return std::move(trials_); }

 private:
  [[nodiscard]] static std::optional<Outcome> try_call(const Trial& trial) {
    return is_valid(trial) ? try_kernel(trial) : std::nullopt;
  }

  /// A shape rule promises that a call works, and Strata's own errors then come from a kernel that
  /// has overlooked the layout. Any other exception is one that the kernel throws on purpose.
  [[nodiscard]] static bool refuses_layout(const Trial& trial) {
    try {
      const Attempt attempt(trial);
      const DeviceGuards guards(devices_of(trial.args), MemorySettings().poison);
      (void)trial.run(trial.copies());
      return false;
    } catch (const Error&) {
      return !has_shape_rule(trial.op);
    } catch (...) {
      return true;
    }
  }

  /// Of a variant that must give what contiguous copies of its tensors do. Nothing if it is
  /// refused.
  [[nodiscard]] std::optional<Trial> with_equivalent(Trial trial) const {
    const Trial plain = sample_.derive(
        Origin::corner, trial.variant, map_tensors(trial.args, [](const Tensor& tensor) {
          return tensor.spec().is_number ? tensor : clone(tensor, MemoryFormat::contiguous);
        }));
    if (!is_valid(trial) || !try_call(plain) || refuses_layout(trial)) {
      return std::nullopt;
    }
    trial.equivalent = plain.args;
    return trial;
  }

  /// Puts `changed` in the place of the sample's tensors: all of them, or else as many as the
  /// operator takes, since one that wants a contiguous `out` may allow any strides for the rest.
  [[nodiscard]] std::optional<Trial> in_layout(const std::string& name,
                                               const Tensors& changed) const {
    const auto attempt = [&](const Tensors& tensors) {
      const Values args = with_tensors(sample_.args, tensors);
      return have_one_layout(args, sample_.args)
                 ? std::nullopt
                 : with_equivalent(sample_.derive(Origin::layout, name, args));
    };
    std::optional<Trial> taken = attempt(changed);
    if (taken || changed.size() < 2) {
      return taken;
    }
    Tensors tensors = tensors_of(sample_.args);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Tensor usual = std::exchange(tensors[i], changed[i]);
      if (std::optional<Trial> trial = attempt(tensors)) {
        taken.emplace(std::move(*trial));
      } else {
        tensors[i] = usual;
      }
    }
    return taken;
  }

  /// Calls `change(tensor, position)` for each of the sample's tensors that has a layout.
  template <class Change>
  [[nodiscard]] Tensors changed_by(const Change& change) const {
    Tensors tensors = tensors_of(sample_.args);
    for (int64_t i = 0; i < std::ssize(tensors); ++i) {
      tensors[i] = tensors[i].spec().is_number ? tensors[i] : change(tensors[i].detach(), i);
    }
    return tensors;
  }

  void add_layout(const std::string& name, Tensor (*change)(const Tensor&)) {
    const std::vector<bool> written = sample_.written();
    const bool repeats = change == first_row_repeated;
    const Tensors changed = changed_by(
        [&](const Tensor& x, int64_t i) { return repeats && written[i] ? x : change(x); });
    if (std::optional<Trial> trial = in_layout(name, changed)) {
      trial->has_ties = repeats;
      trials_.push_back(std::move(*trial));
    }
  }

  /// A kernel copies or refuses the layouts above, but takes these as they are. Each tensor gets
  /// its own offset or gap, so that one cannot stand in for another's.
  void add_slices() {
    const auto add = [&](const std::string& name, Tensor (*change)(const Tensor&, int64_t)) {
      if (std::optional<Trial> trial = in_layout(name, changed_by(change))) {
        trial->is_for_kernel = true;
        trials_.push_back(std::move(*trial));
      }
    };
    add("contiguous at an offset", [](const Tensor& x, int64_t i) {
      return among_filler(x, contiguous_strides(x.sym_sizes()), (2 * i) + 1);
    });
    // Rows stay as aligned as they were.
    add("with gaps between its rows",
        [](const Tensor& x, int64_t i) { return with_row_gaps(x, 16 * (i + 1)); });
    add("with gaps along its first dimension", [](const Tensor& x, int64_t i) {
      if (x.dim() < 3) {
        return x;
      }
      Shape strides = contiguous_strides(x.sym_sizes());
      strides[0] += 16 * (i + 1);
      return among_filler(x, strides, 0);
    });
  }

  /// Dimensions that are equally long are taken to belong together, and are emptied together.
  void add_empty() {
    const Tensors tensors = tensors_of(sample_.args);
    if (tensors.empty() || tensors[0].dim() == 0) {
      return;
    }
    Dims sizes = {tensors[0].size(0), tensors[0].size(-1)};
    sizes.resize(sizes[0] == sizes[1] ? 1 : 2);
    for (const int64_t size : sizes) {
      const auto emptied = [&](const Tensor& tensor) {
        Dims shape = tensor.sizes();
        std::ranges::replace(shape, size, 0);
        return shape == tensor.sizes() ? tensor : new_zeros(tensor, shape);
      };
      Trial trial =
          sample_.derive(Origin::corner, "without elements", map_tensors(sample_.args, emptied));
      if (size > 0 && !is_half_emptied(trial) && !is_record_size(sample_, size) &&
          try_call(trial)) {
        trials_.push_back(std::move(trial));
      }
    }
  }

  /// People compute in place, as in `add_(x, x)` or `norm(out = x, x, weight)`. Nobody gives a
  /// table or a cache as what is written into it, though their shapes may agree.
  [[nodiscard]] bool may_be_one(size_t first, size_t second) const {
    const std::vector<bool> written = sample_.written();
    if (written[first] == written[second]) {
      return !written[first];
    }
    const auto [target, source] =
        written[first] ? std::pair(first, second) : std::pair(second, first);
    const auto first_read =
        static_cast<size_t>(std::ranges::find(written, false) - written.begin());
    const std::string name = sample_.tensor_names()[target];
    return written.size() == 2 || sample_.op.functional_form() || name == "self" ||
           (name.starts_with("out") && source == first_read);
  }

  void add_aliased() {
    const Tensors tensors = tensors_of(sample_.args);
    const std::vector<std::string> names = sample_.tensor_names();
    constexpr size_t most = 3;
    for (size_t second = 1, added = 0; second < tensors.size(); ++second) {
      for (size_t first = 0; first < second && added < most; ++first) {
        if (!identical(tensors[first].spec(), tensors[second].spec()) ||
            tensors[first].spec().is_number || !may_be_one(first, second)) {
          continue;
        }
        Tensors changed = tensors;
        changed[second] = tensors[first];
        Trial trial =
            sample_.derive(Origin::layout,
                           fmt::format("with '{}' also given as '{}'", names[first], names[second]),
                           with_tensors(sample_.args, changed));
        trial.has_ties = true;
        trial.varies[first] = trial.varies[second] = trial.varies[first] && trial.varies[second];
        if (try_call(trial)) {  // An operator is free to refuse an overlap.
          if (std::optional<Trial> taken = with_equivalent(std::move(trial))) {
            trials_.push_back(std::move(*taken));
          }
          ++added;
        }
      }
    }
  }

  void add_absent() {
    size_t position = 0;
    for (size_t i = 0; i < sample_.args.size(); ++i) {
      const Parameter& parameter = sample_.op.schema().arguments[i];
      if (parameter.type.is_optional && sample_.args[i].is_tensor()) {
        Trial trial = sample_.derive(Origin::corner, fmt::format("without '{}'", parameter.name),
                                     sample_.args);
        trial.args[i] = Value();
        trial.varies.erase(trial.varies.begin() + static_cast<ptrdiff_t>(position));
        if (try_call(trial)) {
          trials_.push_back(std::move(trial));
        }
      }
      position += tensors_of(Arguments(sample_.args).subspan(i, 1)).size();
    }
  }

  /// Nothing but its name marks an argument as a dimension, so the results must bear that out.
  void add_negative_dims() {
    const Tensors tensors = tensors_of(sample_.args);
    const std::optional<Outcome> expected = tensors.empty() ? std::nullopt : try_call(sample_);
    for (int64_t new_dims = 0; expected && new_dims <= 1; ++new_dims) {
      const auto from_the_end = [&](int64_t dim) {
        return dim < 0 ? dim : dim - std::max<int64_t>(tensors[0].dim() + new_dims, 1);
      };
      Values args = sample_.args;
      for (size_t i = 0; i < args.size(); ++i) {
        if (!is_named_as_dim(sample_.op.schema().arguments[i])) {
          continue;
        }
        // One that is past the rank is a size, such as `head_dim`.
        if (args[i].kind() == Value::Kind::integer && args[i].as<int64_t>() <= tensors[0].dim()) {
          args[i] = from_the_end(args[i].as<int64_t>());
        } else if (args[i].kind() == Value::Kind::int_list) {
          auto dims = args[i].as<Dims>();
          std::ranges::transform(dims, dims.begin(), from_the_end);
          args[i] = dims;
        }
      }
      Trial trial = sample_.derive(Origin::corner, "with its dimensions counted from the end",
                                   std::move(args));
      trial.is_exhaustive = sample_.is_exhaustive;
      if (fmt::format("{}", fmt::join(trial.args, ",")) !=
              fmt::format("{}", fmt::join(sample_.args, ",")) &&
          gives(trial, *expected)) {
        trials_.push_back(std::move(trial));
        return;
      }
    }
  }

  [[nodiscard]] static bool gives(const Trial& trial, const Outcome& expected) {
    try {
      const std::optional<Outcome> outcome = try_call(trial);
      return outcome && (trial.compare({}, *outcome, expected), true);
    } catch (const Mismatch&) {
      return false;
    }
  }

  const Trial& sample_;
  std::vector<Trial> trials_;
};

}  // namespace

bool is_valid(const Trial& trial, double most_elements) {
  if (!has_shape_rule(trial.op)) {
    return true;
  }
  try {
    const Attempt attempt(trial, on_fakes);
    FakeMode fakes;
    const Values args = with_tensors(trial.args, fakes.from_real(tensors_of(trial.args)));
    const ModeScope scope(fakes);
    const NoGradScope untracked;
    return std::ranges::all_of(tensors_of(trial.op.call(args)), [&](const Tensor& result) {
      const SymInt count = result.sym_numel();
      return count.is_symbolic() || static_cast<double>(count.guard()) <= most_elements;
    });
  } catch (const std::exception&) {
    return false;
  }
}

std::optional<Outcome> try_kernel(const Trial& trial) {
  try {
    const Attempt attempt(trial);
    const DeviceGuards guards(devices_of(trial.args), MemorySettings().poison);
    return trial.run(trial.copies());
  } catch (...) {
    return std::nullopt;
  }
}

std::vector<Trial> with_variants(const Trial& sample) { return Variants(sample).all(); }

}  // namespace strata::opchecking
