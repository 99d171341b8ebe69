#pragma once

#include <strata/dispatch/module_scope.h>
#include <strata/dispatch/value_tree.h>

#include <string>
#include <string_view>
#include <utility>

#include "json.h"

// The texts in which a file keeps module stacks and the structures of calls.
namespace strata::pt2 {

/// Gives back the name or path of something in a program, unless it is too long or too deep.
[[nodiscard]] std::string checked_name(std::string_view name);

/// Empty unless it starts with the root.
[[nodiscard]] ModuleStack read_stack(std::string_view text);
[[nodiscard]] std::string write_stack(const ModuleStack& stack);

/// "block@1" is the second call of "block".
[[nodiscard]] std::pair<std::string, int64_t> read_call_name(std::string_view name);
[[nodiscard]] std::string write_call_name(std::string_view path, int64_t call);

/// The list in a container's context that may name its items. Null if there is none.
[[nodiscard]] Json names_in(const std::string& type, const Json& context, const Json* named_tuples);

/// `named_tuples` is the file's table of their fields, which writing adds to.
[[nodiscard]] ValueTree read_tree(std::string_view text, const Json* named_tuples);
[[nodiscard]] std::string write_tree(const ValueTree& tree, Json& named_tuples);

}  // namespace strata::pt2
