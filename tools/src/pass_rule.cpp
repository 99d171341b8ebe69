#include "pass_rule.h"

#include <strata/autograd/autograd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace strata::tools {
namespace {

/// What stands for a gradient that never arrives. No mode sees it being made.
Tensor zeros_for(const Tensor& input) {
  Tensor zeros = Tensor::allocate(TensorSpec(input.sym_sizes(), input.dtype()));
  std::fill_n(zeros.storage().data(), zeros.storage().bytes(), std::byte{0});
  return zeros;
}

bool same_scalar(const Scalar& a, const Scalar& b) {
  if (a.kind() != b.kind()) {
    return false;
  }
  if (!a.is_floating()) {
    return a.to<int64_t>() == b.to<int64_t>();
  }
  const auto x = a.to<double>();
  const auto y = b.to<double>();
  return x == y || (std::isnan(x) && std::isnan(y));
}

/// Where in its storage each element of `tensor` lies.
std::vector<int64_t> storage_positions(const Tensor& tensor) {
  std::vector<int64_t> positions = {tensor.storage_offset()};
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    const std::vector<int64_t> starts = std::exchange(positions, {});
    for (const int64_t start : starts) {
      for (int64_t i = 0; i < tensor.size(d); ++i) {
        positions.push_back(start + (i * tensor.stride(d)));
      }
    }
  }
  return positions;
}

/// The first element of the storage of `before` whose bits are others in `now`, leaving out those
/// of `written` if it is defined.
std::optional<int64_t> first_change(const Tensor& before, const Storage& now,
                                    const Tensor& written) {
  const int64_t width = element_size(before.dtype());
  std::vector<int64_t> allowed;
  if (written.defined() && written.storage() == now) {
    allowed = storage_positions(written);
    std::ranges::sort(allowed);
  }
  for (int64_t i = 0; i < before.storage().bytes() / width; ++i) {
    const bool same = std::memcmp(before.storage().data() + (i * width), now.data() + (i * width),
                                  static_cast<size_t>(width)) == 0;
    if (!same && !std::ranges::binary_search(allowed, i)) {
      return i;
    }
  }
  return std::nullopt;
}

/// One case being judged.
class Trial {
 public:
  Trial(const RecordedCall& call, const Op& op, Runner& runner)
      : call_(call), op_(op), runner_(runner) {}

  std::vector<std::string> run() && {
    try {
      check_call();
    } catch (const Error& error) {
      // A missing kernel or rule says nothing about the arguments.
      const bool is_from_operator =
          has_arguments_ && dynamic_cast<const DispatchError*>(&error) == nullptr;
      if (!call_.error || !is_from_operator || runner_.is_finding(error)) {
        note(stage_, "failed: {}", error.what());
      }
    } catch (const std::exception& error) {
      note(stage_, "threw an exception that is no strata::Error: {}", error.what());
    }
    return std::move(mismatches_);
  }

 private:
  void check_call() {
    const Values recorded = op_.schema().bind(call_.args, call_.kwargs);
    Values args = map_tensors(recorded, fresh_copy);
    // These keep hold of each storage, even if the call gives its argument another.
    const Values given = map_tensors(args, [](const Tensor& x) { return x.shallow_copy(); });
    has_arguments_ = true;
    const Values results = flatten_lists(runner_.call(op_, args));
    if (call_.error) {
      note(stage_, "succeeded but should report an error ({})", *call_.error);
      return;
    }

    stage_ = "the comparison";
    check_results(results, args);
    for (const RecordedForArgument& written : call_.after) {
      check_contents(name_of(written.argument, written.item), tensor_at(args, written),
                     written.tensor);
    }
    check_nothing_else_changed(recorded, given, args);
    if (call_.gradients && results.size() == call_.results.size()) {
      stage_ = "differentiation";
      check_gradients(recorded, *call_.gradients);
    }
  }

  void check_gradients(const Values& recorded, const RecordedGradients& expected) {
    Values args = map_tensors(recorded, fresh_copy);
    std::vector<Tensor> leaves;
    leaves.reserve(expected.inputs.size());
    for (const RecordedForArgument& input : expected.inputs) {
      leaves.push_back(tensor_at(args, input).requires_grad_());
    }
    // A leaf may not be written to, so the call gets a copy that is laid out alike.
    for (size_t i = 0; i < args.size(); ++i) {
      if (op_.schema().arguments[i].is_written()) {
        args[i] = map_tensors(args[i], [](const Tensor& x) {
          return x.requires_grad() ? fresh_copy(x).copy_(x) : x;
        });
      }
    }

    const Values results = flatten_lists(runner_.call(op_, args));
    std::vector<Tensor> outputs;
    std::vector<Tensor> cotangents;
    for (size_t i = 0; i < results.size(); ++i) {
      if (const Tensor& cotangent = expected.cotangents.at(i); cotangent.defined()) {
        outputs.push_back(results[i].as<Tensor>());
        cotangents.push_back(cotangent);
      }
    }

    const std::vector<Tensor> actual = gradients(outputs, leaves, cotangents);
    for (size_t i = 0; i < leaves.size(); ++i) {
      const RecordedForArgument& input = expected.inputs[i];
      check_contents(fmt::format("the gradient of {}", name_of(input.argument, input.item)),
                     actual[i].defined() ? actual[i] : zeros_for(leaves[i]), input.tensor);
    }
  }

