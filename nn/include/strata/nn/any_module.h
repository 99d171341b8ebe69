#pragma once

#include <strata/autograd/autograd.h>
#include <strata/core/tensor_map.h>
#include <strata/dispatch/value_tree.h>
#include <strata/nn/detail/hook.h>

#include <concepts>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata::detail {
class ModuleCore;
}

namespace strata::nn {

/// A module has no member at a path, cannot take one, or was given state that does not fit it.
class ModuleError : public Error {
 public:
  using Error::Error;
};

struct BufferOptions {
  /// Whether it belongs in `state_dict()`.
  bool is_persistent = true;
};

struct LoadOptions {
  /// Whether a missing or an unexpected key is an error. A misshapen tensor always is.
  bool strict = true;
};

struct HookOptions {
  /// Whether it runs before the hooks of its kind that are there already.
  bool prepend = false;
  /// Whether a forward hook runs even if the call throws. Its result is then None.
  bool always_call = false;
};

/// The keys that a load without `strict` passed over.
struct UnmatchedKeys {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
};

/// The place where a module holds a parameter or a buffer.
struct Slot {
  enum class Kind : uint8_t { parameter, buffer, transient_buffer };

  std::string path;
  Kind kind;
  Tensor* tensor;
};

/// What all modules have, whatever their `forward` takes: named parameters, buffers and children.
/// To write one, derive from `Module`.
///
/// A *path* is a chain of names with dots between them, as in PyTorch: "blocks.0.weight". Two slots
/// that hold the same tensor are *tied*. As with a tensor, `const` binds the module rather than
/// what it holds. Any number of threads may call a module while none changes it.
class AnyModule : public std::enable_shared_from_this<AnyModule> {
 public:
  using Named = std::vector<std::pair<std::string, std::shared_ptr<AnyModule>>>;

  AnyModule();
  AnyModule(const AnyModule&) = delete;
  AnyModule& operator=(const AnyModule&) = delete;
  /// References to its members stay valid, and its hooks move with it.
  AnyModule(AnyModule&& other) noexcept;
  AnyModule& operator=(AnyModule&&) = delete;
  virtual ~AnyModule();

  /// Calls it with trees, and any `keyword`s. Throws TypeError if its `forward` cannot take them.
  template <class... Args>
  ValueTree operator()(const Args&... args) {
    return call(call_inputs(args...));
  }
  /// The same, given what `call_inputs` gives.
  ValueTree call(const ValueTree& inputs);

  // Adding members. Each gives a reference that is valid as long as the module, and throws
  // ModuleError for a name that is empty, has a dot or is taken. An undefined tensor keeps the
  // place of an absent one, such as a bias. To tie two slots, assign one to the other.

  /// Makes a floating or complex `tensor` require grad.
  Tensor& add_parameter(std::string name, Tensor tensor);
  Tensor& add_buffer(std::string name, Tensor tensor, BufferOptions options = {});

  /// Takes a temporary. A named module is shared instead, and must already be some module's child.
  template <class M>
    requires std::derived_from<std::remove_cvref_t<M>, AnyModule>
  M& add_module(std::string name, M&& module) {
    return add_module(std::move(name), hold(std::forward<M>(module)));
  }
  template <std::derived_from<AnyModule> M>
  M& add_module(std::string name, const std::shared_ptr<M>& module) {
    adopt(std::move(name), module);
    return *module;
  }

  /// Puts another module at `path`, for all later calls. Its parent must look its children up as it
  /// calls them, as `Sequential` and unflattened modules do; otherwise this throws ModuleError.
  template <class M>
    requires std::derived_from<std::remove_cvref_t<M>, AnyModule>
  M& replace(std::string_view path, M&& module) {
    return replace(path, hold(std::forward<M>(module)));
  }
  template <std::derived_from<AnyModule> M>
  M& replace(std::string_view path, const std::shared_ptr<M>& module) {
    swap_in(path, module);
    return *module;
  }

  // Finding members. Each throws ModuleError, listing what there is.

  /// The empty path gives the module itself.
  [[nodiscard]] AnyModule& child(std::string_view path) const;
  [[nodiscard]] Tensor& parameter(std::string_view path) const;
  [[nodiscard]] Tensor& buffer(std::string_view path) const;
  /// A parameter or a buffer.
  [[nodiscard]] Tensor& state(std::string_view path) const;

  /// Its own, in the order in which they were added.
  [[nodiscard]] const Named& children() const { return children_; }
  /// The position among them of the one called `name`.
  [[nodiscard]] std::optional<size_t> find_child(std::string_view name) const;
  /// Every module beneath it, parents first, under each path that it has.
  [[nodiscard]] Named descendants() const;
  /// Those in it and beneath it that hold a tensor, under each path.
  [[nodiscard]] std::vector<Slot> slots() const;

  // These list a tied tensor once, under its first path.
  [[nodiscard]] std::vector<Tensor> parameters() const;
  [[nodiscard]] TensorMap named_parameters() const;
  [[nodiscard]] TensorMap named_buffers() const;

  /// The parameters and persistent buffers under all of their paths. The tensors are detached, and
  /// share memory with the module's.
  [[nodiscard]] TensorMap state_dict() const;

  /// Copies values into the module's own tensors, converting dtypes, but never complex to real.
  /// One path of a tied tensor is enough. If anything does not fit, this throws a ModuleError that
  /// lists all of it, and changes nothing.
  UnmatchedKeys load_state_dict(const TensorMap& state, LoadOptions options = {});

