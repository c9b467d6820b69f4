// Products in which one group of warps fetches, and one or two multiply.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "ir/thread/thread.h"
#include "sched/context.h"
#include "sched/plan/product_model.h"

namespace gpucg::sched {
namespace {

using tile::Point;

constexpr int kMaxGroups = 2;
constexpr int kMaxSumsPerThread = 192;
constexpr int kMaxStages = 16;
constexpr int kMaxSlots = 4;
constexpr int kMaxSplits = 64;
constexpr int kMbarrierBytes = 512;
/// A staged piece has this many sums in a row.
constexpr int kStagedColumns = 64;

// These were fitted to some 2,000 schedules of 64 products on an H100.
constexpr double kBulkCacheSpeedup = 4.5;
/// For a line that the step reads from shared memory, where the copies compete with it.
constexpr double kLineCycles = 1.4;
/// The readers hold two stages, so with three only one is on its way.
constexpr double kShallowCost = 1.05;

struct FetchCycles {
  double start;
  double leastStage;
  double line;
  double outsideLine;
};
constexpr FetchCycles kAlone = {1100, 65, 1.35, 5.5};
constexpr FetchCycles kInCluster = {1500, 205, 1.8, 1.9};

/// Between a warp's instructions in the epilogue, which has too few warps to hide their latency.
constexpr double kIssueCycles = 3.1;

/// The instructions with which a gathering warp finds and copies four lines.
constexpr double kGatherInstructions = 12;
/// The threads that gather take registers from those that multiply.
constexpr int kMaxSumsWhenGathering = 128;

/// Whether the rows come by the threads' copies, and not by the copy engine.
bool gathers(const ProductProblem& problem) { return problem.operands[0].isCopied; }

struct EpilogueCost {
  double instructions;  ///< For an element.
  double vectorInstructions;
  double loadShare;  ///< Of the time that the bytes would take at `kPortBytes`.
  double storeShare;
  double pieceCycles;
};
constexpr EpilogueCost kDirect = {1, 0, 5.2, 0.4, 300};
constexpr EpilogueCost kStaged = {0.5, 12, 3.3, 2.1, 75};

int stageBytesOf(const ProductProblem& problem, Point tile) {
  // An operand that lies along its free index has whole lines.
  const int line = tile::kBankRowBytes / byteSize(problem.step->type);
  const bool isCut = problem.operands[1].direction == tile::Along::Rows;
  const int columns = isCut ? (tile.column + line - 1) / line * line : tile.column;
  return (tile.row + columns) * tile::kBankRowBytes;
}

class Estimate {
 public:
  Estimate(const ProductProblem& problem, const ProductShape& shape)
      : problem_(problem),
        rates_(problem.target->rates),
        shape_(shape),
        cluster_(shape.roles->cluster),
        blocks_(cluster_.row * cluster_.column),
        jobs_(shape.splits * std::round(problem.tilesOf({shape.tile.row * cluster_.row,
                                                         shape.tile.column * cluster_.column}))),
        rounds_(ceilRatio(jobs_, std::floor(1.0 * rates_.multiprocessors / blocks_))) {}

  double rounds() const { return rounds_; }
  double tileCycles() const { return multiplyingCycles() + epilogueCycles(); }

  double seconds() const {
    const double whole = tileCycles();
    const double each =
        shape_.roles->teams == 1 ? whole : overlapped({multiplyingCycles(), whole / 2});
    const double cycles = (rounds_ - 1) * each + whole;
    return problem_.splitSeconds(shape_.splits) + secondsFor(cycles, problem_.traffic);
  }

  double secondsFor(double cycles, double bytes) const {
    return kLaunchSeconds + overlapped({(fetch().start + cycles) / rates_.cyclesPerSecond,
                                        bytes / rates_.bytesPerSecond});
  }

 private:
  const FetchCycles& fetch() const { return blocks_ > 1 ? kInCluster : kAlone; }

