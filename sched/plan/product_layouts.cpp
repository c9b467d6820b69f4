#include "sched/plan/product_layouts.h"

#include <algorithm>

#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using tile::Along;
using tile::Layout;
using tile::Point;
using tile::stepsOf;

/// How many vectors a thread takes in each trip of the epilogue's loop.
constexpr int kEpilogueVectors = 4;

/// The step's layout, spread over the warps and then repeated in each of them.
Layout sumsLayout(const tile::MatrixStep& step, const ProductShape& shape) {
  Layout layout = step.sums;
  const Point once = layout.extents();
  extend(layout.threads, stepsOf({0, once.column}, shape.warps.column));
  extend(layout.threads, stepsOf({once.row, 0}, shape.warps.row));
  const Point spread = layout.extents();
  extend(layout.registers, stepsOf({0, spread.column}, shape.tile.column / spread.column));
  extend(layout.registers, stepsOf({spread.row, 0}, shape.tile.row / spread.row));
  return layout;
}

/// What each thread needs of an operand, given the sums that it holds.
Layout fragmentLayout(const tile::MatrixStep& step, const Layout& sums, std::size_t operand) {
  const Along free = operand == 0 ? Along::Rows : Along::Columns;
  Layout layout = step.operands[operand];
  for (const Point warp : std::span(sums.threads).subspan(step.sums.threads.size())) {
    layout.threads.push_back({.row = component(warp, free)});
  }
  for (const Point repeat : std::span(sums.registers).subspan(step.sums.registers.size())) {
    if (component(repeat, free) != 0) layout.registers.push_back({.row = component(repeat, free)});
  }
  return layout;
}

}  // namespace

void assignLayouts(tile::Product& product, const ProductShape& shape, int stagedRows) {
  const tile::MatrixStep& step = *product.step;
  product.stages = shape.stages;
  product.sums = sumsLayout(step, shape);
  const int threads = product.sums.threadCount();

  for (std::size_t i = 0; i < product.operands.size(); ++i) {
    tile::Operand& operand = product.operands[i];
    const Point extents = {i == 0 ? shape.tile.row : shape.tile.column, shape.depth};
    operand.copy = tile::coalesced(extents, operand.direction(), operand.body.lanes, threads);
    operand.fragment = fragmentLayout(step, product.sums, i);
    const Layout reader =
        step.op ? tile::matrixRows(operand.fragment, operand.direction()) : operand.fragment;
    operand.shared =
        tile::swizzled(extents, operand.direction(), byteSize(step.type), reader.threads);
  }

  product.staging = tile::swizzled({stagedRows, shape.tile.column}, Along::Columns,
                                   byteSize(computeType(step.type)), product.sums.threads);
  const int lanes = product.epilogue.lanes;
  const int rows =
      std::clamp(threads * lanes * kEpilogueVectors / shape.tile.column, 1, stagedRows);
  product.epilogueLayout =
      tile::coalesced({rows, shape.tile.column}, Along::Columns, lanes, threads);
}

}  // namespace gpucg::sched
