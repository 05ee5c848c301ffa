#include "cli/model/compress.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/files.h"
#include "base/json.h"
#include "base/numbers.h"
#include "cli/argument_checks.h"
#include "cli/model/trial.h"
#include "cli/printing.h"
#include "cli/progress_count.h"
#include "orchestrator/node/worker/cpus.h"
#include "tasks/evolution/training/report.h"
#include "tasks/gpu/turn.h"

namespace canopy::cli {
namespace {

namespace fs = std::filesystem;

// Those that can be faster. Fewer bits and zeros run on the same kernels.
constexpr const char* kUsualSettings = "int8,prune30,prune50,prune70,prune30+int8,prune50+int8,prune70+int8";
constexpr std::size_t kMostSettings = 32;
// Shares of the original's accuracy.
constexpr double kUselessBelow = 0.1;
constexpr double kWarnBelow = 0.8;

struct Candidate {
  Compression wanted;
  std::string name;     // of what came of that
  std::string failure;  // why there is no model
  bool offered = true;  // otherwise it is only there for comparison
  DetectorModel model;
  std::vector<Fallback> fallbacks;
  Duration latency{};
  Accuracy accuracy;
  double first_accuracy = 0;  // before any retraining
  bool retrained = false;
  bool useless = false;
};

class Contest {
 public:
  Contest(const CompressionArguments& arguments, CompressionJob job)
      : arguments_(arguments), job_(std::move(job)) {
    if (!job_.model.card)
      throw Error("{}: only a detector can be compressed, so give its card", job_.model.file);
    card_ = *job_.model.card;
    // What an earlier retraining measured is not true of other weights.
    card_.calibration.clear();
    job_.model.graph.metadata.erase(std::string(kReportKey));
    if (!job_.engine.kind) job_.engine.kind = engine_of(job_.target);
    if (!arguments.budget.empty()) budget_ = blame("--budget", parse_duration(arguments.budget));
    training_ = {.epochs = checked_count("--epochs", arguments.epochs, 1, kMostEpochs),
                 .learning_rate = arguments.learning_rate,
                 .frozen_layers = 0,  // compression has touched them all
                 .seed = arguments.seed.value_or(0),
                 .threads = job_.engine.threads};
    if (arguments.retrain) check_training(card_, training_).value();
    if (!arguments.teacher.empty())
      check_model_output(job_.out, {read_model(arguments.teacher).value().name}, job_.overwrite);
    check_new_folder("--keep", arguments.keep);
    enter_candidates();
    take_pu();
  }

  int run() {
    const Trial trial(arguments_, model_of(job_.model.graph), job_.engine);
    if (!arguments_.keep.empty()) fs::create_directories(arguments_.keep);
    for (Candidate& candidate : candidates_) make(candidate, trial);
    time(trial);
    for (Candidate& candidate : candidates_) {
      if (!candidate.failure.empty()) continue;
      if (const Result<> done = attempt([&] { finish(candidate, trial); }); !done)
        fail(candidate, done.error());
    }
    const auto best = std::ranges::max_element(candidates_, {}, [&](const Candidate& candidate) {
      return std::tuple(objection(candidate).empty(), candidate.accuracy.overall, -candidate.latency);
    });
    const Candidate* choice = objection(*best).empty() ? &*best : nullptr;
    if (choice != nullptr) replace_file(job_.out, pack_model(choice->model).text()).value();
    if (job_.json) {
      print_json(trial, choice);
    } else {
      print_table(trial, choice);
    }
    std::fflush(stdout);
    if (choice == nullptr) {
      explain_no_choice();
    } else if (choice->accuracy.overall < kWarnBelow * candidates_[0].first_accuracy) {
      fmt::print(stderr, "canopy: warning: {} scores {:.3f}, and the original {:.3f}; {}\n", choice->name,
                 choice->accuracy.overall, candidates_[0].first_accuracy, remedy());
    }
    return choice != nullptr && choice->fallbacks.empty() ? kAllWell : kSomeRunNotOk;
  }

