// What admission learns, and whom it serves first, when times are noisy and there is too much work.
#include <algorithm>
#include <random>

#include "tests/orchestrator/core/cluster.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

double ms(Duration time) { return to_seconds(time) * 1e3; }

std::string learned(const std::string& deadline, const std::string& more = "") {
  return fmt::format("{{deadline: {}, tasks: [{{id: t, kind: learned}}], {}}}", deadline, more);
}

struct Tally {
  int on_time = 0;
  int late = 0;
  int refused = 0;
  std::vector<double> errors;  // of the predictions, as shares

  void add(const RunReport& report) {
    ++(report.outcome == Outcome::ok ? on_time : report.outcome == Outcome::late ? late : refused);
    if (report.outcome == Outcome::ok && report.predicted)
      errors.push_back(ms(*report.predicted) / ms(report.latency) - 1);
  }
  double share_on_time() const { return static_cast<double>(on_time) / (on_time + late); }
  double median_error() {
    std::ranges::sort(errors);
    return errors.at(errors.size() / 2);
  }
};

Tally offer(Cluster& cluster, const std::string& graph, int runs, Duration period) {
  std::vector<std::uint64_t> tags;
  for (int run = 0; run < runs; ++run) {
    tags.push_back(cluster.submit("cam", graph));
    cluster.advance(period);
  }
  Tally tally;
  for (const std::uint64_t tag : tags) tally.add(cluster.wait(tag));
  return tally;
}

// Times about 10ms, with a standard deviation of about 30%.
void make_noisy(Cluster& cluster) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a test must repeat
  cluster.duration_of = [random = std::mt19937(1), spread = std::lognormal_distribution(0.0, 0.3)](
                            const std::string&, const Task&) mutable {
    return from_seconds(0.01 * spread(random));
  };
}

