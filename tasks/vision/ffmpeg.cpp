#include "tasks/vision/ffmpeg.h"

extern "C" {
#include <libavutil/pixdesc.h>
}

#include <algorithm>
#include <array>
#include <cstdlib>

#include "tasks/vision/jpeg_colours.h"

namespace canopy::ffmpeg {
namespace {

// A display matrix sends (x, y) to (a x + c y, b x + d y). Only quarter turns and mirrors are applied.
Image upright(Image image, const std::int32_t* matrix) {
  const std::int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  const bool transposed = std::abs(b) > std::abs(a);
  const bool mirror_x = (transposed ? c : a) < 0;
  const bool mirror_y = (transposed ? b : d) < 0;
  if (!transposed && !mirror_x && !mirror_y) return image;

  Image turned = transposed ? Image(image.height, image.width) : Image(image.width, image.height);
  for (int y = 0; y < turned.height; ++y) {
    const int v = mirror_y ? turned.height - 1 - y : y;
    for (int x = 0; x < turned.width; ++x) {
      const int u = mirror_x ? turned.width - 1 - x : x;
      std::copy_n(transposed ? image.row(u) + v * 3 : image.row(v) + u * 3, 3, turned.row(y) + x * 3);
    }
  }
  return turned;
}

bool has_full_range(const AVFrame& frame) {
  const char* format = av_get_pix_fmt_name(static_cast<AVPixelFormat>(frame.format));
  return frame.color_range == AVCOL_RANGE_JPEG || std::string_view(format).starts_with("yuvj");
}

}  // namespace

void silence_log() { av_log_set_level(AV_LOG_QUIET); }

std::string cause_of(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> cause{};
  av_strerror(status, cause.data(), cause.size());
  return cause.data();
}

int check(int status, std::string_view what) {
  if (status >= 0) return status;
  throw Error("{}: {}", what, cause_of(status));
}

Owned<AVCodecContext> new_codec(const AVCodec* codec) {
  silence_log();
  if (codec == nullptr) throw Error("FFmpeg was built without the codec for this format");
  Owned<AVCodecContext> context(avcodec_alloc_context3(codec));
  context->thread_count = 1;
  context->max_pixels = kMostPixels;
  return context;
}

void ColourConverter::convert(const Conversion& conversion, const std::uint8_t* const* planes,
                              const int* strides) {
  if (conversion != current_) {
    const auto [width, height, from, to, colour_space, full_range] = conversion;
    const int flags =
        mode_ == Mode::fast ? int{SWS_BILINEAR} : int{SWS_BILINEAR} | SWS_FULL_CHR_H_INT | SWS_ACCURATE_RND;
    current_ = {};
    scaler_.reset(sws_getContext(width, height, static_cast<AVPixelFormat>(from), width, height,
                                 static_cast<AVPixelFormat>(to), flags, nullptr, nullptr, nullptr));
    if (!scaler_) throw Error("its pixel format cannot be converted");
    const int* coefficients = sws_getCoefficients(colour_space);
    constexpr int kUnchanged = 1 << 16;
    sws_setColorspaceDetails(scaler_.get(), coefficients, full_range, coefficients, 1, 0, kUnchanged,
                             kUnchanged);
    converted_.reset(av_frame_alloc());
    converted_->width = width;
    converted_->height = height;
    converted_->format = to;
    converted_->color_range = AVCOL_RANGE_JPEG;
    check(av_frame_get_buffer(converted_.get(), 0), "cannot hold the picture");
    current_ = conversion;
  }
  check(
      sws_scale(scaler_.get(), planes, strides, 0, conversion.height, converted_->data, converted_->linesize),
      "cannot convert its colours");
}

Image ColourConverter::as_stored(const AVFrame& frame) {
  const bool half_height = frame.format == AV_PIX_FMT_YUVJ420P;
  if (mode_ == Mode::exact && (half_height || frame.format == AV_PIX_FMT_YUVJ422P)) {
    return canopy::to_rgb({frame.width,
                           frame.height,
                           half_height,
                           {frame.data[0], frame.data[1], frame.data[2]},
                           {frame.linesize[0], frame.linesize[1], frame.linesize[2]}});
  }
  convert(
      {frame.width, frame.height, frame.format, AV_PIX_FMT_RGB24, frame.colorspace, has_full_range(frame)},
      frame.data, frame.linesize);
  Image image(frame.width, frame.height);
  for (int y = 0; y < image.height; ++y) {
    std::copy_n(converted_->data[0] + std::ptrdiff_t{y} * converted_->linesize[0], image.width * 3,
                image.row(y));
  }
  return image;
}

Image ColourConverter::to_rgb(const AVFrame& frame, const std::int32_t* display_matrix) {
  Image image = as_stored(frame);
  if (const AVFrameSideData* own = av_frame_get_side_data(&frame, AV_FRAME_DATA_DISPLAYMATRIX)) {
    display_matrix = reinterpret_cast<const std::int32_t*>(own->data);
  }
  if (display_matrix == nullptr) return image;
  return upright(std::move(image), display_matrix);
}

AVFrame& ColourConverter::from_rgb(const Image& image, AVPixelFormat format) {
  // The scaler may read a little past the last pixel.
  std::vector<std::uint8_t> padded(image.pixels.size() + AV_INPUT_BUFFER_PADDING_SIZE);
  std::ranges::copy(image.pixels, padded.begin());
  const std::array<const std::uint8_t*, 4> planes = {padded.data()};
  const std::array<int, 4> strides = {image.width * 3};
  convert({image.width, image.height, AV_PIX_FMT_RGB24, format, SWS_CS_ITU601, true}, planes.data(),
          strides.data());
  return *converted_;
}

}  // namespace canopy::ffmpeg
