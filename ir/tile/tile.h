#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/loop/dependence.h"
#include "ir/tile/layout.h"
#include "ir/tile/matrix.h"

/// The Tile level: how the blocks, threads and registers of one kernel share its work.
namespace gpucg::tile {

struct Store {
  BufferId buffer = 0;
  Index offset;
  loop::NodeId value = 0;
  int width = 1;
  bool isInner = false;  ///< Whether it runs over the reduced dimension too.
  std::optional<loop::Update> update;

  bool isAtomic() const { return update && (update->combines || update->mayCollide); }
};

/// One trip along the rows of a sweep.
struct Pass {
  std::vector<loop::NodeId> reductions;
  std::vector<loop::NodeId> scans;
  std::vector<int> stores;
};

/// A nest's DAG over a few flat dimensions, one of which counts vectors of `lanes` elements.
///
/// Each load has one index, its offset. The width of an access says how many lanes lie side by
/// side and aligned, so that they move together.
struct Body {
  std::vector<loop::Axis> dimensions;
  std::optional<int> reducedDimension;
  int vectorDimension = 0;
  int lanes = 1;

  std::vector<loop::Node> nodes;  ///< Numbered as in the nest. Those not needed are constants.
  std::vector<int> widths;        ///< For each node.
  std::vector<Store> stores;
  VariableMap axes;  ///< The nest's axes in terms of the dimensions, for readers.

  loop::Axis lane() const { return {.name = "lane", .extent = lanes}; }
  /// The nodes that the pass's stores and reductions use.
  std::vector<loop::NodeId> rootsOf(const Pass& pass) const;
  /// Over the dimensions, then the lane.
  loop::Dependence dependence() const;
};

/// What lies outside a sweep's whole, aligned vectors, and is taken one element at a time: the ends
/// of each row, or the end of elementwise work.
struct Edges {
  Body body;
  Index head;  ///< How many elements come before a row's first vector, unless the row is shorter.

  int mostElements(int lanes) const { return (head == 0 ? 1 : 2) * (lanes - 1); }
};

/// Elementwise work, reductions and scans. The body's rows are the axes that are kept, and its
/// columns those that are reduced. A block takes a band of rows, and steps along it.
struct Sweep {
  static constexpr int kRow = 0;
  static constexpr int kColumn = 1;

  Body body;
  std::optional<Edges> edges;
  Layout layout;           ///< It has only threads, and counts vectors.
  Point repeats = {1, 1};  ///< How often a thread repeats the layout in one step.
  bool isResident = true;  ///< One step covers the row, so values stay in registers between passes.
  std::vector<Pass> passes;
  std::vector<int> outerStores;

  /// A long row is shared by `splits` blocks, which take turns at its steps. They end at partial
  /// results, and the next launch starts by combining those. For a scan, each block takes one
  /// stretch of the row instead, and starts from the stretches before it.
  Index splits = 1;
  std::map<loop::NodeId, std::vector<BufferId>> partials;
  std::vector<loop::NodeId> combined;

  Point step() const;
};

/// One side of a product. Its tile's rows are its free index, and its columns the summed one.
struct Operand {
  static constexpr int kBatch = 0;
  static constexpr int kFree = 1;
  static constexpr int kDepth = 2;

  Body body;
  loop::NodeId value = 0;
  /// The load that is copied asynchronously. Without it, the value goes through registers.
  std::optional<loop::NodeId> copied;

  Layout copy;
  SharedLayout shared;
  Layout fragment;  ///< What the threads hold for one matrix step.

  Along direction() const { return body.vectorDimension == kFree ? Along::Rows : Along::Columns; }
};

/// A matrix product. Tiles of the operands flow through `stages` buffers in shared memory into the
/// sums, which flow through shared memory into the epilogue.
struct Product {
  static constexpr int kBatch = 0;
  static constexpr int kRow = 1;
  static constexpr int kColumn = 2;
  static constexpr int kSplit = 3;

  const MatrixStep* step = nullptr;
  std::array<Operand, 2> operands;
  int stages = 2;
  Layout sums;

  Body epilogue;
  loop::NodeId sum = 0;
  SharedLayout staging;  ///< It holds a band of the sums' rows at a time.
  Layout epilogueLayout;

  int depth() const { return operands[0].copy.extents().column; }
};

/// Elementwise work whose results lie along the columns, while some loads lie along the rows. Those
/// pass through shared memory, a tile at a time.
struct Transposition {
  static constexpr int kBatch = 0;
  static constexpr int kRow = 1;
  static constexpr int kColumn = 2;

  struct StagedLoad {
    Body body;
    loop::NodeId load = 0;
    Layout layout;
    SharedLayout shared;
  };

  Body body;
  Layout layout;
  std::vector<StagedLoad> loads;
};

/// One launch of a sort along the body's columns. The first sorts runs in shared memory, and each
/// later one merges them. The one whose runs are as long as a row stores the body's result.
struct Sorting {
  /// Keys, as integers that order like the values, and the positions that they came from.
  struct Runs {
    BufferId keys = 0;
    BufferId positions = 0;
  };

  Body body;
  loop::NodeId sort = 0;
  int threads = 0;
  std::int64_t run = 0;  ///< The length of the runs that it makes.

  int rows = 1;                ///< In the first launch, how many a block takes.
  std::int64_t mergedRun = 0;  ///< In the later ones, the length of the runs that `from` has.
  std::optional<Runs> from;
  std::optional<Runs> to;  ///< Absent if no row can be longer than a run.

  Type keyType() const;
};

struct Kernel {
  std::string name;
  std::variant<Sweep, Product, Transposition, Sorting> work;
  int residentBlocks = 1;  ///< How many blocks should fit on a multiprocessor.

  int threads() const;
};

}  // namespace gpucg::tile
