#include <algorithm>

#include "ir/ranges.h"
#include "sched/emit/body_emitter.h"
#include "sched/emit/emit.h"
#include "sched/emit/layout_emitter.h"
#include "sched/emit/reducers.h"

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

/// For each reduction, each of the thread's rows and each lane of a row, in that order.
using Partials = std::vector<Partial>;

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

    if (!sweep_.combined.empty()) combineSplits();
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

  std::vector<NodeId> rootsOf(const tile::Pass& pass) const {
    std::vector<NodeId> roots =
        mapped(pass.stores, [&](int store) { return sweep_.body.stores[store].value; });
    for (const NodeId reduction : pass.reductions) extend(roots, node(reduction).operands);
    return roots;
  }

  std::vector<NodeId> outerRoots() const {
    return mapped(sweep_.outerStores, [&](int store) { return sweep_.body.stores[store].value; });
  }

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
      waits.push_back(node(id).kind == NodeKind::Reduce ||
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
      partials.insert(partials.end(), rows_.size() * rowLanes_,
                      Partial::identity(builder_, node(id).reducer, type));
    }
    return partials;
  }

  /// What the thread's elements of one row contribute, for each lane of the row.
  Partials termsOf(NodeId reduction, const Position& row, std::span<const Position> columns) {
    std::vector<Partials> terms(rowLanes_);
    for (const Position& column : columns) {
      const auto operands = mapped(node(reduction).operands,
                                   [&](NodeId id) { return body_.value(id, {row, column}); });
      Partials lanes;
      for (int lane = 0; lane < sweep_.body.lanes; ++lane) {
        lanes.push_back({.reducer = node(reduction).reducer,
                         .state = mapped(operands, [&](const Values& values) {
                           return laneOf(values, lane);
                         })});
      }
      if (rowLanes_ == 1) lanes = {combine(lanes)};
      for (int lane = 0; lane < rowLanes_; ++lane)
        terms[lane].push_back(lanes[lane].onlyWhere(column.isInside));
    }
    return mapped(terms, [](const Partials& ofLane) { return combine(ofLane); });
  }

  Partials step(const tile::Pass& pass, std::span<const Position> columns) {
    startLoads(rootsOf(pass), columns);
    for (const Position& row : rows_) {
      for (const Position& column : columns) {
        for (const int store : pass.stores) body_.store(sweep_.body.stores[store], {row, column});
      }
    }
    Partials partials;
    for (const NodeId reduction : pass.reductions) {
      for (const Position& row : rows_) extend(partials, termsOf(reduction, row, columns));
    }
    return partials;
  }

  /// Runs `terms` for the thread's share of `0 <= i < count`, in steps of `repeats` positions, and
  /// combines what it gives.
  Partials accumulate(std::span<const NodeId> reductions, const Index& count, int repeats,
                      bool shareWithBlocks,
                      const std::function<Partials(std::span<const Position>)>& terms) {
    Partials sums = identities(reductions);
    for (Partial& sum : sums) {
      for (Value& value : sum.state) value = builder_.declare(value);
    }
    const int span = threads_.column * repeats;
    const Index stride = (shareWithBlocks ? sweep_.splits : 1) * span;
    const Type type = writer_.typeFor(count);
    Value start = Coordinate{.base = ownColumn_}.as(builder_, type);
    if (shareWithBlocks) start = cast(builder_.blockId(1), type) * span + start;
    const bool isWhole = writer_.guards().facts().knownDivisor(count) % span == 0;
    builder_.loop(
        start, writer_.uniform(count, type), writer_.uniform(stride, type), [&](Value first) {
          builder_.named(first, "column");
          std::vector<Position> columns;
          for (int i = 0; i < repeats; ++i) {
            const Coordinate at{.base = first, .shift = std::int64_t{i} * threads_.column};
            columns.push_back(
                {.at = at, .isInside = isWhole || i == 0 ? Mask() : isBelow(at, count, type)});
          }
          const Partials more = terms(columns);
          for (std::size_t i = 0; i < sums.size(); ++i) {
            const Partial next = combine(sums[i], more[i]);
            for (std::size_t j = 0; j < next.state.size(); ++j)
              builder_.assign(sums[i].state[j], next.state[j]);
          }
        });
    return sums;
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
    Partials partials;
    if (sweep_.isResident) {
      partials = step(pass, columns_);
    } else {
      hoist(pass);
      partials =
          accumulate(pass.reductions, extent(Sweep::kColumn), sweep_.repeats.column, isSplit(),
                     [&](std::span<const Position> columns) { return step(pass, columns); });
    }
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

  void combineSplits() {
    std::vector<NodeId> roots = outerRoots();
    for (const tile::Pass& pass : sweep_.passes) extend(roots, rootsOf(pass));
    const std::vector<bool> needed = loop::reachableFrom(sweep_.body.nodes, roots, false);
    std::vector<NodeId> reductions = sweep_.combined;
    std::erase_if(reductions, [&](NodeId id) { return !needed[id]; });

    const int inFlight = std::max(1, kPartialsInFlight / sweep_.repeats.row);
    Partials partials = accumulate(reductions, sweep_.splits, inFlight, false,
                                   [&](std::span<const Position> splits) {
                                     Partials terms;
                                     for (const NodeId reduction : reductions) {
                                       for (const Position& row : rows_)
                                         extend(terms, loadPartials(reduction, row, splits));
                                     }
                                     return terms;
                                   });
    combineAcrossThreads(writer_, columnBits(), partials);
    provide(reductions, partials);
  }

  void storeOuter() {
    if (sweep_.outerStores.empty()) return;
    startLoads(outerRoots(), {{Position()}});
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
