#include <algorithm>

#include "ir/ranges.h"
#include "sched/plan/plan.h"
#include "sched/plan/product_layouts.h"
#include "sched/plan/product_ways.h"

namespace gpucg::sched {
namespace {

/// Whether their tiles can lie in the same stages.
bool areAlike(const tile::Product& a, const tile::Product& b) {
  return a.step == b.step &&
         std::ranges::equal(a.operands, b.operands, {}, &tile::Operand::direction,
                            &tile::Operand::direction);
}

}  // namespace

std::vector<Plan> planSeries(std::span<const loop::Nest> nests, const Guards& guards,
                             const Chooser& choose) {
  if (!guards.latitude().boundedRows) return {};
  const Context& context = guards.context();
  const auto forms = mapped(nests, [&](const loop::Nest& n) { return ProductForm(n, context); });
  const auto resultTypeOf = [&](const loop::Nest& nest) {
    return context.buffers[nest.stores.front().buffer].type;
  };
  Guards own = guards.settled();
  tile::Series series;
  std::vector<ProductProblem> problems;
  double apart = 0;
  for (const ProductForm& form : forms) {
    std::optional<Way> way = streamedWay(form, own);
    if (!way ||
        !areAlike(way->product, series.products.empty() ? way->product : series.products[0]))
      return {};
    problems.push_back(problemOf(*way));
    // They share the buffers through which results leave.
    if (resultTypeOf(form.nest()) != resultTypeOf(nests.front()))
      problems.back().windowElementBytes = 0;
    own = way->guards.within(context);
    for (const Dimension* dimension : {&form.batch(), &form.free(0), &form.free(1)}) {
      if (!own.positive(loop::volumeOf(dimension->axes))) return {};
    }
    keepToClassOfRows(form, own);
    series.products.push_back(std::move(way->product));
    apart += planProduct(form.nest(), guards, {}).seconds;
  }

  const std::vector<ProductShape> shapes = shapesOfSeries(problems);
  if (std::ranges::none_of(shapes, [&](const ProductShape& s) { return s.seconds < apart; }))
    return {};
  const auto describe = [&](const ProductShape& shape) {
    return fmt::format("{}, a series of {}", summaryOf(series.products[0], shape, *context.target),
                       nests.size());
  };
  const ProductShape shape = pick(shapes, choose, describe);
  for (std::size_t i = 0; tile::Product& product : series.products) {
    const ProductForm& form = forms[i++];
    product.epilogue = shape.slots > 0
                           ? form.directEpilogue(own).value()
                           : form.stagedEpilogue(form.nest(), {"split", {}},
                                                 mostLanesOf(shape, *product.step), own);
    assignLayouts(product, shape, *context.target);
  }
  const std::string summary = describe(shape);
  const tile::Point cluster = series.products.front().cluster();
  Plan plan{.guards = std::move(own), .seconds = shape.seconds, .candidates = shapes.size()};
  plan.launches.push_back(
      {.kernel = {.work = std::move(series), .cluster = {cluster.row * cluster.column, 1, 1}},
       .summary = summary});
  return {std::move(plan)};
}

}  // namespace gpucg::sched
