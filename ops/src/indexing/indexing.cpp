#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cstring>

#include "builtin.h"
#include "families/derived.h"
#include "families/view.h"
#include "indexing/positions.h"

namespace strata {
namespace {

void require_one_element(const TensorSpec& self) {
  if (!expect(self.numel() == 1)) {
    throw ShapeError("argument 'self' has shape {}, but only a tensor of one element is a number",
                     self.shape);
  }
}

// The primitive beneath `item` gives the first element of any tensor that has one.
void require_some_element(const TensorSpec& self) {
  if (!expect(self.numel() > 0)) {
    throw ShapeError("argument 'self' has shape {}, so it has no element to give", self.shape);
  }
}

Scalar item_rule(ShapeContext& context, const TensorSpec& self) {
  require_some_element(self);
  if (self.dtype == DType::boolean) {
    return context.new_number(Scalar::Kind::boolean);
  }
  return context.new_number(is_floating(self.dtype) ? Scalar::Kind::floating
                                                    : Scalar::Kind::integer);
}

Scalar item_cpu(const Tensor& self) {
  require_some_element(self.spec());
  return visit_dtype(self.dtype(), [&]<class T>(std::type_identity<T>) {
    return Scalar(*self.borrowed_data<T>());
  });
}

TensorSpec index_select_spec(const TensorSpec& self, int64_t dim, const TensorSpec& index) {
  const int64_t d = wrap_dim(dim, self.dim());
  require_positions({"index", index});
  if (index.dim() > 1 || (self.dim() == 0 && !expect(index.numel() == 1))) {
    throw ShapeError("argument 'index' has shape {}, but for 'self' of shape {} it must be {}",
                     index.shape, self.shape, self.dim() == 0 ? "one element" : "a vector");
  }
  Shape shape = self.shape;
  if (self.dim() > 0) {
    shape[d] = index.numel();
  }
  return {shape, self.dtype};
}

/// A contiguous tensor as `outer` blocks of `size` rows of `inner` elements, and the rows to visit.
struct IndexedRows {
  IndexedRows(const Tensor& self, int64_t dim, const Tensor& index)
      : rows(index.to_vector<int64_t>()) {
    const int64_t d = wrap_dim(dim, self.dim());
    for (int64_t each = 0; each < self.dim(); ++each) {
      int64_t& factor = each < d ? outer : inner;
      (each == d ? size : factor) *= self.size(each);
    }
    const auto bad =
        std::ranges::find_if(rows, [&](int64_t row) { return row < 0 || row >= size; });
    if (bad != rows.end()) {
      throw IndexError("element {} of argument 'index' is {}, but dim {} of shape {} has size {}",
                       bad - rows.begin(), *bad, d, self.sym_sizes(), size);
    }
  }

  std::vector<int64_t> rows;
  int64_t outer = 1;
  int64_t size = 1;
  int64_t inner = 1;
};

void index_select_cpu(const Tensor& self, int64_t dim, const Tensor& index, Tensor& out) {
  const IndexedRows indexed(self, dim, index);
  if (out.numel() == 0) {
    return;
  }
  const Tensor source = contiguous(self);
  const int64_t count = std::ssize(indexed.rows);
  const auto copy_rows = [&](auto bytes) {
    parallel_for(
        indexed.outer * count, 1 + ((int64_t{1} << 17) / bytes), [&](int64_t begin, int64_t end) {
          std::byte* to = out.borrowed_raw_data() + (begin * bytes);
          for (int64_t block = begin / count; block * count < end; ++block) {
            const std::byte* const from =
                source.borrowed_raw_data() + (block * indexed.size * bytes);
            const int64_t last = std::min(end - (block * count), count);
            for (int64_t i = std::max<int64_t>(begin - (block * count), 0); i < last;
                 ++i, to += bytes) {
              std::memcpy(to, from + (indexed.rows[i] * bytes), static_cast<size_t>(bytes));
            }
          }
        });
  };
  // With a constant for the length of a short row, its copy is one instruction.
  switch (const int64_t bytes = indexed.inner * element_size(self.dtype())) {
    case 2: copy_rows(std::integral_constant<int64_t, 2>()); break;
    case 4: copy_rows(std::integral_constant<int64_t, 4>()); break;
    case 8: copy_rows(std::integral_constant<int64_t, 8>()); break;
    default: copy_rows(bytes);
  }
}

TensorSpec index_add_spec(const TensorSpec& self, int64_t dim, const TensorSpec& index,
                          const TensorSpec& source) {
  const TensorSpec selected = index_select_spec(self, dim, index);
  if (source.dtype != self.dtype) {
    throw TypeError("argument 'source' is {}, but 'self' is {}", source.dtype, self.dtype);
  }
  if (!expect_equal(source.shape, selected.shape)) {
    throw ShapeError("argument 'source' has shape {}, but 'index' selects shape {} from 'self'",
                     source.shape, selected.shape);
  }
  return {self.shape, self.dtype};
}

template <class T>
void add_rows(const IndexedRows& indexed, const T* from, T* to) {
  for (int64_t block = 0; block < indexed.outer; ++block) {
    for (const int64_t row : indexed.rows) {
      T* const target = to + (((block * indexed.size) + row) * indexed.inner);
#pragma omp simd
      for (int64_t i = 0; i < indexed.inner; ++i) {
        target[i] += from[i];
      }
      from += indexed.inner;
    }
  }
}

void index_add_cpu(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                   const Scalar& alpha, Tensor& out) {
  const IndexedRows indexed(self, dim, index);
  const DType wide = accumulation_dtype(self.dtype());
  const Tensor totals = wide == self.dtype() ? out : Tensor::allocate({self.sym_sizes(), wide});
  copy_(totals, self);
  Tensor terms = contiguous(to(source, wide));
  if (!alpha.is(1)) {
    const Scalar factor = self.dtype() == DType::boolean ? Scalar(!alpha.is(0)) : alpha;
    terms = terms * (is_floating(wide) ? factor : factor.to<int64_t>());
  }
  if (wide == DType::float32) {
    add_rows(indexed, terms.borrowed_data<float>(), totals.borrowed_data<float>());
  } else if (wide == DType::float64) {
    add_rows(indexed, terms.borrowed_data<double>(), totals.borrowed_data<double>());
  } else {  // Unsigned, so that overflow wraps.
    add_rows(indexed, reinterpret_cast<uint64_t*>(terms.borrowed_raw_data()),
             reinterpret_cast<uint64_t*>(totals.borrowed_raw_data()));
  }
  if (!totals.is_same(out)) {
    copy_(out, totals);
  }
}

/// A call to `index_select` or `index_add` under vmap, in which an example of rank 0 is a vector.
class BatchedRows {
 public:
  explicit BatchedRows(const BatchCall& call)
      : call_(call),
        self_(example_spec(call, 0)),
        dim_(wrap_dim(call.args[1].as<int64_t>(), self_.dim())) {}

