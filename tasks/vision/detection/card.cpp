#include "tasks/vision/detection/card.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "base/files.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/yaml_values.h"
#include "tasks/vision/detection/head.h"
#include "tasks/vision/detection/onnx_trailer.h"

namespace canopy {
namespace {

constexpr int kFormat = 1;
constexpr ByteCount kMostModelBytes = ByteCount{1} << 31;
constexpr ByteCount kMostLabelBytes = 1 << 20;

constexpr std::array<std::string_view, 2> kFits = {"stretch", "letterbox"};
constexpr std::array<std::string_view, 2> kFilters = {"area", "bilinear"};
constexpr std::array<std::string_view, 2> kChannels = {"rgb", "bgr"};

std::array<float, 3> read_per_channel(const Yaml& yaml, double least) {
  const std::vector<Yaml> items = yaml.items();
  if (items.size() != 1 && items.size() != 3)
    yaml.fail("expected one number, or one for each of three channels");
  std::array<float, 3> numbers{};
  for (std::size_t i = 0; i < 3; ++i) numbers[i] = read_number(items[i % items.size()], least, 1e6);
  return numbers;
}

// One name a line. An empty line between two names would shift the classes after it, so it is refused.
std::vector<std::string> read_label_file(const Yaml& yaml) {
  std::string text = yaml.unwrap(read_file(yaml.path(), kMostLabelBytes));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) yaml.fail(fmt::format("{} is not UTF-8 text", yaml.text()));
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  std::vector<std::string> labels;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1).erase(0, line.find_first_not_of(" \t"));
    if (line.empty()) yaml.fail(fmt::format("line {} of {} is empty", labels.size() + 1, yaml.text()));
    labels.push_back(line);
  }
  return labels;
}

void read_preprocessing(const Yaml& yaml, Preprocessing& steps) {
  yaml.allow_keys({"fit", "filter", "channels", "divisor", "mean", "deviation", "padding"});
  if (const auto fit = yaml.find("fit"))
    steps.fit = static_cast<Preprocessing::Fit>(read_choice(*fit, "fit", kFits));
  if (const auto filter = yaml.find("filter")) {
    steps.filter = static_cast<Preprocessing::Filter>(read_choice(*filter, "filter", kFilters));
  }
  if (const auto channels = yaml.find("channels"))
    steps.bgr = read_choice(*channels, "order of channels", kChannels) == 1;
  if (const auto divisor = yaml.find("divisor")) steps.divisor = read_number(*divisor, 1e-6, 1e6);
  if (const auto mean = yaml.find("mean")) steps.mean = read_per_channel(*mean, -1e6);
  if (const auto deviation = yaml.find("deviation")) steps.deviation = read_per_channel(*deviation, 1e-6);
  if (const auto padding = yaml.find("padding")) steps.padding = static_cast<int>(padding->integer(0, 255));
}

void read_teacher_classes(const Yaml& yaml, Card& card) {
  for (const auto& [theirs, entry] : yaml.entries()) {
    const std::string ours = yaml.find(theirs) ? entry.text() : "";
    if (!ours.empty() && std::ranges::count(card.labels, ours) == 0) {
      entry.fail(fmt::format("'{}' is not one of the card's labels{}", ours,
                             suggestion(ours, {card.labels.begin(), card.labels.end()})));
    }
    card.teacher_classes[theirs] = ours;
  }
}

