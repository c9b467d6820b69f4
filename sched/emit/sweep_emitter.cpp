#include <algorithm>

#include "ir/ranges.h"
#include "sched/emit/body_emitter.h"
#include "sched/emit/cross_thread.h"
#include "sched/emit/emit.h"
#include "sched/emit/layout_emitter.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using loop::NodeKind;
using tile::Along;
using tile::Sweep;

/// How many partial results of a split row a thread loads at once.
constexpr int kPartialsInFlight = 8;
/// A thread issues at most this many loads before it starts to compute.
constexpr int kMostLoadsAhead = 48;

/// Its lists of partials go through the reductions, the thread's rows and a row's lanes, in that
/// order.
class SweepEmitter {
 public:
  SweepEmitter(KernelWriter& writer, const Sweep& sweep)
      : writer_(writer),
        builder_(writer.builder()),
        sweep_(sweep),
        body_(writer, sweep.body),
        threads_(sweep.layout.extents()),
        rowLanes_(sweep.body.vectorDimension == Sweep::kRow ? sweep.body.lanes : 1),
        ownColumn_(threadCoordinate(builder_, sweep.layout, Along::Columns)) {}

  Grid run() {
    const int band = sweep_.step().row;
    const Type type = writer_.typeFor(extent(Sweep::kRow));
    Value first = cast(builder_.blockId(), type) * band;
    if (const auto own = threadCoordinate(builder_, sweep_.layout, Along::Rows))
      first = first + cast(*own, type);
    builder_.named(first, "row");
    const bool isWhole = writer_.guards().facts().knownDivisor(extent(Sweep::kRow)) % band == 0;
    for (int i = 0; i < sweep_.repeats.row; ++i) {
      const Coordinate at{.base = first, .shift = std::int64_t{i} * threads_.row};
      rows_.push_back(
          {.at = at, .isInside = isWhole ? Mask() : isBelow(at, extent(Sweep::kRow), type)});
    }

    resume();
    if (sweep_.isResident) startResident();
    for (const tile::Pass& pass : sweep_.passes) run(pass);
    storeOuter();
    return {ceilDiv(extent(Sweep::kRow), band), isSplit() ? sweep_.splits : 1, 1};
  }

 private:
  const Index& extent(int dimension) const { return sweep_.body.dimensions[dimension].extent; }
  bool isSplit() const { return sweep_.splits != 1 && !sweep_.passes.empty(); }
  const loop::Node& node(NodeId id) const { return sweep_.body.nodes[id]; }

  Value isBelow(const Coordinate& at, const Index& limit, Type type) {
    return at.as(builder_, type) < writer_.uniform(limit, type);
  }

  Mask isFirstInRow() { return ownColumn_ ? Mask(eq(*ownColumn_, 0)) : Mask(); }

  std::vector<NodeId> rootsOf(std::span<const int> stores) const {
    std::vector<NodeId> roots;
    for (const int store : stores) extend(roots, sweep_.body.rootsOf(store));
    return roots;
  }

  std::vector<NodeId> rootsOf(const tile::Pass& pass) const {
    std::vector<NodeId> roots = rootsOf(pass.stores);
    for (const NodeId reduction : pass.reductions) extend(roots, node(reduction).operands);
    return roots;
  }

  std::vector<NodeId> outerRoots() const { return rootsOf(sweep_.outerStores); }

