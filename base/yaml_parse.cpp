#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "base/files.h"
#include "base/long_lists.h"
#include "base/printable.h"
#include "base/yaml_node.h"

namespace canopy {
namespace {

constexpr ByteCount kLargestFile = 256'000'000;
constexpr std::size_t kDeepestNesting = 64;
// Aliases can make a short text stand for an enormous tree.
constexpr std::uint64_t kMostValues = 50'000'000;
constexpr std::size_t kBytesInAValue = 16;  // a long text counts as several
constexpr const char* kPlainTag = "?";      // of a scalar with no quotes and no tag of its own

// YAML ends a line at a carriage return too, but yaml-cpp only if a line feed follows. Empty if the text is
// right as it is; UTF-16 and UTF-32 are left alone.
std::optional<std::string> with_line_feeds(const std::string& text) {
  std::optional<std::string> changed;
  if (text.find('\0') != std::string::npos) return changed;
  for (std::size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] == '\n') continue;
    if (!changed) changed = text;
    (*changed)[at] = '\n';
  }
  return changed;
}

// yaml-cpp keeps every token of a document in braces until its end, so a large one is better read as JSON.
bool is_json(const std::string& text, const std::filesystem::path& name) {
  constexpr std::size_t kLarge = 1 << 20;
  return name.extension() == ".json" || (text.size() > kLarge && nlohmann::json::accept(text));
}

bool is_utf8(const std::string& text) {
  return std::ranges::none_of(text, [](unsigned char letter) { return letter >= 0x80; }) ||
         attempt([&] { return nlohmann::json(text).dump(); });
}

// What the parser's own message does not name: the encoding, or a slip on its line or the one before.
std::string_view likely_cause(const std::string& text, int error_line) {
  if (!is_utf8(text)) return "; this is not a text file in UTF-8";
  std::istringstream lines(text);
  std::string line;
  for (int number = 0; number <= error_line && std::getline(lines, line); ++number) {
    if (number < error_line - 1) continue;
    if (line.find('\t') < line.find_first_not_of(" \t")) return "; indent with spaces, not tabs";
    if (line.find("\u00a0") != std::string::npos) return "; a no-break space here does not count as a space";
    if (line.starts_with("```")) return "; remove the ``` lines around it";
  }
  return "";
}

void read_yaml(const std::string& text, const std::filesystem::path& name, YAML::EventHandler& events) {
  std::istringstream stream(text);
  try {
    YAML::Parser parser(stream);
    // yaml-cpp reports a stray comma at the top level as an endless run of empty documents.
    for (int documents = 0; documents < 100 && parser.HandleNextDocument(events);) ++documents;
  } catch (const YAML::Exception& error) {
    throw Error("{}:{}:{}: not valid YAML: {}{}", name.string(), error.mark.line + 1, error.mark.column + 1,
                printable(error.msg), likely_cause(text, error.mark.line));
  }
}

// Gives a JSON text the events that a YAML parser would. yaml-cpp is ten times slower, and refuses the
// surrogate pairs that JSON writers use for emoji.
class JsonReader : public nlohmann::json::json_sax_t {
 public:
  JsonReader(const std::string& text, const std::filesystem::path& name, YAML::EventHandler& events)
      : text_(text), name_(name), events_(events), stream_(text) {}

  void read() { nlohmann::json::sax_parse(stream_, this); }

