#include <algorithm>
#include <bit>

#include "ir/ranges.h"
#include "sched/plan/attention_model.h"
#include "sched/plan/attention_scratch.h"
#include "sched/plan/plan.h"
#include "sched/plan/product_layouts.h"
#include "sched/plan/product_parts.h"

namespace gpucg::sched {
namespace {

using tile::Point;
using Matrix = tile::Attention::Matrix;

/// Up to so many rows, as in decoding, have a kernel of their own.
constexpr std::int64_t kFewRows = 16;
constexpr double kManyRows = 1024;
/// A count of features that can change is rounded up to one of these.
constexpr std::array kFeatureClasses = {64, 128, kMostFeatures};

/// Slices may take twenty times as long as storing the scores, and are for those that take more.
constexpr double kMostScoreBytes = 8.0 * (1 << 30);

/// Attention up to its shape.
struct Way {
  Guards guards;
  tile::Attention parts;
};

struct Candidate {
  const Way* way = nullptr;
  AttentionShape shape;
  double seconds = 0;
};

/// The same whatever a block's shape.
bool weightsSuitStep(const tile::MatrixStep& step) {
  return isHalf(step.type) && step.sums.threads == step.operands[0].threads;
}

int widthOf(const tile::Attention& parts) {
  const Matrix& values = parts.matrices[parts.sums.front().values];
  return std::max(values.extents.row, values.extents.column);
}

std::optional<int> mostFeaturesOf(const Index& extent, const Context& context) {
  const double hinted = context.hints(extent);
  if (hinted > kMostFeatures) return std::nullopt;
  if (extent.asConstant()) return static_cast<int>(hinted);
  return *std::ranges::lower_bound(kFeatureClasses, hinted);
}

Region epilogueRegion(const AttentionForm& form, const loop::Nest& nest, const Dimension& split) {
  return {.nest = &nest,
          .dimensions = {form.batch(), form.rows(), {"column", form.width().axes}, split}};
}

std::optional<Way> wayFor(const AttentionForm& form, const tile::MatrixStep& step, Guards guards) {
  const auto isPositive = [&](const Index& extent) { return guards.positive(extent); };
  if (step.readsShared && !(weightsSuitStep(step) && isPositive(loop::volumeOf(form.keys().axes)) &&
                            std::ranges::all_of(form.features(), isPositive))) {
    return std::nullopt;
  }
  const auto mostOf = [&](const Index& extent) {
    return mostFeaturesOf(extent, guards.context()).value();
  };
  std::optional<tile::Attention> parts = form.partsFor(step, mostOf, guards);
  if (!parts) return std::nullopt;
  // Sums side by side need the same power of two.
  const auto isAsWide = [&](const tile::Attention::Sum& sum) {
    const Point extents = parts->matrices[sum.values].extents;
    return std::max(extents.row, extents.column) == widthOf(*parts);
  };
  if (parts->sums.size() > 1 && (!std::has_single_bit(static_cast<unsigned>(widthOf(*parts))) ||
                                 !std::ranges::all_of(parts->sums, isAsWide))) {
    return std::nullopt;
  }
  if (!weightsSuitStep(step)) parts->passage.emplace();
  return Way{std::move(guards), std::move(*parts)};
}

AttentionProblem problemOf(const AttentionForm& form, const Way& way) {
  Guards trial = way.guards;
  const Context& context = trial.context();
  const auto extentOf = [&](const Dimension& dimension) {
    return std::max(1.0, context.hints(loop::volumeOf(dimension.axes)));
  };
  const loop::Nest epilogue = form.epilogue();
  const bool isDirect = way.parts.step().readsShared &&
                        directEpilogue(epilogueRegion(form, epilogue, {"split", {}}), trial);
  return {.target = context.target,
          .parts = &way.parts,
          .width = widthOf(way.parts),
          .batch = extentOf(form.batch()),
          .rows = extentOf(form.rows()),
          .keys = extentOf(form.keys()),
          .traffic = trafficOf(form.accesses(), context),
          .canSplit = form.attention().rowStores.empty() && way.parts.sums.front().gates.empty() &&
                      trial.positive(loop::volumeOf(form.keys().axes)),
          .windowElementBytes =
              isDirect ? byteSize(context.buffers[epilogue.stores.front().buffer].type) : 0};
}

std::string summaryOf(const Candidate& candidate) {
  const tile::Attention& parts = candidate.way->parts;
  const AttentionShape& shape = candidate.shape;
  std::vector<std::string> engines;
  for (const Matrix& matrix : parts.matrices)
    addOnce(engines,
            engineOf(matrix.operand.factors.front(), *candidate.way->guards.context().target));
  std::string text = fmt::format(
      "attention {}x{} {}, {} {}{}{}, {} stages of {}", shape.rows, shape.keys, parts.step().name,
      shape.warps, parts.step().readsShared ? "group" : "warp", shape.warps > 1 ? "s" : "",
      shape.takesTurns ? " in turn" : "", shape.stages, joined(engines, " and "));
  if (shape.overlaps) text += ", overlapped";
  if (!parts.bounds.empty()) text += ", skipping masked tiles";
  if (shape.splits > 1) text += fmt::format(", split in {}", shape.splits);
  return text;
}

void assignLayouts(tile::Attention& parts, const AttentionShape& shape, const Target& target) {
  const tile::MatrixStep& step = parts.step();
  const auto layoutOf = [&](int columns) {
    return sumsLayout(step, {.tile = {shape.rows, columns}, .warps = {shape.warps, 1}});
  };
  tile::Product& product = parts.product;
  product.tile = {shape.rows, widthOf(parts)};
  product.depth = shape.keys;
  product.stages = shape.stages;
  if (step.readsShared) product.roles.emplace();
  product.sums = layoutOf(product.tile.column * static_cast<int>(parts.sums.size()));
  product.epilogue.piece = shape.piece;
  product.epilogue.slots = shape.slots;
  assignEpilogue(product, target);

  parts.layout = layoutOf(shape.keys);
  parts.rowStages = shape.rowStages;
  parts.overlaps = shape.overlaps;
  parts.takesTurns = shape.takesTurns;
  for (Matrix& matrix : parts.matrices) {
    tile::Layout fragment = step.fragmentFor(parts.oneSum(), 1);
    if (matrix.use == Matrix::Use::Values) {
      matrix.extents.column = shape.keys;
    } else {
      const bool ofRows = matrix.use == Matrix::Use::Rows;
      const int height = step.readsShared ? step.sums.extents().row : shape.rows;
      matrix.extents.row = ofRows ? height : shape.keys;
      fragment = step.fragmentFor(parts.layout, ofRows ? 0 : 1);
    }
    assignOperand(matrix.operand, step, matrix.extents, std::move(fragment), target);
  }
  if (!parts.passage) return;
  tile::Operand weights;
  assignOperand(weights, step, {shape.rows, shape.keys}, step.fragmentFor(parts.layout, 0), target);
  parts.passage = weights.shared;
}

Plan planOf(const AttentionForm& form, const Candidate& candidate) {
  const AttentionShape& shape = candidate.shape;
  const Context& context = candidate.way->guards.context();
  Scratch scratch(context);
  tile::Attention parts = candidate.way->parts;
  KeySplit split{.parts = {"split", {}}, .sums = form.epilogue(), .statistics = form.rowStores()};
  if (shape.splits > 1) {
    split = splitKeys(form, shape.splits, scratch);
    if (parts.softmax) parts.softmax->sparesMaskedRows = true;
    parts.sums.front().scales.clear();
  }
  Plan plan{.guards = candidate.way->guards.within(scratch.context()),
            .seconds = candidate.seconds};
  if (shape.splits > 1) plan.guards.require(less(0, loop::volumeOf(form.keys().axes)));

  Region rows{.nest = &split.statistics,
              .also = mapped(parts.sums.front().scales, &tile::Attention::Scale::factor),
              .dimensions = {form.batch(), form.rows(), split.parts}};
  parts.rows = flatten(rows, tile::Attention::kRow, 1, plan.guards).value();
  const Region results = epilogueRegion(form, split.sums, split.parts);
  const int crew = parts.step().sums.threadCount() * (parts.step().readsShared ? 1 : shape.warps);
  parts.product.epilogue =
      shape.slots > 0
          ? directEpilogue(results, plan.guards).value()
          : stagedEpilogue(results, shape.piece.row * shape.piece.column / crew, plan.guards);
  parts.product.epilogue.sums = mapped(
      form.attention().sums, shape.splits > 1 ? &Attention::Sum::node : &Attention::Sum::result);
  assignLayouts(parts, shape, *context.target);

  plan.launches.push_back({.kernel = {.work = std::move(parts)}, .summary = summaryOf(candidate)});
  extend(plan.scratch, scratch.added());
  if (shape.splits > 1) plan.append(planSweep(split.second, plan.guards, {}));
  plan.guards = plan.guards.within(context);
  return plan;
}

/// Nothing if the matrices fit no block.
std::optional<Plan> planInOneKernel(const loop::Nest& nest, Guards guards, const Chooser& choose) {
  const Context& context = guards.context();
  const AttentionForm form(nest, context);
  for (const Index& extent : form.features()) {
    const std::optional<int> most = mostFeaturesOf(extent, context);
    if (!most) return std::nullopt;
    if (!extent.asConstant()) guards.require(lessEqual(extent, *most));
  }
  std::vector<Way> ways;
  for (const tile::MatrixStep* step :
       tile::matrixStepsFor(*context.target, form.attention().type, form.attention().mayUseTf32)) {
    if (auto way = wayFor(form, *step, guards)) ways.push_back(std::move(*way));
  }
  std::vector<Candidate> candidates;
  for (const Way& way : ways) {
    for (const AttentionShape& shape : shapesOf(problemOf(form, way)))
      candidates.push_back({&way, shape, shape.seconds});
  }
  if (candidates.empty()) return std::nullopt;
  Plan plan = planOf(form, pick(candidates, choose, summaryOf));
  plan.candidates = candidates.size();
  return plan;
}

/// For sums that are too wide for a block's registers. Each slice computes the weights again.
std::optional<Plan> planInSlices(const AttentionForm& form, const Guards& guards) {
  for (const int count : {2, 4}) {
    Plan plan{.guards = guards};
    for (const loop::Nest& slice : slicesOf(form, count)) {
      std::optional<Plan> part = planInOneKernel(slice, plan.guards, {});
      if (!part || part->launches.size() > 1) break;
      part->launches.front().summary += fmt::format(", in {} slices", count);
      plan.seconds += part->seconds;
      plan.append(std::move(*part));
    }
    if (std::ssize(plan.launches) == count) return plan;
  }
  return std::nullopt;
}

/// Nothing if the scores must be stored, or had better be.
std::optional<Plan> planWithoutScores(const loop::Nest& nest, const Guards& guards,
                                      const Chooser& choose) {
  if (std::optional<Plan> plan = planInOneKernel(nest, guards, choose)) return plan;
  const AttentionForm form(nest, guards.context());
  Scratch scratch(guards.context());
  takenApart(form, scratch);
  double bytes = 0;
  for (const Buffer& buffer : scratch.added())
    bytes += guards.context().hints(product(buffer.sizes)) * byteSize(buffer.type);
  return bytes > kMostScoreBytes ? planInSlices(form, guards) : std::nullopt;
}

Plan planApart(const AttentionForm& form, const Guards& guards) {
  Scratch scratch(guards.context());
  Plan plan{.guards = guards.within(scratch.context())};
  for (const loop::Nest& nest : takenApart(form, scratch)) {
    Plan part = findContraction(nest) ? planProduct(nest, plan.guards, {})
                                      : planSweep(nest, plan.guards, {});
    for (Buffer& buffer : std::exchange(part.scratch, {})) scratch.add(std::move(buffer));
    for (PlannedLaunch& launch : part.launches) launch.summary += ", with the scores stored";
    plan.seconds += part.seconds;
    plan.append(std::move(part));
  }
  extend(plan.scratch, scratch.added());
  plan.guards = plan.guards.within(guards.context());
  return plan;
}

bool hasFixedFeatures(const AttentionForm& form) {
  return std::ranges::all_of(form.features(),
                             [](const Index& extent) { return extent.asConstant().has_value(); });
}

}  // namespace

Plan planAttention(const loop::Nest& nest, const Guards& guards, const Chooser& choose) {
  const AttentionForm form(nest, guards.context());
  const bool isHinted = guards.latitude().boundedRows;
  std::optional<Plan> plan;
  if (isHinted || hasFixedFeatures(form)) plan = planWithoutScores(nest, guards.settled(), choose);
  if (!plan) return planApart(form, guards.settled());
  const Condition hasFewRows = lessEqual(loop::volumeOf(form.rows().axes), kFewRows);
  if (isHinted && !plan->guards.facts().decide(hasFewRows))
    plan->guards.require(guards.context().hints(hasFewRows.value) >= 0 ? hasFewRows
                                                                       : negate(hasFewRows));
  return std::move(*plan);
}

std::vector<Plan> attentionForAllSizes(const loop::Nest& nest, const Guards& guards,
                                       const Chooser& choose) {
  const Context& context = guards.context();
  const AttentionForm form(nest, context);
  const Index rows = loop::volumeOf(form.rows().axes);
  const bool hasClasses = guards.latitude().alignment == Latitude::Alignment::AnySize;
  std::vector<Plan> plans;
  const auto add = [&](const Hints& hints, std::optional<Condition> guard) {
    Context moved = context;
    moved.hints = hints;
    std::optional<Plan> plan = planWithoutScores(nest, guards.within(moved), choose);
    if (!plan) return;
    plan->guards = plan->guards.within(context);
    if (guard) plan->guards.require(*guard);
    plan->candidates = 0;
    plans.push_back(std::move(*plan));
  };
  const auto addForRows = [&](const Hints& hints) {
    if (!hasClasses || rows.asConstant()) {
      add(hints, {});
      return;
    }
    const Condition hasFewRows = lessEqual(rows, kFewRows);
    if (!guards.facts().proves(negate(hasFewRows))) add(hints.with(rows, 1), hasFewRows);
    add(hints.with(rows, std::max(kManyRows, hints(rows))), {});
  };
  if (!hasClasses || hasFixedFeatures(form)) {
    addForRows(context.hints);
    return plans;
  }
  for (const int most : kFeatureClasses) {
    Hints hints = context.hints;
    for (const Index& extent : form.features()) hints = hints.with(extent, most);
    addForRows(hints);
  }
  return plans;
}

}  // namespace gpucg::sched
