#include "tasks/vision/kinds/checker.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tasks/basic/process.h"
#include "tasks/vision/source.h"

namespace canopy {
namespace {

Descriptor memory_file(std::initializer_list<std::string_view> parts) {
  Descriptor file(checked(memfd_create("canopy-check", MFD_CLOEXEC), "make a file in memory"));
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const auto written = static_cast<int>(write(file.get(), rest.data(), rest.size()));
      rest.remove_prefix(checked(written, "write a file in memory"));
    }
  }
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

std::string first_line(const Descriptor& file) {
  std::string buffer(1 << 20, '\0');
  const auto count = checked(static_cast<int>(pread(file.get(), buffer.data(), buffer.size(), 0)), "read");
  const std::string_view text(buffer.data(), count);
  return std::string(text.substr(0, text.find('\n')));
}

}  // namespace

// One check, which runs from its construction on.
class Checker::Question {
 public:
  // The request goes by standard input, where other users cannot see a password in it.
  Question(const std::filesystem::path& worker, const std::string& subject,
           std::initializer_list<std::string_view> request)
      : worker_(worker),
        subject_(subject),
        child_({worker.string(), "worker", "--check", subject},
               {memory_file(request).get(), output_.get(), STDERR_FILENO}) {}

  Yaml answer() {
    constexpr std::chrono::minutes kPatience{5};
    if (!child_.exits_within(kPatience)) {
      throw Error("checking the {} took more than {}", subject_, format_duration(kPatience));
    }
    if (!child_.stop()) throw Error("the check of the {} {}", subject_, child_.ending());
    Yaml answer = Yaml::parse(first_line(output_), worker_).value();
    if (const auto error = answer.find("error")) throw Error(error->text());
    return answer;
  }

 private:
  std::filesystem::path worker_;
  std::string subject_;
  Descriptor output_ = memory_file({});
  ChildProcess child_;
};

bool Checker::has_worker() const { return access(worker_.c_str(), X_OK) == 0; }

const CheckedModel& Checker::model(const Yaml& card) {
  const DetectorModel model = read_model(card).value();
  CheckedModel facts{pack_model(model).with_digest(), model.card.head, model.card.size};
  facts.preprocessing = model.card.preprocessing;
  if (facts.packed.size() > kLargestValue) {
    card.fail(fmt::format("{}: larger than the limit of {}", model.name, format_size(kLargestValue)));
  }
  const Digest digest = facts.packed.digest();
  if (const auto known = models_.find(digest); known != models_.end()) return known->second;

  // A graph may name one model in thousands of tasks.
  constexpr std::size_t kMostAnswers = 64;
  static thread_local std::map<Digest, Yaml> answers;
  if (!answers.contains(digest) && has_worker()) {
    if (answers.size() == kMostAnswers) answers.clear();
    const auto check = [&] {
      return Question(worker_, "model", {model.name + '\0', facts.packed.text()}).answer();
    };
    answers.emplace(digest, card.unwrap(attempt(check)));
  }
  if (const auto answer = answers.find(digest); answer != answers.end()) {
    facts.input = parse_input_size(answer->second.at("input").text()).value();
    if (const auto cost = answer->second.find("cost")) facts.cost = ModelCost::read(*cost);
    facts.frame_time = from_seconds(answer->second.at("frame_time_s").number());
    if (const auto mix = answer->second.find("operators")) facts.operators = mix->text();
  }
  return models_[digest] = std::move(facts);
}

void Checker::expect(const SourceParams& params) {
  if (is_url(params.source)) expected_.push_back(params.json());
}

Yaml Checker::ask_about_source(const std::string& params) {
  const auto begin = [&](const std::string& text) {
    if (sources_.contains(text) || under_way_.contains(text)) return;
    under_way_[text] =
        std::make_shared<Question>(worker_, "source", std::initializer_list<std::string_view>{text});
  };
  constexpr std::size_t kMostAtOnce = 16;  // each is a process with a decoder
  begin(params);
  for (; !expected_.empty() && under_way_.size() < kMostAtOnce; expected_.pop_front())
    begin(expected_.front());
  return under_way_.extract(params).mapped()->answer();
}

CheckedSource Checker::source(const Yaml& place, const SourceParams& params) {
  if (!has_worker()) return {};
  if (const auto known = sources_.find(params.json()); known != sources_.end()) return known->second;
  const Yaml answer = place.unwrap(attempt([&] { return ask_about_source(params.json()); }));
  const auto side = [&](std::string_view key) {
    return static_cast<int>(answer.at(key).integer(1, INT32_MAX));
  };
  CheckedSource facts{.size = {side("width"), side("height")}};
  if (const auto rate = answer.find("rate")) facts.rate = rate->number();
  if (const auto length = answer.find("length")) facts.length = length->integer(0, INT64_MAX);
  facts.compressed_size = answer.at("compressed_size").integer(0, INT64_MAX);
  return sources_[params.json()] = facts;
}

}  // namespace canopy
