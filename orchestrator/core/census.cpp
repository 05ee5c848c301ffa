#include "orchestrator/core/census.h"

#include <algorithm>

namespace canopy {
namespace {

constexpr Duration kReplyPatience = 3s;
constexpr std::size_t kMostInquiries = 1024;

}  // namespace

void Census::on_request(PeerId asker, const StatusRequest& request) {
  if (inquiries_.size() >= kMostInquiries) {
    context_.send(asker, RequestError{request.tag, "too many status requests are under way"});
    return;
  }
  const std::uint64_t tag = ++context_.last_serial;
  Inquiry inquiry{asker, request.tag, context_.now};
  for (const auto& [id, peer] : peers_.all()) {
    // A child that is still joining takes no work, and so is not shown yet.
    if (id == kParent || !peer.link.measured()) continue;
    inquiry.subtrees[id];
    context_.send(id, StatusRequest{tag});
  }
  if (!answer_if_complete(inquiry)) inquiries_.emplace(tag, std::move(inquiry));
}

void Census::on_reply(PeerId child, StatusReply&& reply) {
  const auto inquiry = inquiries_.find(reply.tag);
  if (inquiry == inquiries_.end() || !inquiry->second.subtrees.contains(child)) return;
  inquiry->second.subtrees[child] = std::move(reply.nodes);
  if (answer_if_complete(inquiry->second)) inquiries_.erase(inquiry);
}

void Census::beat() {
  for (auto inquiry = inquiries_.begin(); inquiry != inquiries_.end();) {
    inquiry = answer_if_complete(inquiry->second) ? inquiries_.erase(inquiry) : std::next(inquiry);
  }
}

bool Census::answer_if_complete(Inquiry& inquiry) {
  const auto may_yet_reply = [&](const auto& entry) {
    const Peer* child = peers_.find(entry.first);
    return entry.second.empty() && child != nullptr && !child->suspect();
  };
  if (context_.now - inquiry.begun < kReplyPatience && std::ranges::any_of(inquiry.subtrees, may_yet_reply))
    return false;

  std::vector<std::vector<NodeStatus>> subtrees;
  for (auto& [id, nodes] : inquiry.subtrees) {
    if (const Peer* child = peers_.find(id)) {
      if (nodes.empty()) nodes = {{child->name, context_.config.name, PeerState::suspect, child->pid}};
      subtrees.push_back(std::move(nodes));
    }
  }
  for (const NodeStatus& lost : peers_.lost_children()) subtrees.push_back({lost});
  std::ranges::sort(subtrees, {}, [](const auto& nodes) { return nodes[0].name; });

  StatusReply reply{inquiry.tag, {own_status()}};
  for (auto& nodes : subtrees) std::ranges::move(nodes, std::back_inserter(reply.nodes));
  context_.send(inquiry.asker, std::move(reply));
  return true;
}

NodeStatus Census::own_status() const {
  NodeStatus status{context_.config.name, context_.config.parent, PeerState::up, context_.config.pid};
  for (const PuQueue& pu : schedule_.pus()) {
    status.pus.push_back({pu.name, pu.has_executor, pu.deadline_jobs + pu.brief_jobs + pu.background_jobs});
  }
  return status;
}

}  // namespace canopy
