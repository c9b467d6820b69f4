#include "sched/plan/product_model.h"

#include "sched/context.h"

namespace gpucg::sched {

bool hasMasksFor(const Target& target, double loads) {
  constexpr int kMostBits = 40 * 32;  // Of about a hundred registers.
  return target.hasAsyncCopies || loads * target.warpSize <= kMostBits;
}

double ProductProblem::tilesOf(tile::Point tile) const {
  return batch * ceilRatio(operands[0].extent, tile.row) *
         ceilRatio(operands[1].extent, tile.column);
}

double multipliesPerCycle(const Target& target, const tile::MatrixStep& step) {
  // Where the asynchronous instruction exists, only it reaches the tensor cores' rate.
  constexpr double kSynchronousShare = 0.65;
  const Rates& rates = target.rates;
  if (step.type == Type::F64) return rates.doubleMultipliesPerCycle * (step.op ? 2 : 1);
  if (!step.op || (step.type == Type::F32 && !step.isTf32))
    return rates.floatMultipliesPerCycle * (isFloat(step.type) ? 1 : 0.5);
  const double share = target.hasTensorCopies && !step.readsShared ? kSynchronousShare : 1;
  return share * rates.matrixMultipliesPerCycle * 2 / byteSize(step.type);
}

double ProductProblem::splitSeconds(int splits) const {
  if (splits == 1) return 0;
  const double bytes =
      batch * operands[0].extent * operands[1].extent * splits * byteSize(step->sumType());
  // On Hopper the second launch starts while the first one ends.
  const double launches = target->hasWarpGroups ? 0.5 : 1.5;
  return launches * kLaunchSeconds + 2 * bytes / target->rates.bytesPerSecond;
}

int mostLanesOf(const ProductShape& shape, const tile::MatrixStep& step) {
  const int crew =
      step.sums.threadCount() * (shape.roles ? 1 : shape.warps.row * shape.warps.column);
  return std::min(shape.piece.column, shape.piece.row * shape.piece.column / crew);
}

}  // namespace gpucg::sched
