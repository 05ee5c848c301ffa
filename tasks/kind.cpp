#include "tasks/kind.h"

namespace canopy {
namespace {

class FunctionRunner : public TaskRunner {
 public:
  explicit FunctionRunner(std::function<Value(TaskContext&)> function) : function_(std::move(function)) {}
  Value run(TaskContext& context) override { return function_(context); }

 private:
  std::function<Value(TaskContext&)> function_;
};

}  // namespace

Result<> KindCatalog::add(Kind kind) {
  if (find(kind.name) != nullptr) return Error("there is already a task kind named '{}'", kind.name);
  kinds_.push_back(std::move(kind));
  return {};
}

Result<> KindCatalog::add(std::string name, std::function<Value(TaskContext&)> function) {
  Kind kind;
  kind.name = std::move(name);
  kind.make_runner = [function = std::move(function)] { return std::make_unique<FunctionRunner>(function); };
  return add(std::move(kind));
}

void KindCatalog::add_remote(const KindTraits& traits) {
  if (find(traits.name) == nullptr) static_cast<KindTraits&>(kinds_.emplace_back()) = traits;
}

const Kind* KindCatalog::find(std::string_view name) const {
  for (const Kind& kind : kinds_) {
    if (kind.name == name) return &kind;
  }
  return nullptr;
}

}  // namespace canopy
