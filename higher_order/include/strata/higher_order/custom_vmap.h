#pragma once

#include <strata/higher_order/detail/custom_call.h>

#include <concepts>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace strata {

class BatchFlags;

/// "(True, (False, None))"
[[nodiscard]] std::string to_string(const BatchFlags& flags);

/// A tree of bools that says which tensors of another tree are batched. It is written as a bool, in
/// braces, or as a C++ tree of bools, and read as `in_batched[0]` or `in_batched[1]["bias"]`.
class BatchFlags {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  BatchFlags(std::initializer_list<BatchFlags> children)
      : kind_(TreeStructure::Kind::tuple), children_(children) {}

  template <class Tree>
  BatchFlags(const Tree& flags) {
    if constexpr (std::is_same_v<Tree, bool>) {
      kind_ = TreeStructure::Kind::tensor;
      flag_ = flags;
    } else if constexpr (detail::is_instance<Tree, std::optional>) {
      *this = flags ? BatchFlags(*flags) : BatchFlags(std::nullopt);
    } else if constexpr (std::is_same_v<Tree, std::vector<bool>>) {
      kind_ = TreeStructure::Kind::list;
      for (const bool flag : flags) {
        children_.emplace_back(flag);
      }
    } else if constexpr (!std::is_same_v<Tree, std::nullopt_t>) {
      kind_ = detail::tree_kind<Tree>();
      static_assert(detail::tree_kind<Tree>() >= TreeStructure::Kind::tuple,
                    "the leaves must be bools");
      detail::for_each_child(flags, [&](std::string_view key, const auto& child) {
        children_.emplace_back(child);
        keys_.emplace_back(key);
      });
    }
  }

  /// Throws ValueError unless this is the flag of one tensor.
  operator bool() const;
  // NOLINTEND(google-explicit-constructor)

  /// The flags of a tree of this structure whose tensors have these dims.
  BatchFlags(const TreeStructure& tree, std::span<const BatchDim>& dims);

  // Each throws IndexError if there is no such child.
  [[nodiscard]] const BatchFlags& operator[](std::integral auto position) const {
    return child(static_cast<size_t>(position));
  }
  [[nodiscard]] const BatchFlags& operator[](const char* key) const;
  [[nodiscard]] size_t size() const { return children_.size(); }

  /// A dim of 0 or none for each tensor of `tree`, or nothing if the structures differ.
  [[nodiscard]] std::optional<std::vector<BatchDim>> dims_for(const TreeStructure& tree) const;

  friend std::string to_string(const BatchFlags& flags);

 private:
  [[nodiscard]] const BatchFlags& child(size_t position) const;

  TreeStructure::Kind kind_ = TreeStructure::Kind::none;
  bool flag_ = false;
  std::vector<BatchFlags> children_;
  std::vector<std::string> keys_;
};

namespace detail {

/// Throws ValueError, naming the rule, unless `out` has the structure of its flags and then that of
/// the function's own result, where that is known.
[[nodiscard]] std::vector<BatchDim> check_rule_result(std::string_view rule,
                                                      const TreeStructure& out,
                                                      const BatchFlags& out_batched,
                                                      const std::optional<TreeStructure>& expected);
[[noreturn]] void throw_no_vmap_rule();

/// A pair, or a struct, of which only the compiler can tell whether it has two fields.
template <class T>
concept ResultAndFlags = PairLike<T> || (!TupleLike<T> && std::is_aggregate_v<T>);

template <class Rule, class Size, class... P>
concept TakesAxisSize = ResultAndFlags<
    Plain<std::invoke_result_t<const Rule&, Size, const BatchFlags&, const Plain<P>&...>>>;

template <class Rule, class... P>
concept CustomVmapRule = TakesAxisSize<Rule, SymInt, P...> || TakesAxisSize<Rule, int64_t, P...>;

template <class Rule>
constexpr void refuse_custom_vmap_rule() {
  static_assert(always_false<Rule>,
                "the rule of custom_vmap is called as rule(axis_size, in_batched, args...), and "
                "returns std::pair(result, out_batched)");
}

struct RefusedCustomVmap : RefusedFunction<Tensor> {
  RefusedCustomVmap& def_vmap(const auto&... /*rule*/) { return *this; }
};

}  // namespace detail

template <class F, class Parameters = typename detail::Traits<F>::Parameters>
class CustomVmap;

/// A function over trees that `vmap` batches by a rule of yours. Copies share the rule.
template <class F, class... P>
class CustomVmap<F, detail::TypeList<P...>> {
  using Trees = detail::CustomTrees<F, detail::Plain<P>...>;
  struct Rule {
    std::function<detail::Batched(Trees&, SymInt, const detail::Batched&)> run;
    bool may_hold_tensors = false;
  };

