#include "bad_arguments.h"

#include <strata/strata.h>
#include <strata/testing/op_database.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <map>
#include <sstream>

namespace strata {
namespace {

using Base = Type::Base;

constexpr size_t calls_from_each_source = 3;

constexpr std::array<int64_t, 12> odd_integers = {
    0,         1,        -1, 2, -2, 7, 100, int64_t{1} << 31, (int64_t{1} << 32) + 1, INT64_MAX / 4,
    INT64_MAX, INT64_MIN};

constexpr std::array odd_reals = {0.0,
                                  -1.0,
                                  1e-300,
                                  0.5,
                                  3.0,
                                  1e19,
                                  -1e300,
                                  std::numeric_limits<double>::infinity(),
                                  std::numeric_limits<double>::quiet_NaN()};

/// An argument for a call whose tensors have `shape`.
Value guess(const Parameter& parameter, const Shape& shape) {
  const Type& type = parameter.type;
  if (parameter.default_value || type.is_optional) {
    return parameter.default_value.value_or(Value());
  }
  const bool holds_positions = parameter.name.starts_with("ind") || parameter.name == "target";
  const Tensor filled = ones(shape, {holds_positions ? DType::int64 : DType::float32});
  const auto length = static_cast<size_t>(std::max(type.length, 1));
  switch (type.base) {
    case Base::tensor: return type.is_list ? Value(std::vector{filled, filled}) : filled;
    case Base::integer:
    case Base::sym_int: return type.is_list ? Value(Dims(length, 1)) : 1;
    case Base::floating: return type.is_list ? Value(std::vector(length, 1.0)) : 0.5;
    case Base::boolean: return type.is_list ? Value(std::vector(length, true)) : true;
    case Base::string: return "sum";
    case Base::dtype: return DType::float32;
    default: return 1;
  }
}

std::map<std::string, std::vector<RecordedCall>> read_recorded_calls() {
  namespace fs = std::filesystem;
  std::map<std::string, std::vector<RecordedCall>> by_op;
  const char* const list = std::getenv("STRATA_CONFORMANCE_DIR");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream folders(list == nullptr ? "" : list);
  for (std::string folder; std::getline(folders, folder, ':');) {
    for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
      if (file.extension() != ".jsonl") {
        continue;
      }
      RecordedCallReader reader(file);
      while (std::optional<RecordedCall> call = reader.next()) {
        if (const std::optional<Op> op = find_op(call->op); op && !call->error) {
          by_op[op->full_name()].push_back(std::move(*call));
        }
      }
    }
  }
  return by_op;
}

/// A few items, from all over `all`.
template <class T>
std::vector<T> some_of(const std::vector<T>& all) {
  std::vector<T> some;
  for (size_t i = 0; i < all.size(); i += 1 + (all.size() / calls_from_each_source)) {
    some.push_back(all[i]);
  }
  return some;
}

std::vector<Tensor> corrupt_tensors(const Tensor& x) {
  const auto reshaped = [&](const Shape& shape) { return ones(shape, {x.dtype()}); };
  const Shape& shape = x.sym_sizes();
  std::vector<Tensor> all = {reshaped({}), reshaped({0}), reshaped(Shape(7, 1)), x.unsqueeze(0),
                             reshaped({}).expand(shape)};
  for (int64_t d = 0; d < x.dim(); ++d) {
    for (const SymInt size : {SymInt(0), SymInt(1), shape[d] + 1, sym_max(shape[d] - 1, 0)}) {
      Shape other = shape;
      other[d] = size;
      all.push_back(reshaped(other));
    }
    Shape fewer = shape;
    fewer.erase(&fewer[d]);
    all.push_back(reshaped(fewer));
    all.push_back(stack({x, x}, d + 1).select(d + 1, 1));  // With gaps.
  }
  for (const DType dtype :
       {DType::boolean, DType::uint8, DType::int32, DType::int64, DType::float16, DType::float64}) {
    all.push_back(x.to(dtype));
  }
  if (is_floating(x.dtype())) {
    for (const double value : odd_reals) {
      all.push_back(full(shape, value, {DType::float64}).to(x.dtype()));
    }
  } else {
    for (const int64_t value : odd_integers) {
      all.push_back(full(shape, value).to(x.dtype()));
      all.push_back((arange(x.numel()) * value).view(shape).to(x.dtype()));
    }
  }
  return all;
}

/// Lists that are shorter or longer than `list`, or have other items.
template <class List, class Replacements>
void add_corrupt_lists(std::vector<Value>& all, const List& list,
                       const Replacements& replacements) {
  all.emplace_back(List());
  for (const auto& item : replacements) {
    all.emplace_back(List(std::max<size_t>(list.size(), 1), item));
    if (list.size() > 1) {
      List changed = list;
      changed.back() = item;
      all.emplace_back(changed);
    }
  }
  if (!list.empty()) {
    all.emplace_back(List(list.begin() + 1, list.end()));
    all.emplace_back(List(list.size() + 1, list.front()));
    all.emplace_back(List(70, list.front()));
  }
}

}  // namespace

