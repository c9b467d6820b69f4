#include <algorithm>

#include "ir/ranges.h"
#include "sched/plan/plan.h"
#include "sched/plan/product_layouts.h"
#include "sched/plan/product_parts.h"
#include "sched/plan/product_ways.h"

namespace gpucg::sched {
namespace {

using tile::Factor;
using tile::Point;
using tile::Product;

/// Counts of rows up to `most`, for which one kernel is good enough.
struct RowClass {
  std::int64_t most;
  double typical;
};
constexpr std::array kRowClasses = {RowClass{64, 32}, RowClass{512, 256}};
constexpr double kManyRows = 4096;

struct Candidate {
  Way* way = nullptr;
  ProductShape shape;
  double seconds = 0;
};

bool isInPlace(const loop::Nest& nest) {
  return std::ranges::any_of(nest.stores,
                             [&](const loop::Store& store) { return loads(nest, store.buffer); });
}

void addCandidates(Way& way, std::vector<Candidate>& candidates) {
  // The threads that add up one element's parts would all read it while one of them writes it.
  const bool canSplit = !isInPlace(way.nest);
  const double packing = packingSeconds(way);
  const ProductProblem problem = problemOf(way);
  for (const ProductShape& shape :
       problem.step->readsShared ? shapesWithRoles(problem) : shapesWithBarriers(problem)) {
    if (shape.splits > 1 && !canSplit) continue;
    candidates.push_back({.way = &way, .shape = shape, .seconds = packing + shape.seconds});
  }
}

std::string describe(const Candidate& candidate) {
  std::string text =
      summaryOf(candidate.way->product, candidate.shape, *candidate.way->context().target);
  if (!candidate.way->packs.empty()) text += ", packed";
  if (const std::size_t count = candidate.way->overlaps; count > 0)
    text += fmt::format(" with {} overlap{}", count, count > 1 ? "s" : "");
  return text;
}

/// It uses the candidate's way up.
Plan planOf(const Candidate& candidate) {
  Way& way = *candidate.way;
  const ProductShape& shape = candidate.shape;
  const std::string summary = describe(candidate);
  Plan plan{.guards = way.guards, .seconds = candidate.seconds};
  for (const loop::Nest& pack : way.packs) {
    std::optional<Plan> transposition = planTransposition(pack, plan.guards);
    plan.append(transposition ? std::move(*transposition) : planSweep(pack, plan.guards, {}));
  }
  ensure(plan.scratch.empty(), "packing has buffers of its own");

  const ProductForm form(way.nest, way.context());
  Product& product = way.product;
  const int mostLanes = mostLanesOf(shape, *product.step);
  std::optional<Split> split;
  if (shape.splits > 1) {
    split = splitDepth(form, shape.splits, product.step->sumType(), *way.scratch);
    product.epilogue = form.stagedEpilogue(split->first, split->parts, mostLanes, plan.guards);
  } else if (shape.slots > 0) {
    product.epilogue = form.directEpilogue(plan.guards).value();
  } else {
    product.epilogue = form.stagedEpilogue(way.nest, {"split", {}}, mostLanes, plan.guards);
  }
  assignLayouts(product, shape, *way.context().target);
  const Point cluster = product.cluster();
  plan.launches.push_back(
      {.kernel = {.work = std::move(product), .cluster = {cluster.row * cluster.column, 1, 1}},
       .summary = summary});
  extend(plan.scratch, way.scratch->added());
  if (split) plan.append(planSweep(split->second, plan.guards, {}));
  return plan;
}

Plan planAtHints(const ProductForm& form, const Guards& guards, const Chooser& choose) {
  const Context& context = guards.context();
  std::vector<Way> ways = waysOf(form, guards);
  std::vector<Candidate> candidates;
  for (Way& way : ways) addCandidates(way, candidates);

  Plan plan = planOf(pick(candidates, choose, describe));
  plan.guards = plan.guards.within(context);
  plan.candidates = candidates.size();
  return plan;
}

Index rowsOf(const ProductForm& form) { return loop::volumeOf(form.free(0).axes); }

}  // namespace

std::string summaryOf(const Product& product, const ProductShape& shape, const Target& target) {
  std::vector<std::string> engines;
  for (const tile::Operand& operand : product.operands) {
    for (const Factor& factor : operand.factors) {
      addOnce(engines, engineOf(factor, target));
    }
  }
  std::string workers = fmt::format("{}x{} warps", shape.warps.row, shape.warps.column);
  if (shape.roles) {
    workers = shape.roles->teams > 1 ? "2 groups in turn"
              : shape.warps.row > 1  ? "2 groups"
                                     : "1 group";
  }
  std::string text =
      fmt::format("{}x{}x{} {}, {}, {} stages of {}", shape.tile.row, shape.tile.column,
                  shape.depth, product.step->name, workers, shape.stages, joined(engines, " and "));
  if (const Point cluster = shape.roles.value_or(tile::Roles()).cluster; cluster != Point{1, 1}) {
    text += fmt::format(", {}x{} cluster", cluster.row, cluster.column);
  }
  if (shape.slots > 0) text += fmt::format(", {} TMA stores", shape.slots);
  if (shape.splits > 1) text += fmt::format(", split in {}", shape.splits);
  return text;
}

void keepToClassOfRows(const ProductForm& form, Guards& guards) {
  for (const RowClass& rowClass : kRowClasses) {
    const Condition isWithin = lessEqual(rowsOf(form), rowClass.most);
    const bool holdsAtHints = guards.context().hints(isWithin.value) >= 0;
    if (!guards.facts().decide(isWithin))
      guards.require(holdsAtHints ? isWithin : negate(isWithin));
  }
}

Plan planProduct(const loop::Nest& nest, const Guards& guards, const Chooser& choose) {
  const ProductForm form(nest, guards.context());
  Plan plan = planAtHints(form, guards.settled(), choose);
  if (guards.latitude().boundedRows) keepToClassOfRows(form, plan.guards);
  return plan;
}

std::vector<Plan> productsForAllSizes(const loop::Nest& nest, const Guards& guards,
                                      const Chooser& choose) {
  const Context& context = guards.context();
  const ProductForm form(nest, context);
  const Index rows = rowsOf(form);
  const auto planFor = [&](double typical) {
    Context moved = context;
    moved.hints = context.hints.with(rows, typical);
    Plan plan = planAtHints(ProductForm(nest, moved), guards.within(moved), choose);
    plan.guards = plan.guards.within(context);
    plan.candidates = 0;
    return plan;
  };
  if (rows.asConstant()) return {planAtHints(form, guards, choose)};
  std::vector<Plan> plans;
  for (const RowClass& rowClass : kRowClasses) {
    const Condition isWithin = lessEqual(rows, rowClass.most);
    if (guards.facts().proves(negate(isWithin))) continue;
    plans.push_back(planFor(rowClass.typical));
    plans.back().guards.require(isWithin);
  }
  plans.push_back(planFor(std::max(kManyRows, context.hints(rows))));
  return plans;
}

}  // namespace gpucg::sched
