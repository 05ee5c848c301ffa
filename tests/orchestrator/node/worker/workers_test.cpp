#include "orchestrator/node/worker/workers.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "orchestrator/node/worker/protocol.h"
#include "tests/orchestrator/node/worker/rig.h"

namespace canopy::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

class Worker : public testing::Test {
 protected:
  pid_t worker_id(ExecutorId executor = {}) { return std::stoi(rig.text(on(executor, rig.job("ids")))); }

  Rig rig{isolated_probes()};
};

std::vector<pid_t> entries_of(const std::string& folder) {
  std::vector<pid_t> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    numbers.push_back(std::stoi(entry.path().filename()));
  }
  return numbers;
}

TEST_F(Worker, PersistsForItsExecutorInAGroupOfItsOwn) {
  const pid_t worker = worker_id();
  EXPECT_NE(worker, getpid());
  EXPECT_NE(worker_id({1}), worker);
  EXPECT_EQ(worker_id(), worker);
  EXPECT_EQ(getpgid(worker), worker);
  EXPECT_EQ(getsid(worker), getsid(0));
  EXPECT_THAT(entries_of(fmt::format("/proc/{}/fd", worker)), testing::UnorderedElementsAre(0, 1, 2, 3, 4));
}

TEST_F(Worker, EveryThreadHasTheExecutorsCpuAndClass) {
  const std::vector<pid_t> threads = entries_of(fmt::format("/proc/{}/task", worker_id({1, 0, true})));
  ASSERT_EQ(threads.size(), 2);
  for (const pid_t thread : threads) {
    EXPECT_THAT(allowed_cpus(thread), ElementsAre(allowed_cpus().back()));
    EXPECT_EQ(sched_getscheduler(thread), SCHED_IDLE);
  }
}

TEST_F(Worker, ThreadsAndPoolsFollowTheTasksCores) {
  Launch wide = rig.job("pools");
  wide.further_pus = {1};
  EXPECT_EQ(rig.text(std::move(wide)), "2");
  EXPECT_EQ(rig.text("pools"), "1");
  for (const pid_t thread : entries_of(fmt::format("/proc/{}/task", worker_id()))) {
    EXPECT_THAT(allowed_cpus(thread), ElementsAre(allowed_cpus().front()));
  }
}

TEST_F(Worker, WhatItPrintsGoesToStandardError) {
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  rig.text("prints");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "noise\n");
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

TEST_F(Worker, ACrashCostsOneTask) {
  const pid_t other = worker_id({1});
  const pid_t first = worker_id();
  const Finished exited = rig.run(rig.job("exits"));
  EXPECT_EQ(exited.status, Status::crashed);
  EXPECT_EQ(exited.error, "the task's worker exited with status 9");
  EXPECT_NE(worker_id(), first);
  EXPECT_EQ(worker_id({1}), other);

  kill(rig.start("deaf").second, SIGKILL);
  EXPECT_THAT(rig.next().error, HasSubstr("SIGKILL"));
  EXPECT_EQ(rig.text("echo", {Value("next")}), "next");
}

TEST_F(Worker, OneThatDiedWhileIdleIsReplacedWithoutFailingTheJob) {
  const Value model = pattern(1 << 20).with_digest();
  for (int round = 0; round < 20; ++round) {
    const pid_t worker = worker_id();
    kill(worker, SIGKILL);
    if (round % 2 == 0) eventually([&] { return is_gone(worker); });
    if (round % 4 == 0) rig.executors->forget({}, 1);
    ASSERT_TRUE(rig.text("echo", {model}) == model.text());
  }
}

