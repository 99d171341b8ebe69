#include <strata/core/detail/json.h>

#include <nlohmann/json.hpp>

namespace strata::detail {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(/*indent=*/-1, ' ', /*ensure_ascii=*/false,
                                   nlohmann::json::error_handler_t::replace);
}

}  // namespace strata::detail
