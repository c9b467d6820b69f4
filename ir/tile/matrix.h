#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "ir/target.h"
#include "ir/tile/layout.h"

namespace gpucg::tile {

/// One step of a warp: `sums += A * transposed(B)`. An operand's columns are the summed index.
struct MatrixStep {
  std::string_view name;
  std::optional<MatrixOp> op;  ///< Without one, each thread does its own multiplications.
  Type type;                   ///< Of the operands. The sums have its compute type.
  std::array<Layout, 2> operands;
  Layout sums;

  int depth() const { return operands[0].extents().column; }
};

std::span<const MatrixStep> allMatrixSteps();

/// The target's fastest step for operands of a float type.
const MatrixStep& matrixStepFor(const Target& target, Type type);

/// For loading a 16-bit fragment with `ldmatrix` from a tile that is contiguous in `direction`:
/// each thread has the start of the row that it names, and each register stands for one load.
Layout matrixRows(const Layout& fragment, Along direction);

}  // namespace gpucg::tile