  /// Puts the loads first, so that they are in flight together. Those that wait for a reduction or
  /// for another load keep their place.
  void startLoads(std::span<const NodeId> roots, std::span<const Position> columns) {
    const std::vector<bool> needed = loop::reachableFrom(sweep_.body.nodes, roots, false);
    std::vector<bool> waits;
    int started = 0;
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      const auto comesLate = [&](NodeId use) {
        return waits[use] || node(use).kind == NodeKind::Load;
      };
      waits.push_back(node(id).kind == NodeKind::Reduce || node(id).kind == NodeKind::Scan ||
                      std::ranges::any_of(loop::usesOf(node(id)), comesLate));
      if (!needed[id] || waits[id] || node(id).kind != NodeKind::Load || started >= kMostLoadsAhead)
        continue;
      for (const Position& row : rows_) {
        for (const Position& column : columns) body_.startLoad(id, {row, column});
      }
      started += static_cast<int>(rows_.size() * columns.size());
    }
  }

  void startResident() {
    const Type type = writer_.typeFor(extent(Sweep::kColumn));
    if (ownColumn_) builder_.named(*ownColumn_, "column");
    for (int i = 0; i < sweep_.repeats.column; ++i) {
      const Coordinate at{.base = ownColumn_, .shift = std::int64_t{i} * threads_.column};
      const bool isWhole = writer_.guards().facts().proves(
          lessEqual(at.shift + threads_.column, extent(Sweep::kColumn)));
      columns_.push_back(
          {.at = at, .isInside = isWhole ? Mask() : isBelow(at, extent(Sweep::kColumn), type)});
    }
    if (!sweep_.passes.empty()) startLoads(rootsOf(sweep_.passes.front()), columns_);
    if (sweep_.passes.size() <= 1) startLoads(outerRoots(), {{Position()}});
  }

  Partials identities(std::span<const NodeId> reductions) {
    Partials partials;
    for (const NodeId id : reductions) {
      const Type type = computeType(node(node(id).operands[0]).type);
      partials.insert(
          partials.end(), rows_.size() * rowLanes_,
          Partial::identity(builder_, node(id).reducer, type, node(id).operands.size()));
    }
    return partials;
  }

  /// The operands of a reduction or a scan, for each lane of one vector.
  Partials elementsOf(NodeId id, const Place& place) {
    const auto operands =
        mapped(node(id).operands, [&](NodeId operand) { return body_.value(operand, place); });
    Partials lanes(sweep_.body.lanes, {.reducer = node(id).reducer});
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane].state =
          mapped(operands, [&](const Values& values) { return laneOf(values, lane); });
    }
    return lanes;
  }

  /// What the thread's elements of one row contribute, for each lane of the row.
  Partials termsOf(NodeId reduction, const Position& row, std::span<const Position> columns) {
    std::vector<Partials> terms(rowLanes_);
    for (const Position& column : columns) {
      Partials lanes = elementsOf(reduction, {row, column});
      if (rowLanes_ == 1) lanes = {combine(lanes)};
      for (int lane = 0; lane < rowLanes_; ++lane)
        terms[lane].push_back(lanes[lane].onlyWhere(column.isInside));
    }
    return mapped(terms, [](const Partials& ofLane) { return combine(ofLane); });
  }

  /// Gives the scans their values in one step, and moves `carries` past it.
  void scan(std::span<const NodeId> scans, std::span<const Position> columns, Partials& carries) {
    Partials totals;
    for (const Position& column : columns) {
      for (const NodeId id : scans) {
        for (const Position& row : rows_) extend(totals, termsOf(id, row, {{column}}));
      }
    }
    const Partials before = scanAcrossThreads(writer_, columnBits(), totals);
    std::size_t next = 0;
    for (const Position& column : columns) {
      for (const NodeId id : scans) {
        for (const Position& row : rows_) {
          Partials lanes = elementsOf(id, {row, column});
          for (int lane = 0; lane < rowLanes_; ++lane, ++next) {
            Partial& carry = carries[next % carries.size()];
            lanes[lane] = combine(combine(carry, before[next]), lanes[lane]);
            carry = combine(carry, totals[next]);
          }
          for (std::size_t lane = rowLanes_; lane < lanes.size(); ++lane)
            lanes[lane] = combine(lanes[lane - 1], lanes[lane]);
          body_.provide(id, {row, column}, mapped(lanes, &Partial::result));
        }
      }
    }
  }

  /// The terms of the pass's reductions, or the carries of its scans after the step.
  Partials step(const tile::Pass& pass, std::span<const Position> columns, Partials carries) {
    startLoads(rootsOf(pass), columns);
    if (!pass.scans.empty()) scan(pass.scans, columns, carries);
    for (const Position& row : rows_) {
      for (const Position& column : columns) {
        for (const int store : pass.stores) body_.store(sweep_.body.stores[store], {row, column});
      }
    }
    if (!pass.scans.empty()) return carries;
    Partials partials;
    for (const NodeId reduction : pass.reductions) {
      for (const Position& row : rows_) extend(partials, termsOf(reduction, row, columns));
    }
    return partials;
  }

  /// The columns that a block goes through, `repeats` for each thread in a step.
  struct Range {
    Value start;
    Value end;
    Value stride;
    int repeats = 1;
    bool isWhole = false;       ///< Whether no step goes past the end.
    bool isCollective = false;  ///< Whether every thread must take every step.
  };

  Range rangeOf(const tile::Pass& pass) {
    const Index& count = extent(Sweep::kColumn);
    const Type type = writer_.typeFor(count);
    const int span = sweep_.step().column;
    Range range{.start = builder_.integer(type, 0),
                .end = writer_.uniform(count, type),
                .stride = builder_.integer(type, span),
                .repeats = sweep_.repeats.column,
                .isWhole = writer_.guards().facts().knownDivisor(count) % span == 0,
                .isCollective = !pass.scans.empty()};
    if (!isSplit()) return range;
    const Value split = cast(builder_.blockId(1), type);
    if (std::ranges::count(sweep_.body.nodes, NodeKind::Scan, &loop::Node::kind) > 0) {
      const Value stretch = writer_.uniform(ceilDiv(count, sweep_.splits * span) * span, type);
      range.start = split * stretch;
      range.end = thread::apply(Scalar::Min, {range.start + stretch, range.end});
    } else {
      range.start = split * span;
      range.stride = writer_.uniform(sweep_.splits * span, type);
    }
    return range;
  }

  using Step = std::function<Partials(std::span<const Position> columns, const Partials& state)>;

  /// Takes `state` through the steps of a range.
  Partials iterate(const Range& range, Partials state, const Step& step) {
    for (Partial& partial : state) {
      for (Value& value : partial.state) value = builder_.declare(value);
    }
    const Type type = range.end.type();
    const Value own = Coordinate{.base = ownColumn_}.as(builder_, type);
    builder_.loop(
        range.isCollective ? range.start : range.start + own, range.end, range.stride,
        [&](Value counter) {
          const Value first =
              builder_.named(range.isCollective ? counter + own : counter, "column");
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
        });
    return state;
  }

  /// Computes before the loop what is the same in all its steps.
  void hoist(const tile::Pass& pass) {
    const std::vector<bool> needed = loop::reachableFrom(sweep_.body.nodes, rootsOf(pass), false);
    for (NodeId id = 0; id < std::ssize(needed); ++id) {
      if (!needed[id] || (body_.dependence().of(id) & body_.dependence().reduced()) != 0) continue;
      for (const Position& row : rows_) body_.value(id, {row, {}});
    }
  }

  void run(const tile::Pass& pass) {
    const bool scans = !pass.scans.empty();
    Partials partials = identities(scans ? pass.scans : pass.reductions);
    if (scans && isSplit()) partials = combineSplits(pass.scans, builder_.blockId(1));
    if (sweep_.isResident) {
      partials = step(pass, columns_, partials);
    } else {
      hoist(pass);
      partials = iterate(rangeOf(pass), partials,
                         [&](std::span<const Position> columns, const Partials& state) {
                           const Partials more = step(pass, columns, state);
                           return scans ? more : combineEach(state, more);
                         });
    }
    if (scans) return;
    combineAcrossThreads(writer_, columnBits(), partials);
    if (isSplit()) {
      storePartials(pass.reductions, partials);
    } else {
      provide(pass.reductions, partials);
    }
  }

  int columnBits() const {
    int bits = 0;
    for (std::size_t bit = 0; bit < sweep_.layout.threads.size(); ++bit) {
      if (sweep_.layout.threads[bit].column != 0) bits |= 1 << bit;
    }
    return bits;
  }

  void provide(std::span<const NodeId> reductions, std::span<const Partial> partials) {
    for (const NodeId reduction : reductions) {
      for (const Position& row : rows_) {
        const Values results = mapped(partials.first(rowLanes_), [&](const Partial& partial) {
          return builder_.named(partial.result(), std::string(loop::nameOf(partial.reducer)));
        });
        body_.provide(reduction, {row, {}}, results);
        partials = partials.subspan(rowLanes_);
      }
    }
  }

  /// Neighbouring threads get neighbouring partial results.
  Value partialOffset(BufferId buffer, const Position& row, const Coordinate& split) {
    const Type type = writer_.typeFor(writer_.buffer(buffer).span());
    const Value own = row.at.as(builder_, type);
    if (sweep_.body.vectorDimension == Sweep::kColumn) {
      return own * writer_.uniform(sweep_.splits, type) + split.as(builder_, type);
    }
    return (split.as(builder_, type) * writer_.uniform(extent(Sweep::kRow), type) + own) *
           rowLanes_;
  }

  int partialWidth(BufferId buffer) const {
    return std::min(rowLanes_, 16 / byteSize(writer_.buffer(buffer).type));
  }

  void storePartials(std::span<const NodeId> reductions, std::span<const Partial> partials) {
    for (const NodeId reduction : reductions) {
      for (const Position& row : rows_) {
        for (std::size_t part = 0; const BufferId buffer : sweep_.partials.at(reduction)) {
          const Values lanes =
              mapped(partials.first(rowLanes_), [&](const Partial& p) { return p.state[part]; });
          const Value offset = partialOffset(buffer, row, {.base = builder_.blockId(1)});
          for (int lane = 0; lane < rowLanes_; lane += partialWidth(buffer)) {
            builder_.store(writer_.global(buffer), offset + lane,
                           std::span(lanes).subspan(lane, partialWidth(buffer)),
                           both(row.isInside, isFirstInRow()));
          }
          ++part;
        }
        partials = partials.subspan(rowLanes_);
      }
    }
  }

  Partials loadPartials(NodeId reduction, const Position& row, std::span<const Position> splits) {
    std::vector<Partials> terms(rowLanes_);
    for (const Position& split : splits) {
      Partials lanes(rowLanes_, {.reducer = node(reduction).reducer});
      for (const BufferId buffer : sweep_.partials.at(reduction)) {
        const Value offset = partialOffset(buffer, row, split.at);
        for (int lane = 0; lane < rowLanes_;) {
          for (const Value value :
               builder_.load(writer_.global(buffer), offset + lane, writer_.buffer(buffer).type,
                             partialWidth(buffer), both(row.isInside, split.isInside))) {
            lanes[lane++].state.push_back(value);
          }
        }
      }
      for (int lane = 0; lane < rowLanes_; ++lane)
        terms[lane].push_back(lanes[lane].onlyWhere(split.isInside));
    }
    return mapped(terms, [](const Partials& ofLane) { return combine(ofLane); });
  }

  /// What the first `count` splits of the rows have come to.
  Partials combineSplits(std::span<const NodeId> reductions, Value count) {
    const int inFlight = std::max(1, kPartialsInFlight / sweep_.repeats.row);
    const Range range{
        .start = builder_.integer(Type::I32, 0),
        .end = count,
        .stride = builder_.integer(Type::I32, std::int64_t{inFlight} * threads_.column),
        .repeats = inFlight};
    Partials partials = iterate(range, identities(reductions),
                                [&](std::span<const Position> splits, const Partials& state) {
                                  Partials terms;
                                  for (const NodeId reduction : reductions) {
                                    for (const Position& row : rows_)
                                      extend(terms, loadPartials(reduction, row, splits));
                                  }
                                  return combineEach(state, terms);
                                });
    combineAcrossThreads(writer_, columnBits(), partials);
    return partials;
  }

  /// Provides the reductions of earlier launches that this one uses.
  void resume() {
    std::vector<NodeId> roots = outerRoots();
    for (const tile::Pass& pass : sweep_.passes) extend(roots, rootsOf(pass));
    const std::vector<bool> needed = loop::reachableFrom(sweep_.body.nodes, roots, false);
    std::vector<NodeId> reductions = sweep_.combined;
    std::erase_if(reductions,
                  [&](NodeId id) { return !needed[id] || node(id).kind == NodeKind::Scan; });
    if (!reductions.empty())
      provide(reductions, combineSplits(reductions, writer_.uniform(sweep_.splits, Type::I32)));
  }

  void storeOuter() {
    if (sweep_.outerStores.empty()) return;
    startLoads(outerRoots(), {{Position()}});
    // A store may overwrite what another one reads.
    for (const Position& row : rows_) {
      for (const NodeId root : outerRoots()) body_.value(root, {row, {}});
    }
    const Mask isOwner =
        both(isFirstInRow(), isSplit() ? Mask(eq(builder_.blockId(1), 0)) : Mask());
    for (const Position& row : rows_) {
      for (const int store : sweep_.outerStores)
        body_.store(sweep_.body.stores[store], {row, {}}, isOwner);
    }
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Sweep& sweep_;
  BodyEmitter body_;
  tile::Point threads_;
  int rowLanes_;
  std::optional<Value> ownColumn_;
  std::vector<Position> rows_;
  std::vector<Position> columns_;  ///< Of a resident row.
};

}  // namespace

Grid emit(KernelWriter& writer, const Sweep& sweep) { return SweepEmitter(writer, sweep).run(); }

}  // namespace gpucg::sched