 public:
  explicit CustomVmap(F f) : f_(std::move(f)) {}

  /// Sets the rule, replacing any earlier one. It is called as `rule(axis_size, in_batched,
  /// args...)`, where `axis_size` is a `SymInt` or an `int64_t` and `in_batched` is the
  /// `BatchFlags` of the arguments. Batched tensors have their examples at dim 0, and the others
  /// are as they were. It returns a pair of the result and its flags, with the examples of each
  /// flagged tensor at dim 0.
  ///
  /// Derivatives under `vmap` are those of the rule, which may then be called with no flag set.
  template <class Function>
  CustomVmap& def_vmap(Function rule, std::string name = "<unnamed>") {
    if constexpr (!detail::CustomVmapRule<Function, P...>) {
      detail::refuse_custom_vmap_rule<Function>();
    } else {
      rule_->may_hold_tensors = !std::is_trivially_destructible_v<Function>;
      rule_->run = [rule = std::move(rule), name = std::move(name)](Trees& trees, SymInt size,
                                                                    const detail::Batched& in) {
        std::span<const BatchDim> dims = in.dims;
        const BatchFlags in_batched(tree_structure(trees.call.inputs()), dims);
        const auto [out, out_batched] = std::apply(
            [&](const auto&... args) {
              if constexpr (std::is_invocable_v<const Function&, SymInt, const BatchFlags&, P...>) {
                return rule(size, in_batched, args...);
              } else {
                return rule(size.guard(), in_batched, args...);
              }
            },
            trees.arguments(in.tensors));
        if constexpr (std::is_same_v<std::remove_const_t<decltype(out)>, typename Trees::Result>) {
          if (!trees.call.has_result()) {  // The function could not be run on fakes.
            trees.call.remember(out);
          }
        }
        return detail::Batched{
            tree_leaves(out),
            detail::check_rule_result(name, tree_structure(out), out_batched,
                                      trees.call.has_result()
                                          ? std::optional(tree_structure(trees.call.skeleton()))
                                          : std::nullopt)};
      };
    }
    return *this;
  }

  /// Throws ValueError if there is no rule yet, even outside `vmap`.
  typename Trees::Result operator()(const detail::Plain<P>&... args) const {
    if (!rule_->run) {
      detail::throw_no_vmap_rule();
    }
    const auto add_rule = [&](detail::CustomFunction& function,
                              const std::shared_ptr<Trees>& trees) {
      function.rule_may_hold_tensors = rule_->may_hold_tensors;
      function.vmap = [rule = rule_->run, trees](SymInt size, const detail::Batched& in) {
        return rule(*trees, size, in);
      };
    };
    return detail::call_with_rule("custom_vmap", f_, add_rule, args...);
  }

 private:
  F f_;
  std::shared_ptr<Rule> rule_ = std::make_shared<Rule>();
};

/// `f` needs a plain signature, without `auto` parameters.
///
///     auto square = custom_vmap([](const Tensor& x) { return x * x; });
///     square.def_vmap([](SymInt, const BatchFlags& in_batched, const Tensor& x) {
///       return std::pair(x * x, in_batched[0]);
///     });
template <class F = detail::WrapOverloadedFunctionInALambda>
[[nodiscard]] auto custom_vmap(F f) {
  if constexpr (constexpr auto mistake =
                    detail::mistake_unless(detail::HasSignature<F>, detail::Mistake::no_signature);
                mistake == detail::Mistake::none) {
    return CustomVmap<F>(std::move(f));
  } else {
    detail::refuse_signature<mistake>();
    return detail::RefusedCustomVmap();
  }
}

/// A function like `f` that `vmap` batches with a `map`, so that `f` sees one example at a time. It
/// suits one that reads its data on the host, or whose temporaries are too large to batch.
template <class F>
[[nodiscard]] auto sequential_vmap(F f) {
  return [f = std::move(f)]<class... Args>(const Args&... args) {
    if constexpr (!detail::CallableWith<const F, Args...>) {
      detail::refuse_arguments<const F, Args...>();
      return detail::refused_result<detail::LikelyResult<F>>();
    } else {
      const auto add_rule = [](detail::CustomFunction& function, const auto& /*trees*/) {
        function.is_sequential = true;
      };
      return detail::call_with_rule("sequential_vmap", f, add_rule, args...);
    }
  };
}

}  // namespace strata

template <>
struct fmt::formatter<strata::BatchFlags> : strata::detail::TextFormatter<strata::BatchFlags> {};

#pragma GCC visibility pop
