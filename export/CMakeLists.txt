strata_add_layer(export nlohmann_json::nlohmann_json)
# This layer runs once for each model, and no loop over elements is in it. -O1 saves a quarter of its
# build time.
target_compile_options(strata_export PRIVATE $<$<NOT:$<CONFIG:Debug,MinSizeRel>>:-O1>)
