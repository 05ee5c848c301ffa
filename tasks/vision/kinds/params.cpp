#include "tasks/vision/kinds/params.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "tasks/kind.h"
#include "tasks/vision/source.h"

namespace canopy {
namespace {

constexpr int kDefaultSamples = 64;
constexpr int kMostSamples = 10'000;
constexpr std::string_view kCompressionAware = "compression-aware";
constexpr ByteCount kFeatureCache = ByteCount{512} << 20;

// Writes a JSON object, leaving out what is unset.
class Fields {
 public:
  template <class Number>
  Fields& add(std::string_view key, Number number) {
    text_ += fmt::format(R"({}"{}":{})", text_.empty() ? "" : ",", key, number);
    return *this;
  }
  Fields& add(std::string_view key, const std::string& text) {
    return text.empty() ? *this : add<std::string_view>(key, json_string(text));
  }
  Fields& add(std::string_view key, InputSize size) {
    return add(key, fmt::format("{}x{}", size.width, size.height));
  }
  template <class T>
  Fields& add(std::string_view key, const std::optional<T>& value) {
    return value ? add(key, *value) : *this;
  }
  std::string json() const { return '{' + text_ + '}'; }

 private:
  std::string text_;
};

std::optional<int> integer(const Yaml& map, std::string_view key, int least, int most) {
  const auto value = map.find(key);
  return value ? std::optional(static_cast<int>(value->integer(least, most))) : std::nullopt;
}

std::optional<InputSize> size_in(const Yaml& map, std::string_view key) {
  const auto value = map.find(key);
  return value ? std::optional(value->unwrap(parse_input_size(value->text()))) : std::nullopt;
}

}  // namespace

std::optional<float> min_score_in(const Yaml& map) {
  const auto value = map.find("min_score");
  if (!value) return std::nullopt;
  if (value->number() < 0 || value->number() > 1) value->fail("a score lies between 0 and 1");
  return static_cast<float>(value->number());
}

std::uint32_t sample_count_in(const Yaml& map) {
  return integer(map, "frames", 1, kMostSamples).value_or(kDefaultSamples);
}

Yaml params_of(const Task& task) {
  return Yaml::parse(task.params.empty() ? "{}" : task.params, "params").value();
}

std::span<const Value> inputs_of(const TaskContext& context, std::size_t count) {
  if (context.inputs().size() != count) {
    throw Error("a {} task takes {} inputs, not {}", context.task().kind, count, context.inputs().size());
  }
  return context.inputs();
}

SourceParams SourceParams::read(const Yaml& map) {
  const Yaml source = map.at("source");
  SourceParams params{is_url(source.text()) ? source.text() : source.path().string()};
  if (const auto loop = map.find("loop")) params.loop = loop->boolean();
  params.frames = sample_count_in(map);
  params.shrink_to = size_in(map, "shrink_to");
  if (const auto letterbox = map.find("letterbox"); letterbox && params.shrink_to) {
    params.fit = {letterbox->boolean() ? Preprocessing::Fit::letterbox : Preprocessing::Fit::stretch,
                  map.at("area").boolean() ? Preprocessing::Filter::area : Preprocessing::Filter::bilinear};
  }
  if (const auto rate = map.find("rate")) params.rate = rate->frequency();
  if (const auto feeds = map.find("feeds_stream")) params.feeds_stream = feeds->boolean();
  if (const auto live = map.find("live")) params.live = live->boolean();
  return params;
}

std::string SourceParams::json() const {
  Fields fields;
  fields.add("source", source).add("loop", loop).add("frames", frames);
  fields.add("shrink_to", shrink_to).add("rate", rate);
  if (fit) {
    fields.add("letterbox", fit->fit == Preprocessing::Fit::letterbox);
    fields.add("area", fit->filter == Preprocessing::Filter::area);
  }
  return fields.add("feeds_stream", feeds_stream).add("live", live).json();
}

DetectParams DetectParams::read(const Yaml& map) {
  const auto image = map.find("image");
  return {map.at("model").text(), size_in(map, "input"), image ? image->text() : "", min_score_in(map)};
}

std::string DetectParams::json() const {
  return Fields()
      .add("model", model)
      .add("input", input)
      .add("image", image)
      .add("min_score", min_score)
      .json();
}

RetrainParams RetrainParams::read(const Yaml& map) {
  RetrainParams params{{.held_out = integer(map, "held_out", 0, kMostHeldOut)}, min_score_in(map)};
  TrainingOptions& training = params.training;
  training.epochs = integer(map, "epochs", 1, kMostEpochs);
  const auto frozen = map.find("frozen_layers");
  params.compression_aware = frozen && frozen->text() == kCompressionAware;
  if (!params.compression_aware) training.frozen_layers = integer(map, "frozen_layers", -100'000, 100'000);
  training.batch_size = integer(map, "batch_size", 1, kMostBatchSize);
  training.seed = integer(map, "seed", 0, INT32_MAX).value_or(0);
  training.cache_limit = kFeatureCache;
  if (const auto rate = map.find("learning_rate")) {
    if (rate->number() <= 0 || rate->number() > 1) rate->fail("a learning rate is above 0 and at most 1");
    training.learning_rate = rate->number();
  }
  return params;
}

std::string RetrainParams::json() const {
  Fields fields;
  fields.add("epochs", training.epochs).add("learning_rate", training.learning_rate);
  if (compression_aware) fields.add("frozen_layers", std::string(kCompressionAware));
  fields.add("frozen_layers", training.frozen_layers).add("batch_size", training.batch_size);
  fields.add("held_out", held_out);
  return fields.add("seed", training.seed).add("min_score", min_score).json();
}

InputSize shrunk_size(InputSize frame, std::optional<InputSize> needed) {
  // Shrinking by less would blur the frame and save little.
  constexpr double kWorthwhile = 0.8;
  const double scale = needed ? std::max(static_cast<double>(needed->width) / frame.width,
                                         static_cast<double>(needed->height) / frame.height)
                              : 1;
  if (scale > kWorthwhile) return frame;
  const auto scaled = [&](int length) { return std::max(1, static_cast<int>(std::lround(length * scale))); };
  return {scaled(frame.width), scaled(frame.height)};
}

InputSize covering(InputSize a, InputSize b) {
  return {std::max(a.width, b.width), std::max(a.height, b.height)};
}

}  // namespace canopy
