#include "sched/plan/sweep_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "ir/ranges.h"
#include "sched/plan/machine.h"

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::NodeId;
using loop::NodeKind;
using tile::Along;

constexpr AxisSet kRowBit = loop::axisBit(tile::Sweep::kRow);
constexpr AxisSet kColumnBit = loop::axisBit(tile::Sweep::kColumn);
constexpr AxisSet kLaneBit = loop::axisBit(2);

constexpr double kBaseRegisters = 20;
constexpr double kBaseInstructions = 16;
constexpr double kLoopInstructions = 8;
constexpr double kExchangeInstructions = 4;
constexpr double kDivisionInstructions = 4;
constexpr double kShuffleCycles = 30;
constexpr double kBarrierCycles = 120;
constexpr double kBlockStartCycles = 400;
/// How often a multiprocessor can be given a new block.
constexpr double kBlockIntervalCycles = 160;
/// A block's room stays taken until its last warp ends, so large blocks leave more of it idle.
constexpr double kBlocksInTurnover = 0.5;
constexpr double kCyclesPerDependentInstruction = 2;
/// How much may be read before a row is read again, for it to be still in the cache.
constexpr double kCachedBytes = 16 << 20;

struct Run {
  double count;
  double stride;
};

/// How many granules are touched by pieces of `bytes` that repeat along each run.
double granulesTouched(double granule, double bytes, std::array<Run, 3> runs) {
  std::ranges::sort(runs, {}, &Run::stride);
  double pieces = 1;
  for (const Run& run : runs) {
    if (run.stride <= std::max(bytes, granule)) {
      bytes += (run.count - 1) * run.stride;
    } else {
      pieces *= run.count;
    }
  }
  return pieces * ceilRatio(bytes, granule);
}

double wordsOf(Type type) { return std::max(1, byteSize(computeType(type)) / 4); }

/// A resident row keeps each value of an earlier pass from which a later one computes anew.
double wordsKeptFor(const tile::Body& body, const std::vector<bool>& used,
                    const std::vector<double>& earlier) {
  const loop::Dependence dependence = body.dependence();
  std::set<NodeId> kept;
  for (NodeId id = 0; id < std::ssize(used); ++id) {
    if (!used[id] || earlier[id] > 0 || body.nodes[id].kind == NodeKind::Reduce) continue;
    for (const NodeId use : loop::usesOf(body.nodes[id])) {
      if (earlier[use] > 0 && (dependence.of(use) & kColumnBit) != 0) kept.insert(use);
    }
  }
  double words = 0;
  for (const NodeId id : kept)
    words += ((dependence.of(id) & kLaneBit) != 0 ? body.lanes : 1) * wordsOf(body.nodes[id].type);
  return words;
}

double longestLoadChain(const tile::Body& body) {
  std::vector<double> chains;
  for (const loop::Node& node : body.nodes) {
    double before = 0;
    for (const NodeId use : loop::usesOf(node)) before = std::max(before, chains[use]);
    chains.push_back(before + (node.kind == NodeKind::Load ? 1 : 0));
  }
  return std::max(1.0, std::ranges::max(chains));
}

}  // namespace

double& SweepModel::PerLevel::at(AxisSet dimensions) {
  if ((dimensions & kColumnBit) == 0) return row;
  return (dimensions & kRowBit) == 0 ? column : element;
}

double SweepModel::PerLevel::perThread(const SweepShape& shape, double steps) const {
  return row * shape.repeats.row +
         steps * shape.repeats.column * (column + element * shape.repeats.row);
}

