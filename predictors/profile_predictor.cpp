#include "predictors/profile_predictor.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <iterator>
#include <list>
#include <unordered_map>

#include "predictors/sample_window.h"

namespace canopy {
namespace {

// Times in this file are nanoseconds.
constexpr double kMicrosecond = 1e3;
constexpr auto kLongest = static_cast<double>(kForever.count());
// Smaller inputs count as this size, and shorter declared times as this time.
constexpr ByteCount kLeastSize = 1024;
constexpr double kLeastDeclared = kMicrosecond;

constexpr std::string_view kFileStart = "canopy-profiles ";
constexpr unsigned kFormatVersion = 1;

struct ProfileId {
  std::uint64_t key;
  std::uint32_t size_class;
  bool exact;
  bool operator==(const ProfileId&) const = default;
};

struct HashId {
  std::size_t operator()(const ProfileId& id) const noexcept {
    return id.key ^ ((2 * id.size_class + (id.exact ? 1 : 0)) * 0x9e3779b97f4a7c15);
  }
};

struct Profile {
  ProfileId id;
  ByteCount largest_input = kLeastSize;
  bool doubted = false;
  // Elapsed times. With an exact declared time: the excess over it, as a share of it.
  SampleWindow samples;
};

bool is_exact(const TaskShape& task) { return task.declared_is_exact && task.declared; }
double declared_time(const TaskShape& task) {
  return std::max(0.0, static_cast<double>(task.declared->count()));
}
double stretch_unit(const TaskShape& task) { return std::max(declared_time(task), kLeastDeclared); }
ByteCount input_size(const TaskShape& task) { return std::max(task.input_size, kLeastSize); }

// Two classes for each doubling.
std::uint32_t size_class(std::uint64_t size) {
  const auto width = static_cast<std::uint32_t>(std::bit_width(size));
  return 2 * width + static_cast<std::uint32_t>((size >> (width - 2)) & 1);
}

ProfileId id_of(const TaskShape& task) {
  const bool exact = is_exact(task);
  return {task.key, size_class(exact ? static_cast<std::uint64_t>(stretch_unit(task)) : input_size(task)),
          exact};
}

Estimate make_estimate(double typical, double bound, std::size_t samples) {
  const auto duration = [](double time) { return Duration(std::llrint(std::min(time, kLongest))); };
  return {duration(typical), duration(std::max(typical, bound)), static_cast<std::uint32_t>(samples)};
}

double median(const SampleWindow& samples) { return samples.by_rank((samples.size() - 1) / 2); }

// About the 94th percentile, with a margin for what a short window has not seen. Rare spikes are left out.
double high_mark(const SampleWindow& samples) {
  const std::size_t count = samples.size();
  const std::size_t most_spikes = std::min(count - 1, std::max<std::size_t>(1, count / 8));
  const double spike = 3 * median(samples);
  std::size_t skipped = count >= 12 ? 1 : 0;
  while (skipped < most_spikes && samples.by_rank(count - 1 - skipped) > spike) ++skipped;
  return samples.by_rank(count - 1 - skipped) * (1.04 + 0.3 / static_cast<double>(count));
}

Estimate estimate_exact(const TaskShape& task, const Profile* profile) {
  const double declared = declared_time(task);
  const double slack = 0.02 * declared + 20 * kMicrosecond;
  if (profile == nullptr) return make_estimate(declared, declared + slack, 0);

  // The declared time stands in for the samples missing from the first nine, so it takes five to overrule it.
  const SampleWindow& samples = profile->samples;
  const std::size_t count = samples.size();
  const double usual_stretch = count >= 9 ? median(samples) : count >= 5 ? samples.by_rank(count - 5) : 0;
  const double usual = usual_stretch * stretch_unit(task);
  // The work is known, so a long tail is noise from outside: only slowness that lasts may raise the bound
  // far.
  const double ceiling = 2 * usual + 0.1 * declared + 100 * kMicrosecond;
  const double high = std::min(high_mark(samples) * stretch_unit(task), ceiling);
  return make_estimate(declared + usual, declared + high + slack * 8 / static_cast<double>(8 + count), count);
}

// Time may be constant or grow with the input. The bound allows for growth, and the typical time of
// another class is scaled half way between the two.
Estimate estimate_learned(const TaskShape& task, const Profile& profile, bool own_class) {
  const double growth = static_cast<double>(input_size(task)) / static_cast<double>(profile.largest_input);
  return make_estimate(median(profile.samples) * (own_class ? 1 : std::sqrt(growth)),
                       high_mark(profile.samples) * std::max(1.0, growth),
                       own_class ? profile.samples.size() : 0);
}

// Reads the numbers of a stored file, each of which ends in a space or a newline.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  template <class Number>
  Number next(Number least, Number most) {
    Number value{};
    const auto [end, status] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    const bool in_range = value >= least && value <= most;
    require(status == std::errc() && in_range && (rest_.starts_with(' ') || rest_.starts_with('\n')));
    if (rest_.front() == '\n') ++line_;
    rest_.remove_prefix(1);
    return value;
  }

