#include <gmock/gmock.h>

#include "tests/orchestrator/core/evolving_world.h"

namespace canopy::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

constexpr int kDay = 0;
constexpr int kNight = 1;

// Returns how many there were.
std::size_t expect_every_frame_on_time(const World& world, const std::string& stream = "door") {
  std::optional<std::uint64_t> next;
  std::size_t count = 0;
  for (const FrameReport& frame : world.heard<FrameReport>()) {
    if (frame.stream != stream) continue;
    EXPECT_EQ(frame.frame, next.value_or(frame.frame));
    EXPECT_EQ(outcome(frame.report), "ok") << "frame " << frame.frame;
    next = frame.frame + 1;
    ++count;
  }
  return count;
}

std::string model_in_service(const World& world) {
  return std::string(world.heard<FrameReport>().back().report.outputs.at(0).value.text());
}

std::vector<std::uint32_t> numbers_in(const StreamHistory& history) {
  std::vector<std::uint32_t> numbers(history.versions.size());
  std::ranges::transform(history.versions, numbers.begin(), &ModelVersion::number);
  return numbers;
}

TEST(Evolution, LearnsANewSceneOnTheServerAndReusesVersionsWhenScenesReturn) {
  World world;
  world.show(kNight, 20s);
  world.show(kDay, 5s);
  world.show(kNight, 5s);
  ASSERT_THAT(world.events(), ElementsAre("drift 1", "retraining 1", "trained 2", "swapped 2", "confirmed 2",
                                          "drift 2", "reused 1", "drift 1", "reused 2"));
  EXPECT_THAT(world.cluster.starts_of("evolve"), ElementsAre("server"));
  EXPECT_GT(expect_every_frame_on_time(world), 590);

  const std::vector<StreamEvent> events = world.heard<StreamEvent>();
  EXPECT_LT(events[8].time - events[7].time, 0.01) << "a version that the PU has had needs no trial";
  for (const FrameReport& frame : world.heard<FrameReport>()) {
    const bool night =
        (frame.frame >= events[3].frame && frame.frame < events[6].frame) || frame.frame >= events[8].frame;
    ASSERT_EQ(frame.model_version, night ? 2 : 1) << frame.frame;
    ASSERT_EQ(frame.report.outputs.size(), 1) << "only the monitor gets the picture and the evidence";
    ASSERT_EQ(frame.report.outputs[0].value.text(), night ? "student+1\n" : "studentcanopy original\n");
  }
}

TEST(Evolution, AMonitorThatIsTooSlowMissesFramesAndHarmsNone) {
  World world;
  world.cluster.starts.clear();
  world.monitor_time = 45ms;
  world.show(kDay, 20s);
  const std::size_t frames = expect_every_frame_on_time(world);
  EXPECT_THAT(world.cluster.starts_of("monitor").size(),
              testing::AllOf(testing::Gt(frames / 4), testing::Lt(frames)));
}

TEST(Evolution, AModelThatLostOnHeldOutFramesNeverGoesLiveAndIsTriedAgainEverMoreRarely) {
  World world;
  world.held_out = ModelVerdict::bad_labels;
  world.show(kNight, 4min);
  EXPECT_THAT(world.events(),
              ElementsAre("drift 1", "retraining 1", "rejected 1", "retraining 1", "rejected 1"));
  EXPECT_EQ(model_in_service(world), "studentcanopy original\n");
  world.held_out = ModelVerdict::better;
  world.show(kNight, 2min);
  EXPECT_EQ(model_in_service(world), "student+3\n");
}

TEST(Evolution, NeitherAGarbledResultNorAModelThatDoesNotLoadGoesLive) {
  World world;
  world.garbled = Value("canopy appraisal 1\n999\n");
  world.show(kNight, 20s);
  world.garbled.reset();
  world.revisions_load = false;
  world.show(kNight, 80s);
  EXPECT_THAT(world.events(),
              ElementsAre("drift 1", "retraining 1", "failed 1", "retraining 1", "trained 2", "failed 2"));
  EXPECT_EQ(model_in_service(world), "studentcanopy original\n");
  expect_every_frame_on_time(world);
}

