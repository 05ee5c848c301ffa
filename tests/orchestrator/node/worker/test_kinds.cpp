// A plug-in for tests, of this folder and of the whole program.
#include <sys/prctl.h>
#include <unistd.h>

#include <cctype>
#include <csignal>
#include <cstdio>

#include "tasks/plugin.h"

namespace {

using namespace canopy::plugin;

void crash() {
  prctl(PR_SET_DUMPABLE, 0);
  std::raise(SIGSEGV);
}

struct Crash {
  void run(Context&) {
    std::fputs("crashing\n", stderr);
    crash();
  }
};

struct Throw {
  void run(Context& context) { throw std::runtime_error(context.param("message", "thrown on purpose")); }
};

struct Hang {
  void run(Context&) {
    std::fputs("hanging\n", stderr);
    sleep(120);
  }
};

struct Upper {
  std::string run(Context& context) {
    std::string output;
    for (const canopy_value& input : context.inputs()) output += text(input);
    for (char& c : output) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    return output;
  }
};

// "FRAME MISSED COUNT", where the count includes this run. Outside a stream the first two are 0.
struct Counter {
  std::string run(Context& context) {
    const Context::Frame frame = context.frame().value_or(Context::Frame{});
    return std::to_string(frame.number) + " " + std::to_string(frame.missed) + " " + std::to_string(++count);
  }
  int count = 0;
};

struct Resume {
  std::string run(Context& context) {
    if (const canopy_value* restored = context.checkpoint()) return std::string(text(*restored));
    context.save_checkpoint(view("begun"));
    context.save_checkpoint(view(context.param("state", "halfway")));
    crash();
    return {};
  }
};

// Submits params.graph, a text or a map. With params.input, it passes on its first input under that name.
struct Spawn {
  void run(Context& context) {
    const std::string name = context.param("input", "");
    std::vector<canopy_named_value> inputs;
    if (!name.empty() && !context.inputs().empty()) inputs.push_back({name.c_str(), context.inputs()[0]});
    context.submit(context.param("graph"), inputs);
  }
};

// Doubles a tensor of floats.
struct Twice {
  Tensor<float> run(Context& context) {
    if (context.inputs().size() != 1) throw std::invalid_argument("twice takes one input");
    const canopy_value& input = context.inputs()[0];
    Tensor<float> output{{}, {shape(input).begin(), shape(input).end()}};
    for (const float element : elements<float>(input)) output.elements.push_back(2 * element);
    return output;
  }
};

}  // namespace

CANOPY_PLUGIN(kind<Crash>({.name = "crash"}), kind<Throw>({.name = "throw"}), kind<Hang>({.name = "hang"}),
              kind<Upper>({.name = "upper"}), kind<Counter>({.name = "counter", .stateful = true}),
              kind<Resume>({.name = "resume"}), kind<Spawn>({.name = "spawn", .pure = false}),
              kind<Twice>({.name = "twice"}))
