#pragma once

#include <map>
#include <unordered_map>

#include "orchestrator/core/census.h"
#include "orchestrator/core/runs.h"
#include "orchestrator/core/streams.h"

namespace canopy {

// Serves clients' requests, and passes frame reports to whoever watches.
class Clients {
 public:
  Clients(Context& context, Peers& peers, Runs& runs, Streams& streams, Census& census)
      : context_(context), peers_(peers), runs_(runs), streams_(streams), census_(census) {}

  void on_request(PeerId id, Message&& request);
  // Cancels the client's runs.
  void on_closed(PeerId id);
  // The outputs of a `confined` stream go to this node's own clients only.
  void publish(FrameReport&& frame, bool confined);
  void send_signs_of_life();

 private:
  struct Client {
    std::unordered_map<std::uint64_t, RunId> runs;  // by tag
    bool watching = false;
  };

  template <class Start>
  void start_run(PeerId id, std::uint64_t tag, Start&& start);
  void welcome(PeerId id);
  void update_watching();

  Context& context_;
  Peers& peers_;
  Runs& runs_;
  Streams& streams_;
  Census& census_;
  std::map<PeerId, Client> clients_;
};

}  // namespace canopy
