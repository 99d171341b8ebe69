// The methods of `Tensor` that compute. Each calls the free function of its name.
#include <strata/kernels/activations.h>
#include <strata/kernels/advanced_indexing.h>
#include <strata/kernels/comparison.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/cumulative.h>
#include <strata/kernels/factories.h>
#include <strata/kernels/indexing.h>
#include <strata/kernels/joining.h>
#include <strata/kernels/matmul.h>
#include <strata/kernels/norms.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/random.h>
#include <strata/kernels/rearranging.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/softmax.h>
#include <strata/kernels/sorting.h>
#include <strata/kernels/views.h>

namespace strata {

Tensor Tensor::add(const Tensor& other, const Scalar& alpha) const {
  return strata::add(*this, other, alpha);
}
Tensor Tensor::add(const Scalar& other, const Scalar& alpha) const {
  return strata::add(*this, other, alpha);
}
Tensor Tensor::sub(const Tensor& other, const Scalar& alpha) const {
  return strata::sub(*this, other, alpha);
}
Tensor Tensor::sub(const Scalar& other, const Scalar& alpha) const {
  return strata::sub(*this, other, alpha);
}
Tensor Tensor::mul(const Tensor& other) const { return strata::mul(*this, other); }
Tensor Tensor::mul(const Scalar& other) const { return strata::mul(*this, other); }
Tensor Tensor::div(const Tensor& other) const { return strata::div(*this, other); }
Tensor Tensor::div(const Scalar& other) const { return strata::div(*this, other); }
Tensor Tensor::div(const Tensor& other, const std::optional<std::string>& rounding_mode) const {
  return strata::div(*this, other, rounding_mode);
}
Tensor Tensor::div(const Scalar& other, const std::optional<std::string>& rounding_mode) const {
  return strata::div(*this, other, rounding_mode);
}
Tensor Tensor::remainder(const Tensor& other) const { return strata::remainder(*this, other); }
Tensor Tensor::remainder(const Scalar& other) const { return strata::remainder(*this, other); }
Tensor Tensor::pow(const Tensor& exponent) const { return strata::pow(*this, exponent); }
Tensor Tensor::pow(const Scalar& exponent) const { return strata::pow(*this, exponent); }
Tensor Tensor::neg() const { return strata::neg(*this); }
Tensor Tensor::abs() const { return strata::abs(*this); }
Tensor Tensor::sign() const { return strata::sign(*this); }
Tensor Tensor::square() const { return strata::square(*this); }
Tensor Tensor::reciprocal() const { return strata::reciprocal(*this); }
Tensor Tensor::sqrt() const { return strata::sqrt(*this); }
Tensor Tensor::rsqrt() const { return strata::rsqrt(*this); }
Tensor Tensor::exp() const { return strata::exp(*this); }
Tensor Tensor::expm1() const { return strata::expm1(*this); }
Tensor Tensor::log() const { return strata::log(*this); }
Tensor Tensor::log2() const { return strata::log2(*this); }
Tensor Tensor::log10() const { return strata::log10(*this); }
Tensor Tensor::log1p() const { return strata::log1p(*this); }
Tensor Tensor::sin() const { return strata::sin(*this); }
Tensor Tensor::cos() const { return strata::cos(*this); }
Tensor Tensor::tan() const { return strata::tan(*this); }
Tensor Tensor::tanh() const { return strata::tanh(*this); }
Tensor Tensor::sigmoid() const { return strata::sigmoid(*this); }
Tensor Tensor::erf() const { return strata::erf(*this); }
Tensor Tensor::relu() const { return strata::relu(*this); }
Tensor Tensor::ceil() const { return strata::ceil(*this); }
Tensor Tensor::floor() const { return strata::floor(*this); }
Tensor Tensor::round() const { return strata::round(*this); }
Tensor Tensor::round(int64_t decimals) const { return strata::round(*this, decimals); }
Tensor Tensor::trunc() const { return strata::trunc(*this); }
Tensor Tensor::maximum(const Tensor& other) const { return strata::maximum(*this, other); }
Tensor Tensor::minimum(const Tensor& other) const { return strata::minimum(*this, other); }
Tensor Tensor::clamp(const std::optional<Scalar>& min, const std::optional<Scalar>& max) const {
  return strata::clamp(*this, min, max);
}
Tensor Tensor::clamp(const Tensor& min, const Tensor& max) const {
  return strata::clamp(*this, min, max);
}
Tensor Tensor::clamp_min(const Tensor& min) const { return strata::clamp_min(*this, min); }
Tensor Tensor::clamp_min(const Scalar& min) const { return strata::clamp_min(*this, min); }
Tensor Tensor::clamp_max(const Tensor& max) const { return strata::clamp_max(*this, max); }
Tensor Tensor::clamp_max(const Scalar& max) const { return strata::clamp_max(*this, max); }
Tensor Tensor::lerp(const Tensor& end, const Tensor& weight) const {
  return strata::lerp(*this, end, weight);
}
Tensor Tensor::lerp(const Tensor& end, const Scalar& weight) const {
  return strata::lerp(*this, end, weight);
}
Tensor Tensor::nan_to_num(std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) const {
  return strata::nan_to_num(*this, nan, posinf, neginf);
}
Tensor Tensor::masked_fill(const Tensor& mask, const Scalar& value) const {
  return strata::masked_fill(*this, mask, value);
}
Tensor Tensor::masked_fill(const Tensor& mask, const Tensor& value) const {
  return strata::masked_fill(*this, mask, value);
}

Tensor Tensor::eq(const Tensor& other) const { return strata::eq(*this, other); }
Tensor Tensor::eq(const Scalar& other) const { return strata::eq(*this, other); }
Tensor Tensor::ne(const Tensor& other) const { return strata::ne(*this, other); }
Tensor Tensor::ne(const Scalar& other) const { return strata::ne(*this, other); }
Tensor Tensor::lt(const Tensor& other) const { return strata::lt(*this, other); }
Tensor Tensor::lt(const Scalar& other) const { return strata::lt(*this, other); }
Tensor Tensor::le(const Tensor& other) const { return strata::le(*this, other); }
Tensor Tensor::le(const Scalar& other) const { return strata::le(*this, other); }
Tensor Tensor::gt(const Tensor& other) const { return strata::gt(*this, other); }
Tensor Tensor::gt(const Scalar& other) const { return strata::gt(*this, other); }
Tensor Tensor::ge(const Tensor& other) const { return strata::ge(*this, other); }
Tensor Tensor::ge(const Scalar& other) const { return strata::ge(*this, other); }
Tensor Tensor::isnan() const { return strata::isnan(*this); }
Tensor Tensor::isinf() const { return strata::isinf(*this); }
Tensor Tensor::isfinite() const { return strata::isfinite(*this); }
Tensor Tensor::isclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return strata::isclose(*this, other, rtol, atol, equal_nan);
}
bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return strata::allclose(*this, other, rtol, atol, equal_nan);
}
bool Tensor::equal(const Tensor& other) const { return strata::equal(*this, other); }
Tensor Tensor::logical_not() const { return strata::logical_not(*this); }
Tensor Tensor::logical_and(const Tensor& other) const { return strata::logical_and(*this, other); }
Tensor Tensor::logical_or(const Tensor& other) const { return strata::logical_or(*this, other); }

