#pragma once

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <thread>

#include "predictors/profile_predictor.h"

namespace canopy {

// Keeps a predictor's profiles in a file, from a thread of its own so that a slow disk delays no timer.
class ProfileFile {
 public:
  // Loads the file if it exists, or throws. `guard` is what the predictor's other users hold.
  ProfileFile(std::filesystem::path path, ProfilePredictor& predictor, std::mutex& guard,
              std::function<void(const Error&)> on_failure);
  // Saves once more.
  ~ProfileFile() = default;

 private:
  void save_until_stopped(const std::stop_token& stop);

  std::filesystem::path path_;
  ProfilePredictor& predictor_;
  std::mutex& guard_;
  std::function<void(const Error&)> on_failure_;
  std::jthread saver_;
};

}  // namespace canopy
