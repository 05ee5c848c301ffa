#include "hwgraph/operators/profile.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/embedded.h"
#include "base/yaml_values.h"

namespace canopy {
namespace {

constexpr EmbeddedFile kFiles[] = {
#include "embedded_files.inc"
};

constexpr std::string_view kFolder = "operators";
constexpr std::string_view kFormat = "1";
constexpr std::int64_t kMostNumber = 1 << 30;
constexpr std::int64_t kMostOpset = 1000;

std::vector<Yaml> at_least_one(const Yaml& list) {
  if (list.items().empty()) list.fail("nothing could run with an empty list here");
  return list.items();
}

std::set<std::string> read_choices(const Yaml& list, std::string_view what,
                                   const std::vector<std::string_view>& known) {
  std::set<std::string> choices;
  for (const Yaml& item : at_least_one(list)) choices.emplace(known[read_choice(item, what, known)]);
  return choices;
}

std::set<std::string> read_operators(const std::vector<Yaml>& items) {
  std::set<std::string> operators;
  for (const Yaml& item : items) operators.insert(checked_operator(item.text(), item));
  return operators;
}

void read_opsets(const Yaml& yaml, OperatorProfile& profile) {
  const std::vector<Yaml> ends = yaml.items();
  if (ends.size() != (yaml.is_list() ? 2 : 1)) yaml.fail("expected the newest opset, or [oldest, newest]");
  if (yaml.is_list()) profile.least_opset = ends[0].integer(1, kMostOpset);
  profile.most_opset = ends.back().integer(profile.least_opset, kMostOpset);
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

OperatorProfile read_map(const Yaml& yaml, std::string name) {
  if (!yaml.is_map()) yaml.fail("expected an operator profile, such as {unsupported: [ReduceMean]}");
  if (const auto format = yaml.find("format"); format && format->text() != kFormat) {
    format->fail(fmt::format("this Canopy reads profiles of format {}, not {}", kFormat, format->text()));
  }
  yaml.allow_keys({"format", "supported", "unsupported", "engine", "opset", "max_rank", "precisions",
                   "limits", "handover"});
  OperatorProfile profile{std::move(name)};
  if (const auto list = yaml.find("supported")) profile.supported = read_operators(at_least_one(*list));
  if (const auto list = yaml.find("unsupported")) {
    if (profile.supported) list->fail("give either 'supported' or 'unsupported', not both");
    profile.unsupported = read_operators(list->items());
  }
  if (const auto engine = yaml.find("engine")) {
    profile.engine = engine->text();
    read_choices(*engine, "engine", {"libtorch", "onnxruntime"});
  }
  if (const auto opset = yaml.find("opset")) read_opsets(*opset, profile);
  if (const auto rank = yaml.find("max_rank")) profile.max_rank = rank->integer(1, 64);
  if (const auto list = yaml.find("precisions")) {
    profile.precisions =
        read_choices(*list, "precision",
                     {"bool", "float16", "float32", "float64", "int16", "int32", "int64", "int8", "uint8"});
  }
  if (const auto limits = yaml.find("limits")) read_limits(*limits, profile);
  if (const auto handover = yaml.find("handover")) profile.handover = handover->duration();
  return profile;
}

OperatorProfile find_profile(const std::string& name, const std::filesystem::path& file) {
  if (const auto builtin = parse_embedded(kFiles, kFolder, name)) return read_map(*builtin, name);
  if (!std::filesystem::exists(file)) {
    throw Error("'{}' is neither a file nor a built-in profile ({}){}", name,
                fmt::join(builtin_profile_names(), ", "), suggestion(name, builtin_profile_names()));
  }
  return read_map(Yaml::load(file).value(), file.stem().string());
}

bool has_operator(const OperatorProfile& target, const std::string& op) {
  if (target.supported) return target.supported->contains(op);
  return !target.unsupported.contains(op) && (op.find(':') == std::string::npos || !target.engine.empty());
}

}  // namespace

Unsupported find_unsupported(const OperatorUse& use, const OperatorProfile& target) {
  if (!has_operator(target, use.op)) return Unsupported::op;
  if (use.rank > target.max_rank.value_or(use.rank)) return Unsupported::rank;
  if (!target.precisions.empty() && !std::ranges::includes(target.precisions, use.precisions))
    return Unsupported::precision;
  if (use.extent > target.max_extent.value_or(use.extent)) return Unsupported::extent;
  if (use.strided && !target.strided_slice) return Unsupported::stride;
  if (use.window > target.max_pool_window.value_or(use.window)) return Unsupported::window;
  if (!use.resize_mode.empty() && !target.resize_modes.empty() &&
      !target.resize_modes.contains(use.resize_mode))
    return Unsupported::resize_mode;
  return use.computed_weights && !target.computed_weights ? Unsupported::computed_weights
                                                          : Unsupported::nothing;
}

const std::vector<std::string>& onnx_operator_names() {
  static const std::vector<std::string> names =
      parse_embedded(kFiles, "topologies", "onnx-operators")->texts();
  return names;
}

std::string checked_operator(const std::string& name, const Yaml& place) {
  const std::vector<std::string>& known = onnx_operator_names();
  const std::size_t colon = name.find(':');
  const bool has_domain = colon != std::string::npos && colon > 0 && !name.starts_with("ai.onnx:");
  if (!has_domain && std::ranges::count(known, name) == 0)
    place.fail(
        fmt::format("'{}' is not an ONNX operator{}", name, suggestion(name, {known.begin(), known.end()})));
  return name;
}

std::vector<std::string_view> builtin_profile_names() { return embedded_stems(kFiles, kFolder); }

Result<OperatorProfile> read_profile(const Yaml& yaml) {
  return attempt([&] {
    if (!yaml.is_scalar()) return read_map(yaml, "custom");
    return yaml.unwrap(attempt([&] { return find_profile(yaml.text(), yaml.path()); }));
  });
}

Result<OperatorProfile> load_profile(const std::string& target) {
  return attempt([&] { return find_profile(target, target); });
}

}  // namespace canopy
