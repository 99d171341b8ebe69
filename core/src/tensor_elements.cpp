#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/host_copy.h>
#include <strata/core/detail/host_watch.h>
#include <strata/core/detail/read_watch.h>
#include <strata/core/detail/stored_elements.h>
#include <strata/core/tensor.h>

#include <functional>

namespace strata {
namespace {

template <class From, class To, class Read>
void append_elements(const From* first, std::span<const SymInt> sizes,
                     std::span<const SymInt> strides, std::vector<To>& out, const Read& read) {
  if (sizes.empty()) {
    out.push_back(convert_element<To>(read(*first)));
    return;
  }
  for (int64_t i = 0; i < sizes[0].word(); ++i) {
    append_elements(first + (i * strides[0].word()), sizes.subspan(1), strides.subspan(1), out,
                    read);
  }
}

}  // namespace

template <Element T>
std::vector<T> Tensor::to_vector() const {
  if (is_complex(dtype()) && !is_complex(dtype_of<T>) && dtype_of<T> != DType::boolean) {
    throw TypeError("reading a {} tensor as {} would drop its imaginary parts; take real() first",
                    dtype(), dtype_of<T>);
  }
  detail::ReadWatch::note_elements(*this);
  const Tensor constant = constant_of_fake(*this);
  const Tensor on_host = constant.defined() ? constant : detail::readable_on_host(*this);
  const std::byte* const first = on_host.borrowed_raw_data();
  std::vector<T> elements;
  if (numel() == 0) {
    return elements;
  }
  elements.reserve(static_cast<size_t>(numel()));
  if (is_storage_dtype(dtype())) {
    append_elements(first, sym_sizes(), sym_strides(), elements, [&](const std::byte& code) {
      return detail::load_element(&code, dtype()).template to<float>();
    });
    return elements;
  }
  visit_any_dtype(dtype(), [&]<class From>(std::type_identity<From>) {
    append_elements(reinterpret_cast<const From*>(first), sym_sizes(), sym_strides(), elements,
                    std::identity());
  });
  return elements;
}

template std::vector<bool> Tensor::to_vector() const;
template std::vector<uint8_t> Tensor::to_vector() const;
template std::vector<int8_t> Tensor::to_vector() const;
template std::vector<int16_t> Tensor::to_vector() const;
template std::vector<int32_t> Tensor::to_vector() const;
template std::vector<int64_t> Tensor::to_vector() const;
template std::vector<Half> Tensor::to_vector() const;
template std::vector<BFloat16> Tensor::to_vector() const;
template std::vector<float> Tensor::to_vector() const;
template std::vector<double> Tensor::to_vector() const;
template std::vector<std::complex<float>> Tensor::to_vector() const;
template std::vector<std::complex<double>> Tensor::to_vector() const;

void Tensor::require_contiguous() const {
  if (!is_contiguous()) {
    throw ShapeError("the tensor is {}, which is not one row-major block; call contiguous() first",
                     spec());
  }
}

void Tensor::require_rank(size_t rank) const {
  if (sym_sizes().size() != rank) {
    throw ShapeError("an accessor of rank {} was asked of a tensor of shape {}", rank, sym_sizes());
  }
}

void Tensor::announce_pointer() {
  if (detail::HostWatch* const watch = detail::HostWatch::current()) {
    watch->hear_host_access();
  }
}

void Tensor::throw_no_data() const {
  if (detail::HostWatch* const watch = detail::HostWatch::current()) {
    watch->hear_failed_read();
  }
  const auto& owner = impl().wrapper ? impl().wrapper : storage().impl()->attachment;
  throw DataAccessError("the elements of this {} tensor cannot be read or written: {}", spec(),
                        owner ? owner->why_no_data() : "it has none");
}

void Tensor::throw_wrong_dtype(DType wanted) const {
  throw TypeError("the elements of a {} tensor were accessed as {}", dtype(), wanted);
}

}  // namespace strata
