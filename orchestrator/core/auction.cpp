#include "orchestrator/core/auction.h"

#include <algorithm>
#include <bit>

namespace canopy {
namespace {

// Bids are renewed beside the runs, so that only a run after a pause waits for them.
constexpr Duration kBidsRenewedAfter = 250ms;
constexpr Duration kSoonestRenewal = 20ms;
constexpr Duration kBidsShelfLife = 2s;
constexpr std::size_t kMostFavourites = 4096;

bool wants_bids(const Offer& offer) { return offer.graph->objective != Objective::nearest; }

std::uint64_t likeness(const Offer& offer) {
  std::uint64_t key =
      combine(offer.cadence.reserved ? offer.stream : 0, static_cast<std::uint64_t>(offer.graph->objective));
  for (const Task& task : offer.graph->tasks) {
    for (const std::string* text :
         {&task.id, &task.kind, &task.params, &task.node, &task.pu, &task.within, &task.needs.pu_class})
      key = combine(stable_hash(*text, key), text->size());
    key = combine(key, static_cast<std::uint64_t>(task.time.value_or(0ns).count()));
    key = combine(key, task.stays_with_submitter ? 1 : 0);
  }
  if (!wants_bids(offer)) return key;
  for (const OfferedInput& input : offer.inputs)
    key = combine(combine(key, input.producer), std::bit_width(input.size));
  return key;
}

}  // namespace

void Auction::send(const Run& run, Offer&& offer, std::optional<FirstChoice> first) {
  if (first) {
    sent_first_.emplace(offer.part, std::pair(offer, first->lead));
    offer.directed = std::move(first->route);
    context_.loopback.push(std::move(offer));
    return;
  }
  // A route that was learned may come to lead out of the subtree that confines a run.
  if (!wants_bids(offer) && (!offer.cadence.reserved || run.confined)) {
    context_.loopback.push(std::move(offer));
    return;
  }
  if (favourites_.size() >= kMostFavourites)
    std::erase_if(favourites_, [](const auto& entry) { return !entry.second.asking; });
  const std::uint64_t key = likeness(offer);
  Favourite& favourite = favourites_[key];
  const Duration age = favourite.learned && !run.confined ? context_.now - *favourite.learned : kForever;
  const bool settled = offer.cadence.reserved && favourite.route && !run.confined;
  if (wants_bids(offer) && !settled) {
    if (age > (favourite.disappointed ? kSoonestRenewal : kBidsRenewedAfter)) ask_for_bids(run, offer, key);
    if (age > kBidsShelfLife) {
      favourite.waiting.push_back(std::move(offer));
      return;
    }
  }
  dispatch(key, std::move(offer));
}

void Auction::ask_for_bids(const Run& run, const Offer& offer, std::uint64_t key) {
  if (std::exchange(favourites_[key].asking, true)) return;
  Offer inquiry = offer;
  inquiry.part = context_.new_id();
  inquiry.mode = Offer::Mode::bid;
  inquiries_.emplace(inquiry.part, Inquiry{key, run.on_cold});
  context_.loopback.push(std::move(inquiry));
}

void Auction::dispatch(std::uint64_t key, Offer&& offer) {
  offer.directed = favourites_[key].route;
  sent_.emplace(offer.part, Sent{key, offer});
  context_.loopback.push(std::move(offer));
}

bool Auction::take(Answer& answer) {
  if (auto inquiry = inquiries_.extract(answer.part)) {
    on_bids(inquiry.mapped(), std::move(answer));
    return true;
  }
  if (auto first = sent_first_.extract(answer.part)) {
    OwnedPart* part = ledger_.find(answer.part);
    if (answer.placement || part == nullptr || answer.uncertain) return false;
    auto& [offer, lead] = first.mapped();
    const auto sooner = std::make_shared<Graph>(*offer.graph);
    sooner->deadline = std::max(*sooner->deadline - lead, 1ns);
    offer.graph = sooner;
    offer.part = ledger_.renumber(*part);
    send(*part->run, std::move(offer));
    return true;
  }
  auto sent = sent_.extract(answer.part);
  return sent && on_reply(std::move(sent.mapped()), answer);
}

void Auction::on_bids(const Inquiry& inquiry, Answer&& answer) {
  Favourite& favourite = favourites_[inquiry.key];
  std::vector<Offer> waiting = std::move(favourite.waiting);
  favourite = {.learned = context_.now};
  if (answer.placement) {
    favourite.route = answer.placement->route;
    favourite.bid = answer.placement->promised;
  }
  for (Candidate& candidate : answer.candidates) {
    if (candidate.verdict == Verdict::cold && inquiry.on_cold) inquiry.on_cold(candidate);
    if (!answer.placement || candidate.node == answer.placement->node) continue;
    if (candidate.verdict == Verdict::chosen) candidate.verdict = Verdict::slower;
    favourite.bids.push_back(std::move(candidate));
  }
  for (Offer& offer : waiting) {
    if (ledger_.find(offer.part) != nullptr) dispatch(inquiry.key, std::move(offer));
  }
}

bool Auction::on_reply(Sent&& sent, Answer& answer) {
  Favourite& favourite = favourites_[sent.key];
  Offer& offer = sent.offer;
  if (const auto& placement = answer.placement) {
    if (offer.cadence.reserved) favourite.route = placement->route;
    if (placement->typical.value_or(0ns) > favourite.bid * 5 / 4) favourite.disappointed = true;
    if (!offer.directed) return false;
    for (const Candidate& bid : favourite.bids) note(answer.candidates, Candidate(bid));
    return false;
  }
  if (!offer.directed) return false;
  favourite.route.reset();
  favourite.disappointed = true;
  OwnedPart* part = ledger_.find(answer.part);
  if (part == nullptr || answer.uncertain) return false;
  // Under its old id, the neighbours would take it for a repeated message.
  offer.part = ledger_.renumber(*part);
  dispatch(sent.key, std::move(offer));
  return true;
}

}  // namespace canopy