  bool at_end() const { return rest_.empty(); }
  void require(bool condition) const {
    if (!condition) throw Error("the profiles are corrupt or cut short at line {}", line_);
  }

 private:
  std::string_view rest_;
  std::size_t line_ = 1;
};

}  // namespace

struct ProfilePredictor::State {
  std::list<Profile> profiles;  // the latest observed comes last
  std::unordered_map<ProfileId, std::list<Profile>::iterator, HashId> index;
  std::uint64_t observations = 0;

  Profile* find(const ProfileId& id) const {
    const auto entry = index.find(id);
    return entry == index.end() ? nullptr : &*entry->second;
  }

  Profile& make_latest(const ProfileId& id) {
    if (const auto entry = index.find(id); entry != index.end()) {
      profiles.splice(profiles.end(), profiles, entry->second);
      return profiles.back();
    }
    if (profiles.size() == kMostProfiles) {
      index.erase(profiles.front().id);
      profiles.pop_front();
    }
    index.emplace(id, profiles.insert(profiles.end(), Profile{id}));
    return profiles.back();
  }
};

ProfilePredictor::ProfilePredictor() : state_(std::make_unique<State>()) {}
ProfilePredictor::ProfilePredictor(ProfilePredictor&&) noexcept = default;
ProfilePredictor& ProfilePredictor::operator=(ProfilePredictor&&) noexcept = default;
ProfilePredictor::~ProfilePredictor() = default;

std::optional<Estimate> ProfilePredictor::predict(const TaskShape& task) const {
  const ProfileId id = id_of(task);
  const Profile* own = state_->find(id);
  if (id.exact) return estimate_exact(task, own);
  if (own != nullptr) return estimate_learned(task, *own, true);
  for (const std::uint32_t near :
       {id.size_class + 1, id.size_class - 1, id.size_class + 2, id.size_class - 2}) {
    if (const Profile* other = state_->find({id.key, near, false}))
      return estimate_learned(task, *other, false);
  }
  if (!task.declared) return std::nullopt;
  return make_estimate(declared_time(task), 1.25 * declared_time(task) + 20 * kMicrosecond, 0);
}

void ProfilePredictor::observe(const TaskShape& task, Duration elapsed) {
  Profile& profile = state_->make_latest(id_of(task));
  if (std::exchange(profile.doubted, false)) {
    profile.samples.clear();
    profile.largest_input = kLeastSize;
  }
  const auto time = static_cast<double>(elapsed.count());
  const double sample = profile.id.exact ? (time - declared_time(task)) / stretch_unit(task) : time;
  profile.samples.add(std::clamp(sample, 0.0, kLongest));
  profile.largest_input = std::max(profile.largest_input, input_size(task));
  ++state_->observations;
}

void ProfilePredictor::doubt(const TaskShape& task) {
  if (Profile* profile = state_->find(id_of(task))) profile->doubted = true;
}

std::uint64_t ProfilePredictor::observations() const { return state_->observations; }

// After the version and the number of profiles comes a line for each, the longest unobserved first.
std::string ProfilePredictor::serialise() const {
  std::string text = fmt::format("{}{} {}\n", kFileStart, kFormatVersion, state_->profiles.size());
  const auto out = std::back_inserter(text);
  for (const auto& [id, largest_input, doubted, samples] : state_->profiles) {
    fmt::format_to(out, "{} {} {:d} {} {:d} {}", id.key, id.size_class, id.exact, largest_input, doubted,
                   samples.size());
    for (std::size_t i = 0; i < samples.size(); ++i) fmt::format_to(out, " {}", samples.by_age(i));
    text += '\n';
  }
  return text;
}

Result<ProfilePredictor> ProfilePredictor::parse(std::string_view text) {
  if (!text.starts_with(kFileStart)) return Error("not a file of Canopy profiles, or a corrupt one");
  return attempt([&] {
    constexpr std::uint64_t kAny = UINT64_MAX;
    Scanner scanner(text.substr(kFileStart.size()));
    if (const auto version = scanner.next<std::uint64_t>(1, kAny); version > kFormatVersion) {
      throw Error("the profiles have format version {}, from a newer Canopy; this one reads version {}",
                  version, kFormatVersion);
    }
    ProfilePredictor predictor;
    for (auto left = scanner.next<std::size_t>(0, kMostProfiles); left > 0; --left) {
      const ProfileId id{scanner.next<std::uint64_t>(0, kAny),
                         scanner.next<std::uint32_t>(0, size_class(kAny)), scanner.next(0, 1) == 1};
      Profile& profile = predictor.state_->make_latest(id);
      scanner.require(profile.samples.size() == 0);
      profile.largest_input = scanner.next<ByteCount>(kLeastSize, kAny);
      profile.doubted = scanner.next(0, 1) == 1;
      const auto count = scanner.next<std::size_t>(1, SampleWindow::kLength);
      for (std::size_t i = 0; i < count; ++i) profile.samples.add(scanner.next(0.0, kLongest));
    }
    scanner.require(scanner.at_end());
    return predictor;
  });
}

}  // namespace canopy
