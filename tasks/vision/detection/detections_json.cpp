#include "tasks/vision/detection/detections_json.h"

#include "base/json.h"

namespace canopy {

std::string detections_json(std::string_view image, std::span<const Box> boxes, const Card& card,
                            std::optional<std::uint64_t> frame) {
  std::string json = fmt::format(R"({{"image": {}, )", json_string(image));
  if (frame) json += fmt::format(R"("frame": {}, )", *frame);
  json += R"("boxes": [)";
  for (const Box& box : boxes) {
    json += fmt::format(R"({}{{"label": {}, "score": {}, "xywh": [{:.2f}, {:.2f}, {:.2f}, {:.2f}]}})",
                        &box == boxes.data() ? "" : ", ", json_string(card.labels.at(box.label)), box.score,
                        box.x, box.y, box.width, box.height);
  }
  return json + "]}";
}

}  // namespace canopy
