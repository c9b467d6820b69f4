#include "tools/tuning/reference.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/uses.h"
#include "tools/tuning/renaming.h"

namespace gpucg::tools {
namespace {

using loop::Nest;
using loop::NestBuilder;
using loop::Node;

/// Lowering leaves out the checks that follow from how a tensor was made, such as the positions of
/// a sort. Random inputs need them.
Nest withChecks(const Nest& nest, std::span<const Buffer> buffers) {
  NestBuilder builder(nest.axes, nest.reduced, {});
  const auto checked = [&](BufferId id, std::span<const Index> place, NestBuilder::Guard guard) {
    for (std::size_t d = 0; d < place.size(); ++d) {
      guard = builder.check(builder.test(lessEqual(0, place[d])), 0, guard);
      guard = builder.check(builder.test(less(place[d], buffers[id].sizes[d])), 0, guard);
    }
    return guard;
  };
  const auto checkedLoad = [&](Node load) {
    load.guard = checked(load.buffer, load.indices, load.guard);
    return std::optional(builder.add(std::move(load)));
  };
  Nest roots = nest;
  loop::renameRoots(roots, builder.splice(nest, {}, {}, checkedLoad));
  const loop::Store& store = roots.stores.front();
  builder.store(store);
  if (roots.update) {
    roots.update->guard = checked(store.buffer, store.subscripts, roots.update->guard);
    builder.setUpdate(*roots.update);
  }
  return std::move(builder).finish();
}

/// The unfused nests behind an excerpt's results, by their buffers in the whole program.
class Slice {
 public:
  Slice(const Excerpt& excerpt, const loop::Module& unfused, const loop::Module& fused)
      : nests_(sched::allNestsOf(unfused)) {
    const std::span<const BufferId> origins = excerpt.origins;
    extend(inputs, origins.first(excerpt.inputCount()));
    extend(results, origins.subspan(excerpt.inputCount(), excerpt.resultCount()));
    for (const Nest* nest : nests_) producers_[nest->stores.front().buffer] = nest;
    for (const Nest* nest : sched::allNestsOf(fused)) {
      for (const loop::Store& store : nest->stores) stored_.insert(store.buffer);
    }
    for (const BufferId id : excerpt.spared) stored_.erase(id);
    findInlinable();
    for (const BufferId id : results) compute(id);
    for (const BufferId id : origins.first(excerpt.inputCount())) {
      if (inlinable_.contains(id)) compute(id);
    }
    while (!pending_.empty()) {
      const Nest& nest = *pending_.back();
      pending_.pop_back();
      for (const BufferId id : sched::buffersReadBy(nest)) need(id);
    }
  }

  std::vector<const Nest*> nests() const {
    std::vector<const Nest*> kept = nests_;
    std::erase_if(kept, [&](const Nest* n) { return !computed_.contains(n->stores[0].buffer); });
    return kept;
  }

  std::vector<BufferId> inputs;
  std::vector<BufferId> results;

 private:
  void findInlinable() {
    const auto isAtHand = [&](BufferId id) { return inlinable_.contains(id) || holds(inputs, id); };
    for (const Nest* nest : nests_) {
      const bool isElementwise = nest->reduced.empty() && !nest->update;
      if (isElementwise && std::ranges::all_of(sched::buffersReadBy(*nest), isAtHand)) {
        inlinable_.insert(nest->stores.front().buffer);
      }
    }
  }

  void compute(BufferId id) {
    ensure(producers_.contains(id), "a kernel stores a tensor that the graph does not have");
    if (computed_.insert(id).second) pending_.push_back(producers_.at(id));
  }

  /// What another kernel stores may be named by a load that fusion found to be dead.
  void need(BufferId id) {
    if (holds(inputs, id) || computed_.contains(id)) return;
    const bool isOwn = producers_.contains(id) && !stored_.contains(id);
    if (isOwn || inlinable_.contains(id)) {
      compute(id);
    } else {
      inputs.push_back(id);
    }
  }

  std::vector<const Nest*> nests_;
  std::map<BufferId, const Nest*> producers_;
  std::set<BufferId> stored_;     ///< By any kernel.
  std::set<BufferId> inlinable_;  ///< Elementwise functions of the excerpt's inputs.
  std::set<BufferId> computed_;
  std::vector<const Nest*> pending_;
};

}  // namespace

Reference referenceFor(const Excerpt& excerpt, const loop::Module& unfused,
                       const loop::Module& fused) {
  const Slice slice(excerpt, unfused, fused);
  std::vector<BufferId> origins = slice.inputs;
  extend(origins, slice.results);
  for (const Nest* nest : slice.nests()) addOnce(origins, nest->stores.front().buffer);

  SizeValues sizes = excerpt.originalSizes;
  sizes.insert(unfused.hints.begin(), unfused.hints.end());
  const auto idOf = [&](BufferId original) {
    return static_cast<BufferId>(std::ranges::find(origins, original) - origins.begin());
  };
  const auto valueOf = [&](const Atom& size) {
    if (!sizes.contains(size.name())) unsupported({}, "{} has no hint", size.name());
    return Index(sizes.at(size.name()));
  };
  const Renaming renaming = {.buffer = idOf, .symbol = valueOf};

  Reference reference;
  loop::Module& module = reference.module;
  module.name = "reference";
  module.failures = {{.message = "random inputs do not pass its checks"}};
  module.outputs = mapped(slice.results, idOf);
  for (const BufferId id : origins) {
    BufferRole role = holds(slice.results, id) ? BufferRole::Output : BufferRole::Temporary;
    if (holds(slice.inputs, id)) role = BufferRole::Input;
    Buffer& buffer = module.buffers.emplace_back(renaming.of(unfused.buffers[id], idOf(id), role));
    buffer.strides = contiguousStrides(buffer.sizes);
  }
  for (const Nest* nest : slice.nests()) {
    module.nests.push_back(withChecks(renaming.of(*nest), module.buffers));
  }
  return reference;
}

loop::Module Reference::runnable() const {
  loop::Module copy = module;
  for (Nest& nest : copy.nests) {
    BufferId& stored = nest.stores.front().buffer;
    Buffer buffer = copy.buffers[stored];
    if (buffer.role != BufferRole::Input) continue;
    buffer.name += "_again";
    buffer.role = BufferRole::Output;
    stored = static_cast<BufferId>(copy.buffers.size());
    copy.outputs.push_back(stored);
    copy.buffers.push_back(std::move(buffer));
  }
  return copy;
}

}  // namespace gpucg::tools
