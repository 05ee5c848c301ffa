#include "cli/site_arguments.h"

#include <algorithm>

#include "base/printable.h"
#include "cli/argument_checks.h"
#include "orchestrator/node/setup.h"
#include "orchestrator/sim/profiles.h"
#include "orchestrator/sim/scenario.h"

namespace canopy::cli {

std::vector<Option> SiteArguments::with_site_options(std::vector<Option> own) {
  own.insert(own.begin(), {"TOPOLOGY", &topology, "A topology file", true});
  own.push_back(
      {"--profiles", &profiles, "From `canopy profiles export`: real times and slowdowns for like PUs"});
  own.push_back({"--seed", &seed, "For all that is random (default 0)"});
  own.push_back({"--noise", &noise, "The standard deviation of each task's time, such as 10%"});
  return own;
}

sim::Options SiteArguments::read_options() const {
  return {.seed = seed.value_or(0), .noise = blame("--noise", sim::parse_share(noise))};
}

sim::Site SiteArguments::read_site() const {
  return sim::model_site(load_topology(topology).value(), describe_kinds).value();
}

std::vector<std::string> SiteArguments::add_profiles(sim::Site& site,
                                                     const std::vector<std::string>& more) const {
  std::vector<std::string> files = profiles;
  files.insert(files.end(), more.begin(), more.end());
  const std::vector<std::size_t> unused = sim::give_profiles(site, sim::load_profiles(files).value()).value();
  std::vector<std::string> used;
  for (std::size_t index = 0; index < files.size(); ++index) {
    if (std::ranges::count(unused, index) == 0) {
      used.push_back(files[index]);
    } else if (index < profiles.size()) {
      fmt::print(stderr, "canopy: no node has a PU like those of {}\n", printable(files[index]));
    }
  }
  return used;
}

sim::NodeId SiteArguments::find_node(const sim::Site& site, const std::string& name) const {
  return blame(topology, site.find(name));
}

}  // namespace canopy::cli
