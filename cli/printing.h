#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

// The pieces from which commands make their lines of text and of JSON.
namespace canopy::cli {

// Each is null for what is absent or empty.
std::string json_number(std::optional<double> number);
std::string json_seconds(std::optional<Duration> time);
std::string json_name(std::string_view name);

// "1 task", "2 tasks".
std::string counted(std::uint64_t count, std::string_view noun);

template <class T, class Format>
std::string comma_separated(const std::vector<T>& items, Format format) {
  std::string text;
  for (const T& item : items) {
    if (!text.empty()) text += ", ";
    text += format(item);
  }
  return text;
}

// Flushes it, so that a program at the other end of a pipe sees it at once. Throws if it cannot be written.
void print_line(std::string_view line);

}  // namespace canopy::cli
