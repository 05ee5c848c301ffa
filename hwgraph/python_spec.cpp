#include "hwgraph/python_spec.h"

#include <algorithm>

#include "hwgraph/names.h"
#include "hwgraph/node_error.h"

namespace canopy {
namespace {

constexpr std::int64_t kMostSlots = 256;

std::string locate_module(const Yaml& place, const std::string& text) {
  if (text.empty()) place.fail("a module is a file such as tasks.py, or a name to import");
  if (!text.ends_with(".py") && text.find('/') == std::string::npos) return text;
  return (std::filesystem::absolute(place.file()).parent_path() / text).lexically_normal();
}

std::vector<std::string> read_modules(const Yaml& list) {
  std::vector<std::string> modules;
  for (const Yaml& item : list.items()) modules.push_back(locate_module(item, item.text()));
  return modules;
}

ExecutorSpec read_executor(const Yaml& map) {
  map.allow_keys({"name", "factory", "slots"});
  const Yaml name = map.at("name");
  name.unwrap(check_name(name.text()));
  if (name.text() == "cpu" || name.text() == "default")
    name.fail(fmt::format("an executor's name is a class of PU, so it cannot be '{}'", name.text()));
  const Yaml factory = map.at("factory");
  const std::string text = factory.text();
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon + 1 == text.size())
    factory.fail("a factory is a module and a function in it, such as cluster.py:connect");
  return {name.text(), locate_module(factory, text.substr(0, colon)), text.substr(colon + 1),
          static_cast<std::uint32_t>(map.at("slots").integer(1, kMostSlots))};
}

}  // namespace

PythonSpec read_python(const Yaml& value) {
  if (!value.is_map()) return {.modules = read_modules(value)};
  value.allow_keys({"modules", "interpreter", "executors"});
  PythonSpec python{.modules = read_modules(value.at("modules"))};
  if (const auto interpreter = value.find("interpreter")) {
    python.interpreter = interpreter->text();
    if (python.interpreter.find('/') != std::string::npos) python.interpreter = interpreter->path();
  }
  if (const auto executors = value.find("executors")) {
    for (const Yaml& entry : executors->items()) {
      ExecutorSpec executor = read_executor(entry);
      if (std::ranges::count(python.executors, executor.name, &ExecutorSpec::name) > 0)
        entry.at("name").fail(fmt::format("duplicate executor '{}'", executor.name));
      python.executors.push_back(std::move(executor));
    }
  }
  return python;
}

void add_executors(const NodeSpec& node, HwParts& parts) {
  const auto add = [&](Component component) {
    if (std::ranges::count(parts.components, component.name, &Component::name) == 0)
      return parts.add(std::move(component));
    fail_at(node, "python",
            fmt::format("the hardware has a '{}' already; rename the executor", component.name));
  };
  for (const ExecutorSpec& executor : node.python.executors) {
    const ComponentId whole = add({.name = executor.name, .role = Role::subgraph, .kind = "cluster"});
    for (std::uint32_t slot = 0; slot < executor.slots; ++slot) {
      add({.name = fmt::format("{}-{}", executor.name, slot),
           .role = Role::pu,
           .kind = executor.name,
           .model = executor.name,
           .container = whole,
           .external = true});
    }
  }
}

}  // namespace canopy