 private:
  void enter_candidates() {
    const bool usual = arguments_.settings.empty();
    const Compression present =
        blame(job_.model.file, attempt([&] { return compression_of(job_.model.graph); }));
    candidates_.push_back({.name = present.name(), .offered = usual});
    std::istringstream names(usual ? kUsualSettings : arguments_.settings);
    for (std::string name; std::getline(names >> std::ws, name, ',');) {
      const Compression wanted =
          blame("--compress", parse_compression(name.erase(name.find_last_not_of(' ') + 1)));
      if (const auto same = std::ranges::find(candidates_, wanted, &Candidate::wanted);
          same != candidates_.end()) {
        same->offered = true;
        continue;
      }
      if (candidates_.size() > kMostSettings)
        throw Error("--compress takes at most {} settings", kMostSettings);
      Candidate& candidate = candidates_.emplace_back(Candidate{wanted, wanted.name()});
      if (const Result<> possible = check_compression(present, wanted, job_.target); !possible)
        fail(candidate, possible.error());
    }
    if (std::ranges::none_of(candidates_, &Candidate::offered)) throw Error("--compress names no setting");
  }

  // What the user named must work; the usual settings are only tried.
  void fail(Candidate& candidate, const Error& error) const {
    if (!arguments_.settings.empty() || !candidate.wanted.any())
      throw Error("{}: cannot make {}: {}", job_.model.file, candidate.name, error.what());
    candidate.failure = error.what();
  }

  void take_pu() {
    const std::string& pu = arguments_.pu;
    const bool on_gpu = gpu::Turn::current() != nullptr;
    if (on_gpu && (job_.engine.kind ? job_.engine.kind : card_.engine) == EngineKind::onnxruntime)
      throw Error("the engine onnxruntime does not run on a GPU; name another with --engine");
    if (pu.empty() || pu == kGpu) return;
    if (on_gpu) throw Error("--pu {} and the GPU exclude each other", pu);
    const int cpu = pu.starts_with("cpu") ? parse_number<int>(pu.substr(3)).value_or(-1) : -1;
    if (cpu < 0 || pu != fmt::format("cpu{}", cpu))
      throw Error("--pu must be like cpu1, or gpu0, not '{}'", pu);
    if (job_.engine.threads > 1) throw Error("--pu {} is one core, so it takes no --threads", pu);
    if (!attempt([&] { worker::pin_this_thread({&cpu, 1}); }))
      throw Error("--pu {} is not here to be measured; run this on the machine that has it", pu);
  }

  DetectorModel model_of(const ModelGraph& graph) const {
    return {card_, save_onnx(graph).value(), job_.model.file};
  }

  void make(Candidate& candidate, const Trial& trial) {
    if (!candidate.failure.empty()) return;
    if (candidate.wanted.any()) fmt::print(stderr, "making {}\n", candidate.name);
    const auto made = attempt([&] {
      const auto compress = [&](const ModelGraph& graph, const Compression& how) {
        return compress_model(graph, how, trial.calibration(), job_.target).value();
      };
      const Compression pruning = {candidate.wanted.pruned, candidate.wanted.sparse};
      if (!pruned_.contains(pruning.name()))
        pruned_.emplace(pruning.name(), compress(job_.model.graph, pruning));
      const ModelGraph graph = compress(pruned_.at(pruning.name()), {.bits = candidate.wanted.bits});
      candidate.fallbacks = find_fallbacks(graph, job_.target).value();
      candidate.model = model_of(graph);
      Detector::load(candidate.model, job_.engine).value();
      candidate.name = compression_of(graph).name();
    });
    if (!made) fail(candidate, made.error());
  }

  void time(const Trial& trial) {
    fmt::print(stderr, "timing\n");
    std::vector<Detector> detectors;
    for (const Candidate& candidate : candidates_) {
      if (candidate.failure.empty())
        detectors.push_back(Detector::load(candidate.model, job_.engine).value());
    }
    job_.engine.kind = detectors[0].engine();
    const std::vector<Duration> times = trial.time(detectors);
    auto next = times.begin();
    for (Candidate& candidate : candidates_) {
      if (candidate.failure.empty()) candidate.latency = *next++;
    }
  }

