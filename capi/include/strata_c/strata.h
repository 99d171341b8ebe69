/* Strata's C interface: load an exported program, and run instances of it on DLPack tensors.
 *
 * A function that can fail gives a StrataStatus, and never throws. If that is not STRATA_OK,
 * strata_last_error() says why, and the call has given nothing that needs freeing.
 *
 * Any number of threads may use a program at once. An instance serves one thread at a time. */
#ifndef STRATA_C_STRATA_H
#define STRATA_C_STRATA_H

/* NOLINTBEGIN(modernize-*, performance-enum-size, readability-identifier-naming): this is C. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

typedef enum StrataStatus {
  STRATA_OK = 0,
  /* Any failure that has no status of its own. */
  STRATA_ERROR = 1,
  /* A null pointer, a wrong count, or a tensor that the program was not exported for. */
  STRATA_INVALID_ARGUMENT = 2,
  /* The file is missing or damaged, or needs what Strata lacks. */
  STRATA_BAD_FILE = 3,
  /* The call would write past the end of the instance's state. Reset the instance. */
  STRATA_CACHE_FULL = 4,
  STRATA_OUT_OF_MEMORY = 5
} StrataStatus;

typedef struct StrataProgram StrataProgram;
typedef struct StrataInstance StrataInstance;

/* Zero is each field's default, so write: StrataLoadOptions options = {.size = sizeof options}; */
typedef struct StrataLoadOptions {
  /* Of this struct, to which later releases add fields. */
  size_t size;
  /* Which program of an archive that has several. */
  const char* name;
  /* Unless it is 0, the weights are mapped rather than read. While the program or an instance
   * lives, nothing may then rewrite the file in place. */
  int64_t memory_map;
  /* Unless it is 0, the graph is run call by call, and no plans are made. */
  int64_t interpret;
  /* "bfloat16", "int8" or "int4", to quantise the weights as they are loaded. */
  const char* weights;
} StrataLoadOptions;

/* An input or an output. It lives as long as its program. */
typedef struct StrataTensorInfo {
  const char* name;
  DLDataType dtype;
  /* A number has rank 0. */
  int32_t ndim;
  /* -1 for a size that may vary. */
  const int64_t* shape;
  /* The greatest that each size may be, or INT64_MAX. */
  const int64_t* max_shape;
} StrataTensorInfo;

/* Such as "0.1.0". */
const char* strata_version(void);

/* The message of this thread's latest failure, or "". It lives until the thread's next failure. */
const char* strata_last_error(void);

/* Sets how many threads the calls that this thread makes may use. */
StrataStatus strata_set_num_threads(int32_t count);

/* Reads a .pt2 file. `options` may be null. */
StrataStatus strata_program_load(const char* path, const StrataLoadOptions* options,
                                 StrataProgram** program);

/* The same for a file's bytes, which are copied, and so cannot be mapped. */
StrataStatus strata_program_load_buffer(const void* data, size_t size,
                                        const StrataLoadOptions* options, StrataProgram** program);

/* Its instances stay usable. Null is ignored. */
void strata_program_free(StrataProgram* program);

/* Inputs and outputs stand in the order of their leaves. Those that export fixed to a number, a
 * string or None are no inputs here, and only tensors and numbers are outputs. */
StrataStatus strata_program_input_count(const StrataProgram* program, size_t* count);
StrataStatus strata_program_output_count(const StrataProgram* program, size_t* count);
StrataStatus strata_program_input(const StrataProgram* program, size_t index,
                                  const StrataTensorInfo** info);
StrataStatus strata_program_output(const StrataProgram* program, size_t index,
                                   const StrataTensorInfo** info);

/* An instance has its own copy of the state that the program writes, and shares all else. */
StrataStatus strata_instance_create(const StrataProgram* program, StrataInstance** instance);

/* Brings back the state that it started from. */
StrataStatus strata_instance_reset(StrataInstance* instance);

/* Null is ignored. */
void strata_instance_free(StrataInstance* instance);

/* Runs the program on one CPU tensor for each input. They are only borrowed, and are written to
 * only if the program writes to its inputs.
 *
 * Each of `outputs` is then a row-major tensor that is the caller's, and shares no memory with an
 * input or the program. It lives until it is given to strata_tensor_free(). */
StrataStatus strata_instance_run(StrataInstance* instance, const DLTensor* inputs,
                                 size_t input_count, DLManagedTensor** outputs,
                                 size_t output_count);

/* Calls its deleter. Null is ignored. */
void strata_tensor_free(DLManagedTensor* tensor);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
/* NOLINTEND(modernize-*, performance-enum-size, readability-identifier-naming) */

#endif
