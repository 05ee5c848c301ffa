// A task kind as a plug-in: finds the sensor readings that lie far from the others.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <sstream>

#include "tasks/plugin.h"

namespace {

using canopy::plugin::Context;

double to_number(std::string_view word, const std::string& place) {
  if (word.starts_with('+')) word.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size() || !std::isfinite(number)) {
    throw std::invalid_argument(place + " is not a number");
  }
  return number;
}

double median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return (numbers[(numbers.size() - 1) / 2] + numbers[numbers.size() / 2]) / 2;
}

// Takes numbers separated by white space. Emits "POSITION READING" for each that is further from the median
// than `threshold` times the median of such distances.
class Outliers {
 public:
  std::string run(Context& context) {
    const double threshold = to_number(context.param("threshold", "5"), "the threshold");
    read(context);
    if (readings_.empty() || context.cancelled()) return {};

    const double centre = median(readings_);
    std::vector<double> distances = readings_;
    for (double& distance : distances) distance = std::abs(distance - centre);
    const double limit = threshold * median(distances);

    std::ostringstream found;
    for (std::size_t i = 0; i < readings_.size(); ++i) {
      if (distances[i] > limit) found << i + 1 << ' ' << readings_[i] << '\n';
    }
    return found.str();
  }

 private:
  void read(const Context& context) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    readings_.clear();
    for (const canopy_value& input : context.inputs()) {
      std::string_view text = canopy::plugin::text(input);
      if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
      std::istringstream words{std::string(text)};
      for (std::string word; !context.cancelled() && words >> word;) {
        readings_.push_back(to_number(word, "reading " + std::to_string(readings_.size() + 1)));
      }
    }
  }

  std::vector<double> readings_;  // an instance serves many tasks, so its buffers are reused
};

}  // namespace

CANOPY_PLUGIN(canopy::plugin::kind<Outliers>({.name = "outliers"}))
