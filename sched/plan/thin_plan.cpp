#include <algorithm>
#include <bit>
#include <map>

#include "ir/index/arithmetic.h"
#include "ir/ranges.h"
#include "sched/plan/machine.h"
#include "sched/plan/plan.h"
#include "sched/plan/thin_form.h"

namespace gpucg::sched {
namespace {

using tile::Along;
using tile::Layout;
using tile::Point;
using tile::stepsOf;
using tile::Thin;

constexpr int kBaseRegisters = 40;
/// Of the rows, for one thread. With more, the block is slow to start on the matrices.
constexpr int kMostElementsEach = 64;
/// Room for the partial results of the rows' reductions.
constexpr int kExchangeBytes = 4096;

struct Shape {
  int warps = 0;
  int steps = 0;  ///< That a warp takes for each batch of loads.
  int blocksEach = 1;
};

/// Numbers the bits of one direction anew: those that come first become the lowest.
class Renumbering {
 public:
  void add(std::span<const Point> bits, Along direction) {
    for (const Point bit : bits) {
      const int own = component(bit, direction);
      if (own != 0) images_.try_emplace(own, 1 << images_.size());
    }
  }

  void apply(Layout& layout, Along direction) const {
    for (std::vector<Point>* bits : {&layout.registers, &layout.threads}) {
      for (Point& bit : *bits) {
        if (const int own = component(bit, direction); own != 0)
          bit = tile::towards(direction, images_.at(own));
      }
    }
  }

