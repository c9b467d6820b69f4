#include <algorithm>
#include <functional>
#include <utility>

#include "ir/index/arithmetic.h"
#include "ir/ranges.h"
#include "sched/emit/body_emitter.h"
#include "sched/emit/cross_thread.h"
#include "sched/emit/emit.h"
#include "sched/plan/flatten.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using loop::NodeKind;
using tile::Scan;

/// A word of a chain has 32 bits of a total, and this bit once it is there.
constexpr std::int64_t kPublished = std::int64_t{1} << 32;

bool isDirectLoad(const loop::Node& node) {
  return node.kind == NodeKind::Load && loop::usesOf(node).empty();
}

/// A value as pieces of 32 bits, each in an `i64`.
Values piecesOf(Value value) {
  const bool isWide = byteSize(value.type()) == 8;
  const Value bits = cast(
      isFloat(value.type()) ? bitcast(value, isWide ? Type::I64 : Type::I32) : value, Type::I64);
  const Value low = bits & (kPublished - 1);
  return isWide ? Values{low, thread::apply(Scalar::ShrUnsigned, {bits, 32})} : Values{low};
}

/// The reverse. It takes no notice of the pieces' upper halves.
Value fromPieces(std::span<const Value> pieces, Type type) {
  const Value bits = pieces.size() == 1 ? cast(pieces[0], Type::I32)
                                        : (pieces[0] & (kPublished - 1)) | (pieces[1] << 32);
  return isFloat(type) ? bitcast(bits, type) : cast(bits, type);
}

void prepend(const Partials& before, std::vector<Partials>& runs) {
  for (std::size_t i = 0; i < runs.size(); ++i) {
    for (Partial& partial : runs[i]) partial = combine(before[i], partial);
  }
}

/// A body's scans at some rows. Lists of partials go through the rows, the scans and a row's lanes.
class Rows {
 public:
  Rows(KernelWriter& writer, const tile::Body& body, std::vector<Position> rows)
      : writer_(writer), body_(body), values_(writer, body), rows_(std::move(rows)) {
    for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
      if (body.nodes[id].kind == NodeKind::Scan) scans_.push_back(id);
    }
  }

  Partials identities() const {
    Partials partials;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      for (const NodeId id : scans_) {
        partials.insert(
            partials.end(), rowLanes(),
            Partial::identity(writer_.builder(), body_.nodes[id].reducer, body_.stateOf(id)));
      }
    }
    return partials;
  }

  /// Issues the loads that wait for nothing, those that follow the scans too.
  void startLoads(std::span<const Position> columns) {
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      if (!isDirectLoad(body_.nodes[id])) continue;
      for (const Position& row : rows_) {
        for (const Position& column : columns) values_.startLoad(id, {row, column});
      }
    }
  }

  void prefetch(std::span<const Position> columns) {
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      const loop::Node& node = body_.nodes[id];
      const bool streams = (values_.dependence().of(id) & loop::axisBit(Scan::kColumn)) != 0;
      if (!isDirectLoad(node) || !streams) continue;
      for (const Position& row : rows_) {
        for (const Position& column : columns) {
          const Place place = {row, column};
          writer_.builder().prefetch(writer_.global(node.buffer), values_.offsetOf(id, place),
                                     values_.maskOf(id, place));
        }
      }
    }
  }

  /// For each partial of a list, the running results within the vector.
  std::vector<Partials> within(const Position& column) {
    std::vector<Partials> runs;
    for (const Position& row : rows_) {
      for (const NodeId id : scans_) {
        const auto operands = mapped(body_.nodes[id].operands, [&](NodeId operand) {
          return values_.value(operand, {row, column});
        });
        for (int lane = 0; lane < body_.lanes; ++lane) {
          const Partial element{.reducer = body_.nodes[id].reducer,
                                .state = mapped(operands, [&](const Values& values) {
                                  return laneOf(values, lane);
                                })};
          if (lane < rowLanes()) {
            runs.push_back({element});
          } else {
            runs.back().push_back(combine(runs.back().back(), element));
          }
        }
      }
    }
    return runs;
  }

  /// Stores a vector's results, given what comes before it.
  void finish(const Position& column, const Partials& before, const std::vector<Partials>& runs,
              Mask isOwner = {}) {
    std::size_t next = 0;
    for (const Position& row : rows_) {
      for (const NodeId id : scans_) {
        Values results;
        for (int lane = 0; lane < rowLanes(); ++lane, ++next) {
          for (const Partial& run : runs[next])
            results.push_back(combine(before[next], run).result());
        }
        values_.provide(id, {row, column}, std::move(results));
      }
    }
    store(true, column, isOwner);
  }

  void store(bool inner, const Position& column, Mask isOwner) {
    for (const Position& row : rows_) {
      for (const tile::Store& store : body_.stores) {
        if (store.isInner == inner) values_.store(store, {row, column}, isOwner);
      }
    }
  }

 private:
  int rowLanes() const { return body_.vectorDimension == Scan::kRow ? body_.lanes : 1; }

  KernelWriter& writer_;
  const tile::Body& body_;
  BodyEmitter values_;
  std::vector<Position> rows_;
  std::vector<NodeId> scans_;
};

