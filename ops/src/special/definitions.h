#pragma once

#include "builtin.h"

// One for each file of special functions, statistics and the like. They come before the synonyms.
namespace strata {

void define_bessel_ops(Builtins& libs);
void define_calculus_ops(Builtins& libs);
void define_covariance_ops(Builtins& libs);
void define_ctc_ops(Builtins& libs);
void define_fractional_pooling_ops(Builtins& libs);
void define_frequency_ops(Builtins& libs);
void define_histogram_ops(Builtins& libs);
void define_multilabel_ops(Builtins& libs);
void define_number_ops(Builtins& libs);
void define_polynomial_ops(Builtins& libs);
void define_probability_function_ops(Builtins& libs);
void define_rejection_sampling_ops(Builtins& libs);
void define_segment_ops(Builtins& libs);

}  // namespace strata
