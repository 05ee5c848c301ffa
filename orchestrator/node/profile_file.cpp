#include "orchestrator/node/profile_file.h"

#include "base/files.h"

namespace canopy {
namespace {

constexpr std::chrono::seconds kSavePeriod(30);
constexpr ByteCount kLargestFile = 64'000'000;

}  // namespace

ProfileFile::ProfileFile(std::filesystem::path path, ProfilePredictor& predictor, std::mutex& guard,
                         std::function<void(const Error&)> on_failure)
    : path_(std::move(path)), predictor_(predictor), guard_(guard), on_failure_(std::move(on_failure)) {
  if (std::filesystem::exists(path_)) {
    auto stored = ProfilePredictor::parse(read_file(path_, kLargestFile).value());
    if (!stored)
      throw Error("{}: {}; move it away to learn the profiles afresh", path_.string(), stored.error().what());
    predictor_ = std::move(stored).value();
  }
  saver_ = std::jthread([this](const std::stop_token& stop) { save_until_stopped(stop); });
}

void ProfileFile::save_until_stopped(const std::stop_token& stop) {
  std::condition_variable_any alarm;
  std::uint64_t saved = 0;
  for (bool last = false; !last;) {
    std::unique_lock lock(guard_);
    alarm.wait_for(lock, stop, kSavePeriod, [] { return false; });
    last = stop.stop_requested();
    const std::uint64_t observations = predictor_.observations();
    if (observations == saved) continue;
    const std::string text = predictor_.serialise();
    lock.unlock();
    if (const Result<> written = replace_file(path_, text, 0600); written) {
      saved = observations;
    } else {
      on_failure_(written.error());
    }
  }
}

}  // namespace canopy