class ScanEmitter {
 public:
  ScanEmitter(KernelWriter& writer, const Scan& scan)
      : writer_(writer),
        builder_(writer.builder()),
        scan_(scan),
        columnType_(writer.typeFor(extent(Scan::kColumn) * scan.body.lanes)),
        ownColumn_(own(tile::Along::Columns)),
        block_(scan.takesTickets ? takeTicket() : builder_.blockId()),
        link_(scan.chain ? writer.quotient(block_, scan.bands()) : builder_.integer(Type::I32, 0)),
        positions_(ownRows()),
        rows_(writer, scan.body, positions_),
        vectors_(writer.uniform(extent(Scan::kColumn), columnType_)) {}

  Grid run() {
    if (scan_.ends) findEnds();
    const Partials total = steps();
    if (ends_) {
      ends_->finish(head_, scannedHead_.before, scannedHead_.runs, ownsEnds());
      const ScannedEnd tail = scanEnd(tail_);
      ends_->finish(tail_, combineEach(total, tail.before), tail.runs, ownsEnds());
    }
    rows_.store(false, {}, eq(ownColumn_, 0) & eq(link_, 0));
    return {scan_.bands() * (scan_.chain ? scan_.steps() : 1), 1, 1};
  }

 private:
  struct ScannedEnd {
    std::vector<Partials> runs;
    Partials before;
    Partials total;
  };

  const Index& extent(int dimension) const { return scan_.body.dimensions[dimension].extent; }
  bool divides(int divisor, int dimension) {
    return writer_.guards().facts().knownDivisor(extent(dimension)) % divisor == 0;
  }

  /// Neighbouring threads go along the vectors.
  int firstBitOf(tile::Along direction) const {
    const bool isFast =
        (direction == tile::Along::Rows) == (scan_.body.vectorDimension == Scan::kRow);
    return isFast ? 0 : log2Of(component(scan_.threads, otherThan(direction)));
  }
  Value own(tile::Along direction) {
    return (builder_.threadId() >> firstBitOf(direction)) &
           (component(scan_.threads, direction) - 1);
  }
  /// The bits of a thread's number that count so many columns.
  int bitsOf(int columns) const { return (columns - 1) << firstBitOf(tile::Along::Columns); }

  Value takeTicket() {
    const Index& words = writer_.buffer(*scan_.chain).sizes.front();
    const Value isFirst = eq(builder_.threadId(), 0);
    const Value ticket = builder_.fetchAdd(
        writer_.global(*scan_.chain), writer_.uniform(words - 1, writer_.typeFor(words)),
        builder_.integer(Type::I64, 1), thread::Order::Relaxed, isFirst);
    const thread::MemoryId shared = writer_.shared("ticket", Type::I32, 1);
    const Value slot = builder_.integer(Type::I32, 0);
    builder_.store(shared, slot, {{cast(ticket, Type::I32)}}, isFirst);
    builder_.barrier();
    return builder_.load(shared, slot, Type::I32, 1).front();
  }