Tensor Tensor::prod(std::optional<DType> dtype) const { return strata::prod(*this, dtype); }
Tensor Tensor::prod(int64_t dim, bool keepdim, std::optional<DType> dtype) const {
  return strata::prod(*this, dim, keepdim, dtype);
}
Tensor Tensor::var(const DimList& dim, const Scalar& correction, bool keepdim) const {
  return strata::var(*this, dim, correction, keepdim);
}
Tensor Tensor::std(const DimList& dim, const Scalar& correction, bool keepdim) const {
  return strata::std(*this, dim, correction, keepdim);
}
Tensor Tensor::norm(const Scalar& p, const DimList& dim, bool keepdim,
                    std::optional<DType> dtype) const {
  return strata::norm(*this, p, dim, keepdim, dtype);
}
Tensor Tensor::logsumexp(const DimList& dim, bool keepdim) const {
  return strata::logsumexp(*this, dim, keepdim);
}
Tensor Tensor::max(const Tensor& other) const { return strata::max(*this, other); }
Tensor Tensor::max() const { return strata::max(*this); }
std::tuple<Tensor, Tensor> Tensor::max(int64_t dim, bool keepdim) const {
  return strata::max(*this, dim, keepdim);
}
Tensor Tensor::min(const Tensor& other) const { return strata::min(*this, other); }
Tensor Tensor::min() const { return strata::min(*this); }
std::tuple<Tensor, Tensor> Tensor::min(int64_t dim, bool keepdim) const {
  return strata::min(*this, dim, keepdim);
}
Tensor Tensor::amax(const DimList& dim, bool keepdim) const {
  return strata::amax(*this, dim, keepdim);
}
Tensor Tensor::amin(const DimList& dim, bool keepdim) const {
  return strata::amin(*this, dim, keepdim);
}
Tensor Tensor::argmin(std::optional<int64_t> dim, bool keepdim) const {
  return strata::argmin(*this, dim, keepdim);
}
Tensor Tensor::all(const DimList& dim, bool keepdim) const {
  return strata::all(*this, dim, keepdim);
}
Tensor Tensor::any(const DimList& dim, bool keepdim) const {
  return strata::any(*this, dim, keepdim);
}
Tensor Tensor::cumsum(int64_t dim, std::optional<DType> dtype) const {
  return strata::cumsum(*this, dim, dtype);
}
Tensor Tensor::cumprod(int64_t dim, std::optional<DType> dtype) const {
  return strata::cumprod(*this, dim, dtype);
}
Tensor Tensor::softmax(int64_t dim, std::optional<DType> dtype) const {
  return strata::softmax(*this, dim, dtype);
}
Tensor Tensor::log_softmax(int64_t dim, std::optional<DType> dtype) const {
  return strata::log_softmax(*this, dim, dtype);
}
std::tuple<Tensor, Tensor> Tensor::sort(int64_t dim, bool descending) const {
  return strata::sort(*this, dim, descending);
}
Tensor Tensor::argsort(int64_t dim, bool descending) const {
  return strata::argsort(*this, dim, descending);
}
std::tuple<Tensor, Tensor> Tensor::topk(SymInt k, int64_t dim, bool largest) const {
  return strata::topk(*this, k, dim, largest);
}

