#include "runner.h"

#include <strata/modes/schema_check.h>

#include <algorithm>
#include <array>

#include "replay.h"

namespace strata::tools {
namespace {

class UnderSchemaCheck final : public Runner {
 public:
  [[nodiscard]] bool is_finding(const Error& error) const override {
    return dynamic_cast<const SchemaViolation*>(&error) != nullptr;
  }

 private:
  SchemaCheckMode mode_;
  ModeScope scope_{mode_};
};

struct NamedRunner {
  std::string_view name;
  std::unique_ptr<Runner> (*make)();
};

template <class Kind>
std::unique_ptr<Runner> make() {
  return std::make_unique<Kind>();
}

constexpr std::array runners = {
    NamedRunner{.name = "eager", .make = make<Runner>},
    NamedRunner{.name = "schema-check", .make = make<UnderSchemaCheck>},
};

}  // namespace

std::vector<std::string> runner_names() {
  std::vector<std::string> names(runners.size());
  std::ranges::transform(runners, names.begin(), &NamedRunner::name);
  return names;
}

std::unique_ptr<Runner> make_runner(std::string_view name) {
  const auto* const found = std::ranges::find(runners, name, &NamedRunner::name);
  if (found == runners.end()) {
    throw ValueError("calls cannot be made under '{}'; choose from {}", name,
                     fmt::join(runner_names(), ", "));
  }
  return found->make();
}

}  // namespace strata::tools