SweepModel::SweepModel(const tile::Body& body, int edgeElements, std::span<const tile::Pass> passes,
                       std::span<const Access> accesses,
                       std::array<std::optional<std::size_t>, 2> fastest, const Context& context)
    : target_(context.target),
      direction_(body.vectorDimension == tile::Sweep::kRow ? Along::Rows : Along::Columns),
      lanes_(body.lanes),
      edgeElements_(direction_ == Along::Columns ? edgeElements : 0),
      rows_(std::max(1.0, context.hints(body.dimensions[tile::Sweep::kRow].extent))),
      columns_(std::max(1.0, context.hints(body.dimensions[tile::Sweep::kColumn].extent))),
      traffic_(trafficOf(accesses, context)),
      passes_(static_cast<double>(passes.size())),
      loadChain_(longestLoadChain(body)) {
  countPasses(body, passes);
  countInstructions(body);
  const loop::Dependence dependence = body.dependence();
  for (const Access& access : accesses) {
    const tile::Store* store = access.load ? nullptr : &body.stores[streams_.size()];
    const AxisSet dimensions = store ? dependence.of(store->offset) : dependence.of(*access.load);
    std::array strides = {0.0, 0.0};
    for (std::size_t i = 0; i < strides.size(); ++i) {
      if (fastest[i]) strides[i] = access.strides[*fastest[i]] * access.elementBytes;
    }
    const double laneStride = strides[body.vectorDimension];
    strides[body.vectorDimension] *= lanes_;
    const double width = store ? store->width : body.widths[*access.load];
    streams_.push_back({.bytes = access.bytes(),
                        .elementBytes = static_cast<double>(access.elementBytes),
                        .laneStride = laneStride,
                        .rowStride = strides[0],
                        .columnStride = strides[1],
                        .width = width,
                        .instructions = (dimensions & kLaneBit) != 0 ? lanes_ / width : 1,
                        .passes = store ? 1 : std::max(1.0, passesOf_[*access.load]),
                        .dimensions = dimensions});
    const double words = std::ceil(width * access.elementBytes / 4) * streams_.back().instructions;
    if (access.load) loadedRegisters_.at(dimensions) += words;
    const double cost = 3 * streams_.back().instructions + (access.elementBytes < 4 ? words : 0);
    onceInstructions_.at(dimensions) += cost;
    loopedInstructions_.at(dimensions) += cost * streams_.back().passes;
  }
}

void SweepModel::countPasses(const tile::Body& body, std::span<const tile::Pass> passes) {
  passesOf_.resize(body.nodes.size());
  for (const tile::Pass& pass : passes) {
    const std::vector<bool> used = loop::reachableFrom(body.nodes, body.rootsOf(pass), false);
    keptRegisters_ = std::max(keptRegisters_, wordsKeptFor(body, used, passesOf_));
    for (NodeId id = 0; id < std::ssize(used); ++id) passesOf_[id] += used[id] ? 1 : 0;
    reducingPasses_ += pass.reductions.empty() && pass.scans.empty() ? 0 : 1;
    scans_ = scans_ || !pass.scans.empty();
  }
}

void SweepModel::countReducer(const tile::Body& body, const loop::Node& node) {
  for (const NodeId operand : node.operands) {
    stateRegisters_ += (direction_ == Along::Rows ? lanes_ : 1) * wordsOf(body.nodes[operand].type);
  }
  const double cost = (lanes_ + 1) * (node.operands.size() == 1 ? 1 : 8) * (scans_ ? 2 : 1);
  onceInstructions_.element += cost;
  loopedInstructions_.element += cost;
}

void SweepModel::countInstructions(const tile::Body& body) {
  const loop::Dependence dependence = body.dependence();
  std::set<Atom> divisions;
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    const loop::Node& node = body.nodes[id];
    if (node.kind == NodeKind::Reduce || node.kind == NodeKind::Scan) {
      countReducer(body, node);
      continue;
    }
    const auto charge = [&](AxisSet dimensions, double each) {
      const double cost = each * ((dimensions & kLaneBit) != 0 ? lanes_ : 1);
      onceInstructions_.at(dimensions) += cost;
      loopedInstructions_.at(dimensions) += cost * std::max(1.0, passesOf_[id]);
    };
    if (node.indices.empty()) charge(dependence.of(id), instructionsFor(node));
    if (node.kind == NodeKind::Test || node.kind == NodeKind::Index) charge(dependence.of(id), 1);
    for (const Index& index : node.indices) {
      forEachAtom(index, [&](const Atom& atom) {
        const bool isNew = !atom.isLeaf() && !atom.isUniform() && divisions.insert(atom).second;
        if (isNew) charge(dependence.of(Index(atom)), kDivisionInstructions);
      });
    }
  }
}

