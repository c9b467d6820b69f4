#include "sched/variants.h"

#include <algorithm>
#include <array>
#include <functional>

#include <tbb/parallel_for.h>
#include <tbb/parallel_invoke.h>

#include "ir/index/simplify.h"
#include "ir/ranges.h"
#include "ir/tile/printer.h"
#include "ir/tile/verifier.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/attention.h"
#include "sched/emit/emit.h"
#include "sched/plan/plan.h"

namespace gpucg::sched {
namespace {

using Alignment = Latitude::Alignment;
using Plans = std::vector<Plan>;

constexpr Latitude kAligned = {.alignment = Alignment::AnySize, .narrowIndices = true};
constexpr Latitude kRagged = {.alignment = Alignment::Addresses, .narrowIndices = true};
constexpr Latitude kUnaligned = {.alignment = Alignment::None, .narrowIndices = true};
constexpr Latitude kHuge = {};

/// The hinted variant leaves aligned sizes to others that take less than this share of its time.
constexpr double kWorthAnotherVariant = 0.97;

/// The ways to plan some work. Each may have nothing to offer.
struct Planner {
  std::function<Plans(const Guards&, const Chooser&)> atHints;
  std::function<Plans(const Guards&, const Chooser&)> forAllSizes;
};

struct NamedPlan {
  Plan plan;
  std::string suffix;
};

/// Extents that may be 0. Nothing is launched then, so a kernel may take them to be positive.
std::vector<Atom> gatesOf(const loop::Nest& nest, const Facts& facts) {
  // Attention is launched for its rows, however narrow they are.
  const std::optional<Attention> attention = findAttention(nest);
  const loop::AxisSet counted =
      attention ? attention->batch | attention->rows : loop::axisBit(nest.axes.size()) - 1;
  std::vector<Atom> gates;
  for (const loop::Axis& axis : loop::Dependence(nest).axesIn(counted)) {
    const std::optional<Atom> extent = axis.extent.asAtom();
    if (extent && !facts.proves(less(0, axis.extent))) addOnce(gates, *extent);
  }
  return gates;
}

Context whereLaunched(std::span<const Atom> gates, Context context) {
  for (const Atom& gate : gates) context.facts.assume(less(0, Index(gate)));
  return context;
}

Index withZeroFor(const Atom& gate, const Index& index) {
  Index sum = index.offset();
  for (const Term& term : index.terms()) {
    Index product = term.coefficient;
    for (const Atom& factor : term.factors) {
      if (factor == gate) {
        product = 0;
      } else if (factor.isLeaf()) {
        product = product * Index(factor);
      } else {
        const bool divides = factor.kind() == AtomKind::FloorDiv || factor.kind() == AtomKind::Mod;
        product = product * combine(factor.kind(), withZeroFor(gate, factor.left()),
                                    divides ? factor.right() : withZeroFor(gate, factor.right()));
      }
    }
    sum = sum + product;
  }
  return sum;
}

/// Most grids are empty by themselves where a gate is 0, but not one whose blocks loop over it.
void closeAtGates(std::array<Index, 3>& grid, std::span<const Atom> gates) {
  for (const Atom& gate : gates) {
    const Index blocks = withZeroFor(gate, product(grid));
    if (blocks != 0 && simplify(blocks, {}) != 0) grid[0] = grid[0] * min(Index(gate), 1);
  }
}

/// Whether no size that the nest uses can change from call to call.
bool isStatic(const loop::Nest& nest, const Context& context) {
  const auto isFixed = [](const Index& index) { return !contains(index, AtomKind::Size); };
  return std::ranges::all_of(loop::allAxesOf(nest), isFixed, &loop::Axis::extent) &&
         std::ranges::all_of(accessesOf(nest, context), isFixed, &Access::offset);
}

/// Nothing for a nest that is left to a sweep.
std::optional<Plan> specialPlanOf(const loop::Nest& nest, const Guards& guards,
                                  const Chooser& choose) {
  if (has(nest, loop::NodeKind::Sort)) return planSort(nest, guards, choose);
  if (!nest.inner.empty()) return planAttention(nest, guards, choose);
  if (findContraction(nest)) return planProduct(nest, guards, choose);
  if (has(nest, loop::NodeKind::Scan)) return planScan(nest, guards, choose);
  if (!nest.reduced.empty()) return planWindow(nest, guards, choose);
  if (auto plan = planPatches(nest, guards, choose)) return plan;
  return planTransposition(nest, guards, choose);
}

Planner plannerOf(const loop::Nest& nest) {
  return {.atHints = [&](const Guards& guards, const Chooser& choose) -> Plans {
            if (auto plan = specialPlanOf(nest, guards, choose)) return {std::move(*plan)};
            return {planSweep(nest, guards, choose)};
          },
          .forAllSizes = [&](const Guards& guards, const Chooser& choose) -> Plans {
            if (has(nest, loop::NodeKind::Sort)) return sortsForAllSizes(nest, guards, choose);
            if (!nest.inner.empty()) return attentionForAllSizes(nest, guards, choose);
            if (findContraction(nest)) return productsForAllSizes(nest, guards, choose);
            if (has(nest, loop::NodeKind::Scan)) return scansForAllSizes(nest, guards);
            if (auto plan = specialPlanOf(nest, guards, choose)) return {std::move(*plan)};
            return sweepsForAllSizes(nest, guards);
          }};
}

bool isProduct(const PlannedLaunch& launch) {
  return std::holds_alternative<tile::Product>(launch.kernel.work) ||
         std::holds_alternative<tile::Attention>(launch.kernel.work);
}

/// It may come after launches that pack what it reads.
const PlannedLaunch* mainLaunchOf(const Plan& plan) {
  const auto found = std::ranges::find_if(plan.launches, [](const PlannedLaunch& launch) {
    return isProduct(launch) || std::holds_alternative<tile::Patches>(launch.kernel.work);
  });
  return found == plan.launches.end() ? plan.launches.data() : &*found;
}

std::string explain(const GeneratedVariant& variant, const Plan& plan,
                    std::span<const Buffer> buffers) {
  const auto text = [](const Condition& guard) { return toString(guard); };
  std::string explanation =
      fmt::format("variant {}: {}\n",
                  variant.guards.empty() ? "for all other calls"
                                         : "if " + joined(mapped(variant.guards, text), " and "),
                  mainLaunchOf(plan)->summary);
  if (plan.candidates > 0) {
    explanation += fmt::format("# one of {} candidates; about {:.1f} us at the hints\n",
                               plan.candidates, plan.seconds * 1e6);
  }
  for (const PlannedLaunch& launch : plan.launches)
    explanation += tile::toString(launch.kernel, buffers);
  return explanation;
}

/// Masked keys count too.
Index flopsOf(const loop::Nest& nest, const Attention& attention) {
  const loop::Dependence dependence(nest);
  Index features = std::ssize(attention.sums) * loop::volumeOf(dependence.axesIn(attention.width));
  for (const Attention::Dot& dot : attention.dots) features = features + dot.depth.extent;
  return 2 * features *
         loop::volumeOf(dependence.axesIn(attention.batch | attention.rows | attention.keys));
}

Index flopsOf(const loop::Nest& product) {
  if (const auto attention = findAttention(product)) return flopsOf(product, *attention);
  return 2 * std::ranges::count(product.nodes, loop::NodeKind::Reduce, &loop::Node::kind) *
         loop::volumeOf(loop::allAxesOf(product));
}

GeneratedVariant generate(const loop::Nest& nest, Plan plan, const std::string& stem,
                          const std::string& suffix, const Context& context) {
  const std::string name = stem + suffix;
  std::vector<Buffer> buffers(context.buffers.begin(), context.buffers.end());
  for (std::size_t i = 0; i < plan.scratch.size(); ++i) {
    buffers.push_back(plan.scratch[i]);
    buffers.back().name = fmt::format("{}.{}{}", name, plan.scratch[i].name, i);
  }
  Context widened = context;
  widened.buffers = buffers;
  Guards guards = plan.guards.within(widened);

  GeneratedVariant variant{.suffix = suffix, .scratch = plan.scratch};
  for (PlannedLaunch& planned : plan.launches) {
    const std::size_t number = variant.launches.size();
    planned.kernel.name = number == 0 ? name : fmt::format("{}_step{}", name, number + 1);
    tile::verify(planned.kernel, *context.target);
    KernelWriter writer(planned.kernel, guards);
    const Grid grid =
        std::visit([&](const auto& work) { return emit(writer, work); }, planned.kernel.work);
    variant.launches.push_back(
        {.kernel = {.code = std::move(writer).finish(),
                    .computes = nest.operators.empty() ? "copy" : joined(nest.operators, ", "),
                    .tile = planned.summary},
         .launch = {
             .grid = grid,
             .bytes = number == 0 ? leastTraffic({&nest, 1}, context) : 0,
             .flops = &planned == mainLaunchOf(plan) && isProduct(planned) ? flopsOf(nest) : 0}});
  }
  variant.guards = guards.conditions();
  variant.explanation = explain(variant, plan, buffers);
  return variant;
}

/// Lists plans from the most demanding to the least, and generates those that some call can reach.
class Ladder {
 public:
  Ladder(const loop::Nest& nest, Planner planner, std::vector<Atom> gates, std::string name,
         const Context& context, const Choosers& choosers)
      : nest_(nest),
        planner_(std::move(planner)),
        name_(std::move(name)),
        gates_(std::move(gates)),
        context_(whereLaunched(gates_, context)),
        choosers_(choosers) {}

