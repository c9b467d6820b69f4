#include <algorithm>
#include <bit>

#include "ir/ranges.h"
#include "sched/emit/column_totals.h"
#include "sched/emit/cross_thread.h"
#include "sched/emit/emit.h"
#include "sched/emit/layout_emitter.h"
#include "sched/emit/split_results.h"
#include "sched/emit/stage.h"
#include "sched/plan/flatten.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;

using tile::Along;
using tile::Pass;
using tile::Sweep;

/// How many partial results of a split row a thread loads at once.
constexpr int kPartialsInFlight = 8;
/// A block's stretch of a row is a multiple of this many vectors, and so of whole cache lines.
constexpr int kStretchGranule = 8;

/// The columns that a block goes through, `repeats` for each thread in a step.
struct Range {
  Value start;
  Value end;
  Value stride;
  int repeats = 1;
  bool isWhole = false;  ///< Whether no step goes past the end.
};

Index bandsOf(const Sweep& sweep) {
  return ceilDiv(sweep.body.dimensions[Sweep::kRow].extent, sweep.step().row);
}

/// The thread's columns of a resident row that has `vectors`.
std::vector<Position> residentColumns(KernelWriter& writer, const Sweep& sweep, Value vectors) {
  thread::Builder& builder = writer.builder();
  const int threads = sweep.layout.extents().column;
  std::optional<Value> own = threadCoordinate(builder, sweep.layout, Along::Columns);
  if (sweep.isCluster)
    own = Coordinate{.base = own}.as(builder, Type::I32) + builder.blockId(1) * threads;
  if (own) builder.named(*own, "column");
  const std::int64_t stride = threads * sweep.splits.offset();
  const Index surely =
      sweep.body.dimensions[Sweep::kColumn].extent - (sweep.edges ? 1 + sweep.edges->spare : 0);
  std::vector<Position> columns(sweep.repeats.column);
  for (int i = 0; Position& column : columns) {
    column.at = {.base = own, .shift = i++ * stride};
    if (!writer.guards().facts().proves(lessEqual(i * stride, surely)))
      column.isInside = column.at.as(builder, vectors.type()) < vectors;
  }
  return columns;
}

Value vectorsOf(KernelWriter& writer, const Sweep& sweep) {
  const Index& vectors = sweep.body.dimensions[Sweep::kColumn].extent;
  return writer.uniform(vectors, writer.typeFor(vectors));
}

/// Writes a block's work on one band.
class SweepEmitter {
 public:
  SweepEmitter(KernelWriter& writer, const Sweep& sweep, Value band, ColumnTotals& totals)
      : writer_(writer),
        builder_(writer.builder()),
        sweep_(sweep),
        totals_(totals),
        threads_(sweep.layout.extents()),
        columnBits_(threadBitsOf(sweep.layout, Along::Columns)),
        ownColumn_(threadCoordinate(builder_, sweep.layout, Along::Columns)),
        firstRow_(cast(band, writer.typeFor(extent(Sweep::kRow))) * sweep.step().row),
        band_(writer, sweep.body, ownRows()),
        splitResults_(writer, sweep, band_),
        vectors_(vectorsOf(writer, sweep)) {}

  Grid run() {
    if (sweep_.isCluster) cluster_.emplace(writer_, static_cast<int>(sweep_.passes.size()));
    if (sweep_.edges && !hasTail()) peelRow();
    startStages();
    resume();
    if (sweep_.isResident) startResident();
    if (edges_ && !sweep_.passes.empty()) edges_->startLoads(sweep_.passes.front(), edgeColumns_);
    awaitStages();
    for (const Pass& pass : sweep_.passes) run(pass);
    finish(band_, both(isFirstInRow(), isFirstSplit()));
    if (!storeStages_.empty()) builder_.barrier();
    for (Stage& stage : storeStages_) stage.flush();
    const Index bands = hasTail() ? max(bandsOf(sweep_), runTail()) : bandsOf(sweep_);
    return {bands, isSplit() ? sweep_.splits : 1, 1};
  }

