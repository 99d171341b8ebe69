#pragma once

#include <strata/core/generator.h>
#include <strata/core/tensor.h>

#include <cstdint>

// Random elements from the Philox4x32-10 stream of a generator (Salmon et al., "Parallel random
// numbers: as easy as 1, 2, 3"). Each function fills a tensor of any layout, in row-major order,
// and trusts its arguments.
namespace strata::cpu {

/// On [from, to), also after rounding to the tensor's dtype.
void fill_uniform(const Tensor& out, double from, double to, const Generator& generator);

void fill_normal(const Tensor& out, double mean, double deviation, const Generator& generator);

void fill_exponential(const Tensor& out, double rate, const Generator& generator);

/// Ones with probability `p`, to within 2^-32, and otherwise zeros. Each `stream` gives
/// other elements for the same state of the generator.
void fill_bernoulli(const Tensor& out, double p, const Generator& generator, uint64_t stream);

/// On [low, high).
void fill_integers(const Tensor& out, int64_t low, int64_t high, const Generator& generator);

/// The integers below `out.numel()`.
void fill_permutation(const Tensor& out, const Generator& generator);

}  // namespace strata::cpu
