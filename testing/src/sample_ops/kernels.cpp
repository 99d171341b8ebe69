#include "kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

namespace strata::sample {
namespace {

/// Calls `visit` with each index of `shape`, in row-major order.
template <class Visit>
void for_each_index(const Dims& shape, const Visit& visit) {
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  Dims index(shape.size(), 0);
  for (int64_t visited = 0; visited < count; ++visited) {
    visit(index);
    for (size_t d = shape.size(); d-- > 0;) {
      if (++index[d] < shape[d]) {
        break;
      }
      index[d] = 0;
    }
  }
}

/// The element at `index`, to whose shape `x` broadcasts.
std::byte* address(const Tensor& x, const Dims& index) {
  int64_t offset = 0;
  for (int64_t d = 1; d <= x.dim(); ++d) {
    offset += x.size(-d) == 1 ? 0 : *(index.end() - d) * x.stride(-d);
  }
  return x.raw_data() + (offset * element_size(x.dtype()));
}

template <class Number>
Number load(const Tensor& x, const Dims& index) {
  return visit_dtype(x.dtype(), [&]<class T>(std::type_identity<T>) {
    return convert_element<Number>(*reinterpret_cast<const T*>(address(x, index)));
  });
}

template <class Number>
void store(const Tensor& x, const Dims& index, Number value) {
  visit_dtype(x.dtype(), [&]<class T>(std::type_identity<T>) {
    *reinterpret_cast<T*>(address(x, index)) = convert_element<T>(value);
  });
}

void copy_element(const Tensor& to, const Dims& at, const Tensor& from, const Dims& index) {
  std::memcpy(address(to, at), address(from, index), static_cast<size_t>(element_size(to.dtype())));
}

/// `index` with `position` at `dim`. A tensor of rank 0 has just one index.
Dims moved(Dims index, int64_t dim, int64_t position) {
  if (!index.empty()) {
    index[wrap_dim(dim, std::ssize(index))] = position;
  }
  return index;
}

int64_t length_along(const Tensor& x, int64_t dim) { return x.dim() == 0 ? 1 : x.size(dim); }

/// Fills `out` with `scale` times the product of `factors`. Integers wrap.
void multiply(const Tensor& out, double scale, std::initializer_list<Tensor> factors) {
  for_each_index(out.sizes(), [&](const Dims& index) {
    double real = scale;
    auto whole = static_cast<uint64_t>(convert_element<int64_t>(scale));
    for (const Tensor& factor : factors) {
      real *= load<double>(factor, index);
      whole *= static_cast<uint64_t>(load<int64_t>(factor, index));
    }
    is_floating(out.dtype()) ? store(out, index, real)
                             : store(out, index, static_cast<int64_t>(whole));
  });
}

/// NaN is greater than any number.
bool is_less(double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); }

/// The positions below `count`, sorted by `less`. Those that tie stay in order.
template <class Less>
std::vector<int64_t> rising_order(int64_t count, const Less& less) {
  std::vector<int64_t> order(static_cast<size_t>(count));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order,
                    [&](int64_t a, int64_t b) { return less(a, b) || (!less(b, a) && a < b); });
  return order;
}

Tensor index_tensor(const Shape& shape, const std::vector<int64_t>& elements) {
  Tensor out = Tensor::allocate({shape, DType::int64});
  std::ranges::copy(elements, out.data<int64_t>());
  return out;
}

struct Box {
  [[nodiscard]] double area() const {
    return std::max(right - left + 1, 0.0) * std::max(bottom - top + 1, 0.0);
  }

  [[nodiscard]] double overlap(const Box& other) const {
    const double shared = Box{std::max(left, other.left), std::max(top, other.top),
                              std::min(right, other.right), std::min(bottom, other.bottom)}
                              .area();
    return shared / (area() + other.area() - shared);
  }

  double left, top, right, bottom;
};

}  // namespace

void cube_cpu(const Tensor& x, Tensor& cubed, Tensor& slope) {
  multiply(cubed, 1, {x, x, x});
  multiply(slope, 3, {x, x});
}

