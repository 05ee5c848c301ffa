// Takes the JPEG files named by the lines of its input to boxes, and answers each with a line of JSON:
// bench-frame direct|submit CARD

#include <iostream>

#include "base/files.h"
#include "bench/program.h"
#include "bench/timing.h"
#include "orchestrator/client/client.h"
#include "tasks/graph_builder.h"
#include "tasks/vision/detection/detections_json.h"
#include "tasks/vision/detection/detector.h"
#include "tasks/vision/kinds/kinds.h"

namespace canopy::bench {
namespace {

using Pipeline = std::function<std::string(const Value& jpeg)>;

Pipeline direct_calls(const std::string& card) {
  const auto detector =
      std::make_shared<Detector>(Detector::load(read_model(card).value(), {.threads = 1}).value());
  return [detector](const Value& jpeg) {
    const std::vector<Box> boxes = detector->detect(decode_image(jpeg.text()).value()).value();
    return detections_json("frame", boxes, detector->card());
  };
}

// The client sends the JPEG to the node `near`, where `detect` decodes it.
Pipeline through_canopy(const std::string& card) {
  KindCatalog kinds;
  for (Kind& kind : vision_kinds(program_folder() / "../bin/canopy-model"))
    kinds.add(std::move(kind)).value();
  GraphBuilder builder;
  builder.deadline(std::chrono::seconds(10)).input("frame").output("detect");
  builder.task("detect", "detect").after("frame").param("model", card);
  const auto graph = std::make_shared<const Graph>(builder.build(kinds).value());
  const auto client = std::make_shared<Client>(Client::connect("near").value());
  return [client, graph](const Value& jpeg) {
    const RunReport report = client->submit(graph, {{"frame", jpeg}}).value().wait().value();
    expect_ok(report);
    const std::string_view line = report.outputs.at(0).value.text();
    return std::string(line.substr(0, line.find('\n')));
  };
}

void run(const std::vector<std::string>& words) {
  if (words.size() != 2) throw Error("usage: bench-frame direct|submit CARD");
  const Pipeline pipeline = words[0] == "direct" ? direct_calls(words[1]) : through_canopy(words[1]);
  std::string file;
  for (int serial = 0; std::getline(std::cin, file); ++serial) {
    // Decoders ignore what follows the picture, but no cache has seen it.
    const Value jpeg(read_file(file, kLargestValue).value() + std::to_string(serial));
    std::string found;
    const double seconds = seconds_of([&] { found = pipeline(jpeg); });
    std::cout << fmt::format(R"({{"seconds": {}, "found": {}}})", seconds, found) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace canopy::bench

int main(int argc, char** argv) { return canopy::bench::exit_status_of(canopy::bench::run, argc, argv); }
