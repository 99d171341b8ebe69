#include "reproducer.h"

#include <fmt/ranges.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/testing/op_database.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "guarded_call.h"

namespace strata::opchecking {
namespace {

constexpr int64_t longest_neat_literal = 32;
constexpr int64_t longest_literal = 4096;

std::string code_of(DType dtype) {
  return dtype == DType::boolean ? "DType::boolean" : fmt::format("DType::{}", dtype);
}

std::string code_of(Device device) {
  return device.is_cpu() ? "Device()" : fmt::format("*parse_device(\"{}\")", device);
}

/// With the fewest digits that give this element of `dtype`.
std::string code_of(double number, DType dtype = DType::float64) {
  if (!std::isfinite(number)) {
    return std::isnan(number) ? "NAN" : number > 0 ? "INFINITY" : "-INFINITY";
  }
  for (int digits = 1;; ++digits) {
    const double read = std::strtod(fmt::format("{:.{}g}", number, digits).c_str(), nullptr);
    const double stored = visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
      return Scalar(Scalar(read).to<std::conditional_t<std::is_integral_v<T>, double, T>>())
          .template to<double>();
    });
    if (stored == number || digits == 17) {
      const std::string text = fmt::format("{}", read);
      return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
    }
  }
}

std::string code_of_complex(std::complex<double> number, DType dtype) {
  return fmt::format("std::complex<double>({}, {})", code_of(number.real(), to_real(dtype)),
                     code_of(number.imag(), to_real(dtype)));
}

std::string code_of(const Scalar& number) {
  if (number.is_complex()) {
    return code_of_complex(number.to<std::complex<double>>(), DType::complex128);
  }
  if (number.is_floating()) {
    return code_of(number.to<double>());
  }
  const auto value = number.to<int64_t>();
  return number.is_bool()     ? fmt::format("{}", value != 0)
         : value == INT64_MIN ? "INT64_MIN"
                              : fmt::format("{}", value);
}

std::string code_of(const std::string& text) {
  std::string code = "\"";
  for (const unsigned char c : text) {
    code += c == '"' || c == '\\' ? fmt::format("\\{:c}", c)
            : c < ' '             ? fmt::format("\\{:03o}", c)
                                  : std::string(1, static_cast<char>(c));
  }
  return code + '"';
}

std::string code_of(const Dims& list) { return fmt::format("Dims{{{}}}", fmt::join(list, ", ")); }

template <class List>
std::string code_of_list(std::string_view type, const List& list) {
  std::vector<std::string> items;
  for (const auto& item : list) {
    if constexpr (std::is_convertible_v<decltype(item), Scalar>) {
      items.push_back(code_of(Scalar(item)));
    } else {
      items.push_back(code_of(item));
    }
  }
  return fmt::format("{}{{{}}}", type, fmt::join(items, ", "));
}

std::string nested(std::span<const std::string> elements, std::span<const int64_t> shape) {
  if (shape.empty()) {
    return elements[0];
  }
  std::vector<std::string> rows;
  const size_t length = elements.size() / static_cast<size_t>(shape[0]);
  for (size_t start = 0; start < elements.size(); start += length) {
    rows.push_back(nested(elements.subspan(start, length), shape.subspan(1)));
  }
  return fmt::format("{{{}}}", fmt::join(rows, ", "));
}

std::string literal(const Tensor& given) {
  const Tensor tensor = on_host(given).detach();
  const Dims shape = tensor.sizes();
  if (tensor.numel() == 0) {
    return fmt::format("zeros({}, {})", code_of_list("", shape), code_of(tensor.dtype()));
  }
  std::vector<std::string> elements;
  if (is_complex(tensor.dtype())) {
    for (const std::complex<double> element : tensor.to_vector<std::complex<double>>()) {
      elements.push_back(code_of_complex(element, tensor.dtype()));
    }
  } else if (is_floating(tensor.dtype())) {
    for (const double element : tensor.to_vector<double>()) {
      elements.push_back(code_of(element, tensor.dtype()));
    }
  } else {
    for (const int64_t element : tensor.to_vector<int64_t>()) {
      elements.push_back(code_of(Scalar(element)));
    }
  }
  return fmt::format("tensor({}, {})", nested(elements, shape), code_of(tensor.dtype()));
}

std::pair<double, double> range_of(const Tensor& tensor) {
  if (tensor.numel() == 0) {
    return {};
  }
  const Tensor elements = nan_to_num(parts_of(to_double(on_host(tensor).detach())), 0.0, 0.0, 0.0);
  const auto neat = [](const Tensor& bound) {
    return std::strtod(fmt::format("{:.2g}", bound.item<double>()).c_str(), nullptr);
  };
  return {neat(min(elements)), neat(max(elements))};
}

/// Whether it is all that there is in its storage, as far as the call can see.
bool stands_alone(const Tensor& tensor, Arguments args) {
  return tensor.is_contiguous() && tensor.storage_offset() == 0 &&
         std::ranges::count_if(tensors_of(args),
                               [&](auto& x) { return x.shares_storage(tensor); }) <= 1;
}

