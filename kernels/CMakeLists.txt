strata_add_layer(kernels OpenMP::OpenMP_CXX hwy::hwy hwy::hwy_contrib DNNL::dnnl Sleef::sleef)
# Linking the target would also define a macro, which only Windows needs, in every source.
target_include_directories(strata_kernels SYSTEM
                           PRIVATE $<TARGET_PROPERTY:Boost::headers,INTERFACE_INCLUDE_DIRECTORIES>)
# Without optimisation, GCC 12 cannot compile the AVX-512 intrinsics that take an immediate.
target_compile_options(strata_kernels PRIVATE $<$<CONFIG:Debug>:-O1>)
# A loop's pragma is a wish, but Clang warns wherever it does not grant one.
target_compile_options(strata_kernels PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

file(GLOB_RECURSE sources src/*.cpp)
foreach(source IN LISTS sources)
  # Highway has such a file include itself, once for each instruction set.
  file(STRINGS ${source} repeats REGEX HWY_TARGET_INCLUDE)
  if(repeats)
    set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    if(STRATA_FUZZ) # Counting the branches of vector loops would only slow the fuzzers down.
      set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
    endif()
  endif()
endforeach()

# A product and a sum that have become one call must still round twice, or `a * b - a * b` is not 0.
# Nor would `z * conj(z)` be real.
set_property(SOURCE src/fused/pair_loops.cpp src/fused/scalar_program.cpp
                    src/pointwise/complex_arithmetic.cpp APPEND
             PROPERTY COMPILE_OPTIONS -ffp-contract=off)

# So that the square roots of all lanes are one instruction.
set_property(SOURCE src/linalg/small_matrices.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-math-errno)

if(strata_opened_lapack)
  set_property(SOURCE src/linalg/lapack_routines.cpp
               PROPERTY COMPILE_DEFINITIONS STRATA_OPENED_LAPACK="${strata_opened_lapack}")
endif()
