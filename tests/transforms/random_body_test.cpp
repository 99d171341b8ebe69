#include <rapidcheck/gtest.h>
#include <strata/strata.h>

#include "scratch_folder.h"
#include "support.h"

// Random programs whose bodies have hooks, modes, writes and stores must mean what plain C++ loops
// and branches do. Each test says which of them it lets be refused.
namespace strata {
namespace {

using BodyStep = std::function<Tensor(const Tensor&)>;

enum class Act : uint8_t {
  // These open a body around all that follows.
  map,
  scan,
  cond,
  while_loop,
  switch_case,
  checkpoint,
  // A graph holds these.
  compute,
  write_own,
  without_grad,
  // It does not hold these.
  hook,
  mode,
  store,
  append,
  write_outside,
};

constexpr std::array act_names = {"map",          "scan",         "cond",    "while_loop",
                                  "switch_case",  "checkpoint",   "compute", "write_own",
                                  "without_grad", "hook",         "mode",    "store",
                                  "append",       "write_outside"};

struct RoundsProducts final : Mode {
  Values handle(const Op& op, Arguments args) override {
    Values results = op.call(args);
    return op.name() == "aten::mul" ? Values{round(results[0].as<Tensor>() * 4) / 4} : results;
  }
};

/// One run of a list of acts, with the operators or with C++'s own control flow.
class BodyRun {
 public:
  BodyRun(std::span<const Act> acts, bool is_plain, const Tensor& x)
      : acts_(acts), is_plain_(is_plain), weight_(cos(x)), stored_(x * 0), cache_(x.detach() * 0) {}

  Tensor operator()(const Tensor& x) {
    Tensor total = from(0, x);
    total = total + stored_ + cache_;
    for (size_t i = 0; i < appended_.size(); ++i) {
      total = total + appended_[i] / static_cast<double>(i + 2);
    }
    return total;
  }

 private:
  Tensor from(size_t position, Tensor h) {
    for (; position < acts_.size(); ++position) {
      if (acts_[position] <= Act::checkpoint) {
        const BodyStep rest = [&](const Tensor& v) { return from(position + 1, v); };
        return is_plain_ ? plainly(acts_[position], rest, h) : captured(acts_[position], rest, h);
      }
      h = step(acts_[position], h);
    }
    return h * 1.5;
  }

  Tensor step(Act act, const Tensor& h) {
    switch (act) {
      case Act::write_own: return tanh(h.clone().mul_(0.5).add_(weight_));
      case Act::without_grad: return h + ungraded([&] { return sin(h); });
      case Act::hook: {
        Tensor hooked = h + 1;
        if (hooked.requires_grad()) {
          hooked.register_hook([](const Tensor& grad) { return grad * -2; });
        }
        return hooked;
      }
      case Act::mode: {
        RoundsProducts mode;
        const ModeScope scope(mode);
        return h * 0.7;
      }
      case Act::store: stored_ = stored_ * 0.5 + h; return h;
      case Act::append: return appended_.emplace_back(sin(h));
      case Act::write_outside: return h + ungraded([&] { return cache_.add_(h).clone(); });
      default: return sin(h) * weight_;
    }
  }

  static Tensor ungraded(const std::function<Tensor()>& f) {
    const NoGradScope no_grad;
    return f();
  }

  static Tensor other_way(const Tensor& h) { return cos(h); }

  static Tensor plainly(Act act, const BodyStep& rest, const Tensor& h) {
    switch (act) {
      case Act::map: {
        const Tensor first = rest(h * 1);
        return first + rest(h * 0.5);
      }
      case Act::scan: return rest(rest(h + 1) + 2);
      case Act::cond: return rest(h * 1);
      case Act::while_loop: return rest(rest(h * 1));
      case Act::switch_case: return rest(h + 1);
      default: return rest(h);
    }
  }