 private:
  const Index& extent(int dimension) const { return sweep_.body.dimensions[dimension].extent; }
  bool hasTail() const { return sweep_.edges && sweep_.body.vectorDimension == Sweep::kRow; }
  bool isSplit() const { return sweep_.splits != 1 && !sweep_.passes.empty(); }
  Mask isFirstInRow() { return ownColumn_ ? Mask(eq(*ownColumn_, 0)) : Mask(); }
  Mask isFirstSplit() { return isSplit() ? Mask(eq(builder_.blockId(1), 0)) : Mask(); }
  const Facts& facts() { return writer_.guards().facts(); }

  std::vector<Position> ownRows() {
    const Type type = firstRow_.type();
    Value first = firstRow_;
    if (const auto own = threadCoordinate(builder_, sweep_.layout, Along::Rows))
      first = first + cast(*own, type);
    builder_.named(first, "row");
    // A tail can have a block to itself.
    const bool isWhole =
        !hasTail() && facts().knownDivisor(extent(Sweep::kRow)) % sweep_.step().row == 0;
    std::vector<Position> rows(sweep_.repeats.row);
    for (int i = 0; Position& row : rows) {
      row.at = {.base = first, .shift = std::int64_t{i++} * threads_.row};
      if (!isWhole)
        row.isInside = row.at.as(builder_, type) < writer_.uniform(extent(Sweep::kRow), type);
    }
    return rows;
  }

  /// Finds the row's whole vectors, and gives its threads the elements before and after them.
  void peelRow() {
    const tile::Edges& edges = *sweep_.edges;
    const Index& elements = edges.body.dimensions[Sweep::kColumn].extent;
    const Type type = writer_.typeFor(elements);
    const Value length = writer_.uniform(elements, type);
    IndexEmitter indices(writer_, factsOf(edges.body, facts()), {});
    const Value wanted =
        indices.emit(edges.head, type, [&](const Atom&) { return band_.rows().front().at; });
    const Value head = builder_.named(thread::apply(Scalar::Min, {wanted, length}), "head");
    Value count = (length - head) >> std::countr_zero(static_cast<unsigned>(sweep_.body.lanes));
    if (edges.spare > 0) count = thread::apply(Scalar::Max, {count - edges.spare, 0});
    const Value covered = count * sweep_.body.lanes;
    vectors_ = builder_.named(cast(count, vectors_.type()), "vectors");

    edges_.emplace(writer_, edges.body, band_.rows());
    for (int first = 0; first < edges.mostElements(sweep_.body.lanes); first += threads_.column) {
      const Value place = Coordinate{.base = ownColumn_, .shift = first}.as(builder_, type);
      const Value column = builder_.named(select(place < head, place, place + covered), "edge");
      edgeColumns_.push_back(
          {.at = {.base = column}, .isInside = both(column < length, isFirstSplit())});
    }
  }

  /// The elements after the last whole vector. Returns how many blocks that needs.
  Index runTail() {
    const Index& elements = sweep_.edges->body.dimensions[Sweep::kRow].extent;
    const Index count = mod(elements, sweep_.body.lanes);
    const Type type = writer_.typeFor(elements);
    builder_.when(
        eq(builder_.blockId(), 0) & (builder_.threadId() < writer_.uniform(count, Type::I32)), [&] {
          const Value row =
              cast(builder_.threadId(), type) + writer_.uniform(elements - count, type);
          Band tail(writer_, sweep_.edges->body, {{.at = {.base = builder_.named(row, "tail")}}});
          finish(tail, {});
        });
    return min(count, 1);
  }

  void startResident() {
    columns_ = residentColumns(writer_, sweep_, vectors_);
    if (!sweep_.passes.empty()) band_.startLoads(sweep_.passes.front(), columns_);
    if (sweep_.passes.size() <= 1) band_.startLoads({.stores = sweep_.outerStores}, {{Position()}});
  }

