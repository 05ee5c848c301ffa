#include "tasks/models/fitting/fit.h"

#include "tasks/models/fitting/tidying.h"

namespace canopy {
namespace {

using namespace fitting;

// Earlier opsets broadcast by other rules, and neither engine runs them.
constexpr std::int64_t kLeastOpset = 7;

Rules all_rules() {
  Rules rules;
  for (const Rules& group : {arithmetic_rules(), layout_rules(), pooling_rules()}) {
    rules.insert(rules.end(), group.begin(), group.end());
  }
  return rules;
}

// Each shape that becomes constant may let inference find further ones.
void simplify(FittedModel& fitted, const EngineOptions& engine) {
  do {
    tidy(fitted.graph, engine, fitted.rewrites);
  } while (fold_shapes(fitted.graph, fitted.rewrites));
}

// A failure leaves the graph in its opset.
Result<> convert_opset(FittedModel& fitted, const OperatorProfile& target, const EngineOptions& engine) {
  const std::int64_t from = fitted.graph.opset;
  const std::int64_t to = opset_for(fitted.graph, target);
  if (from == to) return {};
  // The converter knows no way down for an activation that the older opset lacks.
  if (to < from) apply_rules(fitted.graph, arithmetic_rules(), target, fitted.rewrites);
  auto converted = attempt([&] { return in_opset(fitted.graph, to); });
  if (!converted) return converted.error();
  fitted.graph = std::move(converted).value();
  ++fitted.rewrites[fmt::format("opset {} to {}", from, to)];
  simplify(fitted, engine);
  return {};
}

void declare_outputs(ModelGraph& graph) {
  const GraphView view(graph);
  for (ModelPort& output : graph.outputs) {
    const ModelPort& inferred = *view.type(output.name);
    if (output.shape.size() != inferred.shape.size()) output.shape = inferred.shape;
    output.scalar = inferred.scalar;
    for (std::size_t axis = 0; axis < output.shape.size(); ++axis) {
      if (inferred.shape[axis] != kFreeDimension) output.shape[axis] = inferred.shape[axis];
    }
  }
}

}  // namespace

Result<FittedModel> fit_model(const ModelGraph& original, const OperatorProfile& target,
                              const FitOptions& options) {
  return attempt([&] {
    if (original.opset < kLeastOpset)
      throw Error("opset {} is too old to run; export it with {} or later", original.opset, kLeastOpset);
    if (options.free_batch && !target.free_dimensions)
      throw Error("the target takes only fixed shapes, so the batch cannot be free");
    check_nodes(original);
    const EngineOptions& engine = options.comparison.engine;
    FittedModel fitted{original};
    if (options.free_batch) {
      // Before shapes are folded, which would fix the batch in more places.
      tidy(fitted.graph, engine, fitted.rewrites);
      declare_outputs(fitted.graph);
      free_batch(fitted.graph, fitted.rewrites);
    }
    simplify(fitted, engine);
    const Result<> converted = convert_opset(fitted, target, engine);
    apply_rules(fitted.graph, all_rules(), target, fitted.rewrites);
    declare_outputs(fitted.graph);

    fitted.remaining = find_fallbacks(fitted.graph, target).value();
    if (!converted) fitted.remaining.at(0).reason += fmt::format("; {}", converted.error().what());
    const auto difference = attempt([&] {
      const double greatest = compare_models(original, fitted.graph, options.comparison).value();
      check_fully(fitted.graph);
      return greatest;
    });
    if (!difference)
      throw Error("cannot show the result to be equal{}: {}", options.free_batch ? " with a free batch" : "",
                  difference.error().what());
    fitted.difference = *difference;
    return fitted;
  });
}

}  // namespace canopy
