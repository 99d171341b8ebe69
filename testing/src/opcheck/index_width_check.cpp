#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/joining.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>
#include <unistd.h>

#include <algorithm>

#include "agreement.h"
#include "guarded_call.h"
#include "sizes.h"

// Offsets and counts that do not fit in 32 bits.
namespace strata::opchecking {
namespace {

/// A copy whose last row lies over 2^32 elements from its first. Only the pages that hold elements
/// are ever touched, so it costs address space alone.
Tensor far_apart(const Tensor& tensor) {
  TensorSpec spec(tensor.sym_sizes(), tensor.dtype());
  const Dims sizes = tensor.sizes();
  const auto* const rows = std::ranges::find_if(sizes, [](int64_t size) { return size > 1; });
  // A little more, so that a wrapped offset meets no other row.
  const int64_t stride = (((int64_t{1} << 32) / (*rows - 1)) + tensor.numel() + 4096) / 64 * 64;
  spec.strides[rows - sizes.begin()] = stride;
  return Tensor::allocate(spec).copy_(tensor.detach());
}

/// Gives whether the operator takes such copies of the tensors at these positions.
bool check_far_apart(const Trial& trial, const std::vector<size_t>& chosen) {
  const Tensors tensors = tensors_of(trial.args);
  const Attempt attempt(trial, "with its first and last rows 2^32 elements apart");
  const auto spread = [&] {
    Tensors copies = tensors_of(trimmed_copies(trial));
    for (const size_t i : chosen) {
      copies[i] = far_apart(tensors[i]);
    }
    return with_tensors(trial.args, copies);
  };
  constexpr std::string_view whose = "with the first and last rows 2^32 elements apart";
  Outcome outcome;
  try {
    outcome = run_guarded(trial, {.fit = Fit::sparse, .arguments = spread});
  } catch (const Mismatch& fault) {
    throw Mismatch("{}, {}\nKeep offsets and strides in int64_t", whose, fault.what());
  } catch (const std::exception&) {
    return false;
  }
  if (const auto found = disagreement(trial, outcome, run_guarded(trial),
                                      same_operator(trial, whose, trial.args))) {
    throw Mismatch("{}\nKeep offsets and strides in int64_t", *found);
  }
  return true;
}

/// Tries all tensors at once, and if the operator refuses that, each alone.
bool check_far_apart(const Trial& trial) {
  const Tensors tensors = tensors_of(trial.args);
  // Many kernels take any stride between rows, but none within one.
  const auto has_rows = [](const Tensor& x) {
    return std::ranges::count_if(x.sizes(), [](int64_t size) { return size > 1; }) > 1;
  };
  const bool are_vectors = std::ranges::none_of(tensors, has_rows);
  std::vector<size_t> chosen;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& x = tensors[i];
    if (x.device().is_cpu() && x.numel() > 1 && (are_vectors || has_rows(x)) &&
        std::ranges::count_if(tensors, [&](auto& y) { return y.shares_storage(x); }) == 1) {
      chosen.push_back(i);
    }
  }
  if (trial.op.has_tag(Tag::addresses_storage) || chosen.empty()) {
    return false;
  }
  const auto takes_alone = [&](size_t i) { return check_far_apart(trial, {i}); };
  return check_far_apart(trial, chosen) ||
         (chosen.size() > 1 && std::ranges::count_if(chosen, takes_alone) > 0);
}

/// The sample with every dimension of one size repeated, up to a tensor of over 2^31 elements.
class HugeCall {
 public:
  HugeCall(const Trial& trial, int64_t size) : trial_(trial), size_(size) {}

  /// Gives whether the operator takes it.
  [[nodiscard]] bool check() const {
    int64_t largest = 0;
    int64_t bytes = 0;
    Outcome once;
    Outcome thrice;
    try {
      once = run_guarded(trial_);
      thrice = run_guarded(trial_, {.arguments = [&] { return repeated(3); }});
    } catch (const std::exception&) {
      return false;
    }
    Tensors all = tensors_of(trial_.args);
    std::ranges::copy(tensors_of(once.values), std::back_inserter(all));
    for (const Tensor& tensor : all) {
      const int64_t count = std::ranges::count(tensor.sizes(), size_);
      if (count > 1) {
        return false;
      }
      largest = std::max(largest, count * tensor.numel());
    }
    const int64_t times = ((int64_t{1} << 31) / largest) + 2;
    for_each_tensor(trial_.args,
                    [&](const Tensor& x) { bytes += x.numel() * element_size(x.dtype()); });
    require_memory(2 * bytes * times);
    run(times, once, thrice);
    return true;
  }

