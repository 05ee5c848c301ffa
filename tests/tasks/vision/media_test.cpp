#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "tasks/vision/drawing.h"
#include "tasks/vision/frames.h"
#include "tasks/vision/jpeg_colours.h"
#include "tasks/vision/source.h"
#include "tests/support/support.h"
#include "tests/tasks/vision/footage.h"

namespace canopy::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

Image grey(int width, const std::vector<int>& values) {
  Image image(width, static_cast<int>(values.size()) / width);
  for (std::size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = values[i / 3];
  return image;
}

Image gradient(int width, int height) {
  Image image(width, height);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::ranges::copy(std::array{x * 255 / (width - 1), y * 255 / (height - 1), 90}, image.row(y) + x * 3);
    }
  }
  return image;
}

double mean_difference(const Image& a, const Image& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.pixels.size(); ++i) sum += std::abs(a.pixels[i] - b.pixels.at(i));
  return sum / static_cast<double>(a.pixels.size());
}

std::string content_of(const std::filesystem::path& path) { return read_file(path, 1 << 26).value(); }

int next_number(FrameReader& reader) {
  const auto frame = reader.next().value();
  return frame ? number_of(*frame) : -1;
}

TEST(Resize, AreaWeighsPixelsByTheShareCovered) {
  EXPECT_EQ(resize_area(grey(3, {0, 30, 90}), 2, 1), grey(2, {10, 70}));
  EXPECT_EQ(resize_area(grey(1, {0, 30, 90}), 1, 2), grey(1, {10, 70}));
  EXPECT_EQ(resize_area(grey(2, {0, 10, 100, 210}), 1, 1), grey(1, {80}));
  EXPECT_EQ(resize_area(grey(2, {0, 100}), 3, 1), grey(3, {0, 50, 100}));
  EXPECT_EQ(resize_area(Image(37, 23, 255), 5, 7), Image(5, 7, 255));
}

TEST(Resize, BilinearSamplesAtPixelCentres) {
  EXPECT_EQ(resize_bilinear(grey(2, {0, 100}), 4, 1), grey(4, {0, 25, 75, 100}));
  EXPECT_EQ(resize_bilinear(grey(3, {0, 40, 200}), 2, 1), grey(2, {10, 160}));
  EXPECT_EQ(resize_bilinear(grey(1, {7}), 2, 2), Image(2, 2, 7));
  EXPECT_LT(mean_difference(resize_bilinear(gradient(200, 100), 101, 63), gradient(101, 63)), 1);
}

TEST(Image, SurvivesEachEncodingAtAnySize) {
  for (const auto& [width, height] : {std::pair{64, 48}, {101, 67}}) {
    const Image image = gradient(width, height);
    EXPECT_EQ(decode_image(encode_png(image).value()).value(), image);
    EXPECT_EQ(to_image(to_value(image)).value(), image);
    EXPECT_LT(mean_difference(to_image(Value(encode_jpeg(image, 95).value())).value(), image), 2);
  }
  EXPECT_EQ(decode_image(encode_jpeg(Image(1, 1)).value())->width, 1);
}

