#include <strata/dispatch/key_scope.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/testing/op_database.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "../opcheck/runner.h"
#include "../sample_ops/entries.h"
#include "builtin_entries.h"

namespace strata {
namespace {

class Database {
 public:
  static Database& instance() {
    static Database& database =
        *new Database;  // Never destroyed: a plugin's entries hold its code.
    return database;
  }

  void add(OpEntry entry) {
    const std::scoped_lock lock(mutex_);
    entries_.insert_or_assign(std::string(entry.op), std::move(entry));
  }

  std::map<std::string, OpEntry> all() {
    const std::scoped_lock lock(mutex_);
    return entries_;
  }

 private:
  Database() {
    for (OpEntry& entry : entries::builtin()) {
      add(std::move(entry));
    }
    for (OpEntry& entry : sample::entries()) {
      add(std::move(entry));
    }
  }

  std::mutex mutex_;
  std::map<std::string, OpEntry> entries_;
};

void validate(const OpEntry& entry) {
  if (entry.op.empty() || !entry.samples || entry.dtypes.empty()) {
    throw ValueError("the entry for '{}' needs .op, .samples and at least one of .dtypes",
                     entry.op);
  }
}

bool is_supported(Check check, const Support& supports) {
  switch (check) {
    case Check::gradient: return supports.gradient;
    case Check::second_gradient: return supports.gradient && supports.second_gradient;
    case Check::forward_mode: return supports.gradient && supports.forward_mode;
    case Check::vmap: return supports.vmap;
    default: return true;
  }
}

std::pair<int64_t, int64_t> rank_and_elements(const Sample& sample) {
  std::pair<int64_t, int64_t> most;
  for_each_tensor(sample.args,
                  [&](const Tensor& x) { most = std::max(most, {x.dim(), x.numel()}); });
  return most;
}

}  // namespace

DTypes operator|(DTypes some, const DTypes& others) {
  for (const DType dtype : others) {
    if (std::ranges::find(some, dtype) == some.end()) {
      some.push_back(dtype);
    }
  }
  return some;
}

Tensor Sampler::operator()(const Shape& shape, double low, double high,
                           std::optional<DType> dtype) {
  const DType wanted = dtype.value_or(dtype_);
  if (wanted == DType::boolean) {
    return mask(shape);
  }
  if (is_complex(wanted)) {
    Shape of_parts = shape;
    of_parts.push_back(2);
    return opchecking::from_parts((*this)(of_parts, low, high, DType::float64), wanted);
  }
  if (is_floating(wanted)) {
    return (rand(shape, DType::float64, generator_) * (high - low) + low).to(wanted);
  }
  const auto [least, most] = visit_dtype(wanted, []<class T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T>) {
      return std::pair<int64_t, int64_t>(std::numeric_limits<T>::min(),
                                         std::numeric_limits<T>::max());
    } else {
      return std::pair<int64_t, int64_t>();
    }
  });
  const int64_t first = std::clamp(static_cast<int64_t>(std::ceil(low)), least, most);
  const int64_t last = std::clamp(static_cast<int64_t>(std::floor(high)), first, most);
  return randint(first, last + 1, shape, DType::int64, generator_).to(wanted);
}

Tensor Sampler::indices(const Shape& shape, int64_t size) {
  return randint(size, shape, DType::int64, generator_);
}

Tensor Sampler::mask(const Shape& shape) { return indices(shape, 2).to(DType::boolean); }

DType OpEntry::widest_dtype() const {
  return std::ranges::max(dtypes, {}, [](DType dtype) {
    const DTypeTraits& traits = dtype_traits(dtype);
    return std::tuple(!is_complex(dtype), traits.category, traits.max_exponent, traits.digits);
  });
}

OpcheckReport opcheck(const OpEntry& entry, OpcheckOptions options) {
  validate(entry);
  const CleanStateScope clean;
  const Op op = get_op(entry.op);
  OpcheckReport report{.op = op.full_name(), .results = {}};
  for (const Check check : options.checks) {
    report.results.push_back({.check = check, .detail = "the entry does not support it"});
  }
  std::erase_if(options.checks, [&](Check check) { return !is_supported(check, entry.supports); });
  options.needs_rules = true;

  options.widens = options.widens && entry.supports.widening;
  options.reference = options.reference ? options.reference : entry.reference;

  const DType widest = entry.widest_dtype();
  const auto lists = [&](DType dtype) { return std::ranges::count(entry.dtypes, dtype) > 0; };
  const DType usual = lists(DType::float32) ? DType::float32 : widest;
  // Complex numbers have kernels and conjugations of their own, so they get every check again.
  const DType widest_complex = lists(DType::complex128) ? DType::complex128 : DType::complex64;
  const DType usual_complex = lists(DType::complex64) ? DType::complex64 : DType::complex128;
  // A view has no loop, and a written form has the loop and the rules of its functional form.
  const bool has_own_kernel = !op.has_tag(Tag::view) && !op.functional_form();
  const auto real_count =
      static_cast<size_t>(std::ranges::count_if(entry.dtypes, std::not_fn(is_complex)));
  const DType leanest = std::ranges::min(entry.dtypes, {}, [](DType dtype) {
    return std::pair(!is_floating(dtype), element_size(dtype));
  });
  std::vector<opchecking::Assignment> assignments;
  for (size_t d = 0; d < entry.dtypes.size(); ++d) {
    const DType dtype = entry.dtypes[d];
    Sampler sampler(dtype);
    const Samples samples = entry.samples(sampler);
    if (samples.empty()) {
      throw ValueError("the entry for {} gives no sample for {}", op, dtype);
    }
    // Of many samples in many dtypes, each sample and each dtype still gets other sizes.
    const bool are_few = samples.size() * (real_count > 0 ? real_count : entry.dtypes.size()) <= 12;
    const auto largest = static_cast<size_t>(
        std::ranges::max_element(samples, {}, rank_and_elements) - samples.begin());
    for (size_t i = 0; i < samples.size(); ++i) {
      const bool has_turn = are_few || i == d % samples.size();
      const bool has_own_loop =
          i == largest && (is_half_precision(dtype) || (dtype == usual_complex && has_own_kernel));
      const bool is_complex_turn =
          dtype == widest_complex && (i == largest || !op.functional_form());
      assignments.push_back(
          {.sample = {.op = op,
                      .args = opchecking::arguments_of(op.schema(), samples[i]),
                      .options = options,
                      .may_be_huge = dtype == leanest && i == largest,
                      .is_exhaustive = dtype == widest || is_complex_turn},
           .varies_modes =
               dtype == widest || dtype == usual || (dtype == widest_complex && i == largest),
           .resizes = has_turn || dtype == usual || has_own_loop,
           .goes_large = dtype == usual ? has_turn || i == largest : has_own_loop});
    }
  }
  report.merge(run_checks(assignments));
  return report;
}

void add_op_entry(OpEntry entry) {
  validate(entry);
  Database::instance().add(std::move(entry));
}

std::vector<OpEntry> op_entries(std::string_view name_space) {
  std::vector<OpEntry> found;
  for (auto& [name, entry] : Database::instance().all()) {
    const bool is_wanted = name_space.empty() || name.starts_with(fmt::format("{}::", name_space));
    if (is_wanted && find_op(name)) {
      found.push_back(std::move(entry));
    }
  }
  return found;
}

}  // namespace strata