  std::vector<Position> ownRows() {
    const int height = scan_.step().row;
    const Type type = writer_.typeFor(extent(Scan::kRow));
    const Value band = scan_.chain ? writer_.remainder(block_, scan_.bands()) : block_;
    const Value first =
        builder_.named(cast(band, type) * height + cast(own(tile::Along::Rows), type), "row");
    std::vector<Position> rows(scan_.repeats.row);
    for (int i = 0; Position& row : rows) {
      row.at = {.base = first, .shift = std::int64_t{i++} * scan_.threads.row};
      if (!divides(height, Scan::kRow))
        row.isInside = row.at.as(builder_, type) < writer_.uniform(extent(Scan::kRow), type);
    }
    return rows;
  }

  /// Every few threads take the same ends, so that all know their totals. The first few store.
  void findEnds() {
    const tile::Body& body = scan_.ends->body;
    const int lanes = scan_.body.lanes;
    const Value length = writer_.uniform(body.dimensions[Scan::kColumn].extent, columnType_);
    IndexEmitter indices(writer_, factsOf(body, writer_.guards().facts()), {});
    const Value wanted = indices.emit(scan_.ends->head, columnType_,
                                      [&](const Atom&) { return positions_.front().at; });
    const Value head = builder_.named(thread::apply(Scalar::Min, {wanted, length}), "head");
    vectors_ = builder_.named((length - head) >> log2Of(lanes), "vectors");

    const Value place = cast(ownColumn_ & (lanes - 1), columnType_);
    const Value late = head + vectors_ * lanes + place;
    const Value lastLink = writer_.uniform(scan_.chain ? scan_.steps() - 1 : 0, Type::I32);
    head_ = {.at = {.base = place}, .isInside = (place < head) & eq(link_, 0)};
    tail_ = {.at = {.base = late}, .isInside = (late < length) & eq(link_, lastLink)};
    ends_.emplace(writer_, body, positions_);
    ends_->startLoads({{head_, tail_}});
  }

  Value ownsEnds() { return ownColumn_ < scan_.body.lanes; }

  ScannedEnd scanEnd(const Position& column) {
    ScannedEnd end{.runs = ends_->within(column)};
    end.total = totalsOf(end.runs, column);
    end.before = scanAcrossThreads(writer_, bitsOf(scan_.body.lanes), end.total);
    return end;
  }

  /// What lies past a row's end reaches no result, unless the row has a tail.
  Partials totalsOf(const std::vector<Partials>& runs, const Position& column) const {
    return mapped(runs, [&](const Partials& run) {
      return run.back().onlyWhere(scan_.ends ? column.isInside : Mask());
    });
  }

  Partials scanHead() {
    if (!ends_) return rows_.identities();
    scannedHead_ = scanEnd(head_);
    return scannedHead_.total;
  }

  /// Returns the total of all up to the block's last vector.
  Partials steps() {
    const int span = scan_.step().column;
    if (scan_.chain || writer_.guards().facts().proves(lessEqual(extent(Scan::kColumn), span))) {
      // The head comes last, so that its load is not waited for before the others start.
      return step(cast(link_, columnType_) * span, [&] { return scanHead(); });
    }
    Partials carry = scanHead();
    for (Partial& partial : carry) {
      for (Value& value : partial.state) value = builder_.declare(value);
    }
    builder_.loop(0, writer_.uniform(extent(Scan::kColumn), columnType_), span, [&](Value first) {
      const Partials next = step(first, [&] { return carry; });
      for (std::size_t i = 0; i < carry.size(); ++i) {
        for (std::size_t part = 0; part < carry[i].state.size(); ++part)
          builder_.assign(carry[i].state[part], next[i].state[part]);
      }
    });
    return carry;
  }

  /// The thread's vectors in the step that starts at `first`.
  std::vector<Position> columnsFrom(Value first, bool isWhole) {
    const Value inTeam = ownColumn_ & (scan_.team - 1);
    const Value own = (ownColumn_ - inTeam) * scan_.repeats.column + inTeam;
    const Value base = builder_.named(first + cast(own, columnType_), "column");
    std::vector<Position> columns(scan_.repeats.column);
    for (int i = 0; Position& column : columns) {
      column.at = {.base = base, .shift = std::int64_t{i++} * scan_.team};
      if (!isWhole) column.isInside = column.at.as(builder_, columnType_) < vectors_;
    }
    return columns;
  }

