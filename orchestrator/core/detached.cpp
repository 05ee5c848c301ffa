#include "orchestrator/core/detached.h"

#include <algorithm>

namespace canopy {
namespace {

// What a task adds to a stored report, roughly.
constexpr ByteCount kBytesATask = 100;
constexpr std::size_t kMostReaders = 100'000;
// A run may itself be what ends its node, as by using up the memory. The pause lets someone cancel it.
constexpr int kRestartsBeforeAPause = 3;
constexpr Duration kPause = std::chrono::seconds(30);

int restarts_without_progress(const RunLog& log) {
  int restarts = 0;
  for (const RunEvent& event : log.events) {
    if (event.kind == RunEvent::Kind::finished) restarts = 0;
    if (event.kind == RunEvent::Kind::resumed) ++restarts;
  }
  return restarts;
}

// A report is stored and sent as one message, so it has the wire's limits. Sizes are counted generously.
void fit_into_a_message(RunReport& report) {
  constexpr ByteCount kLargestReport = 2ULL << 30;
  constexpr ByteCount kLargestWithoutData = 512ULL << 20;
  constexpr ByteCount kOverhead = 128;
  ByteCount small = report.reason.size() + (1 + report.timings.size()) * kOverhead;
  ByteCount large = 0;
  for (const TaskReport& task : report.tasks)
    small += task.id.size() + task.node.size() + task.pu.size() + kOverhead;
  for (const auto& [name, value] : report.outputs) {
    small += name.size() + value.layout().shape.size() * sizeof(std::int64_t) + kOverhead;
    (value.size() > kLargestInlineValue ? large : small) += value.size();
  }
  if (small <= kLargestWithoutData && small + large <= kLargestReport) return;
  report.outcome = Outcome::failed;
  report.reason =
      small > kLargestWithoutData
          ? "its report, with its small outputs, is larger than the limit of 512MiB"
          : fmt::format("its outputs of {} are larger than the limit of 2GiB", format_size(small + large));
  report.outputs.clear();
  if (small <= kLargestWithoutData) return;
  report.tasks.clear();
  report.timings.clear();
}

JournalEntry summary_entry(const DetachedRun& summary, Instant release) {
  return {summary.run, JournalEntry::Kind::summary, 0, release, ListReply{0, {summary}}};
}

}  // namespace

Detached::Detached(Context& context, Journal& journal, Runs& runs,
                   std::function<void(const RunReport&)> ended)
    : context_(context), journal_(journal), runs_(runs), ended_(std::move(ended)) {
  std::optional<std::vector<JournalEntry>>& entries = context.config.journal;
  if (!entries || entries->empty()) return;
  if (const auto* highest = std::get_if<Accepted>(&entries->front().content)) runs.number_after(highest->run);
  restoration_.set(context.timers, context.now, [this, &entries] { restore(std::exchange(*entries, {})); });
}

void Detached::restore(std::vector<JournalEntry>&& entries) {
  std::vector<JournalEntry*> requests;
  std::vector<Kept> ended;
  for (JournalEntry& entry : entries) {
    const auto live = live_.find(entry.run);
    if (auto* list = std::get_if<ListReply>(&entry.content); list != nullptr && list->runs.size() == 1) {
      DetachedRun& summary = list->runs[0];
      if (summary.outcome) ended.push_back({std::move(summary), entry.time});
    } else if (std::holds_alternative<Submit>(entry.content)) {
      live_[entry.run].detachment = std::make_shared<Detachment>(Detachment{.resumed = true});
      requests.push_back(&entry);
    } else if (auto* milestone = std::get_if<Milestone>(&entry.content); milestone && live != live_.end()) {
      live->second.detachment->milestones.emplace_back(entry.index, std::move(*milestone));
    } else if (auto* log = std::get_if<LogReply>(&entry.content); log && live != live_.end()) {
      live->second.detachment->log.restore(std::move(log->log));
    }
  }
  std::ranges::stable_sort(ended, {}, [](const Kept& kept) { return kept.release + kept.summary.age; });
  for (Kept& kept : ended) keep(std::move(kept));
  for (JournalEntry* entry : requests)
    resume(entry->run, std::get<Submit>(std::move(entry->content)), entry->time);
  // At once, so that this restart counts even if the node does not last.
  save_logs();
}

void Detached::resume(RunId id, Submit&& submit, Instant release) {
  const std::string& name = context_.config.name;
  const bool has_deadline = submit.graph->deadline.has_value();
  if (const Result<> entered = enter(id, std::move(submit), release); !entered)
    return on_ended({id, Outcome::failed, entered.error().what()});
  if (has_deadline && release > context_.now) {
    runs_.end(id, Outcome::late, name + " restarted with its clock set back, so the time left is unknown");
    return;
  }
  Live& live = live_.at(id);
  const int restarts = restarts_without_progress(live.detachment->log.read(id));
  if (has_deadline || restarts < kRestartsBeforeAPause) return runs_.proceed(id);

  const std::string why = fmt::format("it has resumed {} times and finished no task, so it first waits {}",
                                      restarts, format_duration(kPause));
  context_.emit(Log{true, fmt::format("run {}: {}", id, why)});
  tell(*live.detachment->run, context_.now, RunEvent::Kind::warning, std::nullopt, why);
  live.pause.set(context_.timers, context_.now + kPause, [this, id] {
    if (live_.at(id).detachment->run == nullptr) return;  // the node is stopping
    runs_.proceed(id);
    save_logs();
  });
}

Result<> Detached::enter(RunId id, Submit&& submit, Instant release) {
  Live& live = live_.at(id);
  live.release = std::clamp(release, context_.now - kForever, context_.now);
  live.tasks = static_cast<std::uint32_t>(submit.graph->tasks.size());
  RunRequest request{id, std::move(submit.graph), std::move(submit.inputs), live.release};
  request.reply = [this](RunReport&& report) { on_ended(std::move(report)); };
  request.timed = submit.timed;
  request.detachment = live.detachment;
  return runs_.submit(std::move(request));
}

std::optional<std::string> Detached::objection() const {
  const std::string& name = context_.config.name;
  if (!context_.config.journal) return name + " keeps no journal";
  if (const std::size_t most = context_.config.limits.detached_runs; live_.size() >= most)
    return fmt::format("{} holds as many detached runs ({}) as it can", name, most);
  if (unwritten_ > 0) return name + " has yet to find room on its disk for a run that has ended";
  return std::nullopt;
}

void Detached::submit(Submit&& submit, const Respond& respond) {
  if (auto reason = objection()) return respond(Report{0, {0, Outcome::refused, *std::move(reason)}});
  const RunId id = runs_.new_id();
  live_[id].detachment = std::make_shared<Detachment>();
  live_[id].respond = respond;
  if (const Result<> entered = enter(id, Submit(submit), submit.release); !entered) {
    live_.erase(id);
    return respond(RequestError{0, entered.error().what()});
  }
  const auto live = live_.find(id);
  if (live == live_.end()) return;  // past a limit of the node

  JournalRequest write{.run = id, .is_new_run = true};
  write.puts.push_back({0, JournalEntry::Kind::summary, 0, context_.now, Accepted{0, id}});
  write.puts.push_back({id, JournalEntry::Kind::request, 0, live->second.release, std::move(submit)});
  journal_.request(std::move(write), [this, id](JournalReply&& reply) {
    if (reply.error) {
      runs_.end(id, Outcome::refused,
                fmt::format("{} cannot journal the run: {}", context_.config.name, *reply.error));
      return;
    }
    Live& accepted = live_.at(id);
    tell(*accepted.detachment->run, context_.now, RunEvent::Kind::accepted);
    std::exchange(accepted.respond, nullptr)(Accepted{0, id});
    runs_.proceed(id);
  });
}

void Detached::on_ended(RunReport&& report) {
  const RunId id = report.run;
  Live& live = live_.at(id);
  if (live.respond) {
    live.respond(Report{0, std::move(report)});
    live_.erase(id);
    return;
  }
  live.pause.cancel();
  fit_into_a_message(report);
  Chronicle& log = live.detachment->log;
  log.add(ending(report.latency, report.outcome, report.reason));
  live.detachment->log_changed = false;
  // Its age is that at its end, by which a restarted node puts it in order.
  DetachedRun summary{
      id, report.outcome, report.reason, live.tasks, live.detachment->finished, context_.now - live.release};
  JournalRequest write{id, JournalRequest::Erase::progress};
  write.puts.push_back({id, JournalEntry::Kind::report, 0, context_.now, Report{0, std::move(report)}});
  write.puts.push_back({id, JournalEntry::Kind::log, 0, context_.now, LogReply{0, log.read(id)}});
  summary.bytes = size_of(write.puts[0]) + live.tasks * kBytesATask;
  write.puts.push_back(summary_entry(summary, live.release));

  // Were the outcome told first, a crash could bring the run back to have another.
  journal_.request(JournalRequest(write), [this, id, summary, write](JournalReply&& reply) mutable {
    Kept kept{std::move(summary), live_.extract(id).mapped().release};
    ended_(std::get<Report>(write.puts[0].content).report);
    if (reply.error) {
      context_.emit(
          Log{true, fmt::format("run {} has ended, which cannot be journalled yet: {}", id, *reply.error)});
      kept.unwritten = std::move(write);
      ++unwritten_;
      journal_.later([this, id] { write_again(id); });
    }
    keep(std::move(kept));
  });
}

void Detached::write_again(RunId id) {
  journal_.request(JournalRequest(*kept_.at(id).unwritten), [this, id](JournalReply&& reply) {
    if (reply.error) return journal_.later([this, id] { write_again(id); });
    kept_.at(id).unwritten.reset();
    --unwritten_;
  });
}

void Detached::keep(Kept&& kept) {
  kept_bytes_ += kept.summary.bytes;
  by_end_.push_back(kept.summary.run);
  kept_.emplace(by_end_.back(), std::move(kept));
  const Limits& limits = context_.config.limits;
  while (by_end_.size() > 1 && (by_end_.size() > limits.kept_runs || kept_bytes_ > limits.kept_bytes)) {
    const auto oldest = kept_.find(by_end_.front());
    if (oldest->second.unwritten) break;
    journal_.request({oldest->first, JournalRequest::Erase::everything});
    kept_bytes_ -= oldest->second.summary.bytes;
    kept_.erase(oldest);
    by_end_.pop_front();
  }
}

bool Detached::lasts(RunId id) const {
  const auto live = live_.find(id);
  return live != live_.end() && !live->second.respond;
}

void Detached::read(RunId id, JournalEntry::Kind kind, Respond&& respond) {
  if (const auto& unwritten = kept_.at(id).unwritten)
    return respond(Message(std::ranges::find(unwritten->puts, kind, &JournalEntry::kind)->content));
  if (reader_count_ >= kMostReaders)
    return respond(RequestError{0, "too many clients wait for the journal already"});
  std::vector<Respond>& readers = readers_[{id, kind}];
  readers.push_back(std::move(respond));
  ++reader_count_;
  if (readers.size() > 1) return;
  journal_.request({.run = id, .read = kind}, [this, id, kind](JournalReply&& reply) {
    if (!reply.content) {
      reply.content = RequestError{0, fmt::format("{} cannot read run {}: {}", context_.config.name, id,
                                                  reply.error.value_or("it is not in the journal"))};
    }
    const auto waiting = readers_.extract({id, kind});
    reader_count_ -= waiting.mapped().size();
    for (const Respond& reader : waiting.mapped()) reader(Message(*reply.content));
  });
}

void Detached::read_report(RunId id, Respond respond) {
  read(id, JournalEntry::Kind::report, std::move(respond));
}

void Detached::read_log(RunId id, Respond respond) {
  if (is_kept(id)) return read(id, JournalEntry::Kind::log, std::move(respond));
  respond(LogReply{0, live_.at(id).detachment->log.read(id)});
}

std::vector<DetachedRun> Detached::list() const {
  std::vector<DetachedRun> runs;
  for (const auto& [id, kept] : kept_) runs.emplace_back(kept.summary).age = context_.now - kept.release;
  for (const auto& [id, live] : live_) {
    if (live.respond) continue;
    const Run* run = live.detachment->run;
    runs.push_back({id, std::nullopt, "", live.tasks,
                    run != nullptr ? run->finished_tasks() : live.detachment->finished,
                    context_.now - live.release});
  }
  std::ranges::sort(runs, {}, &DetachedRun::run);
  return runs;
}

void Detached::save_logs() {
  for (const auto& [id, live] : live_) {
    if (journal_.congested()) return;
    if (!std::exchange(live.detachment->log_changed, false)) continue;
    JournalRequest write{id};
    write.puts.push_back(
        {id, JournalEntry::Kind::live_log, 0, context_.now, LogReply{0, live.detachment->log.read(id)}});
    journal_.request(std::move(write));
  }
}

}  // namespace canopy
