#include <strata/kernels/detail/cpu_quota.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <sstream>

// The formats are those of the manual pages cgroups(7) and proc_pid_mountinfo(5).
namespace strata::detail {
namespace {

bool lists_cpu_controller(const std::string& names) {
  return ("," + names + ",").find(",cpu,") != std::string::npos;
}

/// The path of this process's group, such as "/a/b", in the hierarchy of that version.
std::optional<std::string> own_control_group(const std::string& root, bool is_version_2) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(std::getline(std::getline(file, number, ':'), controllers, ':'), path)) {
    if (is_version_2 ? number == "0" : lists_cpu_controller(controllers)) {
      return path;
    }
  }
  return std::nullopt;
}

/// The table of mounts writes a space or a backslash in octal, as in "\040".
std::string unescape_mount_path(std::string path) {
  for (size_t at = path.find('\\'); at != std::string::npos && at + 3 < path.size();
       at = path.find('\\', at + 1)) {
    const auto digit = [&](size_t index) { return path[at + index] - '0'; };
    path.replace(at, 4, 1, static_cast<char>((64 * digit(1)) + (8 * digit(2)) + digit(3)));
  }
  return path;
}

/// Infinite if the group in `folder` has no quota, which the files give as "max" or -1.
double cores_of_group(const std::string& folder, bool is_version_2) {
  double quota = 0;
  double period = 0;
  if (is_version_2) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

/// The least quota that a line of the table of mounts leads to.
double cores_under_mount(const std::string& root, const std::string& line) {
  const size_t separator = line.find(" - ");
  if (separator == std::string::npos) {
    return HUGE_VAL;
  }
  std::string skipped;
  std::string top;
  std::string mount_point;
  std::string type;
  std::string options;
  std::istringstream(line) >> skipped >> skipped >> skipped >> top >> mount_point;
  std::istringstream(line.substr(separator + 3)) >> type >> skipped >> options;
  const bool is_version_2 = type == "cgroup2";
  if (!is_version_2 && (type != "cgroup" || !lists_cpu_controller(options))) {
    return HUGE_VAL;
  }
  // A container may see only the part of the hierarchy from `top` down.
  top = top == "/" ? "" : unescape_mount_path(top);
  const std::optional<std::string> group = own_control_group(root, is_version_2);
  if (!group || !(*group + "/").starts_with(top + "/")) {
    return HUGE_VAL;
  }
  const std::string folder = root + unescape_mount_path(mount_point);
  double cores = cores_of_group(folder, is_version_2);
  for (std::string below = group->substr(top.size()); !below.empty();
       below.resize(below.rfind('/'))) {
    cores = std::min(cores, cores_of_group(folder + below, is_version_2));
  }
  return cores;
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  double cores = HUGE_VAL;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    cores = std::min(cores, cores_under_mount(root, line));
  }
  return cores < INT_MAX ? std::optional(static_cast<int>(std::ceil(cores))) : std::nullopt;
}

}  // namespace strata::detail
