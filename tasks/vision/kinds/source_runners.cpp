#include <optional>

#include "tasks/vision/frames.h"
#include "tasks/vision/kinds/frame_values.h"
#include "tasks/vision/kinds/params.h"
#include "tasks/vision/kinds/runners.h"
#include "tasks/vision/live_feed.h"
#include "tasks/vision/source.h"

namespace canopy {
namespace {

class FramesRunner final : public TaskRunner {
 public:
  Value run(TaskContext& context) override {
    if (context.task().params != opened_) {
      params_ = SourceParams::read(params_of(context.task()));
      opened_ = context.task().params;
      feed_.reset();
      reader_.reset();
    }
    Image frame = params_.live ? live_frame(context) : recorded_frame(context);
    if (context.output_leaves_node()) return compress_frame(frame, params_.shrink_to);
    if (params_.fit) return fit_frame(std::move(frame), *params_.fit, params_.shrink_to.value());
    return to_value(std::move(frame));
  }

 private:
  Image live_frame(TaskContext& context) {
    if (context.frame()) {
      if (!feed_) feed_.emplace(params_.source, params_.loop);
      return feed_->take().value();
    }
    if (!params_.feeds_stream) return recorded_frame(context);
    // A warm-up. A second connection would hold up the PU, and a device allows none.
    const InputSize size = params_.shrink_to.value_or(InputSize{640, 360});
    return {size.width, size.height, 128};
  }

  Image recorded_frame(TaskContext& context) {
    const std::uint64_t number = context.frame().value_or(FramePosition{}).number;
    // Going by the number also serves an instance that took over after a crash.
    if (!reader_ || number < next_ || params_.live) open(context);
    const auto skipped = reader_->skip(number - next_);
    auto frame = skipped ? reader_->next() : skipped.error();
    next_ = number + 1;
    if (!skipped) reader_.reset();
    if (!frame.value()) throw Error("{}: it ends before frame {}", without_secrets(params_.source), number);
    return std::move(**frame);
  }

  void open(TaskContext& context) {
    const auto start = std::chrono::steady_clock::now();
    reader_.reset();
    reader_ = FrameReader::open(params_.source, params_.loop).value();
    next_ = 0;
    context.count_as_setup(std::chrono::steady_clock::now() - start);
  }

  std::string opened_;  // the text of `params_`
  SourceParams params_;
  std::optional<LiveFeed> feed_;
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
