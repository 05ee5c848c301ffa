#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/yaml.h"
#include "tasks/value.h"
#include "tasks/vision/kinds/model_cost.h"
#include "tasks/vision/kinds/params.h"

namespace canopy {

struct CheckedModel {
  Value packed;  // carries its digest
  std::string head;
  std::optional<InputSize> input;
  Duration frame_time{};  // CPU time on this machine
  std::string operators;  // for Task::operators
  ModelCost cost;
  Preprocessing preprocessing;
};

struct CheckedSource {
  std::optional<double> rate;
  std::optional<std::uint64_t> length;
  InputSize size;                 // of its frames
  ByteCount compressed_size = 0;  // of a frame once it has been shrunk

  ByteCount raw_size(const SourceParams& params) const {
    const auto [width, height] = shrunk_size(size, params.shrink_to);
    return ByteCount{3} * width * height;
  }
  std::uint64_t samples(const SourceParams& params) const {
    return std::min<std::uint64_t>(params.frames, length.value_or(params.frames));
  }
};

// Has the worker program try out models and sources, so that the caller need link no decoder or engine.
// Without that program the facts stay unknown, and faults show when the task runs. Errors name the place.
class Checker {
 public:
  explicit Checker(std::filesystem::path worker) : worker_(std::move(worker)) {}

  bool has_worker() const;
  // `card` is a card or its path. Equal models share their bytes, and a process checks each only once.
  const CheckedModel& model(const Yaml& card);
  // Says that source() will be asked this. URLs are then tried side by side, as each may be slow to answer.
  void expect(const SourceParams& params);
  CheckedSource source(const Yaml& place, const SourceParams& params);

 private:
  class Question;
  Yaml ask_about_source(const std::string& params);

  std::filesystem::path worker_;
  std::map<Digest, CheckedModel> models_;
  // These hold, or go by, the text of a source's params.
  std::map<std::string, CheckedSource> sources_;
  std::deque<std::string> expected_;
  std::map<std::string, std::shared_ptr<Question>> under_way_;
};

}  // namespace canopy
