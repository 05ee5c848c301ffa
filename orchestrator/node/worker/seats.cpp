#include "orchestrator/node/worker/seats.h"

#include <poll.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <list>
#include <vector>

#include "base/clock.h"

namespace canopy::worker {
namespace {

// Loading LibTorch and a model cannot be cancelled, and takes seconds.
constexpr Duration kTimeToLeave = std::chrono::seconds(30);
constexpr int kCheckMs = 100;

struct Taken {
  explicit Taken(std::vector<Descriptor> given)
      : socket(given.at(0).get()),
        seat{Channel(std::move(given[0])), std::move(given.at(1)), std::move(given.at(2))} {}

  int socket;
  Seat seat;
  Instant left_at;
  std::future<void> thread;
};

// Other threads may be in the driver, where destructors would wait for them or crash.
[[noreturn]] void leave(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

void serve_one(Seat& seat, const std::function<void(Seat&)>& serve) {
  try {
    serve(seat);
  } catch (const ChannelClosed&) {
    return;
  } catch (const std::exception& failure) {
    fmt::print(stderr, "{}: {}\n", program_invocation_short_name, failure.what());
    leave(2);
  }
}

}  // namespace

void serve_seats(Channel& door, const std::function<void(Seat&)>& serve) {
  std::signal(SIGPIPE, SIG_IGN);
  std::list<Taken> seats;
  while (true) {
    std::vector<pollfd> polled = {{kSocketDescriptor, POLLIN}};
    bool any_left = false;
    for (const Taken& taken : seats) {
      polled.push_back({taken.seat.left ? -1 : taken.socket, POLLRDHUP});
      any_left |= taken.seat.left;
    }
    poll(polled.data(), polled.size(), any_left ? kCheckMs : -1);
    auto event = polled.begin();
    for (Taken& taken : seats) {
      ++event;
      if (event->revents == 0) continue;
      taken.left_at = steady_now();
      taken.seat.left = true;
    }
    seats.remove_if([](const Taken& taken) {
      if (!taken.seat.left) return false;
      if (taken.thread.wait_for(Duration::zero()) == std::future_status::ready) return true;
      if (steady_now() - taken.left_at < kTimeToLeave) return false;
      fmt::print(stderr, "{}: a task hangs on the GPU\n", program_invocation_short_name);
      leave(1);
    });
    if (polled[0].revents == 0) continue;
    Result<Packet> request = attempt([&] { return door.receive(0); });
    if (!request) break;
    Taken& taken = seats.emplace_back(std::move(request->descriptors));
    taken.thread = std::async(std::launch::async, serve_one, std::ref(taken.seat), std::cref(serve));
  }
  seats.clear();
  leave(0);
}

}  // namespace canopy::worker
