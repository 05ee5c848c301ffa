#include <deque>

#include "base/files.h"
#include "orchestrator/wire/address.h"
#include "orchestrator/wire/bundle.h"
#include "orchestrator/wire/dialer.h"
#include "orchestrator/wire/home.h"
#include "orchestrator/wire/store.h"
#include "orchestrator/wire/token.h"
#include "tests/orchestrator/wire/scripted_node.h"

namespace canopy::wire {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::error_of;
using test::eventually;
using test::ScriptedNode;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A peer that reads only when told to.
class Caller {
 public:
  explicit Caller(const std::string& node)
      : local_(node), dialer_(context_, local_->address(), nullptr, new_routing_id(), 0) {}
  explicit Caller(const Credentials& credentials, const std::string& routing_id = new_routing_id())
      : dialer_(context_, credentials.address, &credentials, routing_id, 0) {}

  void send(Message message) { send(pack(encoder_.encode({std::move(message)}).value())); }
  void send(Parcel parcel) { ASSERT_EQ(send_parcel(dialer_.socket(), {}, parcel), Sent::yes); }

  Message next() {
    const auto take = [this](Result<Envelope>&& envelope) { unread_.push_back(envelope->message); };
    const auto has_one = [&] {
      std::optional<Parcel> parcel = unread_.empty() ? receive_parcel(dialer_.socket()) : std::nullopt;
      if (parcel) unpack_each(std::move(*parcel), nullptr, take);
      return !unread_.empty();
    };
    if (!eventually(has_one)) throw Error("no message came");
    Message first = std::move(unread_.front());
    unread_.pop_front();
    return first;
  }

 private:
  std::optional<LocalSocket> local_;
  zmq::context_t context_;
  Dialer dialer_;
  Encoder encoder_;
  std::deque<Message> unread_;
};

void echo(Transport& transport, PeerId peer, const Message& message) { transport.send(peer, {message}); }

class Links : public testing::Test {
 protected:
  TransportConfig server() const { return {.name = "server", .listen = port_.address()}; }
  TransportConfig camera() const {
    return {.name = "cam", .parent_name = "server", .parent_address = port_.address()};
  }

  Credentials invited(const Guest& guest) const {
    const std::string token = invite("server", port_.address(), guest).value();
    accept_client_invitation("server", write_token(as_client(read_token(token).value()))).value();
    return *client_credentials("server").value();
  }

  // Sends heartbeats until one arrives, and returns the child's id.
  static PeerId join(ScriptedNode& child, ScriptedNode& parent) {
    static std::int32_t mark = 0;
    ++mark;
    PeerId id = kParent;
    EXPECT_TRUE(eventually([&] {
      child.send(kParent, Heartbeat{"cam", mark});
      for (const auto& arrival : parent.all<Heartbeat>()) {
        if (std::get<Heartbeat>(arrival.envelope.message).pid == mark) id = arrival.peer;
      }
      return id != kParent;
    }));
    return id;
  }

  static std::string rejection_of(ScriptedNode& child) {
    std::optional<std::string> rejection;
    eventually([&] { return (rejection = child.rejection()).has_value(); });
    return rejection.value_or("(none)");
  }

  test::Home home_;
  ReservedPort port_;

