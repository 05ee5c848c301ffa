#include "base/json.h"
#include "cli/model/commands.h"
#include "cli/printing.h"
#include "cli/progress_count.h"
#include "tasks/vision/detection/evaluation.h"

namespace canopy::cli {
namespace {

struct Arguments {
  DetectorArguments detector;
  std::string annotations;
  std::string images;
  std::string split;
  std::optional<double> min_score;
  bool json = false;
};

// Over the classes that have a score.
ClassScore mean_of(const std::vector<ClassScore>& scores) {
  const auto scored =
      std::ranges::count_if(scores, [](const ClassScore& score) { return score.precision.has_value(); });
  ClassScore mean{"mean"};
  for (const ClassScore& score : scores) {
    if (!score.precision) continue;
    if (!mean.precision) mean.precision.emplace();
    mean.objects += score.objects;
    mean.precision->at_50 += score.precision->at_50 / scored;
    mean.precision->at_50_to_95 += score.precision->at_50_to_95 / scored;
  }
  return mean;
}

std::string json_fields(const ClassScore& score) {
  if (!score.precision) return fmt::format(R"("objects": {}, "ap50": null, "ap": null)", score.objects);
  return fmt::format(R"("objects": {}, "ap50": {:.6f}, "ap": {:.6f})", score.objects, score.precision->at_50,
                     score.precision->at_50_to_95);
}

void print_json(const std::vector<ClassScore>& scores, std::size_t images) {
  const std::string classes = comma_separated(scores, [](const ClassScore& score) {
    return fmt::format(R"({{"label": {}, {}}})", json_string(score.label), json_fields(score));
  });
  fmt::print("{{\"images\": {}, {}, \"classes\": [{}]}}\n", images, json_fields(mean_of(scores)), classes);
}

void print_table(std::vector<ClassScore> scores, std::size_t images) {
  scores.push_back(mean_of(scores));
  fmt::print("{:<20} {:>8} {:>7} {:>12}\n", fmt::format("{} images", images), "objects", "AP 0.5",
             "AP 0.5:0.95");
  for (const auto& [label, objects, precision] : scores) {
    if (precision) {
      fmt::print("{:<20} {:>8} {:>7.3f} {:>12.3f}\n", printable(label), objects, precision->at_50,
                 precision->at_50_to_95);
    } else if (objects > 0) {
      fmt::print("{:<20} {:>8}  not among the card's labels\n", printable(label), objects);
    }
  }
}

int eval(const Arguments& arguments) {
  const float min_score = checked_score(arguments.min_score).value_or(kEvaluationMinScore);
  const DataSet data =
      read_coco(arguments.annotations, given(arguments.images), given(arguments.split)).value();
  Detector detector = arguments.detector.load();
  ProgressCount progress("images");
  const auto show = [&](std::size_t done) { progress.show(done, data.images.size()); };
  const std::vector<ClassScore> scores = evaluate(detector, data, min_score, show).value();
  if (arguments.json) {
    print_json(scores, data.images.size());
  } else {
    print_table(scores, data.images.size());
  }
  return kAllWell;
}

}  // namespace

Command model_eval_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "eval", "Scores a detector by COCO's average precision",
      arguments->detector.around({
          {"--annotations", &arguments->annotations, "A JSON file in COCO's format", true},
          {"--images", &arguments->images, "The images' folder (default: images/ beside the annotations)"},
          {"--split", &arguments->split, "Only the images whose \"split\" has this value"},
          {"--min-score", &arguments->min_score, "The least score that counts (default: 0.01)"},
          {"--json", &arguments->json, "Print JSON"},
      }),
      [arguments] { return eval(*arguments); }};
}

}  // namespace canopy::cli
