#include <cxxabi.h>
#include <fmt/ranges.h>
#include <strata/core/detail/tensor_slot.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/nn/any_module.h>
#include <strata/nn/detail/hooked_call.h>
#include <strata/nn/detail/observer.h>
#include <strata/nn/detail/quantize.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <typeinfo>

#include "member_path.h"
#include "module_core.h"
#include "quantize/stand_in.h"

// The tree of modules: adding, finding and printing its members.
namespace strata::nn {

struct AnyModule::Member {
  Member(std::string own_name, Slot::Kind own_kind, Tensor tensor)
      : name(std::move(own_name)), kind(own_kind), place(std::move(tensor)) {}

  std::string name;
  Slot::Kind kind;
  strata::detail::TensorSlot place;
};

namespace {

/// "a.b.c" gives "a.b" and "c".
std::pair<std::string_view, std::string_view> split_last(std::string_view path) {
  const size_t dot = path.rfind('.');
  return dot == std::string_view::npos ? std::pair(std::string_view(), path)
                                       : std::pair(path.substr(0, dot), path.substr(dot + 1));
}

[[noreturn]] void throw_not_found(std::string_view noun, std::string_view path,
                                  const std::vector<std::string_view>& there) {
  const std::string_view parent = split_last(path).first;
  throw ModuleError("there is no {} '{}'; {} has {}", noun, path,
                    parent.empty() ? "the module" : fmt::format("'{}'", parent),
                    there.empty() ? "none" : fmt::format("{}", fmt::join(there, ", ")));
}

size_t position_in(const AnyModule& parent, std::string_view path) {
  const std::optional<size_t> position = parent.find_child(split_last(path).second);
  if (!position) {
    const auto names = std::views::keys(parent.children());
    throw_not_found("module", path, {names.begin(), names.end()});
  }
  return *position;
}

void add_descendants(const AnyModule& module, std::string_view path, AnyModule::Named& all) {
  for (const auto& [name, child] : module.children()) {
    const std::string child_path = join_path(path, name);
    all.emplace_back(child_path, child);
    add_descendants(*child, child_path, all);
  }
}

std::string tree_text(const AnyModule& module, const std::string& indent) {
  std::string text = module.type_name() + '\n';
  for (const Slot& slot : module.slots()) {
    if (slot.path.find('.') == std::string::npos) {
      text += fmt::format("{}{}: {}{}\n", indent, slot.path, Value(*slot.tensor),
                          slot.kind == Slot::Kind::parameter ? "" : " buffer");
    }
  }
  for (const auto& [name, child] : module.children()) {
    text += fmt::format("{}{}: {}", indent, name, tree_text(*child, indent + "  "));
  }
  return text;
}

bool observed_mode(const AnyModule& module, bool is_training, bool is_for_argument) {
  detail::ModuleCore::assume_unchanged(module);
  const detail::ModuleObserver* const observer = detail::ModuleObserver::current();
  return observer != nullptr && observer->mode_of
             ? observer->mode_of(module, is_training, is_for_argument)
             : is_training;
}

}  // namespace

AnyModule::AnyModule() : core_(std::make_shared<detail::ModuleCore>(*this)) {}

AnyModule::AnyModule(AnyModule&& other) noexcept
    : members_(std::move(other.members_)),
      children_(std::move(other.children_)),
      child_positions_(std::move(other.child_positions_)),
      core_(std::move(other.core_)),
      is_training_(other.is_training_) {
  if (core_) {
    core_->follow(*this);
  }
}

AnyModule::~AnyModule() {
  if (core_) {
    core_->note_death();
  }
}

const std::shared_ptr<detail::ModuleCore>& AnyModule::core() {
  if (!core_) {  // It has been moved from.
    core_ = std::make_shared<detail::ModuleCore>(*this);
  }
  return core_;
}

HookHandle AnyModule::add_hook(detail::ModuleHook hook, HookOptions options) {
  if (!hook.function) {
    throw ValueError("argument 'hook' is empty");
  }
  if (options.always_call && hook.kind != detail::ModuleHook::Kind::forward) {
    throw ValueError("only register_forward_hook takes the option 'always_call'");
  }
  check_hookable();
  return core()->add_hook(std::move(hook), options);
}

ValueTree AnyModule::call(const ValueTree& inputs) {
  const auto hooked = [this](const ValueTree& given) {
    return detail::call_with_hooks(*this, given,
                                   [this](const ValueTree& last) { return forward_trees(last); });
  };
  if (detail::ModuleObserver* const observer = detail::observer_of_trees(*this)) {
    return observer->call(*this, inputs, hooked);
  }
  const detail::EnteredModule entered(*this);
  return hooked(inputs);
}

ValueTree AnyModule::forward_trees(const ValueTree& /*inputs*/) {
  throw TypeError("this {} only holds other modules and tensors, and cannot be called",
                  type_name());
}

void AnyModule::check_new_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    throw ModuleError("{:?} cannot name a member: a name is not empty, and has no dot", name);
  }
  if (std::ranges::any_of(members_, [&](const auto& member) { return member->name == name; }) ||
      find_child(name)) {
    throw ModuleError("the module already has a member called '{}'", name);
  }
}

