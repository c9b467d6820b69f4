#include <algorithm>
#include <bit>

#include "ir/ranges.h"
#include "sched/emit/cross_thread.h"
#include "sched/emit/emit.h"
#include "sched/emit/layout_emitter.h"
#include "sched/emit/split_results.h"
#include "sched/plan/flatten.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using loop::NodeKind;
using tile::Along;
using tile::Pass;
using tile::Sweep;

/// How many partial results of a split row a thread loads at once.
constexpr int kPartialsInFlight = 8;

/// The columns that a block goes through, `repeats` for each thread in a step.
struct Range {
  Value start;
  Value end;
  Value stride;
  int repeats = 1;
  bool isWhole = false;       ///< Whether no step goes past the end.
  bool isCollective = false;  ///< Whether every thread must take every step.
};

class SweepEmitter {
 public:
  SweepEmitter(KernelWriter& writer, const Sweep& sweep)
      : writer_(writer),
        builder_(writer.builder()),
        sweep_(sweep),
        threads_(sweep.layout.extents()),
        ownColumn_(threadCoordinate(builder_, sweep.layout, Along::Columns)),
        band_(writer, sweep.body, ownRows()),
        splitResults_(writer, sweep, band_),
        vectors_(writer.uniform(extent(Sweep::kColumn), writer.typeFor(extent(Sweep::kColumn)))) {}

  Grid run() {
    const bool hasTail = sweep_.edges && sweep_.body.vectorDimension == Sweep::kRow;
    if (sweep_.edges && !hasTail) peelRow();
    resume();
    if (sweep_.isResident) startResident();
    for (const Pass& pass : sweep_.passes) run(pass);
    finish(band_, both(isFirstInRow(), isFirstSplit()));

    Index bands = ceilDiv(extent(Sweep::kRow), sweep_.step().row);
    if (hasTail) bands = max(bands, runTail());
    return {bands, isSplit() ? sweep_.splits : 1, 1};
  }

 private:
  const Index& extent(int dimension) const { return sweep_.body.dimensions[dimension].extent; }
  bool isSplit() const { return sweep_.splits != 1 && !sweep_.passes.empty(); }
  Mask isFirstInRow() { return ownColumn_ ? Mask(eq(*ownColumn_, 0)) : Mask(); }
  Mask isFirstSplit() { return isSplit() ? Mask(eq(builder_.blockId(1), 0)) : Mask(); }
  const Facts& facts() { return writer_.guards().facts(); }

  int columnBits() const {
    int bits = 0;
    for (std::size_t bit = 0; bit < sweep_.layout.threads.size(); ++bit) {
      if (sweep_.layout.threads[bit].column != 0) bits |= 1 << bit;
    }
    return bits;
  }

  std::vector<Position> ownRows() {
    const int height = sweep_.step().row;
    const Type type = writer_.typeFor(extent(Sweep::kRow));
    Value first = cast(builder_.blockId(), type) * height;
    if (const auto own = threadCoordinate(builder_, sweep_.layout, Along::Rows))
      first = first + cast(*own, type);
    builder_.named(first, "row");
    // A tail can have a block to itself.
    const bool isWhole = !sweep_.edges && facts().knownDivisor(extent(Sweep::kRow)) % height == 0;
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
    const Value count =
        (length - head) >> std::countr_zero(static_cast<unsigned>(sweep_.body.lanes));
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
    if (ownColumn_) builder_.named(*ownColumn_, "column");
    for (int i = 0; i < sweep_.repeats.column; ++i) {
      const Coordinate at{.base = ownColumn_, .shift = std::int64_t{i} * threads_.column};
      const int spare = edges_ ? 1 : 0;
      const bool isWhole =
          facts().proves(lessEqual(at.shift + threads_.column + spare, extent(Sweep::kColumn)));
      columns_.push_back(
          {.at = at, .isInside = isWhole ? Mask() : at.as(builder_, vectors_.type()) < vectors_});
    }
    if (!sweep_.passes.empty()) band_.startLoads(sweep_.passes.front(), columns_);
    if (sweep_.passes.size() <= 1) band_.startLoads({.stores = sweep_.outerStores}, {{Position()}});
  }

  /// Adds the columns to the state of the pass's reductions or scans.
  Partials step(Band& band, const Pass& pass, Columns columns, std::optional<Partials> state) {
    band.startLoads(pass, columns);
    if (!pass.scans.empty()) band.scan(pass.scans, columns, columnBits(), *state);
    band.store(pass.stores, columns);
    if (!pass.scans.empty()) return *state;
    const Partials terms = band.terms(pass.reductions, columns);
    return state ? combineEach(*state, terms) : terms;
  }

