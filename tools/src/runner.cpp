#include "runner.h"

#include <fmt/ranges.h>
#include <strata/modes/functionalize.h>
#include <strata/modes/schema_check.h>
#include <strata/modes/trace.h>

#include <algorithm>
#include <array>

#include "fake_runner.h"
#include "jvp_runner.h"
#include "replay.h"
#include "vmap_runner.h"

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

/// Throws a Finding at a write, but for the `copy_` that hands a result back to an argument.
struct WriteFinder final : Mode {
  Values handle(const Op& op, Arguments args) override {
    if (op.schema().is_mutating() && is_inside) {
      throw Finding("a write was left in the functionalized call");
    }
    return op.call(args);
  }

  bool is_inside = false;
};

class UnderFunctionalize final : public Runner {
 public:
  Values call(const Op& op, const Values& args) override {
    WriteFinder finder;
    const ModeScope scope(finder);
    const auto inner = [&](Arguments wrapped) {
      finder.is_inside = true;
      Values results = op.call(wrapped);
      finder.is_inside = false;
      return results;
    };
    return detail::call_functionalized(inner, args, {});
  }
};

/// Captures the call with symbolic sizes, and runs the graph.
class UnderTrace final : public Runner {
 public:
  Values call(const Op& op, const Values& args) override {
    // A graph's inputs and outputs are single values, so lists are taken apart and put together
    // again.
    std::vector<Tensor> inputs;
    for_each_tensor(args, [&](const Tensor& tensor) { inputs.push_back(tensor); });
    const auto traced = [&](Arguments fakes) {
      auto next = fakes.begin();
      return flatten_lists(
          op.call(map_tensors(args, [&](const Tensor&) { return (next++)->as<Tensor>(); })));
    };
    const Values flat(inputs);
    try {
      return detail::trace_boxed(traced, flat, {}, {.symbolic = true}).call(flat);
    } catch (const DataDependentError& error) {
      if (refuse_for_count(op, error)) {
        return op.call(args);
      }
      throw Finding("it cannot be traced: {}", error.what());
    } catch (const TraceError& error) {
      throw Finding("it cannot be traced: {}", error.what());
    }
  }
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
    NamedRunner{.name = "fake", .make = make_fake_runner},
    NamedRunner{.name = "functionalize", .make = make<UnderFunctionalize>},
    NamedRunner{.name = "trace", .make = make<UnderTrace>},
    NamedRunner{.name = "vmap", .make = make_vmap_runner},
    NamedRunner{.name = "jvp", .make = make_jvp_runner},
};

}  // namespace

bool Runner::refuse_for_count(const Op& op, const Error& error) {
  was_refused_ = dynamic_cast<const DataDependentError*>(&error) != nullptr &&
                 op.has_tag(Tag::data_dependent) &&
                 std::ranges::any_of(op.schema().results,
                                     [](const Parameter& result) { return result.type.is_list; });
  return was_refused_;
}

Tensor fresh_copy(const Tensor& tensor) {
  const Storage& from = tensor.storage();
  Storage storage = Storage::allocate(from.bytes());
  std::copy_n(from.data(), from.bytes(), storage.data());
  return {tensor.spec(), std::move(storage)};
}

Values flatten_lists(const Values& results) {
  Values flat;
  for (const Value& result : results) {
    if (result.kind() != Value::Kind::tensor_list) {
      flat.push_back(result);
      continue;
    }
    for (const Tensor& tensor : result.tensors()) {
      flat.push_back(tensor);
    }
  }
  return flat;
}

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
