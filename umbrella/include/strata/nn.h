#pragma once

// Modules, optimisers and data loading.
// IWYU pragma: begin_exports
#include <strata/nn/activations.h>
#include <strata/nn/any_module.h>
#include <strata/nn/attention.h>
#include <strata/nn/basic.h>
#include <strata/nn/checkpoint.h>
#include <strata/nn/clip.h>
#include <strata/nn/containers.h>
#include <strata/nn/convolution.h>
#include <strata/nn/data_loader.h>
#include <strata/nn/init.h>
#include <strata/nn/lbfgs.h>
#include <strata/nn/linear.h>
#include <strata/nn/losses.h>
#include <strata/nn/module.h>
#include <strata/nn/normalization.h>
#include <strata/nn/optimizers.h>
#include <strata/nn/pooling.h>
#include <strata/nn/quantize.h>
#include <strata/nn/recurrent.h>
#include <strata/nn/schedules.h>
#include <strata/nn/state_error.h>
#include <strata/nn/transformer.h>
#include <strata/nn/transformer_layers.h>
// IWYU pragma: end_exports
