#include <strata/kernels/copy.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

// The methods that core's `Tensor` declares and cannot define.
namespace strata {

Scalar Tensor::item() const { return strata::item(*this); }

Tensor Tensor::operator[](SymInt index) const { return strata::select(*this, 0, index); }
Tensor Tensor::view(const Shape& size) const { return strata::view(*this, size); }
Tensor Tensor::reshape(const Shape& shape) const { return strata::reshape(*this, shape); }
Tensor Tensor::flatten(int64_t start_dim, int64_t end_dim) const {
  return strata::flatten(*this, start_dim, end_dim);
}
Tensor Tensor::expand(const Shape& size) const { return strata::expand(*this, size); }
Tensor Tensor::permute(const Dims& dims) const { return strata::permute(*this, dims); }
Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  return strata::transpose(*this, dim0, dim1);
}
Tensor Tensor::t() const { return strata::t(*this); }
Tensor Tensor::squeeze() const { return strata::squeeze(*this); }
Tensor Tensor::squeeze(int64_t dim) const { return strata::squeeze(*this, dim); }
Tensor Tensor::unsqueeze(int64_t dim) const { return strata::unsqueeze(*this, dim); }
Tensor Tensor::select(int64_t dim, SymInt index) const { return strata::select(*this, dim, index); }
Tensor Tensor::slice(int64_t dim, std::optional<SymInt> start, std::optional<SymInt> end,
                     SymInt step) const {
  return strata::slice(*this, dim, start, end, step);
}
Tensor Tensor::narrow(int64_t dim, SymInt start, SymInt length) const {
  return strata::narrow(*this, dim, start, length);
}
std::vector<Tensor> Tensor::split(std::initializer_list<SymInt> sizes, int64_t dim) const {
  return strata::split(*this, sizes, dim);
}
std::vector<Tensor> Tensor::split(SymInt split_size, int64_t dim) const {
  return strata::split(*this, split_size, dim);
}
Tensor Tensor::detach() const { return strata::detach(*this); }

Tensor Tensor::clone(MemoryFormat format) const { return strata::clone(*this, format); }
Tensor Tensor::contiguous(MemoryFormat format) const { return strata::contiguous(*this, format); }
Tensor Tensor::to(DType dtype) const { return strata::to(*this, dtype); }
Tensor Tensor::to(Device device) const { return strata::to(*this, device); }

Tensor Tensor::sum() const { return strata::sum(*this); }
Tensor Tensor::sum(const DimList& dim, bool keepdim) const {
  return strata::sum(*this, dim, keepdim);
}
Tensor Tensor::mean() const { return strata::mean(*this); }
Tensor Tensor::mean(const DimList& dim, bool keepdim) const {
  return strata::mean(*this, dim, keepdim);
}
Tensor Tensor::argmax(std::optional<int64_t> dim, bool keepdim) const {
  return strata::argmax(*this, dim, keepdim);
}

Tensor Tensor::add_(const Tensor& other, const Scalar& alpha) const {
  return strata::add_(*this, other, alpha);
}
Tensor Tensor::add_(const Scalar& other) const { return strata::add_(*this, other); }
Tensor Tensor::sub_(const Tensor& other, const Scalar& alpha) const {
  return strata::sub_(*this, other, alpha);
}
Tensor Tensor::sub_(const Scalar& other) const { return strata::sub_(*this, other); }
Tensor Tensor::mul_(const Tensor& other) const { return strata::mul_(*this, other); }
Tensor Tensor::mul_(const Scalar& other) const { return strata::mul_(*this, other); }
Tensor Tensor::div_(const Tensor& other) const { return strata::div_(*this, other); }
Tensor Tensor::div_(const Scalar& other) const { return strata::div_(*this, other); }
Tensor Tensor::copy_(const Tensor& src) const { return strata::copy_(*this, src); }
Tensor Tensor::fill_(const Scalar& value) const { return strata::fill_(*this, value); }
Tensor Tensor::zero_() const { return strata::zero_(*this); }

}  // namespace strata