Tensor Tensor::matmul(const Tensor& other) const { return strata::matmul(*this, other); }
Tensor Tensor::mm(const Tensor& mat2) const { return strata::mm(*this, mat2); }
Tensor Tensor::bmm(const Tensor& mat2) const { return strata::bmm(*this, mat2); }
Tensor Tensor::dot(const Tensor& tensor) const { return strata::dot(*this, tensor); }
Tensor Tensor::outer(const Tensor& vec2) const { return strata::outer(*this, vec2); }

Tensor Tensor::view_as(const Tensor& other) const { return strata::view_as(*this, other); }
Tensor Tensor::reshape_as(const Tensor& other) const { return strata::reshape_as(*this, other); }
Tensor Tensor::expand_as(const Tensor& other) const { return strata::expand_as(*this, other); }
Tensor Tensor::unflatten(int64_t dim, const Shape& sizes) const {
  return strata::unflatten(*this, dim, sizes);
}
Tensor Tensor::movedim(int64_t source, int64_t destination) const {
  return strata::movedim(*this, source, destination);
}
Tensor Tensor::movedim(const Dims& source, const Dims& destination) const {
  return strata::movedim(*this, source, destination);
}
Tensor Tensor::mT() const { return strata::mT(*this); }
Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  return strata::diagonal(*this, offset, dim1, dim2);
}
Tensor Tensor::unfold(int64_t dimension, int64_t size, int64_t step) const {
  return strata::unfold(*this, dimension, size, step);
}
std::vector<Tensor> Tensor::chunk(int64_t chunks, int64_t dim) const {
  return strata::chunk(*this, chunks, dim);
}
std::vector<Tensor> Tensor::unbind(int64_t dim) const { return strata::unbind(*this, dim); }
Tensor Tensor::repeat(const Shape& repeats) const { return strata::repeat(*this, repeats); }
Tensor Tensor::repeat_interleave(SymInt repeats, std::optional<int64_t> dim,
                                 std::optional<SymInt> output_size) const {
  return strata::repeat_interleave(*this, repeats, dim, output_size);
}
Tensor Tensor::repeat_interleave(const Tensor& repeats, std::optional<int64_t> dim,
                                 std::optional<SymInt> output_size) const {
  return strata::repeat_interleave(*this, repeats, dim, output_size);
}
Tensor Tensor::flip(const Dims& dims) const { return strata::flip(*this, dims); }
Tensor Tensor::roll(const Shape& shifts, const Dims& dims) const {
  return strata::roll(*this, shifts, dims);
}
Tensor Tensor::tril(SymInt diagonal) const { return strata::tril(*this, diagonal); }
Tensor Tensor::triu(SymInt diagonal) const { return strata::triu(*this, diagonal); }
Tensor Tensor::gather(int64_t dim, const Tensor& index) const {
  return strata::gather(*this, dim, index);
}
Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return strata::index_select(*this, dim, index);
}
Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Tensor& src) const {
  return strata::scatter(*this, dim, index, src);
}
Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Scalar& value) const {
  return strata::scatter(*this, dim, index, value);
}
Tensor Tensor::scatter_add(int64_t dim, const Tensor& index, const Tensor& src) const {
  return strata::scatter_add(*this, dim, index, src);
}
Tensor Tensor::masked_select(const Tensor& mask) const {
  return strata::masked_select(*this, mask);
}
Tensor Tensor::nonzero() const { return strata::nonzero(*this); }

Tensor Tensor::type_as(const Tensor& other) const { return strata::type_as(*this, other); }
Tensor Tensor::new_empty(const Shape& size, const TensorOptions& options) const {
  return strata::new_empty(*this, size, options);
}
Tensor Tensor::new_zeros(const Shape& size, const TensorOptions& options) const {
  return strata::new_zeros(*this, size, options);
}
Tensor Tensor::new_ones(const Shape& size, const TensorOptions& options) const {
  return strata::new_ones(*this, size, options);
}
Tensor Tensor::new_full(const Shape& size, const Scalar& fill_value,
                        const TensorOptions& options) const {
  return strata::new_full(*this, size, fill_value, options);
}

