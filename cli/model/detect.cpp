#include <cstdio>
#include <set>

#include "cli/model/commands.h"
#include "cli/printing.h"
#include "cli/progress_count.h"
#include "tasks/vision/detection/detections_json.h"
#include "tasks/vision/drawing.h"
#include "tasks/vision/frames.h"
#include "tasks/vision/source.h"

namespace canopy::cli {
namespace {

namespace fs = std::filesystem;

struct Arguments {
  DetectorArguments detector;
  std::vector<std::string> sources;
  std::optional<double> min_score;
  std::string draw;
  bool json = false;
};

// Saves pictures with their boxes, never over an input or over one another.
class Gallery {
 public:
  Gallery(fs::path target, const std::vector<std::string>& inputs) : target_(std::move(target)) {
    const fs::path extension = target_.extension();
    one_file_ = extension == ".jpg" || extension == ".jpeg" || extension == ".png";
    if (!one_file_) fs::create_directories(target_);
    for (const std::string& input : inputs) {
      if (std::error_code not_a_file; fs::is_regular_file(input, not_a_file))
        taken_.insert(fs::canonical(input));
    }
  }

  void add(Image image, const std::vector<Box>& boxes, const Card& card, const std::string& stem) {
    std::vector<Annotation> annotations(boxes.size());
    std::ranges::transform(boxes, annotations.begin(), [&](const Box& box) {
      return Annotation{
          box.x,    box.y, box.width, box.height, fmt::format("{} {:.2f}", card.labels[box.label], box.score),
          box.label};
    });
    draw_boxes(image, annotations);
    save_image(image, free_path(stem)).value();
  }

 private:
  bool take(const fs::path& path) { return taken_.insert(fs::weakly_canonical(fs::absolute(path))).second; }

  fs::path free_path(const std::string& stem) {
    if (one_file_) {
      if (take(target_)) return target_;
      throw Error("--draw {} would replace an input or an earlier picture; name a folder", target_.string());
    }
    fs::path path = target_ / (stem + ".jpg");
    for (int copy = 2; !take(path); ++copy) path = target_ / fmt::format("{}-{}.jpg", stem, copy);
    return path;
  }

  fs::path target_;
  bool one_file_;
  std::set<fs::path> taken_;
};

void print_frame(const std::string& name, std::optional<std::uint64_t> frame, const std::vector<Box>& boxes,
                 const Card& card, bool json) {
  if (json) {
    fmt::print("{}\n", detections_json(name, boxes, card, frame));
  } else {
    fmt::print("{}{}: {}\n", printable(name), frame ? fmt::format(" frame {}", *frame) : "",
               counted(boxes.size(), "object"));
    for (const Box& box : boxes) {
      fmt::print("  {:<16} {:.2f}  at {:.0f},{:.0f}  {:.0f}x{:.0f}\n", printable(card.labels[box.label]),
                 box.score, box.x, box.y, box.width, box.height);
    }
  }
  std::fflush(stdout);
}

// With each folder replaced by its images.
std::vector<std::string> expand_folders(const std::vector<std::string>& sources) {
  std::vector<std::string> files;
  for (const std::string& source : sources) {
    if (std::error_code not_a_folder; fs::is_directory(source, not_a_folder)) {
      for (const fs::path& image : list_images(source).value()) files.push_back(image.string());
    } else {
      files.push_back(source);
    }
  }
  return files;
}

int detect(const Arguments& arguments) {
  const std::optional<float> min_score = checked_score(arguments.min_score);
  Detector detector = arguments.detector.load();
  const std::vector<std::string> sources = expand_folders(arguments.sources);
  std::optional<Gallery> gallery;
  if (!arguments.draw.empty()) gallery.emplace(arguments.draw, sources);

  ProgressCount files("files");
  const auto detect_in = [&](const std::string& source) {
    const auto reader = FrameReader::open(source).value();
    const std::string name = without_secrets(source);
    const bool video = reader->rate() || reader->length() != 1U;
    ProgressCount frames("frames");
    if (video) files.end();
    for (std::uint64_t number = 0; std::optional<Image> image = reader->next().value(); ++number) {
      const std::vector<Box> boxes = detector.detect(*image, min_score).value();
      (video ? frames : files).make_room();
      print_frame(name, video ? std::optional(number) : std::nullopt, boxes, detector.card(), arguments.json);
      frames.show(number + 1, reader->length().value_or(0));
      if (!gallery) continue;
      const std::string stem = fs::path(name).stem().string();
      gallery->add(std::move(*image), boxes, detector.card(),
                   video ? fmt::format("{}-{:06}", stem, number) : stem);
    }
  };
  // One bad file does not keep the others from being read.
  int status = kAllWell;
  for (const std::string& source : sources) {
    if (const auto done = attempt([&] { detect_in(source); }); !done) {
      files.end();
      fmt::print(stderr, "canopy: {}\n", done.error().what());
      status = kBadInput;
    }
    files.show(&source - sources.data() + 1, sources.size());
  }
  return status;
}

}  // namespace

Command model_detect_command() {
  const auto arguments = std::make_shared<Arguments>();
  return {
      "detect", "Finds objects in images, folders of images and videos",
      arguments->detector.around({
          {"IMAGE", &arguments->sources, "Images, folders or videos", true},
          {"--min-score", &arguments->min_score, "Leave out boxes below this score (default: the card's)"},
          {"--draw", &arguments->draw,
           "Save pictures with boxes in this folder, or one in this .jpg or .png"},
          {"--json", &arguments->json, "Print a line of JSON for each image"},
      }),
      [arguments] { return detect(*arguments); }};
}

}  // namespace canopy::cli