TEST(Image, JpegColoursAreInterpolatedBetweenTheirSamples) {
  // Odd sizes, wider than a vector, and colours that jump between extremes.
  constexpr int kWidth = 101;
  constexpr int kHeight = 7;
  std::vector<std::uint8_t> noise(3 * kWidth * kHeight);
  for (std::size_t i = 0; i < noise.size(); ++i) noise[i] = i * i * 37 % 257;
  for (const bool half_height : {true, false}) {
    const JpegPlanes jpeg{kWidth,
                          kHeight,
                          half_height,
                          {noise.data(), &noise[kWidth * kHeight], &noise[2 * kWidth * kHeight]},
                          {kWidth, kWidth, kWidth}};
    const auto colour = [&](int plane, int x, int y) {
      const double across = std::clamp((x - 0.5) / 2, 0.0, (kWidth - 1) / 2.0);
      const double down = half_height ? std::clamp((y - 0.5) / 2, 0.0, (kHeight - 1) / 2.0) : y;
      const auto along = [&](double row) {
        const std::uint8_t* samples = jpeg.planes[plane] + static_cast<int>(row) * kWidth;
        return std::lerp(samples[static_cast<int>(across)], samples[static_cast<int>(std::ceil(across))],
                         std::fmod(across, 1));
      };
      return std::lerp(along(down), along(std::ceil(down)), std::fmod(down, 1)) - 128;
    };
    const Image image = to_rgb(jpeg);
    for (int i = 0; i < kWidth * kHeight; ++i) {
      const double blue = colour(1, i % kWidth, i / kWidth);
      const double red = colour(2, i % kWidth, i / kWidth);
      const std::array shifts = {1.402 * red, -0.344136 * blue - 0.714136 * red, 1.772 * blue};
      for (int channel = 0; channel < 3; ++channel)
        ASSERT_NEAR(image.pixels[3 * i + channel], std::clamp(noise[i] + shifts[channel], 0.0, 255.0), 0.6)
            << i;
    }
  }
}

TEST(Image, JpegKeepsTheFullRange) {
  for (const int level : {0, 8, 247, 255}) {
    const Image flat(32, 32, level);
    EXPECT_LE(mean_difference(decode_image(encode_jpeg(flat).value()).value(), flat), 1) << level;
  }
}

TEST(Image, FollowsExifOrientation) {
  const auto with_orientation = [](char orientation) {
    const std::string exif = "\xFF\xE1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
                             orientation + std::string(6, '\0');
    return decode_image(encode_jpeg(gradient(64, 32), 95).value().insert(2, exif)).value();
  };
  // Red grows to the right of the stored picture, and green downwards.
  const auto top_left = [](const Image& image) {
    return std::tuple(image.width, image.pixels[0] > 128, image.pixels[1] > 128);
  };
  EXPECT_EQ(top_left(with_orientation(1)), std::tuple(64, false, false));
  EXPECT_EQ(top_left(with_orientation(2)), std::tuple(64, true, false));
  EXPECT_EQ(top_left(with_orientation(3)), std::tuple(64, true, true));
  EXPECT_EQ(top_left(with_orientation(5)), std::tuple(32, false, false));
  EXPECT_EQ(top_left(with_orientation(6)), std::tuple(32, false, true));
  EXPECT_EQ(top_left(with_orientation(8)), std::tuple(32, true, false));
}

TEST(Image, BadFilesAreNamed) {
  const TempFolder folder;
  const std::string jpeg = encode_jpeg(gradient(64, 48)).value();
  const std::string png = encode_png(gradient(64, 48)).value();
  const auto error = [&](const std::string& name, std::string_view content) {
    return error_of(load_image(folder.write(name, content)));
  };
  EXPECT_THAT(error("cut.jpg", jpeg.substr(0, jpeg.size() - 40)),
              HasSubstr("cut.jpg: the JPEG image is truncated"));
  EXPECT_THAT(error("cut.png", png.substr(0, png.size() / 2)), HasSubstr("cut.png: the image is corrupt"));
  EXPECT_THAT(error("empty.jpg", ""), HasSubstr("empty.jpg: not an image"));
  EXPECT_THAT(error("page.jpg", "<html>"), HasSubstr("page.jpg: not a JPEG"));
  EXPECT_THAT(error("huge.ppm", "P6 30000 30000 255 x"), HasSubstr("too large"));
  EXPECT_THAT(error_of(load_image(folder.path() / "none.png")), HasSubstr("none.png: cannot read"));
  EXPECT_EQ(error("misnamed.jpg", png), "(no error)");
  EXPECT_EQ(error("trailer.jpg", jpeg + "a phone's motion clip"), "(no error)");
  EXPECT_THAT(error_of(to_image(Value("abcd", {ElementType::u8, {2, 2}}))), HasSubstr("[height, width, 3]"));
}