  bool null() override { return events_.OnNull(token(), YAML::NullAnchor), true; }
  bool boolean(bool value) override { return scalar(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) override { return scalar(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) override { return scalar(std::to_string(value)); }
  bool number_float(double, const std::string& digits) override { return scalar(digits); }
  bool string(std::string& value) override { return scalar(value, "!"); }
  bool key(std::string& value) override { return string(value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override {
    return events_.OnMapStart(token(), "", YAML::NullAnchor, {}), true;
  }
  bool start_array(std::size_t) override {
    return events_.OnSequenceStart(token(), "", YAML::NullAnchor, {}), true;
  }
  bool end_object() override { return events_.OnMapEnd(), true; }
  bool end_array() override { return events_.OnSequenceEnd(), true; }

  bool parse_error(std::size_t position, const std::string&,
                   const nlohmann::json::exception& error) override {
    advance_to(position - 1);
    const std::string_view cause = error.what();
    throw Error("{}:{}:{}: not valid JSON: {}", name_.string(), mark_.line + 1, mark_.column + 1,
                printable(cause.substr(cause.find(": ") + 1).substr(1, 200)));
  }

 private:
  bool scalar(const std::string& value, const std::string& tag = kPlainTag) {
    return events_.OnScalar(token(), tag, YAML::NullAnchor, value), true;
  }

  // Where the token that was just read begins: past the one before it, and the punctuation between them.
  const YAML::Mark& token() {
    advance_to(text_.find_first_not_of(" \t\r\n,:]}\xEF\xBB\xBF", consumed_));
    consumed_ = static_cast<std::size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    return mark_;
  }

  void advance_to(std::size_t position) {
    for (; static_cast<std::size_t>(mark_.pos) < std::min(position, text_.size()); ++mark_.pos) {
      const bool ends_line = text_[mark_.pos] == '\n';
      mark_.line += ends_line ? 1 : 0;
      mark_.column = ends_line ? 0 : mark_.column + 1;
    }
  }

  const std::string& text_;
  const std::filesystem::path& name_;
  YAML::EventHandler& events_;
  std::istringstream stream_;
  std::size_t consumed_ = 0;
  YAML::Mark mark_;
};

}  // namespace

// Builds the tree from the parser's events, and owns it.
struct Yaml::Builder : YAML::EventHandler {
  std::filesystem::path file;
  std::deque<Node> nodes;
  std::vector<Node*> open;
  std::unordered_map<YAML::anchor_t, const Node*> anchors;
  const Node* root = nullptr;

  Node& make(Node::Type type, const YAML::Mark& mark, YAML::anchor_t anchor) {
    Node& node = nodes.emplace_back(Node{type, &file, mark.line + 1, mark.column + 1});
    if (anchor != YAML::NullAnchor) anchors[anchor] = &node;
    return node;
  }

  void attach(const Node& node) {
    if (open.empty()) {
      if (node.type == Node::Type::null) return;
      if (root != nullptr) node.fail("a second document starts here; a file holds one");
      root = &node;
      return;
    }
    Node& parent = *open.back();
    parent.children.push_back(&node);
    if (parent.type == Node::Type::list && parent.children.size() > kLongestList) {
      const Node* above = open.size() > 1 ? open[open.size() - 2] : nullptr;
      const bool has_key =
          above != nullptr && above->type == Node::Type::map && above->children.size() % 2 == 1;
      node.fail(list_too_long(has_key ? above->children.back()->scalar : ""));
    }
    parent.expanded_count += node.expanded_count;
    parent.depth = std::max(parent.depth, node.depth + 1);
    if (parent.expanded_count > kMostValues) parent.fail(fmt::format("more than {} values", kMostValues));
    if (parent.depth > kDeepestNesting) parent.fail(fmt::format("nested more than {} deep", kDeepestNesting));
  }

  void begin(Node::Type type, const YAML::Mark& mark, YAML::anchor_t anchor) {
    open.push_back(&make(type, mark, anchor));
    open.back()->complete = false;
    if (open.size() > kDeepestNesting)
      open.back()->fail(fmt::format("nested more than {} deep", kDeepestNesting));
  }

  void end() {
    Node& node = *open.back();
    open.pop_back();
    node.complete = true;
    attach(node);
  }

  static void resolve_keys(Node& map) {
    std::vector<const Node*> entries;
    std::vector<const Node*> merged;
    std::unordered_set<std::string_view> seen;
    for (std::size_t i = 0; i < map.children.size(); i += 2) {
      const Node* key = map.children[i];
      const Node* value = map.children[i + 1];
      if (key->type != Node::Type::scalar) key->fail("a key must be plain text");
      if (!seen.insert(key->scalar).second) key->fail(fmt::format("duplicate key '{}'", key->scalar));
      if (key->scalar != "<<") {
        entries.insert(entries.end(), {key, value});
      } else {
        merged = value->type == Node::Type::list ? value->children : std::vector{value};
      }
    }
    for (const Node* source : merged) {
      if (source->type != Node::Type::map) source->fail("only a map can be merged with <<");
      for (std::size_t i = 0; i < source->children.size(); i += 2) {
        if (!seen.insert(source->children[i]->scalar).second) continue;
        entries.insert(entries.end(), {source->children[i], source->children[i + 1]});
      }
    }
    map.children = std::move(entries);
  }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    attach(make(Node::Type::null, mark, anchor));
  }
  void OnAlias(const YAML::Mark&, YAML::anchor_t anchor) override {
    const Node& target = *anchors.at(anchor);
    if (!target.complete) target.fail("this value contains an alias of itself");
    attach(target);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Node& node = make(Node::Type::scalar, mark, anchor);
    node.scalar = text;
    node.expanded_count += text.size() / kBytesInAValue;
    if (!is_utf8(text)) node.fail("this text is not UTF-8; save the file in that encoding");
    node.quoted = tag != kPlainTag;
    attach(node);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    begin(Node::Type::list, mark, anchor);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    begin(Node::Type::map, mark, anchor);
  }
  void OnMapEnd() override {
    resolve_keys(*open.back());
    end();
  }
};

Result<Yaml> Yaml::load(const std::filesystem::path& path) {
  const auto text = read_file(path, kLargestFile);
  if (!text) return text.error();
  return parse(*text, path);
}

Result<Yaml> Yaml::parse(const std::string& text, const std::filesystem::path& name) {
  return attempt([&] {
    const auto builder = std::make_shared<Builder>();
    builder->file = name;
    const std::optional<std::string> changed = with_line_feeds(text);
    const std::string& clean = changed ? *changed : text;
    if (is_json(clean, name)) {
      skim_json(clean, name);
      JsonReader(clean, name, *builder).read();
    } else {
      skim_yaml(clean, name);
      read_yaml(clean, name, *builder);
    }
    if (builder->root == nullptr) throw Error("{}:1:1: the file is empty", name.string());
    return Yaml({builder, builder->root});
  });
}

}  // namespace canopy
