#include "hwgraph/law_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "base/yaml_values.h"
#include "hwgraph/declared.h"

namespace canopy {
namespace {

constexpr std::size_t kMostSpeeds = 4096;
constexpr std::size_t kMostLaws = 64;

double number_within(const Yaml& value, double least, double most, std::string_view what) {
  const double number = value.number();
  if (number < least || number > most) value.fail(fmt::format("{} is from {} to {}", what, least, most));
  return number;
}

double read_speed(const Yaml& value) { return number_within(value, 0.001, 1, "a relative speed"); }

bool has_figures(const Yaml& map) {
  return std::ranges::any_of(map.entries(),
                             [](const auto& entry) { return entry.first != "law" && entry.first != "pus"; });
}

TenancyLaw read_tenancy(const Yaml& map) {
  map.allow_keys({"law", "pus", "speeds"});
  TenancyLaw law;
  if (!has_figures(map)) return law;
  for (const Yaml& speed : map.at("speeds").items()) law.speeds.push_back(read_speed(speed));
  if (law.speeds.size() > kMostSpeeds) map.at("speeds").fail(fmt::format("more than {} speeds", kMostSpeeds));
  return law;
}

CacheLaw read_cache(const Yaml& map) {
  map.allow_keys({"law", "pus", "speed", "at", "limit"});
  if (!has_figures(map)) return {};
  CacheLaw law{read_speed(map.at("speed")), read_bandwidth(map.at("at"))};
  if (const auto limit = map.find("limit")) law.limit = read_bandwidth(*limit);
  return law;
}

MemoryLaw read_memory(const Yaml& map) {
  map.allow_keys({"law", "pus", "peak", "normal_bw", "intensive_bw", "mrmc", "cbp", "tbwdc", "rate"});
  if (!has_figures(map)) return {};
  const MemoryLaw law{read_bandwidth(map.at("peak")),
                      map.at("normal_bw").bandwidth(),
                      map.at("intensive_bw").bandwidth(),
                      number_within(map.at("mrmc"), 0, 100, "mrmc, a percentage,"),
                      read_bandwidth(map.at("cbp")),
                      map.at("tbwdc").bandwidth(),
                      number_within(map.at("rate"), 0, 1e6, "rate, in percent for each GB/s,")};
  if (law.intensive_bw < law.normal_bw) map.at("intensive_bw").fail("intensive_bw cannot be below normal_bw");
  return law;
}

std::string figures_json(const TenancyLaw& law) {
  return fmt::format(R"("speeds": [{}])", fmt::join(law.speeds, ", "));
}

std::string figures_json(const CacheLaw& law) {
  return fmt::format(R"("speed": {}, "at": "{}B/s"{})", law.speed, law.at,
                     std::isfinite(law.limit) ? fmt::format(R"(, "limit": "{}B/s")", law.limit) : "");
}

std::string figures_json(const MemoryLaw& law) {
  return fmt::format(R"("peak": "{}B/s", "normal_bw": "{}B/s", "intensive_bw": "{}B/s", "mrmc": {}, )"
                     R"("cbp": "{}B/s", "tbwdc": "{}B/s", "rate": {})",
                     law.peak, law.normal_bw, law.intensive_bw, law.mrmc, law.cbp, law.tbwdc, law.rate);
}

}  // namespace

bool slows_nobody(const LawTerms& terms) {
  if (const auto* tenancy = std::get_if<TenancyLaw>(&terms)) return tenancy->speeds.empty();
  if (const auto* cache = std::get_if<CacheLaw>(&terms)) return cache->speed == 1;
  return !std::isfinite(std::get<MemoryLaw>(terms).peak);
}

SlowdownLaw read_law(const Yaml& map) {
  const std::size_t type = read_choice(map.at("law"), "law", kLawNames);
  SlowdownLaw law{type == 0   ? LawTerms(read_tenancy(map))
                  : type == 1 ? LawTerms(read_cache(map))
                              : LawTerms(read_memory(map))};
  if (const auto pus = map.find("pus")) law.pus = pus->text();
  return law;
}

std::vector<SlowdownLaw> read_laws(const Yaml& list, const Component& component) {
  std::vector<SlowdownLaw> laws;
  for (const Yaml& map : list.items()) {
    if (laws.size() == kMostLaws) list.fail(fmt::format("more than {} laws", kMostLaws));
    SlowdownLaw law = read_law(map);
    if (component.role == Role::pu && !std::holds_alternative<TenancyLaw>(law.terms))
      map.at("law").fail("a PU's law is tenancy; the others are for what its path crosses");
    for (const SlowdownLaw& earlier : laws) {
      if (earlier.terms.index() == law.terms.index() && (earlier.pus.empty() || earlier.pus == law.pus))
        map.fail("an earlier law of the same name already covers these PUs");
    }
    laws.push_back(std::move(law));
  }
  return laws;
}

PeakRates read_peak(const Yaml& map) {
  map.allow_keys({"operations", "memory", "copy"});
  PeakRates peak;
  if (const auto operations = map.find("operations"))
    peak.operations = number_within(*operations, 1, 1e21, "a count of operations a second");
  if (const auto memory = map.find("memory")) peak.memory = read_bandwidth(*memory);
  if (const auto copy = map.find("copy")) peak.copy = read_bandwidth(*copy);
  return peak;
}

std::string law_json(const SlowdownLaw& law) {
  std::string json = fmt::format(R"({{"law": "{}")", kLawNames[law.terms.index()]);
  if (!law.pus.empty()) json += R"(, "pus": )" + json_string(law.pus);
  if (!slows_nobody(law.terms))
    json += ", " + std::visit([](const auto& terms) { return figures_json(terms); }, law.terms);
  return json + "}";
}

std::string peak_json(const PeakRates& peak) {
  std::vector<std::string> fields;
  if (peak.operations > 0) fields.push_back(fmt::format(R"("operations": {})", peak.operations));
  if (peak.memory > 0) fields.push_back(fmt::format(R"("memory": "{}B/s")", peak.memory));
  if (peak.copy > 0) fields.push_back(fmt::format(R"("copy": "{}B/s")", peak.copy));
  return fmt::format("{{{}}}", fmt::join(fields, ", "));
}

}  // namespace canopy