 private:
  std::map<int, int> images_;
};

void assignLayouts(Thin::Product& product, const Thin& thin, const Shape& shape) {
  const tile::MatrixStep& step = *thin.step;
  const tile::Body& matrix = product.matrices.front().body;
  const Point once = step.sums.extents();
  const int stacked = static_cast<int>(product.sums.size());
  const int alongColumns = matrix.vectorDimension == Thin::kFree ? matrix.lanes : 1;
  const int ownColumns = 1 << std::ranges::count_if(step.operands[0].registers, &Point::row);

  product.held = step.sums;
  extend(product.held.registers,
         stepsOf({once.row, 0}, std::max(1, stacked * alongColumns / ownColumns)));
  extend(product.held.registers,
         stepsOf({0, once.column}, std::max(1, thin.mostRows / once.column)));
  product.results = product.held;
  for (std::size_t side = 0; side < product.operands.size(); ++side) {
    Layout& layout = product.operands[side] = step.fragmentFor(product.held, side);
    extend(layout.registers, stepsOf({0, step.depth()}, shape.steps));
    extend(layout.threads, stepsOf({0, step.depth() * shape.steps}, shape.warps));
  }

  // A thread's vector comes first, then its warp's other lanes, so that a load is of whole sectors.
  const Layout loads = product.operands[0];
  std::vector<Point> ofDepth = loads.registers;
  std::erase_if(ofDepth, [](Point bit) { return bit.column == 0; });
  Renumbering depth;
  depth.add(std::span(ofDepth).first(log2Of(product.rows.body.lanes)), Along::Columns);
  depth.add(step.operands[0].threads, Along::Columns);
  depth.add(ofDepth, Along::Columns);
  depth.add(loads.threads, Along::Columns);
  for (Layout& layout : product.operands) depth.apply(layout, Along::Columns);

  std::vector<Point> ofColumns = loads.registers;
  std::erase_if(ofColumns, [](Point bit) { return bit.row == 0; });
  Renumbering columns;
  columns.add(std::span(ofColumns).first(log2Of(alongColumns)), Along::Rows);
  columns.add(loads.threads, Along::Rows);
  columns.add(ofColumns, Along::Rows);
  columns.apply(product.operands[0], Along::Rows);
  columns.apply(product.results, Along::Rows);
}

/// Each thread works on one row.
Layout layoutOfRows(const Thin& thin, int depth, int threads) {
  const int lanes = thin.products.front().rows.body.lanes;
  const int each = threads / thin.mostRows;
  Layout layout = tile::coalesced({1, std::max(depth, each * lanes)}, Along::Columns, lanes, each);
  extend(layout.threads, stepsOf({1, 0}, thin.mostRows));
  return layout;
}

Thin withShape(Thin thin, int depth, const Shape& shape, const Target& target) {
  thin.rows = layoutOfRows(thin, depth, shape.warps * target.warpSize);
  thin.blocksEach = shape.blocksEach;
  for (Thin::Product& product : thin.products) assignLayouts(product, thin, shape);
  return thin;
}

bool fits(const Thin& thin, const Target& target) {
  if (thin.rows.registerCount() > kMostElementsEach) return false;
  const int bytes = byteSize(thin.step->type);
  // A row's elements are widened for its statistics, and the first batch is on its way by then.
  int registers = 0;
  for (const Thin::Product& product : thin.products) {
    const int batch = product.operands[0].registerCount() * bytes / 4;
    const bool isRearranged = product.matrices.front().body.vectorDimension == Thin::kFree;
    const int multiplying = (isRearranged ? batch : 0) + product.held.registerCount() +
                            product.operands[1].registerCount() * bytes / 4;
    registers = std::max(registers, batch + std::max(thin.rows.registerCount(), multiplying));
  }
  const int sharedBytes = thin.mostRows * thin.rowStride * bytes +
                          thin.sharedSums() * byteSize(thin.step->sumType()) + kExchangeBytes;
  return residentBlocks(target, {thin.rows.threadCount(), kBaseRegisters + registers,
                                 sharedBytes}) >= thin.blocksEach;
}

/// The best first, as measured on an H100. The differences are small.
std::vector<Shape> shapesOf(const Thin& thin, int depth, const Target& target) {
  std::vector<Shape> shapes;
  for (const int warps : {8, 16, 4}) {
    for (const int steps : {8, 4, 2}) {
      for (const int blocksEach : {2, 1}) {
        const Shape shape = {warps, steps, blocksEach};
        if (warps * steps * thin.step->depth() <= depth &&
            fits(withShape(thin, depth, shape, target), target))
          shapes.push_back(shape);
      }
    }
  }
  return shapes;
}

}  // namespace

std::vector<Plan> planThin(const ThinWork& work, const Guards& guards, const Chooser& choose) {
  if (!guards.latitude().boundedRows) return {};
  const Context& context = guards.context();
  Guards own = guards;
  const std::optional<Thin> thin = thinFormOf(work, own);
  if (!thin) return {};
  const tile::Body& rows = thin->products.front().rows.body;
  const auto depth = static_cast<int>(std::bit_ceil(
      static_cast<unsigned>(context.hints(rows.dimensions[Thin::kDepth].extent) * rows.lanes)));
  own.require(lessEqual(rows.dimensions[Thin::kDepth].extent * rows.lanes, depth));

  const double seconds =
      kLaunchSeconds + readingSecondsOf(work, context) + thinSurchargeOf(work, context);
  const auto describe = [&](const Shape& shape) {
    return fmt::format("{} thin {}, {} warps each {} deep, {} per multiprocessor",
                       thin->products.size(), thin->step->name, shape.warps,
                       shape.steps * thin->step->depth(), shape.blocksEach);
  };
  const std::vector<Shape> shapes = shapesOf(*thin, depth, *context.target);
  if (shapes.empty()) return {};
  const Shape shape = pickOfEquals(shapes, seconds, choose, describe);
  Plan plan{.guards = std::move(own), .seconds = seconds, .candidates = shapes.size()};
  plan.launches.push_back({.kernel = {.work = withShape(*thin, depth, shape, *context.target),
                                      .residentBlocks = shape.blocksEach},
                           .summary = describe(shape)});
  return {std::move(plan)};
}

}  // namespace gpucg::sched
