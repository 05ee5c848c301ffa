#include "base/yaml.h"

#include <fmt/ranges.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/json.h"
#include "base/numbers.h"
#include "base/yaml_node.h"

namespace canopy {
namespace {

constexpr unsigned char kCombiningMark = 0xCC;  // the first byte of U+0300 to U+033F

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replace = diagonal + (std::tolower(letter) == std::tolower(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

bool is_json_literal(std::string_view text) {
  const auto skip = [&](std::string_view letters, std::size_t most = std::string_view::npos) {
    const std::size_t count = std::min({text.find_first_not_of(letters), text.size(), most});
    text.remove_prefix(count);
    return count > 0;
  };
  constexpr std::string_view kDigits = "0123456789";
  if (text == "true" || text == "false") return true;
  skip("-", 1);
  if (!skip("0", 1) && !skip(kDigits)) return false;
  if (skip(".", 1) && !skip(kDigits)) return false;
  if (!skip("eE", 1)) return text.empty();
  skip("+-", 1);
  return skip(kDigits) && text.empty();
}

// Without its accented letters, whether each is one code point or a letter and a combining mark.
std::string plain_letters(std::string_view word) {
  std::string letters;
  for (const unsigned char byte : word) {
    if (byte < 0x80) letters += static_cast<char>(byte);
    if (byte == kCombiningMark && !letters.empty()) letters.pop_back();
  }
  return letters;
}

bool differs_only_in_accents(std::string_view first, std::string_view second) {
  const auto has_mark = [](std::string_view word) {
    return word.find(static_cast<char>(kCombiningMark)) != std::string_view::npos;
  };
  return has_mark(first) != has_mark(second) && plain_letters(first) == plain_letters(second);
}

}  // namespace

Yaml Yaml::child(const Node* node) const { return Yaml({node_, node}); }

bool Yaml::is_map() const { return node_->type == Node::Type::map; }
bool Yaml::is_list() const { return node_->type == Node::Type::list; }
bool Yaml::is_scalar() const { return node_->type == Node::Type::scalar; }

std::optional<Yaml> Yaml::find(std::string_view key) const {
  if (!is_map()) fail("expected a map of keys and values");
  for (std::size_t i = 0; i < node_->children.size(); i += 2) {
    const Node* value = node_->children[i + 1];
    if (node_->children[i]->scalar == key && value->type != Node::Type::null) return child(value);
  }
  return std::nullopt;
}

Yaml Yaml::at(std::string_view key) const {
  auto value = find(key);
  if (!value) fail(fmt::format("'{}' is missing", key));
  return *std::move(value);
}

void Yaml::allow_keys(std::initializer_list<std::string_view> keys) const {
  if (!is_map()) fail(fmt::format("expected a map with keys among: {}", fmt::join(keys, ", ")));
  for (std::size_t i = 0; i < node_->children.size(); i += 2) {
    const Node& key = *node_->children[i];
    if (std::ranges::find(keys, key.scalar) != keys.end() || key.scalar.starts_with("x-")) continue;
    std::string hint = suggestion(key.scalar, keys);
    if (hint.empty()) {
      const bool may_hold_anchors = node_->children[i + 1]->type == Node::Type::map;
      hint = fmt::format(" (known: {}){}", fmt::join(keys, ", "),
                         may_hold_anchors ? "; if it only holds anchors, start its name with 'x-'" : "");
    }
    key.fail(fmt::format("unknown key '{}'{}", key.scalar, hint));
  }
}

std::vector<std::pair<std::string, Yaml>> Yaml::entries() const {
  if (!is_map()) fail("expected a map of keys and values");
  std::vector<std::pair<std::string, Yaml>> entries;
  for (std::size_t i = 0; i < node_->children.size(); i += 2) {
    entries.emplace_back(node_->children[i]->scalar, child(node_->children[i + 1]));
  }
  return entries;
}

std::vector<Yaml> Yaml::items() const {
  if (!is_list()) return {*this};
  std::vector<Yaml> items;
  items.reserve(node_->children.size());
  for (const Node* item : node_->children) items.push_back(child(item));
  return items;
}

std::string Yaml::text() const {
  if (node_->type == Node::Type::null) fail("a value is missing");
  if (!is_scalar())
    fail(is_map() ? "expected a single value, not a map" : "expected a single value, not a list");
  return node_->scalar;
}

std::vector<std::string> Yaml::texts() const {
  std::vector<std::string> texts;
  for (const Yaml& item : items()) texts.push_back(item.text());
  return texts;
}

bool Yaml::boolean() const {
  bool value = false;
  if (!YAML::convert<bool>::decode(YAML::Node(text()), value)) {
    fail(fmt::format("expected true or false, not '{}'", text()));
  }
  return value;
}

double Yaml::number() const {
  const std::optional<double> value = parse_number<double>(text());
  if (!value) fail(fmt::format("expected a number, not '{}'", text()));
  return *value;
}

std::int64_t Yaml::integer(std::int64_t least, std::int64_t most) const {
  const double value = number();
  if (value != std::floor(value) || value < static_cast<double>(least) || value > static_cast<double>(most)) {
    fail(fmt::format("expected a whole number from {} to {}, not '{}'", least, most, text()));
  }
  return static_cast<std::int64_t>(value);
}

Duration Yaml::duration() const { return unwrap(parse_duration(text())); }
ByteCount Yaml::size() const { return unwrap(parse_size(text())); }
BytesPerSecond Yaml::bandwidth() const { return unwrap(parse_bandwidth(text())); }
double Yaml::frequency() const { return unwrap(parse_frequency(text())); }

std::filesystem::path Yaml::path() const {
  return (std::filesystem::absolute(file()).parent_path() / text()).lexically_normal();
}

std::string Yaml::json() const {
  std::string out;
  append_json(out);
  return out;
}

void Yaml::append_json(std::string& out) const {
  if (node_->type == Node::Type::null) {
    out += "null";
  } else if (is_scalar()) {
    out += !node_->quoted && is_json_literal(node_->scalar) ? node_->scalar : json_string(node_->scalar);
  } else {
    out += is_map() ? '{' : '[';
    for (std::size_t i = 0; i < node_->children.size(); ++i) {
      if (i > 0) out += is_map() && i % 2 == 1 ? ':' : ',';
      child(node_->children[i]).append_json(out);
    }
    out += is_map() ? '}' : ']';
  }
}

std::string Yaml::place() const { return node_->place(); }
const std::filesystem::path& Yaml::file() const { return *node_->file; }
void Yaml::fail(std::string_view cause) const { node_->fail(cause); }

std::string suggestion(std::string_view word, const std::vector<std::string_view>& known) {
  std::string_view nearest;
  std::size_t least = std::min<std::size_t>(3, word.size() / 2 + 1);
  for (const std::string_view candidate : known) {
    if (differs_only_in_accents(word, candidate))
      return fmt::format("; did you mean '{}', whose accents are encoded in another way?", candidate);
    if (const std::size_t distance = edit_distance(word, candidate); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", nearest);
}

}  // namespace canopy