int SweepModel::registers(const SweepShape& shape) const {
  const double vectors = shape.repeats.row * shape.repeats.column;
  const double kept = shape.isResident ? keptRegisters_ * vectors : 0;
  // Beyond a few, the assembler stops hoisting the loads of a single vector.
  const double loaded = std::min(loadedRegisters_.perThread(shape, 1), 48 * vectors);
  return static_cast<int>(kBaseRegisters + std::max(kept, loaded) +
                          std::min(stateRegisters_, 64.0) *
                              (scans_ ? 3 * vectors : shape.repeats.row));
}

int SweepModel::sharedBytes(const SweepShape& shape) const {
  const int alongLanes = direction_ == Along::Columns
                             ? std::min(shape.threads.column, target_->warpSize)
                             : std::max(1, target_->warpSize / shape.threads.row);
  if (shape.threads.column <= alongLanes) return 0;
  const int slots = shape.threadCount() / alongLanes;
  return static_cast<int>(4 * stateRegisters_ * shape.repeats.row * slots) *
         (scans_ ? 2 * shape.repeats.column : 2);
}

double SweepModel::memorySeconds(const SweepShape& shape, const Grid& grid, double resident) const {
  const Rates& rates = target_->rates;
  const double rows = std::min(rows_, 1.0 * shape.threads.row * shape.repeats.row);
  const double columns = std::min(columns_, 1.0 * shape.threads.column * shape.repeats.column);
  const double shareInFlight = std::min(1.0, resident * rates.multiprocessors / grid.blocks);
  const bool rereadsMemory =
      shape.splits > 1 ? traffic_ > kCachedBytes : traffic_ * shareInFlight > kCachedBytes;
  double fromMemory = traffic_;
  double fromCache = 0;
  for (const Stream& stream : streams_) {
    const bool isInner = (stream.dimensions & kColumnBit) != 0;
    const double passes = shape.isResident || !isInner ? 1 : stream.passes;
    const double sectors =
        granulesTouched(kSectorBytes, stream.elementBytes,
                        {Run{lanes_, stream.laneStride}, Run{rows, stream.rowStride},
                         Run{columns, stream.columnStride}});
    const double drawn = sectors * kSectorBytes * grid.blocks * (isInner ? grid.steps : 1) * passes;
    fromCache += std::min(drawn, stream.bytes * rates.multiprocessors);
    if (rereadsMemory) fromMemory += stream.bytes * (passes - 1);
  }
  // Each split writes its partial results, and a block of the next launch reads all of its rows'.
  if (shape.splits > 1) fromCache += 8 * stateRegisters_ * rows_ * shape.splits;
  const double busy = std::min<double>(grid.blocks, rates.multiprocessors);
  const double cacheRate =
      std::min(rates.bytesPerSecond * kCacheSpeedup, busy * kPortBytes * rates.cyclesPerSecond);
  return overlapped({fromMemory / rates.bytesPerSecond, fromCache / cacheRate});
}

/// What one warp's accesses take of its multiprocessor's cache.
double SweepModel::lineCycles(const SweepShape& shape, const Grid& grid) const {
  const double fast = std::min(component(shape.threads, direction_), target_->warpSize);
  const double slow = target_->warpSize / fast;
  PerLevel cycles;
  for (const Stream& stream : streams_) {
    const bool byRows = direction_ == Along::Rows;
    const double lines = granulesTouched(
        kLineBytes, stream.elementBytes,
        {Run{stream.width, stream.laneStride}, Run{byRows ? fast : slow, stream.rowStride},
         Run{byRows ? slow : fast, stream.columnStride}});
    cycles.at(stream.dimensions) +=
        lines * stream.instructions * (shape.isResident ? 1 : stream.passes);
  }
  return cycles.perThread(shape, grid.steps);
}

