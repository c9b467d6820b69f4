#include "sched/plan/attention_model.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/plan/product_model.h"

namespace gpucg::sched {
namespace {

using tile::Attention;
using Use = Attention::Matrix::Use;

/// For addresses, cursors and the rows' statistics.
constexpr int kOwnRegisters = 24;
constexpr int kMbarrierBytes = 1024;
constexpr int kMostStages = 4;
constexpr int kStagedColumns = 32;
/// A maximum, a shift, a power, a sum and half a conversion.
constexpr double kSoftmaxInstructions = 4.5;
/// A multiprocessor takes this many times as long for an exponential as for a multiplication.
constexpr double kPowerCost = 8;
/// What a tile's shuffles, barriers and pipeline bubbles take, if nothing hides them.
constexpr double kTileCycles = 250;
/// A barrier waits for the slowest warp, so of two equal shapes the smaller block is the faster.
constexpr double kBarrierCycles = 4;
/// What the tensor cores lose between the products of two groups.
constexpr double kDrainCycles = 64;
/// What is lost in starting and finishing a band.
constexpr double kBandCycles = 2000;
/// So many warps hide each other's waits.
constexpr double kBusyWarps = 8;

class Estimator {
 public:
  explicit Estimator(const AttentionProblem& problem)
      : problem_(problem),
        target_(*problem.target),
        parts_(*problem.parts),
        step_(parts_.step()),
        sums_(static_cast<int>(parts_.sums.size())),
        wideBytes_(byteSize(step_.sumType())) {
    for (const Attention::Matrix& matrix : parts_.matrices) {
      const int features = std::max(matrix.extents.row, matrix.extents.column);
      (matrix.use == Use::Rows ? rowBytes_ : keyBytes_) += features * byteSize(step_.type);
      const tile::Factor& factor = matrix.operand.factors.front();
      isAsync_ = isAsync_ && (factor.window || factor.copied);
    }
    for (const Attention::Dot& dot : parts_.dots) depth_ += dot.depth;
    countScores();
  }

  std::vector<AttentionShape> shapes() const {
    std::vector<AttentionShape> shapes;
    for (AttentionShape shape : step_.readsShared ? withRoles() : withBarriers()) {
      for (const int splits : splitsOf(shape)) {
        shape.splits = splits;
        if (step_.readsShared && !fitWithRoles(shape)) continue;
        shape.seconds = secondsOf(shape);
        shapes.push_back(shape);
      }
    }
    return shapes;
  }

 private:
  void countScores() {
    const tile::Body& body = parts_.scores;
    const loop::Dependence dependence = body.dependence();
    const loop::AxisSet ofRows = loop::axisBit(Attention::kRow);
    instructions_ = parts_.softmax ? kSoftmaxInstructions : 0;
    for (loop::NodeId id = 0; id < std::ssize(body.nodes); ++id) {
      const loop::Node& node = body.nodes[id];
      const bool isOfEach = (dependence.of(id) & ofRows) != 0;
      if ((dependence.of(id) & loop::axisBit(Attention::kKey)) == 0) continue;
      if (node.kind == loop::NodeKind::Load)
        loadedWords_ += std::max(1.0, byteSize(node.type) * body.lanes / 4.0) / body.lanes *
                        (isOfEach ? 1 : 0.5);
      const bool isFree = node.kind != loop::NodeKind::Apply || node.op == Scalar::Cast ||
                          node.op == Scalar::Select || node.op == Scalar::Exp || !isOfEach;
      if (!isFree) instructions_ += instructionsFor(node);
    }
  }

  /// How many vectors of a tile of keys each thread copies.
  double loadsOf(const AttentionShape& shape) const {
    double vectors = 0;
    for (const Attention::Matrix& matrix : parts_.matrices) {
      if (matrix.use == Use::Rows) continue;
      vectors += 1.0 * std::max(matrix.extents.row, matrix.extents.column) * shape.keys /
                 matrix.operand.factors.front().body.lanes;
    }
    return vectors / (shape.warps * target_.warpSize);
  }

  /// Without asynchronous copies, the next tile of keys waits in registers, beside its addresses.
  double copyRegisters(const AttentionShape& shape) const {
    if (isAsync_) return 0;
    const double words = shape.keys * keyBytes_ / (4.0 * shape.warps * target_.warpSize);
    return std::max(words, loadsOf(shape)) + 2 * loadsOf(shape);
  }

  int registersOf(const AttentionShape& shape) const {
    const double threads = 1.0 * shape.warps * step_.sums.threadCount();
    const double words = wideBytes_ / 4.0;
    const double weights = sums_ * byteSize(step_.type) / (shape.overlaps ? 4.0 : 8.0);
    const double ofKey = static_cast<double>(parts_.dots.size()) * words + weights + loadedWords_;
    const double fragments =
        step_.readsShared ? 0
                          : step_.operands[1].registerCount() * byteSize(step_.type) / 4.0 *
                                std::max(shape.keys, problem_.width) / step_.sums.extents().column;
    return kOwnRegisters +
           static_cast<int>(fragments + copyRegisters(shape) +
                            shape.rows * (sums_ * problem_.width * words + shape.keys * ofKey) /
                                threads);
  }

