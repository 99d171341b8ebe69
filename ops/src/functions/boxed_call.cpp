#include "functions/boxed_call.h"

#include <algorithm>

namespace strata {
namespace {

/// Whether `schema` has the arguments of `functional`, and then one to write for each result.
bool is_out_overload(const Schema& schema, const Schema& functional) {
  const size_t count = functional.arguments.size();
  if (schema.name != functional.name ||
      schema.arguments.size() != count + functional.results.size()) {
    return false;
  }
  const std::span<const Parameter> arguments = schema.arguments;
  return std::ranges::equal(arguments.first(count), functional.arguments, {}, &Parameter::type,
                            &Parameter::type) &&
         std::ranges::all_of(arguments.subspan(count), &Parameter::is_written);
}

Op checked_op(std::string_view name, std::span<const detail::CppType> results) {
  const Op op = get_op(name);
  detail::check_results(op.schema(), results, "the C++ function");
  return op;
}

Op out_overload(const Op& functional) {
  for (const Op& op : all_ops()) {
    if (is_out_overload(op.schema(), functional.schema())) {
      return op;
    }
  }
  throw DispatchError("{} has no overload that takes 'out'", functional);
}

}  // namespace

Values LazyOp::call(Arguments args, std::span<const detail::CppType> results) {
  const detail::OpRecord* record = found_.load(std::memory_order_acquire);
  if (record == nullptr) [[unlikely]] {
    record = &checked_op(name_, results).record();
    found_.store(record, std::memory_order_release);
  }
  return Op(*record).call(args);
}

Values LazyOp::call_out(Values& args, std::span<const detail::CppType> results) {
  const detail::OpRecord* record = found_.load(std::memory_order_acquire);
  if (record == nullptr) [[unlikely]] {
    record = &out_overload(checked_op(name_, results)).record();
    found_.store(record, std::memory_order_release);
  }
  std::ranges::rotate(args, args.begin() + results.size());
  return Op(*record).call(args);
}

void box_argument(Values& args, const TensorOptions& options) {
  args.emplace_back(options.dtype);
  args.emplace_back();  // layout
  args.emplace_back(options.device);
  args.emplace_back();  // pin_memory
}

void box_argument(Values& args, std::string_view text) { args.emplace_back(std::string(text)); }

void box_argument(Values& args, std::array<bool, 3> mask) {
  args.emplace_back(std::vector<bool>(mask.begin(), mask.end()));
}

std::optional<Dims> dims_or_none(const DimList& dim) {
  return dim.dims.empty() ? std::nullopt : std::optional(dim.dims);
}

}  // namespace strata
