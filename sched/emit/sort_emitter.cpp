#include "ir/index/arithmetic.h"
#include "sched/emit/body_emitter.h"
#include "sched/emit/emit.h"
#include "sched/emit/partial.h"

namespace gpucg::sched {
namespace {

using tile::Sorting;
using tile::Sweep;

std::int64_t greatest(Type type) { return extreme(type, true).integer(); }

/// An integer that orders as the value does, with NaN last and the zeros equal.
Value keyOf(Value value, Type type) {
  if (!isFloat(value.type())) return cast(value, type);
  const Value bits = bitcast(value, type);
  const Value magnitude = bits & greatest(type);
  return select(ne(value, value), greatest(type), select(bits < 0, -magnitude, magnitude));
}

class SortEmitter {
 public:
  SortEmitter(KernelWriter& writer, const Sorting& sorting)
      : writer_(writer),
        builder_(writer.builder()),
        sorting_(sorting),
        body_(writer, sorting.body),
        rows_(sorting.body.dimensions[Sweep::kRow].extent),
        length_(sorting.body.dimensions[Sweep::kColumn].extent),
        type_(writer.typeFor(rows_ * length_)) {}

  /// A bitonic network on keys and positions. Padding has the greatest key and a later position
  /// than any element, so it ends up last.
  Grid sortRuns() {
    const int run = static_cast<int>(sorting_.run);
    const int elements = sorting_.rows * run;
    const thread::MemoryId keys = writer_.shared("keys", sorting_.keyType(), elements);
    const thread::MemoryId places = writer_.shared("places", Type::I32, elements);
    const Index runs = sorting_.to ? ceilDiv(length_, run) : 1;
    const Value firstRow = cast(writer_.quotient(builder_.blockId(), runs), type_) * sorting_.rows;
    const Value firstColumn = cast(writer_.remainder(builder_.blockId(), runs), type_) * run;
    const auto forEach = [&](int count, const std::function<void(Value)>& visit) {
      for (int first = 0; first < count; first += sorting_.threads)
        visit(builder_.threadId() + first);
    };
    const auto placeOf = [&](Value slot) {
      return placeAt(firstRow + cast(slot >> log2Of(run), type_),
                     firstColumn + cast(slot & (run - 1), type_));
    };

    const loop::Node& sort = sorting_.body.nodes[sorting_.sort];
    forEach(elements, [&](Value slot) {
      const Place place = placeOf(slot);
      const Value value = cast(body_.stored(sort.operands[0], place)[0],
                               computeType(sorting_.body.nodes[sort.operands[0]].type));
      const Value ascending = keyOf(value, sorting_.keyType());
      const Value key = sort.reducer == loop::Reducer::Min ? ascending : ~ascending;
      builder_.store(keys, slot, {{select(*place.back().isInside, key, greatest(key.type()))}});
      builder_.store(places, slot, {{slot & (run - 1)}});
    });
    builder_.barrier();

    const Value one = builder_.integer(Type::I32, 1);
    builder_.loop(0, builder_.integer(Type::I32, log2Of(run)), 1, [&](Value level) {
      builder_.loop(0, level + 1, 1, [&](Value step) {
        // The first step of a level folds each half onto the other, so that all pairs sort upwards.
        const Value distance = one << (level - step);
        const Value partner = select(eq(step, 0), distance + distance - 1, distance);
        forEach(elements / 2, [&](Value pair) {
          const Value low = pair + (pair & -distance);
          order(keys, places, low, low ^ partner);
        });
        builder_.barrier();
      });
    });

    forEach(elements, [&](Value slot) {
      const Value key = builder_.load(keys, slot, sorting_.keyType(), 1)[0];
      put(placeOf(slot), key,
          firstColumn + cast(builder_.load(places, slot, Type::I32, 1)[0], type_));
    });
    return {ceilDiv(rows_, sorting_.rows) * runs, 1, 1};
  }

