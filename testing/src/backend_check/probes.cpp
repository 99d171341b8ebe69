#include <strata/kernels/factories.h>
#include <strata/testing/schema_samples.h>

#include <algorithm>

#include "../opcheck/variants.h"
#include "probe.h"

// Choosing the calls with which an operator is checked on a backend.
namespace strata::backend_checking {
namespace {

bool is_among(DType dtype, const DTypes& dtypes) { return std::ranges::count(dtypes, dtype) > 0; }

bool keeps_to_dtypes(Arguments args, const DTypes& dtypes) {
  bool keeps = std::ranges::all_of(args, [&](const Value& argument) {
    return argument.kind() != Value::Kind::dtype || is_among(argument.as<DType>(), dtypes);
  });
  for_each_tensor(args, [&](const Tensor& tensor) {
    keeps = keeps && (tensor.spec().is_number || is_among(tensor.dtype(), dtypes));
  });
  return keeps;
}

/// Those of `dtypes` that are `allowed`. The first gets variants and gradients, so that is float32
/// if it can be. So does the first complex one.
DTypes dtypes_to_try(DTypes dtypes, const DTypes& allowed) {
  std::erase_if(dtypes, [&](DType dtype) { return !is_among(dtype, allowed); });
  std::ranges::sort(dtypes, std::greater(), [](DType dtype) {
    return std::tuple(dtype == DType::float32, is_floating(dtype), !is_complex(dtype),
                      dtype == DType::complex64, element_size(dtype), -static_cast<int>(dtype));
  });
  return dtypes;
}

std::vector<Values> samples_in(DType dtype, const Op& op, const OpEntry* entry, Coverage coverage) {
  if (entry == nullptr) {
    // The parts of a decomposition are checked for themselves, so it needs fewer.
    return samples_from_schema(op, dtype, coverage == Coverage::native ? 8 : 2);
  }
  std::vector<Values> calls;
  Sampler sampler(dtype);
  for (const Sample& sample : entry->samples(sampler)) {
    calls.push_back(opchecking::arguments_of(op.schema(), sample));
  }
  return calls;
}

/// With other strides, without elements, and with one tensor in two places.
void add_layout_variants(const Op& op, const Values& args, std::vector<Probe>& probes) {
  const OpcheckOptions options;
  for (opchecking::Trial& trial : with_variants(opchecking::Trial{op, args, options})) {
    if (!trial.variant.empty()) {
      probes.push_back({.args = std::move(trial.args), .variant = std::move(trial.variant)});
    }
  }
}

/// With a wrong shape, dtype or dimension. A kernel that skips the shape rule takes these.
void add_spoilt_variants(const Op& op, const Values& args, std::vector<Probe>& probes) {
  for (size_t i = 0; i < args.size(); ++i) {
    const std::string& name = op.schema().arguments[i].name;
    const auto add = [&](std::string_view what, Value value) {
      Probe& probe = probes.emplace_back(Probe{
          .args = args, .variant = fmt::format("with {} for '{}'", what, name), .is_spoilt = true});
      probe.args[i] = std::move(value);
    };
    if (args[i].is_tensor() && !args[i].as<Tensor>().spec().is_number) {
      const auto& tensor = args[i].as<Tensor>();
      Dims longer = tensor.dim() == 0 ? Dims{1} : tensor.sizes();
      longer.back() += 1;
      add("another shape", new_zeros(tensor, longer));
      add("another dtype",
          zeros_like(tensor, is_inexact(tensor.dtype()) ? DType::int64 : DType::float32));
    } else if (name == "dim" && args[i].kind() == Value::Kind::integer) {
      add("a dimension out of range", int64_t{max_rank});
    }
  }
}

DTypes dtypes_of_samples(const Op& op, const OpEntry* entry, Coverage coverage) {
  if (entry != nullptr) {
    return entry->dtypes;
  }
  if (!op.is_composite()) {
    return {};  // Nothing says that its kernel survives arbitrary arguments.
  }
  return (coverage == Coverage::native ? inexact_dtypes
                                       : DTypes{DType::float32, DType::complex64}) |
         DTypes{DType::int64};
}

}  // namespace

std::vector<Probe> probes_for(const Op& op, const OpEntry* entry, Coverage coverage,
                              const DTypes& dtypes) {
  std::vector<Probe> probes;
  const bool is_thorough = entry != nullptr || coverage == Coverage::native;
  bool has_tried_complex = false;
  for (const DType dtype : dtypes_to_try(dtypes_of_samples(op, entry, coverage), dtypes)) {
    const bool is_first =
        is_complex(dtype) ? !std::exchange(has_tried_complex, true) : probes.empty();
    if (!is_first && !is_thorough) {
      continue;
    }
    for (const Values& args : samples_in(dtype, op, entry, coverage)) {
      const bool is_very_first = probes.empty();
      probes.push_back(
          {.args = args,
           .checks_gradient = is_first && (entry == nullptr || entry->supports.gradient)});
      if (is_first && is_thorough) {
        add_layout_variants(op, args, probes);
      }
      if (is_very_first && is_thorough && (op.has_shape_rule() || op.is_composite())) {
        add_spoilt_variants(op, args, probes);
      }
    }
  }
  std::erase_if(probes, [&](const Probe& probe) { return !keeps_to_dtypes(probe.args, dtypes); });
  for (Probe& probe : probes) {
    probe.allows_complex = std::ranges::any_of(dtypes, is_complex);
  }
  return probes;
}

std::string describe_probe(const Op& op, const Probe& probe) {
  const OpcheckOptions options;
  return to_string(opchecking::Trial{
      .op = op, .args = probe.args, .options = options, .variant = probe.variant});
}

}  // namespace strata::backend_checking