  std::vector<GeneratedVariant> climb() && {
    add(planner_.atHints(Guards(context_, kHintedLatitude), choosers_.hinted), "");
    if (!isStatic(nest_, context_)) addOtherSizes();
    return finish();
  }

  std::vector<GeneratedVariant> climbUnbounded() && {
    add(atHints({.alignment = Alignment::AsHinted, .narrowIndices = true}), "");
    add(atHints(kRagged), "_ragged");
    return finish();
  }

 private:
  std::vector<GeneratedVariant> finish() {
    const auto mindsAddresses = [](const NamedPlan& named) {
      return named.plan.guards.mindsAddresses();
    };
    if (std::ranges::any_of(plans_, mindsAddresses)) add(atHints(kUnaligned), "_unaligned");

    std::vector<GeneratedVariant> variants(plans_.size());
    tbb::parallel_for(std::size_t{0}, plans_.size(), [&](std::size_t i) {
      variants[i] = generate(nest_, std::move(plans_[i].plan), name_, plans_[i].suffix, context_);
    });
    const auto last =
        std::ranges::find_if(variants, [](const auto& variant) { return variant.guards.empty(); });
    if (last != variants.end()) {
      variants.erase(last + 1, variants.end());
    } else {
      for (Plan& plan : atHints(kHuge))
        variants.push_back(generate(nest_, std::move(plan), name_, "_huge", context_));
    }
    for (GeneratedVariant& variant : variants) {
      for (GeneratedLaunch& generated : variant.launches)
        closeAtGates(generated.launch.grid, gates_);
    }
    return variants;
  }

