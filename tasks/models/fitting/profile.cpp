#include "tasks/models/fitting/profile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/embedded.h"
#include "tasks/models/fitting/onnx_library.h"

namespace canopy {
namespace {

constexpr EmbeddedFile kFiles[] = {
#include "embedded_files.inc"
};

constexpr std::string_view kFolder = "operators";
constexpr std::string_view kFormat = "1";
constexpr std::int64_t kMostNumber = 1 << 30;

const std::map<std::string_view, DataType> kPrecisions = {
    {"float32", DataType::f32}, {"float16", DataType::f16}, {"float64", DataType::f64},
    {"int8", DataType::i8},     {"uint8", DataType::u8},    {"int16", DataType::i16},
    {"int32", DataType::i32},   {"int64", DataType::i64},   {"bool", DataType::boolean}};

std::vector<Yaml> at_least_one(const Yaml& list) {
  if (list.items().empty()) list.fail("nothing could run with an empty list here");
  return list.items();
}

std::set<std::string> read_choices(const Yaml& list, std::string_view what,
                                   const std::vector<std::string_view>& known) {
  std::set<std::string> choices;
  for (const Yaml& item : at_least_one(list)) {
    if (std::ranges::count(known, item.text()) == 0) {
      item.fail(fmt::format("unknown {} '{}' (known: {})", what, item.text(), fmt::join(known, ", ")));
    }
    choices.insert(item.text());
  }
  return choices;
}

std::set<std::string> read_operators(const std::vector<Yaml>& items) {
  std::set<std::string> operators;
  for (const Yaml& item : items) {
    const std::string name = item.text();
    const std::size_t colon = name.find(':');
    const bool has_domain = colon != std::string::npos && colon > 0 && !name.starts_with("ai.onnx:");
    if (!has_domain && !fitting::exists_in_opset(name, fitting::newest_opset())) {
      const std::vector<std::string> known = fitting::standard_operators();
      item.fail(fmt::format("'{}' is not an ONNX operator{}", name,
                            suggestion(name, {known.begin(), known.end()})));
    }
    operators.insert(name);
  }
  return operators;
}

void read_opsets(const Yaml& yaml, OperatorProfile& profile) {
  const std::vector<Yaml> ends = yaml.items();
  if (ends.size() != (yaml.is_list() ? 2 : 1)) yaml.fail("expected the newest opset, or [oldest, newest]");
  if (yaml.is_list()) profile.least_opset = ends[0].integer(1, fitting::newest_opset());
  profile.most_opset = ends.back().integer(profile.least_opset, 1000);
}

void read_precisions(const Yaml& yaml, OperatorProfile& profile) {
  std::vector<std::string_view> known;
  known.reserve(kPrecisions.size());
  for (const auto& [name, type] : kPrecisions) known.push_back(name);
  for (const std::string& name : read_choices(yaml, "precision", known))
    profile.precisions.insert(kPrecisions.at(name));
}

void read_limits(const Yaml& yaml, OperatorProfile& profile) {
  yaml.allow_keys({"strided_slice", "free_dimensions", "computed_weights", "max_extent", "max_pool_window",
                   "resize_modes"});
  if (const auto allowed = yaml.find("strided_slice")) profile.strided_slice = allowed->boolean();
  if (const auto allowed = yaml.find("free_dimensions")) profile.free_dimensions = allowed->boolean();
  if (const auto allowed = yaml.find("computed_weights")) profile.computed_weights = allowed->boolean();
  if (const auto most = yaml.find("max_extent")) profile.max_extent = most->integer(1, kMostNumber);
  if (const auto most = yaml.find("max_pool_window")) profile.max_pool_window = most->integer(1, kMostNumber);
  if (const auto modes = yaml.find("resize_modes")) {
    profile.resize_modes = read_choices(*modes, "mode", {"nearest", "linear", "cubic"});
  }
}

EngineKind read_engine(const Yaml& yaml) {
  const EngineKind kind = yaml.unwrap(parse_engine(yaml.text()));
  if (!has_engine(kind)) yaml.fail(fmt::format("this build of Canopy has no engine {}", yaml.text()));
  return kind;
}

}  // namespace

std::vector<std::string_view> builtin_profile_names() { return embedded_stems(kFiles, kFolder); }

Result<OperatorProfile> read_profile(const Yaml& yaml) {
  return attempt([&] {
    if (!yaml.is_map()) yaml.fail("expected an operator profile, such as {unsupported: [ReduceMean]}");
    if (const auto format = yaml.find("format"); format && format->text() != kFormat) {
      format->fail(fmt::format("this Canopy reads profiles of format {}, not {}", kFormat, format->text()));
    }
    yaml.allow_keys(
        {"format", "supported", "unsupported", "engine", "opset", "max_rank", "precisions", "limits"});
    OperatorProfile profile;
    if (const auto list = yaml.find("supported")) profile.supported = read_operators(at_least_one(*list));
    if (const auto list = yaml.find("unsupported")) {
      if (profile.supported) list->fail("give either 'supported' or 'unsupported', not both");
      profile.unsupported = read_operators(list->items());
    }
    if (const auto engine = yaml.find("engine")) profile.engine = read_engine(*engine);
    if (const auto opset = yaml.find("opset")) read_opsets(*opset, profile);
    if (const auto rank = yaml.find("max_rank")) profile.max_rank = rank->integer(1, 64);
    if (const auto precisions = yaml.find("precisions")) read_precisions(*precisions, profile);
    if (const auto limits = yaml.find("limits")) read_limits(*limits, profile);
    return profile;
  });
}

Result<OperatorProfile> load_profile(const std::string& target) {
  return attempt([&] {
    if (const auto builtin = parse_embedded(kFiles, kFolder, target)) return read_profile(*builtin).value();
    if (!std::filesystem::exists(target)) {
      throw Error("'{}' is neither a file nor a built-in profile ({}){}", target,
                  fmt::join(builtin_profile_names(), ", "), suggestion(target, builtin_profile_names()));
    }
    return read_profile(Yaml::load(target).value()).value();
  });
}

std::string precision_name(DataType type) {
  for (const auto& [name, known] : kPrecisions) {
    if (known == type) return std::string(name);
  }
  return fmt::format("of element type {}", static_cast<int>(type));
}

}  // namespace canopy
