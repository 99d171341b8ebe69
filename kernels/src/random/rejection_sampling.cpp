// Gamma, Poisson and binomial draws, each from a stream of its own. The distributions of the
// standard library would give other numbers with each implementation, and count in integers.
#include <strata/kernels/parallel.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "special/registration.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

/// SplitMix64 (Steele et al., "Fast splittable pseudorandom number generators").
class SeededStream {
 public:
  explicit SeededStream(int64_t seed) : state_(static_cast<uint64_t>(seed)) {}

  /// Never 0 or 1.
  double uniform() {
    state_ += 0x9E3779B97F4A7C15;
    uint64_t bits = (state_ ^ (state_ >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return (static_cast<double>((bits ^ (bits >> 31)) >> 12) + 0.5) * 0x1p-52;
  }

  /// By Marsaglia's polar method.
  double normal() {
    while (true) {
      const double x = (2 * uniform()) - 1;
      const double y = (2 * uniform()) - 1;
      if (const double square = (x * x) + (y * y); square < 1) {
        return x * std::sqrt(-2 * std::log(square) / square);
      }
    }
  }

  /// By Marsaglia and Tsang's "A simple method for generating gamma variables".
  double gamma(double shape) {
    if (shape < 1) {
      const double shrink = std::exp(std::log(uniform()) / std::abs(shape));
      return shrink * gamma(shape + 1);
    }
    const double d = shape - (1.0 / 3);
    const double c = 1 / (3 * std::sqrt(d));
    while (true) {
      const double z = normal();
      const double t = c * z;
      if (t <= -1) {
        continue;
      }
      const double growth = t * (3 + (t * (3 + t)));  // (1 + t)^3 - 1, without its rounding.
      if (const double u = uniform();
          u < 1 - (0.0331 * z * z * z * z) ||
          std::log(u) < (z * z / 2) + (d * ((3 * std::log1p(t)) - growth))) {
        return t < -0.5 ? d * (1 + t) * (1 + t) * (1 + t) : d * (1 + growth);
      }
    }
  }

  // Both counts skip ahead to about their mean, as in Knuth's Seminumerical Algorithms, 3.4.1: the
  // time of an arrival is a gamma draw. What is left has a mean near the root of the last one.

  double poisson(double rate) {
    if (rate < small_mean) {
      return invert(std::exp(-rate), [=](double k) { return rate / k; });
    }
    if (std::isinf(rate)) {
      return rate;
    }
    const double arrivals = std::floor(rate);
    const double time = gamma(arrivals);
    return time < rate ? arrivals + poisson(rate - time) : binomial(arrivals - 1, rate / time);
  }

  double binomial(double count, double p) {
    if (p > 0.5) {
      return count - binomial(count, 1 - p);
    }
    if (count * p < small_mean) {
      const double odds = p / (1 - p);
      return invert(std::exp(count * std::log1p(-p)),
                    [=](double k) { return odds * (count + 1 - k) / k; });
    }
    const double rank = std::floor(count * p);
    const double before = gamma(rank);
    const double place = 1 / (1 + (gamma(count + 1 - rank) / before));
    return place < p ? rank + binomial(count - rank, (p - place) / (1 - place))
                     : binomial(rank - 1, p / place);
  }

 private:
  static constexpr double small_mean = 24;

  /// Walks up from 0, whose probability is `first`. `ratio(k)` is that of k over that of k - 1.
  template <class Ratio>
  double invert(double first, const Ratio& ratio) {
    while (true) {  // Rounding may leave the probabilities a little short of 1.
      double left = uniform();
      double count = 0;
      double mass = first;
      while (mass > 0) {
        left -= mass;
        if (left <= 0) {
          return count;
        }
        mass *= ratio(++count);
      }
    }
  }

  uint64_t state_;
};

using SeededDraw = double (*)(SeededStream& stream, double first, double second);

/// No draw is less than `least`.
void fill_seeded(const Tensor& out, const Tensor& first, const Tensor& second, const Tensor& seeds,
                 SeededDraw draw, double least = 0) {
  const Tensor keys = staged_contiguous<int64_t>(seeds);
  visit_floating_accumulator(out.dtype(), [&]<class T>(std::type_identity<T>) {
    const Tensor firsts = staged_contiguous<T>(first);
    const Tensor seconds = second.defined() ? staged_contiguous<T>(second) : firsts;
    fill_staged<T>(out, [&](const Tensor& stage) {
      const T* const a = firsts.borrowed_data<T>();
      const T* const b = seconds.borrowed_data<T>();
      const int64_t* const seed = keys.borrowed_data<int64_t>();
      T* const to = stage.borrowed_data<T>();
      parallel_for(out.numel(), 1024, [=](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          SeededStream stream(seed[i]);
          to[i] = static_cast<T>(std::max(draw(stream, a[i], b[i]), least));
        }
      });
    });
  });
}

double not_negative(double value, std::string_view name) {
  if (std::isnan(value) || value < 0) {
    throw ValueError("argument '{}' holds {}, but its elements must be at least 0", name, value);
  }
  return value;
}

void gamma_from_seeds_cpu(const Tensor& self, const Tensor& seeds, Tensor& out) {
  // A draw is positive, so that its logarithm is finite.
  const double least = out.dtype() == DType::float64   ? std::numeric_limits<double>::min()
                       : out.dtype() == DType::float16 ? 0x1p-24
                                                       : std::numeric_limits<float>::min();
  fill_seeded(
      out, self, {}, seeds,
      [](SeededStream& stream, double shape, double) {
        return std::isinf(not_negative(shape, "self")) ? shape : stream.gamma(shape);
      },
      least);
}

void poisson_from_seeds_cpu(const Tensor& self, const Tensor& seeds, Tensor& out) {
  fill_seeded(out, self, {}, seeds, [](SeededStream& stream, double rate, double) {
    return stream.poisson(not_negative(rate, "self"));
  });
}

void binomial_from_seeds_cpu(const Tensor& count, const Tensor& prob, const Tensor& seeds,
                             Tensor& out) {
  fill_seeded(out, count, prob, seeds, [](SeededStream& stream, double trials, double p) {
    if (std::fmod(not_negative(trials, "count"), 1) != 0) {
      throw ValueError("argument 'count' holds {}, but its elements must be whole numbers", trials);
    }
    if (not_negative(p, "prob") > 1) {
      throw ValueError("argument 'prob' holds {}, but its elements must be at most 1", p);
    }
    return stream.binomial(trials, p);
  });
}

}  // namespace

void register_rejection_sampling_kernels(Library& lib) {
  lib.extend("strata::gamma_from_seeds").kernel(Key::cpu, gamma_from_seeds_cpu);
  lib.extend("strata::poisson_from_seeds").kernel(Key::cpu, poisson_from_seeds_cpu);
  lib.extend("strata::binomial_from_seeds").kernel(Key::cpu, binomial_from_seeds_cpu);
}

}  // namespace strata::cpu
