#include "ir/tile/matrix.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/ranges.h"

namespace gpucg::tile {
namespace {

MatrixStep mma(MatrixOp op, Type type) {
  const std::vector<Point> lanes = {{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}};
  return {.name = "mma.sync",
          .op = op,
          .type = type,
          .operands = {Layout{.registers = {{0, 1}, {8, 0}, {0, 8}}, .threads = lanes},
                       Layout{.registers = {{0, 1}, {0, 8}}, .threads = lanes}},
          .sums = {.registers = {{0, 1}, {8, 0}}, .threads = lanes}};
}

/// Each thread has a square of sums, as wide as one 16-byte load of either operand.
MatrixStep fma(Type type) {
  const int side = kWidestAccessBytes / byteSize(type);
  std::vector<Point> square = stepsOf({0, 1}, side);
  extend(square, stepsOf({1, 0}, side));
  const Point one = {side, 0};
  const Point two = {2 * side, 0};
  const Point four = {4 * side, 0};
  return {.name = "fma",
          .type = type,
          .operands = {Layout{.registers = square, .threads = {{}, {}, {}, one, two}},
                       Layout{.registers = square, .threads = {one, two, four, {}, {}}}},
          .sums = {.registers = square,
                   .threads = {{0, side}, {0, 2 * side}, {0, 4 * side}, one, two}}};
}

}  // namespace

std::span<const MatrixStep> allMatrixSteps() {
  static const std::array steps = {mma(MatrixOp::MmaF16, Type::F16),
                                   mma(MatrixOp::MmaBF16, Type::BF16), fma(Type::F32),
                                   fma(Type::F64)};
  return steps;
}

const MatrixStep& matrixStepFor(const Target& target, Type type) {
  const std::span<const MatrixStep> steps = allMatrixSteps();
  const auto found = std::ranges::find_if(steps, [&](const MatrixStep& step) {
    return step.type == type && step.sums.threadCount() == target.warpSize &&
           (!step.op || holds(target.matrixOps, *step.op));
  });
  ensure(found != steps.end(), "{} cannot multiply matrices of {}", target.name, nameOf(type));
  return *found;
}

Layout matrixRows(const Layout& fragment, Along direction) {
  // A load brings up to four 8x8 matrices. A thread gets a pair of elements of each, its first two
  // bits count the pairs, and the next three the other direction. Eight threads name each matrix.
  const std::vector<Point>& registers = fragment.registers;
  Layout rows{.threads = fragment.threads};
  const std::array<Point, 3> lines =
      direction == Along::Columns ? std::array{rows.threads[2], rows.threads[3], rows.threads[4]}
                                  : std::array{registers[0], rows.threads[0], rows.threads[1]};
  std::ranges::copy(lines, rows.threads.begin());
  rows.threads[3] = registers[1];
  rows.threads[4] = registers.size() > 2 ? registers[2] : Point();
  if (registers.size() > 3) rows.registers.assign(registers.begin() + 3, registers.end());
  return rows;
}

}  // namespace gpucg::tile
