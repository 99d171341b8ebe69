find_package(fmt REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

strata_add_layer(core fmt::fmt PRIVATE spdlog::spdlog)
