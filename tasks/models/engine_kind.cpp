#include "tasks/models/engine.h"

namespace canopy {

Result<EngineKind> parse_engine(std::string_view name) {
  for (const EngineKind kind : {EngineKind::onnxruntime, EngineKind::libtorch}) {
    if (name == engine_name(kind)) return kind;
  }
  return Error("unknown engine '{}'; the engines are onnxruntime and libtorch", name);
}

std::string_view engine_name(EngineKind kind) {
  return kind == EngineKind::onnxruntime ? "onnxruntime" : "libtorch";
}

}  // namespace canopy
