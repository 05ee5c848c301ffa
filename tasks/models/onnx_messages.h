#pragma once

#include <onnx/onnx_pb.h>

#include "tasks/models/model_graph.h"

// For the few files that call the ONNX library; all others use load_onnx() and save_onnx(). These throw.
namespace canopy {

ModelGraph from_message(onnx::ModelProto model);
onnx::ModelProto to_message(const ModelGraph& graph);
ModelPort read_port(const onnx::ValueInfoProto& stored);

}  // namespace canopy
