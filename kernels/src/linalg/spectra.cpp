// Eigenvalues and singular values.
#include "linalg/kernels.h"
#include "linalg/lapack.h"
#include "support/elementwise.h"

namespace strata::cpu::linalg {
namespace {

constexpr std::string_view no_eigenvalues = "has eigenvalues that did not converge";

/// Roughly the multiplications of a reduction and the iteration after it.
double iterative_work(int m, int n) { return 4.0 * m * n * std::min(m, n); }

/// The eigenvectors of a real matrix come as real columns. Two conjugate ones share a pair of
/// columns, which hold the real and the imaginary parts of the first.
template <class T>
void unpack_eigenvectors(const T* packed, const T* imaginary, int64_t n, std::complex<T>* vectors) {
  for (int64_t j = 0; j < n; ++j) {
    const bool is_pair = imaginary[j] != 0 && j + 1 < n;
    for (int64_t at = j * n; at < (j + 1) * n; ++at) {
      vectors[at] = {packed[at], is_pair ? packed[at + n] : 0};
      if (is_pair) {
        vectors[at + n] = std::conj(vectors[at]);
      }
    }
    j += is_pair ? 1 : 0;
  }
}

/// `vectors` may be undefined.
void solve_eigenproblem(const Tensor& a, const Tensor& values, const Tensor& vectors) {
  if (a.numel() == 0) {
    return;
  }
  const int n = lapack_size(a.size(-1));
  const int64_t area = int64_t{n} * n;
  const char* const job = vectors.defined() ? "V" : "N";
  const Tensor matrices = column_major_copy(a);
  Failures failures(a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    using Complex = std::complex<RealOf<T>>;
    auto* const routine = lapack<T>().geev;
    T* const first = elements<T>(matrices);
    auto* const all_values = elements<Complex>(values);
    Complex* const all_vectors = vectors.defined() ? elements<Complex>(vectors) : nullptr;
    for_matrices(batch_count(a), iterative_work(n, n), [&](int64_t begin, int64_t end) {
      Workspace<T> space(n, 2.0 * n);
      ScratchVector<T> parts(2 * int64_t{n});
      ScratchVector<T> packed(all_vectors != nullptr && !is_complex_number<T> ? area : 1);
      T unread{};
      for (int64_t i = begin; i < end; ++i) {
        T* const x = first + (i * area);
        if (!failures.admit(i, x, area)) {
          continue;
        }
        Complex* const w = all_values + (i * n);
        Complex* const v = all_vectors != nullptr ? all_vectors + (i * area) : nullptr;
        failures.note(i, space.run([&](int* info) {
          if constexpr (is_complex_number<T>) {
            routine("N", job, &n, x, &n, w, &unread, &n, v != nullptr ? v : &unread, &n,
                    space.work.data(), &space.size, space.reals.data(), info, 1, 1);
          } else {
            routine("N", job, &n, x, &n, parts.data(), &parts[n], &unread, &n, packed.data(), &n,
                    space.work.data(), &space.size, info, 1, 1);
          }
        }));
        if constexpr (!is_complex_number<T>) {
          for (int64_t j = 0; j < n; ++j) {
            w[j] = {parts[j], parts[n + j]};
          }
          if (v != nullptr) {
            unpack_eigenvectors(packed.data(), &parts[n], n, v);
          }
        }
      }
    });
  });
  failures.report(no_eigenvalues);
}

void fill_identities(const Tensor& x) {
  fill_elements(x, 0);
  TensorSpec diagonals = x.spec();
  diagonals.shape.pop_back();
  diagonals.strides.pop_back();
  diagonals.strides.back() = x.stride(-2) + x.stride(-1);
  fill_elements(x.make_view(diagonals), 1);
}

}  // namespace

void eig(const Tensor& a, Tensor& values, Tensor& vectors) {
  solve_eigenproblem(a, values, vectors);
}
void eigvals(const Tensor& a, Tensor& values) { solve_eigenproblem(a, values, {}); }

