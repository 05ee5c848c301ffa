#include "tasks/vision/image.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>

#include "base/files.h"
#include "tasks/graph.h"
#include "tasks/vision/ffmpeg.h"

namespace canopy {
namespace {

using ffmpeg::check;
using ffmpeg::ColourConverter;
using ffmpeg::Owned;

// By content, as files are often misnamed.
AVCodecID codec_of(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.empty()) throw Error("not an image: it is empty");
  if (bytes.starts_with("\xFF\xD8\xFF")) return AV_CODEC_ID_MJPEG;
  if (bytes.starts_with("\x89PNG")) return AV_CODEC_ID_PNG;
  if (bytes.starts_with("BM")) return AV_CODEC_ID_BMP;
  if (bytes.starts_with("RIFF") && bytes.size() > 12 && bytes.substr(8, 4) == "WEBP") return AV_CODEC_ID_WEBP;
  if (bytes.starts_with("II*\0"sv) || bytes.starts_with("MM\0*"sv)) return AV_CODEC_ID_TIFF;
  if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6') return AV_CODEC_ID_PPM;
  throw Error("not a JPEG, PNG, BMP, WebP, TIFF or PNM image");
}

// The decoder makes up whatever is missing from a JPEG. Its header may hold a whole thumbnail, so the
// end marker counts only after the header.
bool is_whole_jpeg(std::string_view bytes) {
  constexpr unsigned kStartOfScan = 0xDA;
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[at]); };
  for (std::size_t at = 2; at + 4 <= bytes.size();) {
    if (byte(at) != 0xFF || byte(at + 1) == 0xFF) {
      ++at;
    } else if (byte(at + 1) == kStartOfScan) {
      return bytes.find("\xFF\xD9", at) != std::string_view::npos;
    } else {
      at += 2 + byte(at + 2) * 256 + byte(at + 3);
    }
  }
  return false;
}

// A `quantiser` of 0 leaves the codec's default.
std::string encode(const Image& image, AVCodecID id, AVPixelFormat format, int quantiser) {
  const auto codec = ffmpeg::new_codec(avcodec_find_encoder(id));
  codec->width = image.width;
  codec->height = image.height;
  codec->pix_fmt = format;
  codec->color_range = AVCOL_RANGE_JPEG;
  codec->time_base = {1, 1};
  codec->flags |= AV_CODEC_FLAG_BITEXACT | (quantiser > 0 ? AV_CODEC_FLAG_QSCALE : 0);
  codec->qmin = 1;
  constexpr std::string_view kFailure = "cannot encode the image";
  check(avcodec_open2(codec.get(), nullptr, nullptr), kFailure);

  thread_local ColourConverter converter(ColourConverter::Mode::exact);
  AVFrame& frame = converter.from_rgb(image, format);
  frame.quality = quantiser * FF_QP2LAMBDA;
  const Owned<AVPacket> packet(av_packet_alloc());
  check(avcodec_send_frame(codec.get(), &frame), kFailure);
  check(avcodec_send_frame(codec.get(), nullptr), kFailure);
  check(avcodec_receive_packet(codec.get(), packet.get()), kFailure);
  return {reinterpret_cast<const char*>(packet->data), static_cast<std::size_t>(packet->size)};
}

}  // namespace

Result<Image> decode_image(std::string_view bytes) {
  return attempt([&] {
    const AVCodecID id = codec_of(bytes);
    if (id == AV_CODEC_ID_MJPEG && !is_whole_jpeg(bytes)) throw Error("the JPEG image is truncated");
    if (bytes.size() > kLargestValue) throw Error("larger than the limit of {}", format_size(kLargestValue));
    const auto codec = ffmpeg::new_codec(avcodec_find_decoder(id));
    // A strict TIFF decoder refuses every tag that it does not know.
    if (id != AV_CODEC_ID_TIFF) codec->err_recognition = AV_EF_EXPLODE | AV_EF_CRCCHECK;
    constexpr std::string_view kFailure = "the image is corrupt, truncated or too large";
    check(avcodec_open2(codec.get(), nullptr, nullptr), kFailure);

    const Owned<AVPacket> packet(av_packet_alloc());
    check(av_new_packet(packet.get(), static_cast<int>(bytes.size())), kFailure);
    std::memcpy(packet->data, bytes.data(), bytes.size());
    packet->flags |= AV_PKT_FLAG_KEY;
    const Owned<AVFrame> frame(av_frame_alloc());
    check(avcodec_send_packet(codec.get(), packet.get()), kFailure);
    check(avcodec_send_packet(codec.get(), nullptr), kFailure);
    check(avcodec_receive_frame(codec.get(), frame.get()), kFailure);
    thread_local ColourConverter converter(ColourConverter::Mode::exact);
    return converter.to_rgb(*frame);
  });
}

Result<Image> load_image(const std::filesystem::path& path) {
  const auto bytes = read_file(path, kLargestValue);
  if (!bytes) return bytes.error();
  auto image = decode_image(*bytes);
  if (!image) return Error("{}: {}", path.string(), image.error().what());
  return image;
}

Result<std::string> encode_jpeg(const Image& image, int quality) {
  // libjpeg scales its tables by this percentage; FFmpeg's tables, which are finer, by quantiser / 8.
  quality = std::clamp(quality, 1, 100);
  const double percent = quality < 50 ? 5000.0 / quality : 200.0 - 2 * quality;
  const int quantiser = std::clamp(static_cast<int>(std::lround(percent / 8)), 1, 31);
  return attempt([&] { return encode(image, AV_CODEC_ID_MJPEG, AV_PIX_FMT_YUVJ420P, quantiser); });
}

Result<std::string> encode_png(const Image& image) {
  return attempt([&] { return encode(image, AV_CODEC_ID_PNG, AV_PIX_FMT_RGB24, 0); });
}

std::string lower_case_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

Result<> save_image(const Image& image, const std::filesystem::path& path) {
  const std::string extension = lower_case_extension(path);
  if (extension != ".png" && extension != ".jpg" && extension != ".jpeg") {
    return Error("{}: the name must end in .png or .jpg", path.string());
  }
  const auto bytes = extension == ".png" ? encode_png(image) : encode_jpeg(image, 92);
  if (!bytes) return Error("{}: {}", path.string(), bytes.error().what());
  return replace_file(path, *bytes);
}

Value to_value(Image image) {
  const auto owner = std::make_shared<const Image>(std::move(image));
  return {
      owner, std::as_bytes(std::span(owner->pixels)), {ElementType::u8, {owner->height, owner->width, 3}}};
}

Result<Image> to_image(const Value& value) {
  const auto& [type, shape] = value.layout();
  if (type == ElementType::bytes) return decode_image(value.text());
  if (type != ElementType::u8 || shape.size() != 3 || shape[2] != 3 || value.empty()) {
    return Error("not an image: a tensor must be u8, of shape [height, width, 3]");
  }
  Image image;
  image.height = static_cast<int>(shape[0]);
  image.width = static_cast<int>(shape[1]);
  const auto* pixels = reinterpret_cast<const std::uint8_t*>(value.bytes().data());
  image.pixels.assign(pixels, pixels + value.size());
  return image;
}

}  // namespace canopy