  void check_results(const Values& results, const Values& args) {
    if (results.size() != call_.results.size()) {
      note("the call", "gave {} results but should give {}", results.size(), call_.results.size());
      return;
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const std::string subject = fmt::format("result {}", i);
      const Value& result = results[i];
      if (const auto* const scalar = std::get_if<Scalar>(&call_.results[i])) {
        if (!result.is_number() || !same_scalar(result.as<Scalar>(), *scalar)) {
          note(subject, "is the {} {} but should be the {} {}", result.kind(), result,
               Value(*scalar).kind(), *scalar);
        }
      } else if (const auto* const tensor = std::get_if<RecordedTensor>(&call_.results[i])) {
        if (!result.is_tensor()) {
          note(subject, "is {} but should be a tensor", result);
        } else if (check_contents(subject, result.as<Tensor>(), *tensor) &&
                   result.as<Tensor>().numel() > 0) {
          check_geometry(subject, result.as<Tensor>(), *tensor);
          check_aliasing(subject, result.as<Tensor>(), tensor->alias_of, args);
        }
      }
    }
  }

  /// Gives whether the dtype and the shape, at least, are right.
  bool check_contents(std::string_view subject, const Tensor& actual,
                      const RecordedTensor& expected) {
    if (actual.dtype() != expected.dtype || actual.sizes() != expected.shape) {
      note(subject, "is {}{} but should be {}{}", actual.dtype(), actual.sizes(), expected.dtype,
           expected.shape);
      return false;
    }
    if (expected.values.defined()) {
      if (const auto difference = describe_difference(actual, expected.values, call_.tolerance)) {
        note(subject, "is wrong: {}", *difference);
      }
    }
    return true;
  }

  void check_geometry(std::string_view subject, const Tensor& actual,
                      const RecordedTensor& expected) {
    for (int64_t d = 0; expected.strides && d < actual.dim(); ++d) {
      if (actual.size(d) != 1 && actual.stride(d) != (*expected.strides)[d]) {
        note(subject, "has strides {} but should have {}", actual.strides(), *expected.strides);
        break;
      }
    }
    if (expected.offset && actual.storage_offset() != *expected.offset) {
      note(subject, "has offset {} but should have {}", actual.storage_offset(), *expected.offset);
    }
  }

  void check_aliasing(std::string_view subject, const Tensor& actual,
                      std::optional<size_t> alias_of, const Values& args) {
    if (alias_of) {
      require_argument(*alias_of);
    }
    for (size_t i = 0; i < args.size(); ++i) {
      const bool shares = std::ranges::any_of(
          args[i].tensors(), [&](const Tensor& input) { return actual.shares_storage(input); });
      if (shares != (alias_of == i)) {
        note(subject, "{} share storage with argument '{}'", shares ? "should not" : "should",
             op_.schema().arguments[i].name);
      }
    }
  }

  void check_nothing_else_changed(const Values& recorded, const Values& given, const Values& args) {
    for (size_t i = 0; i < recorded.size(); ++i) {
      for (size_t item = 0; item < recorded[i].tensors().size(); ++item) {
        const Tensor& before = recorded[i].tensors()[item];
        if (!before.defined()) {
          continue;
        }
        const bool is_written = std::ranges::any_of(call_.after, [&](const auto& written) {
          return written.argument == i && written.item == item;
        });
        if (const auto position = first_change(before, given[i].tensors()[item].storage(),
                                               is_written ? args[i].tensors()[item] : Tensor())) {
          note(name_of(i, item), "had element {} of its storage changed", *position);
        }
      }
    }
  }

  void require_argument(size_t argument) const {
    if (argument >= op_.schema().arguments.size()) {
      throw IndexError("the case refers to argument {} of {}", argument, op_.schema());
    }
  }

  [[nodiscard]] std::string name_of(size_t argument, size_t item) const {
    require_argument(argument);
    const Parameter& parameter = op_.schema().arguments[argument];
    return parameter.type.is_list ? fmt::format("argument '{}[{}]'", parameter.name, item)
                                  : fmt::format("argument '{}'", parameter.name);
  }

  [[nodiscard]] Tensor tensor_at(const Values& args, const RecordedForArgument& place) const {
    require_argument(place.argument);
    const std::span<const Tensor> tensors = args[place.argument].tensors();
    if (place.item >= tensors.size() || !tensors[place.item].defined()) {
      throw IndexError("the case refers to item {} of argument {}, which is no tensor", place.item,
                       place.argument);
    }
    return tensors[place.item];
  }

  template <class... Args>
  void note(std::string_view subject, fmt::format_string<Args...> format, Args&&... args) {
    mismatches_.push_back(
        fmt::format("{} {}", subject, fmt::format(format, std::forward<Args>(args)...)));
  }

  const RecordedCall& call_;
  const Op& op_;
  Runner& runner_;
  /// Whether the recorded arguments were found to fit the schema.
  bool has_arguments_ = false;
  /// What to blame for an exception.
  std::string_view stage_ = "the call";
  std::vector<std::string> mismatches_;
};

}  // namespace

std::vector<std::string> find_mismatches(const RecordedCall& call, const Op& op, Runner& runner) {
  return Trial(call, op, runner).run();
}

}  // namespace strata::tools