double SweepModel::instructions(const SweepShape& shape, const Grid& grid) const {
  // A scan exchanges at every vector, and each thread goes through the totals of all warps.
  const double warps = sharedBytes(shape) > 0 ? shape.threadCount() / target_->warpSize : 0;
  const double exchanges = (std::log2(shape.threads.column) + (scans_ ? warps : 0)) *
                           stateRegisters_ * shape.repeats.row *
                           (scans_ ? grid.steps * shape.repeats.column : 1);
  const double work = shape.isResident ? onceInstructions_.perThread(shape, 1)
                                       : loopedInstructions_.perThread(shape, grid.steps) +
                                             kLoopInstructions * grid.steps * passes_;
  const double edges = ceilRatio(edgeElements_, shape.threads.column) *
                       (kBaseInstructions + loopedInstructions_.element / lanes_);
  return kBaseInstructions + work + edges + kExchangeInstructions * exchanges;
}

/// How long one block lives, if nothing else holds it up.
double SweepModel::latencyCycles(const SweepShape& shape, const Grid& grid) const {
  const double trips = shape.isResident ? 1 : grid.steps * std::max(1.0, passes_);
  const double exchange = std::log2(shape.threads.column) * kShuffleCycles +
                          (sharedBytes(shape) > 0 ? kBarrierCycles : 0);
  return kBlockStartCycles + trips * loadChain_ * kMemoryLatencyCycles +
         (scans_ ? trips : reducingPasses_) * exchange +
         instructions(shape, grid) * kCyclesPerDependentInstruction;
}

std::optional<double> SweepModel::seconds(const SweepShape& shape) const {
  // The estimate of registers is rough, and a spill costs more than any shape gains.
  const int needed = registers(shape);
  const BlockShape roomy{shape.threadCount(), needed + needed / 2, sharedBytes(shape)};
  const bool isSmallest =
      shape.threadCount() == target_->warpSize && shape.repeats == tile::Point{1, 1};
  if (residentBlocks(*target_, roomy) == 0 && !isSmallest) return std::nullopt;
  const double resident =
      std::max(1, residentBlocks(*target_, {shape.threadCount(), needed, sharedBytes(shape)}));

  const Rates& rates = target_->rates;
  const double bands = ceilRatio(rows_, shape.threads.row * shape.repeats.row);
  const Grid grid{.blocks = bands * shape.splits,
                  .steps = ceilRatio(
                      columns_, 1.0 * shape.threads.column * shape.repeats.column * shape.splits)};
  const double blocksEach = ceilRatio(grid.blocks, rates.multiprocessors);
  const double warpsEach = blocksEach * shape.threadCount() / target_->warpSize;
  const double life = latencyCycles(shape, grid);
  const double cycles =
      overlapped({warpsEach * instructions(shape, grid) / kWarpsIssuedPerCycle,
                  warpsEach * lineCycles(shape, grid),
                  std::max(1.0, blocksEach / (resident - kBlocksInTurnover)) * life,
                  blocksEach * kBlockIntervalCycles});
  const double busy =
      overlapped({cycles / rates.cyclesPerSecond, memorySeconds(shape, grid, resident)});
  // The device drains while the last blocks run.
  const double waves = blocksEach / resident;
  const double tail = waves > 1 ? 0.3 * busy / waves : 0;
  if (shape.splits == 1) return kLaunchSeconds + busy + tail;
  if (scans_) return 2 * (kLaunchSeconds + busy + tail);
  const double combining =
      ceilRatio(shape.splits, 8.0 * shape.threads.column) * kMemoryLatencyCycles;
  return kLaunchSeconds + busy + tail +
         reducingPasses_ * (kLaunchSeconds + combining / rates.cyclesPerSecond);
}

}  // namespace gpucg::sched
