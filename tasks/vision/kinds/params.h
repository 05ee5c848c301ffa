#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/yaml.h"
#include "tasks/evolution/training/retrain.h"
#include "tasks/graph.h"

// The params of the vision kinds. The same readers check a user's file and what reaches a worker. All throw.
namespace canopy {

Yaml params_of(const Task& task);

class TaskContext;
// The task's inputs, of which there must be `count`.
std::span<const Value> inputs_of(const TaskContext& context, std::size_t count);

// Of `frames` and `sample_frames`.
struct SourceParams {
  std::string source;  // a URL or an absolute path
  bool loop = true;
  std::uint32_t frames = 0;            // how many to sample
  std::optional<InputSize> shrink_to;  // a compressed frame need only be large enough to cover this
  std::optional<Preprocessing> fit;    // of its one reader, a model whose input is `shrink_to`
  std::optional<double> rate;          // of its stream, if that gives one
  bool feeds_stream = false;           // it is a stream's `source`
  bool live = false;                   // it has no length, as its check found

  static SourceParams read(const Yaml& map);
  std::string json() const;
};

struct DetectParams {
  std::string model;               // tells profiles apart, and is kept when the model is retrained
  std::optional<InputSize> input;  // of the model
  std::string image;               // the name in the output
  std::optional<float> min_score;

  static DetectParams read(const Yaml& map);
  std::string json() const;
};

struct RetrainParams : RetrainOptions {
  std::optional<float> min_score;  // of the teacher's boxes

  static RetrainParams read(const Yaml& map);
  std::string json() const;
};

// The `min_score` of a map, if it has one.
std::optional<float> min_score_in(const Yaml& map);

// The `frames` of a map, or the default.
std::uint32_t sample_count_in(const Yaml& map);

// The size, in the frame's own shape, that covers `needed`. It is never larger than the frame.
InputSize shrunk_size(InputSize frame, std::optional<InputSize> needed);

// The least size that covers both.
InputSize covering(InputSize a, InputSize b);

}  // namespace canopy
