#pragma once

#include <strata/export/pt2.h>

#include "io/files.h"

namespace strata::models {

class ProgramFile : public FileTest {
 protected:
  ProgramFile() : FileTest([](const std::string& file) { return load_program(file).state; }) {}

  /// The bytes of a good file in which `entry` has `replacement` for `text`.
  [[nodiscard]] std::string edited(const std::string& entry, const std::string& text,
                                   const std::string& replacement,
                                   const std::string& file = fixture("classifier.pt2")) const {
    const detail::ZipReader zip(file);
    std::map<std::string, std::string> entries;
    for (const std::string& name : zip.names()) {
      entries[name] = zip.read_string(name);
    }
    std::string& contents = entries.at(zip.top_folder() + entry);
    contents.replace(contents.find(text), text.size(), replacement);
    return zipped(entries);
  }
};

}  // namespace strata::models