  void finish(Candidate& candidate, const Trial& trial) const {
    const auto judge = [&](const DetectorModel& model) {
      fmt::print(stderr, "judging {}\n", candidate.name);
      Detector detector = Detector::load(model, job_.engine).value();
      return trial.judge(detector);
    };
    candidate.accuracy = judge(candidate.model);
    candidate.first_accuracy = candidate.accuracy.overall;
    // The original has nothing to learn from its own labels.
    if (arguments_.retrain && objection(candidate).empty() &&
        (candidate.wanted.any() || !arguments_.teacher.empty())) {
      fmt::print(stderr, "retraining {}\n", candidate.name);
      ProgressCount bar("steps");
      const auto show = [&](const TrainingProgress& progress) { bar.show(progress.step, progress.steps); };
      DetectorModel model =
          fine_tune(candidate.model, trial.training(), training_, {.progress = show}).value();
      bar.end();
      Accuracy accuracy = judge(model);
      candidate.retrained = accuracy.overall >= candidate.first_accuracy;
      if (candidate.retrained) {
        candidate.model = std::move(model);
        candidate.accuracy = std::move(accuracy);
      } else {
        fmt::print(stderr, "that lowered {:.3f} to {:.3f}, and is dropped\n", candidate.first_accuracy,
                   accuracy.overall);
      }
    }
    candidate.useless = candidate.accuracy.overall < kUselessBelow * candidates_[0].first_accuracy;
    if (!arguments_.keep.empty())
      replace_file(fs::path(arguments_.keep) / (candidate.name + ".onnx"), pack_model(candidate.model).text())
          .value();
  }

  // Why it cannot be chosen. Empty if it can.
  std::string objection(const Candidate& candidate) const {
    if (!candidate.failure.empty()) return candidate.failure;
    if (!candidate.offered) return "for comparison";
    if (!candidate.fallbacks.empty() && !job_.partial) return "falls back: " + candidate.fallbacks[0].reason;
    if (budget_ && candidate.latency > *budget_) return "over the budget";
    return candidate.useless ? "finds almost nothing" : "";
  }

  void print_table(const Trial& trial, const Candidate* choice) const {
    const bool annotated = trial.reference() == "annotations";
    fmt::print("{:<22} {:>8} {:>8} {:>9}\n", "candidate", "size", "latency",
               annotated ? "AP 0.5" : "agreement");
    for (const Candidate& one : candidates_) {
      std::vector<std::string> notes = {
          one.retrained ? fmt::format("retrained from {:.3f}", one.first_accuracy) : "",
          &one == choice ? "chosen" : objection(one)};
      std::erase(notes, "");
      const bool made = one.failure.empty();
      fmt::print(
          "{:<22} {:>8} {:>8} {:>9}{}{}\n", one.name, made ? format_size(pack_model(one.model).size()) : "-",
          made ? format_duration(one.latency) : "-", made ? fmt::format("{:.3f}", one.accuracy.overall) : "-",
          notes.empty() ? "" : "  ", printable(fmt::format("{}", fmt::join(notes, ", "))));
    }
    fmt::print("latency: the median for a frame on {} of this machine, with {}\n",
               pu().empty() ? "a CPU" : pu(), engine());
    fmt::print("{} on {} frames that were neither calibrated nor trained on\n",
               annotated ? "AP 0.5: against the annotations,"
                         : fmt::format("agreement: AP 0.5 against the {}'s boxes, which may be wrong,",
                                       trial.reference()),
               trial.judged_frames());
    if (choice == nullptr) return;
    if (!choice->fallbacks.empty()) fmt::print("these fall back:\n{}", fallbacks_text(choice->fallbacks));
    fmt::print("wrote {} as {}\n", choice->name, printable(job_.out));
  }

  std::string json_of(const Candidate& one) const {
    const std::string start = fmt::format(R"({{"name": "{}", "objection": {}, "retrained": {}, )", one.name,
                                          json_name(objection(one)), one.retrained);
    if (!one.failure.empty())
      return start + R"("bytes": null, "latency_s": null, "accuracy": null, "classes": {}, "fallbacks": []})";
    const std::string classes = comma_separated(one.accuracy.classes, [](const ClassScore& score) {
      return fmt::format("{}: {:.6f}", json_string(score.label),
                         score.precision.value_or(AveragePrecision()).at_50);
    });
    return start +
           fmt::format(
               R"("bytes": {}, "latency_s": {}, "accuracy": {:.6f}, "classes": {{{}}}, "fallbacks": {}}})",
               pack_model(one.model).size(), to_seconds(one.latency), one.accuracy.overall, classes,
               fallbacks_json(one.fallbacks));
  }

