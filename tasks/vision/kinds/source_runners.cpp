#include <algorithm>

#include "tasks/vision/frames.h"
#include "tasks/vision/kinds/frame_values.h"
#include "tasks/vision/kinds/params.h"
#include "tasks/vision/kinds/runners.h"
#include "tasks/vision/source.h"

namespace canopy {
namespace {

class FramesRunner final : public TaskRunner {
 public:
  Value run(TaskContext& context) override {
    const std::uint64_t number = context.frame().value_or(FramePosition{}).number;
    // Going by the number also serves an instance that took over after a crash, or was warmed up on frame 0.
    if (!reader_ || context.task().params != opened_ || (number < next_ && !live())) open(context, number);
    const std::uint64_t wanted = std::max(next_, position_of(number));
    const auto skipped = reader_->skip(wanted - next_);
    auto frame = skipped ? reader_->next() : skipped.error();
    next_ = wanted + 1;
    if (!frame || !*frame) {
      if (live() || !skipped) reader_.reset();
      if (!frame) throw frame.error();
      throw Error("{}: it ends before frame {}", without_secrets(params_.source), number);
    }
    if (context.output_leaves_node()) return compress_frame(**frame, params_.shrink_to);
    return to_value(std::move(**frame));
  }

 private:
  bool live() const { return !reader_->length(); }

  // A recording gives every frame in turn. A live source does not wait, so a slower stream passes some by.
  std::uint64_t position_of(std::uint64_t number) const {
    if (!live() || !params_.rate || !reader_->rate()) return number;
    return static_cast<std::uint64_t>(static_cast<double>(number) * *reader_->rate() / *params_.rate);
  }

  void open(TaskContext& context, std::uint64_t number) {
    const auto start = std::chrono::steady_clock::now();
    reader_.reset();
    params_ = SourceParams::read(params_of(context.task()));
    reader_ = FrameReader::open(params_.source, params_.loop).value();
    opened_ = context.task().params;
    next_ = live() ? position_of(number) : 0;
    context.count_as_setup(std::chrono::steady_clock::now() - start);
  }

  std::string opened_;  // the params that `reader_` serves
  SourceParams params_;
  std::unique_ptr<FrameReader> reader_;
  std::uint64_t next_ = 0;
};

class SampleFramesRunner final : public TaskRunner {
 public:
  Value run(TaskContext& context) override {
    const SourceParams params = SourceParams::read(params_of(context.task()));
    std::vector<Value> frames;
    ByteCount size = 0;
    const auto keep = [&](const Image& image, std::uint64_t) {
      size += frames.emplace_back(compress_frame(image, params.shrink_to)).size();
      if (size > kLargestValue) {
        throw Error("the sampled frames pass the limit of {}; take fewer", format_size(kLargestValue));
      }
      return !context.cancelled();
    };
    visit_samples(params.source, params.frames, keep).value();
    return bundle(kSampledFrames, frames);
  }
};

}  // namespace

std::unique_ptr<TaskRunner> make_frames_runner() { return std::make_unique<FramesRunner>(); }
std::unique_ptr<TaskRunner> make_sample_frames_runner() { return std::make_unique<SampleFramesRunner>(); }

}  // namespace canopy