void eigh(const Tensor& a, const std::string& uplo, bool compute_v, Tensor& values,
          Tensor& vectors) {
  if (a.numel() == 0) {
    return;
  }
  const int n = lapack_size(a.size(-1));
  const bool upper = uplo == "U" || uplo == "u";
  if (compute_v) {
    (void)workspace_size(2.0 * n * (n + 4.0));
    copy_elements(vectors, a);
  }
  const Tensor matrices = compute_v ? vectors : column_major_copy(a);
  Failures failures(a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    T* const first = elements<T>(matrices);
    auto* const all_values = elements<RealOf<T>>(values);
    for_matrices(batch_count(a), iterative_work(n, n), [&](int64_t begin, int64_t end) {
      Workspace<T> space(n);
      for (int64_t i = begin; i < end; ++i) {
        T* const x = first + (i * n * n);
        clear_triangle(x, n, !upper);
        const auto with_reals = [&](int* info, auto... reals) {
          lapack<T>().syevd(compute_v ? "V" : "N", upper ? "U" : "L", &n, x, &n,
                            all_values + (i * n), space.work.data(), &space.size, reals...,
                            space.ints.data(), &space.int_count, info, 1, 1);
        };
        if (failures.admit(i, x, int64_t{n} * n)) {
          failures.note(i, space.run([&](int* info) {
            if constexpr (is_complex_number<T>) {
              with_reals(info, space.reals.data(), &space.real_count);
            } else {
              with_reals(info);
            }
          }));
        }
      }
    });
  });
  failures.report(no_eigenvalues);
}

void svd(const Tensor& a, bool full_matrices, bool compute_uv,
         const std::optional<std::string>& /*driver*/, Tensor& u, Tensor& s, Tensor& vh) {
  if (a.numel() == 0) {
    if (compute_uv && full_matrices) {
      fill_identities(u);
      fill_identities(vh);
    }
    return;
  }
  const int m = lapack_size(a.size(-2));
  const int n = lapack_size(a.size(-1));
  const int k = std::min(m, n);
  const char* const job = !compute_uv ? "N" : full_matrices ? "A" : "S";
  const int vh_rows = compute_uv ? lapack_size(vh.size(-2)) : 1;
  const int64_t u_area = compute_uv ? m * u.size(-1) : 0;
  const int64_t vh_area = compute_uv ? int64_t{vh_rows} * n : 0;
  // The least workspaces that LAPACK documents, for the complex routine and for the real one.
  const double least_reals =
      compute_uv ? k * std::max(5.0 * (k + 1.0), (2.0 * m) + (2.0 * n) + 1) : 7.0 * k;
  (void)workspace_size(compute_uv ? k * ((4.0 * k) + 7) : 0);
  const Tensor matrices = column_major_copy(a);
  const bool needs_spare = compute_uv && is_complex(a.dtype());
  const Tensor row_vectors = needs_spare ? allocate_column_major(vh.sym_sizes(), vh.dtype()) : vh;
  Failures failures(a);
  visit_matrix_dtype(a.dtype(), [&]<class T>(std::type_identity<T>) {
    T* const first = elements<T>(matrices);
    T* const left = compute_uv ? elements<T>(u) : first;
    T* const right = compute_uv ? elements<T>(row_vectors) : first;
    auto* const values = elements<RealOf<T>>(s);
    for_matrices(batch_count(a), iterative_work(m, n), [&](int64_t begin, int64_t end) {
      Workspace<T> space(std::max(m, n), is_complex_number<T> ? least_reals : 1, 8 * int64_t{k});
      for (int64_t i = begin; i < end; ++i) {
        T* const x = first + (i * m * n);
        const auto with_reals = [&](int* info, auto... reals) {
          lapack<T>().gesdd(job, &m, &n, x, &m, values + (i * k), left + (i * u_area), &m,
                            right + (i * vh_area), &vh_rows, space.work.data(), &space.size,
                            reals..., space.ints.data(), info, 1);
        };
        if (failures.admit(i, x, int64_t{m} * n)) {
          failures.note(i, space.run([&](int* info) {
            if constexpr (is_complex_number<T>) {
              with_reals(info, space.reals.data());
            } else {
              with_reals(info);
            }
          }));
        }
      }
    });
  });
  failures.report("has singular values that did not converge");
  if (needs_spare) {
    copy_elements(vh, row_vectors);
  }
}

}  // namespace strata::cpu::linalg
