#include "orchestrator/core/outbound.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr Duration kTolerableQueue = 4ms;
constexpr double kLeastWindow = 8e3;
constexpr double kFirstWindow = 64e3;
constexpr double kLargestWindow = 16e6;
constexpr double kLargestChunk = 256e3;
constexpr std::size_t kLeastChunkWeight = 256;
constexpr ByteCount kLeastToMeasure = 64'000;
constexpr Duration kStall = 3s;
constexpr int kMostStalls = 3;  // in a row; whoever still needs the value then asks for it afresh
constexpr Duration kFlowShelfLife = 30s;

}  // namespace

void Outbound::send(const Route& route, const Path& path, Chunk address, const Value& value, bool urgent) {
  address.layout = value.layout();
  address.size = value.size();
  if (route.empty()) {
    address.piece = value;
    context_.loopback.push(std::move(address));
    return;
  }
  Flow& flow = flows_[route];
  auto& transfers = flow.transfers;
  if (transfers.empty()) begin_busy_period(route, path, flow);
  address.transfer = context_.new_id();
  auto place = transfers.end();
  while (urgent && place != transfers.begin() && !std::prev(place)->urgent) --place;
  transfers.insert(place, {std::move(address), value, urgent});
  fill_window(route, flow);
}

void Outbound::send_once(const Route& route, const Path& path, Chunk address, const Value& value,
                         bool urgent) {
  if (const auto flow = flows_.find(route); flow != flows_.end()) {
    auto& transfers = flow->second.transfers;
    const auto purpose_of = [](const Chunk& chunk) {
      return std::tie(chunk.purpose, chunk.slot, chunk.part, chunk.digest);
    };
    const auto same = std::ranges::find_if(transfers, [&](const Transfer& transfer) {
      return purpose_of(transfer.address) == purpose_of(address);
    });
    if (same != transfers.end()) {
      if (urgent && !std::exchange(same->urgent, true)) transfers.splice(transfers.begin(), transfers, same);
      return;
    }
  }
  send(route, path, std::move(address), value, urgent);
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
  const auto chunk_size = static_cast<ByteCount>(std::min(flow.window / 4, kLargestChunk));
  for (Transfer& transfer : flow.transfers) {
    while (!transfer.all_sent()) {
      if (flow.in_flight >= flow.window) return;
      Chunk chunk = transfer.address;
      chunk.offset = transfer.sent();
      chunk.piece = transfer.value.slice(chunk.offset, std::min(chunk_size, chunk.size - chunk.offset));
      const auto weight = static_cast<double>(std::max(chunk.piece.size(), kLeastChunkWeight));
      flow.in_flight += weight;
      transfer.in_flight.push_back({chunk.offset + chunk.piece.size(), context_.now, weight});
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
    flow.in_flight -= sent.weight;
    adapt_window(flow, sent.end - std::exchange(transfer->confirmed, sent.end), context_.now - sent.at);
    transfer->stalls = 0;
    complete = sent.end == transfer->value.size();
  }
  if (complete || credit.refused) {
    write_off(flow, *transfer);
    flow.transfers.erase(transfer);
  }
  if (flow.transfers.empty() || context_.now - flow.busy_since > 1s) measure_link(way_back, flow);
  fill_window(way_back, flow);
}

void Outbound::write_off(Flow& flow, Transfer& transfer) {
  for (const Sent& sent : transfer.in_flight) flow.in_flight -= sent.weight;
  transfer.in_flight.clear();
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
      write_off(flow, transfer);
      ++transfer.stalls;
    }
    const auto given_up =
        flow.transfers.remove_if([](const Transfer& transfer) { return transfer.stalls > kMostStalls; });
    // The route is dead beyond its first hop, and each value that waits would take as long to find that out.
    if (given_up > 0 && context_.now - flow.last_active >= kMostStalls * kStall) {
      flow.transfers.clear();
      flow.in_flight = 0;
    }
    fill_window(route, flow);
  }
  std::erase_if(flows_, [&](const auto& entry) {
    const auto& [route, flow] = entry;
    return peers_.first_hop(route) == nullptr ||
           (flow.transfers.empty() && context_.now - flow.last_active > kFlowShelfLife);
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

std::size_t Outbound::transfers() const {
  std::size_t count = 0;
  for (const auto& [route, flow] : flows_) count += flow.transfers.size();
  return count;
}

}  // namespace canopy
