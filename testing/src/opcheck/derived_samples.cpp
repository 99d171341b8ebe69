#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "sizes.h"
#include "trusted_sizes.h"
#include "variants.h"

// Samples of other sizes and magnitudes, which reach the code that a small, tame one does not.
namespace strata::opchecking {
namespace {

/// Less than a vector, one and a bit, several exactly, and then a bit more than each usual tile or
/// buffer. Made even, they are still no multiples of 4.
constexpr std::array<int64_t, 10> ladder = {1, 5, 17, 64, 133, 521, 2057, 8201, 32777, 131081};
constexpr int64_t last_small_rung = 17;
constexpr int64_t last_kept_rung = 133;

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (1e-9 * static_cast<double>(now.tv_nsec));
}

bool has_distinct_indices(const Trial& trial) {
  return std::ranges::any_of(tensors_of(trial.args), [](const Tensor& tensor) {
    if (is_inexact(tensor.dtype())) {
      return false;
    }
    std::vector<int64_t> indices = on_host(tensor).to_vector<int64_t>();
    std::ranges::sort(indices);
    return std::ranges::adjacent_find(indices) == indices.end();
  });
}

class OtherSizes {
 public:
  OtherSizes(const Trial& sample, bool goes_large)
      : sample_(sample),
        most_elements_(
            std::max(goes_large ? 140'000.0 : 6000.0, 2 * elements_after(sample.args, {}))) {
    Dims sizes;
    for (const int64_t size : sizes_of(sample.args)) {
      (is_record_size(sample, size) ? record_sizes_ : sizes).push_back(size);
    }
    sizes.resize(std::min<size_t>(sizes.size(), 4));
    Resizing all_at_once;
    for (const int64_t size : sizes) {
      const int64_t target =
          all_at_once.sizes.empty() ? 65 : 33 + (4 * std::ssize(all_at_once.sizes));
      if (const std::optional<Resizing> way = climb(size); way && size < target) {
        for (const Resizing& other : resizings_of(sample, size, target)) {
          if (other.sizes.size() == way->sizes.size()) {
            for (const auto& [from, to] : other.sizes) {
              all_at_once.sizes[from] = std::max(all_at_once.sizes[from], to);
            }
            break;
          }
        }
        all_at_once.moves_integers = all_at_once.moves_integers || way->moves_integers;
      }
    }
    // Tiles have two dimensions.
    if (std::optional<Trial> trial =
            all_at_once.sizes.size() > 1 ? attempt(all_at_once, Origin::enlarged) : std::nullopt) {
      trials_.push_back(std::move(*trial));
    }
  }

  [[nodiscard]] std::vector<Trial> all() && { return std::move(trials_); }

 private:
  /// Of the rungs above `last_kept_rung`, keeps only the highest: it has the faults of those below.
  /// Gives a way of growing that the operator takes.
  std::optional<Resizing> climb(int64_t size) {
    std::optional<Resizing> growth;
    std::optional<Trial> highest;
    double seconds_before = 1;
    for (const int64_t rung : ladder) {
      if (rung < size && (has_positions(sample_) || rung < least_size(sample_, size))) {
        continue;
      }
      const Origin origin = rung <= last_small_rung  ? Origin::resized
                            : rung <= last_kept_rung ? Origin::enlarged
                                                     : Origin::largest;
      for (const Resizing& way : resizings_of(sample_, size, rung)) {
        if (std::ranges::any_of(record_sizes_, [&](int64_t x) { return way.sizes.contains(x); })) {
          continue;
        }
        // Only a refusal shows that the operator would also refuse a bolder way, were that wrong.
        if (elements_after(sample_.args, way) > most_elements_) {
          break;
        }
        if (std::optional<Trial> trial = attempt(way, origin)) {
          growth = rung > size ? way : growth;
          if (origin == Origin::largest) {
            highest.emplace(std::move(*trial));
          } else {
            trials_.push_back(std::move(*trial));
          }
          break;
        }
      }
      // Nothing but time tells that a kernel's work grows with the square of a size.
      const double growth_in_time = std::clamp(
          last_seconds_ / std::exchange(seconds_before, last_seconds_ + 1e-9), 4.0, 16.0);
      if (constexpr double long_call = 0.016;
          rung >= last_kept_rung && last_seconds_ * growth_in_time > long_call) {
        break;
      }
    }
    if (highest) {
      trials_.push_back(std::move(*highest));
    }
    return growth;
  }

  std::optional<Trial> attempt(const Resizing& way, Origin origin) {
    last_seconds_ = 0;
    if (elements_after(sample_.args, way) > most_elements_) {
      return std::nullopt;
    }
    std::string name;
    bool stretches = false;
    for (const auto& [from, to] : way.sizes) {
      name += fmt::format("{} size {} made {}", name.empty() ? "with" : ",", from, to);
      stretches = stretches || (to > from && has_indices_along(sample_.args, from));
    }
    Trial trial = sample_.derive(origin, std::move(name), resized(sample_, way));
    trial.has_ties = stretches;
    trial.is_degenerate = std::ranges::any_of(tensors_of(sample_.args), [&](const Tensor& x) {
      return x.dim() > 1 && way.sizes.contains(x.size(-1)) && way.sizes.at(x.size(-1)) <= 2;
    });
    trial.repeats_indices =
        stretches && sample_.op.schema().is_mutating() && has_distinct_indices(sample_);
    if (!is_valid(trial, 4 * most_elements_)) {
      return std::nullopt;
    }
    const double start = thread_seconds();
    const bool is_taken = try_kernel(trial).has_value();
    last_seconds_ = thread_seconds() - start;
    return is_taken ? std::optional(std::move(trial)) : std::nullopt;
  }

  const Trial& sample_;
  double most_elements_;
  Dims record_sizes_;
  double last_seconds_ = 0;
  std::vector<Trial> trials_;
};

}  // namespace

std::vector<Trial> with_other_sizes(const Trial& sample, bool goes_large) {
  return can_be_resized(sample) ? OtherSizes(sample, goes_large).all() : std::vector<Trial>();
}

std::vector<Trial> with_other_magnitudes(const Trial& sample) {
  const Tensors tensors = tensors_of(sample.args);
  const std::vector<std::string> names = sample.tensor_names();
  std::vector<Trial> trials;
  constexpr size_t most_trials = 9;
  for (size_t i = 0; i < tensors.size() && trials.size() < most_trials; ++i) {
    if (!is_differentiable(tensors[i]) || sample.op.has_tag(Tag::effectful)) {
      continue;
    }
    // Squares near a usual epsilon, squares beyond float16 and exponentials beyond float32, and
    // 0/0.
    for (const double factor : {1.0 / 1024, 256.0, 0.0}) {
      const Tensor scaled = copy_with_storage(tensors[i].shallow_copy());
      storage_of(scaled).mul_(factor);
      const auto replace = [&](const Tensor& x) { return x.is_same(tensors[i]) ? scaled : x; };
      const std::string_view how = factor == 0  ? "all zeros"
                                   : factor < 1 ? "divided by 1024"
                                                : "times 256";
      Trial trial = sample.derive(Origin::rescaled, fmt::format("with '{}' {}", names[i], how),
                                  map_tensors(sample.args, replace));
      trial.is_degenerate = factor == 0;
      trial.has_ties = factor == 0 || factor > 1;  // Large arguments saturate.
      if (try_kernel(trial)) {
        trials.push_back(std::move(trial));
      }
    }
  }
  return trials;
}

}  // namespace strata::opchecking
