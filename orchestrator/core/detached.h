#pragma once

#include <deque>
#include <functional>
#include <map>

#include "orchestrator/core/runs.h"

namespace canopy {

// The runs that outlive their clients and this node's restarts: their way into the journal, back out of it,
// and what is kept of them once they have ended.
class Detached {
 public:
  // Is called once, with a reply whose tag is yet to be filled in.
  using Respond = std::function<void(Message&&)>;

  // `ended` hears of each outcome once it is stored.
  Detached(Context& context, Journal& journal, Runs& runs, std::function<void(const RunReport&)> ended);

  // Responds with Accepted, the Report of a refusal, or a RequestError.
  void submit(Submit&& submit, const Respond& respond);
  bool lasts(RunId id) const;
  bool is_kept(RunId id) const { return kept_.contains(id); }
  // Of a run that is kept.
  void read_report(RunId id, Respond respond);
  // Of one that lasts or is kept.
  void read_log(RunId id, Respond respond);
  std::vector<DetachedRun> list() const;

  // Writes the logs that have changed.
  void save_logs();

 private:
  struct Live {
    std::shared_ptr<Detachment> detachment;
    Instant release;
    std::uint32_t tasks = 0;
    Respond respond;  // until it is accepted
    Timer pause;      // before it resumes
  };
  struct Kept {
    DetachedRun summary;
    Instant release;
    std::optional<JournalRequest> unwritten;  // its end, while the disk has no room for it
  };

  void restore(std::vector<JournalEntry>&& entries);
  void resume(RunId id, Submit&& submit, Instant release);
  Result<> enter(RunId id, Submit&& submit, Instant release);
  std::optional<std::string> objection() const;
  void on_ended(RunReport&& report);
  void write_again(RunId id);
  void keep(Kept&& kept);
  void read(RunId id, JournalEntry::Kind kind, Respond&& respond);

  Context& context_;
  Journal& journal_;
  Runs& runs_;
  std::function<void(const RunReport&)> ended_;
  std::map<RunId, Live> live_;
  std::map<RunId, Kept> kept_;
  std::deque<RunId> by_end_;
  // Those who wait for one read, so that a large result is in memory once.
  std::map<std::pair<RunId, JournalEntry::Kind>, std::vector<Respond>> readers_;
  std::size_t reader_count_ = 0;
  ByteCount kept_bytes_ = 0;
  std::size_t unwritten_ = 0;
  Timer restoration_;
};

}  // namespace canopy
