#include "reference.h"

#include <fmt/ranges.h>
#include <strata/autograd/autograd.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/pointwise.h>
#include <strata/modes/schema_check.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "magnitudes.h"

namespace strata::opchecking {
namespace {

bool same_scalar(const Scalar& a, const Scalar& b) {
  if (a.kind() != b.kind()) {
    return false;
  }
  if (!is_inexact(a.dtype())) {
    return a.to<int64_t>() == b.to<int64_t>();
  }
  const auto are_same = [](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y));
  };
  const auto x = a.to<std::complex<double>>();
  const auto y = b.to<std::complex<double>>();
  return are_same(x.real(), y.real()) && are_same(x.imag(), y.imag());
}

/// `actual` with each row reordered: for each element of `expected`, the nearest that is left.
Tensor matched_to(const Tensor& actual, const Tensor& expected) {
  auto elements = actual.to_vector<std::complex<double>>();
  const auto wanted = expected.to_vector<std::complex<double>>();
  const int64_t length = actual.dim() == 0 ? 1 : actual.size(-1);
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    // A NaN is nearest to a NaN, and an infinity to itself.
    const auto distance = [&](std::complex<double> each) {
      const double gap = each == wanted[i] ? 0 : std::abs(each - wanted[i]);
      const bool are_both_nan = std::isnan(std::norm(each)) && std::isnan(std::norm(wanted[i]));
      return are_both_nan ? 0 : std::isnan(gap) ? INFINITY : gap;
    };
    std::swap(elements[i], *std::ranges::min_element(
                               elements.begin() + i,
                               elements.begin() + (((i / length) + 1) * length), {}, distance));
  }
  const Tensor matched = Tensor::allocate({actual.sym_sizes(), DType::complex128});
  std::ranges::copy(elements, matched.borrowed_data<std::complex<double>>());
  return matched.to(actual.dtype());
}

/// Marks the bytes of its storage in which the elements of `tensor` lie, from dimension `dim`
/// inwards.
void mark_elements(const Tensor& tensor, int64_t dim, int64_t start, std::vector<char>& marks) {
  if (dim == tensor.dim()) {
    const int64_t width = element_size(tensor.dtype());
    for (int64_t byte = start * width; byte < (start + 1) * width; ++byte) {
      marks.at(static_cast<size_t>(byte)) = 1;
    }
    return;
  }
  const int64_t size = tensor.size(dim);
  const int64_t stride = tensor.stride(dim);
  for (int64_t i = 0; i < size; ++i) {
    mark_elements(tensor, dim + 1, start + (i * stride), marks);
  }
}

/// The first element of the storage of `before` whose bits are others in that of `now`, leaving out
/// those of the `written` tensors.
std::optional<int64_t> first_change(const Tensor& before, const Tensor& now,
                                    const Tensors& written) {
  const Tensor old_elements = on_host(storage_of(before));
  const Tensor new_elements = on_host(storage_of(now));
  const std::byte* const old_bytes = old_elements.storage().borrowed_data();
  const std::byte* const new_bytes = new_elements.storage().borrowed_data();
  const int64_t width = element_size(before.dtype());
  const int64_t bytes = old_elements.numel() * width;
  if (bytes == 0 || std::memcmp(old_bytes, new_bytes, static_cast<size_t>(bytes)) == 0) {
    return std::nullopt;
  }
  std::vector<char> is_allowed(static_cast<size_t>(now.storage().bytes()));
  for (const Tensor& tensor : written) {
    if (tensor.shares_storage(now)) {
      mark_elements(tensor, 0, tensor.storage_offset(), is_allowed);
    }
  }
  for (int64_t i = 0; i < bytes; ++i) {
    if (is_allowed[i] == 0 && old_bytes[i] != new_bytes[i]) {
      return i / width;
    }
  }
  return std::nullopt;
}

