#include "sched/emit/cross_thread.h"

#include <algorithm>
#include <map>
#include <utility>

#include "ir/ranges.h"
#include "sched/emit/layout_emitter.h"

namespace gpucg::sched {
namespace {

std::vector<int> bitsOf(int mask) {
  std::vector<int> bits;
  for (; mask != 0; mask &= mask - 1) bits.push_back(mask & -mask);
  return bits;
}

Partial shuffled(thread::Builder& builder, const Partial& partial, int bit) {
  return {.reducer = partial.reducer, .state = mapped(partial.state, [&](Value value) {
                                        return builder.shuffleXor(value, bit);
                                      })};
}

void shuffleAndCombine(thread::Builder& builder, std::span<const int> laneBits,
                       Partials& partials) {
  for (const int bit : laneBits) {
    for (Partial& partial : partials) partial = combine(partial, shuffled(builder, partial, bit));
  }
}

/// Partials in shared memory. The lanes that differ only in `laneBits` agree, and have one slot.
class Exchange {
 public:
  Exchange(KernelWriter& writer, int laneBits, const Partials& partials)
      : builder_(writer.builder()), partials_(partials) {
    int slots = 1;
    for (const int bit : bitsOf(builder_.kernel().threads - 1)) {
      slotOf_[bit] = (laneBits & bit) != 0 ? 0 : std::exchange(slots, 2 * slots);
    }
    std::map<Type, int> elements;
    for (const Partial& partial : partials) {
      starts_.push_back(mapped(partial.state, [&](Value value) {
        return std::exchange(elements[value.type()], elements[value.type()] + slots);
      }));
    }
    for (const auto& [type, count] : elements)
      memories_[type] = writer.shared("exchange", type, count);

    const Value own = offsetBy(slotOf_);
    const Value isFirst = eq(builder_.threadId() & laneBits, 0);
    for (std::size_t i = 0; i < partials.size(); ++i) {
      for (std::size_t part = 0; const Value value : partials[i].state) {
        builder_.store(memories_[value.type()], own + starts_[i][part++], {{value}}, isFirst);
      }
    }
    builder_.barrier();
  }

  /// The `i`th partial of each thread that differs from this one in `warpBits`, in their order. The
  /// first of those bits are not listed, but taken from `laneBits`.
  Partials read(std::size_t i, std::span<const int> warpBits, std::span<const int> laneBits = {}) {
    std::map<int, int> images = slotOf_;
    std::vector<int> others = {0};
    for (std::size_t place = 0; place < warpBits.size(); ++place) {
      const int slot = std::exchange(images[warpBits[place]], 0);
      if (place < laneBits.size()) {
        images[laneBits[place]] = slot;
      } else {
        extend(others, mapped(others, [&](int other) { return other + slot; }));
      }
    }
    const Value first = offsetBy(images);
    return mapped(others, [&](int other) {
      Partial partial = partials_[i];
      for (std::size_t part = 0; Value& value : partial.state) {
        value = builder_.load(memories_[value.type()], first + (starts_[i][part++] + other),
                              value.type(), 1)[0];
      }
      return partial;
    });
  }

 private:
  Value offsetBy(const std::map<int, int>& images) {
    return linearMap(builder_.threadId(),
                     mapped(images, [](const auto& entry) { return entry.second; }))
        .value_or(builder_.integer(Type::I32, 0));
  }

  thread::Builder& builder_;
  Partials partials_;
  std::map<int, int> slotOf_;
  std::map<Type, thread::MemoryId> memories_;
  std::vector<std::vector<int>> starts_;
};

}  // namespace

void combineAcrossThreads(KernelWriter& writer, int threadBits, Partials& partials) {
  const int inWarp = threadBits & (writer.warpSize() - 1);
  std::vector<int> laneBits = bitsOf(inWarp);
  const std::vector<int> warpBits = bitsOf(threadBits - inWarp);
  shuffleAndCombine(writer.builder(), laneBits, partials);
  if (warpBits.empty() || partials.empty()) return;

  // Lanes that agree can each read another warp's slot, and shuffle again.
  laneBits.resize(std::min(laneBits.size(), warpBits.size()));
  Exchange exchange(writer, inWarp, partials);
  for (std::size_t i = 0; i < partials.size(); ++i)
    partials[i] = combine(exchange.read(i, warpBits, laneBits));
  shuffleAndCombine(writer.builder(), laneBits, partials);
}

Partials scanAcrossThreads(KernelWriter& writer, int threadBits, Partials& partials) {
  thread::Builder& builder = writer.builder();
  Partials before = mapped(partials, [&](const Partial& partial) {
    return Partial::identity(builder, partial.reducer, partial.state[0].type(),
                             partial.state.size());
  });
  const int inWarp = threadBits & (writer.warpSize() - 1);
  for (const int bit : bitsOf(inWarp)) {
    const Value comesSecond = ne(builder.threadId() & bit, 0);
    for (std::size_t i = 0; i < partials.size(); ++i) {
      const Partial other = shuffled(builder, partials[i], bit);
      before[i] = select(comesSecond, combine(other, before[i]), before[i]);
      partials[i] = combine(partials[i], other);
    }
  }
  const std::vector<int> warpBits = bitsOf(threadBits - inWarp);
  if (warpBits.empty()) return before;

  // A layout's bits for one direction are neighbours.
  const Value own = builder.threadId() & (threadBits - inWarp);
  Exchange exchange(writer, inWarp, partials);
  for (std::size_t i = 0; i < partials.size(); ++i) {
    const Partials warps = exchange.read(i, warpBits);
    Partial earlier = warps.front().onlyWhere(own > 0);
    partials[i] = warps.front();
    for (int warp = 1; warp < std::ssize(warps); ++warp) {
      partials[i] = combine(partials[i], warps[warp]);
      earlier = select(own > warp * warpBits.front(), partials[i], earlier);
    }
    before[i] = combine(earlier, before[i]);
  }
  builder.barrier();
  return before;
}

}  // namespace gpucg::sched
