/* Decodes with the Llama of ../export/data/decoder/, whose file is the argument, from C99. */
#include <stdio.h>
#include <stdlib.h>
#include <strata_c/strata.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(int holds, const char* condition, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s fails; the last error is: %s\n", line, condition,
            strata_last_error());
    abort();
  }
}

static DLTensor integers(int64_t* data, int ndim, int64_t* shape) {
  const DLTensor tensor = {
      .data = data, .device = {kDLCPU, 0}, .ndim = ndim, .dtype = {kDLInt, 64, 1}, .shape = shape};
  return tensor;
}

/* Feeds `token` at `position`, and replaces it by the likeliest next one. */
static StrataStatus step(StrataInstance* decoder, int64_t* token, int64_t position) {
  int64_t shape[] = {1, 1};
  const DLTensor inputs[] = {integers(token, 2, shape), integers(&position, 1, shape)};
  DLManagedTensor* logits = NULL;
  const StrataStatus status = strata_instance_run(decoder, inputs, 2, &logits, 1);
  if (status == STRATA_OK) {
    const float* const scores = logits->dl_tensor.data;
    *token = 0;
    for (int64_t i = 1; i < logits->dl_tensor.shape[2]; ++i) {
      *token = scores[i] > scores[*token] ? i : *token;
    }
  }
  strata_tensor_free(logits);
  return status;
}

int main(int argc, char** argv) {
  /* A prompt of four tokens, and then PyTorch's. */
  const int64_t text[] = {5, 17, 42, 9, 24, 35, 30, 0, 50, 2, 63, 54, 19, 19, 63, 57};
  const StrataLoadOptions options = {.size = sizeof options};
  StrataProgram* program = NULL;
  CHECK(argc == 2);
  CHECK(strata_program_load("no such file.pt2", &options, &program) == STRATA_BAD_FILE);
  CHECK(program == NULL && strstr(strata_last_error(), "no such file.pt2") != NULL);
  CHECK(strata_program_load(argv[1], &options, &program) == STRATA_OK);

  size_t count = 0;
  const StrataTensorInfo* info = NULL;
  CHECK(strata_program_input_count(program, &count) == STRATA_OK && count == 2);
  CHECK(strata_program_input(program, 0, &info) == STRATA_OK);
  CHECK(strcmp(info->name, "input_ids") == 0 && info->dtype.code == kDLInt && info->ndim == 2);
  CHECK(info->shape[0] == 1 && info->shape[1] == -1 && info->max_shape[1] == 15);

  StrataInstance* decoder = NULL;
  CHECK(strata_instance_create(program, &decoder) == STRATA_OK);
  strata_program_free(program);
  for (int round = 0; round < 2; ++round) {
    int64_t token = 0;
    for (int64_t position = 0; position < 16; ++position) {
      CHECK(position < 4 || token == text[position]);
      token = text[position];
      CHECK(step(decoder, &token, position) == STRATA_OK);
    }
    CHECK(step(decoder, &token, 16) == STRATA_CACHE_FULL);
    CHECK(strstr(strata_last_error(), "capacity of 16") != NULL);
    CHECK(strata_instance_reset(decoder) == STRATA_OK);
  }
  strata_instance_free(decoder);
  return 0;
}
