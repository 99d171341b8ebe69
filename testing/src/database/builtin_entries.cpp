#include "builtin_entries.h"

#include <strata/core/promotion.h>
#include <strata/dispatch/key_scope.h>
#include <strata/dispatch/library.h>
#include <strata/kernels/factories.h>

#include <algorithm>
#include <array>
#include <map>

#include "entries/integer_products.h"

namespace strata::entries {
namespace {

// clang-format off: one to a line, so that additions merge.
constexpr std::array families = {
    activations,
    arithmetic,
    attention,
    complex_numbers,
    copies,
    factories,
    fourier,
    gathering,
    higher_order,
    indexing,
    integer_products,
    layers,
    linalg,
    logic,
    narrow_products,
    norms,
    optimizers,
    ordering,
    rearranging,
    reductions,
    special,
    views,
    windows,
};
// clang-format on

/// The sample as a call of `form`, unless the result does not fit the argument that takes it.
std::optional<Sample> as_call_of(const Op& form, const Op& functional, Sample sample) {
  const Values args = functional.schema().bind(sample.args, sample.keywords);
  if (form.has_tag(Tag::changes_metadata)) {
    return sample;
  }
  ShapeContext context(functional);
  const ResultSpecs results = functional.result_specs(context, args);
  if (form.schema().arguments.size() > args.size()) {
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& spec = std::get<TensorSpec>(results[i]);
      sample.keywords.emplace_back(form.schema().arguments.at(args.size() + i).name,
                                   ones(spec.shape, spec.dtype));
    }
    return sample;
  }
  const auto& result = std::get<TensorSpec>(results[0]);
  const auto& self = args[0].as<Tensor>();
  const bool fits =
      expect_equal(result.shape, self.sym_sizes()) && can_cast(result.dtype, self.dtype());
  return fits ? std::optional(std::move(sample)) : std::nullopt;
}

OpEntry derived_entry(const Op& form, const Op& functional, OpEntry entry) {
  entry.op = form.full_name();
  entry.samples = [form, functional, original = entry.samples](Sampler& make) {
    Samples samples;
    for (const Sample& sample : original(make)) {
      if (std::optional<Sample> call = as_call_of(form, functional, sample)) {
        samples.push_back(std::move(*call));
      }
    }
    return samples;
  };
  if (form.name() == "aten::abs_") {  // As in ATen, a modulus may not replace its complex number.
    std::erase_if(entry.dtypes, is_complex);
  }
  // `sin` takes integers, but `sin_` has nowhere to put their sines.
  std::erase_if(entry.dtypes, [&](DType dtype) {
    try {
      Sampler make(dtype);
      return !is_floating(dtype) && entry.samples(make).empty();
    } catch (const Error&) {
      return false;  // Checking the entry will report it.
    }
  });
  return entry;
}

}  // namespace

Entries builtin() {
  std::map<std::string, OpEntry> listed;
  Entries all;
  for (const auto family : families) {
    for (const OpEntry& entry : family()) {
      listed.emplace(entry.op, entry);
      all.push_back(entry);
    }
  }
  const CleanStateScope clean;
  for (const Op& op : all_ops()) {
    const std::optional<Op> functional = op.functional_form();
    // The samples of a functional form fit only the forms that the families derive from it.
    const bool is_builtin = op.name().starts_with("aten::") || op.name().starts_with("strata::");
    if (is_builtin && functional && !listed.contains(op.full_name()) &&
        listed.contains(functional->full_name())) {
      all.push_back(derived_entry(op, *functional, listed.at(functional->full_name())));
    }
  }
  return all;
}

}  // namespace strata::entries
