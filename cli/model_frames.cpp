#include "base/json.h"
#include "cli/model_commands.h"
#include "tasks/vision/frames.h"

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
  if (fs::exists(arguments.out) && !(fs::is_directory(arguments.out) && fs::is_empty(arguments.out))) {
    throw Error("--out {} must be a new or empty folder", arguments.out);
  }
  const std::uint64_t length = FrameReader::open(arguments.source).value()->length().value_or(count);
  fs::create_directories(arguments.out);
  std::uint64_t saved = 0;
  visit_samples(arguments.source, count, [&](const Image& image) {
    const std::uint64_t number = sampled_frame(saved++, count, length);
    const fs::path file = fs::path(arguments.out) / fmt::format("{:06}.jpg", number);
    save_image(image, file).value();
    if (arguments.json) {
      fmt::print(R"({{"image": {}, "frame": {}, "of": {}, "width": {}, "height": {}}})"
                 "\n",
                 json_string(file.string()), number, length, image.width, image.height);
    } else {
      fmt::print("{}\n", printable(file.string()));
    }
    return true;
  }).value();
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
