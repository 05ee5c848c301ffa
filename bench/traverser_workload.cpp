#include <random>

#include "bench/subject.h"
#include "traverser/traverser.h"

namespace canopy::bench {

// 100 tasks of 1 to 100 ms a layer, each with 1 to 3 parents in the layer before and 10 kB to 1 MB on each
// edge, placed at random on two-core hosts behind 1 Gbit/s links.
double time_traverser(int tasks) {
  constexpr int kLayer = 100;
  constexpr int kHosts = 50;
  struct Host {
    PuId cores[2];
    ResourceId up;
    ResourceId down;
  };
  std::mt19937 random(tasks);
  const auto between = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };

  const Instant start = now();
  Traverser traverser;
  std::vector<Host> hosts(kHosts);
  for (Host& host : hosts) {
    host = {{traverser.add_pu(1), traverser.add_pu(1)},
            traverser.add_resource(125e6),
            traverser.add_resource(125e6)};
  }
  std::vector<std::pair<ActivityId, const Host*>> placed;
  for (int index = 0; index < tasks; ++index) {
    const Host& host = hosts[between(0, kHosts - 1)];
    const ActivityId task =
        traverser.add_task({{&host.cores[between(0, 1)], 1}, std::chrono::milliseconds(between(1, 100))});
    placed.emplace_back(task, &host);
    for (int parents = index < kLayer ? 0 : between(1, 3); parents > 0; --parents) {
      auto [before, source] = placed[(index / kLayer - 1) * kLayer + between(0, kLayer - 1)];
      if (source != &host) {
        const ResourceId links[] = {source->up, host.down};
        const ActivityId transfer =
            traverser.add_transfer({{}, static_cast<ByteCount>(between(10'000, 1'000'000)), links});
        traverser.add_dependency(std::exchange(before, transfer), transfer);
      }
      traverser.add_dependency(before, task);
    }
  }
  traverser.run();
  if (traverser.end(placed.back().first) >= kForever) throw Error("the graph did not finish");
  return to_seconds(now() - start);
}

}  // namespace canopy::bench