  int pipelineBytes(const AttentionShape& shape) const {
    const int passage = parts_.passage ? sums_ * shape.keys * byteSize(step_.type) : 0;
    return shape.rows * (shape.rowStages * rowBytes_ + passage) +
           shape.stages * shape.keys * keyBytes_;
  }

  int epilogueBytes(const AttentionShape& shape) const {
    return shape.piece.row * (shape.slots > 0 ? shape.slots * tile::kBankRowBytes
                                              : sums_ * shape.piece.column * wideBytes_);
  }

  int residentOf(const AttentionShape& shape) const {
    if (step_.readsShared) return 1;
    return residentBlocks(target_,
                          {.threads = shape.warps * target_.warpSize,
                           .registers = registersOf(shape),
                           .sharedBytes = std::max(pipelineBytes(shape), epilogueBytes(shape))});
  }

  /// Whether each thread has a vector of each tile to copy.
  bool keepsThreadsBusy(const AttentionShape& shape) const {
    return std::ranges::all_of(parts_.matrices, [&](const Attention::Matrix& matrix) {
      const int features = std::max(matrix.extents.row, matrix.extents.column);
      const int positions = matrix.use == Use::Rows ? shape.rows : shape.keys;
      const int lanes = matrix.operand.factors.front().body.lanes;
      return lanes <= positions && features * positions >= lanes * shape.warps * target_.warpSize;
    });
  }

  std::vector<AttentionShape> withBarriers() const {
    const tile::Point once = step_.sums.extents();
    std::vector<AttentionShape> shapes;
    for (const auto& [warps, repeats] : {std::pair{1, 1}, {2, 1}, {4, 1}, {4, 2}, {8, 1}}) {
      const int rows = warps * repeats * once.row;
      // Warps without rows still lend their registers to the copies.
      const bool mayIdle = !isAsync_ && repeats == 1 && warps <= 4;
      if (rows >= 2 * std::max<double>(problem_.rows, once.row) && !mayIdle) continue;
      for (int keys = std::max({16, once.column, step_.depth()}); keys <= 128; keys *= 2) {
        for (int stages = 2; stages <= (target_.hasAsyncCopies ? 3 : 2); ++stages) {
          const AttentionShape shape{.warps = warps,
                                     .rows = rows,
                                     .keys = keys,
                                     .stages = stages,
                                     .piece = {warps * once.row, problem_.width}};
          if (residentOf(shape) > 0 && keepsThreadsBusy(shape) &&
              hasMasksFor(target_, loadsOf(shape)))
            shapes.push_back(shape);
        }
      }
    }
    return shapes;
  }

  std::vector<AttentionShape> withRoles() const {
    const int height = step_.sums.extents().row;
    std::vector<AttentionShape> shapes;
    for (int groups = 1; groups <= 3 && (groups - 1) * height < problem_.rows; ++groups) {
      const int room =
          std::min(target_.maxRegistersPerThread, tile::registersOfRoles(groups).multiplying);
      for (const int keys : {64, 128}) {
        for (const auto& [overlaps, takesTurns] :
             {std::pair{true, true}, {true, false}, {false, true}, {false, false}}) {
          const AttentionShape shape{.warps = groups,
                                     .rows = groups * height,
                                     .keys = keys,
                                     .overlaps = overlaps,
                                     .takesTurns = takesTurns};
          if (registersOf(shape) <= room && (groups > 1 || !takesTurns)) shapes.push_back(shape);
        }
      }
    }
    return shapes;
  }

  /// Gives the shape its epilogue, and as many stages as then fit.
  bool fitWithRoles(AttentionShape& shape) const {
    const bool isDirect = problem_.windowElementBytes > 0 && shape.splits == 1;
    shape.slots = isDirect ? 2 : 0;
    shape.piece = {step_.sums.extents().row,
                   isDirect ? tile::kBankRowBytes / problem_.windowElementBytes : kStagedColumns};
    const int room =
        target_.maxSharedBytesPerBlock - kMbarrierBytes -
        static_cast<int>(std::bit_ceil(static_cast<unsigned>(shape.warps))) * epilogueBytes(shape);
    // Keys that serve as values are held for two tiles.
    const bool holdsLonger =
        shape.overlaps && std::ranges::any_of(parts_.sums, [&](const auto& sum) {
          return parts_.matrices[sum.values].use == Use::Keys;
        });
    for (shape.rowStages = 2; shape.rowStages > 0; --shape.rowStages) {
      for (shape.stages = kMostStages; shape.stages >= (holdsLonger ? 3 : 2); --shape.stages) {
        if (pipelineBytes(shape) <= room) return true;
      }
    }
    return false;
  }

