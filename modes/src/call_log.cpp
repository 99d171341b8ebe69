#include <fmt/ranges.h>
#include <strata/modes/call_log.h>

#include <ostream>

namespace strata {
namespace {

/// A number that stands for a tensor is shown as the number.
std::string describe_argument(const Value& value) {
  if (!value.is_tensor() || !value.as<Tensor>().spec().is_number ||
      !value.as<Tensor>().has_data()) {
    return to_string(value);
  }
  const auto& number = value.as<Tensor>();
  return visit_any_dtype(number.dtype(), [&]<class T>(std::type_identity<T>) {
    return to_string(Scalar(*number.borrowed_data<T>()));
  });
}

}  // namespace

std::string describe_call(const Op& op, Arguments args) {
  const std::vector<Parameter>& parameters = op.schema().arguments;
  std::vector<std::string> shown;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = parameters.at(i);
    std::string text = describe_argument(args[i]);
    if (!parameter.is_keyword_only) {
      shown.push_back(std::move(text));
    } else if (!parameter.default_value || text != to_string(*parameter.default_value)) {
      shown.push_back(fmt::format("{}={}", parameter.name, text));
    }
  }
  return fmt::format("{}({})", op, fmt::join(shown, ", "));
}

Values CallLog::handle(const Op& op, Arguments args) {
  const std::string call = describe_call(op, args);  // First, as the call may reshape an argument.
  Values results;
  try {
    results = op.call(args);
  } catch (const std::exception& error) {
    add(fmt::format("{} threw: {}", call, error.what()));
    throw;
  }
  add(results.size() == 1 ? fmt::format("{} -> {}", call, results[0])
                          : fmt::format("{} -> ({})", call, fmt::join(results, ", ")));
  return results;
}

void CallLog::add(std::string line) {
  if (options_.stream != nullptr) {
    *options_.stream << line << '\n' << std::flush;
  }
  if (options_.keep) {
    lines_.push_back(std::move(line));
  }
}

}  // namespace strata