 private:
  static void require_memory(int64_t bytes) {
    if (const int64_t total = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
        bytes > total / 10 * 9) {
      throw Mismatch(
          "a sample past 2^31 elements needs about {} GiB, but the machine has {}; use a narrower "
          "dtype",
          bytes >> 30, total >> 30);
    }
  }

  [[nodiscard]] Tensor repeated(const Tensor& tensor, int64_t times) const {
    Dims sizes = tensor.sizes();
    const auto dim = std::ranges::find(sizes, size_) - sizes.begin();
    if (dim == tensor.dim() || tensor.spec().is_number) {
      return copy_with_storage(tensor.shallow_copy());
    }
    sizes[dim] *= times;
    const Tensor whole = Tensor::allocate({Shape(sizes), tensor.dtype()}, tensor.device());
    narrow(whole, dim, 0, size_).copy_(tensor.detach());
    for (int64_t filled = size_; filled < sizes[dim]; filled *= 2) {
      const int64_t count = std::min(filled, sizes[dim] - filled);
      narrow(whole, dim, filled, count).copy_(narrow(whole, dim, 0, count));
    }
    return whole;
  }

  [[nodiscard]] Values repeated(int64_t times) const {
    return map_tensors(trial_.args, [&](const Tensor& tensor) { return repeated(tensor, times); });
  }

  /// The last repetition in each result, as far as three of them show that it repeats as well.
  [[nodiscard]] Outcome ends_of(const Outcome& outcome, const Outcome& once, int64_t times) const {
    Outcome ends = once;
    for (size_t i = 0; i < once.values.size() && once.values.size() == outcome.values.size(); ++i) {
      if (!once.values[i].is_tensor()) {
        continue;
      }
      const auto& whole = outcome.values[i].as<Tensor>();
      const Dims sizes = once.values[i].as<Tensor>().sizes();
      const auto dim = std::ranges::find(sizes, size_) - sizes.begin();
      if (dim < whole.dim() && whole.size(dim) == size_ * times) {
        ends.values[i] = narrow(whole, dim, size_ * (times - 1), size_);
      }
    }
    return snapshot(ends);
  }

  void run(int64_t times, const Outcome& once, const Outcome& thrice) const {
    const std::string whose = fmt::format("with each size {} repeated up to {}, past 2^31 elements",
                                          size_, size_ * times);
    const Attempt attempt(trial_, whose);
    const Oracle oracle = same_operator(trial_, whose, trial_.args);
    Outcome ends;
    try {
      ends = ends_of(run_guarded_in_place(trial_, {.arguments = [&] { return repeated(times); }}),
                     once, times);
    } catch (const Mismatch& fault) {
      throw Mismatch("{}, {}\nKeep counts and offsets in int64_t", whose, fault.what());
    } catch (const std::exception&) {
      return;  // A kernel may refuse what it cannot index.
    }
    std::optional<std::string> found;
    if (!disagreement(trial_, ends_of(thrice, once, 3), once, oracle)) {
      found = disagreement(trial_, ends, once, oracle);
    }
    for (const Tensor& end : tensors_of(ends.values)) {
      if (!found && is_inexact(end.dtype()) && any(bits_of(end) == -1).item<bool>()) {
        found = fmt::format("{}, the end of a result was never written", whose);
      }
    }
    if (found) {
      throw Mismatch("{}\nKeep counts and offsets in int64_t", *found);
    }
  }

  const Trial& trial_;
  int64_t size_;
};

}  // namespace

void check_index_width(const Trial& trial) {
  require_no_effects(trial);
  const bool has_tried = trial.options.variants && check_far_apart(trial);
  if (trial.options.huge && trial.may_be_huge) {
    Dims sizes = sizes_of(trial.args);
    std::ranges::rotate(sizes, sizes.begin() + (sizes.size() > 1 ? 1 : 0));  // Rows first.
    if (std::ranges::none_of(sizes, [&](int64_t size) { return HugeCall(trial, size).check(); })) {
      throw Mismatch(
          "no size of the sample can be repeated alone, so it cannot grow past 2^31 elements");
    }
  } else if (!has_tried) {
    throw NotApplicable(
        "the operator takes no rows that lie far apart, and the option `huge` is off");
  }
}

}  // namespace strata::opchecking