  void startStages() {
    if (sweep_.staging.isEmpty()) return;
    const tile::Body& body = sweep_.body;
    const Range range = blockRange();
    const Value rowsLeft = writer_.uniform(extent(Sweep::kRow), firstRow_.type()) - firstRow_;
    const Value rows = cast(thread::apply(Scalar::Min, {rowsLeft, sweep_.step().row}), Type::I32);
    const Value vectors = thread::apply(Scalar::Max, {range.end - range.start, 0});
    const Value length = builder_.named(rows * cast(vectors, Type::I32) * body.lanes, "staged");
    const Place first = {{.at = {.base = firstRow_}}, {.at = {.base = range.start}}};
    BodyEmitter& values = band_.values();
    const auto stageOf = [&](BufferId buffer, const Index& offset, int width) {
      return Stage(writer_, buffer, values.offset(buffer, offset, first, 0), length,
                   sweep_.staging.vectors * body.lanes,
                   width * byteSize(writer_.buffer(buffer).type) == tile::kWidestAccessBytes);
    };
    for (const NodeId id : sweep_.staging.loads) {
      loadStages_.push_back(
          stageOf(body.nodes[id].buffer, body.nodes[id].indices[0], body.widths[id]));
      loadStages_.back().startFetch();
      values.mirrorLoad(id, loadStages_.back().mirror());
    }
    for (const int number : sweep_.staging.stores) {
      const tile::Store& store = body.stores[number];
      storeStages_.push_back(stageOf(store.buffer, store.offset, store.width));
      values.mirrorStores(store.buffer, storeStages_.back().mirror());
    }
  }

  void awaitStages() {
    if (loadStages_.empty()) return;
    builder_.commitCopies();
    for (Stage& stage : loadStages_) stage.finishFetch();
    builder_.waitCopies(0);
    builder_.barrier();
  }

  /// Adds the columns to the state of the pass's reductions.
  Partials step(Band& band, const Pass& pass, Columns columns, std::optional<Partials> state) {
    band.startLoads(pass, columns);

    totals_.add(band, pass.stores, columns);
    std::vector<int> stores = pass.stores;
    std::erase_if(stores, [&](int store) { return sweep_.accumulated.contains(store); });
    band.store(stores, columns);

    const Partials terms = band.terms(pass.reductions, columns);
    return state ? combineEach(*state, terms) : terms;
  }

  Range blockRange() {
    const Index& count = extent(Sweep::kColumn);
    const Type type = vectors_.type();
    const int span = sweep_.step().column;

    Range range{.start = builder_.integer(type, 0),
                .end = vectors_,
                .stride = builder_.integer(type, span),
                .repeats = sweep_.repeats.column,
                .isWhole = !edges_ && facts().knownDivisor(count) % span == 0};
    if (!isSplit()) return range;
    const Value split = cast(builder_.blockId(1), type);
    if (!sweep_.staging.isEmpty()) {
      const Index each = ceilDiv(count, sweep_.splits * kStretchGranule) * kStretchGranule;
      const Value stretch = writer_.uniform(each, type);
      range.isWhole = range.isWhole && facts().knownDivisor(each) % span == 0;
      range.start = split * stretch;
      range.end = thread::apply(Scalar::Min, {range.start + stretch, range.end});
    } else {
      range.start = split * span;
      range.stride = writer_.uniform(sweep_.splits * span, type);
    }
    return range;
  }

  /// Takes `state` through the steps of a range.
  Partials iterate(const Range& range, Partials state,
                   const std::function<Partials(Columns, const Partials&)>& step) {
    for (Partial& partial : state) {
      for (Value& value : partial.state) value = builder_.declare(value);
    }
    const Type type = range.end.type();
    const Value own = Coordinate{.base = ownColumn_}.as(builder_, type);
    const auto body = [&](Value first) {
      builder_.named(first, "column");
      std::vector<Position> columns;
      for (int i = 0; i < range.repeats; ++i) {
        const Coordinate at{.base = first, .shift = std::int64_t{i} * threads_.column};
        const bool isInside = range.isWhole || i == 0;
        columns.push_back(
            {.at = at, .isInside = isInside ? Mask() : at.as(builder_, type) < range.end});
      }
      const Partials next = step(columns, state);
      for (std::size_t i = 0; i < state.size(); ++i) {
        for (std::size_t j = 0; j < next[i].state.size(); ++j)
          builder_.assign(state[i].state[j], next[i].state[j]);
      }
    };
    builder_.loop(range.start + own, range.end, range.stride, body);
    return state;
  }

