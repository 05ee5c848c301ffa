#include "tasks/stream.h"

#include <algorithm>
#include <cctype>

#include "tasks/evolution/kinds/kinds.h"
#include "tasks/graph_file.h"
#include "tasks/retraining.h"
#include "tasks/vision/kinds/detect_variants.h"
#include "tasks/vision/kinds/kinds.h"

namespace canopy {
namespace {

constexpr std::size_t kMostStreams = 1000;
constexpr double kSlowestRate = 1e-6;
constexpr double kFastestRate = 10'000;

std::string read_name(const Yaml& value) {
  constexpr std::size_t kLongest = 64;
  std::string name = value.text();
  const auto is_plain = [](unsigned char letter) {
    return letter >= 0x80 || std::isalnum(letter) != 0 ||
           std::string_view("-_. ").find(letter) != std::string_view::npos;
  };
  if (name.empty() || name.size() > kLongest || name.front() == '-' || !std::ranges::all_of(name, is_plain)) {
    value.fail(
        "a stream's name has up to 64 letters, digits, spaces, '_', '.' and '-', and does not start with "
        "'-'");
  }
  return name;
}

void refuse_without(const Yaml& entry, std::string_view key, std::string_view needed) {
  if (const auto value = entry.find(key); value && !entry.find(needed)) {
    value->fail(fmt::format("a stream with '{}' needs '{}'", key, needed));
  }
}

Graph read_own_graph(const Yaml& value, bool has_source, const KindCatalog& kinds) {
  const Yaml document = value.is_scalar() ? value.unwrap(Yaml::load(value.path())) : value;
  Graph graph = (has_source ? read_graph(document, kinds, {.id = "frame", .kind = "frames"})
                            : read_graph(document, kinds))
                    .value();
  for (const GraphInput& input : graph.inputs) {
    if (input.value) continue;
    document.at("inputs").fail(
        fmt::format("nothing submits a stream's graph, so input '{}' needs a file{}", input.name,
                    has_source ? "; tasks get each frame by coming after 'frame'" : ""));
  }
  return graph;
}

Graph detection_graph(const Yaml& entry, Checker& checker) {
  Graph graph{.tasks = {{.id = "frame"}, {.id = "detect", .after = {{.index = kDecoderTask}}}},
              .outputs = {1}};
  const auto student = entry.find("student");
  if (const auto variants = entry.find("variants")) {
    std::vector<Yaml> cards = variants->items();
    if (student) cards.insert(cards.begin(), *student);
    set_up_detect_variants(graph, 1, cards, *variants, checker, std::nullopt);
  } else {
    set_up_detect(graph.tasks[1], graph, checker.model(*student), std::nullopt);
  }
  return graph;
}

// How large a frame must be for the tasks that read it, if that is known of them all.
std::optional<InputSize> size_needed(const Graph& graph) {
  if (std::ranges::count(graph.outputs, kDecoderTask) > 0) return std::nullopt;
  std::optional<InputSize> needed;
  const auto is_decoder = [](const Source& source) {
    return source.is_task() && source.index == kDecoderTask;
  };
  std::vector<Task> tasks = graph.tasks;
  tasks.reserve(tasks.size() + graph.variants.size());
  for (const Variant& variant : graph.variants) tasks.push_back(variant.instead);
  for (const Task& task : tasks) {
    if (std::ranges::none_of(task.after, is_decoder)) continue;
    const auto input = task.kind == "detect" ? DetectParams::read(params_of(task)).input : std::nullopt;
    if (!input) return std::nullopt;
    needed = covering(needed.value_or(*input), *input);
  }
  return needed;
}

void check_keys(const Yaml& entry) {
  entry.allow_keys({"name", "source", "rate", "deadline", "priority", "reserve", "in_flight", "loop", "graph",
                    "student", "variants", "teacher", "retrain", "drift", "evolve"});
  const auto graph = entry.find("graph");
  if (graph && entry.find("student")) graph->fail("a stream has a 'graph' or a 'student', not both");
  refuse_without(entry, "teacher", "student");
  const auto variants = entry.find("variants");
  if (graph && variants) variants->fail("a stream with a 'graph' lists its variants in that graph's tasks");
  if (!graph && !variants && !entry.find("student")) entry.fail("a stream needs a 'graph' or a 'student'");
  refuse_without(entry, "variants", "source");
  refuse_without(entry, "student", "source");
  refuse_without(entry, "loop", "source");
  for (const std::string_view key : {"retrain", "drift", "evolve"}) refuse_without(entry, key, "teacher");
}

// A stream whose source has yet to be tried.
struct Draft {
  Yaml entry;
  Stream stream;
  std::optional<SourceParams> source;
};

Draft draft_stream(const Yaml& entry, const KindCatalog& kinds, Checker& checker) {
  Stream stream{read_name(entry.at("name"))};
  if (const auto priority = entry.find("priority")) {
    stream.priority = static_cast<int>(priority->integer(-1000, 1000));
  }
  if (const auto reserve = entry.find("reserve")) stream.reserve = reserve->boolean();
  if (const auto in_flight = entry.find("in_flight"))
    stream.in_flight = static_cast<std::uint32_t>(in_flight->integer(1, 1'000'000));
  if (const auto rate = entry.find("rate")) stream.rate = rate->frequency();
  const auto deadline = entry.find("deadline");
  if (deadline && deadline->duration() <= Duration::zero())
    deadline->fail("a deadline must be more than zero");

  const auto source = entry.find("source");
  if (source && !checker.has_worker()) {
    source->fail("reading frames needs the canopy-model program, which is not beside this one");
  }
  const auto graph = entry.find("graph");
  stream.graph = graph ? read_own_graph(*graph, source.has_value(), kinds) : detection_graph(entry, checker);
  if (deadline) stream.graph.deadline = deadline->duration();
  if (!source) return {entry, std::move(stream)};

  SourceParams params = SourceParams::read(entry);
  params.feeds_stream = true;
  params.shrink_to = size_needed(stream.graph);
  if (!graph && !entry.find("variants") && !entry.find("teacher"))
    params.fit = checker.model(entry.at("student")).preprocessing;
  checker.expect(params);
  return {entry, std::move(stream), std::move(params)};
}

Stream finish_stream(Draft draft, Checker& checker) {
  auto& [entry, stream, source] = draft;
  const auto rate = entry.find("rate");
  if (source) {
    const CheckedSource facts = checker.source(entry.at("source"), *source);
    set_up_frames(stream.graph.tasks[kDecoderTask], *source, facts);
    if (!rate) stream.rate = facts.rate.value_or(0);
    if (!source->loop) stream.frames = facts.length;
  }

  if (!rate && stream.rate == 0) {
    entry.fail(
        fmt::format("stream '{}' needs a 'rate'{}", stream.name, source ? ", as its source has none" : ""));
  }
  if (stream.rate < kSlowestRate || stream.rate > kFastestRate) {
    rate.value_or(entry).fail(fmt::format("a stream's rate is above 0 and at most {}Hz", kFastestRate));
  }
  if (!stream.graph.deadline) stream.graph.deadline = from_seconds(1 / stream.rate);
  if (entry.find("teacher"))
    stream.retraining = std::make_shared<Retraining>(read_retraining(entry, stream, source.value(), checker));
  return std::move(stream);
}

// A card or a graph may have been edited although the entry is as it was.
Digest fingerprint_of(const Yaml& entry) {
  Hasher hasher;
  const auto add = [&](std::string_view text) { hasher.add(std::as_bytes(std::span(text))); };
  add(entry.json());
  for (const std::string_view key : {"student", "variants", "teacher"}) {
    const auto cards = entry.find(key);
    for (const Yaml& card : cards ? cards->items() : std::vector<Yaml>()) {
      const DetectorModel model = read_model(card).value();
      add(card_json(model.card));
      add(model.onnx.text());
    }
  }
  if (const auto graph = entry.find("graph"); graph && graph->is_scalar())
    add(graph->unwrap(Yaml::load(graph->path())).json());
  return hasher.finish();
}

}  // namespace

Result<StreamChanges> read_stream_changes(const std::optional<Yaml>& list, const KindCatalog& kinds,
                                          const RunningStreams& running) {
  return attempt([&] {
    const Kind* decoder = kinds.find("frames");
    Checker checker(decoder != nullptr && !decoder->worker.empty() ? decoder->worker.front() : "");
    const std::vector<Yaml> entries = list ? list->items() : std::vector<Yaml>();
    if (entries.size() > kMostStreams) list->fail(fmt::format("a node has at most {} streams", kMostStreams));
    std::vector<Draft> drafts;
    std::map<std::string, bool> unchanged;  // by name
    for (const Yaml& entry : entries) {
      check_keys(entry);
      const std::string name = read_name(entry.at("name"));
      const Digest fingerprint = fingerprint_of(entry);
      const bool is_same = running.contains(name) && running.at(name) == fingerprint;
      if (!unchanged.emplace(name, is_same).second)
        entry.at("name").fail(fmt::format("duplicate stream name '{}'", name));
      if (!is_same) drafts.emplace_back(draft_stream(entry, kinds, checker)).stream.fingerprint = fingerprint;
    }
    StreamChanges changes;
    changes.started.reserve(drafts.size());
    for (Draft& draft : drafts) changes.started.push_back(finish_stream(std::move(draft), checker));
    for (const auto& [name, fingerprint] : running) {
      if (!unchanged[name]) changes.stopped.push_back(name);
    }
    return changes;
  });
}

Result<std::vector<Stream>> read_streams(const Yaml& list, const KindCatalog& kinds) {
  return attempt([&] { return read_stream_changes(list, kinds, {}).value().started; });
}

}  // namespace canopy