bool is_drawn(const Tensor& tensor, Arguments args) {
  return is_inexact(tensor.dtype()) && tensor.numel() > longest_neat_literal &&
         stands_alone(tensor, args);
}

class TestWriter {
 public:
  TestWriter(const Trial& trial, const std::optional<Ranges>& drawn_in)
      : trial_(trial), drawn_in_(drawn_in) {}

  std::string write(Check check, std::string_view fault) && {
    lines_.push_back(fmt::format("// {}", fault.substr(0, fault.find('\n'))));
    std::vector<std::string> args;
    args.reserve(trial_.args.size());
    for (size_t i = 0; i < trial_.args.size(); ++i) {
      args.push_back(argument(trial_.op.schema().arguments[i].name, trial_.args[i]));
    }
    const OpcheckOptions& options = trial_.options;
    std::string chosen = fmt::format(".checks = {{Check::{}}}", check);
    if (options.tolerance) {
      chosen += fmt::format(", .tolerance = Tolerance{{{}, {}}}", options.tolerance->relative,
                            options.tolerance->absolute);
    }
    const bool needs_reference = fault.find("the reference") != std::string_view::npos;
    chosen += needs_reference && write_reference() ? ", .variants = false" : "";
    chosen += options.static_trace && check == Check::trace ? ", .static_trace = true" : "";
    chosen += options.needs_rules && check >= Check::gradient ? ", .needs_rules = true" : "";
    chosen +=
        options.needs_rules && check == Check::autograd_registration ? ", .needs_rules = true" : "";
    chosen += needs_reference ? ", .reference = reference" : "";
    chosen += options.huge && check == Check::index_width ? ", .huge = true" : "";
    lines_.push_back(
        fmt::format("EXPECT_THAT(opcheck(get_op(\"{}\"), Sample{{{}}}, {{{}}}), Passes());",
                    trial_.op, fmt::join(args, ", "), chosen));
    return fmt::format("{}", fmt::join(lines_, "\n"));
  }

 private:
  std::string argument(const std::string& name, const Value& value) {
    switch (value.kind()) {
      case Value::Kind::none: return "std::nullopt";
      case Value::Kind::dtype: return code_of(value.as<DType>());
      case Value::Kind::device: return code_of(value.as<Device>());
      case Value::Kind::layout: return fmt::format("Layout::{}", value);
      case Value::Kind::memory_format: {
        const std::string_view text = to_string(value.as<MemoryFormat>());
        return fmt::format("MemoryFormat::{}", text.substr(0, text.find("_format")));
      }
      case Value::Kind::tensor: return variable(name, value.as<Tensor>());
      case Value::Kind::string: return code_of(value.as<std::string>());
      case Value::Kind::generator: return "Generator(1)";
      case Value::Kind::int_list:
      case Value::Kind::sym_int_list: return code_of(value.as<Dims>());
      case Value::Kind::float_list:
        return code_of_list("std::vector<double>", value.as<std::vector<double>>());
      case Value::Kind::bool_list:
        return code_of_list("std::vector<bool>", value.as<std::vector<bool>>());
      case Value::Kind::string_list:
        return code_of_list("std::vector<std::string>", value.as<std::vector<std::string>>());
      case Value::Kind::scalar_list:
        return code_of_list("std::vector<Scalar>", value.as<std::vector<Scalar>>());
      case Value::Kind::int_lists:
      case Value::Kind::sym_int_lists:
        return code_of_list("std::vector<Dims>", value.as<std::vector<Dims>>());
      case Value::Kind::tensor_list: {
        std::vector<std::string> items;
        for (const Tensor& tensor : value.tensors()) {
          items.push_back(tensor.defined()
                              ? variable(fmt::format("{}{}", name, items.size()), tensor)
                              : "Tensor()");
        }
        return fmt::format("std::vector<Tensor>{{{}}}", fmt::join(items, ", "));
      }
      default: return code_of(value.as<Scalar>());
    }
  }

  std::string variable(std::string name, const Tensor& tensor) {
    if (tensor.spec().is_number) {
      return code_of(is_inexact(tensor.dtype()) ? tensor.item() : Scalar(tensor.item<int64_t>()));
    }
    for (const auto& [known, its_name] : variables_) {
      if (known.is_same(tensor)) {
        return its_name;
      }
    }
    constexpr std::array taken = {"tensor",  "zeros",   "make", "reference",
                                  "opcheck", "default", "new",  "args"};
    name += std::ranges::count(taken, name) > 0 ? "_" : "";
    const std::string value = elements_of(name, tensor);
    lines_.push_back(fmt::format("const Tensor {} = {}{};", name, value,
                                 tensor.requires_grad() ? ".requires_grad_()" : ""));
    return variables_.emplace_back(tensor, std::move(name)).second;
  }

