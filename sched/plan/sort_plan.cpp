#include <algorithm>
#include <bit>

#include "sched/analysis/accesses.h"
#include "sched/fusion/cost.h"
#include "sched/plan/flatten.h"
#include "sched/plan/plan.h"

namespace gpucg::sched {
namespace {

using tile::Sorting;
using tile::Sweep;

constexpr std::int64_t kShortestRun = 2;
constexpr std::int64_t kLongestSharedRun = 2048;
/// A block takes several short rows, up to this many elements.
constexpr std::int64_t kBlockElements = 512;
constexpr int kMostThreads = 512;
constexpr std::size_t kBlockSizes = 3;
constexpr int kMergeThreads = 256;
constexpr std::int64_t kRunsMerged = 8;
/// No device holds a longer row.
constexpr std::int64_t kLongestRow = std::int64_t{1} << 38;

std::int64_t powerOfTwoFor(double count) {
  return static_cast<std::int64_t>(
      std::bit_ceil(static_cast<std::uint64_t>(std::clamp<double>(count, 1, kLongestRow))));
}

/// For many rows of at most `longest` elements, or else for the hinted sizes.
Plan planRuns(const loop::Nest& nest, const Guards& guards, const Chooser& choose,
              std::optional<std::int64_t> longest) {
  const Context& context = guards.context();
  const loop::Dependence dependence(nest);
  const Region region{.nest = &nest,
                      .dimensions = {{"row", inMemoryOrder(dependence, ~dependence.reduced(),
                                                           accessesOf(nest, context))},
                                     {"column", nest.reduced}},
                      .reducedDimension = Sweep::kColumn};
  Plan plan{.guards = guards};
  Sorting sorting{.body = flatten(region, Sweep::kColumn, 1, plan.guards).value(),
                  .sort = nest.stores.front().value};
  const Index rows = sorting.body.dimensions[Sweep::kRow].extent;
  const Index length = sorting.body.dimensions[Sweep::kColumn].extent;

  if (longest) plan.guards.require(lessEqual(length, *longest));
  const double typicalLength = longest ? static_cast<double>(*longest) : context.hints(length);
  const double typicalRows = longest ? kBlockElements : context.hints(rows);

  sorting.run = std::clamp(powerOfTwoFor(typicalLength), kShortestRun, kLongestSharedRun);
  const bool fits = typicalLength <= kLongestSharedRun && plan.guards.atMost(length, sorting.run);
  if (!fits) sorting.run = kLongestSharedRun;
  // A network costs the same however empty it is, so shorter rows are left to smaller ones.
  while (sorting.run > kShortestRun && guards.facts().proves(lessEqual(length, sorting.run / 2)))
    sorting.run /= 2;
  if (guards.latitude().boundedRows && sorting.run > kShortestRun)
    plan.guards.require(less(sorting.run / 2, length));
  const std::int64_t fewest = 2 * std::int64_t{context.target->warpSize};
  const std::int64_t elements =
      std::clamp(sorting.run * powerOfTwoFor(std::min<double>(typicalRows, kBlockElements)), fewest,
                 std::max(kBlockElements, sorting.run));
  sorting.rows = static_cast<int>(elements / sorting.run);
  std::vector<int> blocks = {std::min(static_cast<int>(elements / 2), kMostThreads)};
  while (blocks.size() < kBlockSizes && blocks.back() > context.target->warpSize) {
    blocks.push_back(blocks.back() / 2);
  }
  const auto summaryOf = [&](int threads) {
    return fmt::format("{}x{} by a sorting network, {} threads", sorting.rows, sorting.run,
                       threads);
  };
  plan.seconds = costOf(nest, context).seconds();
  plan.candidates = blocks.size();
  sorting.threads = pickOfEquals(blocks, plan.seconds, choose, summaryOf);

  const bool isNarrow = plan.guards.narrow(length);
  const auto addRuns = [&] {
    const auto first = static_cast<BufferId>(context.buffers.size() + plan.scratch.size());
    const std::vector<Index> sizes = {rows * length};
    plan.scratch.push_back(
        {.name = "keys", .type = sorting.keyType(), .sizes = sizes, .strides = {1}});
    plan.scratch.push_back({.name = "positions",
                            .type = isNarrow ? Type::I32 : Type::I64,
                            .sizes = sizes,
                            .strides = {1}});
    return Sorting::Runs{.keys = first, .positions = first + 1};
  };
  const auto isLast = [&] {
    return fits || sorting.run >= kLongestRow || (isNarrow && sorting.run >> 31 != 0) ||
           plan.guards.facts().proves(lessEqual(length, sorting.run));
  };

  if (!isLast()) sorting.to = addRuns();
  plan.launches.push_back({.kernel = {.work = sorting}, .summary = summaryOf(sorting.threads)});
  while (sorting.to) {
    std::swap(sorting.from, sorting.to);
    sorting.mergedRun = std::exchange(sorting.run, sorting.run * kRunsMerged);
    sorting.threads = kMergeThreads;
    if (isLast()) {
      sorting.to.reset();
    } else if (!sorting.to) {
      sorting.to = addRuns();
    }
    plan.launches.push_back({.kernel = {.work = sorting},
                             .summary = fmt::format("merge into runs of {}", sorting.run)});
  }
  return plan;
}

}  // namespace

Plan planSort(const loop::Nest& nest, const Guards& guards, const Chooser& choose) {
  return planRuns(nest, guards, choose, std::nullopt);
}

std::vector<Plan> sortsForAllSizes(const loop::Nest& nest, const Guards& guards,
                                   const Chooser& choose) {
  const Index length = loop::volumeOf(nest.reduced);
  std::vector<Plan> plans;
  for (std::int64_t longest = kShortestRun; longest < kLongestSharedRun; longest *= 2) {
    const std::optional<bool> fits = guards.facts().decide(lessEqual(length, longest));
    if (length.asConstant() || fits == false) continue;
    plans.push_back(planRuns(nest, guards, choose, longest));
    plans.back().candidates = 0;
    if (fits) return plans;
  }
  plans.push_back(planSort(nest, guards, choose));
  return plans;
}

}  // namespace gpucg::sched
