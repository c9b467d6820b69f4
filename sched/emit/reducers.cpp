#include "sched/emit/reducers.h"

#include <bit>
#include <limits>
#include <map>

#include "ir/ranges.h"
#include "sched/emit/layout_emitter.h"

namespace gpucg::sched {
namespace {

using loop::Reducer;

bool picksPosition(Reducer reducer) {
  return reducer == Reducer::ArgMax || reducer == Reducer::ArgMin;
}

Number extreme(Type type, bool highest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (isFloat(type)) return Number::ofReal(type, highest ? kInfinity : -kInfinity);
  if (type == Type::Bool || type == Type::U8) return Number::ofInteger(type, highest ? -1 : 0);
  const std::int64_t top = std::numeric_limits<std::int64_t>::max() >> (64 - 8 * byteSize(type));
  return Number::ofInteger(type, highest ? top : -top - 1);
}

Scalar operationOf(Reducer reducer, Type type) {
  const bool grows = reducer == Reducer::Sum || reducer == Reducer::Max || reducer == Reducer::Any;
  if (type == Type::Bool) return grows ? Scalar::Or : Scalar::And;
  if (reducer == Reducer::Sum || reducer == Reducer::Prod) return grows ? Scalar::Add : Scalar::Mul;
  return grows ? Scalar::Max : Scalar::Min;
}

/// Whether `a` is picked over `b`: NaN first, then the extreme, then the earlier.
Value wins(const Partial& a, const Partial& b) {
  const auto number = [](Value value) {
    return value.type() == Type::Bool ? cast(value, Type::I32) : value;
  };
  const Value x = number(a.state[0]);
  const Value y = number(b.state[0]);
  const Value isEarlier = a.state[1] < b.state[1];
  const Value byValue = (a.reducer == Reducer::ArgMax ? x > y : x < y) | (eq(x, y) & isEarlier);
  return isFloat(x.type()) ? byValue | (ne(x, x) & (eq(y, y) | isEarlier)) : byValue;
}

std::vector<int> bitsOf(int mask) {
  std::vector<int> bits;
  for (; mask != 0; mask &= mask - 1) bits.push_back(mask & -mask);
  return bits;
}

void shuffleAndCombine(thread::Builder& builder, std::span<const int> laneBits,
                       std::span<Partial> partials) {
  for (const int bit : laneBits) {
    for (Partial& partial : partials) {
      const auto other = [&](Value value) { return builder.shuffleXor(value, bit); };
      partial =
          combine(partial, {.reducer = partial.reducer, .state = mapped(partial.state, other)});
    }
  }
}

/// Brings the partials of several warps together. Each group of lanes that agree writes one slot.
/// Those lanes then read a different warp's slot each, and shuffle; what is left is read by all.
void exchange(KernelWriter& writer, const std::vector<int>& laneBits,
              const std::vector<int>& warpBits, std::span<Partial> partials) {
  thread::Builder& builder = writer.builder();
  std::map<int, int> slotOf;
  int slots = 1;
  int agreeing = 0;
  for (const int bit : bitsOf(builder.kernel().threads - 1)) {
    slotOf[bit] = holds(laneBits, bit) ? 0 : std::exchange(slots, 2 * slots);
    agreeing |= holds(laneBits, bit) ? bit : 0;
  }
  std::map<int, int> readFrom = slotOf;
  const std::size_t spread = std::min(laneBits.size(), warpBits.size());
  std::vector<int> others = {0};
  for (std::size_t i = 0; i < warpBits.size(); ++i) {
    const int slot = std::exchange(readFrom[warpBits[i]], 0);
    if (i < spread) {
      readFrom[laneBits[i]] = slot;
    } else {
      extend(others, mapped(others, [&](int other) { return other + slot; }));
    }
  }
  const auto offsetBy = [&](const std::map<int, int>& images) {
    return linearMap(builder.threadId(),
                     mapped(images, [](const auto& entry) { return entry.second; }))
        .value_or(builder.integer(Type::I32, 0));
  };

  std::map<Type, int> counts;
  for (const Partial& partial : partials) {
    for (const Value value : partial.state) ++counts[value.type()];
  }
  std::map<Type, thread::MemoryId> memories;
  for (auto& [type, count] : counts)
    memories[type] = writer.shared("exchange", type, std::exchange(count, 0) * slots);

  const Value own = offsetBy(slotOf);
  const Value isFirst = eq(builder.threadId() & agreeing, 0);
  std::vector<int> starts;
  for (const Partial& partial : partials) {
    for (const Value value : partial.state) {
      starts.push_back(slots * counts[value.type()]++);
      builder.store(memories[value.type()], own + starts.back(), {{value}}, isFirst);
    }
  }
  builder.barrier();

  const Value first = offsetBy(readFrom);
  auto start = starts.begin();
  for (Partial& partial : partials) {
    std::vector<Partial> parts(others.size(), {.reducer = partial.reducer});
    for (const Value value : partial.state) {
      for (std::size_t i = 0; i < others.size(); ++i) {
        extend(parts[i].state,
               builder.load(memories[value.type()], first + (*start + others[i]), value.type(), 1));
      }
      ++start;
    }
    partial = combine(parts);
  }
  shuffleAndCombine(builder, std::span(laneBits).first(spread), partials);
}

}  // namespace

Partial Partial::identity(thread::Builder& builder, Reducer reducer, Type type) {
  Number value = extreme(
      type, reducer == Reducer::Min || reducer == Reducer::ArgMin || reducer == Reducer::All);
  if (reducer == Reducer::Sum || reducer == Reducer::Prod) {
    value = Number::ofInteger(type, reducer == Reducer::Prod ? 1 : 0);
  }
  Partial partial{.reducer = reducer, .state = {builder.constant(value)}};
  if (picksPosition(reducer)) partial.state.push_back(builder.constant(extreme(Type::I64, true)));
  return partial;
}

Partial Partial::onlyWhere(Mask mask) const {
  if (!mask) return *this;
  Partial masked = identity(mask->builder(), reducer, state[0].type());
  for (std::size_t i = 0; i < state.size(); ++i)
    masked.state[i] = select(*mask, state[i], masked.state[i]);
  return masked;
}

Partial combine(const Partial& a, const Partial& b) {
  if (!picksPosition(a.reducer)) {
    return {.reducer = a.reducer,
            .state = {thread::apply(operationOf(a.reducer, a.state[0].type()),
                                    {a.state[0], b.state[0]})}};
  }
  const Value first = wins(a, b);
  return {.reducer = a.reducer,
          .state = {select(first, a.state[0], b.state[0]), select(first, a.state[1], b.state[1])}};
}

Partial combine(std::span<const Partial> partials) {
  if (partials.size() == 1) return partials.front();
  const Partial front = combine(partials.first(partials.size() / 2));
  return combine(front, combine(partials.subspan(partials.size() / 2)));
}

void combineAcrossThreads(KernelWriter& writer, int threadBits, std::span<Partial> partials) {
  const std::vector<int> laneBits = bitsOf(threadBits & (writer.warpSize() - 1));
  const std::vector<int> warpBits = bitsOf(threadBits & -writer.warpSize());
  shuffleAndCombine(writer.builder(), laneBits, partials);
  if (!warpBits.empty() && !partials.empty()) exchange(writer, laneBits, warpBits, partials);
}

}  // namespace gpucg::sched
