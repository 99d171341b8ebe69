// What Clang's -fopenmp leaves in a library that is then linked without it: only LLVM's runtime has
// the first of these, and any has the second.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the runtime's name.
extern "C" int __kmpc_global_thread_num(void* where);
extern "C" int omp_get_thread_num();

extern "C" int thread_numbers() { return __kmpc_global_thread_num(nullptr) + omp_get_thread_num(); }
