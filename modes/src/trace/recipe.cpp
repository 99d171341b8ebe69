#include "trace/recipe.h"

#include <strata/autograd/detail/stand_in.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/numbers.h>

#include <algorithm>

#include "trace/live_fakes.h"

namespace strata::detail {
namespace {

/// Following a recipe and freeing one both recurse.
constexpr int deepest_recipe = 64;

bool is_plain_literal(const Value& argument) {
  bool is_plain = argument.kind() != Value::Kind::callable;
  if (is_plain && argument.tensors().empty()) {
    (void)map_numbers(argument, [&](const Scalar& number) {
      is_plain = is_plain && !number.is_symbolic();
      return number;
    });
  }
  return is_plain;
}

}  // namespace

std::shared_ptr<Recipe> Recipe::of_call(const Op& op, Arguments args) {
  std::vector<std::shared_ptr<Recipe>> ingredients;
  bool is_known = true;
  for_each_tensor(args, [&](const Tensor& tensor) {
    std::shared_ptr<Recipe> own = is_known ? of_fake(tensor) : nullptr;
    is_known = own != nullptr && own->depth_ < deepest_recipe;
    if (is_known) {
      ingredients.push_back(std::move(own));
    }
  });
  if (!is_known || op.schema().is_mutating() || op.has_tag(Tag::random) ||
      op.has_tag(Tag::effectful) || !std::ranges::all_of(args, is_plain_literal)) {
    return nullptr;
  }
  auto recipe = std::make_shared<Recipe>(Tensor());
  recipe->op_ = op;
  recipe->args_ = map_tensors(args, [](const Tensor&) { return placeholder_leaf(); });
  for (const std::shared_ptr<Recipe>& each : ingredients) {
    recipe->depth_ = std::max(recipe->depth_, each->depth_ + 1);
  }
  recipe->ingredients_ = std::move(ingredients);
  return recipe;
}

std::shared_ptr<Recipe> Recipe::of_fake(const Tensor& fake) {
  const LiveFakes::Identity* const identity = LiveFakes::identity_of(fake);
  return identity != nullptr && identity->recipe && fake.storage().version() == 0 &&
                 !tracks_grad(fake)
             ? identity->recipe
             : nullptr;
}

const Tensor& Recipe::value() {
  if (op_ && !value_.defined()) {
    const CleanStateScope unseen;
    auto next = ingredients_.begin();
    const Values args = map_tensors(args_, [&](const Tensor&) { return (*next++)->value(); });
    value_ = op_->call(args)[0].as<Tensor>();
  }
  return value_;
}

}  // namespace strata::detail
