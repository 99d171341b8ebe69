// Reading one element, and copying, adding and repeating whole slices.
#include <strata/core/detail/stored_elements.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>
#include <strata/ops/indexing_rules.h>

#include <algorithm>
#include <cstring>

#include "register.h"
#include "support/scratch_vector.h"
#include "support/staging.h"

namespace strata::cpu {
namespace {

Scalar item_cpu(const Tensor& self) {
  require_some_element(self.spec());
  return detail::load_element(self.borrowed_raw_data(), self.dtype());
}

/// A contiguous tensor as `outer` blocks of `size` rows of `inner` elements, and the rows to visit.
struct IndexedRows {
  IndexedRows(const Tensor& self, int64_t dim, const Tensor& index) {
    const Tensor wide = staged_contiguous<int64_t>(index);
    rows.assign(wide.borrowed_data<int64_t>(), wide.borrowed_data<int64_t>() + wide.numel());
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

  ScratchVector<int64_t> rows;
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
  IndexedRows indexed(self, dim, index);
  const DType wide = accumulation_dtype(self.dtype());
  const Tensor totals = wide == self.dtype() ? out : Tensor::allocate({self.sym_sizes(), wide});
  copy_(totals, self);
  Tensor terms = contiguous(to(source, wide));
  if (!alpha.is(1)) {
    const Scalar factor = self.dtype() == DType::boolean ? Scalar(!alpha.is(0)) : alpha;
    terms = terms * (is_inexact(wide) ? factor : factor.to<int64_t>());
  }
  indexed.inner *= is_complex(wide) ? 2 : 1;
  if (is_inexact(wide)) {
    visit_floating_accumulator(to_real(wide), [&]<class T>(std::type_identity<T>) {
      add_rows(indexed, reinterpret_cast<T*>(terms.borrowed_raw_data()),
               reinterpret_cast<T*>(totals.borrowed_raw_data()));
    });
  } else {  // Unsigned, so that overflow wraps.
    add_rows(indexed, reinterpret_cast<uint64_t*>(terms.borrowed_raw_data()),
             reinterpret_cast<uint64_t*>(totals.borrowed_raw_data()));
  }
  if (!totals.is_same(out)) {
    copy_(out, totals);
  }
}

Tensor repeated_positions_cpu(const Tensor& repeats, std::optional<SymInt> output_size) {
  check_repeats(repeats.spec(), output_size);
  const Tensor counts = staged_contiguous<int64_t>(repeats);
  SymInt total = 0;
  for (const int64_t count : counts.borrowed_span<int64_t>()) {
    if (count < 0) {
      throw ValueError("argument 'repeats' holds {}, but a count cannot be negative", count);
    }
    total += count;
  }
  check_repeat_total(total, output_size);
  const Tensor positions = Tensor::allocate({{total}, DType::int64});
  auto* next = positions.borrowed_data<int64_t>();
  for (int64_t position = 0; const int64_t count : counts.borrowed_span<int64_t>()) {
    next = std::fill_n(next, count, position++);
  }
  return to(positions, repeats.dtype());
}

}  // namespace

void register_indexing_kernels(Library& lib) {
  lib.extend("_local_scalar_dense").kernel(Key::cpu, item_cpu);
  lib.extend("index_select").kernel(Key::cpu, index_select_cpu);
  lib.extend("index_add").kernel(Key::cpu, index_add_cpu);
  lib.extend("repeat_interleave.Tensor").kernel(Key::cpu, repeated_positions_cpu);
}

}  // namespace strata::cpu
