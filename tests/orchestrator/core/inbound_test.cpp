#include "orchestrator/core/inbound.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace canopy
