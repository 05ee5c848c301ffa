#include "traverser/traverser.h"

#include <numeric>
#include <random>

#include "hwgraph/hwgraph.h"
#include "predictors/slowdown.h"
#include "tests/support/counted_allocations.h"
#include "tests/support/support.h"
#include "tests/traverser/plain_solver.h"

using canopy::test::allocations;

// The linker sends calls of realloc() here.
void* real_realloc(void* memory, std::size_t size) asm("__real_realloc");
void* counted_realloc(void* memory, std::size_t size) asm("__wrap_realloc");
void* counted_realloc(void* memory, std::size_t size) {
  ++allocations;
  return real_realloc(memory, size);
}

namespace canopy {
namespace {

using namespace std::chrono_literals;

double milliseconds(Duration time) { return to_seconds(time) * 1e3; }

class ByHand : public testing::Test {
 protected:
  PuId cpu() { return traverser_.add_pu(1); }

  ActivityId task(const std::vector<PuId>& pus, Duration work, const std::vector<Demand>& demands = {},
                  TaskActivity rest = {}) {
    rest.pus = pus;
    rest.work = work;
    rest.demands = demands;
    return last_ = traverser_.add_task(rest);
  }

  ActivityId transfer(Duration latency, ByteCount size, const std::vector<ResourceId>& links) {
    return last_ = traverser_.add_transfer({latency, size, links});
  }

  // Each activity's start and end in milliseconds.
  std::string timeline() {
    traverser_.run();
    std::string text;
    for (ActivityId id = 0; id <= last_; ++id) {
      if (id > 0) text += ' ';
      text += traverser_.end(id) == kForever
                  ? "never"
                  : fmt::format("{:.9g}-{:.9g}", milliseconds(traverser_.start(id)),
                                milliseconds(traverser_.end(id)));
    }
    return text;
  }