TEST(Drawing, MarksTheOutlineAndCaptionOnly) {
  Image image(100, 60, 50);
  const std::vector<Annotation> boxes = {
      {20, 20, 40, 30, "car"}, {90, -5, 1e12, 9, std::string(99, 'x')}, {NAN, 0, 5, 5}};
  draw_boxes(image, boxes);
  EXPECT_GT(image.row(35)[20 * 3], 200);
  EXPECT_GT(image.row(49)[40 * 3], 200);
  EXPECT_EQ(image.row(35)[40 * 3], 50);
  EXPECT_EQ(image.row(55)[40 * 3], 50);
  EXPECT_EQ(image.row(15)[21 * 3], 0) << "the back of the C";
}

TEST(Folder, IsReadInNaturalOrderWithoutStrayFiles) {
  const TempFolder folder;
  for (const auto& [name, number] : {std::pair{"f10.png", 3}, {"F2.PNG", 2}, {"f001.png", 1}}) {
    save_image(numbered_frame(number), folder.path() / name).value();
  }
  for (const char* stray : {"Thumbs.db", "._f3.png", "notes.txt"}) folder.write(stray, "x");
  std::filesystem::create_directory(folder.path() / "old.png");

  const auto once = FrameReader::open(folder.path()).value();
  EXPECT_EQ(once->length(), 3);
  EXPECT_EQ(once->rate(), std::nullopt);
  for (const int number : {1, 2, 3, -1}) EXPECT_EQ(next_number(*once), number);
  const auto looped = FrameReader::open(folder.path(), true).value();
  looped->skip(5).value();
  for (const int number : {3, 1}) EXPECT_EQ(next_number(*looped), number);
  EXPECT_THAT(error_of(FrameReader::open(folder.path() / "old.png")), HasSubstr("holds no images"));
}

class Video : public testing::TestWithParam<const char*> {
 protected:
  static constexpr int kFrames = 100;
  TempFolder folder_;
  std::filesystem::path path_ = write_video(folder_.path() / ("clip 1:100%d."s + GetParam()), kFrames);
};

INSTANTIATE_TEST_SUITE_P(Containers, Video, testing::Values("mp4", "mkv", "avi"));

TEST_P(Video, GivesEveryFrameInOrder) {
  const auto reader = FrameReader::open(path_).value();
  EXPECT_EQ(reader->length(), kFrames);
  EXPECT_NEAR(reader->rate().value(), 25, 0.01);
  for (int number = 0; number < kFrames; ++number) ASSERT_EQ(next_number(*reader), number);
  EXPECT_EQ(next_number(*reader), -1);
}

