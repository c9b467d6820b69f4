#include <algorithm>
#include <deque>

#include "ir/ranges.h"
#include "sched/emit/band.h"
#include "sched/emit/cross_thread.h"
#include "sched/emit/emit.h"
#include "sched/emit/layout_emitter.h"
#include "sched/emit/matrix_steps.h"
#include "sched/emit/product_tiles.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using tile::Along;
using tile::Point;
using tile::Thin;

/// What a thread may load of the rows before it needs it.
constexpr int kMostVectorsAhead = 12;

struct Memories {
  thread::MemoryId rows = 0;
  thread::MemoryId sums = 0;  ///< Those of each warp.
};

Index tilesOf(const Thin::Product& product) {
  return ceilDiv(product.epilogue.dimensions[Thin::kColumn].extent, product.columns());
}

/// Writes the work of one of a product's blocks.
class ThinEmitter {
 public:
  ThinEmitter(KernelWriter& writer, const Thin& thin, const Thin::Product& product,
              Memories memories, Value block, Index blocks)
      : writer_(writer),
        builder_(writer.builder()),
        thin_(thin),
        product_(product),
        memories_(memories),
        block_(block),
        blocks_(std::move(blocks)),
        depth_(elementsAlong(product.rows.body, Thin::kDepth, writer.guards().facts())),
        columnType_(writer.typeFor(columns())),
        elementAt_(product.operands[0].registerCount()) {
    for (const Thin::Factor& matrix : product.matrices) matrices_.emplace_back(writer, matrix.body);
  }

  void run() {
    computeRows();
    builder_.barrier();
    const Value stride = writer_.uniform(blocks_ * product_.columns(), columnType_);
    builder_.loop(firstColumn(), writer_.uniform(columns(), columnType_), stride,
                  [&](Value column) { runTile(builder_.named(column, "first_column"), stride); });
  }

 private:
  const Index& columns() const { return product_.epilogue.dimensions[Thin::kColumn].extent; }
  Value integer(int value) { return builder_.integer(Type::I32, value); }
  Value firstColumn() { return cast(block_, columnType_) * product_.columns(); }

  void computeRows() {
    builder_.comment("Compute the rows, and keep them.");
    const tile::Body& body = product_.rows.body;
    const tile::Layout& layout = thin_.rows;
    const Position row = positionIn(writer_, body, Thin::kFree, layout, Along::Rows, 0, integer(0));
    std::vector<Position> columns;
    for (int first = 0; first < layout.registerCount(); first += body.lanes) {
      columns.push_back(
          positionIn(writer_, body, Thin::kDepth, layout, Along::Columns, first, integer(0)));
    }
    Band band(writer_, body, {row});
    if (const auto loads = earlyLoadsOf(body); loads.size() * columns.size() <= kMostVectorsAhead) {
      for (const NodeId load : loads) {
        for (const Position& column : columns) band.values().startLoad(load, {row, column});
      }
    }
    const auto passes = loop::reductionPasses(body.nodes);
    if (!passes.empty()) band.startLoads({.reductions = passes.front()}, columns);
    loaded_ = declared(loadMatrices(firstColumn(), integer(0)), "matrix");
    const int alongRow = threadBitsOf(layout, Along::Columns);
    for (const std::vector<NodeId>& reductions : passes) {
      band.startLoads({.reductions = reductions}, columns);
      Partials partials = band.terms(reductions, columns);
      combineAcrossThreads(writer_, alongRow, partials);
      band.provide(reductions, partials);
    }

    const Value rowNumber = row.at.as(builder_, Type::I32);
    for (const Position& column : columns) {
      builder_.store(memories_.rows,
                     rowNumber * thin_.rowStride + column.at.as(builder_, Type::I32) * body.lanes,
                     band.values().stored(product_.rows.value, {row, column}),
                     both(row.isInside, column.isInside));
    }
    // All blocks have the same values, so they share out the stores.
    const Value isOwner = eq(
        thread::apply(Scalar::Min, {rowNumber, writer_.uniform(blocks_ - 1, Type::I32)}), block_);
    for (int store = 0; store < std::ssize(body.stores); ++store) {
      if (body.stores[store].isInner) {
        band.store({{store}}, columns, isOwner);
      } else {
        band.store({{store}}, {{Position()}}, isOwner & eq(builder_.threadId() & alongRow, 0));
      }
    }
  }

  static Along directionOf(const tile::Body& matrix) {
    return matrix.vectorDimension == Thin::kFree ? Along::Rows : Along::Columns;
  }

