#include "hwgraph/names.h"

#include "base/json.h"

namespace canopy {
namespace {

constexpr std::size_t kLongestName = 64;

}  // namespace

Result<> check_name(std::string_view name) {
  if (name.empty()) return Error("a name cannot be empty");
  if (name.size() > kLongestName)
    return Error("a name has at most {} bytes, not {}", kLongestName, name.size());
  const std::string shown = json_string(printable(name));
  if (shown.find("\uFFFD") != std::string::npos) {
    return Error("the name {} has a control character, or is not UTF-8", shown);
  }
  return {};
}

}  // namespace canopy