  /// The selectors are computed from `h`, so that they are batched and traced with it.
  static Tensor captured(Act act, const BodyStep& rest, const Tensor& h) {
    const auto zero = [&] { return isnan(h).sum(); };
    switch (act) {
      case Act::map: return map(rest, stack({h * 1, h * 0.5})).sum(0);
      case Act::scan:
        return scan([&](const Tensor& c, const Tensor& x) { return std::pair(rest(c + x), x); }, h,
                    arange(2, h.dtype()) + 1)
            .first;
      case Act::cond: return cond(zero() > 0, other_way, rest, h * 1);
      case Act::while_loop:
        return while_loop(
                   [](const Tensor& i, const Tensor& /*v*/) { return i < 2; },
                   [&](const Tensor& i, const Tensor& v) { return std::pair(i + 1, rest(v)); },
                   std::pair(zero(), h * 1))
            .second;
      case Act::switch_case:
        return switch_case(zero() + 1, std::vector<BodyStep>{other_way, rest, other_way}, h + 1);
      default: return checkpoint(rest, h);
    }
  }

  std::span<const Act> acts_;
  bool is_plain_;
  Tensor weight_;
  Tensor stored_;
  Tensor cache_;
  std::vector<Tensor> appended_;
};

struct BodyProgram {
  [[nodiscard]] BodyStep function(bool is_plain) const {
    return [this, is_plain](const Tensor& x) { return BodyRun(acts, is_plain, x)(x); };
  }

  /// Whether one of `inner` stands in a body of one of `outer`, or in any.
  [[nodiscard]] bool has(std::initializer_list<Act> inner,
                         std::initializer_list<Act> outer = {Act::map, Act::scan, Act::cond,
                                                             Act::while_loop, Act::switch_case,
                                                             Act::checkpoint}) const {
    return std::find_first_of(std::ranges::find_first_of(acts, outer), acts.end(), inner.begin(),
                              inner.end()) != acts.end();
  }

  /// Whether a body's effects hang on a selector, which has no value in a trace or a batch.
  [[nodiscard]] bool selects_effects() const {
    return has({Act::hook, Act::mode, Act::store, Act::append},
               {Act::cond, Act::while_loop, Act::switch_case});
  }

  /// An append cannot be taken back, so it needs a first call that is captured whole and then runs.
  [[nodiscard]] bool strands_append() const {
    const auto body = std::ranges::find_if(acts, [](Act act) { return act <= Act::checkpoint; });
    const bool nests_selector = std::any_of(std::next(body), acts.end(), [](Act act) {
      return act == Act::cond || act == Act::while_loop || act == Act::switch_case;
    });
    return has({Act::append}) && (has({Act::hook, Act::mode}) || nests_selector);
  }