  Plans atHints(Latitude latitude) const {
    return planner_.atHints(Guards(context_, latitude), choosers_.others);
  }

  void add(Plans plans, std::string_view suffix) {
    for (int number = 1; Plan& plan : plans) {
      const auto catchesAll = [&](const NamedPlan& earlier) {
        return plan.guards.implies(earlier.plan.guards);
      };
      if (std::ranges::any_of(plans_, catchesAll)) continue;
      plans_.push_back(
          {std::move(plan),
           fmt::format("{}{}", suffix, plans.size() > 1 ? std::to_string(number++) : "")});
    }
  }

  void addOtherSizes() {
    Plans aligned;
    Plans ragged;
    tbb::parallel_invoke(
        [&] { aligned = planner_.forAllSizes(Guards(context_, kAligned), choosers_.others); },
        [&] { ragged = planner_.forAllSizes(Guards(context_, kRagged), choosers_.others); });
    const auto isOddAtHints = [](const Plan& plan) {
      return plan.guards.divisibilityAgainstHints().has_value();
    };
    if (!plans_.empty() && std::ranges::any_of(aligned, isOddAtHints))
      yieldAlignedSizes(plans_.front().plan);
    add(std::move(aligned), "_aligned");
    add(std::move(ragged), "_ragged");
  }

  void yieldAlignedSizes(Plan& hinted) const {
    for (const Plan& rival : atHints(kAligned)) {
      const std::optional<Condition> divides = rival.guards.divisibilityAgainstHints();
      if (divides && rival.seconds < kWorthAnotherVariant * hinted.seconds)
        hinted.guards.require(negate(*divides));
    }
  }

