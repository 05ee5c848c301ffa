#include "orchestrator/node/reconfigurer.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <set>
#include <utility>

#include "base/clock.h"
#include "hwgraph/allowance.h"
#include "hwgraph/hardware.h"
#include "hwgraph/renewal.h"
#include "orchestrator/node/setup.h"
#include "orchestrator/node/worker/cpus.h"

namespace canopy {
namespace {

// The kernel sends no word when a cpuset or an affinity mask changes.
constexpr std::chrono::milliseconds kBetweenLooks(250);
constexpr std::size_t kMostRequests = 64;
constexpr std::chrono::milliseconds kLeastClockStep(5);
constexpr int kNicenessOfChecks = 19;

std::string describe(const LinkSpec& link) {
  return fmt::format("link: bandwidth {}, latency {}",
                     link.bandwidth ? format_bandwidth(*link.bandwidth) : "measured",
                     link.latency ? format_duration(*link.latency) : "measured");
}

std::string describe(const HwGraph& hardware) {
  std::vector<std::string_view> names;
  for (const ComponentId pu : hardware.pus()) {
    if (hardware.component(pu).os_cpu || hardware.component(pu).gpu)
      names.emplace_back(hardware.component(pu).name);
  }
  return names.empty() ? "PUs in service: none" : fmt::format("PUs in service: {}", fmt::join(names, ", "));
}

std::vector<std::string> keys_that_need_restart(const NodeSpec& running, const NodeSpec& edited) {
  if (!running.entry || !edited.entry) return {};
  std::set<std::string> keys;
  for (const NodeSpec* spec : {&running, &edited}) {
    for (const auto& [key, value] : spec->entry->entries()) keys.insert(key);
  }
  std::erase_if(keys, [&](const std::string& key) {
    const auto text_in = [&](const NodeSpec& spec) {
      const auto value = spec.entry->find(key);
      return value ? value->json() : "";
    };
    return key == "link" || key == "streams" || key == "cpus" || key == "count" ||
           text_in(running) == text_in(edited);
  });
  return {keys.begin(), keys.end()};
}

}  // namespace

Reconfigurer::Reconfigurer(const NodeOptions& options)
    : options_(options), link_(options.spec.link), cpus_(options.spec.cpus), granted_(allowed_cpus()) {
  if (!cpus_.empty()) confine_to(options.spec);
  allowed_ = allowed_cpus();
}

void Reconfigurer::follow_streams(const std::vector<Stream>& running, const KindCatalog& kinds,
                                  const ShelfKeeper& shelves) {
  for (const Stream& stream : running) streams_[stream.name] = stream.fingerprint;
  kinds_ = &kinds;
  shelves_ = &shelves;
}

void Reconfigurer::start(const HwGraph& hardware, Apply apply) {
  unix_lead_ = unix_lead();
  hardware_ = hardware;
  apply_ = std::move(apply);
  if (options_.owns_process || options_.serves) thread_ = std::thread([this] { serve(); });
}

void Reconfigurer::stop() {
  {
    const std::lock_guard lock(waiting_);
    stopping_ = true;
  }
  wakes_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Reconfigurer::log(bool is_warning, const std::string& text) const {
  if (options_.log) options_.log(is_warning, text);
}

void Reconfigurer::confine_to(const NodeSpec& spec) {
  check_cpus(spec, granted_).value();
  if (options_.owns_process) worker::pin_every_thread(spec.cpus.empty() ? granted_ : spec.cpus);
}

HwGraph Reconfigurer::hardware_on(const std::vector<int>& cpus) {
  allowed_ = allowed_cpus();
  NodeSpec spec = options_.spec;
  spec.cpus = cpus;
  std::erase_if(spec.cpus, [&](int cpu) { return !std::ranges::binary_search(allowed_, cpu); });
  const bool none_left = spec.cpus.empty() && !cpus.empty();
  return renew(hardware_, none_left ? HwGraph() : live_hardware(spec).value().graph);
}

void Reconfigurer::follow_allowance() {
  const std::lock_guard lock(changing_);
  const std::vector<int> allowed = allowed_cpus();
  if (allowed == allowed_) return;
  // Once the node has confined the process, the mask no longer shows all that it was granted.
  std::set<int> granted(allowed.begin(), allowed.end());
  if (!cpus_.empty()) granted.insert(granted_.begin(), granted_.end());
  granted_.assign(granted.begin(), granted.end());
  hardware_ = hardware_on(cpus_);
  apply_({.hardware = hardware_});
  log(false,
      fmt::format("the process may now use CPU {}; {}", fmt::join(allowed, ", "), describe(hardware_)));
}

// A board without a battery starts in the past, and is set right later.
void Reconfigurer::follow_the_clock() {
  const Duration lead = unix_lead();
  if (std::chrono::abs(lead - unix_lead_) < kLeastClockStep) return;
  unix_lead_ = lead;
  apply_({.unix_lead = lead});
}

// Models and sources are tried out by programs that take on this thread's priority, and must not hold up
// frames.
void Reconfigurer::read_streams_of(const NodeSpec& spec, Reconfigured& change) const {
  std::async(std::launch::async, [&] {
    std::ignore = nice(kNicenessOfChecks);  // on Linux, of this thread only
    StreamChanges streams = read_stream_changes(spec.streams, *kinds_, streams_).value();
    change.shelves = shelves_->load(streams.started);
    change.stopped_streams = std::move(streams.stopped);
    change.started_streams = std::move(streams.started);
  }).get();
}

void Reconfigurer::note_streams(const Reconfigured& change, std::vector<std::string>& applied) {
  for (const std::string& name : change.stopped_streams) {
    if (std::ranges::count(change.started_streams, name, &Stream::name) > 0) continue;
    streams_.erase(name);
    applied.push_back(fmt::format("stream '{}' removed", name));
  }
  for (const Stream& stream : change.started_streams) {
    const bool is_new = streams_.insert_or_assign(stream.name, stream.fingerprint).second;
    applied.push_back(fmt::format("stream '{}' {}", stream.name, is_new ? "added" : "changed"));
  }
}

Result<Reloaded> Reconfigurer::reload() {
  Result<Reloaded> result = attempt([&] {
    if (!options_.read_spec) throw Error("'{}' was not started from a topology file", options_.spec.name);
    const std::lock_guard lock(changing_);
    const NodeSpec spec = options_.read_spec().value();
    Reloaded reloaded{{}, keys_that_need_restart(options_.spec, spec)};
    Reconfigured change;
    read_streams_of(spec, change);
    if (spec.cpus != cpus_) {
      const std::vector<int> before = allowed_cpus();
      Result<HwGraph> hardware = attempt([&] {
        confine_to(spec);
        return hardware_on(spec.cpus);
      });
      if (!hardware && allowed_cpus() != before) {
        // The executors must go back to their own CPUs.
        worker::pin_every_thread(allowed_ = before);
        apply_({.hardware = hardware_});
      }
      change.hardware = hardware_ = std::move(hardware).value();
      cpus_ = spec.cpus;
      reloaded.applied.push_back(describe(hardware_));
    }
    if (spec.link.bandwidth != link_.bandwidth || spec.link.latency != link_.latency) {
      change.link = link_ = spec.link;
      reloaded.applied.push_back(describe(link_));
    }
    note_streams(change, reloaded.applied);
    apply_(std::move(change));
    return reloaded;
  });
  if (!result) {
    log(true, fmt::format("not reloaded, and nothing has changed: {}", result.error().what()));
    return result;
  }
  log(false,
      result->applied.empty() ? "reloaded" : fmt::format("reloaded: {}", fmt::join(result->applied, "; ")));
  if (!result->need_restart.empty())
    log(true, fmt::format("these changes wait for a restart: {}", fmt::join(result->need_restart, ", ")));
  return result;
}

bool Reconfigurer::reload_later(Done done) {
  const std::lock_guard lock(waiting_);
  if (requests_.size() >= kMostRequests) return false;
  requests_.push_back(std::move(done));
  wakes_.notify_all();
  return true;
}

void Reconfigurer::serve() {
  std::unique_lock lock(waiting_);
  while (true) {
    wakes_.wait_for(lock, kBetweenLooks, [&] { return stopping_ || !requests_.empty(); });
    if (stopping_) return;
    const std::vector<Done> requests = std::exchange(requests_, {});
    lock.unlock();
    follow_the_clock();
    if (options_.owns_process) {
      if (const Result<> followed = attempt([&] { follow_allowance(); }); !followed)
        log(true, fmt::format("cannot follow a change of CPUs: {}", followed.error().what()));
    }
    if (!requests.empty()) {
      const Result<Reloaded> result = reload();
      for (const Done& done : requests) done(result);
    }
    lock.lock();
  }
}

}  // namespace canopy
