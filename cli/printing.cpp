#include "cli/printing.h"

#include <cmath>
#include <cstdio>
#include <cstring>

#include "base/json.h"

namespace canopy::cli {

std::string json_seconds(std::optional<Duration> time) {
  return time ? fmt::format("{}", to_seconds(*time)) : "null";
}

std::string json_number(std::optional<double> number) {
  return number && std::isfinite(*number) ? fmt::format("{}", *number) : "null";
}

std::string json_name(std::string_view name) { return name.empty() ? "null" : json_string(name); }

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_line(std::string_view line) {
  if (std::fwrite(line.data(), 1, line.size(), stdout) != line.size() || std::fputc('\n', stdout) == EOF ||
      std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: {}", std::strerror(errno));
  }
}

}  // namespace canopy::cli
