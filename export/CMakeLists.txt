find_package(nlohmann_json REQUIRED GLOBAL)

strata_add_layer(export PRIVATE nlohmann_json::nlohmann_json)
