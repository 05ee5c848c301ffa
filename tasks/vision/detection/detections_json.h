#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tasks/vision/detection/box.h"
#include "tasks/vision/detection/card.h"

namespace canopy {

// {"image", "frame" if there is one, "boxes": [{"label", "score", "xywh"}]}, on one line without its end.
std::string detections_json(std::string_view image, std::span<const Box> boxes, const Card& card,
                            std::optional<std::uint64_t> frame = {});

}  // namespace canopy