  /// Words as they lie in memory. Beyond its depth, a matrix is zero.
  Values loadMatrices(Value column, Value depth) {
    const tile::Layout& layout = product_.operands[0];
    const tile::Layout ofOne = tile::clipped(layout, {product_.columns(), product_.depth()});
    Values words;
    for (int number = 0; number < layout.registerCount(); ++number) {
      const Point at = layout.ofRegister(number);
      const std::size_t matrix = at.row / product_.columns();
      const auto& [body, load] = product_.matrices[matrix];
      if (component(at, directionOf(body)) % body.lanes != 0) continue;
      const int own = ofOne.registerAt({at.row % product_.columns(), at.column});
      const Values vector = matrices_[matrix].factor(
          load, {positionIn(writer_, body, Thin::kFree, ofOne, Along::Rows, own, column, true),
                 positionIn(writer_, body, Thin::kDepth, ofOne, Along::Columns, own, depth)});
      for (int lane = 0; lane < body.lanes; ++lane) {
        elementAt_[layout.registerAt(at ^ tile::towards(directionOf(body), lane))] =
            2 * static_cast<int>(words.size()) + lane;
      }
      for (int lane = 0; lane < body.lanes; lane += 2)
        words.push_back(builder_.pack(vector[lane], vector[lane + 1]));
    }
    return words;
  }

  /// These two give words in the order of their operand's registers.
  Values arranged(const Values& loaded) const {
    constexpr int kHalfBits = 16;
    constexpr int kLowHalf = 0xffff;
    Values words;
    for (std::size_t i = 0; i < elementAt_.size(); i += 2) {
      const Value first = loaded[elementAt_[i] / 2];
      const Value second = loaded[elementAt_[i + 1] / 2];
      if (first.id() == second.id()) {
        words.push_back(first);
      } else if (elementAt_[i] % 2 == 0) {
        words.push_back((first & kLowHalf) | (second << kHalfBits));
      } else {
        words.push_back(thread::apply(Scalar::ShrUnsigned, {first, kHalfBits}) |
                        (second & ~kLowHalf));
      }
    }
    return words;
  }

  Values loadRows(Value depth) {
    const tile::Layout& layout = product_.operands[1];
    const tile::Body& body = product_.rows.body;
    Values words(layout.registerCount() / 2);
    for (int number = 0; number < layout.registerCount(); ++number) {
      const Point at = layout.ofRegister(number);
      if (at.column % body.lanes != 0) continue;
      const Position row =
          positionIn(writer_, body, Thin::kFree, layout, Along::Rows, number, integer(0));
      const Position column =
          positionIn(writer_, body, Thin::kDepth, layout, Along::Columns, number, depth);
      const Value offset = row.at.as(builder_, Type::I32) * thin_.rowStride +
                           column.at.as(builder_, Type::I32) * body.lanes;
      const Values loaded = builder_.load(memories_.rows, offset, Type::I32, body.lanes / 2,
                                          both(row.isInside, column.isInside));
      for (int lane = 0; lane < body.lanes; lane += 2)
        words[layout.registerAt(at ^ Point{0, lane}) / 2] = loaded[lane / 2];
    }
    return words;
  }

  void multiply(Value column, Value depth, Value stride, Values& sums) {
    const Fragments all = {arranged(loaded_), loadRows(depth)};
    const int steps = product_.operands[0].registerCount() /
                      thin_.step->fragmentFor(product_.held, 0).registerCount();
    for (int step = 0; step < steps; ++step) {
      const auto partOf = [&](const Values& words) {
        const auto part =
            std::span(words).subspan(step * words.size() / steps, words.size() / steps);
        return Values(part.begin(), part.end());
      };
      multiplyFragments(*thin_.step, product_.held, {partOf(all[0]), partOf(all[1])}, sums);
    }
    const Value isLast = depth + product_.depth() >= writer_.uniform(depth_, Type::I32);
    assign(loaded_, loadMatrices(select(isLast, column + stride, column),
                                 select(isLast, 0, depth + product_.depth())));
  }

  /// Those of a tile's results that the thread finishes.
  std::vector<Place> placesOf(Value column) {
    const tile::Body& body = product_.epilogue;
    const int threads = thin_.rows.threadCount();
    const int rows = std::max(product_.results.extents().column, threads / product_.columns());
    const tile::Layout layout =
        tile::coalesced({rows, product_.columns()}, Along::Columns, 1, threads);
    std::vector<Place> places(layout.registerCount());
    for (int number = 0; Place& place : places) {
      place = {positionIn(writer_, body, Thin::kFree, layout, Along::Rows, number, integer(0)),
               positionIn(writer_, body, Thin::kColumn, layout, Along::Columns, number, column)};
      ++number;
    }
    return places;
  }

