#include "orchestrator/core/inbound.h"

#include <gtest/gtest.h>

#include "orchestrator/core/store.h"
#include "tasks/one_off.h"
#include "tests/orchestrator/core/cluster.h"

namespace canopy {
namespace {

TEST(Inbound, OneValueIsAssembledFromFewTransfersAtOnce) {
  Context context;
  Peers peers(context);
  Inbound inbound(context, peers);
  const auto is_begun = [&](std::uint64_t transfer, std::uint32_t slot) {
    context.loopback = {};
    inbound.on_chunk({},
                     {.transfer = {1, transfer},
                      .purpose = Chunk::For::input,
                      .slot = slot,
                      .size = 100,
                      .piece = Value("a start")},
                     true);
    return !context.loopback.empty() && std::get<Credit>(context.loopback.front()).received > 0;
  };
  for (std::uint64_t transfer = 1; transfer <= 3; ++transfer) EXPECT_TRUE(is_begun(transfer, 0));
  EXPECT_FALSE(is_begun(4, 0));
  EXPECT_TRUE(is_begun(5, 1));
  context.now += 6s;
  EXPECT_TRUE(is_begun(4, 0)) << "it takes the place of one that has stalled";
}

TEST(Inbound, OnlyWhatMatchesItsDigestReachesTheCache) {
  Context context;
  Peers peers(context);
  Inbound inbound(context, peers);
  Store store(10'000);
  const auto arrives = [&](const Digest& name) {
    inbound.on_chunk({}, {.digest = name, .size = 4, .piece = Value("da")}, true);
    inbound.on_chunk({}, {.digest = name, .size = 4, .offset = 2, .piece = Value("ta")}, true);
    bool arrived = false;
    for (; !context.loopback.empty(); context.loopback.pop()) {
      if (const auto* whole = std::get_if<Chunk>(&context.loopback.front())) {
        store.cache(whole->piece);
        arrived = whole->piece.known_digest() == name;
      }
    }
    return arrived;
  };
  std::vector<Effect> effects;
  context.effects = &effects;
  const Digest digest = Value("data").digest();
  EXPECT_FALSE(arrives(Value("other").digest()));
  const Digest one_off = new_one_off_name();
  EXPECT_TRUE(arrives(one_off));
  EXPECT_FALSE(store.find(one_off) || store.find(digest));
  EXPECT_TRUE(arrives(digest));
  EXPECT_EQ(store.find(digest).value().text(), "data");
}

// What a task on `cloud` receives from `cam`, if `tamper` changes each message on the last link.
std::optional<Value> received(const Value& input, const std::function<void(Envelope&)>& tamper,
                              bool is_private = false) {
  test::Cluster cluster(test::kSite,
                        [&](CoreConfig& config) { config.is_private = is_private && config.name == "site"; });
  cluster.sees = [&](const std::string&, const std::string& to, const Envelope& envelope) {
    if (to == "cloud") tamper(const_cast<Envelope&>(envelope));
  };
  const Graph graph = test::Cluster::graph(
      "{deadline: 2s, inputs: [in], tasks: [{id: t, kind: spin, time: 1ms, after: [in], node: cloud}]}");
  cluster.wait(cluster.submit("cam", std::make_shared<const Graph>(graph), {input}));
  return cluster.starts.empty() ? std::nullopt : std::optional(cluster.starts[0].launch.inputs.at(0));
}

TEST(Inbound, AOneOffInputIsTakenOnlyFromWhereItWasOffered) {
  const Value input = Value(std::string(100'000, 'x')).with_digest(new_one_off_name());
  for (const bool is_private : {false, true})
    EXPECT_TRUE(received(input, [](Envelope&) {}, is_private).value().text() == input.text());
  EXPECT_FALSE(received(input, [](Envelope& envelope) {
    if (std::holds_alternative<Chunk>(envelope.message)) envelope.trace.insert(envelope.trace.begin(), 7);
  }));
}

TEST(Inbound, AnInputThatWasOfferedByItsDigestCannotBeDeliveredUnchecked) {
  PartId part;
  EXPECT_FALSE(received(Value(std::string(100'000, 'x')).with_digest(), [&](Envelope& envelope) {
    if (const auto* offer = std::get_if<Offer>(&envelope.message)) part = offer->part;
    if (auto* chunk = std::get_if<Chunk>(&envelope.message)) {
      chunk->purpose = Chunk::For::input;
      chunk->part = part;
    }
  }));
}

TEST(Inbound, ADigestThatAPeerClaimsForAnInlineValueIsDropped) {
  const Layout text{ElementType::text};
  const Value given = received(Value("small"), [&](Envelope& envelope) {
                        if (auto* offer = std::get_if<Offer>(&envelope.message))
                          offer->inputs.at(0).value =
                              Value("forged", text).with_digest(Value("a model").digest());
                      }).value();
  EXPECT_EQ(given.text(), "forged");
  EXPECT_EQ(given.layout(), text);
  EXPECT_FALSE(given.known_digest());
}

}  // namespace
}  // namespace canopy
