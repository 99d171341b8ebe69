#include <strata/io/recorded_call.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace strata {

RecordedCallReader::RecordedCallReader(std::string path)
    : path_(std::move(path)), stream_(std::make_unique<std::ifstream>(path_)) {
  if (stream_->fail()) {
    throw IoError("{}: cannot be opened: {}", path_, std::generic_category().message(errno));
  }
}

RecordedCallReader::~RecordedCallReader() = default;

std::optional<RecordedCall> RecordedCallReader::next() {
  // A failure to read was reported once, and ends the file.
  if (stream_->bad()) {
    return std::nullopt;
  }
  for (std::string text; std::getline(*stream_, text);) {
    ++line_;
    if (text.find_first_not_of(" \t\r") == std::string::npos) {
      continue;
    }
    try {
      return RecordedCall::parse(text);
    } catch (const IoError& error) {
      throw IoError("{}: {}", location(), error.what());
    }
  }
  if (stream_->bad()) {
    throw IoError("{}: cannot be read: {}", path_, std::generic_category().message(errno));
  }
  return std::nullopt;
}

std::string RecordedCallReader::location() const { return fmt::format("{}:{}", path_, line_); }

}  // namespace strata
