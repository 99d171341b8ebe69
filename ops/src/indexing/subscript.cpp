#include <strata/core/error.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/subscript.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <span>

namespace strata {
namespace {

/// How many of the tensor's own dimensions a subscript stands for. An ellipsis takes what is left.
int64_t span_of(const Subscript& subscript) {
  const Subscript::Contents& contents = subscript.contents();
  if (const auto* const positions = std::get_if<Tensor>(&contents)) {
    const bool is_mask = positions->dtype() == DType::boolean || positions->dtype() == DType::uint8;
    return is_mask ? positions->dim() : 1;
  }
  return std::holds_alternative<SymInt>(contents) || std::holds_alternative<Slice>(contents) ? 1
                                                                                             : 0;
}

/// The view that all subscripts but the tensors give, and the indices to apply to that.
struct Subscripted {
  Subscripted(const Tensor& self, std::span<const Subscript> subscripts) : part(self) {
    int64_t left = self.dim();
    int64_t ellipses = 0;
    for (const Subscript& subscript : subscripts) {
      left -= span_of(subscript);
      ellipses += std::holds_alternative<Ellipsis>(subscript.contents()) ? 1 : 0;
    }
    if (left < 0 || ellipses > 1) {
      throw IndexError("a tensor of shape {} was given {}", self.sym_sizes(),
                       left < 0 ? fmt::format("subscripts for {} dimensions", self.dim() - left)
                                : "more than one ellipsis");
    }
    for (const Subscript& subscript : subscripts) {
      apply(subscript, left);
    }
    while (!indices.empty() && !indices.back().defined()) {
      indices.pop_back();
    }
    part = part.is_same(self) ? alias(self) : part;
  }

  Tensor part;
  std::vector<Tensor> indices;

 private:
  void apply(const Subscript& subscript, int64_t left) {
    const Subscript::Contents& contents = subscript.contents();
    if (const auto* const position = std::get_if<SymInt>(&contents)) {
      part = select(part, dim_, *position);
    } else if (const auto* const range = std::get_if<Slice>(&contents)) {
      if (range->start || range->stop || !is_known(range->step == 1)) {
        part = slice(part, dim_, range->start, range->stop, range->step);
      }
      pass(1);
    } else if (const auto* const positions = std::get_if<Tensor>(&contents)) {
      // A mask of rank 0 selects from a new dimension of size 1.
      const bool adds_dim = span_of(subscript) == 0;
      part = adds_dim ? unsqueeze(part, dim_) : part;
      indices.push_back(adds_dim ? unsqueeze(*positions, 0) : *positions);
      dim_ += std::max<int64_t>(span_of(subscript), 1);
    } else if (std::holds_alternative<NewAxis>(contents)) {
      part = unsqueeze(part, dim_);
      pass(1);
    } else {
      pass(left);
    }
  }

  void pass(int64_t count) {
    dim_ += count;
    indices.resize(indices.size() + static_cast<size_t>(count));
  }

  int64_t dim_ = 0;
};

Tensor read(const Tensor& self, std::span<const Subscript> subscripts) {
  const Subscripted selection(self, subscripts);
  return selection.indices.empty() ? selection.part : index(selection.part, selection.indices);
}

}  // namespace

Subscript::Subscript(Slice slice) : contents_(slice) {}
Subscript::Subscript(Ellipsis rest) : contents_(rest) {}
Subscript::Subscript(NewAxis axis) : contents_(axis) {}
Subscript::Subscript(Tensor positions) : contents_(std::move(positions)) {}

Tensor Tensor::operator[](std::initializer_list<Subscript> subscripts) const {
  return read(*this, subscripts);
}

Tensor subscript(const Tensor& self, const std::vector<Subscript>& subscripts) {
  return read(self, subscripts);
}

Tensor assign_(const Tensor& self, const std::vector<Subscript>& subscripts, const Tensor& value) {
  const Subscripted selection(self, subscripts);
  if (!selection.indices.empty()) {
    index_put_(selection.part, selection.indices, to(value, self.dtype()));
    return self;
  }
  // As in NumPy, the value may have further leading dimensions of size 1.
  Tensor source = value;
  while (source.dim() > selection.part.dim() && source.sym_size(0) == 1) {
    source = squeeze(source, 0);
  }
  copy_(selection.part, source);
  return self;
}

Tensor assign_(const Tensor& self, const std::vector<Subscript>& subscripts, const Scalar& value) {
  return assign_(self, subscripts, new_full(self, {}, value));
}

}  // namespace strata
