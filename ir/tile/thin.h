#pragma once

#include <vector>

#include "ir/tile/body.h"
#include "ir/tile/matrix.h"

namespace gpucg::tile {

/// Products of a few rows with large matrices, which take as long as the matrices take to read.
///
/// Each block computes the rows for itself and keeps them in shared memory. It then goes through
/// tiles of one product's columns. Its warps share out the depth, and load their part of the matrix
/// straight into the registers of a matrix step.
struct Thin {
  /// A body's first dimension counts rows or columns. A factor's second is the depth, and the
  /// epilogue's has the columns.
  static constexpr int kFree = 0;
  static constexpr int kDepth = 1;
  static constexpr int kColumn = 1;

  struct Factor {
    Body body;
    loop::NodeId value = 0;
  };

  struct Product {
    Factor rows;                   ///< It may have reductions along the depth, and stores.
    std::vector<Factor> matrices;  ///< One for each sum, stacked along the columns.
    Body epilogue;
    std::vector<loop::NodeId> sums;

    /// The sums of a warp as the step sees them: the matrices are its first operand.
    Layout held;
    /// A sum may take its terms in any order, and the step the columns. So these three place the
    /// step's registers such that a thread's elements of a matrix are neighbours in memory.
    std::array<Layout, 2> operands;
    Layout results;

    /// Of a tile.
    int columns() const { return results.extents().row / static_cast<int>(sums.size()); }
    int depth() const { return operands[0].extents().column; }
  };

  const MatrixStep* step = nullptr;
  Layout rows;         ///< How the threads compute the rows, in one step.
  int mostRows = 0;    ///< What shared memory has room for.
  int rowStride = 0;   ///< In shared memory.
  int blocksEach = 1;  ///< For each multiprocessor.
  std::vector<Product> products;

  /// The room in which the warps' sums meet.
  int sharedSums() const;
};

}  // namespace gpucg::tile
