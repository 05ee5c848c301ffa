#include "tests/tasks/vision/footage.h"

extern "C" {
#include <libavformat/avformat.h>
}

#include <algorithm>

#include "tasks/vision/ffmpeg.h"

namespace canopy::test {

constexpr int kBits = 8;

Image numbered_frame(int number, int width, int height) {
  Image image(width, height);
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::fill_n(image.row(y) + x * 3, 3, ((number >> (x * kBits / width)) & 1) != 0 ? 210 : 40);
    }
  }
  return image;
}

int number_of(const Image& frame) {
  int number = 0;
  for (int bit = 0; bit < kBits; ++bit) {
    const int x = (2 * bit + 1) * frame.width / (2 * kBits);
    if (frame.row(frame.height / 2)[x * 3] > 128) number |= 1 << bit;
  }
  return number;
}

std::filesystem::path write_video(const std::filesystem::path& path, int frames) {
  const auto check = [](int status) { ffmpeg::check(status, "cannot write the test video"); };
  const auto codec = ffmpeg::new_codec(avcodec_find_encoder(AV_CODEC_ID_MPEG4));
  AVFormatContext* format = nullptr;
  check(avformat_alloc_output_context2(&format, nullptr, nullptr, path.c_str()));
  const Image first = numbered_frame(0);
  codec->width = first.width;
  codec->height = first.height;
  codec->pix_fmt = AV_PIX_FMT_YUV420P;
  codec->time_base = {1, 25};
  codec->gop_size = 12;
  codec->max_b_frames = path.extension() == ".avi" ? 0 : 2;
  if ((format->oformat->flags & AVFMT_GLOBALHEADER) != 0) codec->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  check(avcodec_open2(codec.get(), nullptr, nullptr));
  AVStream* stream = avformat_new_stream(format, nullptr);
  check(avcodec_parameters_from_context(stream->codecpar, codec.get()));
  stream->time_base = codec->time_base;
  stream->avg_frame_rate = {25, 1};
  check(avio_open(&format->pb, path.c_str(), AVIO_FLAG_WRITE));
  AVDictionary* options = nullptr;
  av_dict_set(&options, "movflags", "faststart", 0);
  check(avformat_write_header(format, &options));
  av_dict_free(&options);

  const ffmpeg::Owned<AVPacket> packet(av_packet_alloc());
  for (int number = 0; number <= frames; ++number) {
    ffmpeg::ColourConverter converter(ffmpeg::ColourConverter::Mode::fast);
    AVFrame& frame = converter.from_rgb(numbered_frame(number), codec->pix_fmt);
    frame.pts = number;
    check(avcodec_send_frame(codec.get(), number < frames ? &frame : nullptr));
    while (avcodec_receive_packet(codec.get(), packet.get()) == 0) {
      packet->duration = 1;
      av_packet_rescale_ts(packet.get(), codec->time_base, stream->time_base);
      check(av_interleaved_write_frame(format, packet.get()));
    }
  }
  check(av_write_trailer(format));
  avio_closep(&format->pb);
  avformat_free_context(format);
  return path;
}

}  // namespace canopy::test