void AnyModule::check_new_child(const AnyModule* module) const {
  if (module == nullptr) {
    throw ModuleError("a child cannot be a null pointer");
  }
  if (module == this || std::ranges::any_of(module->descendants(), [this](const auto& named) {
        return named.second.get() == this;
      })) {
    throw ModuleError("a module cannot stand beneath itself");
  }
}

Tensor& AnyModule::add_member(std::string name, Tensor tensor, Slot::Kind kind) {
  check_new_name(name);
  if (kind == Slot::Kind::parameter && tensor.defined() && is_inexact(tensor.dtype())) {
    if (!tensor.is_leaf()) {
      throw ModuleError("the parameter '{}' was computed from others; pass its detach()", name);
    }
    tensor.requires_grad_();
  }
  core()->note_change();
  members_.push_back(std::make_unique<Member>(std::move(name), kind, std::move(tensor)));
  return members_.back()->place.tensor();
}

Tensor& AnyModule::add_parameter(std::string name, Tensor tensor) {
  return add_member(std::move(name), std::move(tensor), Slot::Kind::parameter);
}

Tensor& AnyModule::add_buffer(std::string name, Tensor tensor, BufferOptions options) {
  return add_member(std::move(name), std::move(tensor),
                    options.is_persistent ? Slot::Kind::buffer : Slot::Kind::transient_buffer);
}

std::shared_ptr<AnyModule> AnyModule::owner() {
  std::shared_ptr<AnyModule> shared = weak_from_this().lock();
  if (!shared) {
    throw ModuleError(
        "this {} is no module's child, so it cannot be shared; pass it with std::move, or make it "
        "with std::make_shared",
        type_name());
  }
  return shared;
}

void AnyModule::adopt(std::string name, std::shared_ptr<AnyModule> module) {
  check_new_name(name);
  check_new_child(module.get());
  module->core()->add_parent(core(), name);
  core()->note_change();
  children_.emplace_back(name, std::move(module));
  child_positions_.emplace(std::move(name), children_.size() - 1);
}