// A packed card comes from a peer, and so may name no file.
Card read_card(const Yaml& yaml, bool may_read_files) {
  if (const auto format = yaml.find("format"); format && format->text() != std::to_string(kFormat)) {
    format->fail(fmt::format("this Canopy reads cards of format {}, not {}", kFormat, format->text()));
  }
  yaml.allow_keys({"format", "file", "head", "size", "labels", "preprocessing", "min_score", "nms_iou",
                   "max_boxes", "teacher_classes", "engine", "calibration"});
  const Yaml head = yaml.at("head");
  Card card = head.unwrap(default_card(head.text()));
  if (const auto size = yaml.find("size"))
    card.size = size->unwrap(parse_input_size(size->is_scalar() ? size->text() : ""));
  if (const auto labels = yaml.find("labels")) {
    card.labels = may_read_files && labels->is_scalar() ? read_label_file(*labels) : labels->texts();
    if (card.labels.empty()) labels->fail("there must be at least one label");
  }
  if (const auto steps = yaml.find("preprocessing")) read_preprocessing(*steps, card.preprocessing);
  if (const auto score = yaml.find("min_score")) card.min_score = read_number(*score, 0, 1);
  if (const auto overlap = yaml.find("nms_iou")) card.nms_iou = read_number(*overlap, 0, 1);
  if (const auto most = yaml.find("max_boxes")) card.max_boxes = static_cast<int>(most->integer(1, 10'000));
  if (const auto classes = yaml.find("teacher_classes")) read_teacher_classes(*classes, card);
  if (const auto engine = yaml.find("engine")) card.engine = engine->unwrap(parse_engine(engine->text()));
  if (const auto calibration = yaml.find("calibration")) card.calibration = calibration->text();
  return card;
}

Result<Value> read_onnx(const std::filesystem::path& path) {
  return attempt([&] {
    Value bytes(read_file(path, kMostModelBytes).value());
    if (const auto framed = check_framing(bytes.text()); !framed)
      throw Error("{}: {}", path.string(), framed.error().what());
    return bytes;
  });
}

DetectorModel unpack(const Value& packed, const std::string& name) {
  const auto trailer = find_trailer(packed.text(), kCardKey);
  if (!trailer) throw Error("{}: this holds no card; write one, such as {{file: x.onnx, head: yolox}}", name);
  const Yaml card = Yaml::parse(std::string(trailer->value), name + " (packed card)").value();
  return {read_card(card, false), packed.slice(0, trailer->offset), name};
}

DetectorModel read_card_and_file(const Yaml& yaml) {
  if (!yaml.is_map()) yaml.fail("expected a card, such as {file: x.onnx, head: yolox}");
  Card card = read_card(yaml, true);
  const Yaml file = yaml.at("file");
  Value onnx = file.unwrap(read_onnx(file.path()));
  if (const auto trailer = find_trailer(onnx.text(), kCardKey)) onnx = onnx.slice(0, trailer->offset);
  return {std::move(card), std::move(onnx), file.path().string()};
}

}  // namespace

Result<InputSize> parse_input_size(std::string_view text) {
  const auto side = [](std::string_view digits) {
    while (digits.starts_with(' ')) digits.remove_prefix(1);
    while (digits.ends_with(' ')) digits.remove_suffix(1);
    const int number = parse_number<int>(digits).value_or(0);
    if (number < 1 || number > kMostInputSide) {
      throw Error("expected WIDTHxHEIGHT, such as 640x384, with each from 1 to {}", kMostInputSide);
    }
    return number;
  };
  const std::size_t cross = text.find_first_of("xX");
  return attempt([&] {
    return InputSize{side(text.substr(0, cross)),
                     side(cross == std::string::npos ? text : text.substr(cross + 1))};
  });
}

Result<Card> default_card(const std::string& head) {
  return attempt([&] {
    const Family& family = *find_family(head).value();
    return Card{.head = head,
                .labels = family.labels.empty() ? coco_labels() : family.labels,
                .preprocessing = family.preprocessing,
                .min_score = family.min_score,
                .nms_iou = family.nms_iou};
  });
}

std::string card_json(const Card& card) {
  std::vector<std::string> labels(card.labels.size());
  std::ranges::transform(card.labels, labels.begin(), json_string);
  std::vector<std::string> classes;
  classes.reserve(card.teacher_classes.size());
  for (const auto& [theirs, ours] : card.teacher_classes)
    classes.push_back(json_string(theirs) + ": " + json_string(ours));
  const Preprocessing& steps = card.preprocessing;

  std::string json = fmt::format(R"({{"format": {}, "head": {}, )", kFormat, json_string(card.head));
  if (card.size) json += fmt::format(R"("size": "{}x{}", )", card.size->width, card.size->height);
  if (card.engine) json += fmt::format(R"("engine": "{}", )", engine_name(*card.engine));
  if (!card.calibration.empty()) json += fmt::format(R"("calibration": {}, )", json_string(card.calibration));
  json += fmt::format(R"("preprocessing": {{"fit": "{}", "filter": "{}", "channels": "{}", "divisor": {}, )"
                      R"("mean": [{}], "deviation": [{}], "padding": {}}}, )",
                      kFits.at(static_cast<int>(steps.fit)), kFilters.at(static_cast<int>(steps.filter)),
                      kChannels.at(steps.bgr ? 1 : 0), steps.divisor, fmt::join(steps.mean, ", "),
                      fmt::join(steps.deviation, ", "), steps.padding);
  return json +
         fmt::format(
             R"("min_score": {}, "nms_iou": {}, "max_boxes": {}, "teacher_classes": {{{}}}, "labels": [{}]}})",
             card.min_score, card.nms_iou, card.max_boxes, fmt::join(classes, ", "), fmt::join(labels, ", "));
}

Result<DetectorModel> read_model(const std::filesystem::path& card) {
  return attempt([&] {
    if (card.extension() == ".onnx") return unpack(read_onnx(card).value(), card.string());
    return read_card_and_file(Yaml::load(card).value());
  });
}

Result<DetectorModel> read_model(const Yaml& card) {
  return attempt(
      [&] { return card.is_scalar() ? card.unwrap(read_model(card.path())) : read_card_and_file(card); });
}

Value pack_model(const DetectorModel& model) {
  return Value(with_trailer(model.onnx.text(), kCardKey, card_json(model.card)));
}

Result<DetectorModel> unpack_model(const Value& packed) {
  return attempt([&] { return unpack(packed, "model"); });
}

}  // namespace canopy
