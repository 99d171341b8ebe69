#include <strata/autograd/autograd.h>
#include <strata/autograd/detail/stand_in.h>
#include <strata/graph/graph.h>
#include <strata/modes/detail/register.h>
#include <strata/modes/fake.h>
#include <strata/modes/low_level.h>

#include <algorithm>

// Each is a composite that does what the traced function did. So it works under every transform,
// and a trace of the graph records it again.
namespace strata {
namespace {

void add_recorded_hook(const Tensor& self, const CallablePtr& hook) {
  if (self.requires_grad()) {
    self.register_hook(
        [hook](const Tensor& grad) { return hook->call(Values{grad})[0].as<Tensor>(); });
  }
}

void check_requires_grad(const Tensor& self, bool expected) {
  if (is_fake(self) && current_mode(Key::proxy) == nullptr) {
    return;  // Only shapes are being worked out.
  }
  if (self.requires_grad() != expected) {
    throw GuardError(
        "the traced function asked whether a {} tensor requires grad, which it {} then but {} now; "
        "trace it again with arguments like these, and in this grad mode",
        Value(self), expected ? "did" : "did not", expected ? "does not" : "does");
  }
}

bool is_inside_jvp() {
  const detail::ModeFrame* frame = detail::thread_state.frames;
  while (frame != nullptr && frame->mode->key() != Key::jvp) {
    frame = frame->next;
  }
  return frame != nullptr;
}

void refuse_derivatives(const Tensor& self, const std::vector<Tensor>& sources,
                        const std::string& origin) {
  const auto refuse = [origin](const Tensor& /*grad*/) -> Tensor {
    throw AutogradError(
        "a mode replaced the result of {} while it was traced, so the graph cannot give the "
        "function's gradient; trace the backward pass too, or give the mode Key::pre_autograd",
        origin);
  };
  if (!is_grad_enabled()) {
    return;
  }
  if (is_inside_jvp() ||
      (!self.requires_grad() && std::ranges::any_of(sources, &Tensor::requires_grad))) {
    refuse(self);
  }
  if (detail::tracks_grad(self)) {
    self.register_hook(refuse);
  }
}

}  // namespace

void detail::register_trace_effects(Library& lib) {
  lib.define("register_hook(Tensor self, Callable hook) -> ()").composite(add_recorded_hook);
  lib.define("assert_requires_grad(Tensor self, bool expected) -> ()")
      .composite(check_requires_grad);
  lib.define("forbid_gradient(Tensor self, Tensor[] sources, str origin) -> ()")
      .composite(refuse_derivatives);
}

void low_level::register_hook(const Tensor& self, const CallablePtr& hook) {
  static const Op op = get_op("strata::register_hook");
  (void)op.call({self, hook});
}

void low_level::assert_requires_grad(const Tensor& self, bool expected) {
  static const Op op = get_op("strata::assert_requires_grad");
  (void)op.call({self, expected});
}

void low_level::forbid_gradient(const Tensor& self, std::span<const Tensor> sources,
                                const std::string& origin) {
  static const Op op = get_op("strata::forbid_gradient");
  (void)op.call({self, std::vector(sources.begin(), sources.end()), origin});
}

}  // namespace strata