std::optional<size_t> AnyModule::find_child(std::string_view name) const {
  const auto found = child_positions_.find(name);
  return found != child_positions_.end() ? std::optional(found->second) : std::nullopt;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the tree.
void AnyModule::swap_in(std::string_view path, std::shared_ptr<AnyModule> module) {
  AnyModule& parent = child(split_last(path).first);
  const size_t position = position_in(parent, path);
  if (!parent.looks_children_up()) {
    throw ModuleError("'{}' cannot be replaced: its parent, a {}, holds it by reference", path,
                      parent.type_name());
  }
  parent.check_new_child(module.get());
  auto& [name, held] = parent.children_[position];
  held->check_replaceable(path);
  module->core()->add_parent(parent.core(), name);
  held->core()->remove_parent(*parent.core(), name);
  parent.core()->note_change();
  held = std::move(module);
}

AnyModule& AnyModule::child(std::string_view path) const {
  if (path.empty()) {
    return const_cast<AnyModule&>(*this);
  }
  const AnyModule& parent = child(split_last(path).first);
  return *parent.children_[position_in(parent, path)].second;
}

AnyModule::Member& AnyModule::member(std::string_view path, std::string_view noun) const {
  const auto [parent, name] = split_last(path);
  const auto is_of_kind = [&](const Member& member) {
    return noun != (member.kind == Slot::Kind::parameter ? "buffer" : "parameter");
  };
  const std::vector<std::unique_ptr<Member>>& members = child(parent).members_;
  for (const auto& member : members) {
    if (member->name == name && is_of_kind(*member)) {
      return *member;
    }
  }
  std::vector<std::string_view> others;
  for (const auto& member : members) {
    if (is_of_kind(*member)) {
      others.emplace_back(member->name);
    }
  }
  throw_not_found(noun, path, others);
}

Tensor& AnyModule::parameter(std::string_view path) const {
  return member(path, "parameter").place.tensor();
}

Tensor& AnyModule::buffer(std::string_view path) const {
  Tensor* const part = detail::ModuleCore::find_narrow_part(*this, path);
  return part != nullptr ? *part : member(path, "buffer").place.tensor();
}

Tensor& AnyModule::state(std::string_view path) const {
  Tensor* const part = detail::ModuleCore::find_narrow_part(*this, path);
  return part != nullptr ? *part : member(path, "tensor").place.tensor();
}

AnyModule::Named AnyModule::descendants() const {
  Named all;
  add_descendants(*this, "", all);
  return all;
}

void AnyModule::add_slots(const std::string& prefix, std::vector<Slot>& slots) const {
  for (const auto& member : members_) {
    // A quantised weight is no state: its codes and scales are.
    if (detail::is_narrow_weight(member->place.tensor())) {
      for (const auto& [suffix, part] : detail::narrow_parts(member->place.tensor())) {
        slots.push_back({join_path(prefix, member->name + suffix), Slot::Kind::buffer, part});
      }
    } else if (member->place.tensor().defined()) {
      slots.push_back({join_path(prefix, member->name), member->kind, &member->place.tensor()});
    }
  }
  for (const auto& [name, child] : children_) {
    child->add_slots(join_path(prefix, name), slots);
  }
}

std::vector<Slot> AnyModule::slots() const {
  std::vector<Slot> all;
  add_slots("", all);
  return all;
}

void AnyModule::train(bool is_training) {
  detail::Assumptions::refuse("switches the mode of a module");
  const Named beneath = descendants();
  check_mode(is_training, false);
  for (const auto& [path, module] : beneath) {
    module->check_mode(is_training, true);
  }
  set_mode(is_training);
  for (const auto& [path, module] : beneath) {
    module->set_mode(is_training);
  }
}

bool AnyModule::is_training() const { return observed_mode(*this, is_training_, false); }

bool AnyModule::training_argument() const { return observed_mode(*this, is_training_, true); }

std::string AnyModule::type_name() const {
  const char* const mangled = typeid(*this).name();
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), &std::free);
  std::string name = plain ? plain.get() : mangled;
  constexpr std::string_view noise = "(anonymous namespace)::";
  for (size_t at = name.find(noise); at != std::string::npos; at = name.find(noise)) {
    name.erase(at, noise.size());
  }
  return name;
}

std::string to_string(const AnyModule& module) { return tree_text(module, "  "); }

}  // namespace strata::nn

namespace strata::detail {

bool ModuleCore::has_narrow_weights(const nn::AnyModule& root) {
  return std::ranges::any_of(
             root.members_,
             [](const auto& member) { return is_narrow_weight(member->place.tensor()); }) ||
         std::ranges::any_of(root.children_,
                             [](const auto& child) { return has_narrow_weights(*child.second); });
}

Tensor* ModuleCore::find_narrow_part(const nn::AnyModule& root, std::string_view path) {
  if (!path.ends_with(codes_suffix) && !path.ends_with(scales_suffix)) {
    return nullptr;
  }
  const auto [parent, name] = nn::split_last(path);
  for (const auto& member : root.child(parent).members_) {
    for (const auto& [suffix, part] : narrow_parts(member->place.tensor())) {
      if (member->name + suffix == name) {
        return part;
      }
    }
  }
  return nullptr;
}

void ModuleCore::check_free(const nn::AnyModule& root, std::string_view path) {
  const auto [parent, name] = nn::split_last(path);
  root.child(parent).check_new_name(std::string(name));
}

}  // namespace strata::detail
