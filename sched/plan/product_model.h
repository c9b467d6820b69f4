#pragma once

#include <array>
#include <optional>

#include "ir/tile/tile.h"
#include "sched/plan/machine.h"

namespace gpucg::sched {

struct ProductShape {
  tile::Point tile;
  int depth = 0;
  tile::Point warps;
  int stages = 0;
  int splits = 1;
};

/// Estimates how long a product takes in each shape, at the hints.
struct ProductModel {
  struct Operand {
    int lanes = 1;
    bool isCopied = false;
    double instructions = 0;  ///< For one vector.
  };

  const Target* target = nullptr;
  const tile::MatrixStep* step = nullptr;
  double batch = 1;
  double rows = 1;
  double columns = 1;
  double depth = 1;
  std::array<Operand, 2> operands;
  double traffic = 0;
  double epilogueInstructions = 0;  ///< For one element.

  BlockShape blockOf(const ProductShape& shape) const;
  /// The rows of sums that pass through shared memory at a time.
  int stagedRows(const ProductShape& shape) const;
  /// Nothing if the shape does not fit the target.
  std::optional<double> seconds(const ProductShape& shape) const;

 private:
  int pipelineBytes(const ProductShape& shape) const;
  double vectorsPerThread(const ProductShape& shape, std::size_t operand) const;
  double cyclesPerTile(const ProductShape& shape, double blocks, double together) const;
};

}  // namespace gpucg::sched