  // Hooks, which any thread may add or remove at any time. One that returns nothing, or None,
  // changes nothing. `args` is the tuple of the positional arguments, and a hook that has a
  // parameter after it is given the map of the keywords there. What is no tree shows as None.

  /// `hook(module, args)` may return other arguments: a tuple, or the only one. A hook that takes
  /// the keywords returns a pair of both.
  template <class F>
  HookHandle register_forward_pre_hook(F hook, HookOptions options = {}) {
    using enum detail::ModuleHook::Kind;
    return add_hook(detail::make_module_hook<forward_pre>(std::move(hook)), options);
  }
  /// `hook(module, args, result)` may return another result.
  template <class F>
  HookHandle register_forward_hook(F hook, HookOptions options = {}) {
    using enum detail::ModuleHook::Kind;
    return add_hook(detail::make_module_hook<forward>(std::move(hook)), options);
  }
  /// `hook(module, grad_output)` may return other gradients. It gets a `std::vector<Tensor>`, with
  /// one for each leaf of the result, undefined where none has arrived.
  template <class F>
  HookHandle register_full_backward_pre_hook(F hook, HookOptions options = {}) {
    using enum detail::ModuleHook::Kind;
    return add_hook(detail::make_module_hook<backward_pre>(std::move(hook)), options);
  }
  /// `hook(module, grad_input, grad_output)` may return another `grad_input`, which has a gradient
  /// for each leaf of `args`. The module must live until backward.
  template <class F>
  HookHandle register_full_backward_hook(F hook, HookOptions options = {}) {
    using enum detail::ModuleHook::Kind;
    return add_hook(detail::make_module_hook<backward>(std::move(hook)), options);
  }

  // These reach all modules beneath it too.

  /// Throws ModuleError, and changes nothing, if an unflattened module cannot be switched.
  void train(bool is_training = true);
  void eval() { train(false); }
  [[nodiscard]] bool is_training() const;

  /// Converts the floating and complex parameters, their gradients and such buffers. Handles on
  /// them, such as an optimiser's, stay valid. A complex tensor stays complex, and takes the
  /// precision of `dtype`.
  void to(DType dtype);
  /// Moves the parameters, their gradients and the buffers. Handles on them stay valid, and an
  /// optimiser moves its state at its next step.
  void to(Device device);

  /// Drops the parameters' gradients.
  void zero_grad();
  /// Freezes or thaws the floating and complex parameters.
  void requires_grad_(bool requires_grad = true);

  /// The name of its class: "strata::nn::Linear".
  [[nodiscard]] virtual std::string type_name() const;

 protected:
  /// What `call` runs. `Module` derives it from `forward`.
  virtual ValueTree forward_trees(const ValueTree& inputs);

  /// Whether it keeps no reference to a child, so that `replace` is safe.
  [[nodiscard]] virtual bool looks_children_up() const { return false; }

  /// Throws ModuleError if another module at `path`, where this one is, would not be called.
  virtual void check_replaceable(std::string_view /*path*/) const {}

  /// `is_training()`, for a layer that only passes it to operators as their `train` or `training`.
  /// Export then need not trace the other mode to find that out.
  [[nodiscard]] bool training_argument() const;

  // `train` calls the first of these on every module that it reaches, and then the second.

  /// Throws if the module itself cannot be put in this mode, with its parent or alone.
  virtual void check_mode(bool /*is_training*/, bool /*with_parent*/) const {}
  virtual void set_mode(bool is_training) { is_training_ = is_training; }

  /// Throws if the module itself cannot be converted. `to(dtype)` asks all before it changes any.
  virtual void check_conversion(DType /*dtype*/) const {}
  /// Called on every module that `to(dtype)` has reached.
  virtual void note_conversion(DType /*dtype*/) {}
  /// Called on every module that `to(device)` has reached.
  virtual void note_move(Device /*device*/) {}

  /// Throws ModuleError if a hook would miss some of its calls.
  virtual void check_hookable() const {}

  /// A module that was given by value or by reference, as `add_module` takes it.
  template <class M>
  [[nodiscard]] static std::shared_ptr<std::remove_cvref_t<M>> hold(M&& module) {
    if constexpr (std::is_lvalue_reference_v<M>) {
      return {module.owner(), &module};
    } else {
      return std::make_shared<M>(std::forward<M>(module));
    }
  }

 private:
  friend class detail::ModuleCore;
  struct Member;

  [[nodiscard]] const std::shared_ptr<detail::ModuleCore>& core();
  HookHandle add_hook(detail::ModuleHook hook, HookOptions options);
  [[nodiscard]] std::shared_ptr<AnyModule> owner();
  Tensor& add_member(std::string name, Tensor tensor, Slot::Kind kind);
  void adopt(std::string name, std::shared_ptr<AnyModule> module);
  void swap_in(std::string_view path, std::shared_ptr<AnyModule> module);
  void check_new_name(const std::string& name) const;
  void check_new_child(const AnyModule* module) const;
  [[nodiscard]] Member& member(std::string_view path, std::string_view noun) const;
  void add_slots(const std::string& prefix, std::vector<Slot>& slots) const;

  std::vector<std::unique_ptr<Member>> members_;
  Named children_;
  std::map<std::string, size_t, std::less<>> child_positions_;
  std::shared_ptr<detail::ModuleCore> core_;
  bool is_training_ = true;
};

/// The tree of modules, with their types and tensors.
[[nodiscard]] std::string to_string(const AnyModule& module);

}  // namespace strata::nn

template <std::derived_from<strata::nn::AnyModule> M>
struct fmt::formatter<M> : strata::detail::TextFormatter<M> {};

#pragma GCC visibility pop
