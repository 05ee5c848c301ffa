#include "tasks/vision/source.h"

#include <fmt/format.h>

namespace canopy {

bool is_url(std::string_view source) {
  const std::size_t end = source.find("://");
  return end != std::string_view::npos && end > 0 && source.find('/') > end;
}

std::string without_secrets(std::string_view source) {
  if (!is_url(source)) return std::string(source);
  const std::string_view scheme = source.substr(0, source.find("://"));
  std::string_view rest = source.substr(scheme.size() + 3);
  // People leave '@', '/' and '?' unescaped in passwords, and some cameras take them as parameters of the
  // path.
  const std::size_t parameters = rest.find_first_of("?;&#=");
  if (const std::size_t at = rest.rfind('@'); at != std::string_view::npos) {
    if (parameters < at) return fmt::format("{}://...", scheme);
    rest.remove_prefix(at + 1);
  }
  return fmt::format("{}://{}", scheme, rest.substr(0, rest.find_first_of("?;&#=")));
}

}  // namespace canopy