TEST_F(Worker, OneKilledHalfwayThroughReadingIsReplaced) {
  const pid_t worker = worker_id();
  kill(worker, SIGSTOP);
  // Values this small go through the socket, which cannot hold them all.
  rig.executors->launch(rig.job("join", std::vector(50, pattern(100'000))));
  std::this_thread::sleep_for(100ms);
  kill(worker, SIGKILL);
  EXPECT_EQ(rig.next().output.size(), 5'000'000);
}

TEST_F(Worker, OneThatIgnoresCancellationIsKilled) {
  const auto [job, worker] = rig.start("deaf");
  const auto start = std::chrono::steady_clock::now();
  rig.executors->cancel({}, job);
  EXPECT_EQ(rig.next().status, Status::killed);
  EXPECT_GE(std::chrono::steady_clock::now() - start, worker::kTimeToCancel);
  EXPECT_TRUE(is_gone(worker));
  EXPECT_NE(worker_id(), worker);
}

TEST(WorkerLife, ABusyOneDiesWithAKilledNode) {
  const TempFolder folder;
  const pid_t node = fork();
  ASSERT_GE(node, 0);
  if (node == 0) {
    Rig rig(isolated_probes());
    rig.executors->launch(rig.job("deaf", {}, folder.path() / "id"));
    std::this_thread::sleep_for(100s);
    _exit(0);
  }
  const pid_t worker = id_written_to(folder.path() / "id");
  EXPECT_FALSE(is_gone(worker));
  kill(node, SIGKILL);
  waitpid(node, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return is_gone(worker); }));
}

TEST(WorkerLife, ItsStartIsLeftOutOfElapsed) {
  Rig rig(isolated_probes({probe_worker(), "300"}));
  const auto start = std::chrono::steady_clock::now();
  const Finished finished = rig.run(rig.job("ids"));
  EXPECT_EQ(finished.status, Status::ok);
  EXPECT_LE(finished.elapsed, std::chrono::steady_clock::now() - start - 300ms);
}

TEST(WorkerLife, OneThatNeverStartsIsKilledOnCancellation) {
  Rig rig(isolated_probes({"sleep", "100"}));
  rig.executors->launch(rig.job("ids"));
  std::this_thread::sleep_for(100ms);
  rig.executors->cancel({}, 1);
  EXPECT_EQ(rig.next().status, Status::cancelled);
}

TEST(WorkerLife, OneThatCannotStartFailsTheJob) {
  const std::vector<std::pair<std::vector<std::string>, std::string>> cases = {
      {{"/no/such/worker"}, "No such file"},
      {{"false"}, "exited with status 1 as it started"},
      {{"sh", "-c", "echo from another release >&3"}, "not in this release's protocol"}};
  for (const auto& [command, cause] : cases) {
    Rig rig(isolated_probes(command));
    const Finished finished = rig.run(rig.job("ids"));
    EXPECT_EQ(finished.status, Status::failed);
    EXPECT_THAT(finished.error, AllOf(HasSubstr("worker for 'ids'"), HasSubstr(cause)));
  }
}

TEST_F(Worker, AValueWithADigestIsSentOnceAndKeptUnderABound) {
  const Value model = pattern(1 << 20).with_digest();
  const std::string first = rig.text("origins", {model});
  EXPECT_THAT(first, EndsWith("+digest"));
  EXPECT_EQ(rig.text("origins", {model, model}), first + " " + first);

  const auto pass_others = [&](std::size_t count) {
    static int serial = 0;
    std::vector<Value> others;
    while (others.size() < count) others.push_back(Value(std::to_string(++serial)).with_digest());
    EXPECT_EQ(rig.text("echo", others), std::to_string(serial));
  };
  for (int round = 0; round < 3; ++round) {
    pass_others(worker::kMostKeptValues - 1);
    EXPECT_EQ(rig.text("origins", {model}), first);
  }
  pass_others(worker::kMostKeptValues + 1);
  EXPECT_EQ(entries_of(fmt::format("/proc/{}/fd", worker_id())).size(), 5);
  EXPECT_NE(rig.text("origins", {model}), first);

  const Layout row{ElementType::u8, {1 << 20}};
  const Finished reshaped = rig.run(rig.job("echo", {pattern(1 << 20, 0, row).with_digest()}));
  EXPECT_EQ(reshaped.output.layout(), row);
  EXPECT_FALSE(reshaped.output.known_digest());
}

TEST_F(Worker, AnOutputPassesToOtherWorkersWithoutACopy) {
  const Value made = rig.run(rig.job("join", {pattern(1 << 20)})).output;
  const std::string file = Rig(probe_kinds()).text("origins", {made});
  EXPECT_NE(file, "0");
  const Value part = rig.run(on({1}, rig.job("tail", {made}))).output;
  EXPECT_TRUE(part.text() == made.text().substr(5000));
  EXPECT_EQ(rig.text("origins", {made, part}), file + " " + file);
  rig.executors.reset();
  EXPECT_TRUE(made.text() == pattern(1 << 20).text());
}

TEST_F(Worker, HeldOutputsTakeBoundedDescriptorsAndLeaveNone) {
  worker_id();
  const auto open_files = [] { return entries_of("/proc/self/fd").size(); };
  const std::size_t before = open_files();
  std::vector<Value> held(300);
  for (int i = 0; i < 300; ++i) held[i] = rig.run(rig.job("echo", {pattern(140'000, i)})).output;
  EXPECT_LT(open_files(), before + 200);
  for (int i = 0; i < 300; ++i) ASSERT_TRUE(held[i].text() == pattern(140'000, i).text());
  held.clear();
  EXPECT_TRUE(eventually([&] { return open_files() == before; }));
}

TEST_F(Worker, NonsenseFromItEndsItAndCostsOneTask) {
  const auto framed = [](const std::string& body, std::uint64_t size) {
    const std::array<std::uint64_t, 2> header = {worker::kProtocol, size};
    return std::string(reinterpret_cast<const char*>(header.data()), sizeof(header)) + body;
  };
  const std::string hello = worker::encode(worker::Hello{}).bytes;
  const std::string large = worker::encode(worker::JobEnded{{}, pattern(1 << 20)}).bytes;
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"stray output on the socket", "protocol"},
      {framed("", 1ULL << 60), "past the limit"},
      {framed("\x7f", 1), "no known type"},
      {framed(hello, hello.size()), "out of turn"},
      {framed(large, large.size()), "shared memory is missing"}};
  for (const auto& [bytes, cause] : cases) {
    const Finished finished = rig.run(rig.job("scribbles", {Value(bytes)}));
    EXPECT_EQ(finished.status, Status::crashed);
    EXPECT_THAT(finished.error, HasSubstr(cause));
    EXPECT_EQ(rig.text("echo", {Value("next")}), "next");
  }
}

TEST(Protocol, ADamagedMessageIsRefusedOrStillValid) {
  const Value tensor = pattern(24, 1, {ElementType::f32, {2, 3}});
  const std::string whole = worker::encode(worker::SubmitGraph{"graph", {{"a", tensor}, {"b", {}}}}).bytes;
  const auto decode = [](const std::string& bytes) {
    return attempt([&] { return worker::decode({bytes}); });
  };
  EXPECT_TRUE(decode(whole));
  EXPECT_FALSE(decode(whole + "x"));
  for (std::size_t i = 0; i < whole.size(); ++i) {
    EXPECT_FALSE(decode(whole.substr(0, i)));
    std::string damaged = whole;
    damaged[i] = '\xff';
    if (const auto message = decode(damaged)) {
      for (const auto& [name, value] : std::get<worker::SubmitGraph>(*message).inputs) {
        EXPECT_TRUE(value.layout().describes(value.size()));
      }
    }
  }
}

TEST(Protocol, SharedMemoryMustBeSealedAndHoldTheValue) {
  const auto error = [](worker::SharedBytes shared) {
    return error_of(attempt([&] { return worker::map_shared(std::move(shared), {}); }));
  };
  Descriptor unsealed(memfd_create("test", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.get(), 100), 0);
  EXPECT_THAT(error({std::move(unsealed), 0, 100}), HasSubstr("not sealed"));
  const Value value = pattern(100);
  EXPECT_THAT(error({worker::share(value.bytes()).file, 1, 100}), HasSubstr("does not fit"));
  EXPECT_THAT(error({worker::share(value.bytes()).file, ~0ULL, 2}), HasSubstr("does not fit"));
  EXPECT_EQ(error({worker::share(value.bytes()).file, 1, 99}), "(no error)");
}

}  // namespace
}  // namespace canopy::test
