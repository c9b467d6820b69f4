#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/tile/body.h"
#include "ir/tile/layout.h"
#include "ir/tile/matrix.h"

namespace gpucg::tile {

/// A buffer as the engine for bulk copies sees it. The engine moves boxes, which span the first two
/// axes. Beyond the axes' extents it reads zeros and writes nothing.
struct Window {
  /// A box is one line wide, and has a power of two of lines, up to this many.
  static constexpr int kMostLines = 64;

  struct Axis {
    Index position;  ///< In terms of the dimensions.
    Index extent;
    Index stride;
  };

  std::vector<loop::Axis> dimensions;  ///< Those of a body, but counting elements.
  BufferId buffer = 0;
  Index start;
  std::vector<Axis> axes;  ///< The first is contiguous.
};

/// The engine is far slower to fill a line with zeros than to fetch one. So a tile that may reach
/// beyond its operand comes in boxes of this many lines, without those that lie wholly outside.
constexpr int linesOfShortBox(int edge) { return edge <= 64 ? 16 : 32; }

/// One factor of a product. Its tile's rows are its free index, and its columns the summed one.
///
/// It reaches shared memory through its window, else by asynchronous copies, else through
/// registers.
struct Factor {
  static constexpr int kBatch = 0;
  static constexpr int kFree = 1;
  static constexpr int kDepth = 2;

  Body body;
  loop::NodeId value = 0;
  std::optional<Window> window;
  std::optional<loop::NodeId> copied;  ///< The load that is copied asynchronously.
  Layout copy;                         ///< How the threads share a tile, if there is no window.

  Along direction() const { return body.vectorDimension == kFree ? Along::Rows : Along::Columns; }
};

/// One side of a product. It has one factor, or one for each sum, stacked along the free index.
struct Operand {
  std::vector<Factor> factors;
  Along direction = Along::Columns;  ///< In shared memory.
  SharedLayout shared;
  Layout fragment;  ///< What the threads hold for one matrix step, if that reads registers.

  int stacked() const { return static_cast<int>(factors.size()); }
};

/// The elementwise work on a product's sums. A crew of threads, which is a block or one group of
/// warps, takes its part of a tile a piece at a time.
///
/// With windows, it works on the sums where they are, and the results leave through `slots` buffers
/// in shared memory. Without, the sums pass through shared memory into a layout with long vectors.
struct Epilogue {
  static constexpr int kBatch = 0;
  static constexpr int kRow = 1;
  static constexpr int kColumn = 2;
  static constexpr int kSplit = 3;

  Body body;
  std::vector<loop::NodeId> sums;
  std::vector<Window> windows;  ///< For each store.
  int slots = 0;
  bool isKept = false;  ///< Each piece has a slot, and stays there until the next tile.

  Point piece;
  SharedLayout shared;  ///< Of a piece.
  Layout layout;        ///< In which the body runs. It may cover only some rows of a piece.
};

/// Warps with different work, in blocks that stay for many tiles. One group of warps fetches
/// operands, and the others multiply them.
struct Roles {
  /// Teams take turns at whole tiles, so that one multiplies during the other's epilogue.
  int teams = 1;
  /// Blocks with neighbouring tiles, which each fetch a part of the operand that they share.
  Point cluster = {1, 1};
};

/// What each thread has once the group that fetches has given up what it can spare.
struct RoleRegisters {
  int fetching = 0;
  int multiplying = 0;
};

/// For so many groups that multiply. With one, no registers move.
constexpr RoleRegisters registersOfRoles(int groups) {
  constexpr std::array<RoleRegisters, 3> kShares = {{{256, 256}, {40, 232}, {32, 160}}};
  return kShares.at(groups - 1);
}

/// A matrix product, or two that share an operand. Tiles of the operands flow through `stages`
/// buffers in shared memory into the sums, and those into the epilogue.
struct Product {
  const MatrixStep* step = nullptr;
  Point tile;  ///< Of each sum. Its columns may be fewer than the layouts have room for.
  int depth = 0;
  int stages = 2;
  /// Tiles that run together lie in a patch this many high, so that they share both operands.
  int patchHeight = 1;
  std::optional<Roles> roles;  ///< Without them all warps do all work, between barriers.

  std::array<Operand, 2> operands;
  Layout sums;  ///< Stacked like the factors.
  Epilogue epilogue;

  /// The direction of the sums along which an operand's free index runs.
  static constexpr Along directionOf(std::size_t side) {
    return side == 0 ? Along::Rows : Along::Columns;
  }
  int edge(std::size_t side) const { return component(tile, directionOf(side)); }
  Point stackedTile() const {
    return {tile.row * operands[0].stacked(), tile.column * operands[1].stacked()};
  }
  Point cluster() const { return roles ? roles->cluster : Point{1, 1}; }
  int crewThreads() const { return (roles ? step->sums : sums).threadCount(); }
  int threads() const { return sums.threadCount() + (roles ? crewThreads() : 0); }
};

/// A product whose results are the rows of another's first operand. A tile of the first has all its
/// columns, and is kept in shared memory while the block goes through the second's columns.
struct Chain {
  std::array<Product, 2> products;
};

/// Independent products of one shape and depth, whose tiles all pass through the same stages.
struct Series {
  std::vector<Product> products;
};

}  // namespace gpucg::tile