  /// In shared memory each warp has a matrix of sums, with the stacked columns side by side.
  int warps() const { return thin_.rows.threadCount() / writer_.warpSize(); }
  int sumsPerRow() const { return product_.results.extents().row; }
  int sumsPerWarp() const { return sumsPerRow() * product_.results.extents().column; }

  void shareSums(const Values& sums) {
    const auto offsetOf = [&](Point at) { return at.column * sumsPerRow() + at.row; };
    std::vector<int> images = mapped(product_.results.threads, offsetOf);
    for (int warp = 1; warp < warps(); warp *= 2) images.push_back(warp * sumsPerWarp());
    const Value own = linearMap(builder_.threadId(), images).value();
    for (int number = 0; const Value sum : sums)
      builder_.store(memories_.sums, own + offsetOf(product_.results.ofRegister(number++)),
                     {{sum}});
  }

  Values totalAt(const Position& row, Value column) {
    const Value first = row.at.as(builder_, Type::I32) * sumsPerRow() + column;
    Partials parts(warps());
    for (int warp = 0; Partial& part : parts) {
      part.state = builder_.load(memories_.sums, first + warp++ * sumsPerWarp(),
                                 thin_.step->sumType(), 1, row.isInside);
    }
    return combine(parts).state;
  }

  void runTile(Value column, Value stride) {
    BodyEmitter epilogue(writer_, product_.epilogue);
    const std::vector<Place> places = placesOf(column);
    for (const NodeId load : earlyLoadsOf(product_.epilogue)) {
      for (const Place& place : places) epilogue.startLoad(load, place);
    }
    const Values sums = declared(
        Values(product_.held.registerCount(), builder_.real(thin_.step->sumType(), 0)), "sum");
    builder_.loop(0, writer_.uniform(depth_, Type::I32), product_.depth(), [&](Value depth) {
      Values running = sums;
      multiply(column, builder_.named(depth, "depth"), stride, running);
      assign(sums, running);
    });

    builder_.comment("Add up the warps' sums, for the epilogue.");
    shareSums(sums);
    builder_.barrier();
    for (const Place& place : places) {
      const Value own = cast(place[Thin::kColumn].at.as(builder_, columnType_) - column, Type::I32);
      for (int stacked = 0; const NodeId sum : product_.sums) {
        epilogue.provide(sum, place,
                         totalAt(place[Thin::kFree], own + stacked++ * product_.columns()));
      }
      for (const tile::Store& store : product_.epilogue.stores) epilogue.store(store, place);
    }
    builder_.barrier();
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Thin& thin_;
  const Thin::Product& product_;
  Memories memories_;
  Value block_;
  Index blocks_;
  Index depth_;
  Type columnType_;
  std::deque<BodyEmitter> matrices_;
  Values loaded_;  ///< The next batch of the matrices, which is on its way during all other work.
  std::vector<int> elementAt_;  ///< Where in it each register of the operand is.
};

/// Gives the products consecutive blocks from `first` on, and returns where those end.
Index emitProducts(KernelWriter& writer, const Thin& thin, std::span<const Thin::Product> products,
                   Memories memories, const Index& rounds, const Index& first) {
  thread::Builder& builder = writer.builder();
  const Index blocks = ceilDiv(tilesOf(products.front()), rounds);
  const auto emitFirst = [&] {
    const Value block = builder.blockId() - writer.uniform(first, Type::I32);
    ThinEmitter(writer, thin, products.front(), memories, block, blocks).run();
  };
  Index end = first + blocks;
  if (products.size() == 1) {
    emitFirst();
  } else {
    builder.when(builder.blockId() < writer.uniform(end, Type::I32), emitFirst, [&] {
      end = emitProducts(writer, thin, products.subspan(1), memories, rounds, first + blocks);
    });
  }
  return end;
}

}  // namespace

Grid emit(KernelWriter& writer, const Thin& thin) {
  const Memories memories{
      .rows = writer.shared("rows", thin.step->type, thin.mostRows * thin.rowStride),
      .sums = writer.shared("sums", thin.step->sumType(), thin.sharedSums())};
  Index tiles;
  for (const Thin::Product& product : thin.products) tiles = tiles + tilesOf(product);
  // Each product rounds its count of blocks up, and still all must run at once.
  const Index room = multiprocessors() * thin.blocksEach - (std::ssize(thin.products) - 1);
  const Index rounds = max(ceilDiv(tiles, max(room, 1)), 1);
  return {emitProducts(writer, thin, thin.products, memories, rounds, 0), 1, 1};
}

}  // namespace gpucg::sched
