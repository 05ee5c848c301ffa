#include "tasks/vision/hub/hub.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/files.h"
#include "tasks/basic/process.h"
#include "tasks/graph.h"
#include "tasks/vision/hub/networks.h"

namespace canopy {
namespace {

namespace fs = std::filesystem;

struct HubModel {
  std::string_view name;
  std::string_view repository;
  const char* head;
  InputSize size;
  ModelGraph (*build)(const Safetensors&, InputSize);
};

ModelGraph build_coco_student(const Safetensors& weights, InputSize size) {
  return build_student(weights, size, static_cast<int>(coco_labels().size()));
}

constexpr std::array<HubModel, 2> kModels = {{
    {"detr-resnet-50", "facebook/detr-resnet-50", "detr", {864, 480}, build_detr},
    {"resnet18-student", "timm/resnet18.a1_in1k", "distilled", {288, 160}, build_coco_student},
}};

std::string setting(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

Safetensors read_weights(const fs::path& file) {
  return Safetensors(Value(read_file(file, kLargestValue).value()));
}

void download(std::string_view repository, const fs::path& file) {
  std::string endpoint = setting("HF_ENDPOINT", "https://huggingface.co");
  if (endpoint.ends_with('/')) endpoint.pop_back();
  ChildProcess curl({"curl", "--fail", "--location", "--globoff", "--retry", "2", "--connect-timeout", "30",
                     "--speed-time", "60", "--max-filesize", std::to_string(kLargestValue), "--show-error",
                     isatty(STDERR_FILENO) != 0 ? "--progress-bar" : "--silent", "--output", file.string(),
                     "--url", fmt::format("{}/{}/resolve/main/model.safetensors", endpoint, repository)},
                    {STDIN_FILENO, STDERR_FILENO, STDERR_FILENO});
  while (!curl.exits_within(std::chrono::hours(1))) {
  }
  if (!curl.stop()) throw Error("curl {}", curl.ending());
}

// A download enters the cache only once it has been read, and a damaged entry is downloaded again.
Safetensors cached_weights(std::string_view repository) {
  const fs::path cache = setting("XDG_CACHE_HOME", setting("HOME", ".") + "/.cache");
  const fs::path file = cache / "canopy" / "hub" / repository / "model.safetensors";
  if (auto weights = attempt([&] { return read_weights(file); })) return std::move(weights).value();

  fs::create_directories(file.parent_path());
  const fs::path draft = fmt::format("{}.{}.part", file.string(), getpid());
  auto weights = attempt([&] {
    download(repository, draft);
    return read_weights(draft);
  });
  if (!weights) {
    fs::remove(draft);
    throw Error("cannot download {}: {}", repository, weights.error().what());
  }
  fs::rename(draft, file);
  return std::move(weights).value();
}

Value build(const HubModel& model, InputSize size) {
  const Safetensors weights = cached_weights(model.repository);
  const auto graph = attempt([&] { return model.build(weights, size); });
  if (!graph) throw Error("{}: {}", model.repository, graph.error().what());
  return save_onnx(*graph).value();
}

}  // namespace

std::vector<std::string_view> hub_model_names() {
  std::vector<std::string_view> names(kModels.size());
  std::ranges::transform(kModels, names.begin(), &HubModel::name);
  return names;
}

Result<fs::path> fetch_model(std::string_view name, std::optional<InputSize> size, const fs::path& folder,
                             bool overwrite) {
  return attempt([&] {
    const auto model = std::ranges::find(kModels, name, &HubModel::name);
    if (model == kModels.end()) {
      throw Error("no model is named '{}'; there are {}", name, fmt::join(hub_model_names(), " and "));
    }
    if (std::error_code failure; !fs::create_directories(folder, failure) && failure) {
      throw Error("{}: cannot make the folder: {}", folder.string(), failure.message());
    }
    const Value onnx = build(*model, size.value_or(model->size));
    const std::string card = fmt::format("file: {}.onnx\nhead: {}\n", name, model->head);
    const std::array<std::pair<fs::path, std::string_view>, 2> files = {
        {{folder / fmt::format("{}.onnx", name), onnx.text()},
         {folder / fmt::format("{}.yaml", name), card}}};
    // The model may have been retrained since, or the card edited.
    for (const auto& [path, content] : files) {
      if (!overwrite && fs::exists(path) && read_file(path, kLargestValue).value() != content) {
        throw Error("{} exists and differs; name another folder, or add --overwrite", path.string());
      }
    }
    for (const auto& [path, content] : files) replace_file(path, content).value();
    return files.back().first;
  });
}

}  // namespace canopy
