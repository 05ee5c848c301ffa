#include "orchestrator/core/steward.h"

#include <algorithm>

#include "orchestrator/core/checkpoints.h"
#include "orchestrator/core/history.h"
#include "orchestrator/policies/marginal_cost.h"
#include "orchestrator/policies/random_policy.h"

namespace canopy {
namespace {

// A task that is declared to be shorter is not worth a decision.
constexpr Duration kLeastCharge = 1s;
// Of waiting tasks in one decision, and again of those that run.
constexpr std::size_t kMostPosed = 64;
constexpr Duration kAdvicePatience = 2s;
constexpr Duration kPauseAfterNo = 1s;
constexpr int kBeatsOfBacklogToWake = 5;
constexpr std::uint32_t kMostDoublings = 6;

const Station* find_station(const std::vector<Station>& stations, const std::string& name) {
  const auto found = std::ranges::find(stations, name, &Station::name);
  return found == stations.end() ? nullptr : &*found;
}

bool no_station_can_run(const Charge& charge, const std::vector<Station>& stations) {
  return std::ranges::all_of(stations, [&](const Station& station) {
    const auto quote = charge.quotes.find(station.name);
    return station.view.capacity < charge.spec().needs.cores ||
           (quote != charge.quotes.end() && quote->second.word == Quote::Word::never);
  });
}

bool anything_fits(const policies::Situation& situation) {
  const policies::Room room(situation, present_assignment(situation));
  return std::ranges::any_of(situation.tasks, [&](const policies::TaskView& task) {
    for (policies::HostIndex host = 0; task.host == policies::kNowhere && host < situation.hosts.size();
         ++host) {
      if (room.fits(task, host)) return true;
    }
    return false;
  });
}

}  // namespace

Steward::Steward(Context& context, Peers& peers, Ledger& ledger, Store& store, Backlog& backlog)
    : context_(context),
      peers_(peers),
      ledger_(ledger),
      store_(store),
      backlog_(backlog),
      last_beat_(context.now),
      next_interval_(context.now + spec().interval) {
  if (spec().name == "random") {
    policy_ = std::make_unique<policies::RandomPolicy>(context.config.incarnation);
  } else {
    policy_ = std::make_unique<policies::MarginalCost>();
  }
  backlog.set_steward(this);
}

Charge* Steward::find(const Key& key) {
  const auto found = charges_.find(key);
  return found == charges_.end() ? nullptr : &found->second;
}

Charge* Steward::charge_of(const OwnedPart* part) {
  return part != nullptr && part->task ? find({part->run->id, *part->task}) : nullptr;
}

bool Steward::takes(Run& run, std::uint32_t index, std::int64_t rank) {
  if (Charge* charge = find({run.id, index})) {
    charge->left = share_to_redo(run, index);
    charge->suspension.reset();
    return changed_ = true;
  }
  const Task& task = run.graph->tasks[index];
  const bool is_short = task.kind == "noop" || task.time_on("cpu").value_or(kForever) < kLeastCharge;
  const bool is_pinned = !task.node.empty() || !task.pu.empty() || task.stays_with_submitter ||
                         (!task.within.empty() && !peers_.is_within(task.within));
  const bool needs_other_pu = !task.needs.pu_class.empty() && task.needs.pu_class != "cpu";
  if (is_short || is_pinned || needs_other_pu || run.thrift || handed_back_.contains({run.id, index}))
    return false;
  queue_.try_emplace({run.id, rank, index}, &run);
  return changed_ = true;
}

void Steward::erase(const Key& key) {
  charges_.erase(key);
  changed_ = true;
}

void Steward::remove(const Run& run) {
  constexpr std::int64_t kFirst = std::numeric_limits<std::int64_t>::min();
  queue_.erase(queue_.lower_bound({run.id, kFirst, 0}), queue_.lower_bound({run.id + 1, kFirst, 0}));
  handed_back_.erase(handed_back_.lower_bound({run.id, 0}), handed_back_.lower_bound({run.id + 1, 0}));
  for (auto next = charges_.lower_bound({run.id, 0}); next != charges_.end() && next->first.first == run.id;)
    erase(Key((next++)->first));
}

void Steward::fill_from_queue() {
  std::size_t waiting =
      std::ranges::count_if(charges_, [](const auto& entry) { return entry.second.waits(); });
  for (; waiting < kMostPosed && !queue_.empty(); ++waiting) {
    const auto entry = queue_.extract(queue_.begin());
    const std::uint32_t task = std::get<2>(entry.key());
    if (waits_for_a_pu(*entry.mapped(), task))
      charges_.try_emplace({entry.mapped()->id, task}, Charge{entry.mapped(), task, ++context_.last_serial});
  }
}

void Steward::ask_for_quotes(Charge& charge, const std::vector<Station>& stations) {
  for (const Station& station : stations) {
    if (!station.route || !charge.quotes.try_emplace(station.name).second) continue;
    Offer inquiry = ledger_.offer_afresh(*charge.run, charge.task);
    inquiry.mode = Offer::Mode::bid;
    inquiry.directed = station.route;
    charge.input_size = 0;
    for (const OfferedInput& input : inquiry.inputs) charge.input_size += input.size;
    inquiries_[inquiry.part] = {{charge.run->id, charge.task}, station.name};
    context_.loopback.push(std::move(inquiry));
  }
}

bool Steward::take(Answer& answer) {
  if (const auto inquiry = inquiries_.extract(answer.part)) {
    Charge* charge = find(inquiry.mapped().first);
    if (charge == nullptr) return true;
    using enum Quote::Word;
    const Quote::Word word = answer.placement ? able : is_hopeless(answer.candidates) ? never : not_now;
    charge->quotes[inquiry.mapped().second] = {word, context_.now,
                                               answer.placement ? answer.placement->alone : std::nullopt,
                                               std::move(answer.candidates)};
    changed_ = true;
    return true;
  }
  const OwnedPart* part = ledger_.find(answer.part);
  Charge* charge = charge_of(part);
  if (charge == nullptr || part->state != OwnedPart::State::offered) return false;
  on_offer_answered(*charge, std::move(answer));
  return true;
}

void Steward::beat() {
  sleep_.beat();
  beats_of_backlog_ = backlog_.is_waiting() ? beats_of_backlog_ + 1 : 0;
  if (beats_of_backlog_ >= kBeatsOfBacklogToWake) sleep_.wake_all();
  const Duration passed = context_.now - std::exchange(last_beat_, context_.now);
  changed_ = !charges_.empty() || !spec().sleep.empty() || !queue_.empty();
  if (consulting_ && context_.now > consulting_->asked + kAdvicePatience) consulting_.reset();
  if (charges_.empty()) return;

  const std::vector<Station> stations = list_stations(context_, peers_, sleep_);
  for (auto& [key, charge] : charges_) {
    // Again and again, as either the message or the checkpoint may be lost.
    if (!charge.target.empty() && charge.part() != nullptr) suspend(charge);
    const Station* host = charge.runs() ? find_station(stations, charge.host) : nullptr;
    if (host == nullptr) continue;
    const Duration work = scaled(std::min(passed, context_.now - charge.started), host->view.speed);
    charge.worked += work;
    if (const auto time = charge.time_on(charge.host))
      charge.left = std::max(charge.left - to_seconds(work) / to_seconds(*time), 0.0);
  }
}

// Each move loses some work, so a task stays twice as long after each.
bool Steward::may_migrate(const Charge& charge) const {
  const KindTraits* kind = peers_.find_kind(charge.spec().kind);
  const std::uint32_t moves = std::min(charge.run->report.tasks[charge.task].migrations, kMostDoublings);
  const auto is_lost = [&](const Source& source) {
    return source.is_task() && has_lost_its_output(*charge.run, source.index);
  };
  return charge.runs() && std::ranges::none_of(charge.spec().after, is_lost) && kind != nullptr &&
         kind->resumable && ledger_.may_repeat(charge.spec()) &&
         context_.now - charge.started >= spec().interval * (1 << moves) / 2;
}

Steward::Question Steward::pose(std::vector<Station> stations, bool new_interval) {
  Question question{std::move(stations), {}, {spec().interval}, context_.now};
  policies::Situation& situation = question.situation;
  for (const Station& station : question.stations) situation.hosts.push_back(station.view);
  std::size_t placed = 0;
  // Younger tasks would take each CPU as it frees, so they wait behind one that needs several.
  bool gathering = false;
  for (auto& [key, charge] : charges_) {
    const bool waits = charge.waits();
    if (waits && std::exchange(gathering, gathering || charge.spec().needs.cores > 1)) continue;
    if (!waits && (charge.part() == nullptr || (charge.runs() && ++placed > kMostPosed))) continue;
    if (waits || may_migrate(charge)) ask_for_quotes(charge, question.stations);
    const auto is_awaited = [](const auto& entry) { return entry.second.word == Quote::Word::awaited; };
    if (waits && std::ranges::any_of(charge.quotes, is_awaited)) continue;

    policies::TaskView task = view_of(charge, question.stations, spec().interval);
    if (!waits && task.host == policies::kNowhere) continue;
    task.movable = waits || (new_interval && may_migrate(charge));
    if (charge.runs())
      situation.hosts[task.host].taken = std::max(situation.hosts[task.host].taken - task.demand, 0.0);
    situation.tasks.push_back(std::move(task));
    question.tasks.push_back(key);
  }
  return question;
}

void Steward::act() {
  if (!changed_ || consulting_) return;
  const bool new_interval = context_.now >= next_interval_;
  if (new_interval) next_interval_ = context_.now + spec().interval;
  std::vector<Station> stations = list_stations(context_, peers_, sleep_);
  fill_from_queue();
  changed_ = false;
  for (auto next = charges_.begin(); next != charges_.end();) {
    auto& [key, charge] = *next++;
    if (charge.waits() && !charge.target.empty()) {
      const Station* target = find_station(stations, std::exchange(charge.target, {}));
      if (target != nullptr && target->route) offer(charge, *target);
    } else if (charge.waits() && no_station_can_run(charge, stations)) {
      Run& run = *charge.run;
      const Key handed = *handed_back_.insert(key).first;
      erase(handed);
      backlog_.add(run, handed.second);
    } else {
      std::erase_if(charge.quotes, [&](const auto& entry) {
        return entry.second.word == Quote::Word::not_now && context_.now >= entry.second.at + kPauseAfterNo;
      });
    }
  }

  Question question = pose(std::move(stations), new_interval);
  if (!new_interval && !anything_fits(question.situation)) return;
  if (adviser_free_ && !question.tasks.empty()) {
    adviser_free_ = false;
    context_.emit(Consult{question.situation, new_interval});
    consulting_ = std::move(question);
    return;
  }
  carry_out(question, policy_->decide(question.situation), spec().name == "random" ? "random" : "default");
}

void Steward::on(Advised&& advised) {
  using enum Advised::News;
  adviser_free_ = advised.news != gone;
  changed_ = changed_ || advised.news != answer;
  const std::optional<Question> question = std::exchange(consulting_, std::nullopt);
  if (advised.news != answer || !question || advised.hosts.size() != question->tasks.size()) return;
  if (std::ranges::all_of(advised.hosts, [&](policies::HostIndex host) {
        return host == policies::kNowhere || host < question->stations.size();
      }))
    carry_out(*question, {std::move(advised.hosts)}, spec().name);
}

// Tasks and children may have come and gone since the question.
void Steward::carry_out(const Question& question, const policies::Decision& decision,
                        std::string_view policy) {
  for (const std::uint32_t index : order_of_moves(question.situation, decision.hosts)) {
    Charge* charge = find(question.tasks[index]);
    const Station& station = question.stations[decision.hosts[index]];
    if (charge == nullptr || question.situation.tasks[index].affinity_for(decision.hosts[index]) == 0)
      continue;
    if (!station.route) {
      sleep_.wake(station.name);
    } else if (charge->waits()) {
      offer(*charge, station);
    } else if (may_migrate(*charge) && station.name != charge->host) {
      context_.emit(
          Log{false, fmt::format("the policy '{}' moves task '{}' of run {} from '{}' to '{}'", policy,
                                 charge->spec().id, charge->run->id, charge->host, station.name)});
      charge->target = station.name;
      suspend(*charge);
    }
  }
  if (backlog_.is_waiting() || !inquiries_.empty()) return;
  for (const policies::HostIndex host : decision.to_sleep) sleep_.put_to_sleep(question.stations[host].name);
}

void Steward::offer(Charge& charge, const Station& station) {
  Offer offer = ledger_.offer_task(*charge.run, charge.task);
  offer.directed = station.route;
  if (!ledger_.may_repeat(charge.spec())) offer.mode = Offer::Mode::hold;
  charge.host = station.name;
  charge.target.clear();
  ledger_.open(*charge.run, charge.task, offer);
  context_.loopback.push(std::move(offer));
}

void Steward::on_offer_answered(Charge& charge, Answer&& answer) {
  Run& run = *charge.run;
  if (!answer.placement) {
    run.may_have_run = run.may_have_run || answer.uncertain;
    charge.quotes[charge.host] = {Quote::Word::not_now, context_.now};
    ledger_.close(*charge.part());
    changed_ = true;
    return;
  }
  for (auto& [station, quote] : charge.quotes) {
    if (station != charge.host) record(run, quote.candidates);
    quote.candidates.clear();
  }
  record(run, answer.candidates);
  if (TaskReport& report = run.report.tasks[charge.task]; charge.suspended) {
    charge.suspended = false;
    report.migrations += report.node != answer.placement->node ? 1 : 0;
  } else if (run.graph->tasks.size() == 1) {
    run.report.predicted = answer.placement->typical;
  }
  charge.started = context_.now;
  count_taken(charge, 1);
  OwnedPart& part = *charge.part();
  ledger_.place(part, *std::move(answer.placement));
  ledger_.start(part, part.is_remote());
}

// A link keeps its order, so this is what the child's next heartbeat will say.
void Steward::count_taken(const Charge& charge, int sign) {
  for (const auto& [id, peer] : peers_.all()) {
    if (id == kParent || peer.name != charge.host || !peer.supply) continue;
    const std::int64_t taken = peer.supply->taken + sign * std::int64_t{charge.spec().needs.cores};
    peers_.find(id)->supply->taken = std::clamp<std::int64_t>(taken, 0, peer.supply->pus);
  }
}

void Steward::suspend(const Charge& charge) {
  const OwnedPart& part = *charge.part();
  peers_.send_along(part.placement.route, Suspend{{context_.config.incarnation, part.serial}});
}

// A suspended task goes on to be treated as one that was recalled, which brings it back to takes().
bool Steward::take(OwnedPart& part, Done& done) {
  Charge* charge = charge_of(&part);
  if (charge == nullptr) return false;
  if (!charge->suspension) count_taken(*charge, -1);
  changed_ = true;
  if (done.outcome == Outcome::ok) {
    erase({part.run->id, *part.task});
  } else if (done.suspended && !done.value) {
    charge->suspension = std::move(done);
    return true;
  } else if (done.suspended) {
    if (!done.value->empty())
      keep_checkpoint(store_, *part.run, *part.task, {*std::move(done.value), charge->left});
    charge->suspended = true;
    // A migration is no attempt.
    if (!done.starts.empty() && done.starts[0] > 0) --done.starts[0];
  }
  return false;
}

bool Steward::awaits_checkpoint(const PartId& id) {
  const Charge* charge = charge_of(ledger_.find(id));
  return charge != nullptr && charge->suspension;
}

void Steward::on_checkpoint(const Chunk& whole) {
  Done done = *charge_of(ledger_.find(whole.part))->suspension;
  done.value = whole.piece;
  context_.loopback.push(std::move(done));
}

}  // namespace canopy
