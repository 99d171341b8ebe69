#include <ATen/core/dispatch/Dispatcher.h>
#include <strata/core/detail/mutex.h>
#include <strata/dispatch/plugin.h>
#include <strata/torch/extension.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "call.h"
#include "gradient.h"
#include "loader.h"

namespace strata {
namespace {

using c10::DispatchKey;

c10::OperatorHandle find_handle(const std::string& full_name) {
  const size_t dot = std::min(full_name.find('.'), full_name.size());
  const std::string overload = full_name.substr(std::min(dot + 1, full_name.size()));
  return c10::Dispatcher::singleton().findSchemaOrThrow(full_name.substr(0, dot).c_str(),
                                                        overload.c_str());
}

/// libtorch prints `Tensor!` as `Tensor($0! -> )`.
Schema schema_of(const c10::OperatorHandle& handle) {
  std::string text = c10::toString(handle.schema());
  for (size_t at = text.find("Tensor($"); at != std::string::npos; at = text.find("Tensor($")) {
    const size_t start = text.find('(', at);
    text.replace(start, text.find(')', start) + 1 - start, "!");
  }
  Schema schema = Schema::parse(text);
  if (std::ranges::any_of(schema.results, [](const Parameter& result) {
        return result.type.base == Type::Base::generator;
      })) {
    throw SchemaError("it returns a Generator, which cannot cross");
  }
  return schema;
}

std::vector<Tag> tags_of(const c10::OperatorHandle& handle, const Schema& schema) {
  static const std::map<at::Tag, Tag> counterparts = {
      {at::Tag::pointwise, Tag::pointwise},
      {at::Tag::inplace_view, Tag::changes_metadata},
      {at::Tag::nondeterministic_seeded, Tag::random},
      {at::Tag::nondeterministic_bitwise, Tag::nondeterministic},
      {at::Tag::data_dependent_output, Tag::data_dependent},
      {at::Tag::dynamic_output_shape, Tag::data_dependent},
  };
  std::vector<Tag> tags;
  for (const auto& [theirs, ours] : counterparts) {
    if (handle.hasTag(theirs)) {
      tags.push_back(ours);
    }
  }
  if (std::ranges::any_of(schema.arguments, [](const Parameter& argument) {
        return argument.type.base == Type::Base::generator;
      })) {
    tags.push_back(Tag::random);
  }
  if (schema.results.empty() && !schema.is_mutating()) {
    tags.push_back(Tag::effectful);  // What else would it be called for?
  }
  return tags;
}

/// One operator of libtorch, as Strata defines it.
class BridgedOp {
 public:
  static std::shared_ptr<BridgedOp> define(const c10::OperatorHandle& handle) {
    const auto has = [&](DispatchKey key) { return handle.hasKernelForDispatchKey(key); };
    const bool is_implicit = has(DispatchKey::CompositeImplicitAutograd);
    const bool has_autograd = has(DispatchKey::Autograd) || has(DispatchKey::AutogradCPU);
    const bool serves_any_backend = is_implicit || has(DispatchKey::CompositeExplicitAutograd) ||
                                    has(DispatchKey::CompositeExplicitAutogradNonFunctional);
    if (!has(DispatchKey::CPU) && !serves_any_backend && !has_autograd) {
      throw DispatchError("it has no kernel for CPU");
    }
    const Schema schema = schema_of(handle);
    auto self = std::make_shared<BridgedOp>(schema.name.substr(0, schema.name.find("::")));
    const bridge::StackFunction function = [handle](torch::jit::Stack& stack) {
      handle.callBoxed(stack);
    };
    const auto rule = [function](ShapeContext& context, Arguments args) {
      return bridge::call_on_meta(context.op(), args, function);
    };

    const OpBuilder<Op> op = self->library_.define(schema);
    std::ranges::for_each(tags_of(handle, schema), [&](Tag tag) { op.tag(tag); });
    op.kernel(Key::cpu, [function, weak = std::weak_ptr(self)](const Op& called, Arguments args) {
      Values results = bridge::call_on_cpu(called, args, function);
      if (const auto owner = weak.lock()) {
        owner->test_presumed_rule(called, args);
      }
      return results;
    });
    // A Meta kernel in C++ has no way to say that a size is unknown.
    if (!op.has_tag(Tag::data_dependent)) {
      if (has(DispatchKey::Meta)) {
        op.shape(rule);
      } else if (serves_any_backend && may_be_presumed(op)) {
        self->presumed_rule_->extend(op).shape(rule);
        self->is_rule_untested_ = true;
      }
    }
    if (has_autograd || (is_implicit && !has(DispatchKey::CPU))) {
      bridge::add_gradient(self->library_, op, function);
    }
    return self;
  }

