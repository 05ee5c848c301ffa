#include "tasks/basic/basic.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/clock.h"
#include "tasks/graph_file.h"
#include "tests/support/support.h"
#include "tests/tasks/basic/processes.h"
#include "tests/tasks/direct.h"

namespace canopy {
namespace {

using namespace std::chrono_literals;
using namespace test;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Optional;
using testing::StartsWith;

KindCatalog catalog(const CommandPolicy& policy = {}) {
  KindCatalog kinds;
  for (const Kind& kind : {noop_kind(), spin_kind(), command_kind(policy)}) kinds.add(kind).value();
  return kinds;
}

// Reads a graph of one task, whose keys after `id` are given.
Result<Task> read_task(const std::string& keys) {
  return attempt([&] {
    const Yaml file = Yaml::parse("tasks:\n  - {id: t, " + keys + "}\n", "g.yaml").value();
    return read_graph(file, catalog()).value().tasks.at(0);
  });
}

Task command(const std::string& argv) {
  return read_task("kind: command, params: {argv: " + argv + "}").value();
}

class Direct : public DirectContext {
 public:
  using DirectContext::DirectContext;

  Result<Value> run(const CommandPolicy& policy = {}) {
    return attempt([&] { return catalog(policy).find(task().kind)->make_runner()->run(*this); });
  }
  std::string output() { return std::string(run().value().text()); }
};

TEST(Noop, EmitsNothing) { EXPECT_EQ(Direct(*read_task("kind: noop"), {Value("x")}).output(), ""); }

TEST(Spin, BurnsItsClassesTimeOfCpuTimeAndEmitsItsOutput) {
  Direct spin(*read_task("kind: spin, time: {cpu: 30ms, gpu: 1ms}, output: 40kB"));
  const Duration before = thread_cpu_time();
  EXPECT_EQ(spin.output(), std::string(40'000, '\0'));
  EXPECT_GE(thread_cpu_time() - before, 30ms);
}

TEST(Spin, StopsWhenCancelled) {
  Direct spin(*read_task("kind: spin, time: 100s"));
  const std::jthread canceller([&] { spin.cancel(); });
  const Duration before = thread_cpu_time();
  EXPECT_TRUE(spin.run());
  EXPECT_LT(thread_cpu_time() - before, 100s);
}

TEST(Spin, RefusesWhatItCannotDo) {
  EXPECT_THAT(error_of(read_task("kind: spin")), AllOf(StartsWith("g.yaml:2:"), HasSubstr("needs a 'time'")));
  EXPECT_THAT(error_of(Direct(*read_task("kind: spin, time: {gpu: 1ms}")).run()), HasSubstr("class 'cpu'"));
  EXPECT_THAT(error_of(Direct(*read_task("kind: spin, time: 100s, output: 2GB")).run()),
              HasSubstr("past the limit"));
}

TEST(Command, JoinsItsInputsAndUsesNoShell) {
  EXPECT_EQ(Direct(command("[cat]"), {Value("a"), Value(), Value("b")}).output(), "ab");
  EXPECT_EQ(Direct(command("[cat]")).output(), "");
  EXPECT_EQ(Direct(command("[echo, '$HOME; *', 010, '', é]")).output(), "$HOME; * 010  é\n");

  const TempFolder folder;
  const auto script = folder.write("script", "echo ran\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  EXPECT_THAT(error_of(Direct(command("['" + script.string() + "']")).run()), HasSubstr("Exec format error"));
}

TEST(Command, StreamsLargeValuesBothWays) {
  std::string large(8 << 20, 'x');
  large.back() = 'y';
  EXPECT_TRUE(Direct(command("[cat]"), {Value(large), Value(large)}).output() == large + large);
}

TEST(Command, MayLeaveItsInputUnread) {
  EXPECT_EQ(Direct(command("[head, -c, 3]"), {Value(std::string(8 << 20, 'x'))}).output(), "xxx");
}

TEST(Command, OutputIsBounded) {
  EXPECT_THAT(error_of(Direct(command("[cat, /dev/zero]")).run()), HasSubstr("output is past the limit"));
}

TEST(Command, FailureGivesTheStatusAndTheEndOfStandardError) {
  const std::string error = error_of(Direct(command("[sh, -c, 'seq 100000 >&2; exit 3']")).run());
  EXPECT_THAT(error, AllOf(StartsWith("'sh' exited with status 3: ..."), EndsWith("99999\n100000")));
  EXPECT_LT(error.size(), 1100);
  EXPECT_THAT(error_of(Direct(command("[sh, -c, 'kill -TERM $$']")).run()), HasSubstr("killed by SIGTERM"));
  EXPECT_THAT(error_of(Direct(command("[no-such-program]")).run()), HasSubstr("'no-such-program'"));
  EXPECT_THAT(error_of(Direct(command("[/no/such]")).run()), HasSubstr("'/no/such': No such file"));
}

TEST(Command, InheritsNoDescriptorsOrSignalSettings) {
  const int open_file = open("/dev/null", O_RDONLY);
  const auto handler = std::signal(SIGPIPE, SIG_IGN);
  std::jthread([] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    EXPECT_EQ(Direct(command("[ls, /proc/self/fd]")).output(), "0\n1\n2\n3\n");  // 3 is the listing's own
    const std::string masks = Direct(command("[cat, /proc/self/status]")).output();
    EXPECT_THAT(masks, HasSubstr("SigBlk:\t0000000000000000"));
    // Above these are the C library's own.
    EXPECT_THAT(masks, testing::ContainsRegex("SigIgn:\t.{9}0000000"));
  }).join();
  std::signal(SIGPIPE, handler);
  close(open_file);
}

TEST(Command, HasItsOwnGroupInOurSessionAndItsThreadsCpu) {
  std::jthread([] {
    const int cpu = sched_getcpu();
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_THAT(Direct(command("[cat, /proc/self/status]")).output(),
                HasSubstr(fmt::format("Cpus_allowed_list:\t{}\n", cpu)));
  }).join();
  std::istringstream ids(Direct(command("[cut, '-d ', '-f1,5,6', /proc/self/stat]")).output());
  pid_t process = 0;
  pid_t group = 0;
  pid_t session = 0;
  ASSERT_TRUE(ids >> process >> group >> session);
  EXPECT_EQ(group, process);
  EXPECT_EQ(session, getsid(0));
}

// A command whose own child writes its id to `file`, and sleeps.
Task sleeping_grandchild(const std::filesystem::path& file) {
  return command("[sh, -c, 'sleep 100 & echo $! > \"$0\"; wait', '" + file.string() + "']");
}

TEST(Command, CancellationKillsItsGroup) {
  const TempFolder folder;
  Direct sleeper(sleeping_grandchild(folder.path() / "id"));
  std::jthread running([&] { EXPECT_TRUE(sleeper.run()); });
  const pid_t grandchild = id_written_to(folder.path() / "id");
  EXPECT_FALSE(is_gone(grandchild));
  sleeper.cancel();
  EXPECT_TRUE(eventually([&] { return is_gone(grandchild); }));
}

TEST(Command, ItsGroupDiesWithAKilledNode) {
  const TempFolder folder;
  const pid_t node = fork();
  ASSERT_GE(node, 0);
  if (node == 0) _exit(Direct(sleeping_grandchild(folder.path() / "id")).run() ? 0 : 1);
  const pid_t grandchild = id_written_to(folder.path() / "id");
  EXPECT_FALSE(is_gone(grandchild));
  kill(node, SIGKILL);
  waitpid(node, nullptr, 0);
  EXPECT_TRUE(eventually([&] { return is_gone(grandchild); }));
}

TEST(Command, PeersRunOnlyWhatTheNodeNames) {
  CommandPolicy policy{{{"greet", {"echo", "hello"}}}};
  const auto objection = [&](const std::string& params, bool from_peer) {
    return command_kind(policy).objection({.params = params}, from_peer);
  };
  EXPECT_EQ(objection(R"({"name":"greet"})", true), std::nullopt);
  EXPECT_EQ(objection(R"({"name":"x"})", false), "has no command named 'x'");
  EXPECT_EQ(objection(R"({"argv":["id"]})", false), std::nullopt);
  EXPECT_THAT(objection(R"({"argv":["id"]})", true), Optional(HasSubstr("only its named commands")));
  policy.trust_peers = true;
  EXPECT_EQ(objection(R"({"argv":["id"]})", true), std::nullopt);
  for (const char* malformed : {"", "[", "[1]", R"({"name":"greet","argv":["id"]})", R"({"argv":[]})",
                                R"({"argv":[1]})", R"({"argv":"id"})", R"({"argv":["a\u0000b"]})"}) {
    EXPECT_THAT(objection(malformed, true), Optional(HasSubstr("params"))) << malformed;
  }
  EXPECT_EQ(Direct(*read_task("kind: command, params: {name: greet}")).run(policy)->text(), "hello\n");
  EXPECT_FALSE(command_kind(policy).pure);
}

TEST(Command, BadParamsAreRefusedWithTheirPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "needs params"},
      {", params: {args: [a]}", "did you mean 'argv'"},
      {", params: {argv: gzip -9}", "no shell splits it"},
      {", params: {argv: []}", "at least a program"},
      {", params: {argv: ['']}", "name is empty"},
      {R"(, params: {argv: [a, "b\0"]})", "NUL"},
      {", params: {name: a, argv: [b]}", "not both"}};
  for (const auto& [params, cause] : cases) {
    EXPECT_THAT(error_of(read_task("kind: command" + params)),
                AllOf(StartsWith("g.yaml:2:"), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace canopy
