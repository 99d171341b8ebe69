#include <strata/autograd/grad_mode.h>
#include <strata/core/allocator.h>
#include <strata/core/detail/lasting_memory.h>
#include <strata/dispatch/detail/assumptions.h>
#include <strata/dispatch/key_scope.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/views.h>
#include <strata/nn/detail/quantize.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "module_core.h"
#include "quantize/stand_in.h"

namespace strata {

WeightFormat parse_weight_format(std::string_view name) {
  if (name != "bfloat16" && name != "int8" && name != "int4") {
    throw ValueError("the weight format is {:?}, but must be bfloat16, int8 or int4", name);
  }
  return name == "int4"   ? WeightFormat::int4
         : name == "int8" ? WeightFormat::int8
                          : WeightFormat::bfloat16;
}

std::vector<detail::TiedWeight> detail::convertible_weights(const TensorMap& tensors,
                                                            WeightFormat format,
                                                            const QuantizeOptions& options) {
  std::vector<TiedWeight> weights;
  std::unordered_map<const void*, std::vector<size_t>> by_storage;
  for (const auto& [path, tensor] : tensors) {
    std::vector<size_t>& sharers = by_storage[tensor.storage().impl()];
    const auto tied = std::ranges::find_if(sharers, [&, &own = tensor](size_t other) {
      return identical(weights[other].tensor.spec(), own.spec());
    });
    if (tied != sharers.end()) {
      weights[*tied].paths.push_back(path);
    } else {
      sharers.push_back(weights.size());
      weights.push_back({tensor, {path}});
    }
  }
  const int64_t narrowest = format == WeightFormat::bfloat16 ? 4 : 2;
  std::erase_if(weights, [&](const TiedWeight& weight) {
    const Tensor& tensor = weight.tensor;
    return tensor.dim() != 2 || tensor.numel() == 0 || !is_floating(tensor.dtype()) ||
           element_size(tensor.dtype()) < narrowest ||
           (options.filter && !std::ranges::all_of(weight.paths, options.filter));
  });
  return weights;
}

NarrowMatrix detail::quantize_weight(const TiedWeight& weight, WeightFormat format,
                                     bool transposes) {
  const CleanStateScope clean;
  const NoGradScope no_grad;
  try {
    return quantize_matrix(transposes ? t(weight.tensor) : weight.tensor, format);
  } catch (const ValueError& error) {
    throw ValueError("cannot quantise '{}': {}; leave it out with a filter", weight.paths[0],
                     error.what());
  }
}

void detail::settle_codes(std::span<NarrowMatrix> matrices) {
  const CleanStateScope clean;
  const LastingBuffersScope lasting;
  for (NarrowMatrix& matrix : matrices) {
    matrix.codes = clone(matrix.codes);
  }
}

void detail::release_old_weights() { set_memory_cache_limit(set_memory_cache_limit(0)); }

namespace {

std::vector<std::string> convert_parameters(nn::AnyModule& module, WeightFormat format,
                                            const QuantizeOptions& options) {
  TensorMap tensors;
  std::set<std::string> buffers;
  for (const nn::Slot& slot : module.slots()) {
    tensors[slot.path] = *slot.tensor;
    if (slot.kind != nn::Slot::Kind::parameter) {
      buffers.insert(slot.path);
    }
  }
  std::vector<detail::TiedWeight> weights = detail::convertible_weights(tensors, format, options);
  std::erase_if(weights, [&](const detail::TiedWeight& weight) {
    return std::ranges::any_of(weight.paths,
                               [&](const std::string& path) { return buffers.contains(path); });
  });
  std::vector<NarrowMatrix> narrow;
  narrow.reserve(weights.size());
  for (const detail::TiedWeight& weight : weights) {
    narrow.push_back(detail::quantize_weight(weight, format));
    for (const std::string& path : weight.paths) {
      for (const std::string_view suffix : {detail::codes_suffix, detail::scales_suffix}) {
        detail::ModuleCore::check_free(module, path + std::string(suffix));
      }
    }
  }
  detail::settle_codes(narrow);
  std::vector<std::string> paths;
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tensor weight = detail::make_narrow_weight(narrow[i], weights[i].tensor.dtype());
    for (const std::string& path : weights[i].paths) {
      paths.push_back(path);
      module.state(path) = weight;
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

std::vector<std::string> quantize_weights(nn::AnyModule& module, WeightFormat format,
                                          const QuantizeOptions& options) {
  detail::Assumptions::refuse("quantises a module");
  std::vector<std::string> paths = convert_parameters(module, format, options);
  detail::release_old_weights();
  return paths;
}

}  // namespace strata
