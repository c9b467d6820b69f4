#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/tile/attention.h"
#include "ir/tile/body.h"
#include "ir/tile/layout.h"
#include "ir/tile/patches.h"
#include "ir/tile/product.h"
#include "ir/tile/scan.h"
#include "ir/tile/thin.h"

/// The Tile level: how the blocks, threads and registers of one kernel share its work.
namespace gpucg::tile {

/// What lies outside a sweep's whole, aligned vectors, and is taken one element at a time: the ends
/// of each row, or the end of elementwise work.
struct Edges {
  Body body;
  Index head;  ///< How many elements come before a row's first vector, unless the row is shorter.

  int spare = 0;  ///< Whole vectors at a row's end that count as edge too.

  int mostElements(int lanes) const { return (head == 0 ? 1 : 2) * (lanes - 1) + spare * lanes; }
};

/// The accesses that pass through shared memory, where all that a block touches of each lies side
/// by side. That keeps a long row for later passes, and moves short or unaligned rows in vectors.
struct Staging {
  std::vector<loop::NodeId> loads;
  std::vector<int> stores;
  int vectors = 0;  ///< The most that a block has of each.

  bool isEmpty() const { return loads.empty() && stores.empty(); }
};

/// Elementwise work and reductions. The body's rows are the axes that are kept, and its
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

  /// A long row is shared by `splits` blocks, which take turns at its steps, or one stretch each if
  /// they stage it. A cluster's blocks combine their results at once. Other blocks end at
  /// partial results, and the next launch starts by combining those.
  Index splits = 1;
  bool isCluster = false;
  std::map<loop::NodeId, std::vector<BufferId>> partials;
  std::vector<loop::NodeId> combined;

  Staging staging;

  /// The stores that reduce their values over all of a block's rows, into one row for each block.
  /// With any, `blocks` take turns at the bands.
  std::map<int, loop::Reducer> accumulated;
  Index blocks;

  Point step() const;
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
  std::variant<Sweep, Product, Chain, Series, Thin, Attention, Scan, Patches, Transposition,
               Sorting>
      work;
  int residentBlocks = 1;  ///< How many blocks should fit on a multiprocessor.
  std::array<int, 3> cluster = {1, 1, 1};

  int threads() const;
};

}  // namespace gpucg::tile