  /// The lines of a stage's boxes that lie beyond an operand: on average, unless all wait for the
  /// worst.
  double outside(std::size_t side) const {
    const int edge = component(shape_.tile, tile::Product::directionOf(side));
    const double extent = problem_.operands[side].extent;
    const int box = tile::linesOfShortBox(edge);
    return (ceilRatio(extent, box) * box - extent) / (rounds_ > 1 ? ceilRatio(extent, edge) : 1);
  }

  double gatheringCycles() const {
    // In a cluster, the threads that gather also wait for the peer's readers.
    const double lines = shape_.tile.row * (blocks_ > 1 ? 1.25 : 1);
    return std::max(lines * tile::kBankRowBytes / kPortBytes,
                    lines / 4 / thread::kWarpsPerGroup * kGatherInstructions * kIssueCycles);
  }

  double multiplyingCycles() const {
    const Point tile = shape_.tile;
    const int stepRows = problem_.step->sums.extents().row;
    const double multiplying =
        1.0 * tile.row * tile.column * shape_.depth / problem_.multipliesPerCycle();
    const double reading = kLineCycles * tile.row / stepRows * (stepRows + tile.column);
    const double rows = std::min<double>(tile.row, problem_.operands[0].extent);
    const double columns = std::min<double>(tile.column, problem_.operands[1].extent);
    const double lines = rows / cluster_.column + columns / cluster_.row;
    const double cache = kBulkCacheSpeedup * rates_.bytesPerSecond / rates_.cyclesPerSecond;
    const double stage = overlapped(
        {std::max(multiplying, reading), gathers(problem_) ? gatheringCycles() : 0,
         lines * tile::kBankRowBytes * jobs_ * blocks_ / rounds_ / cache,
         (outside(0) + outside(1)) * fetch().outsideLine + (rows + columns) * fetch().line,
         fetch().leastStage, kMemoryLatencyCycles / std::max(1, shape_.stages - 1)});
    return ceilRatio(problem_.depth, 1.0 * shape_.depth * shape_.splits) * stage *
           (shape_.stages > 3 ? 1 : kShallowCost);
  }

  double epilogueCycles() const {
    const EpilogueCost& cost = shape_.slots > 0 ? kDirect : kStaged;
    const double elements = 1.0 * shape_.tile.row * shape_.tile.column;
    const double ofGroup = elements / shape_.warps.row;
    const double instructions = problem_.epilogueInstructions + cost.instructions +
                                cost.vectorInstructions / problem_.resultLanes;
    const double bytes =
        problem_.epilogueLoads * cost.loadShare + problem_.resultBytes * cost.storeShare;
    const double pieces = ofGroup / (problem_.sums() * shape_.piece.row * shape_.piece.column);
    return ofGroup / problem_.step->sums.threadCount() * instructions * kIssueCycles +
           elements * bytes / kPortBytes + pieces * cost.pieceCycles;
  }