  void run(const Pass& pass) {
    std::optional<Partials> state;
    if (edges_) edges_->startLoads(pass, edgeColumns_);
    if (sweep_.isResident) {
      state = step(band_, pass, columns_, state);
    } else {
      band_.hoist(pass);
      state = iterate(blockRange(), band_.identities(pass.reductions),
                      [&](Columns columns, const Partials& before) {
                        return step(band_, pass, columns, before);
                      });
    }
    if (edges_) state = step(*edges_, pass, edgeColumns_, state);

    combineAcrossThreads(writer_, columnBits_, *state);
    if (cluster_ && !pass.reductions.empty()) cluster_->combine(columnBits_, *state);
    if (isSplit() && !sweep_.isCluster) {
      splitResults_.store(pass.reductions, *state, builder_.blockId(1), isFirstInRow());
    } else {
      provide(pass.reductions, *state);
    }
  }

  void provide(Nodes reductions, const Partials& results) {
    band_.provide(reductions, results);
    if (edges_) edges_->provide(reductions, results);
  }

  /// What the splits of the rows have come to.
  Partials combineSplits(Nodes reductions) {
    const int inFlight = std::max(1, kPartialsInFlight / sweep_.repeats.row);
    const Range range{
        .start = builder_.integer(Type::I32, 0),
        .end = writer_.uniform(sweep_.splits, Type::I32),
        .stride = builder_.integer(Type::I32, std::int64_t{inFlight} * threads_.column),
        .repeats = inFlight};
    Partials partials =
        iterate(range, band_.identities(reductions), [&](Columns splits, const Partials& before) {
          return combineEach(before, splitResults_.load(reductions, splits));
        });
    combineAcrossThreads(writer_, columnBits_, partials);
    return partials;
  }

  /// Provides the reductions of earlier launches that this one uses.
  void resume() {
    std::vector<NodeId> roots = sweep_.body.rootsOf({.stores = sweep_.outerStores});
    for (const Pass& pass : sweep_.passes) extend(roots, sweep_.body.rootsOf(pass));
    const std::vector<bool> needed = loop::reachableFrom(sweep_.body.nodes, roots, false);
    std::vector<NodeId> reductions = sweep_.combined;
    std::erase_if(reductions, [&](NodeId id) { return !needed[id]; });
    if (reductions.empty()) return;
    provide(reductions, combineSplits(reductions));
  }

  void finish(Band& band, Mask isOwner) {
    band.startLoads({.stores = sweep_.outerStores}, {{Position()}});
    band.store(sweep_.outerStores, {{Position()}}, isOwner);
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Sweep& sweep_;
  ColumnTotals& totals_;
  tile::Point threads_;
  int columnBits_;
  std::optional<Value> ownColumn_;
  Value firstRow_;
  Band band_;
  SplitResults splitResults_;
  Value vectors_;                  ///< In the thread's rows.
  std::vector<Position> columns_;  ///< Of a resident row.
  std::optional<Band> edges_;
  std::vector<Position> edgeColumns_;
  std::optional<Cluster> cluster_;
  std::vector<Stage> loadStages_;
  std::vector<Stage> storeStages_;
};

}  // namespace

Grid emit(KernelWriter& writer, const Sweep& sweep) {
  thread::Builder& builder = writer.builder();
  ColumnTotals totals(writer, sweep);
  if (sweep.accumulated.empty())
    return SweepEmitter(writer, sweep, builder.blockId(), totals).run();

  const Type type = writer.typeFor(bandsOf(sweep));
  builder.loop(cast(builder.blockId(), type), writer.uniform(bandsOf(sweep), type),
               writer.uniform(sweep.blocks, type), [&](Value band) {
                 SweepEmitter(writer, sweep, builder.named(band, "band"), totals).run();
                 // The next band must not overwrite what a slower warp has yet to read.
                 if (builder.kernel().sharedBytes() > 0) builder.barrier();
               });
  totals.store(residentColumns(writer, sweep, vectorsOf(writer, sweep)),
               threadBitsOf(sweep.layout, Along::Rows));
  return {sweep.blocks, 1, 1};
}

}  // namespace gpucg::sched