  /// Each element finds its place by counting, in every other run of its group, those before it.
  Grid mergeRuns() {
    const Value element =
        cast(builder_.blockId(), type_) * sorting_.threads + cast(builder_.threadId(), type_);
    builder_.when(element < writer_.uniform(rows_ * length_, type_), [&] {
      const Value row = writer_.quotient(element, length_);
      const Value column = writer_.remainder(element, length_);
      const Value key = load(sorting_.from->keys, element);
      const int shift = log2Of(sorting_.mergedRun);
      const std::int64_t merged = sorting_.run / sorting_.mergedRun;
      const Value own = column >> shift;
      const Value first = own & -merged;
      const Value end = thread::apply(
          Scalar::Min,
          {first + merged, writer_.uniform(ceilDiv(length_, sorting_.mergedRun), type_)});
      const Value rank = builder_.declare((first << shift) + (column - (own << shift)));
      builder_.loop(first, end, 1, [&](Value other) {
        builder_.when(ne(other, own), [&] {
          const Value start = other << shift;
          const Value size = thread::apply(
              Scalar::Min, {writer_.uniform(length_, type_) - start, sorting_.mergedRun});
          builder_.assign(rank,
                          rank + countBefore(element - column + start, size, key, other < own));
        });
      });
      put({{.at = {.base = row}}, {.at = {.base = rank + 0}}}, key,
          load(sorting_.from->positions, element));
    });
    const Index isNeeded = min(max(length_ - sorting_.mergedRun, 0), 1);
    return {ceilDiv(rows_ * length_, sorting_.threads) * isNeeded, 1, 1};
  }

 private:
  Place placeAt(Value row, Value column) {
    return {{.at = {.base = row}, .isInside = row < writer_.uniform(rows_, type_)},
            {.at = {.base = column}, .isInside = column < writer_.uniform(length_, type_)}};
  }

  Value load(BufferId buffer, Value offset, Mask mask = {}) {
    return builder_.load(writer_.global(buffer), offset, writer_.buffer(buffer).type, 1, mask)[0];
  }

  void order(thread::MemoryId keys, thread::MemoryId places, Value low, Value high) {
    const auto at = [&](Value slot) {
      return Values{builder_.load(keys, slot, sorting_.keyType(), 1)[0],
                    builder_.load(places, slot, Type::I32, 1)[0]};
    };
    const Values a = at(low);
    const Values b = at(high);
    const Value swaps = (a[0] > b[0]) | (eq(a[0], b[0]) & (a[1] > b[1]));
    for (const std::size_t part : {0, 1}) {
      builder_.store(part == 0 ? keys : places, low, {{b[part]}}, swaps);
      builder_.store(part == 0 ? keys : places, high, {{a[part]}}, swaps);
    }
  }

  /// By bisection. Equal keys come before it if their run does.
  Value countBefore(Value start, Value size, Value key, Value isEarlier) {
    const int bits = log2Of(sorting_.mergedRun);
    const Value count = builder_.declare(builder_.integer(type_, 0));
    builder_.loop(0, builder_.integer(type_, bits + 1), 1, [&](Value step) {
      const Value tried = count + (builder_.integer(type_, sorting_.mergedRun) >> step);
      const Value isInside = tried <= size;
      const Value other = load(sorting_.from->keys, start + tried - 1, isInside);
      builder_.assign(
          count, select(isInside & ((other < key) | (eq(other, key) & isEarlier)), tried, count));
    });
    return count;
  }

  /// Stores the result if the runs are whole rows now, and else what the next launch merges.
  void put(const Place& place, Value key, Value position) {
    const auto finish = [&] {
      body_.provide(sorting_.sort, place, {cast(position, Type::I64)});
      body_.store(sorting_.body.stores.front(), place);
    };
    const Value isLast =
        sorting_.to ? writer_.uniform(length_, Type::I64) <= sorting_.run : builder_.boolean(true);
    builder_.when(isLast, finish, [&] {
      const Value offset = *place[0].at.base * writer_.uniform(length_, type_) + *place[1].at.base;
      const Mask isInside = both(place[0].isInside, place[1].isInside);
      const BufferId positions = sorting_.to->positions;
      builder_.store(writer_.global(sorting_.to->keys), offset, {{key}}, isInside);
      builder_.store(writer_.global(positions), offset,
                     {{cast(position, writer_.buffer(positions).type)}}, isInside);
    });
  }

  KernelWriter& writer_;
  thread::Builder& builder_;
  const Sorting& sorting_;
  BodyEmitter body_;
  Index rows_;
  Index length_;
  Type type_;
};

}  // namespace

Grid emit(KernelWriter& writer, const Sorting& sorting) {
  SortEmitter emitter(writer, sorting);
  return sorting.from ? emitter.mergeRuns() : emitter.sortRuns();
}

}  // namespace gpucg::sched