void mul_cpu(const Tensor& x, const Tensor& y, Tensor& out) { multiply(out, 1, {x, y}); }

void mul_scalar_cpu(const Tensor& x, double scalar, Tensor& out) { multiply(out, scalar, {x}); }

void sort_cpu(const Tensor& x, int64_t dim, Tensor& values, Tensor& ind, Tensor& ind_inv) {
  for_each_index(moved(x.sizes(), dim, 1), [&](const Dims& lane) {
    const auto at = [&](int64_t position) { return moved(lane, dim, position); };
    const std::vector<int64_t> order =
        rising_order(length_along(x, dim), [&](int64_t a, int64_t b) {
          return is_floating(x.dtype()) ? is_less(load<double>(x, at(a)), load<double>(x, at(b)))
                                        : load<int64_t>(x, at(a)) < load<int64_t>(x, at(b));
        });
    for (int64_t rank = 0; rank < std::ssize(order); ++rank) {
      copy_element(values, at(rank), x, at(order[rank]));
      store(ind, at(rank), order[rank]);
      store(ind_inv, at(order[rank]), rank);
    }
  });
}

void take_cpu(const Tensor& x, const Tensor& ind, const Tensor& /*ind_inv*/, int64_t dim,
              Tensor& out) {
  for_each_index(out.sizes(), [&](const Dims& index) {
    const auto position = load<int64_t>(ind, index);
    if (position < 0 || position >= length_along(x, dim)) {
      throw IndexError("argument 'ind' holds {}, but 'x' has {} elements along dim {}", position,
                       length_along(x, dim), dim);
    }
    copy_element(out, index, x, moved(index, dim, position));
  });
}

Tensor nonzero_cpu(const Tensor& x) {
  std::vector<int64_t> coordinates;
  int64_t count = 0;
  for_each_index(x.sizes(), [&](const Dims& index) {
    if (load<bool>(x, index)) {
      coordinates.insert(coordinates.end(), index.begin(), index.end());
      ++count;
    }
  });
  return index_tensor({count, x.dim()}, coordinates);
}

Tensor nms_cpu(const Tensor& boxes, const Tensor& scores, double iou_threshold) {
  const std::vector<double> edges = boxes.to_vector<double>();
  const std::vector<double> score = scores.to_vector<double>();
  const auto box = [&](int64_t i) {
    return Box{edges[4 * i], edges[(4 * i) + 1], edges[(4 * i) + 2], edges[(4 * i) + 3]};
  };
  std::vector<int64_t> remaining = rising_order(
      std::ssize(score), [&](int64_t a, int64_t b) { return is_less(score[a], score[b]); });
  std::vector<int64_t> kept;
  while (!remaining.empty()) {
    const Box best = box(kept.emplace_back(remaining.back()));
    remaining.pop_back();
    std::erase_if(remaining, [&](int64_t i) { return best.overlap(box(i)) > iou_threshold; });
  }
  return index_tensor({kept.size()}, kept);
}

void view_copy_cpu(const Tensor& x, const Dims& /*shape*/, Tensor& out) {
  const Tensor in_its_shape = out.make_view({x.sym_sizes(), x.dtype()});
  for_each_index(x.sizes(),
                 [&](const Dims& index) { copy_element(in_its_shape, index, x, index); });
}

void cat_cpu(const std::vector<Tensor>& xs, int64_t dim, Tensor& out) {
  const int64_t d = wrap_dim(dim, out.dim());
  int64_t start = 0;
  for (const Tensor& x : xs) {
    for_each_index(x.sizes(), [&](const Dims& index) {
      copy_element(out, moved(index, d, start + index[d]), x, index);
    });
    start += x.size(d);
  }
}

void split_cpu(const Tensor& x, int64_t dim, const std::vector<Tensor>& pieces) {
  const int64_t d = wrap_dim(dim, x.dim());
  int64_t start = 0;
  for (const Tensor& piece : pieces) {
    for_each_index(piece.sizes(), [&](const Dims& index) {
      copy_element(piece, index, x, moved(index, d, start + index[d]));
    });
    start += piece.size(d);
  }
}

}  // namespace strata::sample
