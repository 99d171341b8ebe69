#include <strata/kernels/indexing.h>
#include <strata/kernels/pointwise.h>

#include "builtin.h"

// What exported programs ask of a tensor's metadata, and assert of it. In C++ these are methods of
// `Tensor`, and `check`.
namespace strata {
namespace {

template <class T>
void require_equal(std::string_view what, const std::optional<T>& wanted, const T& found) {
  bool is_equal = true;
  if constexpr (std::is_same_v<T, Shape>) {
    is_equal = !wanted || expect_equal(*wanted, found);
  } else {
    is_equal = !wanted || *wanted == found;
  }
  if (!is_equal) {
    throw ValueError("the {} of argument 'a' should be {}, but is {}", what, wanted.value_or(found),
                     found);
  }
}

void assert_metadata(const Tensor& a, const std::optional<Shape>& size,
                     const std::optional<Shape>& stride, std::optional<DType> dtype,
                     std::optional<Device> device, std::optional<Layout> /*layout*/) {
  require_equal("size", size, a.sym_sizes());
  require_equal("stride", stride, a.sym_strides());
  require_equal("dtype", dtype, a.dtype());
  require_equal("device", device, a.device());
}

void assert_scalar(const Scalar& self, const std::string& assert_msg) {
  check(self.is_integer() ? self.to_sym_int() != 0 : self.to_sym_bool(), assert_msg);
}

void assert_element(const Tensor& self, const std::string& assert_msg) {
  check(item(self != 0).to_sym_bool(), assert_msg);
}

void constrain_range(const Scalar& size, std::optional<int64_t> min, std::optional<int64_t> max) {
  const SymInt value = size.to_sym_int();
  if (min) {
    check(value >= *min, fmt::format("argument 'size' must be at least {}", *min));
  }
  if (max) {
    check(value <= *max, fmt::format("argument 'size' must be at most {}", *max));
  }
}

void define_assertions(Library& lib) {
  lib.define("_assert_scalar(Scalar self, str assert_msg) -> ()").composite(assert_scalar);
  lib.define(
         "_assert_tensor_metadata(Tensor a, SymInt[]? size=None, SymInt[]? stride=None, "
         "ScalarType? dtype=None, *, Device? device=None, Layout? layout=None) -> ()")
      .composite(assert_metadata);
  lib.define("_assert_async.msg(Tensor self, str assert_msg) -> ()").composite(assert_element);
  lib.define("_assert_async(Tensor self) -> ()").composite([](const Tensor& self) {
    assert_element(self, "argument 'self' must not be zero");
  });
  lib.define("sym_constrain_range(Scalar size, *, int? min=None, int? max=None) -> ()")
      .composite(constrain_range);
  lib.define("sym_constrain_range_for_size(Scalar size, *, int? min=None, int? max=None) -> ()")
      .composite([](const Scalar& size, std::optional<int64_t> min, std::optional<int64_t> max) {
        constrain_range(size, min.value_or(0), max);
      });
}

}  // namespace

void define_metadata_ops(Builtins& libs) {
  Library& lib = libs.aten;
  lib.define("sym_size.int(Tensor self, int dim) -> SymInt")
      .composite([](const Tensor& self, int64_t dim) { return self.sym_size(dim); });
  lib.define("sym_stride.int(Tensor self, int dim) -> SymInt")
      .composite([](const Tensor& self, int64_t dim) { return self.sym_stride(dim); });
  lib.define("sym_numel(Tensor self) -> SymInt").composite([](const Tensor& self) {
    return self.sym_numel();
  });
  lib.define("sym_storage_offset(Tensor self) -> SymInt").composite([](const Tensor& self) {
    return self.sym_storage_offset();
  });
  lib.define("sym_is_contiguous(Tensor self, MemoryFormat memory_format=0) -> SymBool")
      .composite([](const Tensor& self, MemoryFormat format) {
        return SymBool(self.is_contiguous(format));
      });

  define_assertions(lib);
}

}  // namespace strata