TEST(Confidence, HoldsUnderOverloadWithNoisyTimes) {
  Cluster cluster(alone(kOneCpu));
  make_noisy(cluster);
  const Tally tally = offer(cluster, learned("100ms"), 3000, 6ms);
  EXPECT_GE(tally.share_on_time(), 0.99);
  EXPECT_GT(tally.on_time, 0.95 * 18'000 / 10.46);
}

TEST(Confidence, DecidesHowTightADeadlineIsAdmitted) {
  // One run in twelve takes more than 15ms.
  const auto tally_at = [](const std::string& confidence) {
    Cluster cluster(alone(kOneCpu));
    make_noisy(cluster);
    offer(cluster, learned("1s"), 40, 30ms);
    return offer(cluster, learned("15ms", "confidence: " + confidence), 300, 30ms);
  };
  const Tally bold = tally_at("0.7");
  EXPECT_GT(bold.on_time, 240);
  EXPECT_GE(bold.share_on_time(), 0.7);
  EXPECT_GT(tally_at("0.99").refused, 280);
}

TEST(Confidence, LearnsAMarginForStallsThatNoProfileShows) {
  Cluster cluster(alone(kOneCpu));
  int jobs = 0;
  cluster.setup_of = [&](const std::string&) { return ++jobs % 150 == 0 ? 45ms : 0ms; };
  const Tally tally = offer(cluster, spin("2ms", "100ms"), 9000, 1500us);
  EXPECT_GE(tally.share_on_time(), 0.99);
  EXPECT_GT(tally.on_time, 0.9 * 13'500 / 2.3);
}

TEST(Confidence, KeepsNoMarginInAQueueThatDrains) {
  Cluster cluster(alone(kOneCpu));
  for (int period = 0; period < 10; ++period) {
    cluster.submit("cam", spin("30ms", "100ms"));
    for (int run = 0; run < 7; ++run) cluster.submit("cam", spin("9ms", "100ms"));
    cluster.advance(100ms);
  }
  for (const auto& [tag, report] : cluster.reports) EXPECT_EQ(outcome(report), "ok");
}

TEST(Prediction, CountsTheTimeBetweenJobs) {
  Cluster cluster(alone(kOneCpu));
  cluster.setup_of = [](const std::string&) { return 200us; };
  EXPECT_NEAR(offer(cluster, spin("2ms", "100ms"), 50, 10ms).median_error(), 0, 0.01);
  EXPECT_NEAR(offer(cluster, spin("2ms", "100ms"), 1000, 1500us).median_error(), 0, 0.02);
}

TEST(Prediction, RelearnsASlowerPuWithinTwentyRuns) {
  Cluster cluster(alone(kOneCpu));
  Duration time = 10ms;
  cluster.duration_of = [&](const std::string&, const Task&) { return time; };
  offer(cluster, learned("1s"), 50, 50ms);
  time = 25ms;
  offer(cluster, learned("1s"), 19, 50ms);
  EXPECT_NEAR(ms(cluster.run("cam", learned("1s")).predicted.value()), 25, 0.5);
}

TEST(Prediction, AvoidsOneOfTwoLikePusThatAnotherProgramSlows) {
  Cluster cluster(alone(kTwoCpus));
  std::optional<std::uint32_t> slowed;
  cluster.duration_of = [&](const std::string&, const Task&) {
    return cluster.starts.back().launch.executor.pu == slowed ? 20ms : 10ms;
  };
  offer(cluster, learned("1s"), 50, 50ms);
  slowed = cluster.starts.back().launch.executor.pu;
  offer(cluster, learned("1s"), 19, 50ms);
  for (int run = 0; run < 20; ++run) {
    const RunReport report = cluster.run("cam", learned("1s"));
    EXPECT_NEAR(ms(report.latency), 10, 0.1);
    if (run < 10) continue;
    EXPECT_NEAR(ms(report.predicted.value()), 10, 0.5);
  }
}

TEST(Prediction, CountsTheLoadingOfAModel) {
  Cluster cluster(alone(kTwoCpus), [](CoreConfig& config) {
    std::ranges::find(config.kinds, "learned", &KindDescriptor::name)->isolated = true;
  });
  cluster.duration_of = [](const std::string&, const Task&) { return 10ms; };
  cluster.setup_of = [](const std::string&) { return 300ms; };
  const auto on = [](const char* pu) {
    return fmt::format("{{deadline: 1s, tasks: [{{id: t, kind: learned, pu: {}}}]}}", pu);
  };
  EXPECT_FALSE(cluster.run("cam", on("cpu0")).predicted);
  EXPECT_NEAR(ms(cluster.run("cam", on("cpu1")).predicted.value()), 310, 1);
  EXPECT_NEAR(ms(cluster.run("cam", on("cpu1")).predicted.value()), 10, 1);
}

TEST(Prediction, LoadsNoModelAheadOfARunThatItWouldMakeLate) {
  Cluster cluster(alone(kTwoCpus), [](CoreConfig& config) {
    std::ranges::find(config.kinds, "learned", &KindDescriptor::name)->isolated = true;
  });
  cluster.setup_of = [&](const std::string&) { return cluster.starts.size() == 1 ? 1s : 0s; };
  cluster.run("cam", "{deadline: 5s, tasks: [{id: t, kind: learned, pu: cpu0}]}");
  cluster.submit("cam", spin("10ms", "300ms", "pu: cpu1"));
  cluster.submit("cam", spin("10ms", "300ms", "pu: cpu1"));
  EXPECT_THAT(outcome(cluster.run("cam", "{deadline: 100ms, tasks: [{id: t, kind: learned, pu: cpu1}]}")),
              HasSubstr("refused"));
}

const std::string kPair = fmt::format(R"(
nodes:
  - {{name: server, {0}}}
  - {{name: cam, parent: server, {0}, link: {{latency: 2ms, bandwidth: 80Mbit/s}}}}
)",
                                      kOneCpu);

TEST(Links, AreNotPromisedTwiceInEitherDirection) {
  // 100kB takes 10ms, and one is offered every 6ms.
  for (const char* graph :
       {"{deadline: 100ms, tasks: [{id: a, kind: spin, time: 1ms, output: 100kB, node: cam},"
        " {id: b, kind: spin, time: 1ms, after: [a], node: server}]}",
        "{deadline: 100ms, outputs: [a], tasks: [{id: a, kind: spin, time: 1ms, output: 100kB, node: "
        "server}]}"}) {
    SCOPED_TRACE(graph);
    Cluster cluster(kPair);
    Tally tally = offer(cluster, graph, 400, 6ms);
    EXPECT_GE(tally.share_on_time(), 0.99);
    EXPECT_GT(tally.on_time, 0.93 * 240);
    EXPECT_NEAR(tally.median_error(), 0, 0.03);
  }
}

TEST(Overflow, AFullNodeKeepsRoomForTheSourcesOfFramesThatGoElsewhere) {
  Cluster cluster(kPair);
  const std::string frame =
      "{deadline: 100ms, tasks: [{id: read, kind: spin, time: 500us, node: cam},"
      " {id: fit, kind: spin, time: 5ms, after: [read]}]}";
  offer(cluster, frame, 200, 3400us);
  EXPECT_GE(offer(cluster, frame, 2000, 3400us).on_time, 1980);
}

TEST(Objective, FastestLeavesANodeThatWouldOnlyBeInTime) {
  Cluster cluster(kSite);
  cluster.duration_of = [](const std::string& node, const Task& task) {
    if (task.time) return *task.time;
    return Duration(node == "far" ? 5ms : node == "cloud" ? 1ms : 40ms);
  };
  EXPECT_EQ(nodes_of(cluster.run("cam", learned("200ms"))), std::vector<std::string>{"cam"});
  const std::string fastest = learned("200ms", "objective: fastest");
  offer(cluster, fastest, 40, 50ms);
  const RunReport report = cluster.run("cam", fastest);
  EXPECT_EQ(nodes_of(report), std::vector<std::string>{"far"});
  EXPECT_NEAR(ms(report.latency), 15, 0.5);

  occupy(cluster, "far");
  const RunReport displaced = cluster.run("cam", fastest);
  EXPECT_EQ(outcome(displaced), "ok");
  EXPECT_NE(nodes_of(displaced), std::vector<std::string>{"far"});
  cluster.advance(1s);
  EXPECT_TRUE(cluster.idle());
}

Stream stream(std::string name, const std::string& time, const std::string& deadline, double rate) {
  return {.name = std::move(name), .rate = rate, .graph = Cluster::graph(spin(time, deadline))};
}

std::map<std::string, std::vector<FrameReport>> watch(Cluster& cluster,
                                                      const std::function<void()>& meanwhile) {
  cluster.request("cam", Watch{});
  meanwhile();
  std::map<std::string, std::vector<FrameReport>> frames;
  for (const Message& message : cluster.replies) {
    if (const auto* frame = std::get_if<FrameReport>(&message)) frames[frame->stream].push_back(*frame);
  }
  return frames;
}

double share_ok(const std::vector<FrameReport>& frames) {
  const auto ok = [](const FrameReport& frame) { return frame.report.outcome == Outcome::ok; };
  return static_cast<double>(std::ranges::count_if(frames, ok)) / static_cast<double>(frames.size());
}

TEST(StreamPriority, KeepsRoomAgainstALowerOne) {
  const auto shares = [](int priority) {
    Cluster cluster(alone(kOneCpu), [&](CoreConfig& config) {
      config.streams = {stream("bulk", "10ms", "100ms", 170), stream("alarm", "30ms", "100ms", 11)};
      config.streams[1].priority = priority;
    });
    auto frames = watch(cluster, [&] { cluster.advance(5s); });
    return std::pair(share_ok(frames["alarm"]), share_ok(frames["bulk"]));
  };
  EXPECT_LT(shares(0).first, 0.8);
  const auto [alarm, bulk] = shares(1);
  EXPECT_GE(alarm, 0.98);
  EXPECT_GT(bulk, 0.9 * 0.67 / 1.7);
}

TEST(StreamReservation, HoldsAgainstRunsAndHigherPriorities) {
  Cluster cluster(alone(kOneCpu), [&](CoreConfig& config) {
    config.streams = {stream("kept", "20ms", "40ms", 20), stream("pushy", "10ms", "30ms", 130)};
    config.streams[0].reserve = true;
    config.streams[1].priority = 5;
  });
  auto frames = watch(cluster, [&] {
    cluster.advance(1s);
    EXPECT_THAT(outcome(cluster.run("cam", spin("200ms", "1s"))), HasSubstr("reservation"));
    cluster.advance(2s);
  });
  EXPECT_EQ(share_ok(frames["kept"]), 1);
  EXPECT_GT(share_ok(frames["pushy"]), 0.3);
}

TEST(StreamReservation, DoesNotKeepAnUnknownKindOutForEver) {
  Cluster cluster(alone(kOneCpu), [&](CoreConfig& config) {
    config.streams = {stream("kept", "10ms", "30ms", 30)};
    config.streams[0].reserve = true;
  });
  cluster.duration_of = [](const std::string&, const Task& task) { return task.time.value_or(2ms); };
  offer(cluster, learned("1s"), 15, 100ms);
  EXPECT_EQ(offer(cluster, learned("1s"), 10, 100ms).on_time, 10);
}

TEST(StreamReservation, StaysWhereItWasPlacedAndMovesWhenThatIsLost) {
  Cluster cluster(kSite, [&](CoreConfig& config) {
    if (config.name == "cam") {
      config.streams = {stream("kept", "10ms", "60ms", 20)};
      config.streams[0].reserve = true;
      config.hardware = {};
    }
  });
  const auto last_node = [&] { return cluster.starts.back().node; };
  cluster.advance(1s);
  ASSERT_EQ(last_node(), "near");
  cluster.kill("near");
  cluster.advance(5s);
  EXPECT_EQ(last_node(), "far");
  cluster.start("near");
  cluster.advance(3s);
  EXPECT_EQ(last_node(), "far");
}

TEST(StaleFrames, AreDroppedForTheNewestAndAllAccountedFor) {
  Cluster cluster(alone(kOneCpu), [&](CoreConfig& config) {
    config.streams = {stream("slow", "25ms", "1s", 100)};
    config.streams[0].in_flight = 1;
  });
  const auto frames = watch(cluster, [&] { cluster.advance(2s); })["slow"];
  std::vector<std::uint64_t> numbers;
  for (const FrameReport& frame : frames) {
    numbers.push_back(frame.frame);
    if (frame.report.outcome == Outcome::ok) {
      EXPECT_LE(ms(frame.report.latency), 35.1);
    } else {
      EXPECT_EQ(outcome(frame.report), "cancelled: dropped as stale");
    }
  }
  EXPECT_NEAR(share_ok(frames), 0.4, 0.02);
  std::ranges::sort(numbers);
  const auto inner = std::span(numbers).subspan(4, numbers.size() - 8);
  EXPECT_EQ(inner.back() - inner.front() + 1, inner.size());
}

}  // namespace
}  // namespace canopy::test
