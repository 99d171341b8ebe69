find_package(libzip REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)

strata_add_layer(io PRIVATE libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)