Tensor Tensor::pow_(const Tensor& exponent) const { return strata::pow_(*this, exponent); }
Tensor Tensor::pow_(const Scalar& exponent) const { return strata::pow_(*this, exponent); }
Tensor Tensor::neg_() const { return strata::neg_(*this); }
Tensor Tensor::abs_() const { return strata::abs_(*this); }
Tensor Tensor::sqrt_() const { return strata::sqrt_(*this); }
Tensor Tensor::exp_() const { return strata::exp_(*this); }
Tensor Tensor::log_() const { return strata::log_(*this); }
Tensor Tensor::tanh_() const { return strata::tanh_(*this); }
Tensor Tensor::sigmoid_() const { return strata::sigmoid_(*this); }
Tensor Tensor::relu_() const { return strata::relu_(*this); }
Tensor Tensor::clamp_(const std::optional<Scalar>& min, const std::optional<Scalar>& max) const {
  return strata::clamp_(*this, min, max);
}
Tensor Tensor::clamp_(const Tensor& min, const Tensor& max) const {
  return strata::clamp_(*this, min, max);
}
Tensor Tensor::clamp_min_(const Tensor& min) const { return strata::clamp_min_(*this, min); }
Tensor Tensor::clamp_min_(const Scalar& min) const { return strata::clamp_min_(*this, min); }
Tensor Tensor::clamp_max_(const Tensor& max) const { return strata::clamp_max_(*this, max); }
Tensor Tensor::clamp_max_(const Scalar& max) const { return strata::clamp_max_(*this, max); }
Tensor Tensor::lerp_(const Tensor& end, const Tensor& weight) const {
  return strata::lerp_(*this, end, weight);
}
Tensor Tensor::lerp_(const Tensor& end, const Scalar& weight) const {
  return strata::lerp_(*this, end, weight);
}
Tensor Tensor::addcmul_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value) const {
  return strata::addcmul_(*this, tensor1, tensor2, value);
}
Tensor Tensor::addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value) const {
  return strata::addcdiv_(*this, tensor1, tensor2, value);
}
Tensor Tensor::masked_fill_(const Tensor& mask, const Scalar& value) const {
  return strata::masked_fill_(*this, mask, value);
}
Tensor Tensor::masked_fill_(const Tensor& mask, const Tensor& value) const {
  return strata::masked_fill_(*this, mask, value);
}
Tensor Tensor::scatter_(int64_t dim, const Tensor& index, const Tensor& src) const {
  return strata::scatter_(*this, dim, index, src);
}
Tensor Tensor::scatter_(int64_t dim, const Tensor& index, const Scalar& value) const {
  return strata::scatter_(*this, dim, index, value);
}
Tensor Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const {
  return strata::scatter_add_(*this, dim, index, src);
}
Tensor Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                          const Scalar& alpha) const {
  return strata::index_add_(*this, dim, index, source, alpha);
}
Tensor Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const {
  return strata::index_copy_(*this, dim, index, source);
}
Tensor Tensor::squeeze_() const { return strata::squeeze_(*this); }
Tensor Tensor::squeeze_(int64_t dim) const { return strata::squeeze_(*this, dim); }
Tensor Tensor::unsqueeze_(int64_t dim) const { return strata::unsqueeze_(*this, dim); }
Tensor Tensor::uniform_(double from, double to) const { return strata::uniform_(*this, from, to); }
Tensor Tensor::uniform_(double from, double to, const Generator& generator) const {
  return strata::uniform_(*this, from, to, generator);
}
Tensor Tensor::normal_(double mean, double std) const { return strata::normal_(*this, mean, std); }
Tensor Tensor::normal_(double mean, double std, const Generator& generator) const {
  return strata::normal_(*this, mean, std, generator);
}
Tensor Tensor::bernoulli_(double p) const { return strata::bernoulli_(*this, p); }
Tensor Tensor::bernoulli_(double p, const Generator& generator) const {
  return strata::bernoulli_(*this, p, generator);
}
Tensor Tensor::bernoulli_(const Tensor& p) const { return strata::bernoulli_(*this, p); }
Tensor Tensor::bernoulli_(const Tensor& p, const Generator& generator) const {
  return strata::bernoulli_(*this, p, generator);
}

Tensor Tensor::cpu() const { return strata::to(*this, Device()); }
Tensor Tensor::to(const TensorOptions& options) const { return strata::to(*this, options); }
Tensor Tensor::to(Device device, DType dtype) const { return strata::to(*this, device, dtype); }

}  // namespace strata
