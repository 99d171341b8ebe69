find_package(dlpack REQUIRED GLOBAL)
find_package(libzip REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(ZLIB REQUIRED GLOBAL)

strata_add_layer(io PRIVATE dlpack::dlpack libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)