  /// The dimension to index in the tensors below.
  [[nodiscard]] int64_t dim() const { return call_.dim_of(2) ? dim_ : dim_ + 1; }

  /// The argument; with a batch of indices, the rows of all its examples follow each other.
  [[nodiscard]] Tensor operand(size_t argument) const {
    const Tensor batch = batch_first(call_, argument);
    const Tensor rows = self_.dim() == 0 ? unsqueeze(batch, 1) : batch;
    return call_.dim_of(2) ? flatten(movedim(rows, 0, dim_), dim_, dim_ + 1) : rows;
  }

  /// The index into `operand(0)`.
  [[nodiscard]] Tensor index() const {
    if (!call_.dim_of(2)) {
      return call_.args[2].as<Tensor>();
    }
    const Tensor given = batch_aligned(call_, 1, 2);
    const SymInt size = self_.dim() == 0 ? 1 : self_.shape[dim_];
    return flatten(checked_positions(given, size) +
                   example_starts(call_.batch_size, size, given.device()));
  }

  [[nodiscard]] BatchResult result(const Tensor& rows) const {
    const int64_t dim = call_.dim_of(2) ? dim_ : 0;
    Shape shape = example_result(call_).shape;
    shape.insert(shape.begin() + dim, call_.batch_size);
    return {{view(rows, shape)}, {dim}};
  }

 private:
  const BatchCall& call_;
  TensorSpec self_;
  int64_t dim_;
};

BatchResult index_select_batch(const BatchCall& call) {
  const BatchedRows rows(call);
  if (const auto& self = call.args[0].as<Tensor>(); !call.dim_of(0) && self.dim() > 0) {
    return rows.result(index_select(self, rows.dim(), flatten(batch_first(call, 2))));
  }
  return rows.result(index_select(rows.operand(0), rows.dim(), rows.index()));
}

BatchResult index_add_batch(const BatchCall& call) {
  const BatchedRows rows(call);
  return rows.result(index_add(rows.operand(0), rows.dim(), rows.index(), rows.operand(3),
                               call.args[4].as<Scalar>()));
}

}  // namespace

void define_indexing_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("_local_scalar_dense(Tensor self) -> Scalar")
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable)
      .shape(item_rule)
      .kernel(Key::cpu, item_cpu);
  lib.define("item(Tensor self) -> Scalar").composite([](const Tensor& self) {
    require_one_element(self.spec());
    return call<"aten::_local_scalar_dense", Scalar>(self);
  });

  lib.define("index_select(Tensor self, int dim, Tensor index) -> Tensor")
      .shape(index_select_spec)
      .kernel(Key::cpu, index_select_cpu)
      .vjp(per_argument(
          [](const Tensor& grad, const TensorSpec& self, int64_t dim, const Tensor& index) {
            return index_add(expanded_zeros(grad, self.shape), dim, index, grad);
          }))
      .tag(Tag::linear)
      .batch(index_select_batch);
  lib.define(
         "index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> "
         "Tensor")
      .shape(index_add_spec)
      .kernel(Key::cpu, index_add_cpu)
      .vjp(per_argument([](const Tensor& grad) { return grad; },
                        [](const Tensor&) { return Tensor(); },
                        [](const Tensor& grad, Unused, int64_t dim, const Tensor& index, Unused,
                           const Scalar& alpha) { return index_select(grad, dim, index) * alpha; }))
      .tag(Tag::linear)
      .batch(index_add_batch);
  define_assigning_form(lib, get_op("aten::index_add"));
}

Scalar item(const Tensor& self) { return call<"aten::item", Scalar>(self); }

Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index) {
  return call<"aten::index_select">(self, dim, index);
}

Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha) {
  return call<"aten::index_add">(self, dim, index, source, alpha);
}

}  // namespace strata