std::vector<Values> plausible_calls(const Op& op) {
  static const std::vector<OpEntry> entries = op_entries();
  static auto recorded = read_recorded_calls();
  const Schema& schema = op.schema();
  std::vector<Values> calls;
  if (const auto entry = std::ranges::find(entries, op.full_name(), &OpEntry::op);
      entry != entries.end()) {
    const bool takes_floats = std::ranges::count(entry->dtypes, DType::float32) > 0;
    Sampler make(takes_floats ? DType::float32 : entry->dtypes.back());
    for (const Sample& sample : some_of(entry->samples(make))) {
      calls.push_back(schema.bind(sample.args, sample.keywords));
    }
  } else {
    for (const Shape& shape : {Shape{3}, Shape{2, 2}, Shape{2, 2, 2, 2}}) {
      Values& args = calls.emplace_back();
      for (const Parameter& parameter : schema.arguments) {
        args.push_back(guess(parameter, shape));
      }
    }
  }
  for (const RecordedCall& call : some_of(recorded[op.full_name()])) {
    calls.push_back(schema.bind(call.args, call.kwargs));
  }
  return calls;
}

std::vector<Value> corruptions_of(const Value& value, const Type& type) {
  std::vector<Value> all = {Value()};
  const auto add = [&]<class List>(const auto& replacements, const List& usual) {
    if (type.is_list) {
      add_corrupt_lists(all, value.is_none() ? usual : value.as<List>(), replacements);
    } else {
      all.insert(all.end(), replacements.begin(), replacements.end());
    }
  };
  switch (type.base) {
    case Base::tensor: {
      const Tensor last = value.tensors().empty() ? Tensor() : value.tensors().back();
      std::vector<Tensor> tensors = corrupt_tensors(last.defined() ? last : ones({2}));
      tensors.emplace_back();
      add(tensors, std::vector<Tensor>());
      break;
    }
    case Base::integer:
    case Base::sym_int: add(odd_integers, Dims{1, 1}); break;
    case Base::floating: add(odd_reals, std::vector{1.0, 1.0}); break;
    case Base::boolean: add(std::array{false, true}, std::vector{true}); break;
    case Base::scalar:
      all.insert(all.end(), odd_integers.begin(), odd_integers.end());
      all.insert(all.end(), odd_reals.begin(), odd_reals.end());
      break;
    case Base::string: all.insert(all.end(), {"", "mean", "...,i->ii"}); break;
    case Base::dtype: all.insert(all.end(), all_dtypes.begin(), all_dtypes.end()); break;
    case Base::memory_format: all.emplace_back(MemoryFormat::channels_last); break;
    default: break;
  }
  return all;
}

}  // namespace strata
