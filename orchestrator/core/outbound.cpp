#include "orchestrator/core/outbound.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr Duration kTolerableQueue = 4ms;
constexpr double kLeastWindow = 8e3;
constexpr double kFirstWindow = 64e3;
constexpr double kLargestWindow = 16e6;
constexpr double kLargestChunk = 256e3;
constexpr ByteCount kLeastToMeasure = 64'000;
constexpr Duration kStall = 3s;
constexpr int kMostStalls = 10;
constexpr Duration kFlowShelfLife = 30s;

}  // namespace

void Outbound::send(const Route& route, const Path& path, Chunk address, const Value& value, bool urgent) {
  address.layout = value.layout();
  address.size = value.size();
  if (route.empty()) {
    address.piece = value;
    context_.loopback.emplace_back(std::move(address));
    return;
  }
  Flow& flow = flows_[route];
  auto& transfers = flow.transfers;
  if (address.purpose == Chunk::For::cache) {
    const auto same = std::ranges::find_if(transfers, [&](const Transfer& transfer) {
      return transfer.address.purpose == Chunk::For::cache && transfer.address.digest == address.digest;
    });
    if (same != transfers.end()) {
      if (urgent && !std::exchange(same->urgent, true)) transfers.splice(transfers.begin(), transfers, same);
      return;
    }
  }
  if (transfers.empty()) begin_busy_period(route, path, flow);
  address.transfer = context_.new_id();
  const auto place = urgent ? std::ranges::find(transfers, false, &Transfer::urgent) : transfers.end();
  transfers.insert(place, {std::move(address), value, urgent});
  fill_window(route, flow);
}

void Outbound::begin_busy_period(const Route& route, const Path& path, Flow& flow) {
  flow.last_active = flow.busy_since = context_.now;
  flow.confirmed_since = 0;
  if (path.bandwidth) {
    flow.window = std::clamp(*path.bandwidth * to_seconds(path.round_trip + kTolerableQueue), kLeastWindow,
                             kLargestWindow);
  } else if (flow.window == 0) {
    flow.window = kFirstWindow;
  }
  // Only a declared link is sure to be no narrower than it was said to be.
  const Peer* peer = peers_.first_hop(route);
  const bool sure = route.size() == 1 && peer != nullptr && peer->link.declared().bandwidth;
  flow.least_window = sure ? flow.window : kLeastWindow;
}

void Outbound::fill_window(const Route& route, Flow& flow) {
  double in_flight = 0;
  for (const Transfer& transfer : flow.transfers)
    in_flight += static_cast<double>(transfer.sent() - transfer.confirmed);
  const auto chunk_size = static_cast<ByteCount>(std::min(flow.window / 4, kLargestChunk));
  for (Transfer& transfer : flow.transfers) {
    while (!transfer.all_sent()) {
      if (in_flight >= flow.window) return;
      Chunk chunk = transfer.address;
      chunk.offset = transfer.sent();
      chunk.piece = transfer.value.slice(chunk.offset, std::min(chunk_size, chunk.size - chunk.offset));
      in_flight += static_cast<double>(chunk.piece.size());
      transfer.in_flight.push_back({chunk.offset + chunk.piece.size(), context_.now});
      peers_.send_along(route, std::move(chunk));
    }
  }
}

void Outbound::on_credit(const Route& way_back, const Credit& credit) {
  const auto entry = flows_.find(way_back);
  if (entry == flows_.end()) return;
  Flow& flow = entry->second;
  const auto transfer = std::ranges::find(
      flow.transfers, credit.transfer, [](const Transfer& candidate) { return candidate.address.transfer; });
  if (transfer == flow.transfers.end()) return;
  flow.last_active = context_.now;

  bool complete = false;
  while (!transfer->in_flight.empty() && transfer->in_flight.front().end <= credit.received) {
    const Sent sent = transfer->in_flight.front();
    transfer->in_flight.pop_front();
    adapt_window(flow, sent.end - std::exchange(transfer->confirmed, sent.end), context_.now - sent.at);
    transfer->stalls = 0;
    complete = sent.end == transfer->value.size();
  }
  if (complete || credit.refused) flow.transfers.erase(transfer);
  if (flow.transfers.empty() || context_.now - flow.busy_since > 1s) measure_link(way_back, flow);
  fill_window(way_back, flow);
}

void Outbound::adapt_window(Flow& flow, ByteCount confirmed, Duration delay) {
  flow.confirmed_since += confirmed;
  flow.least_delay = std::min(flow.least_delay, delay);
  const auto step = static_cast<double>(confirmed);
  // A window that short transfers never fill proves nothing about the link, and must not grow.
  const bool was_filled = static_cast<double>(flow.confirmed_since) >= flow.window / 2;
  if (delay > flow.least_delay + kTolerableQueue) {
    flow.window = std::max(flow.least_window, flow.window - step / 2);
  } else if (was_filled) {
    flow.window = std::min(kLargestWindow, flow.window + step / 2);
  }
}

void Outbound::measure_link(const Route& route, Flow& flow) {
  Peer* peer = peers_.first_hop(route);
  if (route.size() == 1 && peer != nullptr && flow.confirmed_since >= kLeastToMeasure) {
    const Duration busy = context_.now - flow.busy_since;
    const Duration sending = std::max({busy - peer->link.round_trip(), busy / 2, Duration(1us)});
    peer->link.observe_bandwidth(static_cast<double>(flow.confirmed_since) / to_seconds(sending),
                                 context_.now);
  }
  flow.busy_since = context_.now;
  flow.confirmed_since = 0;
}

void Outbound::beat() {
  for (auto& [route, flow] : flows_) {
    for (Transfer& transfer : flow.transfers) {
      if (transfer.in_flight.empty() || context_.now - transfer.in_flight.front().at < kStall) continue;
      transfer.in_flight.clear();
      ++transfer.stalls;
    }
    const bool cut_off = peers_.first_hop(route) == nullptr;
    flow.transfers.remove_if(
        [&](const Transfer& transfer) { return cut_off || transfer.stalls > kMostStalls; });
    fill_window(route, flow);
  }
  std::erase_if(flows_, [&](const auto& entry) {
    return entry.second.transfers.empty() && context_.now - entry.second.last_active > kFlowShelfLife;
  });
}

ByteCount Outbound::backlog(PeerId peer) const {
  ByteCount bytes = 0;
  for (const auto& [route, flow] : flows_) {
    if (route.back() != peers_.token(peer)) continue;
    for (const Transfer& transfer : flow.transfers) {
      if (transfer.urgent) bytes += transfer.value.size() - transfer.sent();
    }
  }
  return bytes;
}

bool Outbound::idle() const {
  return std::ranges::all_of(flows_, [](const auto& entry) { return entry.second.transfers.empty(); });
}

}  // namespace canopy
