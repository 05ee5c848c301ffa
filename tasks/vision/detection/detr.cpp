#include <algorithm>
#include <array>
#include <cmath>

#include "tasks/vision/detection/head.h"

namespace canopy {
namespace {

// The published weights score COCO's category ids, of which these name no class.
constexpr std::array<int, 11> kUnusedCocoIds = {0, 12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
constexpr int kCocoIds = 91;

// Each query gives logits for the classes and for "nothing", and a box as fractions of the input.
class DetrHead final : public Head {
 public:
  explicit DetrHead(const HeadSetup& setup) : input_(setup.input) {
    const std::vector<Shape>& outputs = setup.outputs;
    if (outputs.size() < 2 || outputs[0].size() != 3 || outputs[1] != Shape{1, outputs[0][1], 4}) {
      throw Error("two outputs, [1,queries,classes+1] and [1,queries,4]");
    }
    scored_ = outputs[0][2];
    const bool by_coco_id = scored_ == kCocoIds + 1 && setup.classes == kCocoIds - std::ssize(kUnusedCocoIds);
    if (!by_coco_id && scored_ != setup.classes + 1) {
      throw Error("a first output [1,queries,{}]", setup.classes + 1);
    }
    for (int index = 0; index < scored_ - 1; ++index) {
      if (!by_coco_id || std::ranges::count(kUnusedCocoIds, index) == 0) index_of_label_.push_back(index);
    }
  }

  std::vector<Box> decode(std::span<const Tensor> outputs, float min_score) const override {
    std::vector<Box> boxes;
    for (std::int64_t query = 0; query < outputs[0].shape[1]; ++query) {
      const auto logits = outputs[0].floats().subspan(query * scored_, scored_);
      const auto best =
          std::ranges::max_element(index_of_label_, {}, [&](int index) { return logits[index]; });
      float total = 0;
      for (const float logit : logits) total += std::exp(logit - logits[*best]);
      if (const float score = 1 / total; score >= min_score) {
        const auto box = outputs[1].floats().subspan(query * 4, 4);
        boxes.push_back(Box::around(box[0] * input_.width, box[1] * input_.height, box[2] * input_.width,
                                    box[3] * input_.height, static_cast<int>(best - index_of_label_.begin()),
                                    score));
      }
    }
    return boxes;
  }

 private:
  InputSize input_;
  std::int64_t scored_ = 0;
  std::vector<int> index_of_label_;
};

// What ResNet trunks were trained on.
constexpr Preprocessing kImageNet = {.filter = Preprocessing::Filter::area,
                                     .divisor = 255,
                                     .mean = {0.485F, 0.456F, 0.406F},
                                     .deviation = {0.229F, 0.224F, 0.225F}};

}  // namespace

Family detr_family() {
  Family family{.name = "detr", .preprocessing = kImageNet, .nms_iou = 1, .min_score = 0.7F};
  family.preprocessing.filter = Preprocessing::Filter::bilinear;
  family.make_head = [](const HeadSetup& setup) -> std::unique_ptr<Head> {
    return std::make_unique<DetrHead>(setup);
  };
  return family;
}

Family distilled_family() {
  Family family = fastestdet_family();
  family.name = "distilled";
  family.preprocessing = kImageNet;
  family.min_score = 0.6F;
  constexpr int kHeadLayers = 7;
  family.training = {.epochs = 100, .learning_rate = 3e-3, .frozen_layers = -kHeadLayers};
  return family;
}

}  // namespace canopy
