#include <strata/core/detail/lasting_memory.h>
#include <strata/dispatch/key_scope.h>
#include <strata/export/pt2.h>

#include <algorithm>

#include "archive.h"
#include "given_weights.h"
#include "int4_weights.h"
#include "load.h"

namespace strata {
namespace {

enum class Dataless : uint8_t { refused, kept };

/// It is empty if operators are `missing`.
ExportedProgram load_from(pt2::ArchiveReader archive, ProgramOptions& options, Dataless dataless,
                          pt2::MissingOperators& missing) {
  const CleanStateScope unseen;
  archive.choose(options.name);
  ExportedProgram program = pt2::read_program(archive.read_program(), missing);
  if (!missing.empty()) {
    return program;
  }
  program.state = archive.list_tensors("weights");
  program.constants = archive.list_tensors("constants");
  program.verify();

  const auto lacks_data = [&](const Tensor& tensor) { return archive.lacks_data(tensor); };
  const auto is_complete = [&] {
    const auto lacks = [&](const auto& named) { return lacks_data(named.second); };
    return std::ranges::none_of(program.state, lacks) &&
           std::ranges::none_of(program.constants, lacks);
  };
  if (!options.weights.empty() || (dataless == Dataless::refused && !is_complete())) {
    // A graph cannot lose an input, so it is read again without those that have no value.
    if (const auto unread = pt2::give_weights(program, options, lacks_data); !unread.empty()) {
      const auto is_unread = [&](const auto& named) { return unread.contains(named.first); };
      std::erase_if(program.state, is_unread);
      std::erase_if(program.constants, is_unread);
      ExportedProgram lean = pt2::read_program(archive.read_program(), missing, unread);
      lean.state = std::move(program.state);
      lean.constants = std::move(program.constants);
      program = std::move(lean);
    }
    if (!is_complete()) {
      throw IoError("it lists a tensor as both a weight and a constant");
    }
    program.verify();
  }
  detail::return_freed_pages();
  archive.read_data(program.state, program.constants);
  if (dataless == Dataless::refused) {
    pt2::check_int4_layout(program);
  }
  return program;
}

ExportedProgram load_file(const std::string& path, ProgramOptions& options, Dataless dataless) {
  pt2::MissingOperators missing;
  ExportedProgram program = detail::with_file("load", path, [&] {
    return load_from({path, options.memory_map}, options, dataless, missing);
  });
  if (!missing.empty()) {
    throw pt2::error_for(missing, fmt::format("'{}'", path));
  }
  return program;
}

}  // namespace

ExportedProgram load_program(const std::string& path, ProgramOptions options) {
  return load_file(path, options, Dataless::refused);
}

ExportedProgram detail::load_program_for_fakes(const std::string& path, ProgramOptions options) {
  return load_file(path, options, Dataless::kept);
}

ExportedProgram load_program(std::span<const std::byte> bytes, ProgramOptions options) {
  if (options.memory_map) {
    throw ValueError("load_program: 'memory_map' needs a file, not a buffer; pass the file's path");
  }
  pt2::MissingOperators missing;
  ExportedProgram program = detail::with_buffer(bytes.size(), [&] {
    return load_from(pt2::ArchiveReader(bytes), options, Dataless::refused, missing);
  });
  if (!missing.empty()) {
    throw pt2::error_for(missing, fmt::format("a buffer of {} bytes", bytes.size()));
  }
  return program;
}

std::vector<std::string> program_names(const std::string& path) {
  return detail::with_file(
      "load", path, [&] { return pt2::ArchiveReader(path, /*memory_map=*/false).program_names(); });
}

std::vector<std::string> program_names(std::span<const std::byte> bytes) {
  return detail::with_buffer(bytes.size(),
                             [&] { return pt2::ArchiveReader(bytes).program_names(); });
}

}  // namespace strata
