#pragma once

#include <map>
#include <optional>
#include <string>

#include "orchestrator/core/backlog.h"
#include "orchestrator/core/history.h"
#include "orchestrator/core/placer.h"
#include "orchestrator/core/store.h"

namespace canopy {

// The runs that this node owns. Each ends in exactly one report.
class Runs {
 public:
  Runs(Context& context, Peers& peers, Store& store, Intake& intake, const Search& search);

  RunId new_id() { return ++last_id_; }
  // An error means that the request was malformed, and that no reply will come.
  Result<> submit(RunRequest&& request);
  void cancel(RunId id, std::string reason);
  void cancel_all(const std::string& reason);
  // Without an id, the latest run.
  Result<Explanation> explain(std::optional<RunId> id) const;
  std::optional<RunId> run_of(const PartId& id);

  void on_answer(Answer&& answer);
  void on_done(Done&& done);
  bool awaits_output(const PartId& id, std::uint32_t slot);
  void on_output(const Chunk& whole);
  void on_lacking(const Lacking& lacking) { ledger_.deliver_again(lacking); }
  void on_gone(const PartId& id);
  void on_peer_lost(PeerId peer);
  void on_pu_freed() { backlog_.wake(false); }

  void place_background_tasks();
  void probe() { ledger_.probe(); }
  bool idle() const { return runs_.empty(); }

 private:
  std::optional<std::string> limit_passed() const;
  void begin(Run& run);
  void advance(Run& run, std::optional<Refusal> refusal);
  void task_finished(Run& run, std::uint32_t task);
  void close_if_spent(Run& run, std::uint32_t task);
  void restart(Run& run, const std::string& fault);
  void give_up(Run& run);
  void refuse(Run& run, std::string reason);
  void finish_if_complete(Run& run);
  void finish(Run& run, Outcome outcome, std::string reason);

  Context& context_;
  Peers& peers_;
  Store& store_;
  Ledger ledger_;
  Placer placer_;
  Backlog backlog_;
  History history_;
  std::map<RunId, Run> runs_;
  RunId last_id_ = 0;
  std::size_t tasks_ = 0;
  ByteCount inline_bytes_ = 0;
};

}  // namespace canopy
