strata_add_layer(io dlpack::dlpack libzip::zip nlohmann_json::nlohmann_json ZLIB::ZLIB)
