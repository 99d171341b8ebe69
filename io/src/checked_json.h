#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace strata::detail {

/// Parses a JSON object within the limits of a safetensors header, and refuses repeated keys.
/// Errors call it `subject`, such as "its header".
[[nodiscard]] nlohmann::json parse_json_object(std::string text, std::string_view subject);

}  // namespace strata::detail
