#include <strata/core/detail/host_copy.h>
#include <strata/core/detail/host_watch.h>
#include <strata/core/detail/stored_elements.h>
#include <strata/core/tensor.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace strata {
namespace {

constexpr int64_t abridge_above = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 100;
constexpr std::string_view opening = "tensor(";

/// Lays out the elements in nested brackets, all in one notation and one width.
class ElementPrinter {
 public:
  ElementPrinter(const Tensor& tensor, const detail::NumberFormat& format)
      : tensor_(tensor), format_(format), width_(static_cast<size_t>(format.width)) {
    collect(0, 0);
    format_cells();
  }

  std::string print() && {
    text_ = opening;
    write(0);
    return std::move(text_);
  }

 private:
  /// The indices shown along `dim`, with -1 for the gap.
  [[nodiscard]] Dims shown(int64_t dim) const {
    const int64_t size = tensor_.size(dim);
    const bool abridged = tensor_.numel() > abridge_above && size > 2 * edge_items;
    Dims indices;
    for (int64_t i = 0; i < size; ++i) {
      if (abridged && i == edge_items) {
        indices.push_back(-1);
        i = size - edge_items;
      }
      indices.push_back(i);
    }
    return indices;
  }

  void collect(int64_t dim, int64_t offset) {
    if (dim == tensor_.dim()) {
      const DType dtype = tensor_.dtype();
      numbers_.push_back(detail::load_element(
          tensor_.borrowed_raw_data() + (offset * element_size(dtype)), dtype));
      return;
    }
    for (const int64_t i : shown(dim)) {
      if (i >= 0) {
        collect(dim + 1, offset + (i * tensor_.stride(dim)));
      }
    }
  }

  [[nodiscard]] std::string float_notation() const {
    if (format_.notation != 0) {
      return fmt::format("{{:.{}{}}}", format_.precision, format_.notation);
    }
    double smallest = std::numeric_limits<double>::infinity();
    double largest = 0;
    bool whole = true;
    for (const Scalar& number : numbers_) {
      const auto value = number.to<std::complex<double>>();
      for (const double magnitude : {std::abs(value.real()), std::abs(value.imag())}) {
        if (std::isfinite(magnitude) && magnitude > 0) {
          smallest = std::min(smallest, magnitude);
          largest = std::max(largest, magnitude);
          whole = whole && magnitude == std::floor(magnitude);
        }
      }
    }
    const int digits = format_.precision < 0 ? 4 : format_.precision;
    if (largest >= 1e8 || smallest < 1e-4) {
      return fmt::format("{{:.{}e}}", digits);
    }
    return whole && format_.precision < 0 ? "{:#.0f}" : fmt::format("{{:.{}f}}", digits);
  }

  void format_cells() {
    const std::string notation = float_notation();
    const auto float_text = [&](double value) {
      return std::isnan(value)   ? "nan"
             : std::isinf(value) ? fmt::format("{}", value)
                                 : fmt::format(fmt::runtime(notation), value);
    };
    for (const Scalar& number : numbers_) {
      const auto value = number.to<std::complex<double>>();
      cells_.push_back(is_inexact(number.dtype()) ? float_text(value.real()) : to_string(number));
      if (number.is_complex()) {
        const std::string imag = float_text(value.imag());
        cells_.back() += fmt::format("{}{}j", imag.starts_with('-') ? "" : "+", imag);
      }
      width_ = std::max(width_, cells_.back().size());
    }
  }

  void write_separator(int64_t dim) {
    text_ += ',';
    const size_t column = text_.size() - (text_.rfind('\n') + 1);
    const auto inner_dims = static_cast<size_t>(tensor_.dim() - dim - 1);
    if (inner_dims == 0 && column + width_ + 2 <= line_width) {
      text_ += ' ';
      return;
    }
    text_.append(std::max<size_t>(inner_dims, 1), '\n');
    text_.append(opening.size() + static_cast<size_t>(dim) + 1, ' ');
  }

  void write(int64_t dim) {
    if (dim == tensor_.dim()) {
      text_ += fmt::format("{:>{}}", cells_[next_cell_++], width_);
      return;
    }
    text_ += '[';
    for (const int64_t i : shown(dim)) {
      if (i != 0) {
        write_separator(dim);
      }
      if (i < 0) {
        text_ += "...";
      } else {
        write(dim + 1);
      }
    }
    text_ += ']';
  }

  const Tensor& tensor_;
  detail::NumberFormat format_;
  size_t width_;
  std::vector<Scalar> numbers_;
  std::vector<std::string> cells_;
  size_t next_cell_ = 0;
  std::string text_;
};

std::string elements_text(const Tensor& tensor, const detail::NumberFormat& format) {
  if (!tensor.has_data()) {
    if (detail::HostWatch* const watch = detail::HostWatch::current()) {
      watch->hear_host_access();
    }
    return fmt::format("{}...", opening);
  }
  if (tensor.numel() == 0) {
    return fmt::format("{}[]", opening);
  }
  const Tensor on_host = detail::readable_on_host(tensor);
  return ElementPrinter(on_host, format).print();
}

}  // namespace

std::string to_string(const Tensor& tensor) { return to_string(tensor, {}); }

std::string to_string(const Tensor& tensor, const detail::NumberFormat& format) {
  if (!tensor.defined()) {
    return "tensor(undefined)";
  }
  std::string text =
      fmt::format("{}, {}{}", elements_text(tensor, format), tensor.dtype(), tensor.sym_sizes());
  if (!tensor.device().is_cpu()) {
    text += fmt::format(", {}", tensor.device());
  }
  const detail::TensorImpl& impl = tensor.impl();
  const auto describe = [](const detail::Ref<Attachment>& attachment) {
    return attachment ? attachment->describe() : "";
  };
  std::string history = describe(impl.is_behind_base() ? impl.base->autograd : impl.autograd);
  if (impl.is_behind_base() && !history.empty()) {
    history = "view of a tensor that requires grad";
  }
  for (const std::string& note :
       {describe(impl.storage.impl()->attachment), describe(impl.wrapper), history}) {
    if (!note.empty()) {
      text += ", " + note;
    }
  }
  return text + ')';
}

}  // namespace strata
