#include <strata/autograd/detail/slots.h>
#include <strata/core/detail/fake_storage.h>
#include <strata/core/detail/tensor_holder.h>
#include <strata/dispatch/module_scope.h>
#include <strata/graph/subgraph.h>
#include <strata/modes/detail/escapes.h>

#include <algorithm>

#include "trace/live_fakes.h"
#include "trace/recipe.h"

namespace strata::detail {
namespace {

constinit thread_local uint64_t closures_on_thread = 0;
constinit thread_local uint64_t leftovers_discarded = 0;

/// Whether `tensor` is a fake of `env`, or a transform's wrapper around one.
bool holds_fake_of(const ShapeEnv& env, const Tensor& tensor) {
  if (!tensor.defined()) {
    return false;
  }
  if (const TensorHolder* const holder = TensorHolder::of(tensor)) {
    return std::ranges::any_of(holder->held(), std::bind_front(holds_fake_of, env));
  }
  const FakeStorage* const fake = as_fake(tensor.storage());
  return fake != nullptr && fake->env == env;
}

/// Gives `to` the elements, the history and the state of `from`.
void become(TensorImpl& to, TensorImpl& from) noexcept {
  to.wrapper->let_go(to);
  to.is_symbolic = from.is_symbolic;
  to.is_contiguous = from.is_contiguous;
  to.is_untracked_view = from.is_untracked_view;
  to.keys = from.keys;
  to.numel = from.numel;
  to.storage = from.storage;
  to.spec = from.spec;
  to.autograd = from.autograd;
  to.wrapper = from.wrapper;
  to.history_version = from.history_version.load();
  // With no history to share, it follows as a view would.
  const bool follows =
      !from.base && !from.autograd && !from.wrapper && autograd::has_gradient_dtype(to.spec.dtype);
  to.base = follows ? Ref<TensorImpl>::share(&from) : from.base;
}

/// Whether the graph holds a C++ function, such as a hand-written rule.
bool holds_function(const Graph& graph) {
  const auto is_or_holds = [](const Operand& operand) {
    const Value* const literal = operand.literal();
    if (literal == nullptr || literal->kind() != Value::Kind::callable) {
      return false;
    }
    const Subgraph* const body = Subgraph::find(*literal);
    return body == nullptr || holds_function(body->graph());
  };
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return std::ranges::any_of(node->operands(), is_or_holds);
  });
}

/// What a fake turns into if no run of its graph gives it a value.
Tensor value_for_leftover(const Tensor& fake) {
  if (const std::shared_ptr<Recipe> recipe = Recipe::of_fake(fake)) {
    try {
      return recipe->value();
    } catch (const std::exception& error) {
      log_message(LogLevel::info, "a tensor that was left outside is empty: {}", error.what());
    }
  }
  return Tensor::allocate({{0}, fake.dtype()});
}

}  // namespace

void Escapes::note_closure() { ++closures_on_thread; }

Escapes::Escapes() : live_(std::make_shared<LiveFakes>()), closures_before_(closures_on_thread) {}

void Escapes::follow_modules() {
  journal_.current_place = [] {
    const ModuleStack& modules = current_modules();
    return modules.empty() ? 0 : std::hash<std::string>()(modules.back().path);
  };
}

void Escapes::undoing_stores(const ShapeEnv& env, const std::function<void()>& f) {
  const uint64_t discarded_before = leftovers_discarded;
  const auto undo = [&] {
    has_inner_leftovers_ = leftovers_discarded != discarded_before;
    has_stores_ = journal_.undo([&](const Tensor& tensor) {
      const bool is_own = holds_fake_of(env, tensor);
      has_untracked_store_ |= is_own && !tensor.impl().wrapper;
      return is_own;
    });
  };
  try {
    const StoreJournal::Scope scope(journal_);
    f();
  } catch (...) {
    undo();
    throw;
  }
  undo();
}

std::vector<std::pair<Tensor, Port>> Escapes::all() const { return live_->all(); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it takes `fake` from `live_`.
void Escapes::realize(const Tensor& fake, const Tensor& value) {
  become(fake.impl(), value.impl());
  // The value may be a fake of an enclosing capture, from which it has then escaped in turn.
  if (const LiveFakes::Identity* const outer = LiveFakes::identity_of(value)) {
    outer->take_on(fake.impl());
  }
}

void Escapes::redo_stores() {
  journal_.redo();
  journal_.close();
}

bool Escapes::discard() noexcept {
  journal_.close();
  bool found = false;
  try {
    for (; live_ && live_->any().defined(); found = true) {
      ++leftovers_discarded;
      const Tensor fake = live_->any();
      become(fake.impl(), value_for_leftover(fake).impl());
    }
  } catch (const std::exception&) {
    return true;  // Out of memory. Each use of a fake that is left throws.
  }
  return found;
}

void Escapes::excuse_stores(const ShapeEnv& env, const std::function<void()>& f) {
  journal_.redo();
  undoing_stores(env, f);
  has_stores_ = false;
}

void Escapes::refuse(const Graph& graph) {
  if (!has_stores_ && !has_hook && closures_on_thread != closures_before_ &&
      holds_function(graph)) {
    live_ = nullptr;  // The leftovers may be what a rule has captured.
  }
  if (discard() || has_stores_) {
    throw TraceError(
        "the function stores a tensor outside itself{}, which a run of its graph would not do; "
        "return the tensor, or copy_() it into one that exists. If it only fills a static or a "
        "cache, call it once before",
        has_hook && !has_stores_ ? " or captures one in a hook" : "");
  }
}

}  // namespace strata::detail
