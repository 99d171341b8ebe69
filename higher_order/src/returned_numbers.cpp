#include "returned_numbers.h"

#include <strata/kernels/factories.h>

#include <algorithm>

#include "leaves.h"

namespace strata::detail {
namespace {

SymRange range_of_number(const Scalar& number) {
  if (!number.is_integer()) {
    return SymRange::all();
  }
  return number.is_symbolic() ? range_of(number.to_sym_int())
                              : SymRange{number.word(), number.word()};
}

}  // namespace

std::string ReturnedNumbers::name_of(size_t leaf) const {
  return "result" + paths_of_constants(branches_.functions[0].result()).at(leaf);
}

std::vector<OtherLeaf> ReturnedNumbers::latest() const {
  std::vector<OtherLeaf> leaves = branches_.other_leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i].number) {
      throw TypeError("{} is not a tensor or a number; keep it outside", name_of(i));
    }
  }
  return leaves;
}

Tensors ReturnedNumbers::packed(Tensors results) {
  const std::vector<OtherLeaf> leaves = latest();
  const Device device = results.empty() ? Device() : results[0].device();
  for (size_t i = 0; i < leaves.size(); ++i) {
    const Scalar number = leaves[i].number.value();
    const SymRange range = range_of_number(number);
    Place& place = i < places_.size() ? places_[i] : places_.emplace_back(Place{leaves[i], range});
    const Scalar first = place.first.number.value();
    if (number.kind() != first.kind()) {
      throw BodyError("{} is a number of the dtype {} in one branch, but of {} in another",
                      name_of(i), first.dtype(), number.dtype());
    }
    // Each capture has symbols of its own, so one that comes up twice is the caller's.
    place.varies |= number.word() != first.word() || number.imag_word() != first.imag_word() ||
                    number.is_symbolic() != first.is_symbolic();
    place.range = {std::min(place.range.min, range.min), std::max(place.range.max, range.max)};
    results.push_back(scalar_tensor(number, {number.exact_dtype(), device}));
  }
  return results;
}

Scalar ReturnedNumbers::read(size_t leaf, const Tensor& tensor) const {
  const Place& place = places_[leaf];
  Scalar number;
  try {
    number = tensor.item();
  } catch (const Error& error) {
    throw BodyError(
        "the branches differ in the number {}, which cannot be read here; return it as a tensor "
        "({})",
        name_of(leaf), error.what());
  }
  if (number.is_symbolic() && !place.first.may_be_symbolic) {
    throw DataDependentError(
        "the branches differ in {}, and without data a C++ number cannot tell which was taken; "
        "return a SymInt or a Scalar",
        name_of(leaf));
  }
  if (number.is_symbolic() && number.is_integer()) {
    // No SymInt lies this far out, and such a bound is of no use.
    if (place.range.min > INT64_MIN / 2) {
      check(number.to_sym_int() >= place.range.min);
    }
    if (place.range.max < INT64_MAX / 2 && place.range.max > INT64_MIN / 2) {
      check(number.to_sym_int() <= place.range.max);
    }
  }
  return number;
}

BranchResult ReturnedNumbers::unpacked(Tensors results, bool reads_all) const {
  const size_t count = results.size() - places_.size();
  std::vector<Scalar> numbers;
  numbers.reserve(places_.size());
  for (size_t i = 0; i < places_.size(); ++i) {
    numbers.push_back(reads_all || places_[i].varies ? read(i, results[count + i])
                                                     : places_[i].first.number.value());
  }
  results.resize(count);
  return {std::move(results), std::move(numbers)};
}

}  // namespace strata::detail
