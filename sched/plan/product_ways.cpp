#include "sched/plan/product_ways.h"

#include <algorithm>

#include "ir/ranges.h"
#include "sched/plan/product_packing.h"
#include "sched/plan/product_parts.h"

namespace gpucg::sched {
namespace {

using tile::Along;
using tile::Factor;
using tile::MatrixStep;
using tile::Product;

/// The share of the memory's rate that packing reaches, since it cannot read whole vectors.
constexpr double kPackingShare = 0.6;
/// A factor that would have this many times the elements that it reads is better left as it is.
constexpr double kMostPackingGrowth = 2;

double hintedExtent(const Dimension& dimension, const Context& context) {
  return std::max(1.0, context.hints(loop::volumeOf(dimension.axes)));
}

/// The factors that do not come to shared memory in the step's fastest way.
std::vector<Packing> packingsFor(const Product& product, const ProductForm& form, Guards guards) {
  const MatrixStep& step = *product.step;
  const int lanes = tile::kWidestAccessBytes / byteSize(step.type);
  const bool hasWholeVectors = guards.divisible(loop::volumeOf(form.depth().axes), lanes);
  std::vector<Packing> all;
  std::vector<Packing> slow;
  for (std::size_t side = 0; side < product.operands.size(); ++side) {
    const tile::Operand& operand = product.operands[side];
    for (const Factor& factor : operand.factors) {
      all.push_back({side, factor.value, step.readsShared ? operand.direction : Along::Columns});
      if (!factor.window && (!factor.copied || factor.body.lanes != lanes))
        slow.push_back(all.back());
    }
  }
  return slow.empty() || step.readsShared || hasWholeVectors ? slow : all;
}

bool wouldGrow(const Packing& packing, const ProductForm& form, const Context& context) {
  const Access* read = largestLoadOf(form.nest(), form.accesses(), packing.factor);
  return read == nullptr ||
         elementsOf(form, packing, context.hints) > kMostPackingGrowth * read->elements;
}

/// One that grows must still be no larger than the result, which keeps the peak of memory low.
bool canPack(const Packing& packing, const ProductForm& form, const Context& context) {
  // One that is the same at every depth might be used by the epilogue too.
  const loop::Dependence dependence(form.nest());
  if ((dependence.of(packing.factor) & dependence.reduced()) == 0 ||
      largestLoadOf(form.nest(), form.accesses(), packing.factor) == nullptr)
    return false;
  return !wouldGrow(packing, form, context) ||
         elementsOf(form, packing, context.hints) <= form.accesses().front().elements;
}

bool isComplete(const Product& product) {
  const auto canCome = [](const tile::Operand& operand) {
    return std::ranges::all_of(operand.factors,
                               [](const Factor& factor) { return factor.window || factor.copied; });
  };
  return !product.step->readsShared || std::ranges::all_of(product.operands, canCome);
}

/// Rows that have no window and would grow if packed, like a convolution's, are gathered.
void findOperands(const ProductForm& form, Way& way) {
  auto& [rows, columns] = way.product.operands;
  const MatrixStep& step = *way.product.step;
  rows = form.operand(0, step, way.guards);
  columns = form.operand(1, step, way.guards);
  const Factor& first = rows.factors.front();
  if (!step.readsShared || first.window) return;
  if (way.overlaps == 0 && !wouldGrow({.factor = first.value}, form, way.context())) return;
  if (auto gathered = form.gatheredRows(step, way.guards)) rows = std::move(*gathered);
}

void addPacked(const ProductForm& form, const MatrixStep& step, std::span<const Packing> packings,
               const Guards& guards, std::vector<Way>& ways) {
  const auto isPossible = [&](const Packing& packing) {
    return canPack(packing, form, guards.context());
  };
  if (!std::ranges::all_of(packings, isPossible)) return;
  Way packed({}, guards, step);
  auto [packs, nest] = packFactors(form, packings, guards.facts(), *packed.scratch);
  packed.packs = std::move(packs);
  packed.nest = std::move(nest);
  packed.overlaps = packings.front().overlaps.size();
  findOperands(ProductForm(packed.nest, packed.context()), packed);
  if (isComplete(packed.product)) ways.push_back(std::move(packed));
}

/// Each overlap spares memory, and leaves shorter lines with more zeros.
void addOverlapping(const ProductForm& form, const MatrixStep& step, const Packing& slow,
                    const Guards& guards, std::vector<Way>& ways) {
  std::vector<Packing> packings = {{slow.side, slow.factor}};
  for (std::size_t side = 0; const std::vector<loop::NodeId>& factors : form.contraction().sides) {
    for (const loop::NodeId factor : factors) {
      if (side != slow.side || factor != slow.factor) packings.push_back({side, factor});
    }
    ++side;
  }
  for (const Overlap& overlap : overlapsOf(form, slow, guards.facts())) {
    packings.front().overlaps.push_back(overlap);
    addPacked(form, step, packings, guards, ways);
  }
}

void addWays(const ProductForm& form, const MatrixStep& step, const Guards& guards,
             std::vector<Way>& ways) {
  Guards withDepth = guards;
  const bool hasDepth = withDepth.positive(loop::volumeOf(form.depth().axes));
  if (step.readsShared && !hasDepth) return;
  Way direct(form.nest(), step.readsShared ? withDepth : guards, step);
  findOperands(form, direct);
  const std::vector<Packing> packings = packingsFor(direct.product, form, direct.guards);
  if (isComplete(direct.product)) ways.push_back(std::move(direct));
  if (!hasDepth || packings.empty()) return;

  addPacked(form, step, packings, withDepth, ways);
  const auto grows = std::ranges::find_if(
      packings, [&](const Packing& packing) { return wouldGrow(packing, form, guards.context()); });
  if (grows != packings.end()) addOverlapping(form, step, *grows, withDepth, ways);
}

ProductProblem::Operand describe(const tile::Operand& operand, double extent) {
  ProductProblem::Operand described{.extent = extent * operand.stacked(),
                                    .stacked = operand.stacked(),
                                    .direction = operand.direction};
  for (const Factor& factor : operand.factors) {
    described.lanes = std::max(described.lanes, factor.body.lanes);
    described.isCopied = described.isCopied && factor.copied;
    if (factor.window && operand.direction == Along::Rows &&
        factor.window->axes.front().position != factor.window->dimensions[Factor::kFree].variable())
      described.hasBrokenLines = true;
  }
  for (const Factor& factor : operand.factors) {
    const int lanes = factor.body.lanes;
    double instructions = 2 + (factor.direction() == operand.direction ? 0 : 2 * lanes);
    for (const loop::Node& node : factor.body.nodes) {
      for (const Index& index : node.indices) {
        if (contains(index, AtomKind::Size)) described.hasFixedStrides = false;
      }
      const bool perLane = node.kind == loop::NodeKind::Apply && !factor.copied;
      instructions += instructionsFor(node) * (perLane ? lanes : 1);
    }
    described.instructions += instructions * described.lanes / (lanes * operand.stacked());
  }
  return described;
}

void describeEpilogue(const Way& way, const ProductForm& form, ProductProblem& problem) {
  const loop::Nest& nest = form.nest();
  const Contraction& contraction = form.contraction();
  const double sums = problem.sums();
  const std::vector<bool> inEpilogue = loop::reachableFrom(nest.nodes, loop::rootsOf(nest), false);
  for (std::size_t id = 0; id < inEpilogue.size(); ++id) {
    const bool counts = inEpilogue[id] && nest.nodes[id].kind == loop::NodeKind::Apply;
    if (counts) problem.epilogueInstructions += instructionsFor(nest.nodes[id]) / sums;
  }
  for (const Access& access : form.accesses()) {
    const bool isMatrix =
        (access.axes & contraction.free[0]) != 0 && (access.axes & contraction.free[1]) != 0;
    if (isMatrix)
      (access.load ? problem.epilogueLoads : problem.resultBytes) += access.elementBytes / sums;
  }
  if (!problem.step->readsShared) return;
  Guards trial = way.guards;
  problem.resultLanes =
      form.stagedEpilogue(nest, {"split", {}}, tile::kWidestAccessBytes, trial).body.lanes;
  if (form.directEpilogue(trial)) problem.windowElementBytes = form.accesses().front().elementBytes;
}

}  // namespace

std::vector<Way> waysOf(const ProductForm& form, const Guards& guards) {
  const Contraction& contraction = form.contraction();
  std::vector<Way> ways;
  for (const MatrixStep* step :
       tile::matrixStepsFor(*guards.context().target, contraction.type, contraction.mayUseTf32)) {
    addWays(form, *step, guards, ways);
  }
  return ways;
}

std::optional<Way> streamedWay(const ProductForm& form, const Guards& guards) {
  std::vector<Way> ways = waysOf(form, guards);
  if (!ways.front().product.operands[0].factors.front().window || !ways.front().packs.empty())
    return std::nullopt;
  return std::move(ways.front());
}

ProductProblem problemOf(const Way& way) {
  const Context& context = way.context();
  const ProductForm form(way.nest, context);
  ProductProblem problem{.target = context.target,
                         .step = way.product.step,
                         .batch = hintedExtent(form.batch(), context),
                         .depth = hintedExtent(form.depth(), context),
                         .traffic = trafficOf(form.accesses(), context)};
  for (std::size_t side = 0; side < problem.operands.size(); ++side) {
    problem.operands[side] =
        describe(way.product.operands[side], hintedExtent(form.free(side), context));
  }
  describeEpilogue(way, form, problem);
  return problem;
}

double packingSeconds(const Way& way) {
  const Context& context = way.context();
  double packing = 0;
  for (const loop::Nest& pack : way.packs) {
    packing += kLaunchSeconds + trafficOf(accessesOf(pack, context), context) /
                                    (kPackingShare * context.target->rates.bytesPerSecond);
  }
  return packing;
}

}  // namespace gpucg::sched