  std::vector<Act> acts;
};

BodyProgram draw_body_program() {
  const auto draw = [](Act first, Act last) {
    return static_cast<Act>(*rc::gen::resize(
        100, rc::gen::inRange(static_cast<int>(first), static_cast<int>(last) + 1)));
  };
  BodyProgram program{{draw(Act::compute, Act::write_outside), draw(Act::map, Act::checkpoint)}};
  for (int count = *rc::gen::resize(100, rc::gen::inRange(1, 5)); count > 0; --count) {
    program.acts.push_back(draw(count == 3 ? Act::map : Act::compute, Act::write_outside));
  }
  for (const Act act : program.acts) {
    RC_LOG() << act_names.at(static_cast<size_t>(act)) << '\n';
  }
  return program;
}

Tensor body_input() { return tensor({0.31, -1.17, 2.03}, DType::float64); }

/// The value, and the gradient on the tape.
Tensor with_tape_gradient(const BodyStep& f) {
  const Tensor x = body_input().requires_grad_();
  const Tensor y = f(x);
  return stack({y, gradients(sin(y).sum(), {x})[0]});
}

void assert_plain_or_refused(const std::function<Tensor()>& actual, const Tensor& expected,
                             bool may_be_refused) {
  Tensor found;
  try {
    found = actual();
  } catch (const Error& error) {
    RC_LOG() << error.what() << '\n';
    RC_ASSERT(may_be_refused);
    return;
  }
  RC_ASSERT(found.has_data());
  if (const auto difference = describe_difference(found, expected)) {
    RC_FAIL(*difference);
  }
}

struct BodyUse {
  const char* name;
  Tensor (*run)(const BodyStep& f);
  bool has_grad = true;
  bool batches = false;
};

Tensor body_loss(const BodyStep& f, const Tensor& x) { return sin(f(x)).sum(); }

constexpr std::array body_uses = {
    BodyUse{"the tape", with_tape_gradient},
    BodyUse{"no grad",
            [](const BodyStep& f) {
              const NoGradScope no_grad;
              return f(body_input());
            },
            false},
    BodyUse{"functionalize",
            [](const BodyStep& f) { return with_tape_gradient(functionalize(f)); }},
    BodyUse{"grad",
            [](const BodyStep& f) { return grad(std::bind_front(body_loss, f))(body_input()); }},
    BodyUse{
        "compile",
        [](const BodyStep& f) {
          const CleanStateScope clean;
          return with_tape_gradient(compile(f));
        },
    },
    BodyUse{
        "compile of grad",
        [](const BodyStep& f) {
          const CleanStateScope clean;
          return compile(grad(std::bind_front(body_loss, f)))(body_input());
        },
    },
    BodyUse{"grad of grad",
            [](const BodyStep& f) {
              const BodyStep slope = grad(std::bind_front(body_loss, f));
              return grad(std::bind_front(body_loss, slope))(body_input());
            }},
    BodyUse{"jvp",
            [](const BodyStep& f) { return jvp(f, body_input(), cos(body_input())).second; }},
    BodyUse{"vmap",
            [](const BodyStep& f) {
              return with_tape_gradient(
                  [&](const Tensor& x) { return vmap(f)(stack({x, -x})).sum(0); });
            },
            true, true},
    BodyUse{"vmap of grad",
            [](const BodyStep& f) {
              return vmap(grad(std::bind_front(body_loss, f)))(
                  stack({body_input(), -body_input()}));
            },
            true, true},
};

RC_GTEST_PROP(RandomProgram, WithEffectsInBodiesMatchesPlainLoopsUnderEveryTransform, ()) {
  const BodyProgram program = draw_body_program();
  for (const BodyUse& use : body_uses) {
    RC_LOG() << "under " << use.name << '\n';
    const bool writes = program.has({Act::write_outside}, {Act::map}) ||
                        (program.has({Act::write_outside}) && use.has_grad);
    assert_plain_or_refused(
        [&] { return use.run(program.function(false)); }, use.run(program.function(true)),
        writes || program.strands_append() || (use.batches && program.selects_effects()));
  }
}

RC_GTEST_PROP(RandomProgram, WithEffectsInBodiesMatchesPlainLoopsTracedSavedAndLoaded, ()) {
  const BodyProgram program = draw_body_program();
  const BodyStep f = program.function(false);
  const Tensor expected = with_tape_gradient(program.function(true));
  const auto holds = [&](Act act) { return std::ranges::count(program.acts, act) > 0; };
  const bool may_refuse_value =
      program.has({Act::write_outside}) || program.strands_append() || program.selects_effects();
  const auto check = [&](const std::function<BodyStep()>& make, bool may_be_refused) {
    BodyStep made;
    const auto value = [&] { return (made = make())(body_input().requires_grad_()); };
    assert_plain_or_refused(value, expected[0], may_be_refused);
    if (made) {
      assert_plain_or_refused([&] { return with_tape_gradient(made); }, expected,
                              may_be_refused || holds(Act::mode));
    }
  };
  const Tensor example = ones({3}, DType::float64).requires_grad_();
  check([&] { return trace(f, example); }, may_refuse_value);

  const ScratchFolder folder;
  const std::string path = folder.path() + "/body.pt2";
  const auto saved_and_loaded = [&]() -> BodyStep {
    nn::Lambda module(f);
    save_program(export_program(module, example), path);
    return [loaded = std::make_shared<ExportedProgram>(load_program(path))](const Tensor& x) {
      return Tensor((*loaded)(x));
    };
  };
  check(saved_and_loaded, may_refuse_value || holds(Act::hook));  // A file holds no C++ function.
}

}  // namespace
}  // namespace strata
