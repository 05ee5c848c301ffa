#pragma once

#include <string>

#include "tasks/models/model_graph.h"
#include "tasks/vision/detection/card.h"
#include "tasks/vision/hub/safetensors.h"

// Networks built from published weights. All throw.
namespace canopy {

// Keeps the size, apart from the stride.
std::string add_convolution(ModelGraph& graph, const std::string& input, const std::string& name,
                            Tensor weight, Tensor bias, std::int64_t stride = 1, std::int64_t dilation = 1);

// The stem and first `stages` stages of a ResNet whose weights, after `prefix`, have timm's names.
// Batch normalisation is folded in. The result has a stride of 2 << stages.
std::string add_resnet(ModelGraph& graph, const std::string& image, const Safetensors& weights,
                       const std::string& prefix, int stages);

// How many cells of a feature map cover `pixels`.
constexpr std::int64_t cells(int pixels, int stride) { return (pixels + stride - 1) / stride; }

// DETR with a ResNet backbone, for one input size, from weights with the names that Transformers gives them.
ModelGraph build_detr(const Safetensors& weights, InputSize size);

// A ResNet's first three stages under an untrained head, whose output is laid out as FastestDet's.
ModelGraph build_student(const Safetensors& weights, InputSize size, int classes);

}  // namespace canopy
