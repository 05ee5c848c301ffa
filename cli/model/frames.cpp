#include "tasks/vision/frames.h"

#include "base/json.h"
#include "cli/argument_checks.h"
#include "cli/model/commands.h"

namespace canopy::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kUsualCount = 16;
constexpr int kMostCount = 999'999;

struct Arguments {
  std::string source;
  std::string out;
  std::optional<std::uint64_t> count;
  bool json = false;
};

int save_frames(const Arguments& arguments) {
  const int count = checked_count("--count", arguments.count, 1, kMostCount).value_or(kUsualCount);
  check_new_folder("--out", arguments.out);
  const auto save = [&](const Image& image, std::uint64_t number) {
    fs::create_directories(arguments.out);
    const fs::path file = fs::path(arguments.out) / fmt::format("{:06}.jpg", number);
    save_image(image, file).value();
    const std::string json = fmt::format(R"({{"image": {}, "frame": {}, "width": {}, "height": {}}})",
                                         json_string(file.string()), number, image.width, image.height);
    fmt::print("{}\n", arguments.json ? json : printable(file.string()));
    return true;
  };
  visit_samples(arguments.source, count, save).value();
  return kAllWell;
}

}  // namespace

Command model_frames_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {"frames",
          "Saves frames spread evenly over a video",
          {{"SOURCE", &arguments->source, "A video, a URL or a folder of images", true},
           {"--out", &arguments->out, "A new folder", true},
           {"--count", &arguments->count, fmt::format("How many (default: {})", kUsualCount)},
           {"--json", &arguments->json, "Print a line of JSON for each frame"}},
          [arguments] { return save_frames(*arguments); }};
}

}  // namespace canopy::cli
