#include "tasks/evolution/training/report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/json.h"
#include "base/yaml.h"
#include "base/yaml_values.h"
#include "tasks/vision/detection/card.h"
#include "tasks/vision/detection/onnx_trailer.h"

namespace canopy {
namespace {

constexpr int kFormat = 1;
constexpr std::array<std::string_view, 6> kVerdicts = {"better",     "unproven", "worse",
                                                       "bad_labels", "too_few",  "unchecked"};

}  // namespace

std::string_view verdict_name(ModelVerdict verdict) {
  return kVerdicts.at(static_cast<std::size_t>(verdict));
}

std::string report_json(const RetrainingReport& report) {
  const auto& [verdict, reason, before, after, error] = report.judgement;
  std::vector<std::string> classes(report.kept_classes.size());
  std::ranges::transform(report.kept_classes, classes.begin(), json_string);
  return fmt::format(
      R"({{"format": {}, "verdict": "{}", "reason": {}, "before": {:.4f}, "after": {:.4f}, "error": {:.4f}, )"
      R"("trained_frames": {}, "held_out_frames": {}, "accuracy_by_epoch": [{:.4f}], "kept_classes": [{}]}})",
      kFormat, verdict_name(verdict), json_string(reason), before, after, error, report.trained_frames,
      report.held_out_frames, fmt::join(report.accuracy_by_epoch, ", "), fmt::join(classes, ", "));
}

Result<RetrainingReport> read_retraining_report(const Value& packed) {
  return attempt([&] {
    const auto card = find_trailer(packed.text(), kCardKey);
    const auto entry = card ? find_trailer(packed.text().substr(0, card->offset), kReportKey) : std::nullopt;
    if (!entry) throw Error("the model holds no report of a retraining");
    const Yaml yaml = Yaml::parse(std::string(entry->value), "the retraining's report").value();
    yaml.at("format").integer(kFormat, kFormat);
    const auto count = [&](std::string_view key) {
      return static_cast<std::size_t>(yaml.at(key).integer(0, INT32_MAX));
    };
    RetrainingReport report{
        .judgement = {static_cast<ModelVerdict>(read_choice(yaml.at("verdict"), "verdict", kVerdicts)),
                      yaml.at("reason").text(), yaml.at("before").number(), yaml.at("after").number(),
                      yaml.at("error").number()},
        .trained_frames = count("trained_frames"),
        .held_out_frames = count("held_out_frames"),
        .kept_classes = yaml.at("kept_classes").texts()};
    for (const Yaml& accuracy : yaml.at("accuracy_by_epoch").items())
      report.accuracy_by_epoch.push_back(accuracy.number());
    return report;
  });
}

}  // namespace canopy