  Traverser traverser_;
  ActivityId last_ = 0;
};

TEST_F(ByHand, SlotsGoByPriorityThenReadyTimeThenOrder) {
  const PuId pu = cpu();
  task({pu}, 10ms, {}, {.priority = 9, .started = true});
  task({pu}, 1ms, {}, {.release = 3ms, .priority = 1});
  task({pu}, 1ms, {}, {.release = 2ms, .priority = 1});
  task({pu}, 1ms, {}, {.release = 2ms, .priority = 1});
  task({pu}, 1ms, {}, {.release = 9ms, .priority = 0});
  EXPECT_EQ(timeline(), "0-10 13-14 11-12 12-13 10-11");
}

TEST_F(ByHand, TasksThatRunAtOnceShareThePu) {
  const PuId pu = traverser_.add_pu(2);
  for (const Duration work : {10ms, 20ms, 4ms}) task({pu}, work);
  EXPECT_EQ(timeline(), "0-20 0-34 20-28");
}

TEST_F(ByHand, StartedTasksMayOutnumberTheSlots) {
  const PuId pu = cpu();
  task({pu}, 2ms, {}, {.started = true});
  task({pu}, 3ms, {}, {.started = true});
  task({pu}, 1ms);
  EXPECT_EQ(timeline(), "0-4 0-5 5-6");
}

TEST_F(ByHand, AWaitingGangBlocksThoseBehindIt) {
  const PuId first = cpu();
  const PuId second = cpu();
  task({first}, 5ms);
  task({first, second}, 2ms);
  task({second}, 1ms);
  EXPECT_EQ(timeline(), "0-5 5-7 7-8");
}

TEST_F(ByHand, AFullMemorySlowsAllItsUsersAlike) {
  const ResourceId memory = traverser_.add_resource(10);
  task({cpu()}, 10ms, {{memory, 12}});
  task({cpu()}, 30ms, {{memory, 8}});
  task({cpu()}, 7ms);
  EXPECT_EQ(timeline(), "0-20 0-40 0-7");
}

TEST_F(ByHand, ATaskAloneIsSlowedByItsOwnDemandAndNeverSpedUp) {
  task({cpu()}, 10ms, {{traverser_.add_resource(10), 25}});
  task({cpu()}, 10ms, {{traverser_.add_resource(10), 1}});
  EXPECT_EQ(timeline(), "0-25 0-10");
}

// Four tasks on a GPU stop at 1/4 and use 4 of the memory's 10, which leaves 6/12 for the fifth.
TEST_F(ByHand, WhatStoppedUsersLeaveGoesToTheRest) {
  const ResourceId memory = traverser_.add_resource(10);
  const PuId gpu = traverser_.add_pu(kUnlimitedSlots);
  for (int i = 0; i < 4; ++i) task({gpu}, 10ms, {{memory, 4}});
  task({cpu()}, 10ms, {{memory, 12}});
  EXPECT_EQ(timeline(), "0-40 0-40 0-40 0-40 0-20");
}

TEST_F(ByHand, TransfersWaitOutLatencyThenShareLinks) {
  const ResourceId narrow = traverser_.add_resource(1e6);
  const ResourceId wide = traverser_.add_resource(4e6);
  transfer(2ms, 10'000, {narrow, wide});
  transfer(0ms, 14'000, {wide});  // 8 kB alone in 2 ms, then 6 kB at 3 MB/s
  transfer(3ms, 0, {narrow});
  transfer(1ms, 1'000'000, {});
  EXPECT_EQ(timeline(), "0-12 0-4 0-3 0-1");
}

TEST_F(ByHand, ALinkCountsEachTimeItIsCrossedAndAPuOnce) {
  const ResourceId link = traverser_.add_resource(1e6);
  const ResourceId boundless = traverser_.add_resource(std::numeric_limits<double>::infinity());
  const PuId pu = cpu();
  transfer(0ms, 1000, {link, boundless, link});
  transfer(1ms, 1000, {boundless});
  task({pu, pu}, 3ms);
  EXPECT_EQ(timeline(), "0-2 0-1 0-3");
}

// All have one speed, so task i ends after the one before by the sum of the demands from i on.
TEST_F(ByHand, EachEndSpeedsUpManyUnequalUsers) {
  constexpr int kCount = 100;
  const ResourceId memory = traverser_.add_resource(1);
  for (int i = 1; i <= kCount; ++i) task({cpu()}, i * 1ms, {{memory, static_cast<double>(i)}});
  traverser_.run();
  Duration expected{};
  for (int i = 1; i <= kCount; ++i) {
    expected += (i + kCount) * (kCount - i + 1) / 2 * 1ms;
    ASSERT_EQ(traverser_.end(i - 1), expected) << "task " << i;
  }
}

TEST_F(ByHand, StepsOfNoLengthDoNotCostATaskItsTurn) {
  const PuId contested = cpu();
  const PuId pair = traverser_.add_pu(2);
  const ActivityId child = task({contested}, 5ms);
  task({contested}, 1ms);
  task({pair}, 3ms);
  const ActivityId parent = task({pair}, 0ms);
  const ActivityId edge = transfer(0ms, 0, {});
  traverser_.add_dependency(parent, edge);
  traverser_.add_dependency(edge, child);
  EXPECT_EQ(timeline(), "0-5 5-6 0-3 0-0 0-0");
}

TEST_F(ByHand, WhatCannotEndLeavesNoTrace) {
  const PuId pu = cpu();
  const ResourceId memory = traverser_.add_resource(1);
  const ActivityId first = task({pu}, 1ms);
  const ActivityId second = task({pu}, 1ms);
  traverser_.add_dependency(first, second);
  traverser_.add_dependency(second, first);
  task({pu}, 1ms);
  task({pu}, kForever, {{memory, 1}});
  task({pu}, 1ms);
  task({cpu()}, 1ms, {{traverser_.add_resource(0), 1}});
  EXPECT_EQ(timeline(), "never never 0-1 never never never");

  traverser_.clear();
  EXPECT_EQ(task({pu}, 2ms, {{memory, 1}}), 0);
  EXPECT_EQ(timeline(), "0-2");
  task({pu}, 1ms, {}, {.priority = -1});
  EXPECT_EQ(timeline(), "1-3 0-1");
}

// Slows each user by what the others demand, long before the resource is full.
class Interference : public SlowdownModel {
 public:
  void relative_speeds(double capacity, std::span<const Usage> users,
                       std::span<double> speeds) const override {
    double total = 0;
    for (const Usage& user : users) total += user.demand;
    for (std::size_t i = 0; i < users.size(); ++i) speeds[i] = 1 / (1 + (total - users[i].demand) / capacity);
  }
};

TEST_F(ByHand, AModelReplacesTheLawOfItsResource) {
  const ResourceId cache = traverser_.add_resource(10, std::make_shared<Interference>());
  task({cpu()}, 10ms, {{cache, 30}});  // at 1/2, then alone at full speed although past the capacity
  task({cpu()}, 2ms, {{cache, 10}});   // at 1/4
  EXPECT_EQ(timeline(), "0-14 0-8");
}

// The model holds two equal tasks at 1/4, so they use 5 of the memory's 10, which leaves 5/10 for the third.
TEST_F(ByHand, OtherResourcesKeepTheDefaultLaw) {
  const ResourceId cache = traverser_.add_resource(10, std::make_shared<Interference>());
  const ResourceId memory = traverser_.add_resource(10);
  for (int i = 0; i < 2; ++i) task({cpu()}, 10ms, {{cache, 30}, {memory, 10}});
  task({cpu()}, 30ms, {{memory, 10}});
  EXPECT_EQ(timeline(), "0-40 0-40 0-50");
}

constexpr std::size_t kMemories = 4;
constexpr std::size_t kLinks = 6;

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {
    for (std::size_t i = 0; i < kMemories; ++i) problem_.capacities.push_back(amount(8) + 4);
    for (std::size_t i = 0; i < kLinks; ++i) problem_.capacities.push_back(1000 * amount(4));
    problem_.slots.resize(2 + below(10));
    for (auto& slots : problem_.slots) slots = std::array{1U, 1U, 1U, 2U, 3U, kUnlimitedSlots}[below(6)];
  }

  // Parents may come later in the order of adding. Round figures make for many ties.
  const plain::Problem& next() {
    round_ = below(2) == 0;
    std::vector<std::size_t> order(1 + below(60));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    problem_.jobs.assign(order.size(), {});
    const std::size_t most_parents = below(4);
    for (std::size_t i = 0; i < order.size(); ++i) {
      plain::Job& job = problem_.jobs[order[i]] = below(3) == 0 ? transfer() : task();
      for (std::size_t k = i == 0 ? 0 : below(most_parents + 1); k > 0; --k)
        job.parents.push_back(order[below(i)]);
      job.started = !job.is_transfer && job.parents.empty() && below(8) == 0;
    }
    return problem_;
  }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }
  double amount(std::size_t most) {
    return round_ ? static_cast<double>(1 + below(most)) : static_cast<double>(1 + below(most * 1000)) / 1000;
  }

  plain::Job task() {
    plain::Job job{.work = below(4) == 0 ? 0 : amount(6), .delay = below(5) == 0 ? amount(10) : 0};
    job.priority = below(3) == 0 ? static_cast<int>(below(3)) - 1 : 0;
    job.pus.resize(problem_.slots.size());
    std::iota(job.pus.begin(), job.pus.end(), 0);
    std::ranges::shuffle(job.pus, random_);
    job.pus.resize(below(8) == 0 ? std::min(job.pus.size(), 2 + below(2)) : 1);
    job.demands.resize(kMemories);
    for (std::size_t k = below(4); k > 0; --k) job.demands[below(kMemories)] = amount(10);
    return job;
  }

  plain::Job transfer() {
    plain::Job job{.is_transfer = true, .work = below(4) == 0 ? 0 : std::round(1000 * amount(8))};
    job.delay = below(2) == 0 ? amount(3) : 0;
    job.demands.resize(kMemories + kLinks);
    for (std::size_t k = 1 + below(3); k > 0; --k) job.demands[kMemories + below(kLinks)] = 1;
    return job;
  }

  std::mt19937 random_;
  bool round_ = true;
  plain::Problem problem_;
};

// Gives a Traverser the problems of one Generator.
class Loader {
 public:
  explicit Loader(const plain::Problem& problem) {
    for (std::size_t i = 0; i < problem.capacities.size(); ++i) {
      resources_.push_back(traverser_.add_resource(problem.capacities[i] * (i < kMemories ? 1 : 1000)));
    }
    for (const std::uint32_t slots : problem.slots) traverser_.add_pu(slots);
  }

