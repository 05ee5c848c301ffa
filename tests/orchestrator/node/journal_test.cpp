// The journal on a real disk and its own thread, and tasks that hang on real executors.
#include <sys/resource.h>

#include <csignal>
#include <future>
#include <thread>

#include "orchestrator/node/journal_file.h"
#include "orchestrator/node/journal_thread.h"
#include "orchestrator/node/node.h"
#include "tests/support/support.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

JournalRequest put(RunId run, std::uint32_t task, std::size_t size, Instant time = {}) {
  JournalRequest request{run};
  request.puts.push_back({run, JournalEntry::Kind::milestone, task, time,
                          Milestone{.output = Value(std::string(size, static_cast<char>('a' + task % 26)))}});
  return request;
}

std::string_view output_of(const JournalEntry& entry) {
  return std::get<Milestone>(entry.content).output->text();
}

TEST(JournalFile, GivesBackValuesOfAnySizeAndTheirTimes) {
  const test::TempFolder folder;
  const std::vector<std::size_t> sizes = {0, 1, 8193, 1 << 20, (3 << 20) + 1};
  const Instant time = std::chrono::steady_clock::now() - 100h;
  std::vector<JournalRequest> requests = {put(1, 4, 5 << 20), put(2, 0, 10)};
  for (std::uint32_t task = 0; task < sizes.size(); ++task)
    requests.push_back(put(1, task, sizes[task], time));
  requests.push_back({2, JournalRequest::Erase::progress});
  std::vector<JournalReply> replies;
  JournalFile(folder.path() / "journal").serve(requests, replies);

  const std::vector<JournalEntry> entries = JournalFile(folder.path() / "journal").load();
  ASSERT_EQ(entries.size(), sizes.size());
  for (std::uint32_t task = 0; task < sizes.size(); ++task) {
    EXPECT_TRUE(output_of(entries[task]) == std::string(sizes[task], static_cast<char>('a' + task)));
    EXPECT_LT(std::chrono::abs(entries[task].time - time), 5s);
  }
}

TEST(JournalFile, AWriteThatFailsTakesNoOtherWithIt) {
  const test::TempFolder folder;
  std::vector<JournalRequest> requests;
  requests.reserve(20);
  // Each is small enough to be tried, so the last ones fail in SQLite itself.
  for (std::uint32_t task = 0; task < 20; ++task)
    requests.push_back(put(1, task, task == 3 ? 5'000'000 : 50'000));
  std::vector<JournalReply> replies;
  {
    JournalFile file(folder.path() / "journal");
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{500'000, before.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    file.serve(requests, replies);
    setrlimit(RLIMIT_FSIZE, &before);
  }
  ASSERT_EQ(replies.size(), 20U);
  EXPECT_THAT(replies[3].error.value_or(""), HasSubstr("the disk is full"));
  EXPECT_FALSE(replies[4].error);
  EXPECT_THAT(replies[19].error.value_or(""), HasSubstr("disk"));
  std::vector<std::uint32_t> acknowledged;
  std::vector<std::uint32_t> stored;
  for (std::uint32_t task = 0; task < 20; ++task) {
    if (!replies[task].error) acknowledged.push_back(task);
  }
  for (const JournalEntry& entry : JournalFile(folder.path() / "journal").load())
    stored.push_back(entry.index);
  EXPECT_EQ(stored, acknowledged);
}

TEST(JournalFile, GivesSpaceBack) {
  const test::TempFolder folder;
  JournalFile file(folder.path() / "journal");
  std::vector<JournalReply> replies;
  file.serve(std::vector{put(1, 0, 20'000'000)}, replies);
  file.serve(std::vector{JournalRequest{1, JournalRequest::Erase::everything}}, replies);
  file.shrink();
  EXPECT_LT(std::filesystem::file_size(folder.path() / "journal"), 100'000U);
}

TEST(JournalThread, AnswersInOrderAndServesWhatIsLeftBeforeItEnds) {
  const test::TempFolder folder;
  std::vector<std::size_t> read;
  {
    JournalThread journal(folder.path() / "journal", [&](std::vector<JournalReply>&& replies) {
      for (const JournalReply& reply : replies)
        read.push_back(std::get<Milestone>(*reply.content).output->size());
    });
    for (std::size_t size = 0; size < 500; ++size) {
      JournalRequest request = put(1, 0, size);
      request.read = JournalEntry::Kind::milestone;
      journal.request(std::move(request));
    }
  }
  ASSERT_EQ(read.size(), 500U);
  for (std::size_t size = 0; size < 500; ++size) ASSERT_EQ(read[size], size);
}

TEST(HungThread, IsLeftBehindAndItsPuTakesTheNextTask) {
  std::promise<void> let_go;
  NodeOptions options;
  options.kinds
      .add("hang",
           [released = let_go.get_future().share()](TaskContext&) {
             released.wait();
             return Value();
           })
      .value();
  const auto node = Node::start(std::move(options)).value();
  const auto submit = [&](Task task) {
    return node->submit(std::make_shared<const Graph>(Graph{.tasks = {std::move(task)}})).value();
  };
  const RunReport hung = submit({.id = "t", .kind = "hang", .timeout = 1s}).get();
  EXPECT_EQ(hung.reason, "task 't' timed out on local after 1s");
  auto next = submit({.id = "next", .kind = "spin", .time = 1ms, .pu = hung.tasks[0].pu});
  const bool ended = next.wait_for(2min);
  let_go.set_value();
  EXPECT_TRUE(ended);
  EXPECT_EQ(next.get().outcome, Outcome::ok);
}

}  // namespace
}  // namespace canopy