  const ProductProblem& problem_;
  const Rates& rates_;
  const ProductShape& shape_;
  Point cluster_;
  int blocks_;
  double jobs_;
  double rounds_;
};

/// The edges that a tile can have along an operand, without those that would be half empty.
std::vector<int> edgesAlong(const ProductProblem& problem, std::size_t side,
                            std::initializer_list<int> edges) {
  const ProductProblem::Operand& operand = problem.operands[side];
  const int line = tile::kBankRowBytes / byteSize(problem.step->type);
  const int least =
      operand.stacked * (operand.direction == tile::Along::Rows ? line : *edges.begin());
  std::vector<int> kept;
  for (const int edge : edges) {
    const bool stacks = operand.stacked == 1 || std::has_single_bit(static_cast<unsigned>(edge));
    const bool keepsLines = !operand.hasBrokenLines || edge % line == 0;
    if (edge == least || (edge > least && stacks && keepsLines && edge < 2 * operand.extent))
      kept.push_back(edge);
  }
  return kept;
}

/// Tiles, and the groups and teams that take them.
std::vector<ProductShape> tilingsOf(const ProductProblem& problem) {
  const tile::MatrixStep& step = *problem.step;
  const int mostSums = gathers(problem) ? kMaxSumsWhenGathering : kMaxSumsPerThread;
  std::vector<ProductShape> shapes;
  for (const int rows : edgesAlong(problem, 0, {64, 128, 256})) {
    for (const int columns : edgesAlong(problem, 1, {16, 32, 64, 96, 128, 160, 192, 224, 256})) {
      for (const auto [groups, teams] : {Point{1, 1}, Point{kMaxGroups, 1}, Point{1, kMaxGroups}}) {
        const bool fits = rows >= groups * step.sums.extents().row * problem.operands[0].stacked &&
                          rows * columns <= mostSums * groups * step.sums.threadCount();
        const bool takesTurns =
            problem.tilesOf({rows, columns}) > problem.target->rates.multiprocessors;
        if (!fits || (teams > 1 && !takesTurns)) continue;
        shapes.push_back({.tile = {rows, columns},
                          .depth = tile::kBankRowBytes / byteSize(step.type),
                          .warps = {groups, 1},
                          .roles = tile::Roles{.teams = teams}});
      }
    }
  }
  return shapes;
}

/// The shape with each kind of epilogue, and as many stages as then fit.
std::vector<ProductShape> withEpilogues(const ProductProblem& problem, ProductShape shape) {
  const int crews = shape.warps.row * shape.roles->teams;
  const int rows = problem.step->sums.extents().row;
  const int columns = shape.tile.column / problem.operands[1].stacked;
  const int stageBytes = stageBytesOf(problem, shape.tile);
  std::vector<ProductShape> shapes;
  const auto add = [&](int crewBytes) {
    const int room = problem.target->maxSharedBytesPerBlock - kMbarrierBytes - crews * crewBytes;
    shape.stages = std::min(kMaxStages, room / stageBytes);
    if (shape.stages > 2) shapes.push_back(shape);
  };
  shape.piece = {rows, std::gcd(columns, kStagedColumns / problem.sums())};
  add(problem.sums() * rows * shape.piece.column * byteSize(problem.step->sumType()));
  if (problem.windowElementBytes == 0) return shapes;
  shape.piece.column = tile::kBankRowBytes / problem.windowElementBytes;
  for (shape.slots = 2; shape.slots <= kMaxSlots && columns % shape.piece.column == 0;
       shape.slots *= 2) {
    add(shape.slots * rows * tile::kBankRowBytes);
  }
  return shapes;
}

/// Each is a number of parts that just fills some rounds of the device, or half of that.
std::vector<int> splitsOf(const ProductProblem& problem, const ProductShape& shape) {
  std::vector<int> splits = {1};
  const double filling = problem.target->rates.multiprocessors / problem.tilesOf(shape.tile);
  const double most = std::min<double>(kMaxSplits, problem.depth / (4 * shape.depth));
  for (const double rounds : {0.5, 1.0, 2.0}) {
    const int parts = static_cast<int>(std::min(most, rounds * filling));
    if (shape.slots == 0 && parts > splits.back()) splits.push_back(parts);
  }
  return splits;
}

/// One of a chain, with a group for each step of rows.
ProductShape linkOf(const ProductProblem& problem, int groups, int columns) {
  const int rows = problem.step->sums.extents().row;
  return {.tile = {groups * rows, columns},
          .depth = tile::kBankRowBytes / byteSize(problem.step->type),
          .warps = {groups, 1},
          .roles = tile::Roles(),
          .piece = {rows, tile::kBankRowBytes / problem.windowElementBytes},
          .slots = 2};
}

std::optional<ChainShape> chainOf(const ProductProblem& first, const ProductProblem& second,
                                  int groups, int columns) {
  constexpr int kWidest = 256;
  constexpr int kAlignmentBytes = 1024;
  const int line = tile::kBankRowBytes / first.windowElementBytes;
  const int pieces = static_cast<int>(ceilRatio(second.depth, line));
  const int middle = first.sums() * pieces * line;
  if (first.operands[0].stacked > 1 || second.sums() > 1 || middle > kWidest) return std::nullopt;
  ChainShape shape = {linkOf(first, groups, middle), linkOf(second, groups, columns)};
  auto& [head, tail] = shape;
  head.slots = pieces;
  tail.stages =
      std::clamp(static_cast<int>(pieces * ceilRatio(second.operands[1].extent, columns)), 2, 3);
  const int lines = (head.slots + tail.slots) * head.tile.row + tail.stages * columns;
  const int room = first.target->maxSharedBytesPerBlock - kAlignmentBytes - kMbarrierBytes -
                   lines * tile::kBankRowBytes;
  head.stages = std::min(kMaxStages, room / stageBytesOf(first, head.tile));
  if (head.stages <= 2) return std::nullopt;

  const Estimate estimate(first, head);
  const double job = estimate.tileCycles() + ceilRatio(second.operands[1].extent, columns) *
                                                 Estimate(second, tail).tileCycles();
  const double kept =
      second.batch * second.operands[0].extent * second.depth * first.windowElementBytes;
  head.seconds =
      estimate.secondsFor(estimate.rounds() * job, first.traffic + second.traffic - kept);
  return shape;
}

}  // namespace

std::vector<ChainShape> shapesOfChain(const ProductProblem& first, const ProductProblem& second) {
  std::vector<ChainShape> shapes;
  for (int groups = 1; groups <= kMaxGroups; ++groups) {
    for (const int columns : edgesAlong(second, 1, {64, 128, 256})) {
      if (const auto shape = chainOf(first, second, groups, columns)) shapes.push_back(*shape);
    }
  }
  return shapes;
}

std::vector<ProductShape> shapesOfSeries(std::span<const ProductProblem> problems) {
  // They count as further batches of the largest.
  ProductProblem whole =
      std::ranges::max(problems, {}, [](const auto& p) { return p.tilesOf({1, 1}); });
  const auto coverWith = [&](Point tile) {
    double tiles = 0;
    for (const ProductProblem& problem : problems) tiles += problem.tilesOf(tile);
    whole.batch *= tiles / whole.tilesOf(tile);
  };
  whole.traffic = 0;
  for (const ProductProblem& problem : problems) {
    whole.traffic += problem.traffic;
    whole.windowElementBytes = std::min(whole.windowElementBytes, problem.windowElementBytes);
    for (std::size_t side = 0; side < whole.operands.size(); ++side)
      whole.operands[side].hasBrokenLines |= problem.operands[side].hasBrokenLines;
  }
  coverWith({1, 1});
  std::vector<ProductShape> shapes = shapesWithRoles(whole);
  std::erase_if(shapes, [](const ProductShape& shape) { return shape.splits > 1; });
  for (ProductShape& shape : shapes) {
    const Point cluster = shape.roles->cluster;
    coverWith({shape.tile.row * cluster.row, shape.tile.column * cluster.column});
    shape.seconds = Estimate(whole, shape).seconds();
  }
  return shapes;
}

std::vector<ProductShape> shapesWithRoles(const ProductProblem& problem) {
  std::vector<ProductShape> shapes;
  for (const ProductShape& tiling : tilingsOf(problem)) {
    for (ProductShape shape : withEpilogues(problem, tiling)) {
      for (const Point cluster : {Point{1, 1}, Point{2, 1}, Point{1, 2}}) {
        if ((cluster.row - 1) * shape.tile.row >= problem.operands[0].extent ||
            (cluster.column - 1) * shape.tile.column >= problem.operands[1].extent ||
            (gathers(problem) && cluster.column > 1)) {
          continue;
        }
        shape.roles->cluster = cluster;
        for (const int splits : splitsOf(problem, shape)) {
          shape.splits = splits;
          shape.seconds = Estimate(problem, shape).seconds();
          shapes.push_back(shape);
        }
      }
    }
  }
  return shapes;
}

}  // namespace gpucg::sched