TEST(Evolution, AVersionThatDoesWorseOnFreshFramesIsRolledBackAndNotReused) {
  World world;
  world.probation = ModelVerdict::worse;
  world.show(kNight, 20s);
  EXPECT_THAT(world.events(),
              ElementsAre("drift 1", "retraining 1", "trained 2", "swapped 2", "rolled_back 1"));
  EXPECT_EQ(world.versions()->versions.at(1).standing, ModelVersion::Standing::rolled_back);
  world.probation = ModelVerdict::unproven;
  world.show(kDay, 2s);
  world.show(kNight, 20s);
  EXPECT_THAT(world.events(), testing::AllOf(Contains("confirmed 3"), Not(Contains("reused 2"))));
  expect_every_frame_on_time(world);
}

TEST(Evolution, AProbationWithoutAVerdictGoesOn) {
  World world;
  world.probation = ModelVerdict::bad_labels;
  world.show(kNight, 20s);
  EXPECT_EQ(world.versions()->versions.at(1).standing, ModelVersion::Standing::on_probation);
  world.probation = ModelVerdict::worse;
  world.show(kNight, 70s);
  EXPECT_THAT(world.events(), IsSupersetOf({"failed 2", "rolled_back 1"}));
}

TEST(Evolution, AVersionWhoseSceneHasPassedWaitsForItToReturn) {
  World world;
  world.show(kNight, 5s);
  world.show(kDay, 15s);
  EXPECT_EQ(model_in_service(world), "studentcanopy original\n");
  world.show(kNight, 5s);
  EXPECT_THAT(world.events(), ElementsAre("drift 1", "retraining 1", "drift 1", "trained 2", "drift 1",
                                          "reused 2", "confirmed 2"));
}

TEST(Evolution, VersionsSurviveARestartAndFollowASceneThatChangedMeanwhile) {
  World world;
  world.show(kNight, 20s);
  world.restart();
  world.show(kNight, 1s);
  EXPECT_EQ(model_in_service(world), "student+1\n");
  world.scene = kDay;
  world.restart();
  const StreamHistory history = world.versions().value();
  EXPECT_EQ(history.current, 1);
  EXPECT_EQ(history.events.back().kind, StreamEvent::Kind::reused);
  EXPECT_EQ(world.cluster.starts_of("evolve").size(), 1);
}

TEST(Evolution, AUsersChoiceHoldsForItsScene) {
  World world;
  world.show(kNight, 20s);
  EXPECT_THAT(world.versions(9).error().what(), HasSubstr("has no version 9; it has 1, 2"));
  EXPECT_EQ(world.versions(1)->current, 1);
  world.show(kDay, 2s);
  world.show(kNight, 20s);
  EXPECT_EQ(model_in_service(world), "studentcanopy original\n");
  EXPECT_EQ(world.cluster.starts_of("evolve").size(), 1);
}

TEST(Evolution, AChoiceOutlastsARetrainingThatIsUnderWay) {
  World world;
  world.show(kNight, 5s);
  EXPECT_EQ(world.versions(1)->current, 1);
  world.show(kNight, 15s);
  world.show(kDay, 2s);
  world.show(kNight, 5s);
  EXPECT_THAT(world.events(), testing::AllOf(Contains("trained 2"), Not(Contains("reused 2"))));
  EXPECT_EQ(model_in_service(world), "studentcanopy original\n");
}

TEST(Evolution, ARequestedVersionBelongsToTheSceneOfItsFrames) {
  World world;
  world.cluster.request("cam", Retrain{91, "door"});
  world.show(kDay, 4s);
  world.scene = kNight;
  EXPECT_THAT(outcome(world.cluster.wait(91)), HasSubstr("stored as version 2, for a scene that has passed"));
  world.show(kNight, 20s);
  world.show(kDay, 2s);
  EXPECT_THAT(world.events(), IsSupersetOf({"swapped 3", "reused 2"}));
}

TEST(Evolution, TheVersionThatWasUsedLongestAgoMakesWay) {
  World world;
  for (const int scene : {1, 2, 1, 0, 3}) world.show(scene, 20s);
  EXPECT_THAT(numbers_in(world.versions().value()), ElementsAre(1, 2, 4));
}

