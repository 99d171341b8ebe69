#include <strata/core/detail/fake_storage.h>
#include <strata/dispatch/key_scope.h>
#include <strata/graph/detail/fakes.h>
#include <strata/modes/fake.h>

#include <algorithm>

namespace strata {
namespace {

/// Looks for parts with a tag that the whole lacks.
struct EffectWatch final : Mode {
  explicit EffectWatch(const Op& composite) : whole(composite) {}

  Values handle(const Op& op, Arguments args) override {
    for (const Tag tag : {Tag::random, Tag::effectful}) {
      has_found = has_found || (op.has_tag(tag) && !whole.has_tag(tag));
    }
    return op.call(args);
  }
  [[nodiscard]] bool needs_parts(const Op& /*composite*/) const override { return true; }

  Op whole;
  bool has_found = false;
};

}  // namespace

bool detail::decomposition_hides_effects(const Op& op, Arguments args) {
  FakeMode fakes({}, {.allows_unbacked = false});
  const Values stand_ins = map_tensors(args, [&](const Tensor& tensor) {
    return Tensor(tensor.spec(), make_fake_storage(fakes.shape_env(), INT64_MAX, tensor.device()),
                  Key::fake);
  });
  EffectWatch watch(op);
  Values results;
  try {
    const CleanStateScope clean;
    const ModeScope fake_scope(fakes);
    const ModeScope watch_scope(watch);
    results = op.decompose(stand_ins);
  } catch (const Error&) {
    return true;  // The parts then run, and give the error if it is the caller's.
  }
  bool hides = watch.has_found;
  for (size_t i = 0; i < stand_ins.size(); ++i) {
    if (op.schema().arguments[i].is_written()) {
      continue;
    }
    for_each_tensor(Arguments(stand_ins).subspan(i, 1), [&](const Tensor& argument) {
      hides = hides || argument.storage().version() != 0;
      for_each_tensor(
          results, [&](const Tensor& result) { hides = hides || result.shares_storage(argument); });
    });
  }
  return hides;
}

}  // namespace strata
