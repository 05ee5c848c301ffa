#include "cli/examples.h"

namespace canopy::cli {
namespace {

struct Example {
  std::string_view purpose;
  std::string_view line;  // it belongs to the command that it starts with
};

constexpr Example kExamples[] = {
    {"This machine", "canopy hw"},
    {"A device model, as JSON", "canopy hw jetson-agx-orin --json"},
    {"One node, with logs for a collector", "canopy node site.yaml --name cam --log-format json"},
    {"When each pinned task would end", "canopy predict site.yaml graph.yaml"},
    {"The same for Perfetto", "canopy predict site.yaml graph.yaml --trace plan.json"},
    {"A minute of 30 runs a second", "canopy sim site.yaml graph.yaml --node cam --count 1800 --rate 30"},
    {"Several sources, with faults", "canopy sim site.yaml --scenario outage.yaml --seed 7"},
    {"How many sensors at 10Hz?", "canopy plan site.yaml frame.yaml --node drill --rate 10"},
    {"How many cameras like a stream of the topology?", "canopy plan site.yaml --stream door --json"},
    {"The whole tree on this machine, until Ctrl-C", "canopy up site.yaml"},
    {"A token for a child on another machine", "canopy invite site.yaml --name cam"},
    {"A token for a client", "canopy invite site.yaml --client --name laptop --node server"},
    {"Who may connect", "canopy keys --node server"},
    {"Shut a child out", "canopy revoke site.yaml --name cam"},
    {"One run", "canopy submit graph.yaml --node cam"},
    {"With an input, saving the outputs",
     "canopy submit detect.yaml --node cam --input image=street.jpg --out results"},
    {"A hundred runs at 10 a second, traced",
     "canopy submit graph.yaml --node cam --count 100 --rate 10 --trace runs.json"},
    {"Return at once, and print the run's number", "canopy submit workflow.json --node server --detach"},
    {"Wait for detached run 7, and save its outputs", "canopy wait 7 --node server --out results"},
    {"Stop run 7", "canopy cancel 7 --node server"},
    {"What has happened to run 7", "canopy logs 7 --node server"},
    {"The detached runs", "canopy runs --node server"},
    {"Empty a node before it is serviced", "canopy drain --node cam --wait --timeout 30s"},
    {"And afterwards", "canopy drain --node cam --resume"},
    {"After an edit of its link, cpus or streams", "canopy reload --node cam"},
    {"Its caches and memory, and a graph's use of them", "canopy calibrate --node cam --graph graph.yaml"},
    {"Save what one device has learned", "canopy profiles export orin.json --node cam"},
    {"Give that to another like it", "canopy profiles import orin.json --node cam2"},
    {"The tree below a node", "canopy status --node server"},
    {"One stream's results", "canopy watch --node server --stream cam/door --json"},
    {"Why run 7 went where it did", "canopy explain 7 --node cam"},
    {"Retrain a stream's model, and keep a copy", "canopy retrain door --node cam --out door.onnx"},
    {"How a stream's model has evolved", "canopy versions door --node cam"},
    {"Go back to its original model", "canopy versions door --node cam --use 1"},
    {"Fit the models of GOSH", "canopy policy train gosh --out gosh.model"},
    {"Print the address of a status page, and serve it", "canopy page --node server"},
    {"For Prometheus", "canopy page --node server --metrics-only --port 9470 --bearer-file canopy.token"},
    {"A topology, and a graph against it", "canopy check site.yaml graph.yaml"},
    {"Save it for an editor", "canopy schema topology > topology.schema.json"},
    {"For bash", "canopy completion bash > ~/.local/share/bash-completion/completions/canopy"},
    {"For fish", "canopy completion fish > ~/.config/fish/completions/canopy.fish"},
    {"Does it load and run?", "canopy model check yolox.yaml"},
    {"What a DLA could not run", "canopy model check yolox.yaml --target tensorrt-dla"},
    {"Boxes, and pictures of them", "canopy model detect yolox.yaml street.jpg --draw pictures"},
    {"Average precision", "canopy model eval yolox.yaml --annotations labels.json"},
    {"A teacher, with its card", "canopy model fetch detr-resnet-50 --out models"},
    {"Rewrite it for a DLA", "canopy model fit yolox.yaml --target tensorrt-dla --out dla.onnx"},
    {"The most accurate compression within 3 ms",
     "canopy model fit yolox.yaml --target onnxruntime --budget 3ms --frames door.mp4 --out small.onnx"},
    {"Sixteen frames of a video", "canopy model frames door.mp4 --out stills --count 16"},
    {"Teach a small model your scene",
     "canopy model retrain student.yaml --teacher detr.yaml --frames door.mp4 --out new.onnx"},
};

// Whether `line` is `command`, with or without arguments.
bool uses(std::string_view line, std::string_view command) {
  return line.starts_with(command) && (line.size() == command.size() || line[command.size()] == ' ');
}

}  // namespace

std::string examples_of(std::string_view command) {
  if (command == "canopy") return "`canopy COMMAND --help` shows a command's options, with examples.\n";
  std::string text;
  for (const auto& [purpose, line] : kExamples) {
    if (uses(line, command)) text.append("  # ").append(purpose).append("\n  ").append(line) += '\n';
  }
  return text.empty() ? text : "Examples:\n" + text;
}

}  // namespace canopy::cli
