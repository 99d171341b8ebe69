#include <functional>
#include <thread>

#include "test_ops.h"

namespace strata::test {
namespace {

using Modes = WithOps;

/// Notes each call, runs `before`, and passes the call on.
struct Noting : Mode {
  Noting(Events& events, const std::string& label, Key key = Key::user)
      : Mode(key), pass_on(noting(events, label)) {}

  Values handle(const Op& op, Arguments args) override {
    before();
    return pass_on(op, args);
  }

  std::function<void()> before = [] {};
  std::function<Values(const Op&, Arguments)> pass_on;
};

struct Special final : Noting {
  using Noting::Noting;
};

TEST_F(Modes, NestInnermostFirstWithinAKeyAndInKeyOrderAcross) {
  Noting high(events, "high", Key::autocast);
  Noting outer(events, "outer");
  Noting inner(events, "inner");
  Noting low(events, "low", Key::proxy);
  {
    const ModeScope a(outer);
    const ModeScope b(high);
    const ModeScope c(low);
    const ModeScope d(inner);
    EXPECT_EQ(current_mode(), &inner);
    EXPECT_THAT(inc(zero), HasValues(1));
  }
  inc(zero);
  EXPECT_THAT(events, ElementsAre("high inc", "inner inc", "outer inc", "low inc"));
}

TEST_F(Modes, APreAutogradModeSeesCompositesWhole) {
  Noting whole(events, "whole", Key::pre_autograd);
  Noting parts(events, "parts");
  const ModeScope a(whole);
  const ModeScope b(parts);
  twice(zero);
  EXPECT_THAT(events, ElementsAre("whole twice", "parts inc", "parts inc"));
  EXPECT_THROW(Noting(events, "", Key::composite), DispatchError);
}

TEST_F(Modes, AHandlersOwnCallsReachOnlyTheModesBeneathIt) {
  Noting above(events, "above", Key::pre_autograd);
  Noting outer(events, "outer");
  Noting inner(events, "inner");
  inner.before = [&] {
    EXPECT_EQ(current_mode(), &outer);
    EXPECT_EQ(mode_depth(Key::pre_autograd), 0);
    twice(zero);
  };
  const ModeScope a(above);
  const ModeScope b(outer);
  const ModeScope c(inner);
  inc(zero);
  EXPECT_THAT(events, ElementsAre("above inc", "outer inc", "outer inc", "inner inc", "outer inc"));
}

TEST_F(Modes, ScopesOpenedInsideAHandlerWorkAsUsual) {
  Noting outer(events, "outer");
  Noting inner(events, "inner");
  Noting hidden(events, "hidden", Key::pre_autograd);
  Noting same_key(events, "same");
  Noting higher_key(events, "higher", Key::pre_autograd);
  inner.before = [&] {
    const ModeScope a(same_key);
    const ModeScope b(higher_key);
    EXPECT_EQ(mode_depth(), 2);
    inc(zero);
  };
  const ModeScope a(outer);
  const ModeScope b(inner);
  const ModeScope c(hidden);
  inc(zero);
  EXPECT_THAT(events, ElementsAre("hidden inc", "higher inc", "same inc", "outer inc", "inner inc",
                                  "outer inc"));
  EXPECT_EQ(mode_depth(), 2);
}

TEST_F(Modes, AHandlerMayEnterItsOwnModeAgain) {
  Noting mode(events, "mode", Key::pre_autograd);
  mode.before = [&, entered = false]() mutable {
    if (!std::exchange(entered, true)) {
      const ModeScope again(mode);
      inc(zero);
    }
  };
  const ModeScope scope(mode);
  twice(zero);
  EXPECT_THAT(events, ElementsAre("mode inc", "mode twice"));
}

TEST_F(Modes, ABackendKernelRunsWithEveryModeOff) {
  const auto both =
      lib.define<Unary>("both(Tensor x) -> Tensor").kernel(Key::cpu, [&](const Tensor& x) {
        return twice(x);
      });
  Noting mode(events, "mode");
  both.fallthrough(Key::user);
  const ModeScope scope(mode);
  EXPECT_THAT(both(zero), HasValues(2));
  EXPECT_THAT(events, IsEmpty());
}

TEST_F(Modes, ExcludingAKeyHidesItsModesButNotLaterOnes) {
  Noting early(events, "early");
  Noting late(events, "late");
  const ModeScope a(early);
  {
    const ExcludeKeys exclude(Key::user);
    {
      const ModeScope b(late);
      inc(zero);
    }
    inc(zero);
  }
  inc(zero);
  EXPECT_THAT(events, ElementsAre("late inc", "early inc"));
}

TEST_F(Modes, AnOperatorsOwnKernelIsHandedAModeOfItsClass) {
  Special special(events, "special");
  Noting plain(events, "plain");
  inc.kernel(Key::user, [&](Special& mode, const Tensor& x) {
    EXPECT_EQ(&mode, &special);
    return inc(inc(x));
  });
  const ModeScope a(plain);
  const ModeScope b(special);
  EXPECT_THAT(inc(zero), HasValues(2));
  EXPECT_THAT(events, ElementsAre("plain inc", "plain inc"));
}

TEST_F(Modes, TransformsShareOneStackInEntryOrder) {
  std::array keys = {Key::functionalize, Key::grad, Key::vmap};
  inc.kernel(Key::grad, [&](Noting&, const Op& op, Arguments args) {
    events.emplace_back("rule");
    return op.call(args);
  });
  do {
    Noting outer(events, "outer", keys[0]);
    Noting middle(events, "middle", keys[1]);
    Noting inner(events, "inner", keys[2]);
    const ModeScope a(outer);
    const ModeScope b(middle);
    const ModeScope c(inner);
    EXPECT_EQ(mode_depth(Key::jvp), 3);
    inc(zero);
    Events expected{"outer inc", "middle inc", "inner inc"};
    expected[std::ranges::find(keys, Key::grad) - keys.begin()] = "rule";
    std::ranges::reverse(expected);
    EXPECT_EQ(std::exchange(events, {}), expected);
  } while (std::ranges::next_permutation(keys).found);
}

TEST_F(Modes, FallingThroughOneTransformStillVisitsTheOthers) {
  inc.fallthrough(Key::vmap);
  Noting outer(events, "outer", Key::grad);
  Noting inner(events, "inner", Key::vmap);
  const ModeScope a(outer);
  const ModeScope b(inner);
  inc(zero);
  EXPECT_THAT(events, ElementsAre("outer inc"));
}

TEST_F(Modes, AnExceptionLeavesTheStacksAsTheyWere) {
  Noting outer(events, "outer");
  Noting inner(events, "inner");
  Noting level(events, "level", Key::vmap);
  {
    const ModeScope a(outer);
    {
      const ModeScope b(inner);
      inner.before = [] { throw std::runtime_error("no"); };
      EXPECT_THROW(twice(zero), std::runtime_error);
      EXPECT_EQ(mode_depth(), 2);
      EXPECT_THROW(
          {
            const ModeScope c(level);
            inc(zero);
          },
          std::runtime_error);
      EXPECT_EQ(mode_depth(Key::vmap), 0);
      inner.before = [] {};
      inc(zero);
    }
    EXPECT_EQ(mode_depth(), 1);
  }
  EXPECT_EQ(mode_depth(), 0);
  inc(zero);
  EXPECT_THAT(events, ElementsAre("level inc", "inner inc", "outer inc"));
}

TEST_F(Modes, ScopesMayEndOutOfOrder) {
  Noting outer(events, "outer");
  Noting inner(events, "inner");
  std::optional<ModeScope> a(std::in_place, outer);
  std::optional<ModeScope> b(std::in_place, inner);
  a.reset();
  inc(zero);
  b.reset();
  inc(zero);
  EXPECT_THAT(events, ElementsAre("inner inc"));
}

TEST_F(Modes, AScopeMayEndOrBeginWhileOtherKeysAreExcluded) {
  Noting mode(events, "mode");
  std::optional<ModeScope> scope(std::in_place, mode);
  {
    const ExcludeKeys exclude(low_key());
    scope.reset();
  }
  EXPECT_THAT(inc(zero), HasValues(1));
  EXPECT_THAT(events, IsEmpty());
  {
    const ExcludeKeys exclude(low_key());
    scope.emplace(mode);
  }
  inc(zero);
  EXPECT_THAT(events, ElementsAre("mode inc"));
}

TEST_F(Modes, BelongToOneThreadAtATime) {
  Noting mode(events, "mode");
  {
    const ModeScope scope(mode);
    std::thread([&] {
      inc(zero);
      EXPECT_THROW(const ModeScope shared(mode), DispatchError);
      EXPECT_EQ(mode_depth(), 0);
    }).join();
  }
  EXPECT_THAT(events, IsEmpty());
  std::thread([&] {
    const ModeScope scope(mode);
    inc(zero);
  }).join();
  EXPECT_THAT(events, ElementsAre("mode inc"));
}

TEST_F(Modes, AThreadSafeOneMayBeEnteredByMany) {
  struct Counter final : Mode {
    Values handle(const Op& op, Arguments args) override {
      ++calls;
      return op.call(args);
    }
    [[nodiscard]] bool is_thread_safe() const override { return true; }
    std::atomic<int> calls = 0;
  } counter;
  const auto work = [&] {
    const ModeScope scope(counter);
    for (int i = 0; i < 100; ++i) {
      twice(zero);
    }
  };
  const ModeScope scope(counter);
  std::thread other(work);
  std::thread(work).join();
  other.join();
  EXPECT_EQ(counter.calls, 400);
}

}  // namespace
}  // namespace strata::test
