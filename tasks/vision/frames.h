#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "tasks/vision/image.h"

namespace canopy {

// The image files in a folder, in natural order (2.jpg before 10.jpg). Hidden and other files are left out.
// A folder with no image is an error.
Result<std::vector<std::filesystem::path>> list_images(const std::filesystem::path& folder);

// Reads the frames of a video file or URL, a folder of images or one image, upright and in order.
// Errors name the source, without any password that it holds.
class FrameReader {
 public:
  // With `loop`, the first frame follows the last.
  static Result<std::unique_ptr<FrameReader>> open(const std::string& source, bool loop = false);
  virtual ~FrameReader() = default;

  // Frames a second. Images have none.
  virtual std::optional<double> rate() const = 0;
  // Frames in one pass. A live source has none.
  virtual std::optional<std::uint64_t> length() const = 0;

  // Nothing after the last frame.
  virtual Result<std::optional<Image>> next() = 0;
  // Passes over frames, more cheaply than by reading them.
  virtual Result<> skip(std::uint64_t count) = 0;
  // Moves on to the last key frame from `first` to `last`, which is cheaper still. False if there is none.
  virtual Result<bool> skip_to_key_frame(std::uint64_t /*first*/, std::uint64_t /*last*/) { return false; }
  // The number of the next frame, within its pass.
  virtual std::uint64_t position() const = 0;
};

// `count` frames spread evenly over a source, or all of them if it has fewer. Of a live source, the next
// `count`. Samples that lie far apart move to nearby key frames, so that little of a long video is decoded.
Result<std::vector<Image>> sample_frames(const std::string& source, std::size_t count);
// The same frames with their numbers, one at a time, until `visit` returns false.
Result<> visit_samples(const std::string& source, std::size_t count,
                       const std::function<bool(Image, std::uint64_t)>& visit);

}  // namespace canopy