  /// Returns the total of the step's elements and of those before, which `carried` gives.
  Partials step(Value first, const std::function<Partials()>& carried) {
    const int span = scan_.step().column;
    // With no columns at all, a chain still has one link.
    const bool isWhole = !ends_ && divides(span, Scan::kColumn) &&
                         writer_.guards().facts().proves(less(0, extent(Scan::kColumn)));
    const std::vector<Position> columns = columnsFrom(first, isWhole);
    rows_.startLoads(columns);
    if (scan_.ahead != 0)
      rows_.prefetch(columnsFrom(first + writer_.uniform(scan_.ahead * span, columnType_), false));

    // Each element's result within its team's stretch.
    std::vector<std::vector<Partials>> runs;
    Partials total;
    for (const Position& column : columns) {
      runs.push_back(rows_.within(column));
      Partials turn = totalsOf(runs.back(), column);
      const Partials before = scanAcrossThreads(writer_, bitsOf(scan_.team), turn);
      if (scan_.team > 1) prepend(total.empty() ? before : combineEach(total, before), runs.back());
      if (scan_.team == 1 && !total.empty()) prepend(total, runs.back());
      total = total.empty() ? turn : combineEach(total, turn);
    }
    const Partials before =
        scanAcrossThreads(writer_, bitsOf(scan_.threads.column) - bitsOf(scan_.team), total);
    Partials carry = carried();
    if (scan_.chain) carry = combineEach(lookBack(combineEach(carry, total)), carry);
    const Partials start = combineEach(carry, before);
    for (std::size_t i = 0; i < columns.size(); ++i) rows_.finish(columns[i], start, runs[i]);
    return combineEach(carry, total);
  }

  /// Publishes the link's total, and returns that of all the links before it. The last link of a
  /// group publishes the two together.
  Partials lookBack(const Partials& total) {
    const int group = scan_.threads.column;
    const Value inGroup = link_ & (group - 1);
    const Value isLast = eq(inGroup, group - 1);
    const Value source = link_ - inGroup - 1 + ownColumn_;
    const Value reads = (source >= 0) & (source < link_);

    publish(total, eq(ownColumn_, 0) & ~isLast);
    Partials before = total;
    int word = 0;
    for (Partial& partial : before) {
      for (Value& value : partial.state) {
        const Values pieces = mapped(piecesOf(value), [&](Value /*own*/) {
          return builder_.await(writer_.global(*scan_.chain), offsetOf(word++, source),
                                builder_.integer(Type::I64, kPublished), thread::Order::Relaxed,
                                reads);
        });
        value = fromPieces(pieces, value.type());
      }
      partial = partial.onlyWhere(reads);
    }
    combineAcrossThreads(writer_, bitsOf(group), before);
    publish(combineEach(before, total), eq(ownColumn_, 0) & isLast);
    builder_.zeroBeforeLaunch(writer_.global(*scan_.chain), writer_.buffer(*scan_.chain).span());
    return before;
  }

  void publish(const Partials& partials, Value mask) {
    int word = 0;
    for (const Partial& partial : partials) {
      for (const Value value : partial.state) {
        for (const Value piece : piecesOf(value)) {
          builder_.publish(writer_.global(*scan_.chain), offsetOf(word++, link_),
                           piece | kPublished, thread::Order::Relaxed, mask);
        }
      }
    }
  }

  /// The words that a block's threads wait for at one time lie side by side.
  Value offsetOf(int word, Value link) {
    const Type type = writer_.typeFor(writer_.buffer(*scan_.chain).span());
    const Value band = cast(writer_.remainder(block_, scan_.bands()), type);
    const Value list = band + writer_.uniform(scan_.bands(), type) * word;
    return (list * writer_.uniform(scan_.steps(), type) + cast(link, type)) * scan_.threads.row +
           cast(own(tile::Along::Rows), type);
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Scan& scan_;
  Type columnType_;
  Value ownColumn_;
  Value block_;
  Value link_;  ///< The block's place in its chain, or 0.
  std::vector<Position> positions_;
  Rows rows_;
  Value vectors_;  ///< In the thread's rows.

  std::optional<Rows> ends_;
  Position head_;
  Position tail_;
  ScannedEnd scannedHead_;
};

}  // namespace

Grid emit(KernelWriter& writer, const Scan& scan) { return ScanEmitter(writer, scan).run(); }

}  // namespace gpucg::sched
