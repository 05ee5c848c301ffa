#include "tasks/vision/kinds/runners.h"

#include <ctime>
#include <map>

#include "base/json.h"
#include "tasks/models/fitting/fallback_work.h"
#include "tasks/vision/detection/detector.h"
#include "tasks/vision/frames.h"
#include "tasks/vision/kinds/frame_values.h"
#include "tasks/vision/kinds/graph_cost.h"
#include "tasks/vision/kinds/kinds.h"
#include "tasks/vision/source.h"
#include "tasks/vision/video.h"

namespace canopy {
namespace {

// The request is the model's name, a zero byte and the packed model.
std::string check_model(const Value& request) {
  const std::string name(request.text().substr(0, request.text().find('\0')));
  DetectorModel model =
      unpack_model(request.slice(name.size() + 1, request.size() - name.size() - 1)).value();
  model.name = name;
  Detector detector = Detector::load(model).value();
  const auto [width, height] = detector.input_size();
  const std::clock_t start = std::clock();
  detector.detect(Image(width, height, 128)).value();
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  ModelGraph graph = load_onnx(model.onnx.text()).value();
  graph.set_input_size(width, height).value();
  // An engine may run what ONNX's checker refuses.
  const Result<OperatorMix> mix = operator_mix(graph);
  const Result<ModelCost> cost = attempt([&] { return cost_of(graph); });
  return fmt::format(R"({{"input":"{}x{}","frame_time_s":{:.6f},"operators":{},"cost":{}}})", width, height,
                     seconds, mix ? json_string(mix->text()) : "null", cost ? cost->json() : "null");
}

template <class Number>
std::string or_null(const std::optional<Number>& number) {
  return number ? fmt::to_string(*number) : "null";
}

std::string source_facts(std::optional<double> rate, std::optional<std::uint64_t> length, InputSize size,
                         std::size_t compressed_size) {
  return fmt::format(R"({{"rate":{},"length":{},"width":{},"height":{},"compressed_size":{}}})",
                     or_null(rate), or_null(length), size.width, size.height, compressed_size);
}

// Decodes all of a short source and the start of a long one, and compresses a few of those frames.
std::string try_source(const SourceParams& params) {
  constexpr std::int64_t kPixelBudget = 150'000'000;
  constexpr std::uint64_t kCompressEvery = 32;
  const auto reader =
      is_url(params.source) ? open_video(params.source, false) : FrameReader::open(params.source).value();
  InputSize size{1, 1};
  std::size_t compressed_size = 0;
  std::int64_t pixels = 0;
  for (std::uint64_t number = 0; number < reader->length().value_or(1) && pixels < kPixelBudget; ++number) {
    auto next = reader->next();
    if (!next && !reader->length()) throw SourceAbsent(next.error().what());
    const std::optional<Image> image = std::move(next).value();
    if (!image) break;
    pixels += std::int64_t{image->width} * image->height;
    if (number % kCompressEvery != 0) continue;
    size = covering(size, {image->width, image->height});
    compressed_size = std::max(compressed_size, compress_frame(*image, params.shrink_to).size());
  }
  return source_facts(reader->rate(), reader->length(), size, compressed_size);
}

// After a power cut a node may be up before its cameras, and one that is away must not stop the others.
std::string check_source(const Value& request) {
  const auto params = SourceParams::read(Yaml::parse(std::string(request.text()), "params").value());
  try {
    return try_source(params);
  } catch (const SourceAbsent& error) {
    if (!params.feeds_stream) throw;
    if (!params.rate) throw Error("{}; with a 'rate', the stream would start without it", error.what());
    fmt::print(stderr, "warning: {}; its stream will keep trying\n", error.what());
    constexpr std::size_t kTypicalCompression = 10;
    constexpr InputSize kTypicalSize{1280, 720};
    const auto [width, height] = shrunk_size(kTypicalSize, params.shrink_to);
    return source_facts(std::nullopt, std::nullopt, kTypicalSize,
                        std::size_t{3} * width * height / kTypicalCompression);
  }
}

}  // namespace

KindCatalog vision_runners() {
  const std::map<std::string, std::unique_ptr<TaskRunner> (*)()> makers = {
      {"frames", make_frames_runner},
      {"sample_frames", make_sample_frames_runner},
      {"detect", make_detect_runner},
      {"retrain", make_retrain_runner}};
  KindCatalog kinds;
  for (Kind& kind : vision_kinds({})) {
    kind.make_runner = makers.at(kind.name);
    kinds.add(std::move(kind)).value();
  }
  return kinds;
}

std::string answer_check(std::string_view subject, const Value& request) {
  if (subject != "model" && subject != "source") throw Error("--check takes 'model' or 'source'");
  const auto answer =
      attempt([&] { return subject == "model" ? check_model(request) : check_source(request); });
  return answer ? *answer : fmt::format(R"({{"error":{}}})", json_string(answer.error().what()));
}

}  // namespace canopy