  const Traverser& run(const plain::Problem& problem) {
    traverser_.clear();
    for (const plain::Job& job : problem.jobs) add(job);
    for (ActivityId id = 0; id < problem.jobs.size(); ++id) {
      for (const std::size_t parent : problem.jobs[id].parents) traverser_.add_dependency(parent, id);
    }
    traverser_.run();
    return traverser_;
  }

 private:
  void add(const plain::Job& job) {
    demands_.clear();
    links_.clear();
    for (std::size_t i = 0; i < job.demands.size(); ++i) {
      demands_.push_back({resources_[i], job.demands[i]});
      if (job.demands[i] > 0) links_.push_back(resources_[i]);
    }
    const Duration delay = from_seconds(job.delay / 1e3);
    if (job.is_transfer) {
      traverser_.add_transfer({delay, static_cast<ByteCount>(job.work), links_});
    } else {
      traverser_.add_task(
          {job.pus, from_seconds(job.work / 1e3), demands_, delay, job.priority, job.started});
    }
  }

  Traverser traverser_;
  std::vector<ResourceId> resources_;
  std::vector<Demand> demands_;
  std::vector<ResourceId> links_;
};

TEST(Traverser, EqualsThePlainSolverOnRandomGraphs) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Generator generator(seed);
    Loader loader(generator.next());
    for (int round = 0; round < 5; ++round) {
      SCOPED_TRACE(fmt::format("seed {}, round {}", seed, round));
      const plain::Problem& problem = generator.next();
      const std::vector<plain::Times> expected = plain::solve(problem);
      const Traverser& traverser = loader.run(problem);
      for (ActivityId id = 0; id < expected.size(); ++id) {
        ASSERT_NEAR(milliseconds(traverser.start(id)), expected[id].start, 1e-6) << "activity " << id;
        ASSERT_NEAR(milliseconds(traverser.end(id)), expected[id].end, 1e-6) << "activity " << id;
      }
    }
  }
}

TEST(Traverser, AllocatesNothingOnceWarm) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    Generator generator(seed);
    const plain::Problem& problem = generator.next();
    Loader loader(problem);
    const std::size_t cold = allocations;
    loader.run(problem);
    const std::size_t warm = allocations;
    loader.run(problem);
    ASSERT_EQ(allocations, warm);
    ASSERT_GT(warm, cold);
  }
}

// With n tasks left that each have 1 us more to do than the last, the next ends n us later.
TEST(Traverser, StaysExactWithManyUsersOfOneResource) {
  constexpr std::int64_t kCount = 100'000;
  Traverser traverser;
  const PuId pu = traverser.add_pu(kUnlimitedSlots);
  for (std::int64_t i = 1; i <= kCount; ++i) traverser.add_task({{&pu, 1}, i * 1us});
  traverser.run();
  EXPECT_EQ(traverser.end(0), kCount * 1us);
  EXPECT_NEAR(to_seconds(traverser.end(kCount - 1)), to_seconds(kCount * (kCount + 1) / 2 * 1us), 1e-7);
}

}  // namespace
}  // namespace canopy