  std::string elements_of(const std::string& name, const Tensor& tensor) {
    if (stands_alone(tensor, trial_.args)) {
      return dense(tensor);
    }
    const auto memory = std::ranges::find_if(
        memories_, [&](auto& known) { return known.first.shares_storage(tensor); });
    std::string base = memory != memories_.end() ? memory->second : name + "_memory";
    const Tensor finest =
        memory != memories_.end() ? memory->first : finest_view(tensor, trial_.args);
    if (memory == memories_.end()) {
      const std::string value = dense(storage_of(finest.shallow_copy()));
      lines_.push_back(fmt::format("const Tensor {} = {};", base, value));
      memories_.emplace_back(finest, base);
    }
    if (finest.dtype() != tensor.dtype()) {
      const int64_t ratio = element_size(tensor.dtype()) / element_size(finest.dtype());
      base += fmt::format(".narrow(0, 0, {}).view({})", storage_of(tensor).numel() * ratio,
                          code_of(tensor.dtype()));
    }
    return fmt::format("{}.as_strided({}, {}, {})", base, code_of_list("", tensor.sizes()),
                       code_of_list("", tensor.strides()), tensor.storage_offset());
  }

  std::string dense(const Tensor& tensor) {
    const std::string move =
        tensor.device().is_cpu() ? "" : fmt::format(".to({})", code_of(tensor.device()));
    const Tensors all = tensors_of(trial_.args);
    const auto given =
        std::ranges::find_if(all, [&](const Tensor& x) { return x.is_same(tensor); });
    const bool is_exact = drawn_in_ && given != all.end() && is_drawn(tensor, trial_.args);
    if (!is_exact && tensor.numel() <= longest_literal) {
      return literal(tensor) + move;
    }
    if (!std::exchange(has_sampler_, true)) {
      lines_.emplace_back("Sampler make(DType::float32);");
    }
    if (!is_exact) {
      lines_.emplace_back(
          "// The elements that failed are too many to list. These only have their range.");
    }
    const auto [low, high] = is_exact ? drawn_in_->at(given - all.begin()) : range_of(tensor);
    return fmt::format("make({}, {}, {}, {}){}", code_of_list("", tensor.sizes()), low, high,
                       code_of(tensor.dtype()), move);
  }

  /// A function cannot be printed, but what it gives for this one sample can, if that is short.
  bool write_reference() {
    const Values args = trial_.copies();
    Values results;
    bool is_short = true;
    try {
      const ForkGenerators draws = trial_.same_draws();
      results = trial_.options.reference.bind(trial_.op)(args);
    } catch (const std::exception&) {
      is_short = false;
    }
    for (const Tensor& tensor : joined(tensors_of(args), tensors_of(results))) {
      is_short = is_short && tensor.numel() <= 4 * longest_neat_literal;
    }
    if (!is_short) {
      lines_.emplace_back("// `reference` is the function that was given to opcheck.");
      return false;
    }
    const auto compact = [](const Value& value) {
      return map_tensors(
          value, [](const Tensor& x) { return snapshot({{""}, {x}}).values[0].as<Tensor>(); });
    };
    std::string writes;
    for (size_t i = 0; i < args.size(); ++i) {
      const Parameter& parameter = trial_.op.schema().arguments[i];
      for (size_t item = 0; parameter.is_written() && item < args[i].tensors().size(); ++item) {
        writes += fmt::format(
            "args[{}].tensors()[{}].copy_({}); ", i, item,
            argument(fmt::format("new_{}{}", parameter.name, item == 0 ? "" : std::to_string(item)),
                     compact(args[i].tensors()[item])));
      }
    }
    std::vector<std::string> names;
    for (const Value& result : results) {
      names.push_back(
          argument(fmt::format("expected{}", names.empty() ? "" : std::to_string(names.size())),
                   compact(result)));
    }
    lines_.push_back(fmt::format(
        "const auto reference = [&](const Op&, Arguments{}) {{ {}return Values{{{}}}; }};",
        writes.empty() ? "" : " args", writes, fmt::join(names, ", ")));
    return true;
  }

  const Trial& trial_;
  const std::optional<Ranges>& drawn_in_;
  bool has_sampler_ = false;
  std::vector<std::string> lines_;
  std::vector<std::pair<Tensor, std::string>> variables_;
  std::vector<std::pair<Tensor, std::string>> memories_;
};

}  // namespace

bool can_be_written(Arguments args) {
  return std::ranges::count(args, Value::Kind::callable, &Value::kind) == 0;
}

Ranges ranges_of(Arguments args) {
  Ranges ranges;
  for_each_tensor(args, [&](const Tensor& tensor) { ranges.push_back(range_of(tensor)); });
  return ranges;
}

Values with_long_tensors_drawn(Arguments args, const Ranges& ranges) {
  Sampler make(DType::float32);
  Tensors tensors = tensors_of(args);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const Tensor given = tensors[i]; is_drawn(given, args)) {
      tensors[i] = make(given.sym_sizes(), ranges[i].first, ranges[i].second, given.dtype())
                       .to(given.device())
                       .requires_grad_(given.requires_grad());
    }
  }
  return with_tensors(args, tensors);
}

std::string reproducer(const Trial& trial, Check check, std::string_view fault,
                       const std::optional<Ranges>& drawn_in) {
  return TestWriter(trial, drawn_in).write(check, fault);
}

}  // namespace strata::opchecking
