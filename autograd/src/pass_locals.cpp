#include <strata/autograd/detail/pass_locals.h>

#include <utility>

namespace strata::autograd {
namespace {

constinit thread_local PassLocals* innermost_pass_locals = nullptr;

}  // namespace

PassLocals::PassLocals() : outer_(std::exchange(innermost_pass_locals, this)) {}

PassLocals::~PassLocals() { innermost_pass_locals = outer_; }

PassLocals* PassLocals::current() { return innermost_pass_locals; }

}  // namespace strata::autograd
