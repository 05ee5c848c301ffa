#include "tasks/evolution/drift/options.h"

#include <algorithm>
#include <array>

#include "base/yaml_values.h"

namespace canopy {
namespace {

constexpr std::array<std::string_view, 3> kDriftNames = {"sudden", "incremental", "gradual"};
constexpr int kLongestWindow = 3000;
constexpr int kMostFrames = 20'000;
constexpr ByteCount kLeastBufferSize = 100'000;

std::optional<DriftType> read_sampler(const Yaml& yaml) {
  if (yaml.text() == "auto") return std::nullopt;
  const auto found = std::ranges::find(kDriftNames, yaml.text());
  if (found == kDriftNames.end()) {
    yaml.fail(fmt::format("expected auto, sudden, incremental or gradual, not '{}'", yaml.text()));
  }
  return static_cast<DriftType>(found - kDriftNames.begin());
}

DriftOptions read_options(const Yaml& map) {
  map.allow_keys({"window", "settle", "sudden_within", "patience", "confidence_drop", "scene_shift",
                  "sampler", "least_samples", "most_samples", "sample_every", "frame_difference",
                  "buffer_frames", "buffer_size"});
  const auto count = [&](std::string_view key, int& field, int least, int most) {
    if (const auto given = map.find(key)) field = static_cast<int>(given->integer(least, most));
  };
  const auto number = [&](std::string_view key, double& field, double least, double most) {
    if (const auto given = map.find(key)) field = read_number(*given, least, most);
  };

  // A default gives way to a value that was given.
  DriftOptions options;
  count("window", options.window, 6, kLongestWindow);
  options.settle = std::max(options.settle, options.window);
  count("settle", options.settle, 6, kLongestWindow);
  if (!map.find("window")) options.window = std::min(options.window, options.settle);
  if (options.settle < options.window) {
    map.at("settle").fail(fmt::format("`settle` must be at least `window`, which is {}", options.window));
  }
  count("sudden_within", options.sudden_within, 1, kMostFrames);
  options.patience = std::max(options.patience, options.settle);
  count("patience", options.patience, options.settle, kMostFrames);
  number("confidence_drop", options.confidence_drop, 0.01, 1);
  number("scene_shift", options.scene_shift, 0.01, 10);

  if (const auto sampler = map.find("sampler")) options.sampler = read_sampler(*sampler);
  count("buffer_frames", options.buffer_frames, 1, kMostFrames);
  const int room = map.find("buffer_frames") ? options.buffer_frames : kMostFrames;
  count("most_samples", options.most_samples, 1, room);
  options.most_samples = std::min(options.most_samples, room);
  count("least_samples", options.least_samples, 1, map.find("most_samples") ? options.most_samples : room);
  if (!map.find("least_samples"))
    options.least_samples = std::min(options.least_samples, options.most_samples);
  options.most_samples = std::max(options.most_samples, options.least_samples);
  options.buffer_frames = std::max(options.buffer_frames, options.most_samples);
  count("sample_every", options.sample_every, 1, kMostFrames);
  number("frame_difference", options.frame_difference, 0, 1);
  if (const auto size = map.find("buffer_size")) {
    options.buffer_size = size->size();
    if (options.buffer_size < kLeastBufferSize) size->fail("the buffer needs at least 100kB");
  }
  return options;
}

}  // namespace

std::string_view drift_name(DriftType type) { return kDriftNames.at(static_cast<std::size_t>(type)); }

Result<DriftOptions> read_drift_options(const Yaml& map) {
  return attempt([&] { return read_options(map); });
}

std::string drift_options_json(const DriftOptions& options) {
  return fmt::format(
      R"({{"window": {}, "settle": {}, "sudden_within": {}, "patience": {}, "confidence_drop": {}, )"
      R"("scene_shift": {}, "sampler": "{}", "least_samples": {}, "most_samples": {}, "sample_every": {}, )"
      R"("frame_difference": {}, "buffer_frames": {}, "buffer_size": "{}B"}})",
      options.window, options.settle, options.sudden_within, options.patience, options.confidence_drop,
      options.scene_shift, options.sampler ? drift_name(*options.sampler) : "auto", options.least_samples,
      options.most_samples, options.sample_every, options.frame_difference, options.buffer_frames,
      options.buffer_size);
}

}  // namespace canopy
