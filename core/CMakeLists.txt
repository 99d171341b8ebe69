strata_add_layer(core nlohmann_json::nlohmann_json spdlog::spdlog)
