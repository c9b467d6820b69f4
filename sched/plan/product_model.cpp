#include "sched/plan/product_model.h"

#include "sched/context.h"

namespace gpucg::sched {
namespace {

constexpr int kBaseRegisters = 28;
constexpr double kLoopInstructions = 24;
constexpr double kBarrierCycles = 80;
/// The share of its quarter of a multiprocessor that a warp can keep busy alone.
constexpr double kLoneWarpShare = 0.8;
constexpr double kCacheLatencyCycles = 900;

int warpCount(const ProductShape& shape) { return shape.warps.row * shape.warps.column; }

/// The rows and columns of both operands that one warp reads.
int warpEdge(const ProductShape& shape) {
  return shape.tile.row / shape.warps.row + shape.tile.column / shape.warps.column;
}

}  // namespace

int ProductModel::pipelineBytes(const ProductShape& shape) const {
  return shape.stages * (shape.tile.row + shape.tile.column) * shape.depth * byteSize(step->type);
}

int ProductModel::stagedRows(const ProductShape& shape) const {
  const int rowBytes = shape.tile.column * byteSize(computeType(step->type));
  const int fewest = step->sums.extents().row * shape.warps.row;
  int staged = shape.tile.row;
  while (staged > fewest && staged * rowBytes > pipelineBytes(shape)) staged /= 2;
  return staged;
}

double ProductModel::vectorsPerThread(const ProductShape& shape, std::size_t operand) const {
  const double free = operand == 0 ? shape.tile.row : shape.tile.column;
  return free * shape.depth / (operands[operand].lanes * warpCount(shape) * target->warpSize);
}

BlockShape ProductModel::blockOf(const ProductShape& shape) const {
  const int threads = warpCount(shape) * target->warpSize;
  const int sumBytes = byteSize(computeType(step->type));
  const tile::Point once = step->sums.extents();
  const int fragments =
      shape.tile.row / (shape.warps.row * once.row) * step->operands[0].registerCount() +
      shape.tile.column / (shape.warps.column * once.column) * step->operands[1].registerCount();
  double registers = kBaseRegisters +
                     shape.tile.row * shape.tile.column * sumBytes / (4.0 * threads) +
                     2 * fragments * byteSize(step->type) / 4.0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const double held = operands[i].isCopied ? 0 : operands[i].lanes * sumBytes / 4.0 + 1;
    registers += vectorsPerThread(shape, i) * (2 + held);
  }
  return {.threads = threads,
          .registers = static_cast<int>(registers),
          .sharedBytes =
              std::max(pipelineBytes(shape), stagedRows(shape) * shape.tile.column * sumBytes)};
}

/// What a multiprocessor takes for one tile of depth in each of the blocks that run on it together.
double ProductModel::cyclesPerTile(const ProductShape& shape, double blocks,
                                   double together) const {
  const Rates& rates = target->rates;
  const double warps = warpCount(shape);
  const double multiplies = 1.0 * shape.tile.row * shape.tile.column * shape.depth;
  const double rate = step->op                  ? rates.matrixMultipliesPerCycle
                      : step->type == Type::F64 ? rates.doubleMultipliesPerCycle
                                                : rates.floatMultipliesPerCycle;
  const double share = std::min(1.0, kLoneWarpShare * warps * together / kWarpsIssuedPerCycle);

  const double elementBytes = byteSize(step->type);
  const double copiedBytes = (shape.tile.row + shape.tile.column) * shape.depth * elementBytes;
  const double readBytes =
      warps * warpEdge(shape) * shape.depth * elementBytes * (step->op ? 1 : 3);
  const double busy = std::min<double>(blocks, rates.multiprocessors);
  const double port =
      std::min(kPortBytes, kCacheSpeedup * rates.bytesPerSecond / rates.cyclesPerSecond / busy);

  const tile::Point once = step->sums.extents();
  const double perInstruction =
      step->op ? once.row * once.column * step->depth() : target->warpSize;
  double issued =
      multiplies / perInstruction + readBytes / (4 * kLineBytes) + warps * kLoopInstructions;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    issued += warps * vectorsPerThread(shape, i) * operands[i].instructions;
  }

  // A tile is fetched over the time of one tile's products, and must be there some stages later.
  const bool allCopied = operands[0].isCopied && operands[1].isCopied;
  const double latency =
      allCopied ? (kCacheLatencyCycles + multiplies / rate / share) / (shape.stages - 1)
                : kCacheLatencyCycles;
  return overlapped({together * multiplies / rate / share,
                     together * (readBytes + copiedBytes) / kLineBytes,
                     together * copiedBytes / port,
                     together * issued / kWarpsIssuedPerCycle / share, latency}) +
         kBarrierCycles;
}

std::optional<double> ProductModel::seconds(const ProductShape& shape) const {
  const BlockShape block = blockOf(shape);
  const double resident = residentBlocks(*target, block);
  if (resident == 0 || vectorsPerThread(shape, 0) < 1 || vectorsPerThread(shape, 1) < 1) {
    return std::nullopt;
  }
  const Rates& rates = target->rates;
  const double blocks = batch * ceilRatio(rows, shape.tile.row) *
                        ceilRatio(columns, shape.tile.column) * shape.splits;
  const double blocksEach = ceilRatio(blocks, rates.multiprocessors);
  const double together = std::min(blocksEach, resident);
  const double tiles = ceilRatio(depth, 1.0 * shape.depth * shape.splits);

  const double sumsPerThread = 1.0 * shape.tile.row * shape.tile.column / block.threads;
  const double epilogue = sumsPerThread * (epilogueInstructions + 2) *
                          std::max(2.0, together * warpCount(shape) / kWarpsIssuedPerCycle);
  const double life =
      2 * kMemoryLatencyCycles + tiles * cyclesPerTile(shape, blocks, together) + epilogue;
  const double partialBytes = shape.splits > 1 ? 2 * batch * rows * columns * shape.splits *
                                                     byteSize(computeType(step->type))
                                               : 0;
  return kLaunchSeconds * (shape.splits > 1 ? 2.5 : 1) + partialBytes / rates.bytesPerSecond +
         overlapped({blocksEach / together * life / rates.cyclesPerSecond,
                     traffic / rates.bytesPerSecond});
}

}  // namespace gpucg::sched
