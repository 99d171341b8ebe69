#include "ir/program.h"

#include "ir/geometry.h"

namespace strata::planning {

const OpCall* Step::builtin_call() const {
  return is<Map>() ? static_cast<const OpCall*>(as<Map>()) : as<KernelCall>();
}

bool Step::calls(std::string_view full_name) const {
  return builtin_call() != nullptr && builtin_call()->op.full_name() == full_name;
}

bool Step::is_pure() const {
  if (const auto* const call = as<KernelCall>()) {
    return !has_effects && !call->op.schema().is_mutating();
  }
  return is_fusible() || is<Product, Pack, Layer, Attention>();
}

const View* Step::tensor(size_t argument) const {
  const CallArgument& given = builtin_call()->args[argument];
  return given.is_tensor() ? &reads[given.reads[0]] : nullptr;
}

const Value& Step::literal(size_t argument) const { return builtin_call()->args[argument].literal; }

bool Step::is_plain_map(std::string_view bare_name) const {
  if (!is<Map>() || as<Map>()->op.schema().bare_name() != bare_name) {
    return false;
  }
  return as<Map>()->args.size() < 3 || (literal(2).is_number() && literal(2).as<Scalar>().is(1));
}

View Program::add_temporary(TensorSpec spec) {
  spec.offset = 0;
  buffers.push_back({.spec = spec});
  return {static_cast<BufferId>(buffers.size() - 1), std::move(spec)};
}

View Program::add_constant(Tensor tensor) {
  View view = add_temporary(tensor.spec());
  buffers.back().kind = Buffer::Kind::constant;
  buffers.back().fixed = std::move(tensor);
  return view;
}

bool Program::is_own(const View& view) const {
  return buffers[view.buffer].is_private() && covers(view.spec, buffers[view.buffer].spec);
}

bool Program::is_fixed(const View& view) const {
  return buffers[view.buffer].fixed.defined() && is_static(view.spec);
}

Tensor Program::bake(const View& view) {
  Buffer& buffer = buffers[view.buffer];
  buffer.is_baked = true;
  TensorSpec spec = view.spec;
  spec.offset += buffer.fixed.sym_storage_offset();
  return {std::move(spec), buffer.fixed.storage()};
}

void append_name(std::string& name, std::string_view more) {
  name += name.empty() || more.empty() ? "" : " + ";
  name += more;
}

}  // namespace strata::planning
