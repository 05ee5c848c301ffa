#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <functional>
#include <zmq.hpp>

#include "bench/subject.h"

namespace canopy::bench {
namespace {

using namespace std::chrono_literals;

constexpr int kServers = 2;

std::string address_of(std::string_view name) {
  return fmt::format("ipc://@canopy-bench-{}-{}", getpid(), name);
}

zmq::socket_t open(zmq::context_t& context, zmq::socket_type type) {
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::sndhwm, 0);
  socket.set(zmq::sockopt::rcvhwm, 0);
  socket.set(zmq::sockopt::linger, 0);
  return socket;
}

// It spins for as long as Canopy's executors do. Waking a core that has gone to sleep can cost more than all
// of ZeroMQ, and a floor that paid for that would be too easy to reach.
zmq::message_t receive(zmq::socket_t& socket) {
  zmq::message_t message;
  for (const Instant end = now() + 50us; now() < end; sched_yield()) {
    if (socket.recv(message, zmq::recv_flags::dontwait)) return message;
  }
  if (!socket.recv(message)) throw Error("no reply came");
  return message;
}

void burn(Duration time) {
  const auto used = [] {
    timespec reading{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &reading);
    return std::chrono::seconds(reading.tv_sec) + Duration(reading.tv_nsec);
  };
  for (const Duration end = used() + time; used() < end;) {
  }
}

// A message the size of a frame's number is a sensor's task. Any other comes straight back.
void echo(zmq::socket_t& socket) {
  while (true) {
    zmq::message_t sender = receive(socket);
    zmq::message_t body = receive(socket);
    if (body.size() == sizeof(std::size_t)) burn(kSensorTaskTime);
    socket.send(sender, zmq::send_flags::sndmore);
    socket.send(body, zmq::send_flags::none);
  }
}

class ZeromqSubject : public Subject {
 public:
  ZeromqSubject() {
    for (int i = 0; i < kServers; ++i) start_server(address_of(std::to_string(i)));
    start_second_node(address_of("relay"));

    // Only now, since a context does not survive a fork.
    context_.emplace();
    one_ = open(*context_, zmq::socket_type::dealer);
    one_.connect(address_of("0"));
    all_ = open(*context_, zmq::socket_type::dealer);
    for (int i = 0; i < kServers; ++i) all_.connect(address_of(std::to_string(i)));
    relayed_ = open(*context_, zmq::socket_type::dealer);
    relayed_.connect(address_of("relay"));
    exchange(relayed_, "");
    for (int i = 0; i < kServers; ++i) exchange(all_, "");
  }

  ~ZeromqSubject() override {
    for (const pid_t child : children_) {
      kill(child, SIGKILL);
      waitpid(child, nullptr, 0);
    }
  }

  void run_empty_task() override { exchange(one_, ""); }
  void run_on_second_node(const std::string& payload) override { exchange(relayed_, payload); }

  void run_independent_tasks(int count) override {
    for (int i = 0; i < count; ++i) one_.send(zmq::str_buffer(""));
    for (int i = 0; i < count; ++i) receive(one_);
  }

  void run_chain(int length) override {
    for (int i = 0; i < length; ++i) run_empty_task();
  }

  std::size_t serve_frames(const std::vector<Instant>& releases) override {
    std::vector<int> replies(releases.size());
    std::size_t on_time = 0;
    for (std::size_t next = 0; now() < releases.back() + kFrameDeadline;) {
      for (; next < releases.size() && releases[next] <= now(); ++next) {
        for (int i = 0; i < kTasksInFrame; ++i) all_.send(zmq::buffer(&next, sizeof(next)));
      }
      zmq::pollitem_t item{all_.handle(), 0, ZMQ_POLLIN, 0};
      if (zmq::poll(&item, 1, 1ms) == 0) continue;
      const std::size_t frame = *receive(all_).data<std::size_t>();
      if (++replies.at(frame) == kTasksInFrame && now() - releases[frame] <= kFrameDeadline) ++on_time;
    }
    return on_time;
  }

 private:
  static void exchange(zmq::socket_t& socket, const std::string& payload) {
    socket.send(zmq::buffer(payload));
    if (receive(socket).size() != payload.size()) throw Error("the reply has another size");
  }

  void fork_child(const std::function<void(zmq::context_t&)>& serve) {
    const pid_t child = fork();
    if (child < 0) throw Error("cannot fork");
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      zmq::context_t context;
      _exit(attempt([&] { serve(context); }) ? 0 : 1);
    }
    children_.push_back(child);
  }

  void start_server(const std::string& address) {
    fork_child([&](zmq::context_t& context) {
      zmq::socket_t socket = open(context, zmq::socket_type::router);
      socket.bind(address);
      echo(socket);
    });
  }

  // A relay, and behind it a server on encrypted TCP, as a node and its parent are.
  void start_second_node(const std::string& address) {
    std::array<char, 41> public_key{};
    std::array<char, 41> secret_key{};
    std::array<int, 2> pipe_ends{};
    if (zmq_curve_keypair(public_key.data(), secret_key.data()) != 0 || pipe(pipe_ends.data()) != 0) {
      throw Error("cannot set up the second node");
    }
    std::array<char, 64> endpoint{};
    fork_child([&](zmq::context_t& context) {
      zmq::socket_t socket = open(context, zmq::socket_type::router);
      socket.set(zmq::sockopt::curve_server, true);
      socket.set(zmq::sockopt::curve_secretkey, secret_key.data());
      socket.bind("tcp://127.0.0.1:*");
      socket.get(zmq::sockopt::last_endpoint).copy(endpoint.data(), endpoint.size() - 1);
      if (write(pipe_ends[1], endpoint.data(), endpoint.size()) > 0) echo(socket);
    });
    close(pipe_ends[1]);
    if (read(pipe_ends[0], endpoint.data(), endpoint.size()) <= 0)
      throw Error("the second node did not start");
    fork_child([&](zmq::context_t& context) {
      zmq::socket_t front = open(context, zmq::socket_type::dealer);
      zmq::socket_t back = open(context, zmq::socket_type::dealer);
      back.set(zmq::sockopt::curve_serverkey, public_key.data());
      back.set(zmq::sockopt::curve_publickey, public_key.data());
      back.set(zmq::sockopt::curve_secretkey, secret_key.data());
      front.bind(address);
      back.connect(endpoint.data());
      zmq::proxy(front, back);
    });
  }

  std::vector<pid_t> children_;
  std::optional<zmq::context_t> context_;
  zmq::socket_t one_;
  zmq::socket_t all_;
  zmq::socket_t relayed_;
};

}  // namespace

std::unique_ptr<Subject> start_bare_zeromq() { return std::make_unique<ZeromqSubject>(); }

}  // namespace canopy::bench
