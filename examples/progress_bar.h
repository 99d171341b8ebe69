#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

/// Redraws one line on a terminal. In a file or a pipe it prints only the finished line.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total) : label_(std::move(label)), total_(total) {}

  void show(int64_t done, std::string_view note) const {
    if (!is_terminal_ && done < total_) {
      return;
    }
    constexpr int64_t width = 30;
    fmt::print("{}{} [{:<{}}] {:3}%  {}{}", is_terminal_ ? "\r" : "", label_,
               std::string(static_cast<size_t>(width * done / total_), '#'), width,
               100 * done / total_, note, done < total_ ? "" : "\n");
    (void)std::fflush(stdout);
  }

 private:
  std::string label_;
  int64_t total_;
  bool is_terminal_ = isatty(STDOUT_FILENO) != 0;
};
