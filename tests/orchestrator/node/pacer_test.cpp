#include "orchestrator/node/pacer.h"

#include <gmock/gmock.h>

namespace canopy {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A client's burst has begun, and its submissions 1 and 2 are kept.
class PacerTest : public testing::Test {
 protected:
  PacerTest() {
    pacer_.end_job(0, true, [] {});
    pacer_.before_receiving();
    for (int first = 0; first < 4; ++first) EXPECT_FALSE(keeps(kBursting, submit(0)));
    EXPECT_TRUE(keeps(kBursting, submit(1)) && keeps(kBursting, submit(2)));
  }

  static Message submit(std::uint64_t tag, std::size_t tasks = 1) {
    return Submit{tag, std::make_shared<const Graph>(Graph{.tasks = std::vector<Task>(tasks)})};
  }

  bool keeps(PeerId peer, Message message) {
    Envelope envelope{std::move(message)};
    return pacer_.keep(peer, PeerRole::client, envelope);
  }

  static constexpr PeerId kBursting = 1;
  std::vector<std::uint64_t> admitted_;
  int flushes_ = 0;
  Pacer pacer_{{[this](Received&& request) {
                  admitted_.push_back(std::get<Submit>(request.envelope.message).tag);
                  pacer_.note_launch(0);
                },
                [this] { ++flushes_; }}};
};

TEST_F(PacerTest, AnIdleExecutorAdmitsOneAtATime) {
  pacer_.end_job(0, true, [] {});
  EXPECT_THAT(admitted_, ElementsAre(1));
}

TEST_F(PacerTest, AnotherClientDoesNotWaitBehindTheBurst) {
  EXPECT_FALSE(keeps(kBursting + 1, submit(3)));
  EXPECT_THAT(admitted_, IsEmpty());
}

TEST_F(PacerTest, ALargeGraphIsLeftToTheLoopAndKeepsItsPlace) {
  EXPECT_FALSE(keeps(kBursting, submit(3, kMostTasksHandedOver + 1)));
  EXPECT_THAT(admitted_, ElementsAre(1, 2));
}

TEST_F(PacerTest, ACancellationFollowsItsRun) {
  EXPECT_FALSE(keeps(kBursting, Cancel{2}));
  EXPECT_THAT(admitted_, ElementsAre(1, 2));
}

TEST_F(PacerTest, TheLoopSendsWhatIsDueAndAdmitsWhatNoExecutorTook) {
  // On a loaded machine a pause may be over before its first nap.
  for (int pauses = 0; flushes_ == 0; ++pauses) {
    ASSERT_LT(pauses, 100);
    EXPECT_EQ(pacer_.pause(Instant::max()), Instant());
  }
  pacer_.before_receiving();
  EXPECT_THAT(admitted_, ElementsAre(1, 2));
}

}  // namespace
}  // namespace canopy
