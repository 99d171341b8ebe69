// Checks that each schema in a file parses and prints back. A line is one word, a space, a schema.
#include <strata/dispatch/schema.h>

#include <fstream>

namespace {

bool prints_back(const std::string& text) {
  try {
    const std::string printed = to_string(strata::Schema::parse(text));
    if (printed != text) {
      fmt::print("{}\n  prints as {}\n", text, printed);
    }
    return printed == text;
  } catch (const strata::Error& error) {
    fmt::print("{}\n", error.what());
    return false;
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::ifstream file(argc == 2 ? argv[1] : "");
  int passed = 0;
  int failed = 0;
  for (std::string line; std::getline(file, line);) {
    ++(prints_back(line.substr(line.find(' ') + 1)) ? passed : failed);
  }
  fmt::print("{} passed, {} failed\n", passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
}
