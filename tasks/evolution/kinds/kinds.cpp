#include "tasks/evolution/kinds/kinds.h"

#include <algorithm>
#include <cmath>

#include "tasks/evolution/drift/options.h"
#include "tasks/evolution/kinds/protocol.h"
#include "tasks/vision/kinds/kinds.h"

namespace canopy {
namespace {

// Frames that follow each other more closely than this tell little more than one of them.
constexpr double kFreshFramesASecond = 5;
constexpr int kLeastProbation = 12;
constexpr int kMostProbation = 1000;
constexpr int kMostVersions = 100;

void read_evolve(const Yaml& value, Retraining& retraining) {
  if (!value.is_map()) {
    retraining.automatic = value.boolean();
    return;
  }
  value.allow_keys({"automatic", "probation", "keep"});
  if (const auto automatic = value.find("automatic")) retraining.automatic = automatic->boolean();
  if (const auto keep = value.find("keep")) retraining.keep = keep->integer(2, kMostVersions);
  if (const auto probation = value.find("probation")) {
    retraining.probation = probation->integer(0, kMostProbation);
    if (retraining.probation > 0 && retraining.probation < kLeastProbation)
      probation->fail(fmt::format("a probation needs at least {} frames; 0 turns it off", kLeastProbation));
  }
}

Task monitor_task(const DriftOptions& options, InputSize size, double rate) {
  return {.id = "monitor",
          .kind = "monitor",
          .params = fmt::format(R"({{"drift":{},"shrink_to":"{}x{}","fresh_every":{}}})",
                                drift_options_json(options), size.width, size.height,
                                std::lround(std::ceil(rate / kFreshFramesASecond))),
          .stays_with_submitter = true};
}

Task judge_task(const RetrainParams& params, const RetrainingWork& work) {
  constexpr Duration kStart = std::chrono::milliseconds(300);
  constexpr ByteCount kRuntime = 150'000'000;
  Task task{.id = "judge", .kind = "judge", .params = params.json()};
  task.time = kStart + work.frames * (work.teacher.frame_time + 2 * work.student.frame_time);
  // An engine holds a model's weights about three times over.
  task.needs.memory = kRuntime + 3 * work.teacher.packed.size() + work.frame_bytes;
  return task;
}

}  // namespace

std::vector<Kind> evolution_kinds(const std::filesystem::path& worker) {
  const std::vector<Kind> vision = vision_kinds(worker);
  const auto like = [&](std::string_view model, std::string name) {
    Kind kind = *std::ranges::find(vision, model, &Kind::name);
    kind.name = std::move(name);
    kind.prepare = [](const Yaml& entry, const std::optional<Yaml>&, Task& task, Graph&) {
      entry.at("kind").fail(
          fmt::format("only a stream with a teacher makes '{}' tasks, by itself", task.kind));
    };
    return kind;
  };
  Kind monitor = like("frames", "monitor");
  monitor.profile_key = nullptr;
  monitor.objection = [](const Task&, bool from_peer) {
    return from_peer ? std::optional<std::string>("monitors no stream of another node") : std::nullopt;
  };
  Kind judge = like("retrain", "judge");
  judge.resumable = false;
  return {monitor, like("detect", "load_model"), like("retrain", "evolve"), judge};
}

Retraining read_retraining(const Yaml& entry, Stream& stream, SourceParams source, Checker& checker) {
  const Yaml options = entry.find("retrain").value_or(params_of({}));
  options.allow_keys(
      {"frames", "epochs", "learning_rate", "frozen_layers", "batch_size", "seed", "min_score", "held_out"});
  const RetrainParams params = RetrainParams::read(options);
  const DriftOptions drift = read_drift_options(entry.find("drift").value_or(params_of({}))).value();
  const CheckedModel& student = checker.model(entry.at("student"));
  const CheckedModel& teacher = checker.model(entry.at("teacher"));
  CheckedSource facts = checker.source(entry.at("source"), source);
  source.frames = sample_count_in(options);
  source.shrink_to = covering(student.input.value(), teacher.input.value());
  // Only samples of a recording need their compressed size, so a camera is not opened again.
  if (facts.length) facts = checker.source(entry.at("source"), source);

  Retraining retraining{
      .shelf = fmt::format("{}-{}", to_hex(student.packed.digest()).substr(0, 16), stream.name),
      .student = student.packed,
      .teacher = teacher.packed,
      .revision_input = static_cast<std::uint32_t>(stream.graph.inputs.size()),
      .frames = static_cast<std::uint32_t>(facts.samples(source)),
      .monitor = monitor_task(drift, *source.shrink_to, stream.rate)};
  retraining.drift = drift;
  if (const auto evolve = entry.find("evolve")) read_evolve(*evolve, retraining);
  stream.graph.inputs.push_back({"revision", original_revision(), true});
  stream.graph.tasks[kDetectorTask].after.push_back({Source::From::input, retraining.revision_input});

  const auto work_for = [&](std::uint32_t frames) {
    return RetrainingWork{student, teacher, frames, frames * facts.raw_size(source)};
  };
  Graph unused;
  retraining.train.id = "retrain";
  const std::uint32_t usual_frames = std::max<std::uint32_t>(retraining.frames, drift.least_samples);
  entry.at("student").unwrap(
      attempt([&] { set_up_retrain(retraining.train, unused, params, work_for(usual_frames)); }));
  retraining.train.kind = "evolve";
  retraining.judge = judge_task(params, work_for(retraining.probation));
  if (facts.length) set_up_sample_frames(retraining.sample.emplace(Task{.id = "sample"}), source, facts);
  return retraining;
}

}  // namespace canopy