TEST_P(Video, SkipsExactlyAndLoops) {
  const auto reader = FrameReader::open(path_, true).value();
  int position = 0;
  for (const int count : {0, 3, 40, 53, 0, 0, 98, 1, 29, 250, 71, 1'000'000'007, 47}) {
    reader->skip(count).value();
    position = (position + count) % kFrames;
    ASSERT_EQ(next_number(*reader), position++) << "after skipping " << count;
  }
}

TEST_P(Video, IsSampledEvenly) {
  std::vector<int> numbers;
  for (const auto frames = sample_frames(path_, 4); const Image& frame : *frames)
    numbers.push_back(number_of(frame));
  EXPECT_THAT(numbers, ElementsAre(12, 37, 62, 87));
  EXPECT_EQ(sample_frames(path_, 1000)->size(), kFrames);
}

TEST_P(Video, FarSamplesMoveToKeyFramesAndKnowTheirNumbers) {
  std::vector<int> numbers;
  const auto visit = [&](const Image& frame, std::uint64_t number) {
    EXPECT_EQ(number_of(frame), number);
    numbers.push_back(number_of(frame));
    return true;
  };
  visit_samples(path_, 2, visit).value();
  EXPECT_THAT(numbers, ElementsAre(AllOf(testing::Gt(36), testing::Lt(52)), testing::Gt(86)));
}

TEST_P(Video, TruncationShowsOnOpening) {
  const std::string whole = content_of(path_);
  for (const std::size_t percent : {3, 50, 80}) {
    const auto cut = folder_.write("cut."s + GetParam(), whole.substr(0, whole.size() * percent / 100));
    EXPECT_THAT(error_of(FrameReader::open(cut)), AllOf(HasSubstr(cut.string()), HasSubstr("truncated")))
        << percent;
  }
}

TEST(VideoFile, CorruptFramesAreErrors) {
  const TempFolder folder;
  std::string content = content_of(write_video(folder.path() / "a.mp4", 60));
  content.replace(content.size() * 2 / 3, 400, 400, 'U');
  EXPECT_THAT(error_of(sample_frames(folder.write("a.mp4", content), 60)),
              AllOf(HasSubstr("a.mp4: frame"), HasSubstr("is corrupt")));
}

TEST(VideoFile, IsTurnedUpright) {
  const TempFolder folder;
  std::string content = content_of(write_video(folder.path() / "phone.mp4", 2));
  // The track header's matrix, as a phone held upright writes it.
  content.replace(content.find("tkhd") + 44, 20, "\0\0\0\0\0\1\0\0\0\0\0\0\xFF\xFF\0\0\0\0\0\0"s);
  const Image second = sample_frames(folder.write("phone.mp4", content), 2)->at(1);
  ASSERT_EQ(std::pair(second.width, second.height), std::pair(48, 128));
  EXPECT_GT(second.row(4)[0], 128) << "the left stripe is now on top";
  EXPECT_LT(second.row(124)[0], 128);
}

TEST(VideoFile, OtherFilesAreNamed) {
  const TempFolder folder;
  EXPECT_THAT(error_of(FrameReader::open(folder.path() / "none.mp4")),
              HasSubstr("none.mp4: cannot read: No such file"));
  EXPECT_THAT(error_of(FrameReader::open(folder.write("empty.mp4", ""))),
              HasSubstr("empty.mp4: not a video"));
  EXPECT_THAT(error_of(FrameReader::open(folder.write("a.txt", std::string(9000, 'a')))),
              HasSubstr("a.txt: "));
}

TEST(VideoFile, ARealClipIsDecodedAndSkipped) {
  REQUIRE_SHARED_DATA();
  const std::string path = shared_data() / "vision/clips/car-detection.mp4";
  const auto reader = FrameReader::open(path).value();
  EXPECT_EQ(reader->length(), 377);
  EXPECT_EQ(reader->rate(), 12.5);
  Image frame;
  for (int number = 0; number <= 280; ++number) frame = reader->next()->value();
  EXPECT_EQ(std::pair(frame.width, frame.height), std::pair(768, 432));
  const auto skipping = FrameReader::open(path).value();
  skipping->skip(280).value();
  EXPECT_TRUE(skipping->next().value() == frame);
}

TEST(Source, SecretsReachNoMessage) {
  EXPECT_EQ(without_secrets("rtsp://me:p@ss/w@cam.example:554/live?token=s"), "rtsp://cam.example:554/live");
  EXPECT_EQ(without_secrets("rtsp://cam.example/user=me_password=s"), "rtsp://cam.example/user");
  EXPECT_EQ(without_secrets("rtsp://me:p?ss@cam.example"), "rtsp://...");
  EXPECT_EQ(without_secrets("/clips/a@b?.mp4"), "/clips/a@b?.mp4");
  // No such protocol exists, so nothing is dialled.
  EXPECT_THAT(error_of(FrameReader::open("nosuch://me:secret@127.0.0.1/a")),
              testing::StartsWith("nosuch://127.0.0.1/a: cannot read"));
}

}  // namespace
}  // namespace canopy::test