  explicit BridgedOp(const std::string& name_space)
      : library_(name_space, Library::Kind::fragment),
        presumed_rule_(std::in_place, name_space, Library::Kind::implementation) {}

  [[nodiscard]] std::string why_rule_was_dropped() const {
    const std::scoped_lock lock(mutex_);
    return rule_refusal_;
  }

 private:
  /// Without a tensor to tell it so, a kernel could not know that the call is not a real one. A
  /// number that it returned would be taken for a constant.
  static bool may_be_presumed(const Op& op) {
    const auto is_tensor = [](const Parameter& each) { return each.type.holds_tensors(); };
    return !op.has_tag(Tag::effectful) && std::ranges::any_of(op.schema().arguments, is_tensor) &&
           std::ranges::all_of(op.schema().results, is_tensor);
  }

  /// A kernel for every backend is presumed to serve meta tensors too. If it refuses the first call
  /// that it has served on the CPU, it needs data, and the operator has no shape rule after all.
  /// Keeping one would have opcheck take every call for invalid.
  void test_presumed_rule(const Op& op, Arguments args) {
    if (!is_rule_untested_) {
      return;
    }
    bool has_elements = false;
    for_each_tensor(args, [&](const Tensor& x) { has_elements = has_elements || x.numel() > 0; });
    if (has_elements && is_rule_untested_.exchange(false)) {
      try {
        ShapeContext context(op);
        (void)op.result_specs(context, args);
      } catch (const Error& error) {
        const std::string_view text = error.what();
        const std::scoped_lock lock(mutex_);
        rule_refusal_ = text.substr(0, text.find(". "));  // The rest is advice for Python.
        log_message(LogLevel::warn, "{} has no shape rule, since {}", op, rule_refusal_);
        presumed_rule_.reset();
      }
    }
  }

  Library library_;
  std::optional<Library> presumed_rule_;
  std::atomic<bool> is_rule_untested_ = false;
  mutable detail::Mutex mutex_;
  std::string rule_refusal_;
};

}  // namespace

TorchExtension::TorchExtension(const std::string& file) {
  try {
    define(bridge::load_extension(file));
  } catch (const PluginError& error) {
    throw PluginError("cannot load the extension '{}': {}", file, error.what());
  }
}

TorchExtension TorchExtension::from_namespace(std::string_view name_space) {
  try {
    TorchExtension extension;
    extension.define(bridge::find_namespace(name_space));
    return extension;
  } catch (const PluginError& error) {
    throw PluginError("cannot take the namespace '{}': {}", name_space, error.what());
  }
}

std::string TorchExtension::why_no_shape_rule(const Op& op) const {
  const auto found = std::ranges::find(ops_, op);
  if (found == ops_.end() || op.has_shape_rule()) {
    return {};
  }
  return static_cast<const BridgedOp*>(definitions_[found - ops_.begin()].get())
      ->why_rule_was_dropped();
}

void TorchExtension::define(const std::vector<std::string>& names) {
  static detail::Mutex mutex;
  static std::map<std::string, std::weak_ptr<const void>> holders;
  const std::scoped_lock lock(mutex);
  for (const std::string& name : names) {
    if (!holders[name].expired()) {
      throw PluginError("another TorchExtension holds {}", name);
    }
    try {
      holders[name] = definitions_.emplace_back(BridgedOp::define(find_handle(name)));
      ops_.push_back(get_op(name));
    } catch (const Error& error) {
      left_out_.push_back({name, error.what()});
    }
  }
}

}  // namespace strata
