#pragma once

#include <strata/core/accessor.h>
#include <strata/core/detail/tensor_impl.h>
#include <strata/core/detail/thread_state.h>
#include <strata/core/dim_list.h>
#include <strata/core/scalar.h>
#include <strata/core/tensor_options.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

class Generator;
class HookHandle;
class Subscript;

namespace detail {
class StoreJournal;
class TensorSlot;
}  // namespace detail

struct BackwardOptions {
  /// Keeps saved tensors, so that the graph can be walked again. Follows `create_graph` if unset.
  std::optional<bool> retain_graph = std::nullopt;
  /// Records the backward pass itself, so that the gradients can be differentiated.
  bool create_graph = false;
};

/// A shared handle to a strided block of elements. Copies name the same tensor, and `const` binds
/// the handle rather than the elements, as with a pointer.
///
/// A default-constructed tensor is *undefined*: it stands for an absent optional argument or
/// gradient, and asking it anything but `defined()` throws ValueError.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : impl_(other.resolved().impl_) {}
  Tensor(Tensor&& other) noexcept : impl_(std::move(other.handle())) {}
  ~Tensor() {
    if (is_marked()) [[unlikely]] {
      drop_mark(impl_.leak());
    }
  }

  // Not for a temporary, since `x[0] = y` would then compile, and write nothing. Use `copy_`.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): a Ref is assigned by copy and swap.
  Tensor& operator=(const Tensor& other) & noexcept {
    assign(other.resolved().impl_);
    return *this;
  }
  Tensor& operator=(Tensor&& other) & noexcept {
    assign(std::move(other.handle()), true);
    return *this;
  }

  // These make a tensor without the dispatcher, so no mode sees them. They are for kernels and
  // backends; programs call the factories. Each throws ShapeError for a spec that cannot exist.

  /// A tensor over `storage`, carrying its device's key and `extra_keys`.
  Tensor(TensorSpec spec, Storage storage, KeySet extra_keys = {});

  /// A tensor over new, uninitialised memory.
  [[nodiscard]] static Tensor allocate(const TensorSpec& spec, Device device = {});

  /// `allocate(model.spec())` for a contiguous CPU tensor, skipping the checks that it has passed.
  [[nodiscard]] static Tensor allocate_like(const Tensor& model);

  /// A number for a Tensor argument: it has rank 0 and promotes as a number does.
  [[nodiscard]] static Tensor from_number(const Scalar& value);

  /// A new tensor of the same kind as this one, over the same storage.
  [[nodiscard]] Tensor make_view(const TensorSpec& spec) const;

  /// Another handle on the same elements that has no autograd history, and whose geometry later
  /// changes to this one leave alone.
  [[nodiscard]] Tensor shallow_copy() const;

  /// Changes this very tensor's geometry and storage, as `transpose_` and `resize_` do.
  void rebind(TensorSpec spec, Storage storage) const;

  // Metadata. A negative `dim` counts from the end. The plain forms guard symbolic sizes; rules use
  // the `sym_` forms and `spec()`, which do not.

  [[nodiscard]] bool defined() const { return is_plain() || impl_or_null() != nullptr; }
  [[nodiscard]] const TensorSpec& spec() const { return impl().spec; }
  [[nodiscard]] DType dtype() const { return spec().dtype; }
  [[nodiscard]] Device device() const { return storage().device(); }
  /// The dtype and the device, for a factory: `zeros({2, 3}, x.options())`.
  [[nodiscard]] TensorOptions options() const { return {dtype(), device()}; }
  [[nodiscard]] KeySet keys() const { return impl().all_keys(); }
  [[nodiscard]] const Storage& storage() const { return impl().storage; }
  [[nodiscard]] int64_t dim() const { return spec().dim(); }

  [[nodiscard]] const Shape& sym_sizes() const { return spec().shape; }
  [[nodiscard]] const Shape& sym_strides() const { return spec().strides; }
  [[nodiscard]] SymInt sym_size(int64_t dim) const { return sym_sizes()[existing_dim(dim)]; }
  [[nodiscard]] SymInt sym_stride(int64_t dim) const { return sym_strides()[existing_dim(dim)]; }
  [[nodiscard]] SymInt sym_numel() const { return impl().numel; }
  [[nodiscard]] SymInt sym_storage_offset() const { return spec().offset; }

  [[nodiscard]] Dims sizes() const { return guard(sym_sizes()); }
  [[nodiscard]] Dims strides() const { return guard(sym_strides()); }
  [[nodiscard]] int64_t size(int64_t dim) const { return sym_size(dim).guard(); }
  [[nodiscard]] int64_t stride(int64_t dim) const { return sym_stride(dim).guard(); }
  [[nodiscard]] int64_t numel() const { return sym_numel().guard(); }
  [[nodiscard]] int64_t storage_offset() const { return sym_storage_offset().guard(); }

  [[nodiscard]] bool is_contiguous(MemoryFormat format = MemoryFormat::contiguous) const {
    const bool cached = format == MemoryFormat::contiguous && !impl().is_symbolic;
    return cached ? impl().is_contiguous : spec().is_contiguous(format);
  }

  /// Whether both handles name the same tensor.
  [[nodiscard]] bool is_same(const Tensor& other) const {
    return impl_or_null() == other.impl_or_null();
  }
  [[nodiscard]] bool shares_storage(const Tensor& other) const {
    return defined() && other.defined() && storage() == other.storage();
  }

  // Elements. These bypass the dispatcher. They throw TypeError if `T` is not the tensor's dtype,
  // and DataAccessError if the tensor has no data. A pointer that can write leaves the storage
  // exposed (see `Storage::is_exposed`), so ask for a const `T` if you only read.

  [[nodiscard]] bool has_data() const { return storage().has_data(); }

  /// The address of the first element.
  [[nodiscard]] std::byte* raw_data() const { return hand_out(borrowed_raw_data()); }

  /// The address of the first element. Mind the strides.
  template <Element T>
  [[nodiscard]] T* data() const {
    return hand_out(borrowed_data<T>());
  }

  /// The elements in row-major order. Throws ShapeError unless the tensor is contiguous.
  template <Element T>
  [[nodiscard]] std::span<T> span() const {
    const std::span<T> elements = borrowed_span<T>();
    return {hand_out(elements.data()), elements.size()};
  }

  /// Throws ShapeError unless the rank is `N`.
  template <Element T, size_t N>
  [[nodiscard]] Accessor<T, N> accessor() const {
    T* const first = data<T>();
    require_rank(N);
    std::array<int64_t, N> sizes{};
    std::array<int64_t, N> strides{};
    for (size_t d = 0; d != N; ++d) {
      sizes[d] = sym_sizes()[d].word();
      strides[d] = sym_strides()[d].word();
    }
    return {first, sizes, strides};
  }

  /// A copy of the elements in row-major order, from any dtype and any device. Throws TypeError
  /// rather than drop imaginary parts.
  template <Element T>
  [[nodiscard]] std::vector<T> to_vector() const;

  // The operators that people chain. Each calls the free function of its name, in
  // <strata/kernels/>.

  /// The only element of a tensor of any rank.
  [[nodiscard]] Scalar item() const;
  template <Element T>
  [[nodiscard]] T item() const {
    return item().to<T>();
  }

  [[nodiscard]] Tensor operator[](SymInt index) const;
  /// See <strata/kernels/subscript.h>.
  [[nodiscard]] Tensor operator[](std::initializer_list<Subscript> subscripts) const;
  [[nodiscard]] Tensor view(const Shape& size) const;
  /// A template, so that `view({})` keeps naming a shape.
  [[nodiscard]] Tensor view(std::same_as<DType> auto dtype) const { return view_as_dtype(dtype); }
  [[nodiscard]] Tensor reshape(const Shape& shape) const;
  [[nodiscard]] Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  [[nodiscard]] Tensor expand(const Shape& size) const;
  [[nodiscard]] Tensor permute(const Dims& dims) const;
  [[nodiscard]] Tensor transpose(int64_t dim0, int64_t dim1) const;
  [[nodiscard]] Tensor t() const;
  [[nodiscard]] Tensor squeeze() const;
  [[nodiscard]] Tensor squeeze(int64_t dim) const;
  [[nodiscard]] Tensor unsqueeze(int64_t dim) const;
  [[nodiscard]] Tensor select(int64_t dim, SymInt index) const;
  [[nodiscard]] Tensor slice(int64_t dim, std::optional<SymInt> start,
                             std::optional<SymInt> end = std::nullopt, SymInt step = 1) const;
  [[nodiscard]] Tensor narrow(int64_t dim, SymInt start, SymInt length) const;
  [[nodiscard]] std::vector<Tensor> split(SymInt split_size, int64_t dim = 0) const;
  [[nodiscard]] std::vector<Tensor> split(std::initializer_list<SymInt> sizes,
                                          int64_t dim = 0) const;
  [[nodiscard]] Tensor detach() const;

  [[nodiscard]] Tensor clone(MemoryFormat format = MemoryFormat::preserve) const;
  [[nodiscard]] Tensor contiguous(MemoryFormat format = MemoryFormat::contiguous) const;
  [[nodiscard]] Tensor cpu() const;
  [[nodiscard]] Tensor to(const TensorOptions& options) const;
  [[nodiscard]] Tensor to(Device device, DType dtype) const;
  [[nodiscard]] Tensor to(DType dtype) const;
  [[nodiscard]] Tensor to(Device device) const;
  [[nodiscard]] Tensor to(Device device, bool non_blocking) const;
  [[nodiscard]] Tensor pin_memory() const;
  [[nodiscard]] bool is_pinned() const;

  [[nodiscard]] Tensor sum() const;
  [[nodiscard]] Tensor sum(const DimList& dim, bool keepdim = false) const;
  [[nodiscard]] Tensor mean() const;
  [[nodiscard]] Tensor mean(const DimList& dim, bool keepdim = false) const;
  [[nodiscard]] Tensor argmax(std::optional<int64_t> dim = std::nullopt,
                              bool keepdim = false) const;

  // Pointwise math
  [[nodiscard]] Tensor add(const Tensor& other, const Scalar& alpha = 1) const;
  [[nodiscard]] Tensor add(const Scalar& other, const Scalar& alpha = 1) const;
  [[nodiscard]] Tensor sub(const Tensor& other, const Scalar& alpha = 1) const;
  [[nodiscard]] Tensor sub(const Scalar& other, const Scalar& alpha = 1) const;
  [[nodiscard]] Tensor mul(const Tensor& other) const;
  [[nodiscard]] Tensor mul(const Scalar& other) const;
  [[nodiscard]] Tensor div(const Tensor& other) const;
  [[nodiscard]] Tensor div(const Scalar& other) const;
  [[nodiscard]] Tensor div(const Tensor& other,
                           const std::optional<std::string>& rounding_mode) const;
  [[nodiscard]] Tensor div(const Scalar& other,
                           const std::optional<std::string>& rounding_mode) const;
  [[nodiscard]] Tensor remainder(const Tensor& other) const;
  [[nodiscard]] Tensor remainder(const Scalar& other) const;
  [[nodiscard]] Tensor pow(const Tensor& exponent) const;
  [[nodiscard]] Tensor pow(const Scalar& exponent) const;
  [[nodiscard]] Tensor neg() const;
  [[nodiscard]] Tensor abs() const;
  [[nodiscard]] Tensor sign() const;
  [[nodiscard]] Tensor square() const;
  [[nodiscard]] Tensor reciprocal() const;
  [[nodiscard]] Tensor sqrt() const;
  [[nodiscard]] Tensor rsqrt() const;
  [[nodiscard]] Tensor exp() const;
  [[nodiscard]] Tensor expm1() const;
  [[nodiscard]] Tensor log() const;
  [[nodiscard]] Tensor log2() const;
  [[nodiscard]] Tensor log10() const;
  [[nodiscard]] Tensor log1p() const;
  [[nodiscard]] Tensor sin() const;
  [[nodiscard]] Tensor cos() const;
  [[nodiscard]] Tensor tan() const;
  [[nodiscard]] Tensor tanh() const;
  [[nodiscard]] Tensor sigmoid() const;
  [[nodiscard]] Tensor erf() const;
  [[nodiscard]] Tensor relu() const;
  [[nodiscard]] Tensor ceil() const;
  [[nodiscard]] Tensor floor() const;
  [[nodiscard]] Tensor round() const;
  [[nodiscard]] Tensor round(int64_t decimals) const;
  [[nodiscard]] Tensor trunc() const;
  [[nodiscard]] Tensor maximum(const Tensor& other) const;
  [[nodiscard]] Tensor minimum(const Tensor& other) const;
  [[nodiscard]] Tensor clamp(const std::optional<Scalar>& min,
                             const std::optional<Scalar>& max = std::nullopt) const;
  [[nodiscard]] Tensor clamp(const Tensor& min, const Tensor& max = {}) const;
  [[nodiscard]] Tensor clamp_min(const Tensor& min) const;
  [[nodiscard]] Tensor clamp_min(const Scalar& min) const;
  [[nodiscard]] Tensor clamp_max(const Tensor& max) const;
  [[nodiscard]] Tensor clamp_max(const Scalar& max) const;
  [[nodiscard]] Tensor lerp(const Tensor& end, const Tensor& weight) const;
  [[nodiscard]] Tensor lerp(const Tensor& end, const Scalar& weight) const;
  [[nodiscard]] Tensor nan_to_num(std::optional<double> nan = std::nullopt,
                                  std::optional<double> posinf = std::nullopt,
                                  std::optional<double> neginf = std::nullopt) const;
  [[nodiscard]] Tensor masked_fill(const Tensor& mask, const Scalar& value) const;
  [[nodiscard]] Tensor masked_fill(const Tensor& mask, const Tensor& value) const;

  // Complex numbers
  [[nodiscard]] Tensor real() const;
  [[nodiscard]] Tensor imag() const;
  [[nodiscard]] Tensor conj() const;
  [[nodiscard]] Tensor angle() const;
  [[nodiscard]] Tensor mH() const;  // NOLINT(readability-identifier-naming)

  // Comparisons and logic
  [[nodiscard]] Tensor eq(const Tensor& other) const;
  [[nodiscard]] Tensor eq(const Scalar& other) const;
  [[nodiscard]] Tensor ne(const Tensor& other) const;
  [[nodiscard]] Tensor ne(const Scalar& other) const;
  [[nodiscard]] Tensor lt(const Tensor& other) const;
  [[nodiscard]] Tensor lt(const Scalar& other) const;
  [[nodiscard]] Tensor le(const Tensor& other) const;
  [[nodiscard]] Tensor le(const Scalar& other) const;
  [[nodiscard]] Tensor gt(const Tensor& other) const;
  [[nodiscard]] Tensor gt(const Scalar& other) const;
  [[nodiscard]] Tensor ge(const Tensor& other) const;
  [[nodiscard]] Tensor ge(const Scalar& other) const;
  [[nodiscard]] Tensor isnan() const;
  [[nodiscard]] Tensor isinf() const;
  [[nodiscard]] Tensor isfinite() const;
  [[nodiscard]] Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                               bool equal_nan = false) const;
  [[nodiscard]] bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                              bool equal_nan = false) const;
  [[nodiscard]] bool equal(const Tensor& other) const;
  [[nodiscard]] Tensor logical_not() const;
  [[nodiscard]] Tensor logical_and(const Tensor& other) const;
  [[nodiscard]] Tensor logical_or(const Tensor& other) const;

  // Reductions and sorting
  [[nodiscard]] Tensor prod(std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] Tensor prod(int64_t dim, bool keepdim = false,
                            std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] Tensor var(const DimList& dim = {}, const Scalar& correction = 1,
                           bool keepdim = false) const;
  [[nodiscard]] Tensor std(const DimList& dim = {}, const Scalar& correction = 1,
                           bool keepdim = false) const;
  [[nodiscard]] Tensor norm(const Scalar& p = 2, const DimList& dim = {}, bool keepdim = false,
                            std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] Tensor logsumexp(const DimList& dim, bool keepdim = false) const;
  [[nodiscard]] Tensor max(const Tensor& other) const;
  [[nodiscard]] Tensor max() const;
  [[nodiscard]] std::tuple<Tensor, Tensor> max(int64_t dim, bool keepdim = false) const;
  void max(std::floating_point auto bound) const = delete;  // It is no dim. Use clamp.
  [[nodiscard]] Tensor min(const Tensor& other) const;
  [[nodiscard]] Tensor min() const;
  [[nodiscard]] std::tuple<Tensor, Tensor> min(int64_t dim, bool keepdim = false) const;
  void min(std::floating_point auto bound) const = delete;  // It is no dim. Use clamp.
  [[nodiscard]] Tensor amax(const DimList& dim = {}, bool keepdim = false) const;
  [[nodiscard]] Tensor amin(const DimList& dim = {}, bool keepdim = false) const;
  [[nodiscard]] Tensor argmin(std::optional<int64_t> dim = std::nullopt,
                              bool keepdim = false) const;
  [[nodiscard]] Tensor all(const DimList& dim = {}, bool keepdim = false) const;
  [[nodiscard]] Tensor any(const DimList& dim = {}, bool keepdim = false) const;
  [[nodiscard]] Tensor cumsum(int64_t dim, std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] Tensor cumprod(int64_t dim, std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] Tensor softmax(int64_t dim, std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] Tensor log_softmax(int64_t dim, std::optional<DType> dtype = std::nullopt) const;
  [[nodiscard]] std::tuple<Tensor, Tensor> sort(int64_t dim = -1, bool descending = false) const;
  [[nodiscard]] Tensor argsort(int64_t dim = -1, bool descending = false) const;
  // Every sort is stable, and a leading `true` is no dim.
  void sort(std::same_as<bool> auto stable, auto... rest) const = delete;
  void argsort(std::same_as<bool> auto stable, auto... rest) const = delete;
  [[nodiscard]] std::tuple<Tensor, Tensor> topk(SymInt k, int64_t dim = -1,
                                                bool largest = true) const;

  // Products
  [[nodiscard]] Tensor matmul(const Tensor& other) const;
  [[nodiscard]] Tensor mm(const Tensor& mat2) const;
  [[nodiscard]] Tensor bmm(const Tensor& mat2) const;
  [[nodiscard]] Tensor dot(const Tensor& tensor) const;
  [[nodiscard]] Tensor outer(const Tensor& vec2) const;

  // Shapes and indexing
  [[nodiscard]] Tensor view_as(const Tensor& other) const;
  [[nodiscard]] Tensor reshape_as(const Tensor& other) const;
  [[nodiscard]] Tensor expand_as(const Tensor& other) const;
  [[nodiscard]] Tensor unflatten(int64_t dim, const Shape& sizes) const;
  [[nodiscard]] Tensor movedim(int64_t source, int64_t destination) const;
  [[nodiscard]] Tensor movedim(const Dims& source, const Dims& destination) const;
  [[nodiscard]] Tensor mT() const;  // NOLINT(readability-identifier-naming)
  [[nodiscard]] Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
  [[nodiscard]] Tensor unfold(int64_t dimension, int64_t size, int64_t step) const;
  [[nodiscard]] std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;
  [[nodiscard]] std::vector<Tensor> unbind(int64_t dim = 0) const;
  [[nodiscard]] Tensor repeat(const Shape& repeats) const;
  [[nodiscard]] Tensor repeat_interleave(SymInt repeats, std::optional<int64_t> dim = std::nullopt,
                                         std::optional<SymInt> output_size = std::nullopt) const;
  [[nodiscard]] Tensor repeat_interleave(const Tensor& repeats,
                                         std::optional<int64_t> dim = std::nullopt,
                                         std::optional<SymInt> output_size = std::nullopt) const;
  [[nodiscard]] Tensor flip(const Dims& dims) const;
  [[nodiscard]] Tensor roll(const Shape& shifts, const Dims& dims = {}) const;
  [[nodiscard]] Tensor tril(SymInt diagonal = 0) const;
  [[nodiscard]] Tensor triu(SymInt diagonal = 0) const;
  [[nodiscard]] Tensor gather(int64_t dim, const Tensor& index) const;
  [[nodiscard]] Tensor index_select(int64_t dim, const Tensor& index) const;
  [[nodiscard]] Tensor scatter(int64_t dim, const Tensor& index, const Tensor& src) const;
  [[nodiscard]] Tensor scatter(int64_t dim, const Tensor& index, const Scalar& value) const;
  [[nodiscard]] Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& src) const;
  [[nodiscard]] Tensor masked_select(const Tensor& mask) const;
  [[nodiscard]] Tensor nonzero() const;

  // Tensors like this one
  [[nodiscard]] Tensor type_as(const Tensor& other) const;
  [[nodiscard]] Tensor new_empty(const Shape& size, const TensorOptions& options = {}) const;
  [[nodiscard]] Tensor new_zeros(const Shape& size, const TensorOptions& options = {}) const;
  [[nodiscard]] Tensor new_ones(const Shape& size, const TensorOptions& options = {}) const;
  [[nodiscard]] Tensor new_full(const Shape& size, const Scalar& fill_value,
                                const TensorOptions& options = {}) const;

  // NOLINTBEGIN(modernize-use-nodiscard): these write, and return the tensor only for chaining.
  Tensor add_(const Tensor& other, const Scalar& alpha = 1) const;
  Tensor add_(const Scalar& other) const;
  Tensor sub_(const Tensor& other, const Scalar& alpha = 1) const;
  Tensor sub_(const Scalar& other) const;
  Tensor mul_(const Tensor& other) const;
  Tensor mul_(const Scalar& other) const;
  Tensor div_(const Tensor& other) const;
  Tensor div_(const Scalar& other) const;
  Tensor copy_(const Tensor& src) const;
  Tensor copy_(const Tensor& src, bool non_blocking) const;
  Tensor fill_(const Scalar& value) const;
  Tensor zero_() const;
  Tensor pow_(const Tensor& exponent) const;
  Tensor pow_(const Scalar& exponent) const;
  Tensor neg_() const;
  Tensor abs_() const;
  Tensor sqrt_() const;
  Tensor exp_() const;
  Tensor log_() const;
  Tensor tanh_() const;
  Tensor sigmoid_() const;
  Tensor relu_() const;
  Tensor clamp_(const std::optional<Scalar>& min,
                const std::optional<Scalar>& max = std::nullopt) const;
  Tensor clamp_(const Tensor& min, const Tensor& max = {}) const;
  Tensor clamp_min_(const Tensor& min) const;
  Tensor clamp_min_(const Scalar& min) const;
  Tensor clamp_max_(const Tensor& max) const;
  Tensor clamp_max_(const Scalar& max) const;
  Tensor lerp_(const Tensor& end, const Tensor& weight) const;
  Tensor lerp_(const Tensor& end, const Scalar& weight) const;
  Tensor addcmul_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value = 1) const;
  Tensor addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value = 1) const;
  Tensor masked_fill_(const Tensor& mask, const Scalar& value) const;
  Tensor masked_fill_(const Tensor& mask, const Tensor& value) const;
  Tensor scatter_(int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor scatter_(int64_t dim, const Tensor& index, const Scalar& value) const;
  Tensor scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                    const Scalar& alpha = 1) const;
  Tensor index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const;
  Tensor squeeze_() const;
  Tensor squeeze_(int64_t dim) const;
  Tensor unsqueeze_(int64_t dim) const;
  Tensor uniform_(double from = 0, double to = 1) const;
  Tensor uniform_(double from, double to, const Generator& generator) const;
  Tensor normal_(double mean = 0, double std = 1) const;
  Tensor normal_(double mean, double std, const Generator& generator) const;
  Tensor bernoulli_(double p = 0.5) const;
  Tensor bernoulli_(double p, const Generator& generator) const;
  Tensor bernoulli_(const Tensor& p) const;
  Tensor bernoulli_(const Tensor& p, const Generator& generator) const;

  // Autograd, described in <strata/autograd/autograd.h>.

  /// Makes this tensor a leaf whose gradient `backward` accumulates, or stops it being one.
  Tensor requires_grad_(bool requires_grad = true) const;
  // NOLINTEND(modernize-use-nodiscard)
  [[nodiscard]] bool requires_grad() const;
  /// Whether no recorded operator made this tensor.
  [[nodiscard]] bool is_leaf() const;
  /// The accumulated gradient; undefined until there is one.
  [[nodiscard]] Tensor grad() const;
  /// Replaces the accumulated gradient. An undefined tensor clears it.
  void set_grad(Tensor grad) const;
  /// Has `backward` accumulate this tensor's gradient although it is no leaf.
  void retain_grad() const;
  /// Calls `hook` with this tensor's gradient in each backward pass. A defined result replaces it.
  HookHandle register_hook(std::function<Tensor(const Tensor&)> hook) const;
  /// Accumulates gradients into the leaves. `gradient` may be left out for a one-element tensor.
  void backward(const Tensor& gradient = {}, const BackwardOptions& options = {}) const;

  // For the layers of Strata itself.

  explicit Tensor(detail::Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  [[nodiscard]] detail::TensorImpl* impl_or_null() const { return resolved().impl_.get(); }
  [[nodiscard]] detail::TensorImpl& impl() const {
    if (is_plain()) [[likely]] {
      return *impl_;
    }
    detail::TensorImpl* const held = impl_or_null();
    if (held == nullptr) {
      throw_undefined();
    }
    return *held;
  }

  /// `make_view(make_spec())`, without the copy.
  template <class MakeSpec>
  [[nodiscard, gnu::flatten]] Tensor make_view_from(const MakeSpec& make_spec) const {
    const detail::TensorImpl& own = impl();
    Tensor view(
        detail::make_ref<detail::TensorImpl>(make_spec, own.storage, own.keys - Key::autograd));
    finish_view(*view.impl_);
    return view;
  }

  /// Whether it is defined, and holds no mark in the place of its pointer.
  [[nodiscard]] bool is_plain() const noexcept { return word() > 0; }

  /// Itself, or the tensor that its mark leads to. See `TensorSlot` and `StoreJournal`.
  [[nodiscard]] const Tensor& resolved() const noexcept {
    if (is_marked()) [[unlikely]] {
      return content();
    }
    return *this;
  }

  // These leave the storage unexposed. See `Storage::borrowed_data`.

  [[nodiscard]] std::byte* borrowed_raw_data() const {
    const detail::TensorImpl& own = impl();
    if (!own.storage.has_data()) [[unlikely]] {
      throw_no_data();
    }
    // An empty tensor's offset may lie anywhere.
    const int64_t offset = own.numel.word() == 0 ? 0 : own.spec.offset.word();
    return own.storage.borrowed_data() + (offset * element_size(own.spec.dtype));
  }

  template <Element T>
  [[nodiscard]] T* borrowed_data() const {
    if (dtype() != dtype_of<T>) [[unlikely]] {
      throw_wrong_dtype(dtype_of<T>);
    }
    return reinterpret_cast<T*>(borrowed_raw_data());
  }

  template <Element T>
  [[nodiscard]] std::span<T> borrowed_span() const {
    T* const first = borrowed_data<T>();
    require_contiguous();
    return {first, static_cast<size_t>(numel())};
  }

 private:
  friend class detail::StoreJournal;
  friend class detail::TensorSlot;

  /// Marks are negative, so that one test rules out both them and null.
  static constexpr intptr_t slot_word = -1;

  [[nodiscard]] intptr_t word() const noexcept { return reinterpret_cast<intptr_t>(impl_.get()); }
  [[nodiscard]] bool is_marked() const noexcept { return word() < 0; }
  /// What the mark leads to, which may be marked in turn.
  [[nodiscard]] Tensor& behind_mark() const noexcept;
  /// Where the marks end.
  [[nodiscard, gnu::cold, gnu::pure]] Tensor& content() const noexcept;
  [[gnu::cold]] static void drop_mark(detail::TensorImpl* mark) noexcept;

  [[nodiscard]] detail::Ref<detail::TensorImpl>& handle() noexcept {
    if (is_marked()) [[unlikely]] {
      return content().impl_;
    }
    return impl_;
  }

  [[nodiscard]] static bool is_watched(const detail::Ref<detail::TensorImpl>& impl) noexcept {
    return impl && impl->is_watched.load(std::memory_order_relaxed);
  }

  void assign(detail::Ref<detail::TensorImpl> value, bool is_moved = false) noexcept {
    if (is_marked() || detail::thread_state.stores != nullptr || is_watched(impl_) ||
        (is_moved && is_watched(value))) [[unlikely]] {
      assign_with_care(value.leak(), is_moved);
    } else {
      impl_ = std::move(value);
    }
  }
  /// Takes over a reference to `value`.
  [[gnu::cold]] void assign_with_care(detail::TensorImpl* value, bool is_moved) noexcept;

  /// Tells a capture of a write that it would not see.
  [[gnu::cold]] static void announce_pointer();

  template <class T>
  [[nodiscard]] T* hand_out(T* pointer) const {
    if constexpr (!std::is_const_v<T>) {
      if (detail::thread_state.stores != nullptr) [[unlikely]] {
        announce_pointer();
      }
      storage().expose();
    }
    return pointer;
  }

  [[nodiscard]] int64_t existing_dim(int64_t index) const {
    if (dim() == 0) [[unlikely]] {
      throw_no_dims(index);
    }
    return wrap_dim(index, dim());
  }

  [[nodiscard]] Tensor view_as_dtype(DType dtype) const;
  void finish_view(detail::TensorImpl& view) const;
  void require_contiguous() const;
  void require_rank(size_t rank) const;
  [[noreturn]] static void throw_undefined();
  [[noreturn]] static void throw_no_dims(int64_t index);
  [[noreturn]] void throw_no_data() const;
  [[noreturn]] void throw_wrong_dtype(DType wanted) const;

  detail::Ref<detail::TensorImpl> impl_;
};

/// A tensor over memory that the caller made; nothing is copied. `deleter`, if given, runs once the
/// last view is gone. If this throws, the memory is still the caller's.
[[nodiscard]] Tensor from_blob(void* data, TensorSpec spec, Deleter deleter = {});

template <Element T>
  requires(!std::is_const_v<T>)
[[nodiscard]] Tensor from_blob(T* data, const Shape& shape, Deleter deleter = {}) {
  return from_blob(data, TensorSpec(shape, dtype_of<T>), std::move(deleter));
}

/// The elements, aligned in rows and abridged beyond 1,000, then the dtype and shape.
[[nodiscard]] std::string to_string(const Tensor& tensor);
/// With the digits that `fmt::format("{:.12}", tensor)` asks for.
[[nodiscard]] std::string to_string(const Tensor& tensor, const detail::NumberFormat& format);

}  // namespace strata

template <>
struct fmt::formatter<strata::Tensor> : strata::detail::NumberFormatter<strata::Tensor> {};

#pragma GCC visibility pop
