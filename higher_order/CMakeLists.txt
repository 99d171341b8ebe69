strata_add_layer(higher_order)

# Each operator gives its parts the same names, so they cannot share a batch.
file(GLOB operators src/ops/*.cpp)
set_source_files_properties(${operators} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
