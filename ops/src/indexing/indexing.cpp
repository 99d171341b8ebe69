#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/batching.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/views.h>

#include "builtin.h"
#include "families/derived.h"
#include "families/part_rules.h"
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

Scalar item_rule(ShapeContext& context, const TensorSpec& self) {
  require_some_element(self);
  if (is_complex(self.dtype)) {
    throw DataDependentError(
        "a complex number cannot stand for one that depends on data; keep it a tensor, or take "
        "item() of its real() and its imag()");
  }
  if (self.dtype == DType::boolean) {
    return context.new_number(Scalar::Kind::boolean);
  }
  return context.new_number(is_integer(self.dtype) ? Scalar::Kind::integer
                                                   : Scalar::Kind::floating);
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

struct SelectedRows {
  [[nodiscard]] Tensor read(const Tensor& whole) const {
    return strata::index(whole, indices(whole));
  }
  [[nodiscard]] Tensor add(const Tensor& whole, const Tensor& part) const {
    return index_add(whole, dim, index, part);
  }
  void put_(const Tensor& whole, const Tensor& part, bool accumulate) const {
    index_put_(whole, indices(whole), part, accumulate);
  }

  /// Advanced indexing touches only these rows, whatever the strides of `whole`.
  [[nodiscard]] std::vector<Tensor> indices(const Tensor& whole) const {
    std::vector<Tensor> all(static_cast<size_t>(wrap_dim(dim, whole.dim())));
    all.push_back(flatten(index));
    return all;
  }

  int64_t dim;
  Tensor index;
};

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

void require_some_element(const TensorSpec& self) {
  if (!expect(self.numel() > 0)) {
    throw ShapeError("argument 'self' has shape {}, so it has no element to give", self.shape);
  }
}

void define_indexing_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("_local_scalar_dense(Tensor self) -> Scalar")
      .tag(Tag::data_dependent)
      .tag(Tag::non_differentiable)
      .shape(item_rule);
  lib.define("item(Tensor self) -> Scalar")
      .tag(Tag::data_dependent)
      .composite([](const Tensor& self) {
        require_one_element(self.spec());
        return call<"aten::_local_scalar_dense", Scalar>(self);
      });

  lib.define("index_select(Tensor self, int dim, Tensor index) -> Tensor")
      .shape(index_select_spec)
      .vjp(gather_vjp<SelectedRows, int64_t, Tensor>)
      .tag(Tag::linear)
      .batch(index_select_batch);
  lib.define(
         "index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> "
         "Tensor")
      .shape(index_add_spec)
      .vjp(per_argument(
          [](const Tensor& grad) { return grad; }, [](const Tensor&) { return Tensor(); },
          [](const Tensor& grad, Unused, int64_t dim, const Tensor& index, Unused,
             const Scalar& alpha) { return index_select(grad, dim, index) * conj(alpha); }))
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
