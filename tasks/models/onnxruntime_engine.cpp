#include <onnxruntime_cxx_api.h>

#include <algorithm>

#include "tasks/gpu/turn.h"
#include "tasks/models/backends.h"

namespace canopy {
namespace {

Ort::Env& environment() {
  // Errors come back as exceptions, so logging them too would print each twice.
  static Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "canopy");
  return env;
}

// What TensorRT cannot run falls to CUDA, and what CUDA cannot to the CPU.
void use_gpu(Ort::SessionOptions& options, EngineKind kind, void* stream) {
  if (!onnxruntime_has(kind))
    throw Error("the installed ONNX Runtime lacks the provider for the engine {}", engine_name(kind));
  if (kind == EngineKind::onnxruntime_tensorrt) {
    const OrtApi& api = Ort::GetApi();
    OrtTensorRTProviderOptionsV2* tensorrt = nullptr;
    Ort::ThrowOnError(api.CreateTensorRTProviderOptions(&tensorrt));
    const std::shared_ptr<OrtTensorRTProviderOptionsV2> owner(tensorrt, api.ReleaseTensorRTProviderOptions);
    Ort::ThrowOnError(api.UpdateTensorRTProviderOptionsWithValue(tensorrt, "user_compute_stream", stream));
    options.AppendExecutionProvider_TensorRT_V2(*tensorrt);
  }
  OrtCUDAProviderOptions cuda;
  cuda.has_user_compute_stream = 1;
  cuda.user_compute_stream = stream;
  options.AppendExecutionProvider_CUDA(cuda);
}

Ort::Session open_session(const ModelGraph& graph, EngineKind kind, int threads) {
  Ort::Env& env = environment();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.SetInterOpNumThreads(1);
  // Spinning threads would take cores from other tasks between frames.
  options.AddConfigEntry("session.force_spinning_stop", "1");
#ifdef __x86_64__
  // Up to 1.24, it would leave its blocked layout and come back to it around every fused SiLU.
  if (ORT_API_VERSION <= 24 && kind == EngineKind::onnxruntime)
    options.AddConfigEntry("optimization.disable_specified_optimizers", "QuickGeluFusion");
  // Without VNNI, the fastest int8 kernels can overflow. With it, some releases would still take the slow
  // ones.
  if (!__builtin_cpu_supports("avx512vnni") && !__builtin_cpu_supports("avxvnni"))
    options.AddConfigEntry("session.x64quantprecision", "1");
#endif
  if (const gpu::Turn* turn = gpu::Turn::current(); turn != nullptr && kind != EngineKind::onnxruntime)
    use_gpu(options, kind, turn->stream());
  const Value file = save_onnx(graph).value();
  return {env, file.bytes().data(), file.size(), options};
}

Tensor adopt(Ort::Value value) {
  const auto owner = std::make_shared<Ort::Value>(std::move(value));
  const auto info = owner->GetTensorTypeAndShapeInfo();
  const auto type = static_cast<DataType>(info.GetElementType());
  if (element_size(type) == 0)
    throw Error("an output has the unsupported element type {}", static_cast<int>(type));
  const std::span bytes(owner->GetTensorData<std::byte>(), info.GetElementCount() * element_size(type));
  return {type, info.GetShape(), Value(owner, bytes)};
}

class OnnxRuntimeEngine final : public Engine {
 public:
  OnnxRuntimeEngine(const ModelGraph& graph, EngineKind kind, int threads)
      : session_(open_session(graph, kind, threads)), inputs_(graph.inputs), outputs_(graph.outputs) {
    for (const ModelPort& port : inputs_) input_names_.push_back(port.name.c_str());
    for (const ModelPort& port : outputs_) output_names_.push_back(port.name.c_str());
  }

  Result<std::vector<Tensor>> run(std::span<const Tensor> inputs) override {
    return attempt([&] {
      if (inputs.size() != inputs_.size()) {
        throw Error("the model takes {} inputs, not {}", inputs_.size(), inputs.size());
      }
      std::vector<Ort::Value> given;
      for (const Tensor& input : inputs) {
        input.check();
        given.push_back(Ort::Value::CreateTensor(memory_, const_cast<std::byte*>(input.data.bytes().data()),
                                                 input.data.size(), input.shape.data(), input.shape.size(),
                                                 static_cast<ONNXTensorElementDataType>(input.type)));
      }
      std::vector<Tensor> outputs;
      for (Ort::Value& value : session_.Run(Ort::RunOptions(nullptr), input_names_.data(), given.data(),
                                            given.size(), output_names_.data(), output_names_.size())) {
        outputs.push_back(adopt(std::move(value)));
      }
      return outputs;
    });
  }

 private:
  Ort::Session session_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<ModelPort> inputs_;
  std::vector<ModelPort> outputs_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
};

}  // namespace

bool onnxruntime_has(EngineKind kind) {
  if (kind == EngineKind::onnxruntime) return true;
  const char* provider =
      kind == EngineKind::onnxruntime_cuda ? "CUDAExecutionProvider" : "TensorrtExecutionProvider";
  return std::ranges::count(Ort::GetAvailableProviders(), provider) > 0;
}

std::unique_ptr<Engine> make_onnxruntime_engine(const ModelGraph& graph, EngineKind kind, int threads) {
  return std::make_unique<OnnxRuntimeEngine>(graph, kind, threads);
}

}  // namespace canopy
