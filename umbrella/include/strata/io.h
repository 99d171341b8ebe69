#pragma once

// Reading and writing files of tensors.
// IWYU pragma: begin_exports
#include <strata/io/call_recorder.h>
#include <strata/io/dlpack.h>
#include <strata/io/idx.h>
#include <strata/io/load_options.h>
#include <strata/io/numpy.h>
#include <strata/io/recorded_call.h>
#include <strata/io/safetensors.h>
#include <strata/io/tensor_files.h>
#include <strata/io/text_file.h>
#include <strata/io/torch_weights.h>
// IWYU pragma: end_exports
