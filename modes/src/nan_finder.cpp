#include <fmt/format.h>
#include <strata/autograd/detail/pass_locals.h>
#include <strata/core/detail/element_parts.h>
#include <strata/core/unravel.h>
#include <strata/dispatch/module_scope.h>
#include <strata/modes/call_log.h>
#include <strata/modes/nan_finder.h>

#include <algorithm>
#include <cmath>

namespace strata {
namespace {

/// A call is at fault if it gives a worse number than any that it was given.
enum class Badness : uint8_t { finite, infinite, nan };

Badness badness_of(double number) {
  if (std::isnan(number)) {
    return Badness::nan;
  }
  return std::isinf(number) ? Badness::infinite : Badness::finite;
}

/// The floats of a tensor, read directly so that no other mode sees the search.
std::vector<double> floats_of(const Tensor& tensor) {
  if (!tensor.defined() || !is_inexact(tensor.dtype()) || !tensor.has_data()) {
    return {};
  }
  return (is_complex(tensor.dtype()) ? tensor.make_view(detail::as_real(tensor.spec())) : tensor)
      .to_vector<double>();
}

/// The floats of a value that is no tensor.
std::vector<double> floats_of(const Value& value) {
  std::vector<double> floats;
  for (const Scalar& number : detail::numbers_in(value)) {
    if (is_inexact(number.dtype()) && !number.is_symbolic()) {
      const auto parts = number.to<std::complex<double>>();
      floats.insert(floats.end(), {parts.real(), parts.imag()});
    }
  }
  return floats;
}

Badness worst_input(const Schema& schema, Arguments args) {
  Badness worst = Badness::finite;
  const auto examine = [&](const auto& holder) {
    for (const double number : floats_of(holder)) {
      worst = std::max(worst, badness_of(number));
    }
  };
  for (size_t i = 0; i < args.size(); ++i) {
    // What an `out=` argument held is overwritten unread.
    if (!schema.arguments[i].is_written() || !schema.arguments[i].is_keyword_only) {
      examine(args[i]);
      std::ranges::for_each(args[i].tensors(), examine);
    }
  }
  return worst;
}

/// Where `value` first is worse than `allowed`, as in "nan at index [0, 2]".
std::optional<std::string> find_worse(const Value& value, Badness allowed) {
  const auto is_worse = [allowed](double number) { return badness_of(number) > allowed; };
  const auto text = [](double number) {
    return std::isnan(number) ? "nan" : fmt::to_string(number);
  };
  for (const double number : floats_of(value)) {
    if (is_worse(number)) {
      return text(number);
    }
  }
  for (size_t item = 0; item < value.tensors().size(); ++item) {
    const Tensor& tensor = value.tensors()[item];
    const std::vector<double> numbers = floats_of(tensor);
    if (const auto found = std::ranges::find_if(numbers, is_worse); found != numbers.end()) {
      return fmt::format(
          "{} at index {}{}", text(*found),
          unravel((found - numbers.begin()) / (is_complex(tensor.dtype()) ? 2 : 1), tensor.sizes()),
          value.is_tensor() ? "" : fmt::format(" of item {}", item));
    }
  }
  return std::nullopt;
}

/// ", in the backward pass of 'blocks.0.norm' (strata::nn::LayerNorm)", or nothing.
std::string layer_remark() {
  const ModuleStack& modules = current_modules();
  if (modules.empty()) {
    return "";
  }
  const ModuleFrame& layer = modules.back();
  return fmt::format(", in {}{}{}",
                     autograd::PassLocals::current() != nullptr ? "the backward pass of " : "",
                     layer.path.empty() ? "the root module" : fmt::format("'{}'", layer.path),
                     layer.type.empty() ? "" : fmt::format(" ({})", layer.type));
}

bool computes_elements(const Op& op) {
  return !op.has_tag(Tag::view) && !op.has_tag(Tag::hides_view) &&
         !op.has_tag(Tag::changes_metadata) && !op.has_tag(Tag::addresses_storage) &&
         !op.has_tag(Tag::uninitialized);
}

}  // namespace

Values NanFinder::handle(const Op& op, Arguments args) {
  if (!computes_elements(op)) {
    return op.call(args);
  }
  const Schema& schema = op.schema();
  // Before the call, which may overwrite the evidence.
  const Badness allowed = std::max(worst_input(schema, args),
                                   options_.infinities ? Badness::finite : Badness::infinite);
  Values results = op.call(args);
  for (size_t i = 0; i < args.size(); ++i) {
    if (!schema.arguments[i].is_written()) {
      continue;
    }
    if (const auto found = find_worse(args[i], allowed)) {
      throw NonFiniteError("argument '{}' was left with {} by the call {}{}",
                           schema.arguments[i].name, *found, describe_call(op, args),
                           layer_remark());
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (schema.aliased_argument(i)) {
      continue;  // A written argument, or a view.
    }
    if (const auto found = find_worse(results[i], allowed)) {
      throw NonFiniteError("output {} has {} in the call {}{}", i, *found, describe_call(op, args),
                           layer_remark());
    }
  }
  return results;
}

}  // namespace strata
