#include "predictors/profiles.h"

#include <fmt/ranges.h>

#include <map>

#include "base/files.h"
#include "base/json.h"
#include "base/numbers.h"

namespace canopy {
namespace {

constexpr std::string_view kFormatKey = "canopy_profiles";
constexpr std::int64_t kFormatVersion = 1;
constexpr std::size_t kMostLaws = 256;

// In the order of the keys, so that equal data gives equal files.
template <class Map, class ToJson>
std::string by_work_json(const Map& values, ToJson to_json) {
  std::vector<std::string> fields;
  fields.reserve(values.size());
  for (const auto& [work, value] : std::map(values.begin(), values.end()))
    fields.push_back(fmt::format(R"("{:016x}": {})", work, to_json(value)));
  return fmt::format("{{{}}}", fmt::join(fields, ", "));
}

template <class Map, class Read>
void read_by_work(const Yaml& map, Map& values, Read read) {
  for (const auto& [key, value] : map.entries()) {
    const auto work = parse_number<std::uint64_t>(key, 16);
    if (!work) value.fail("its key is not a task's hash");
    if (values.size() == MeasuredLaw::kMostUses) map.fail(fmt::format("more than {} tasks", values.size()));
    values[*work] = read(value);
  }
}

std::string calibration_json(const PuCalibration& calibration) {
  const auto use_json = [](ResourceUse use) { return fmt::format("[{}, {}]", use.demand, use.felt); };
  std::vector<std::string> laws;
  laws.reserve(calibration.laws.size());
  for (const MeasuredLaw& law : calibration.laws) {
    laws.push_back(fmt::format("\n    {{\"part\": {}, \"slowdown\": {}, \"uses\": {}}}",
                               json_string(law.part), law_json({law.terms}),
                               by_work_json(law.uses, use_json)));
  }
  return fmt::format(R"({{"peak": {}, "laws": [{}]}})", peak_json(calibration.peak), fmt::join(laws, ","));
}

ResourceUse read_use(const Yaml& pair) {
  constexpr double kMostUse = 1e18;
  const std::vector<Yaml> figures = pair.items();
  if (figures.size() != 2) pair.fail("a use is a pair of numbers");
  for (const Yaml& figure : figures) {
    if (figure.number() < 0 || figure.number() > kMostUse) figure.fail("a use is out of range");
  }
  return {figures[0].number(), figures[1].number()};
}

std::shared_ptr<const PuCalibration> read_calibration(const Yaml& map) {
  map.allow_keys({"peak", "laws"});
  PuCalibration calibration{read_peak(map.at("peak"))};
  for (const Yaml& entry : map.at("laws").items()) {
    if (calibration.laws.size() == kMostLaws) entry.fail(fmt::format("more than {} laws", kMostLaws));
    entry.allow_keys({"part", "slowdown", "uses"});
    calibration.laws.push_back({entry.at("part").text(), read_law(entry.at("slowdown")).terms});
    read_by_work(entry.at("uses"), calibration.laws.back().uses, read_use);
  }
  return std::make_shared<const PuCalibration>(std::move(calibration));
}

std::unique_ptr<PuProfiles> read_pu(const Yaml& map) {
  map.allow_keys({"class", "model", "power_mode", "calibration", "outputs", "times", "retrainings"});
  const auto text_of = [&](std::string_view key) { return map.find(key) ? map.at(key).text() : ""; };
  auto pu = std::make_unique<PuProfiles>();
  pu->pu_class = map.at("class").text();
  pu->model = text_of("model");
  pu->power_mode = text_of("power_mode");
  pu->times = map.at("times").unwrap(ProfilePredictor::parse(map.at("times").text()));
  read_by_work(map.at("outputs"), pu->outputs, [](const Yaml& size) { return size.size(); });
  if (const auto calibration = map.find("calibration")) pu->calibration = read_calibration(*calibration);
  if (const auto retrainings = map.find("retrainings"))
    pu->retrainings = std::make_shared<RetrainingProfiler>(RetrainingProfiler::read(*retrainings));
  return pu;
}

}  // namespace

std::string Profiles::serialise() const {
  std::vector<std::string> entries;
  entries.reserve(pus.size());
  for (const auto& pu : pus) {
    entries.push_back(
        fmt::format("\n  {{\"class\": {}, \"model\": {}, \"power_mode\": {},\n   \"calibration\": {},\n"
                    "   \"outputs\": {},\n   \"times\": {},\n   \"retrainings\": {}}}",
                    json_string(pu->pu_class), json_string(pu->model), json_string(pu->power_mode),
                    pu->calibration ? calibration_json(*pu->calibration) : "null",
                    by_work_json(pu->outputs, [](ByteCount size) { return fmt::format(R"("{}B")", size); }),
                    json_string(pu->times.serialise()), pu->retrainings ? pu->retrainings->json() : "null"));
  }
  return fmt::format("{{\"{}\": {}, \"node\": {}, \"pus\": [{}]}}\n", kFormatKey, kFormatVersion,
                     json_string(node), fmt::join(entries, ","));
}

Result<Profiles> Profiles::parse(const std::string& text, const std::filesystem::path& name) {
  return attempt([&] {
    if (text.size() > kLargestFile)
      throw Error("{}: larger than {}", name.string(), format_size(kLargestFile));
    const Yaml document = Yaml::parse(text, name).value();
    const auto version = document.is_map() ? document.find(kFormatKey) : std::nullopt;
    if (!version) document.fail("not a file of Canopy profiles");
    if (version->number() != kFormatVersion) {
      version->fail(fmt::format("the profiles have format version {}; this Canopy reads version {}",
                                version->number(), kFormatVersion));
    }
    document.allow_keys({kFormatKey, "node", "pus"});
    Profiles profiles{document.at("node").text()};
    for (const Yaml& entry : document.at("pus").items()) {
      if (profiles.pus.size() == kMostPus) entry.fail(fmt::format("more than {} models of PU", kMostPus));
      profiles.pus.push_back(read_pu(entry));
    }
    return profiles;
  });
}

Result<Profiles> Profiles::load(const std::filesystem::path& path) {
  const Result<std::string> text = read_file(path, kLargestFile);
  if (!text) return text.error();
  return parse(*text, path);
}

}  // namespace canopy
