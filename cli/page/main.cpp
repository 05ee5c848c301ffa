#include <sodium.h>

#include <algorithm>
#include <csignal>

#include "base/json.h"
#include "base/numbers.h"
#include "cli/client_arguments.h"
#include "cli/page/assets.h"
#include "cli/page/board.h"
#include "cli/page/http_server.h"
#include "cli/page/metrics.h"
#include "cli/report_text.h"
#include "cli/stop_signal.h"

namespace canopy::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenQuestions = 500ms;
constexpr int kQuestionsBetweenHardware = 20;
constexpr std::uint64_t kHighestPort = 65535;

struct Arguments : ClientArguments {
  std::optional<std::uint64_t> port;
  std::string bearer_file;
  bool metrics_only = false;
};

std::string random_token() {
  std::array<unsigned char, 16> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  std::string token;
  for (const unsigned char byte : bytes) token += fmt::format("{:02x}", byte);
  return token;
}

std::string token_kept_in(const std::filesystem::path& file) {
  constexpr ByteCount kLongest = 256;
  constexpr std::size_t kShortest = 16;
  if (!std::filesystem::exists(file)) replace_file(file, random_token() + "\n", 0600).value();
  std::string token = read_file(file, kLongest).value();
  token.erase(token.find_last_not_of(" \r\n") + 1);
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (token.size() < kShortest || !std::ranges::all_of(token, is_plain))
    throw Error("{}: a token has at least {} letters, digits, '-' and '_'", file.string(), kShortest);
  return token;
}

BoardPlaces read_places(const HttpRequest& request) {
  const auto place = [&](const char* name) {
    const auto given = request.query.find(name);
    return given == request.query.end() ? 0 : parse_number<std::uint64_t>(given->second).value_or(0);
  };
  return {place("tasks"),   place("runs"),     place("misses"),
          place("samples"), place("hardware"), place("events")};
}

std::optional<HttpContent> answer(const Board& board, bool metrics_only, const HttpRequest& request) {
  if (request.path == "metrics")
    return HttpContent{"text/plain; version=0.0.4; charset=utf-8", metrics_text(board.snapshot())};
  if (metrics_only) return std::nullopt;
  if (request.path == "state") return HttpContent{"application/json", board.json(read_places(request))};
  return find_asset(request.path.empty() ? "index.html" : request.path);
}

// Keeps a board up to date, through restarts of the node.
class Follower {
 public:
  // Throws if the node does not answer.
  Follower(const Arguments& arguments, Board& board) : arguments_(arguments), board_(board) {
    while (observer_ == 0 && !arguments.metrics_only) randombytes_buf(&observer_, sizeof(observer_));
    adopt(arguments.connect().value());
    ask();
  }

  void update() {
    const Result<> asked = attempt([&] {
      if (!client_) adopt(Client::connect(arguments_.node).value());
      ask();
    });
    if (asked) return;
    client_.reset();
    board_.lose_node(asked.error().what());
  }

 private:
  void adopt(Client&& client) {
    client_.emplace(std::move(client));
    if (arguments_.metrics_only) return;
    const auto on_frame = [this](const Result<FrameReport>& frame) {
      if (frame) board_.add(*frame);
    };
    client_->watch(on_frame, [this](const StreamEvent& event) { board_.add(event); }).value();
  }

  void ask() {
    const bool wants_hardware = questions_++ % kQuestionsBetweenHardware == 0 || board_.lacks_hardware();
    board_.add(client_->observe(observer_, wants_hardware && !arguments_.metrics_only).value());
  }

  const Arguments& arguments_;
  Board& board_;
  std::uint64_t observer_ = 0;
  std::uint64_t questions_ = 0;
  std::optional<Client> client_;
};

int serve(const Arguments& arguments) {
  if (arguments.port > kHighestPort) throw Error("--port is at most {}", kHighestPort);
  if (sodium_init() < 0) throw Error("there is no source of random numbers");
  const std::string token =
      arguments.bearer_file.empty() ? random_token() : token_kept_in(arguments.bearer_file);
  std::signal(SIGPIPE, SIG_IGN);

  Board board(arguments.node);
  Follower follower(arguments, board);
  StopSignal stop([] {});
  const HttpServer server(
      static_cast<int>(arguments.port.value_or(0)), token,
      [&](const HttpRequest& request) { return answer(board, arguments.metrics_only, request); });

  const std::string page = fmt::format("http://127.0.0.1:{}/{}/", server.port(), token);
  const std::string metrics = page + "metrics";
  if (arguments.json) {
    print_line(fmt::format(R"({{"page": {}, "metrics": {}, "port": {}, "token": {}}})",
                           json_name(arguments.metrics_only ? "" : page), json_string(metrics), server.port(),
                           json_string(token)));
  } else {
    print_line(arguments.metrics_only ? metrics : page);
  }
  while (stop.sleep_until(wire::now() + kBetweenQuestions)) follower.update();
  return kAllWell;
}

}  // namespace
}  // namespace canopy::cli

int main(int argc, char** argv) {
  using namespace canopy::cli;
  Arguments arguments;
  const Command program{
      "canopy page",
      "Serves a status page and Prometheus metrics for a node and its descendants, on loopback.",
      arguments.with({
          {"--port", &arguments.port, "The port to listen on (default: a free one)"},
          {"--bearer-file", &arguments.bearer_file,
           "Keep the page's token in this file, made if absent (default: a new token each time)"},
          {"--metrics-only", &arguments.metrics_only, "Serve no page, so that the nodes keep no records"},
      }),
      [&] { return serve(arguments); }};
  return run_program(program, argc, argv);
}