TEST(Evolution, OnRequestItTakesALiveStreamsNextFramesAndCanBeCancelled) {
  Stream stream = World::stream("door");
  Retraining manual = *stream.retraining;
  manual.automatic = false;
  stream.retraining = std::make_shared<Retraining>(manual);
  World world(stream);
  world.show(kNight, 20s);
  EXPECT_THAT(world.events(), ElementsAre("drift 1"));

  world.cluster.request("cam", Retrain{91, "door"});
  world.cluster.request("cam", Retrain{92, "door"});
  world.cluster.request("cam", Cancel{91});
  EXPECT_EQ(world.cluster.wait(91).outcome, Outcome::cancelled);
  EXPECT_THAT(world.heard<RequestError>().at(0).cause, HasSubstr("being retrained already"));

  world.held_out = ModelVerdict::unproven;
  world.cluster.request("cam", Retrain{93, "door"});
  EXPECT_EQ(outcome(world.cluster.wait(93)), "failed: the new model was not swapped in: as scripted");
  world.held_out = ModelVerdict::better;
  world.cluster.request("cam", Retrain{94, "door"});
  EXPECT_EQ(world.cluster.wait(94).outputs.at(0).value.text(), "whole");
  world.cluster.advance(200ms);
  EXPECT_EQ(model_in_service(world), "student+2\n");
}

TEST(Reload, AddsChangesAndRemovesAStreamWithoutDisturbingAnother) {
  World world;
  Stream yard = World::stream("yard", "student of the yard");
  yard.rate = 5;
  world.cluster.reconfigure("cam", {.started_streams = {yard}});
  world.cluster.advance(3s);
  EXPECT_GT(expect_every_frame_on_time(world, "yard"), 8);
  yard.rate = 2;
  world.cluster.reconfigure("cam", {.stopped_streams = {"yard"}, .started_streams = {yard}});
  world.cluster.advance(3s);
  world.cluster.reconfigure("cam", {.stopped_streams = {"yard"}});
  world.cluster.advance(3s);
  EXPECT_THAT(world.events(), ElementsAre("started 1", "stopped 1", "started 1", "stopped 1"));
  EXPECT_GT(expect_every_frame_on_time(world), 170);
}

TEST(Reload, KeepsTheVersionsOfTheSameStudentOnlyAndEndsARetraining) {
  World world;
  world.show(kNight, 20s);
  const auto change_to = [&](const std::string& student) {
    world.cluster.reconfigure(
        "cam", {.stopped_streams = {"door"}, .started_streams = {World::stream("door", student)}});
    return world.versions().value();
  };
  EXPECT_EQ(change_to("student").current, 2);
  world.cluster.request("cam", Retrain{91, "door"});
  world.cluster.advance(4s);
  EXPECT_THAT(numbers_in(change_to("student of another kind")), ElementsAre(1));
  EXPECT_EQ(outcome(world.cluster.wait(91)), "cancelled: its stream was stopped");
  EXPECT_EQ(change_to("student").current, 2);

  world.cluster.reconfigure("cam", {.stopped_streams = {"door"}});
  world.cluster.advance(2s);
  EXPECT_TRUE(world.cluster.idle());
}

TEST(Watching, ReportsComeInOrderWithTheirGapsAndTheEnd) {
  Cluster cluster(alone(kTwoCpus));
  Stream stream{"s", 100, 0, Cluster::graph(spin("5ms", "50ms")), 200};
  int frames = 0;
  cluster.duration_of = [&](const std::string&, const Task&) { return ++frames % 7 == 0 ? 25ms : 5ms; };
  cluster.request("cam", Watch{});
  cluster.reconfigure("cam", {.started_streams = {stream}});
  cluster.advance(1s);
  cluster.inject("cam", {.kind = sim::Fault::Kind::pause, .lasts = 300ms});
  cluster.advance(2s);

  std::uint64_t next = 0;
  std::uint64_t longest_gap = 0;
  std::optional<double> first_capture;
  std::vector<std::string> events;
  for (const Message& reply : cluster.replies) {
    if (const auto* event = std::get_if<StreamEvent>(&reply))
      events.push_back(fmt::format("{} {}", to_string(event->kind), next));
    const auto* frame = std::get_if<FrameReport>(&reply);
    if (frame == nullptr) continue;
    ASSERT_EQ(frame->frame, next);
    if (!first_capture) first_capture = frame->captured;
    EXPECT_NEAR(frame->captured - *first_capture, static_cast<double>(next) / 100, 1e-6);
    next += frame->count;
    longest_gap = std::max(longest_gap, frame->count);
  }
  EXPECT_GT(longest_gap, 20);
  EXPECT_THAT(events, ElementsAre("started 0", "ended 200"));
}

}  // namespace
}  // namespace canopy::test