  Range rangeOf(const Pass& pass) {
    const Index& count = extent(Sweep::kColumn);
    const Type type = vectors_.type();
    const int span = sweep_.step().column;
    Range range{.start = builder_.integer(type, 0),
                .end = vectors_,
                .stride = builder_.integer(type, span),
                .repeats = sweep_.repeats.column,
                .isWhole = !edges_ && facts().knownDivisor(count) % span == 0,
                .isCollective = !pass.scans.empty()};
    if (!isSplit()) return range;
    const Value split = cast(builder_.blockId(1), type);
    if (holds(mapped(sweep_.body.nodes, &loop::Node::kind), NodeKind::Scan)) {
      const Value stretch = writer_.uniform(ceilDiv(count, sweep_.splits * span) * span, type);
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
    const auto body = [&](Value counter) {
      const Value first = builder_.named(range.isCollective ? counter + own : counter, "column");
      std::vector<Position> columns;
      for (int i = 0; i < range.repeats; ++i) {
        const Coordinate at{.base = first, .shift = std::int64_t{i} * threads_.column};
        const bool isInside = range.isWhole || (i == 0 && !range.isCollective);
        columns.push_back(
            {.at = at, .isInside = isInside ? Mask() : at.as(builder_, type) < range.end});
      }
      const Partials next = step(columns, state);
      for (std::size_t i = 0; i < state.size(); ++i) {
        for (std::size_t j = 0; j < next[i].state.size(); ++j)
          builder_.assign(state[i].state[j], next[i].state[j]);
      }
    };
    builder_.loop(range.isCollective ? range.start : range.start + own, range.end, range.stride,
                  body);
    return state;
  }

  void run(const Pass& pass) {
    const bool scans = !pass.scans.empty();
    std::optional<Partials> state;
    if (scans)
      state =
          isSplit() ? combineSplits(pass.scans, builder_.blockId(1)) : band_.identities(pass.scans);
    if (edges_) edges_->startLoads(pass, edgeColumns_);
    if (sweep_.isResident) {
      state = step(band_, pass, columns_, state);
    } else {
      band_.hoist(pass);
      state = iterate(rangeOf(pass), state ? *state : band_.identities(pass.reductions),
                      [&](Columns columns, const Partials& before) {
                        return step(band_, pass, columns, before);
                      });
    }
    if (edges_) state = step(*edges_, pass, edgeColumns_, state);
    if (scans) return;
    combineAcrossThreads(writer_, columnBits(), *state);
    if (isSplit()) {
      splitResults_.store(pass.reductions, *state, builder_.blockId(1), isFirstInRow());
    } else {
      provide(pass.reductions, *state);
    }
  }

  void provide(Nodes reductions, const Partials& results) {
    band_.provide(reductions, results);
    if (edges_) edges_->provide(reductions, results);
  }

  /// What the first `count` splits of the rows have come to.
  Partials combineSplits(Nodes reductions, Value count) {
    const int inFlight = std::max(1, kPartialsInFlight / sweep_.repeats.row);
    const Range range{
        .start = builder_.integer(Type::I32, 0),
        .end = count,
        .stride = builder_.integer(Type::I32, std::int64_t{inFlight} * threads_.column),
        .repeats = inFlight};
    Partials partials =
        iterate(range, band_.identities(reductions), [&](Columns splits, const Partials& before) {
          return combineEach(before, splitResults_.load(reductions, splits));
        });
    combineAcrossThreads(writer_, columnBits(), partials);
    return partials;
  }

  /// Provides the reductions of earlier launches that this one uses.
  void resume() {
    std::vector<NodeId> roots = sweep_.body.rootsOf({.stores = sweep_.outerStores});
    for (const Pass& pass : sweep_.passes) extend(roots, sweep_.body.rootsOf(pass));
    const std::vector<bool> needed = loop::reachableFrom(sweep_.body.nodes, roots, false);
    std::vector<NodeId> reductions = sweep_.combined;
    std::erase_if(reductions, [&](NodeId id) {
      return !needed[id] || sweep_.body.nodes[id].kind == NodeKind::Scan;
    });
    if (reductions.empty()) return;
    provide(reductions, combineSplits(reductions, writer_.uniform(sweep_.splits, Type::I32)));
  }

  void finish(Band& band, Mask isOwner) {
    band.startLoads({.stores = sweep_.outerStores}, {{Position()}});
    band.store(sweep_.outerStores, {{Position()}}, isOwner);
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Sweep& sweep_;
  tile::Point threads_;
  std::optional<Value> ownColumn_;
  Band band_;
  SplitResults splitResults_;
  Value vectors_;                  ///< In the thread's rows.
  std::vector<Position> columns_;  ///< Of a resident row.
  std::optional<Band> edges_;
  std::vector<Position> edgeColumns_;
};

}  // namespace

Grid emit(KernelWriter& writer, const Sweep& sweep) { return SweepEmitter(writer, sweep).run(); }

}  // namespace gpucg::sched
