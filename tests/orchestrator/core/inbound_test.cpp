#include "orchestrator/core/inbound.h"

#include <gtest/gtest.h>

#include "orchestrator/core/store.h"
#include "tasks/one_off.h"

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

}  // namespace
}  // namespace canopy