 private:
  static Invitation as_client(Invitation invitation) {
    invitation.guest.role = PeerRole::client;
    return invitation;
  }
};

TEST_F(Links, SecretsArePrivateVersionedAndStable) {
  const KeyPair keys = node_keys("server").value();
  EXPECT_EQ(node_keys("server")->secret_key, keys.secret_key);
  EXPECT_NE(node_keys("cam")->secret_key, keys.secret_key);
  const fs::path file = node_folder("server") / "key";
  EXPECT_EQ(fs::status(file).permissions(), fs::perms(0600));
  fs::permissions(node_folder("server"), fs::perms::all);
  EXPECT_EQ(fs::status(node_state_folder("server")).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(node_folder("server")).permissions(), fs::perms::owner_all);
  replace_file(file, "format: 2\n").value();
  EXPECT_THAT(error_of(node_keys("server")), HasSubstr("key:1:9: another version"));
  EXPECT_EQ(node_folder("../x").parent_path(), node_folder("x").parent_path());
}

TEST_F(Links, ATokenIsCheckedBeforeItIsStored) {
  const std::string token = invite("server", port_.address(), {PeerRole::child, "cam"}).value();
  EXPECT_THAT(error_of(accept_invitation("other", {"server"}, token)), HasSubstr("for the node 'cam'"));
  EXPECT_THAT(error_of(accept_invitation("cam", {"rack"}, token)), HasSubstr("invitation to 'server'"));
  EXPECT_THAT(error_of(accept_client_invitation("server", token)), HasSubstr("for a node"));
  for (std::size_t i = 0; i < token.size(); ++i) {
    std::string slip = token;
    slip[i] = slip[i] == 'A' ? 'B' : 'A';
    EXPECT_FALSE(accept_invitation("cam", {"server"}, slip));
    EXPECT_FALSE(accept_invitation("cam", {"server"}, token.substr(0, i)));
  }
  EXPECT_FALSE(fs::exists(node_folder("cam") / "parents"));
  EXPECT_TRUE(
      accept_invitation("cam", {"server"}, " " + token.substr(0, 80) + "\r\n" + token.substr(80) + "\n"));
}

TEST_F(Links, OpeningNamesWhatIsInTheWay) {
  const ScriptedNode first(server());
  EXPECT_THAT(error_of(Transport::open({.name = "server"})), HasSubstr("already running"));
  EXPECT_TRUE(LocalSocket::is_served("server"));
  EXPECT_THAT(error_of(Transport::open({.name = "other", .listen = port_.address()})),
              HasSubstr("already in use"));
  // An address kept for documentation; nothing is sent to it.
  EXPECT_THAT(error_of(child_credentials("cam", "server", "tcp://192.0.2.1:7700")),
              HasSubstr("canopy invite"));
}

TEST_F(Links, TheLocalSocketWorksUnderAVeryLongHome) {
  setenv("CANOPY_HOME", (canopy_home() / std::string(200, 'a') / std::string(200, 'b')).c_str(), 1);
  ScriptedNode node({.name = "server"}, echo);
  Caller client("server");
  client.send(Cancel{5});
  EXPECT_EQ(std::get<Cancel>(client.next()).tag, 5);
  EXPECT_EQ(node.arrival<Cancel>().role, PeerRole::client);
}

TEST_F(Links, NeighboursJoinWhicheverStartsFirstAndAnAbsentParentIsNoRejection) {
  ScriptedNode child(camera());
  child.send(kParent, Cancel{1});
  std::this_thread::sleep_for(200ms);
  EXPECT_EQ(child.rejection(), std::nullopt);
  TransportConfig by_name = server();
  by_name.listen.replace(6, 9, "localhost");
  ScriptedNode parent(by_name);
  const PeerId id = join(child, parent);
  EXPECT_EQ(parent.arrival<Heartbeat>().role, PeerRole::child);
  EXPECT_THAT(parent.all<Cancel>(), IsEmpty()) << "what was sent during an outage must not arrive later";

  const Value data(std::string(3'000'000, 'x'));
  parent.send(id, Chunk{.size = data.size(), .piece = data});
  EXPECT_TRUE(child.message<Chunk>().piece.text() == data.text());
  EXPECT_EQ(child.arrival<Chunk>().peer, kParent);
  EXPECT_EQ(child.arrival<Chunk>().role, PeerRole::parent);
}

TEST_F(Links, AnUnlistedKeyIsRefusedUntilItIsListed) {
  const std::string token = invite("server", port_.address(), {PeerRole::child, "cam"}).value();
  const fs::path listing = node_folder("server") / "children" / "cam";
  const fs::path aside = canopy_home() / "aside";
  fs::rename(listing, aside);
  const test::Home elsewhere;
  accept_invitation("cam", {"server"}, token).value();
  ScriptedNode child(camera());
  home_.use();
  ScriptedNode parent(server());

  EXPECT_THAT(rejection_of(child), HasSubstr("does not list this node's key"));
  child.send(kParent, Heartbeat{"cam"});
  EXPECT_THAT(parent.all<Heartbeat>(), IsEmpty());
  fs::rename(aside, listing);
  join(child, parent);
  EXPECT_EQ(child.rejection(), std::nullopt);
}

TEST_F(Links, AWrongKeyForTheParentIsToldApart) {
  const test::Home elsewhere;
  ScriptedNode child(camera());
  home_.use();
  const ScriptedNode parent(server());
  EXPECT_THAT(rejection_of(child), HasSubstr("does not have the key that this node expects"));
}

TEST_F(Links, AKeyHasOneRoleAndAChildsHasOneName) {
  ScriptedNode parent(server());
  Caller child(invited({PeerRole::child, "cam"}));
  child.send(Hello{});
  EXPECT_THAT(std::get<RequestError>(child.next()).cause, HasSubstr("not for a client"));
  child.send(Heartbeat{"other"});
  EXPECT_THAT(std::get<JoinRefused>(child.next()).reason, HasSubstr("listed for the node 'cam'"));
  Caller client(invited({PeerRole::client, "cam"}));
  client.send(Heartbeat{"cam"});
  EXPECT_THAT(std::get<JoinRefused>(client.next()).reason, HasSubstr("not for a node"));

  client.send(Hello{});
  EXPECT_EQ(parent.arrival<Hello>().role, PeerRole::client);
  EXPECT_EQ(parent.all<Hello>().size(), 1);
  EXPECT_THAT(parent.all<Heartbeat>(), IsEmpty());
}

TEST_F(Links, AReconnectKeepsTheIdAndADropChangesIt) {
  ScriptedNode parent(server());
  const Credentials credentials = invited({PeerRole::child, "cam"});
  const std::string routing_id = new_routing_id();
  std::optional<Caller> child(std::in_place, credentials, routing_id);
  child->send(Heartbeat{"cam"});
  const PeerId id = parent.arrival<Heartbeat>().peer;
  child.reset();
  parent.send(id, Leaving{});
  child.emplace(credentials, routing_id);
  child->send(Heartbeat{"cam"});
  EXPECT_EQ(parent.arrival<Heartbeat>(1).peer, id);
  parent.drop(id);
  child->send(Heartbeat{"cam"});
  EXPECT_NE(parent.arrival<Heartbeat>(2).peer, id);
  EXPECT_THAT(parent.closed(), IsEmpty());
}

TEST_F(Links, ARestartedChildIsANewPeerThatIsServed) {
  ScriptedNode parent(server());
  PeerId previous = kParent;
  for (std::uint64_t restart = 0; restart < 20; ++restart) {
    ScriptedNode child(camera());
    const PeerId id = join(child, parent);
    EXPECT_GT(id, std::exchange(previous, id));
    parent.send(id, Cancel{restart});
    EXPECT_EQ(child.message<Cancel>().tag, restart);
    child.send(kParent, Leaving{});
  }
  EXPECT_EQ(parent.arrival<Leaving>(19).peer, previous);
  EXPECT_THAT(parent.closed(), Contains(parent.arrival<Heartbeat>().peer));
  EXPECT_THAT(parent.closed(), testing::Not(Contains(previous)));
}

TEST_F(Links, AChildHearsItsParentsLastWordsAndFindsItAgain) {
  ScriptedNode child(camera());
  for (std::size_t restart = 0; restart < 3; ++restart) {
    ScriptedNode parent(server());
    parent.send(join(child, parent), Leaving{});
  }
  EXPECT_EQ(child.arrival<Leaving>(2).peer, kParent);
}

TEST_F(Links, BurstsArriveWholeAndInOrder) {
  constexpr std::uint64_t kCount = 100'000;
  ScriptedNode parent(server());
  Caller client("server");
  client.send(Hello{});
  const PeerId id = parent.arrival<Hello>().peer;
  for (std::uint64_t tag = 0; tag < kCount; ++tag) parent.send(id, Cancel{tag});
  for (std::uint64_t tag = 0; tag < kCount; ++tag) ASSERT_EQ(std::get<Cancel>(client.next()).tag, tag);

  ScriptedNode child(camera());
  join(child, parent);
  for (std::uint64_t tag = 0; tag < kCount / 4; ++tag) child.send(kParent, Cancel{tag});
  EXPECT_EQ(parent.message<Cancel>(kCount / 4 - 1).tag, kCount / 4 - 1);
  EXPECT_THAT(parent.closed(), IsEmpty());
}

TEST_F(Links, LargeMessagesCrossTcpInSmallFrames) {
  ScriptedNode node(server());
  Caller client(invited({PeerRole::client, "laptop"}));
  client.send(Hello{});
  const PeerId id = node.arrival<Hello>().peer;
  std::size_t count = 0;
  for (const std::size_t size : {(1 << 20) - 1, 1 << 20, 2 << 20, 3'000'001}) {
    std::string text;
    while (text.size() < size) text += std::to_string(text.size());
    text.resize(size);
    const Report sent{1, {.reason = text, .outputs = {{"a", Value(text)}, {"b", Value(text.substr(1))}}}};
    client.send(sent);
    node.send(id, node.message<Report>(count++));
    const RunReport back = std::get<Report>(client.next()).report;
    EXPECT_TRUE(back.reason == text && back.outputs.at(0).value.text() == text &&
                back.outputs.at(1).value.text() == text.substr(1))
        << size;
  }
}

TEST_F(Links, SendsFromAnotherThreadHideNoArrival) {
  ScriptedNode node({.name = "server"});
  Caller client("server");
  client.send(Hello{});
  const PeerId id = node.arrival<Hello>().peer;
  for (std::uint64_t round = 0; round < 200; ++round) {
    client.send(Cancel{round});
    for (int i = 0; i < 20; ++i) node.send(id, Watch{});
    ASSERT_EQ(node.message<Cancel>(round).tag, round);
  }
}

TEST_F(Links, AStalledPeerIsClosedAtEachLimitAndToldSo) {
  const Value large(std::string(100'000, 'x'));
  const std::vector<std::pair<QueueLimits, Message>> cases = {
      {{.messages = 500}, Cancel{}},
      {{.bytes = 1'000'000}, Chunk{.size = large.size(), .piece = large}},
      {{.messages = ~0U, .bytes = ~0U, .stall = 50ms}, Cancel{}},
  };
  for (const auto& [limits, message] : cases) {
    ScriptedNode node({.name = "server", .queue = limits});
    Caller stalled("server");
    stalled.send(Hello{});
    const PeerId id = node.arrival<Hello>().peer;
    ASSERT_TRUE(eventually([&node, id, &sent = message] {
      for (int i = 0; i < 200; ++i) node.send(id, sent);
      return !node.closed().empty();
    }));
    EXPECT_THAT(node.closed(), ElementsAre(id));

    Caller other("server");
    other.send(Hello{});
    node.send(node.arrival<Hello>(1).peer, Cancel{9});
    EXPECT_EQ(std::get<Cancel>(other.next()).tag, 9);
    Message last = stalled.next();
    while (last.index() == message.index()) last = stalled.next();
    EXPECT_THAT(std::get<RequestError>(last).cause, HasSubstr("not being read"));
  }
}

TEST_F(Links, AClientThatHasGoneIsReportedOnASend) {
  ScriptedNode node({.name = "server"});
  std::optional<Caller> client("server");
  client->send(Watch{});
  const PeerId id = node.arrival<Watch>().peer;
  client.reset();
  EXPECT_TRUE(eventually([&] {
    node.send(id, Welcome{});
    return !node.closed().empty();
  }));
  EXPECT_THAT(node.closed(), ElementsAre(id));
}

TEST_F(Links, BadMessagesInEitherDirectionLeaveTheLinkAlive) {
  ScriptedNode node({.name = "server"});
  Caller client("server");
  client.send(Parcel{zmq::message_t(std::string_view("not a message"))});
  EXPECT_THAT(std::get<RequestError>(client.next()).cause, HasSubstr("not Canopy's"));
  EXPECT_THAT(node.warnings(), ElementsAre(HasSubstr("not Canopy's")));

  client.send(Hello{});
  const PeerId id = node.arrival<Hello>().peer;
  const std::vector<NamedValue> outputs(3000, {"out", Value(std::string(1 << 20, 'x'))});
  node.send(id, Report{4, {.run = 2, .outcome = Outcome::ok, .outputs = outputs}});
  const auto report = std::get<Report>(client.next());
  EXPECT_EQ(report.tag, 4);
  EXPECT_EQ(report.report.outcome, Outcome::failed);
  EXPECT_THAT(report.report.reason, HasSubstr("limit of 2GiB"));
}

TEST_F(Links, ARefusalFollowsTheRepliesThatWereHeldBack) {
  constexpr std::uint64_t kReplies = 30;
  ScriptedNode node({.name = "server"}, [](Transport& transport, PeerId peer, const Message& message) {
    if (!std::holds_alternative<Watch>(message)) return;
    for (std::uint64_t tag = 0; tag < kReplies; ++tag) transport.send(peer, {Cancel{tag}});
  });
  // One frame, so that the node meets the fault with the replies still in hand.
  Encoder encoder;
  Bundler bundler;
  const Instant time = now();
  const auto hold = [&](const Encoded& message) { return bundler.hold(message, 1, time); };
  for (int i = 0; i < 100; ++i) hold(encoder.encode({Hello{}}).value());
  ASSERT_TRUE(hold(encoder.encode({Watch{}}).value()) && hold({}));
  Caller client("server");
  client.send(pack(bundler.take().value()));
  for (std::uint64_t tag = 0; tag < kReplies; ++tag) ASSERT_EQ(std::get<Cancel>(client.next()).tag, tag);
  EXPECT_THAT(std::get<RequestError>(client.next()).cause, HasSubstr("cut short"));
}

TEST_F(Links, ClientsShareOneBudgetForTheInputsThatAreKept) {
  ScriptedNode node(
      {.name = "server", .kept_input_bytes = 50'000},
      [](Transport& transport, PeerId peer, const Message&) { transport.send(peer, {Hello{}}); });
  const Submit submit{1,
                      std::make_shared<const Graph>(Graph{.inputs = {{"model"}}}),
                      {Value(std::string(10'000, 'x')).with_digest()}};
  const auto allowance_of = [&](Caller& client) -> ByteCount {
    client.send(submit);
    const Message first = client.next();
    if (!std::holds_alternative<Credit>(first)) return 0;
    client.next();
    return std::get<Credit>(first).received;
  };
  Caller first("server");
  Caller second("server");
  Caller third("server");
  EXPECT_EQ(allowance_of(first), 40'000);
  EXPECT_EQ(allowance_of(second), 10'000);
  EXPECT_EQ(allowance_of(third), 0);
  node.drop(node.arrival<Submit>().peer);
  EXPECT_EQ(allowance_of(third), 40'000);
}

TEST_F(Links, AnEmulatedLinkPacesAndDelaysBothDirections) {
  ScriptedNode parent(server());
  TransportConfig config = camera();
  config.emulated_link = LinkSpec{1e6, 30ms};
  ScriptedNode child(config);
  const PeerId id = join(child, parent);
  const Value data(std::string(20'000, 'x'));
  const Instant start = now();
  for (std::uint32_t i = 0; i < 3; ++i) {
    child.send(kParent, Chunk{.slot = i, .size = data.size(), .piece = data});
    parent.send(id, Chunk{.slot = i, .size = data.size(), .piece = data});
  }
  for (ScriptedNode* node : {&parent, &child}) {
    for (std::uint32_t i = 0; i < 3; ++i) {
      EXPECT_EQ(node->message<Chunk>(i).slot, i);
      EXPECT_GE(node->arrival<Chunk>(i).time - start, 30ms + 20ms * (i + 1));
    }
  }
}

TEST_F(Links, AnIdleTransportSleeps) {
  ScriptedNode parent(server());
  ScriptedNode child(camera());
  join(child, parent);
  EXPECT_TRUE(eventually([&] {
    const std::size_t before = parent.wakeups() + child.wakeups();
    std::this_thread::sleep_for(300ms);
    return parent.wakeups() + child.wakeups() == before;
  }));
}

}  // namespace
}  // namespace canopy::wire