bool shares_with(const Tensor& tensor, const Value& argument) {
  return std::ranges::any_of(argument.tensors(), [&](const Tensor& other) {
    return other.defined() && tensor.shares_storage(other);
  });
}

/// Whether `error` is the operator's about its arguments. A missing kernel or rule says nothing of
/// them, and neither does a check's complaint.
bool is_about_arguments(const Error& error) {
  return dynamic_cast<const DispatchError*>(&error) == nullptr &&
         dynamic_cast<const SchemaViolation*>(&error) == nullptr &&
         dynamic_cast<const Mismatch*>(&error) == nullptr;
}

class Verifier {
 public:
  Verifier(const Trial& trial, const Caller& caller, bool is_thorough)
      : trial_(trial),
        op_(trial.op),
        call_(trial.reference()),
        caller_(caller),
        is_thorough_(is_thorough) {}

  void run(std::string_view whose) && {
    try {
      check_call();
    } catch (const NotApplicable&) {
      throw;
    } catch (const Error& error) {
      if (!call_.error || !is_about_arguments(error)) {
        note(stage_, "failed: {}", error.what());
      }
    } catch (const std::exception& error) {
      note(stage_, "threw an exception that is no strata::Error: {}", error.what());
    }
    if (!mismatches_.empty()) {
      throw Mismatches(whose, std::move(mismatches_));
    }
  }

 private:
  [[nodiscard]] Values results_of(Arguments args) const {
    const ForkGenerators draws = trial_.same_draws();
    return flatten_lists(caller_(args));
  }

  void check_call() {
    const Values args = trial_.copies();
    // These keep hold of each storage, even if the call gives its argument another.
    const Values given = map_tensors(args, [](const Tensor& x) { return x.shallow_copy(); });
    const Values results = results_of(args);
    if (call_.error) {
      note(stage_, "succeeded but should report an error ({})", *call_.error);
      return;
    }

    stage_ = "the comparison";
    check_results(results, args);
    if (!is_thorough_) {
      return;
    }
    Tensors written;
    for (const RecordedForArgument& place : call_.after) {
      written.push_back(tensor_at(args, place));
      check_contents(name_of(place.argument, place.item), written.back(), place.tensor);
    }
    check_nothing_else_changed(given, written);
    if (call_.gradients && results.size() == call_.results.size()) {
      stage_ = "differentiation";
      check_gradients(*call_.gradients);
    }
  }

  void check_gradients(const RecordedGradients& expected) {
    const auto [args, leaves] = with_leaves_at(trial_, expected.inputs);
    const Values results = results_of(args);
    Tensors outputs;
    Tensors cotangents;
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& cotangent = expected.cotangents.at(i);
      // Where eager tracks a result whose gradient is zero, a mode need not.
      if (cotangent.defined() &&
          (trial_.recorded != nullptr || results[i].as<Tensor>().requires_grad())) {
        outputs.push_back(results[i].as<Tensor>());
        cotangents.push_back(cotangent);
      }
    }