  const loop::Nest& nest_;
  Planner planner_;
  std::string name_;
  std::vector<Atom> gates_;
  Context context_;
  const Choosers& choosers_;
  std::vector<NamedPlan> plans_;
};

/// For products that share one launch, and perhaps a nest that serves them.
std::vector<GeneratedVariant> generateAsOne(std::span<const loop::Nest> nests,
                                            const Planner& planner, const std::string& name,
                                            const Context& context, const Choosers& choosers) {
  loop::Nest whole = nests.front();
  Index flops;
  for (const loop::Nest& nest : nests) {
    for (const std::string& computed : nest.operators) addOnce(whole.operators, computed);
    if (findContraction(nest)) flops = flops + flopsOf(nest);
  }
  std::vector<GeneratedVariant> variants =
      Ladder(whole, planner, /*gates=*/{}, name, context, choosers).climb();
  for (GeneratedVariant& variant : variants) {
    program::Launch& launch = variant.launches.front().launch;
    launch.bytes = leastTraffic(nests, context);
    launch.flops = flops;
  }
  return variants;
}

}  // namespace

std::vector<GeneratedVariant> generateVariants(const loop::Nest& nest, const std::string& name,
                                               const Context& context, const Choosers& choosers) {
  if (loop::volumeOf(nest.axes) == 0) return {};
  return Ladder(nest, plannerOf(nest), gatesOf(nest, context.facts), name, context, choosers)
      .climb();
}

std::vector<GeneratedVariant> generateVariantsForAnySize(const loop::Nest& nest,
                                                         const std::string& name,
                                                         const Context& context,
                                                         const Chooser& choose) {
  const Choosers choosers{.others = choose};
  return Ladder(nest, plannerOf(nest), gatesOf(nest, context.facts), name, context, choosers)
      .climbUnbounded();
}

std::vector<GeneratedVariant> generateVariants(const Crossing& crossing, const std::string& name,
                                               const Context& context, const Choosers& choosers) {
  if (loop::volumeOf(loop::allAxesOf(crossing.rows)) == 0) return {};
  const Planner planner{
      .atHints = [&](const Guards& guards,
                     const Chooser& choose) { return planCrossing(crossing, guards, choose); },
      .forAllSizes = [&](const Guards& guards,
                         const Chooser&) { return crossingsForAllSizes(crossing, guards); }};
  loop::Nest whole = crossing.rows;
  for (const std::string& computed : crossing.columns.operators) addOnce(whole.operators, computed);
  // The columns have results even where there is no row.
  return Ladder(whole, planner, /*gates=*/{}, name, context, choosers).climb();
}

std::vector<GeneratedVariant> generateVariants(const loop::Nest& first, const loop::Nest& second,
                                               const std::string& name, const Context& context,
                                               const Choosers& choosers) {
  const Planner planner{
      .atHints = [&](const Guards& guards,
                     const Chooser& choose) { return planChain(first, second, guards, choose); },
      .forAllSizes = [](const Guards&, const Chooser&) { return Plans(); }};
  loop::Nest whole = first;
  for (const std::string& computed : second.operators) addOnce(whole.operators, computed);
  // Either product may be empty alone.
  std::vector<Atom> gates = gatesOf(first, context.facts);
  std::erase_if(gates,
                [&](const Atom& gate) { return !holds(gatesOf(second, context.facts), gate); });
  std::vector<GeneratedVariant> variants =
      Ladder(whole, planner, gates, name, context, choosers).climb();
  const Buffer& middle = context.buffers[first.stores.front().buffer];
  for (GeneratedVariant& variant : variants) {
    program::Launch& launch = variant.launches.front().launch;
    launch.bytes = launch.bytes + leastTraffic({&second, 1}, context) -
                   product(middle.sizes) * byteSize(middle.type);
    launch.flops = flopsOf(first) + flopsOf(second);
  }
  return variants;
}

std::vector<GeneratedVariant> generateVariants(std::span<const loop::Nest> series,
                                               const std::string& name, const Context& context,
                                               const Choosers& choosers) {
  const Planner planner{
      .atHints = [&](const Guards& guards,
                     const Chooser& choose) { return planSeries(series, guards, choose); },
      .forAllSizes = [](const Guards&, const Chooser&) { return Plans(); }};
  return generateAsOne(series, planner, name, context, choosers);
}

std::vector<GeneratedVariant> generateVariants(const ThinWork& work, const std::string& name,
                                               const Context& context, const Choosers& choosers) {
  const Planner planner{
      .atHints = [&](const Guards& guards,
                     const Chooser& choose) { return planThin(work, guards, choose); },
      .forAllSizes = [](const Guards&, const Chooser&) { return Plans(); }};
  std::vector<loop::Nest> nests = work.products;
  if (work.source) nests.insert(nests.begin(), *work.source);
  return generateAsOne(nests, planner, name, context, choosers);
}

}  // namespace gpucg::sched
