#include "orchestrator/wire/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <span>

namespace canopy::wire {
namespace {

constexpr Sources kBell = 1U << 31;
constexpr Sources kTimer = 1U << 30;

}  // namespace

Poller::Poller()
    : epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll set")),
      bell_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd")),
      timer_(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer")) {
  // Edge-triggered, so that neither has to be read.
  control(bell_.get(), EPOLLIN | EPOLLET, kBell);
  control(timer_.get(), EPOLLIN | EPOLLET, kTimer);
}

void Poller::control(int descriptor, std::uint32_t events, Sources source) {
  epoll_event event{.events = events, .data = {.u32 = source}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event), "watch a socket");
}

void Poller::add(int descriptor, Sources source) { control(descriptor, EPOLLIN | EPOLLEXCLUSIVE, source); }

void Poller::remove(int descriptor) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr); }

Sources Poller::wait(Instant until) {
  while (true) {
    sleeping_ = true;
    const Instant start = now();
    const bool at_once = woken_ || until <= start;
    // Setting the timer is costly, so one that rings too early is left to ring.
    if (timer_due_ <= start) timer_due_ = kNever;
    if (!at_once && until < timer_due_) {
      timer_due_ = until;
      const auto seconds = std::lldiv(until.time_since_epoch().count(), 1'000'000'000);
      const itimerspec due{.it_value = {.tv_sec = seconds.quot, .tv_nsec = seconds.rem}};
      timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &due, nullptr);
    }
    std::array<epoll_event, 8> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), at_once ? 0 : -1);
    sleeping_ = false;

    Sources ready = 0;
    for (const epoll_event& event : std::span(events.data(), std::max(count, 0))) ready |= event.data.u32;
    ready &= ~(kBell | kTimer);
    if (woken_.exchange(false) || ready != 0 || at_once || now() >= until) return ready;
  }
}

void Poller::wake() {
  if (!woken_.exchange(true) && sleeping_) eventfd_write(bell_.get(), 1);
}

std::thread start_service_thread(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  auto thread = attempt([&] { return std::thread(std::move(work)); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return std::move(thread).value();
}

}  // namespace canopy::wire
