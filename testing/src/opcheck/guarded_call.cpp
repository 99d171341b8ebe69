#include "guarded_call.h"

#include <strata/core/unravel.h>
#include <strata/kernels/copy.h>
#include <strata/kernels/parallel.h>
#include <strata/kernels/pointwise.h>
#include <strata/kernels/reductions.h>
#include <strata/kernels/views.h>

#include <algorithm>
#include <cstring>

#include "device_guards.h"
#include "interruptions.h"

namespace strata::opchecking {
namespace {

std::string describe_access(const MemoryFault& fault, const Outcome& suspects) {
  const std::string_view verb = fault.is_write ? "writes" : "reads";
  if (fault.was_freed) {
    return fmt::format(
        "the kernel {} a tensor of {} bytes that has been freed, as a temporary such as "
        "`x.contiguous()` is at the end of its statement",
        verb, fault.bytes);
  }
  const std::string_view where = fault.offset < 0 ? "before the start" : "past the end";
  for (size_t i = 0; i < suspects.values.size(); ++i) {
    for (const Tensor& tensor : suspects.values[i].tensors()) {
      if (tensor.has_data() && tensor.storage().borrowed_data() == fault.buffer) {
        const int64_t width = element_size(tensor.dtype());
        const int64_t element = (fault.offset - (fault.offset < 0 ? width - 1 : 0)) / width;
        return fmt::format("the kernel {} {} of {} ({}): element {} of a storage that has {}", verb,
                           where, suspects.names[i], tensor.spec(), element, fault.bytes / width);
      }
    }
  }
  return fmt::format("the kernel {} {} of a tensor that was made during the call: byte {} of {}",
                     verb, where, fault.offset, fault.bytes);
}

void throw_if_strayed(const Trial& trial, Arguments args, Outcome suspects,
                      const DeviceGuards& guards) {
  std::optional<MemoryFault> fault = take_memory_fault();
  fault = fault ? fault : guards.find_fault();
  if (fault) {
    for (size_t i = 0; i < args.size(); ++i) {
      suspects.add(fmt::format("argument '{}'", trial.op.schema().arguments[i].name), args[i]);
    }
    throw StrayAccess(describe_access(*fault, suspects));
  }
}

/// Puts the default settings back.
struct UsualMemory {
  UsualMemory() = default;
  UsualMemory(const UsualMemory&) = delete;
  UsualMemory& operator=(const UsualMemory&) = delete;
  ~UsualMemory() { set_memory_settings({}); }
};

/// Leaves what was freed during the call in quarantine.
Outcome call_between_guards(const Trial& trial, const GuardedCall& how) {
  const DeviceGuards guards(devices_of(trial.args), how.poison);
  set_memory_settings({.poison = how.poison, .fit = how.fit});
  const Values args = how.arguments ? how.arguments() : trimmed_copies(trial);
  set_memory_settings({.poison = how.poison,
                       .fit = how.fit == Fit::start ? Fit::start : Fit::aligned_end,
                       .quarantines = true});
  Outcome outcome;
  try {
    outcome = trial.run(args);
  } catch (...) {
    throw_if_strayed(trial, args, {}, guards);
    throw;
  }
  throw_if_strayed(trial, args, outcome, guards);
  outcome.arguments = args;
  return outcome;
}

}  // namespace

Outcome run_guarded_in_place(const Trial& trial, const GuardedCall& how) {
  const UsualMemory afterwards;
  return call_between_guards(trial, how);
}

Outcome run_guarded(const Trial& trial, const GuardedCall& how) {
  const UsualMemory afterwards;
  Outcome outcome = snapshot(call_between_guards(trial, how));
  if (const std::optional<MemoryFault> fault = take_memory_fault()) {
    throw StrayAccess(fault->was_freed ? "a result wraps the memory of a tensor that has been freed"
                                       : "a result wraps more memory than its buffer has");
  }
  return outcome;
}

Outcome run_on_team(const Trial& trial, bool interrupts) {
  const Attempt attempt(trial, "on four threads");
  Outcome outcome;
  {
    // Copies are made on one thread, so that only the kernel is held up.
    std::optional<ForceThreads> team;
    std::optional<Interruptions> interruptions;
    const auto prepare = [&] {
      Values args = trimmed_copies(trial);
      team.emplace(team_size);
      if (interrupts) {
        interruptions.emplace();
      }
      return args;
    };
    outcome = run_guarded_in_place(trial, {.arguments = prepare});
  }
  return snapshot(std::move(outcome));
}

void require_no_stray_access() {
  if (const std::optional<MemoryFault> fault = take_memory_fault()) {
    throw StrayAccess(describe_access(*fault, {}));
  }
}

Values trimmed_copies(const Trial& trial) {
  if (trial.op.has_tag(Tag::addresses_storage)) {
    return trial.copies();
  }
  // A view keeps its offset, which its kernel may get wrong. Only the end of its storage moves.
  return trial.copies([&](const Tensor& tensor) {
    int64_t bytes = 0;
    for_each_tensor(trial.args, [&](const Tensor& other) {
      if (other.shares_storage(tensor)) {
        bytes = std::max(bytes, other.spec().extent().guard() * element_size(other.dtype()));
      }
    });
    const int64_t width = element_size(tensor.dtype());
    return slice(storage_of(tensor), 0, 0, (bytes + width - 1) / width);
  });
}

Tensor bits_of(const Tensor& tensor) {
  TensorSpec spec = parts_of(tensor).spec();
  const int64_t width = element_size(spec.dtype);
  spec.dtype = width == 1   ? DType::int8
               : width == 2 ? DType::int16
               : width == 4 ? DType::int32
                            : DType::int64;
  spec.is_number = false;
  return {spec, tensor.storage()};
}

int64_t poison_bits(uint8_t poison, DType dtype) {
  return static_cast<int64_t>(poison * 0x0101010101010101U) >>
         (64 - (8 * element_size(to_real(dtype))));
}

int64_t poisoned_elements(const Outcome& outcome) {
  int64_t count = 0;
  for_each_tensor(outcome.values, [&](const Tensor& tensor) {
    count +=
        sum(bits_of(tensor) == poison_bits(GuardedCall().poison, tensor.dtype())).item<int64_t>();
  });
  return count;
}

Outcome snapshot(Outcome outcome) {
  outcome.values = map_tensors(outcome.values, [](const Tensor& tensor) {
    const Tensor copy = Tensor::allocate({tensor.sym_sizes(), tensor.dtype()});
    if (tensor.device().is_cpu()) {
      bits_of(copy).copy_(bits_of(tensor));
    } else {
      copy.copy_(tensor.shallow_copy());  // A backend need not copy integers of every width.
    }
    return copy;
  });
  outcome.arguments.clear();
  return outcome;
}

std::optional<std::string> difference_in_bits(const Outcome& first, const Outcome& second) {
  if (first.values.size() != second.values.size()) {
    return fmt::format("the number of results is {} and then {}", first.values.size(),
                       second.values.size());
  }
  for (size_t i = 0; i < first.values.size(); ++i) {
    // Printed, a tensor stands as its dtype and shape, and a number is exact.
    if (strata::to_string(first.values[i]) != strata::to_string(second.values[i])) {
      return fmt::format("{} is {} and then {}", first.names[i], first.values[i], second.values[i]);
    }
    if (!first.values[i].is_tensor()) {
      continue;
    }
    const auto& a = first.values[i].as<Tensor>();
    const auto& b = second.values[i].as<Tensor>();
    const std::byte* const x = a.storage().borrowed_data();
    const std::byte* const y = b.storage().borrowed_data();
    const int64_t bytes = a.storage().bytes();
    if (bytes > 0 && std::memcmp(x, y, bytes) != 0) {
      const int64_t at = (std::mismatch(x, x + bytes, y).first - x) / element_size(a.dtype());
      const auto text_of = [&](const Tensor& tensor) {
        const Tensor element = tensor.view({-1})[at];
        return is_complex(tensor.dtype()) ? strata::to_string(element.item())
                                          : fmt::to_string(element.item<double>());
      };
      return fmt::format("{} at {} is {} and then {}", first.names[i], unravel(at, a.sizes()),
                         text_of(a), text_of(b));
    }
  }
  return std::nullopt;
}

}  // namespace strata::opchecking
