#pragma once

// What the image codecs and the video reader share. Private to this folder.

extern "C" {
#include <libavcodec/avcodec.h>
#include <libswscale/swscale.h>
}

#include <memory>
#include <string>
#include <string_view>

#include "tasks/vision/image.h"

namespace canopy::ffmpeg {

struct Free {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVCodecParameters* parameters) const { avcodec_parameters_free(&parameters); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
};
template <class T>
using Owned = std::unique_ptr<T, Free>;

// FFmpeg's log would repeat our errors less clearly, and with passwords.
void silence_log();

std::string cause_of(int status);
// Returns `status`, or if it is an error throws "`what`: its cause".
int check(int status, std::string_view what);

// A context for one thread, not yet opened. Throws if `codec` is null.
Owned<AVCodecContext> new_codec(const AVCodec* codec);

// Converts between pixel formats, keeping its tables from one frame to the next.
class ColourConverter {
 public:
  // Fast conversion repeats each colour sample, where exact conversion interpolates as libjpeg does.
  enum class Mode : std::uint8_t { fast, exact };
  explicit ColourConverter(Mode mode) : mode_(mode) {}

  // Upright, by the frame's display matrix or else by `display_matrix`.
  Image to_rgb(const AVFrame& frame, const std::int32_t* display_matrix = nullptr);
  // Valid until the next call.
  AVFrame& from_rgb(const Image& image, AVPixelFormat format);

 private:
  struct Conversion {
    int width, height, from, to, colour_space;
    bool full_range;
    bool operator==(const Conversion&) const = default;
  };
  Image as_stored(const AVFrame& frame);
  void convert(const Conversion& conversion, const std::uint8_t* const* planes, const int* strides);

  Mode mode_;
  Conversion current_{};
  Owned<SwsContext> scaler_;
  Owned<AVFrame> converted_;  // padded, as the scaler writes past the end of a row
};

}  // namespace canopy::ffmpeg
