#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "command_line.h"

int main(int argc, char** argv) {
  const auto hand_over = [argv] {
    std::error_code error;
    const std::filesystem::path self = std::filesystem::canonical("/proc/self/exe", error);
    if (!error) {
      execv((self.parent_path() / "strata-torch").c_str(), argv);
    }
  };
  return strata::tools::run_command_line({argv + 1, argv + argc}, std::cout, std::cerr,
                                         {.hand_over = hand_over});
}