    const Tensors actual = gradients(outputs, leaves, cotangents);
    for (size_t i = 0; i < leaves.size(); ++i) {
      const RecordedForArgument& input = expected.inputs[i];
      check_contents(fmt::format("the gradient of {}", name_of(input.argument, input.item)),
                     actual[i].defined() ? actual[i] : zeros_like(leaves[i]), input.tensor);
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
        } else if (check_contents(subject, result.as<Tensor>(), *tensor) && is_thorough_ &&
                   result.as<Tensor>().numel() > 0) {
          check_geometry(subject, result.as<Tensor>(), *tensor);
          if (!tensor->may_alias) {
            check_aliasing(subject, result.as<Tensor>(), tensor->alias_of, args);
          }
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
      const Tolerance tolerance = trial_.recorded != nullptr
                                      ? call_.tolerance
                                      : tolerance_with_sums(trial_, expected.values);
      if (const auto difference =
              describe_difference(on_host(actual), expected.values, tolerance)) {
        note(subject, "is wrong: {}", *difference);
      }
    }
    if (expected.magnitudes.defined()) {
      if (const auto difference = describe_difference(abs(on_host(actual).shallow_copy()),
                                                      expected.magnitudes, call_.tolerance)) {
        note(subject, "has the wrong magnitudes: {}", *difference);
      }
    }
    if (expected.unordered.defined()) {
      if (const auto difference =
              describe_difference(matched_to(on_host(actual), expected.unordered),
                                  expected.unordered, call_.tolerance)) {
        note(subject, "is wrong in any order: {}", *difference);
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
      const bool shares = shares_with(actual, args[i]);
      // Two arguments may share their storage.
      const auto aliases_this = [&](const Tensor& x) {
        return x.defined() && shares_with(x, args[i]);
      };
      if (shares != (alias_of == i ||
                     (alias_of && std::ranges::any_of(args[*alias_of].tensors(), aliases_this)))) {
        note(subject, "{} share storage with argument '{}'", shares ? "should not" : "should",
             op_.schema().arguments[i].name);
      }
    }
  }

  void check_nothing_else_changed(const Values& given, const Tensors& written) {
    for (size_t i = 0; i < given.size(); ++i) {
      for (size_t item = 0; item < given[i].tensors().size(); ++item) {
        const Tensor& before = trial_.args[i].tensors()[item];
        if (!before.defined()) {
          continue;
        }
        if (const auto position = first_change(before, given[i].tensors()[item], written)) {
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

  template <class... Args>
  void note(std::string_view subject, fmt::format_string<Args...> format, Args&&... args) {
    mismatches_.push_back(
        fmt::format("{} {}", subject, fmt::format(format, std::forward<Args>(args)...)));
  }

  const Trial& trial_;
  const Op& op_;
  const RecordedCall& call_;
  const Caller& caller_;
  bool is_thorough_;
  /// What to blame for an exception.
  std::string_view stage_ = "the call";
  std::vector<std::string> mismatches_;
};

}  // namespace

Mismatches::Mismatches(std::string_view whose, std::vector<std::string> sentences)
    : Mismatch("{}, {}", whose, fmt::join(sentences, "\n")), all(std::move(sentences)) {}

void verify(const Trial& trial, std::string_view whose, const Caller& call) {
  Verifier(trial, call, true).run(whose);
}

void verify_results(const Trial& trial, std::string_view whose, const Caller& call) {
  Verifier(trial, call, false).run(whose);
}

bool is_excused_from_fakes(const Trial& trial, const Error& error) {
  return !trial.options.needs_rules && trial.recorded == nullptr &&
         dynamic_cast<const DispatchError*>(&error) != nullptr &&
         std::string_view(error.what()).find("no shape rule") != std::string_view::npos;
}

Tensor tensor_at(Arguments args, const RecordedForArgument& place) {
  const std::span<const Tensor> tensors =
      place.argument < args.size() ? args[place.argument].tensors() : std::span<const Tensor>();
  if (place.item >= tensors.size() || !tensors[place.item].defined()) {
    throw IndexError("the case refers to item {} of argument {}, which is no tensor", place.item,
                     place.argument);
  }
  return tensors[place.item];
}

std::pair<Values, Tensors> with_leaves_at(const Trial& trial,
                                          const std::vector<RecordedForArgument>& places) {
  Values args = trial.copies();
  Tensors leaves;
  for (const RecordedForArgument& place : places) {
    leaves.push_back(tensor_at(args, place).requires_grad_());
  }
  // A leaf may not be written to, so the call gets a copy with the same layout.
  for (size_t i = 0; i < args.size(); ++i) {
    if (trial.op.schema().arguments[i].is_written()) {
      args[i] = map_tensors(args[i], [](const Tensor& x) {
        return x.requires_grad() ? copy_with_storage(x).copy_(x) : x;
      });
    }
  }
  return {std::move(args), std::move(leaves)};
}

}  // namespace strata::opchecking
