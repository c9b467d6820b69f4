#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "ir/tile/product.h"
#include "sched/plan/machine.h"

/// The shapes that a product's kernel can have, and how long each takes at the hints.
namespace gpucg::sched {

/// What one multiprocessor can do.
double multipliesPerCycle(const Target& target, const tile::MatrixStep& step);

/// Whether a thread has scalar registers for the masks of so many loads in a loop. A mask has a bit
/// for each lane. Asynchronous copies need none.
bool hasMasksFor(const Target& target, double loads);

/// What the estimates know of a product. Stacked factors count as one long one.
struct ProductProblem {
  struct Operand {
    double extent = 1;
    int stacked = 1;
    tile::Along direction = tile::Along::Columns;
    int lanes = 1;  ///< The most of any factor.
    bool isCopied = true;
    bool hasFixedStrides = true;
    /// Whether its lines lie along several axes, so that one must not start between two of theirs.
    bool hasBrokenLines = false;
    double instructions = 0;  ///< For that many elements.
  };

  const Target* target = nullptr;
  const tile::MatrixStep* step = nullptr;
  double batch = 1;
  double depth = 1;
  std::array<Operand, 2> operands;
  double traffic = 0;

  double epilogueInstructions = 0;  ///< For one element of each sum.
  double epilogueLoads = 0;         ///< The bytes of that kind that are each read only once.
  double resultBytes = 0;           ///< For one element of each sum.
  int resultLanes = 1;              ///< Of a staged epilogue.
  int windowElementBytes = 0;       ///< Of the results, if they can have windows.

  int sums() const { return operands[0].stacked * operands[1].stacked; }
  double tilesOf(tile::Point tile) const;
  double multipliesPerCycle() const { return sched::multipliesPerCycle(*target, *step); }
  /// What the launch that adds up the parts takes, and storing them.
  double splitSeconds(int splits) const;
};

struct ProductShape {
  tile::Point tile;  ///< Of the stacked sums.
  int depth = 0;
  tile::Point warps;  ///< Or groups of them, if those take a step together.
  int stages = 0;
  int splits = 1;
  std::optional<tile::Roles> roles;
  tile::Point piece;
  int slots = 0;  ///< None for a staged epilogue.
  double seconds = 0;
};

/// Of the vectors of a staged epilogue.
int mostLanesOf(const ProductShape& shape, const tile::MatrixStep& step);

/// For a step that reads registers.
std::vector<ProductShape> shapesWithBarriers(const ProductProblem& problem);
/// For a step that reads shared memory.
std::vector<ProductShape> shapesWithRoles(const ProductProblem& problem);

/// For a product whose results are the next one's first operand. The first shape has the time of
/// both.
using ChainShape = std::array<ProductShape, 2>;
std::vector<ChainShape> shapesOfChain(const ProductProblem& first, const ProductProblem& second);

/// For independent products whose operands lie alike. Each shape has the time of all.
std::vector<ProductShape> shapesOfSeries(std::span<const ProductProblem> problems);

}  // namespace gpucg::sched
