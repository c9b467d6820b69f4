#include "sched/storage.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "ir/index/simplify.h"
#include "ir/loop/editing.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/contraction.h"
#include "sched/analysis/uses.h"

namespace gpucg::sched {
namespace {

using loop::Block;
using loop::Handover;
using loop::Nest;

Nest copyOf(BufferId to, BufferId from, const Context& context) {
  return loop::copyOf(context.buffers[to], to, from, context.facts);
}

/// Chooses, for the buffers that one block stores, whose memory they use.
class BlockPlanner {
 public:
  /// `escaping` is needed after the block.
  BlockPlanner(const Block& block, std::set<BufferId> escaping, const Context& context,
               std::vector<BufferId>& storage)
      : block_(block),
        uses_(block),
        escaping_(std::move(escaping)),
        context_(context),
        storage_(storage) {}

  /// Each `from` is to replace the elements of its `to`, which has memory already.
  void run(std::span<const Handover> replacements) {
    for (const auto& [to, from] : replacements) {
      if (storage_[from] == from && canOverwrite(to, from)) storage_[from] = to;
    }
    for (const Nest& nest : std::views::reverse(block_.nests)) {
      if (continuesChain(nest)) storage_[nest.update->base] = storage_[nest.stores.front().buffer];
    }
  }

 private:
  bool isLastUseOfBase(const Nest& nest) const {
    const BufferId base = nest.update->base;
    return uses_.lastRead(base) == uses_.steps.at(&nest) && !loads(nest, base) &&
           !escaping_.contains(base);
  }

  /// Whether it can update, in place, what an earlier nest of the block stored.
  bool continuesChain(const Nest& nest) const {
    return nest.update && uses_.producers.contains(nest.update->base) && isLastUseOfBase(nest);
  }

  bool canOverwrite(BufferId old, BufferId value) const {
    if (!uses_.producers.contains(value)) return false;
    while (continuesChain(*uses_.producers.at(value)))
      value = uses_.producers.at(value)->update->base;
    const Nest& first = *uses_.producers.at(value);
    const int step = uses_.steps.at(&first);
    if (uses_.lastRead(old) != step) return uses_.lastRead(old) < step;
    if (first.update) return first.update->base == old && isLastUseOfBase(first);
    return (first.reduced.empty() || isLargeProduct(first)) &&
           readsOnlyWhatItWrites(first, old, value);
  }

  /// In other reductions many threads read what one of them writes. So they do where a product's
  /// parts are added up, and only one with many tiles loses nothing by not being split.
  bool isLargeProduct(const Nest& nest) const {
    constexpr double kFillingResults = 64 * 128;
    return findContraction(nest) && context_.hints(loop::volumeOf(nest.axes)) >=
                                        kFillingResults * context_.target->rates.multiprocessors;
  }

  bool readsOnlyWhatItWrites(const Nest& nest, BufferId old, BufferId value) const {
    const Facts facts = loop::factsOf(nest, context_.facts);
    const Buffer& buffer = context_.buffers[old];
    const Index written =
        buffer.offsetOf(std::ranges::find(nest.stores, value, &loop::Store::buffer)->subscripts);
    return std::ranges::all_of(nest.nodes, [&](const loop::Node& node) {
      return node.kind != loop::NodeKind::Load || node.buffer != old ||
             simplify(buffer.offsetOf(node.indices) - written, facts) == 0;
    });
  }

  const Block& block_;
  Uses uses_;
  std::set<BufferId> escaping_;
  const Context& context_;
  std::vector<BufferId>& storage_;
};

void planControls(const Block& block, const Context& context, std::vector<BufferId>& storage) {
  for (const loop::Control& control : block.controls) {
    const bool repeats = std::holds_alternative<loop::Repeat>(control.kind);
    forEachBlock(control, [&](const Block& inner, std::span<const Handover> handovers) {
      const std::vector<BufferId> handed = mapped(handovers, &Handover::from);
      BlockPlanner(inner, {handed.begin(), handed.end()}, context, storage)
          .run(repeats ? handovers : handovers.first(0));
    });
  }
}

void rename(Block& block, const std::vector<BufferId>& storage) {
  for (Nest& nest : block.nests) {
    for (loop::Node& node : nest.nodes) {
      if (node.kind == loop::NodeKind::Load) node.buffer = storage[node.buffer];
    }
    for (loop::Store& store : nest.stores) store.buffer = storage[store.buffer];
    if (nest.update) nest.update->base = storage[nest.update->base];
  }
  for (loop::Control& control : block.controls) {
    if (auto* fetch = std::get_if<loop::Fetch>(&control.kind))
      fetch->source = storage[fetch->source];
    forEachBlock(control, [&](Block& /*inner*/, std::span<Handover> handovers) {
      for (Handover& handover : handovers) handover.from = storage[handover.from];
    });
  }
}

void copyBases(Block& block, const Context& context) {
  for (std::size_t place = block.nests.size(); place-- > 0;) {
    Nest& nest = block.nests[place];
    const BufferId result = nest.stores.front().buffer;
    if (!nest.update || nest.update->base == result) continue;
    Nest copy = copyOf(result, std::exchange(nest.update->base, result), context);
    block.nests.insert(block.nests.begin() + static_cast<std::ptrdiff_t>(place), std::move(copy));
    for (loop::Control& control : block.controls) control.place += control.place > place ? 1 : 0;
  }
}

}  // namespace

std::vector<BufferId> sharedStorage(const loop::Module& module, const Context& context) {
  std::vector<BufferId> storage(module.buffers.size());
  std::iota(storage.begin(), storage.end(), 0);
  std::set<BufferId> escaping(module.outputs.begin(), module.outputs.end());
  for (const loop::Mutation& mutation : module.mutations) escaping.insert(mutation.value);
  BlockPlanner(module, std::move(escaping), context, storage)
      .run(mapped(module.mutations,
                  [](const loop::Mutation& m) { return Handover{m.input, m.value}; }));
  forEachNestedBlock<const Block>(
      module, [&](const Block& block) { planControls(block, context, storage); });
  return storage;
}

loop::Module assignStorage(loop::Module module, const Context& context) {
  const std::vector<BufferId> storage = sharedStorage(module, context);
  forEachNestedBlock<Block>(module, [&](Block& block) {
    rename(block, storage);
    copyBases(block, context);
  });
  for (const auto& [input, value] : module.mutations) {
    if (storage[value] != input) module.nests.push_back(copyOf(input, storage[value], context));
  }
  return module;
}

}  // namespace gpucg::sched
