#include <cmath>
#include <limits>

#include "tasks/vision/detection/head.h"
#include "tasks/vision/detection/losses.h"

namespace canopy {
namespace {

// [1, cells, 5 + classes] over the grids of stride 8, 16 and 32: four raw box values, objectness and the
// classes.
class YoloxHead final : public Head {
 public:
  explicit YoloxHead(const HeadSetup& setup) : width_(kClasses + setup.classes) {
    for (const int stride : {8, 16, 32}) {
      for (int y = 0; y < setup.input.height; y += stride) {
        for (int x = 0; x < setup.input.width; x += stride) {
          cells_.push_back({static_cast<float>(x), static_cast<float>(y), static_cast<float>(stride)});
        }
      }
    }
    const Shape expected = {1, std::ssize(cells_), width_};
    if (setup.outputs != std::vector<Shape>{expected}) throw Error("one output {}", format_shape(expected));
  }

  std::vector<Box> decode(std::span<const Tensor> outputs, float min_score) const override {
    const float* values = outputs[0].floats().data();
    std::vector<Box> boxes;
    for (std::size_t cell = 0; cell < cells_.size(); ++cell, values += width_) {
      if (values[kObjectness] < min_score) continue;
      const float* best = std::max_element(values + kClasses, values + width_);
      Box box = box_at(values, cell);
      box.label = static_cast<int>(best - values) - kClasses;
      box.score = values[kObjectness] * *best;
      if (box.score >= min_score) boxes.push_back(box);
    }
    return boxes;
  }

  float loss(const Tensor& output, std::span<const Box> truth, std::span<float> gradient) const override {
    const float* values = output.floats().data();
    std::vector<Claim> claims(cells_.size());
    for (const Box& box : truth) claim_cells(values, box, claims);
    float total = 0;
    float* slopes = gradient.data();
    for (std::size_t cell = 0; cell < cells_.size(); ++cell, values += width_, slopes += width_) {
      const Claim& claim = claims[cell];
      total += binary_cross_entropy(values[kObjectness], claim.box != nullptr ? 1 : 0, slopes[kObjectness]);
      if (claim.box == nullptr) continue;
      const Box predicted = box_at(values, cell);
      const BoxLoss fit = box_loss(predicted, *claim.box);
      const std::array<float, 4> scales = {cells_[cell].stride, cells_[cell].stride, predicted.width,
                                           predicted.height};
      for (int i = 0; i < 4; ++i) slopes[i] += kBoxWeight * fit.slope[i] * scales[i];
      total += kBoxWeight * fit.loss;
      for (int i = kClasses; i < width_; ++i) {
        total += binary_cross_entropy(values[i], i - kClasses == claim.box->label ? claim.iou : 0, slopes[i]);
      }
    }
    return total;
  }

 private:
  static constexpr int kObjectness = 4;
  static constexpr int kClasses = 5;
  static constexpr float kBoxWeight = 5;

  struct Cell {
    float x;
    float y;
    float stride;
  };

  struct Claim {
    float cost = std::numeric_limits<float>::infinity();
    float iou = 0;
    std::size_t cell = 0;
    const Box* box = nullptr;
  };

  // `values` are the cell's own.
  Box box_at(const float* values, std::size_t cell) const {
    constexpr float kMostLogSize = 12;
    const auto [x, y, stride] = cells_[cell];
    return Box::around(x + values[0] * stride, y + values[1] * stride,
                       std::exp(std::min(values[2], kMostLogSize)) * stride,
                       std::exp(std::min(values[3], kMostLogSize)) * stride);
  }

  // YOLOX's dynamic top-k: of the cells near its centre a box takes the cheapest, and more the better they
  // fit it.
  void claim_cells(const float* values, const Box& box, std::vector<Claim>& claims) const {
    constexpr float kRadius = 1.5F;
    constexpr float kIouCost = 3;
    constexpr std::size_t kBestFits = 10;
    std::vector<Claim> near;
    for (std::size_t cell = 0; cell < cells_.size(); ++cell, values += width_) {
      const auto [x, y, stride] = cells_[cell];
      const float distance =
          std::max(std::abs(x + stride / 2 - box.centre_x()), std::abs(y + stride / 2 - box.centre_y()));
      if (distance >= kRadius * stride) continue;
      const float overlap = iou(box_at(values, cell), box);
      const float confidence = std::sqrt(values[kObjectness] * values[kClasses + box.label]);
      const float cost = -std::log(confidence + 1e-8F) - kIouCost * std::log(overlap + 1e-8F);
      if (std::isfinite(cost)) near.push_back({cost, overlap, cell, &box});
    }
    std::ranges::sort(near, std::ranges::greater(), &Claim::iou);
    float fit = 0;
    for (std::size_t i = 0; i < std::min(near.size(), kBestFits); ++i) fit += near[i].iou;
    std::ranges::sort(near, {}, &Claim::cost);
    near.resize(std::min(near.size(), static_cast<std::size_t>(std::max(fit, 1.0F))));
    for (const Claim& claim : near) {
      if (claim.cost < claims[claim.cell].cost) claims[claim.cell] = claim;
    }
  }

  int width_;
  std::vector<Cell> cells_;
};

}  // namespace

Family yolox_family() {
  return {.name = "yolox",
          .preprocessing = {.fit = Preprocessing::Fit::letterbox, .bgr = true},
          .make_head = [](const HeadSetup& setup) -> std::unique_ptr<Head> {
            return std::make_unique<YoloxHead>(setup);
          },
          .training = TrainingDefaults{.epochs = 3, .learning_rate = 1e-4, .frozen_layers = 40}};
}

}  // namespace canopy