  double bandsOf(const AttentionShape& shape) const {
    return problem_.batch * ceilRatio(problem_.rows, shape.rows);
  }

  /// Each just fills a share of the device.
  std::vector<int> splitsOf(const AttentionShape& shape) const {
    constexpr int kMostSplits = 128;
    const double places = 1.0 * target_.rates.multiprocessors * residentOf(shape);
    const double most = std::min<double>(kMostSplits, problem_.keys / shape.keys);
    std::vector<int> splits = {1};
    for (const double share : {0.25, 0.5, 1.0, 2.0}) {
      const int parts = static_cast<int>(std::min(most, share * places / bandsOf(shape)));
      if (problem_.canSplit && parts > splits.back()) splits.push_back(parts);
    }
    return splits;
  }

  double tilesOf(const AttentionShape& shape) const {
    const bool isTriangle = std::ranges::any_of(
        parts_.bounds, [](const Attention::Bound& bound) { return bound.perRow != 0; });
    const double keys = isTriangle
                            ? std::max(problem_.keys - problem_.rows / 2, problem_.keys / 2) +
                                  std::max(shape.rows, shape.keys) / 2.0
                            : problem_.keys;
    return std::max(
        1.0, std::min(keys / shape.keys, ceilRatio(problem_.keys, shape.keys)) / shape.splits);
  }

  /// What a multiprocessor takes for a tile of each of its blocks.
  double tileCycles(const AttentionShape& shape, double blocks) const {
    const double scores = blocks * shape.rows * shape.keys;
    const double products =
        scores * (depth_ + sums_ * problem_.width) / multipliesPerCycle(target_, step_);
    const double rescaling = parts_.softmax ? 1.0 * problem_.width / shape.keys : 0;
    const double arithmetic = scores * std::max(kPowerCost, instructions_ + rescaling) /
                              target_.rates.floatMultipliesPerCycle;
    const double bytes = blocks * shape.keys * keyBytes_;
    const double reading = (bytes * shape.warps + blocks * shape.rows * rowBytes_) / kLineBytes;
    const double fetching = std::max(
        bytes / kPortBytes, kMemoryLatencyCycles / (shape.stages - (step_.readsShared ? 0 : 1)));
    if (step_.readsShared) {
      // What no other work hides.
      const double exposed =
          (shape.overlaps ? 0.5 : 1) * (shape.takesTurns ? 0.8 : 1) / shape.warps;
      return overlapped({std::max(products, arithmetic) + shape.warps * kDrainCycles +
                             exposed * (std::min(products, arithmetic) + kTileCycles),
                         reading, fetching});
    }
    const double warps = blocks * shape.warps;
    const double schedulers = std::min(1.0, warps / kWarpsIssuedPerCycle);
    const double exposed = std::min(1.0, kBusyWarps / 2 / warps);
    return overlapped(
        {(std::max(products, arithmetic) + exposed * std::min(products, arithmetic)) / schedulers +
             kTileCycles + shape.warps * kBarrierCycles,
         reading, fetching});
  }

  double secondsOf(const AttentionShape& shape) const {
    const Rates& rates = target_.rates;
    const double each = ceilRatio(bandsOf(shape) * shape.splits, rates.multiprocessors);
    const double blocks = std::min<double>(each, residentOf(shape));
    const double band = tilesOf(shape) * tileCycles(shape, blocks) + kBandCycles / shape.rowStages;
    double seconds = overlapped(
        {each / blocks * band / rates.cyclesPerSecond, problem_.traffic / rates.bytesPerSecond});
    if (shape.splits > 1) {
      const double partials =
          problem_.batch * problem_.rows * shape.splits * sums_ * problem_.width * wideBytes_;
      seconds += kLaunchSeconds + 2 * partials / (kCacheSpeedup * rates.bytesPerSecond);
    }
    return kLaunchSeconds + seconds;
  }

  const AttentionProblem& problem_;
  const Target& target_;
  const Attention& parts_;
  const tile::MatrixStep& step_;
  int sums_;
  int wideBytes_;
  int rowBytes_ = 0;  ///< Of all matrices, for one row.
  int keyBytes_ = 0;
  bool isAsync_ = target_.hasAsyncCopies;  ///< Whether no matrix passes through registers.
  int depth_ = 0;                          ///< Of all inner products.
  // For one score:
  double instructions_ = 0;
  double loadedWords_ = 0;
};

}  // namespace

std::vector<AttentionShape> shapesOf(const AttentionProblem& problem) {
  return Estimator(problem).shapes();
}

}  // namespace gpucg::sched