  void print_json(const Trial& trial, const Candidate* choice) const {
    const std::string rows = comma_separated(candidates_, [&](const Candidate& one) { return json_of(one); });
    fmt::print(R"({{"out": {}, "choice": {}, "budget_s": {}, "pu": {}, "engine": "{}", "reference": "{}", )"
               R"("training_frames": {}, "judged_frames": {}, "candidates": [{}]}})"
               "\n",
               choice != nullptr ? json_string(job_.out) : "null",
               choice != nullptr ? json_string(choice->name) : "null", json_seconds(budget_), json_name(pu()),
               engine(), trial.reference(), trial.training().size(), trial.judged_frames(), rows);
  }

  void explain_no_choice() const {
    const Candidate* fastest = nullptr;
    for (const Candidate& one : candidates_) {
      const bool runs = one.offered && one.failure.empty() && (one.fallbacks.empty() || job_.partial);
      if (runs && (fastest == nullptr || one.latency < fastest->latency)) fastest = &one;
    }
    std::string cause = "no candidate runs wholly on the target; --partial lets one fall back";
    if (fastest != nullptr && budget_ && fastest->latency > *budget_) {
      cause = fmt::format("even the fastest, {}, takes {}, and the budget is {}", fastest->name,
                          format_duration(fastest->latency), format_duration(*budget_));
    } else if (fastest != nullptr) {
      cause = fmt::format("what could be chosen finds almost nothing; {}", remedy());
    }
    fmt::print(stderr, "canopy: {}: nothing was written, as {}\n", printable(job_.model.file), cause);
  }

  std::string_view remedy() const {
    return arguments_.retrain ? "try more frames or --epochs, or less compression"
                              : "--retrain wins much of it back";
  }

  std::string_view pu() const { return gpu::Turn::current() != nullptr ? kGpu : arguments_.pu; }
  std::string_view engine() const { return engine_name(job_.engine.kind.value_or(default_engine())); }

  const CompressionArguments& arguments_;
  CompressionJob job_;
  Card card_;
  std::optional<Duration> budget_;
  TrainingOptions training_;
  std::vector<Candidate> candidates_;         // the first is the model as it came
  std::map<std::string, ModelGraph> pruned_;  // by the name of the pruning
};

}  // namespace

std::vector<Option> CompressionArguments::after(std::vector<Option> others) {
  others.insert(
      others.end(),
      {{"--compress", &settings, "Candidates, such as int8,int4,prune50,sparse70,prune30+int8"},
       {"--budget", &budget,
        "The most that a frame may take, such as 3ms; the most accurate within it is chosen"},
       {"--pu", &pu, "Where candidates are timed, such as cpu1 or gpu0 (default: any core)"},
       {"--frames", &frames, "A folder of images, or a video, to calibrate and retrain on"},
       {"--max-frames", &max_frames, "Of more frames, use an even sample (default: 200, or 1000 to retrain)"},
       {"--teacher", &teacher, "A card whose boxes serve as labels (default: the model's own)"},
       {"--retrain", &retrain, "Retrain each candidate that could be chosen, as compressed"},
       {"--epochs", &epochs, "Of that retraining (default: the head's)"},
       {"--learning-rate", &learning_rate, "Of that retraining, at its peak (default: the head's)"},
       {"--seed", &seed, "Of that retraining (default: 0)"},
       {"--annotations", &annotations,
        "Judge by these, in COCO's format, and not by agreement with the labels"},
       {"--images", &images, "The annotated images (default: images/ beside the annotations)"},
       {"--split", &split, "Only the annotated images whose \"split\" has this value"},
       {"--keep", &keep, "A new folder in which to save every candidate"}});
  return others;
}

bool CompressionArguments::wanted() const {
  const bool compresses = !settings.empty() || !budget.empty();
  const auto need = [](bool given, bool has_effect, std::string_view message) {
    if (given && !has_effect) throw Error(std::string(message));
  };
  need(compresses, !frames.empty(),
       "--compress and --budget need --frames, like those that the model will see");
  need(!(pu + frames + teacher + annotations + keep).empty() || max_frames || retrain, compresses,
       "--frames and the options that go with it need --compress or --budget");
  need(epochs || learning_rate || seed, retrain, "--epochs, --learning-rate and --seed need --retrain");
  need(!(images + split).empty(), !annotations.empty(), "--images and --split need --annotations");
  need(!teacher.empty() && !annotations.empty(), retrain, "beside --annotations, --teacher needs --retrain");
  return compresses;
}

int compress_and_choose(const CompressionArguments& arguments, CompressionJob job) {
  return Contest(arguments, std::move(job)).run();
}

}  // namespace canopy::cli
