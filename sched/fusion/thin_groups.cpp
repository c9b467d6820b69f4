#include "sched/fusion/thin_groups.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/fusion/endings.h"
#include "sched/fusion/fusion.h"
#include "sched/plan/plan.h"
#include "sched/plan/thin_form.h"

namespace gpucg::sched {
namespace {

using loop::Nest;

/// A group's steps lie no further than this from its first product.
constexpr std::size_t kReach = 32;
constexpr std::size_t kMostProducts = 6;

bool overlap(std::span<const BufferId> a, std::span<const BufferId> b) {
  return std::ranges::any_of(a, [&](BufferId id) { return holds(b, id); });
}

/// Two writes with no read between them fill different parts.
bool mustKeepOrder(const Effects& a, const Effects& b) {
  return a.isControl || b.isControl || overlap(a.writes, b.reads) || overlap(a.reads, b.writes);
}

class Finder {
 public:
  Finder(std::vector<const Nest*> nests, std::vector<Effects> effects,
         const std::set<BufferId>& kept, const Context& context, Notes& notes)
      : nests_(std::move(nests)),
        effects_(std::move(effects)),
        kept_(kept),
        context_(context),
        notes_(notes) {
    for (std::size_t step = 0; step < nests_.size(); ++step) {
      for (const BufferId id : effects_[step].reads) readers_[id].push_back(step);
      for (const BufferId id : effects_[step].writes) ++writers_[id];
      inputs_.push_back(inputOf(nests_[step]));
    }
  }

  std::vector<ThinGroup> run() && {
    std::vector<ThinGroup> groups;
    for (std::size_t step = 0; step < nests_.size(); ++step) {
      if (nests_[step] == nullptr || !inputs_[step]) continue;
      std::optional<ThinGroup> group = bestGroupAt(step);
      if (!group) continue;
      Effects all;
      for (const std::size_t member : group->steps) {
        extend(all.reads, effects_[member].reads);
        extend(all.writes, effects_[member].writes);
        effects_[member] = {};
        nests_[member] = nullptr;
      }
      effects_[group->steps[group->anchor]] = std::move(all);
      groups.push_back(std::move(*group));
    }
    return groups;
  }

 private:
  /// Of a thin product: the buffers that its rows come from.
  std::optional<std::vector<BufferId>> inputOf(const Nest* nest) const {
    const auto thin = nest != nullptr ? findThinProduct(*nest, context_) : std::nullopt;
    if (!thin) return std::nullopt;
    const std::vector<bool> needed = loop::reachableFrom(nest->nodes, {{thin->rows}}, true);
    std::vector<BufferId> buffers;
    for (std::size_t id = 0; id < needed.size(); ++id) {
      if (needed[id] && nest->nodes[id].kind == loop::NodeKind::Load)
        addOnce(buffers, nest->nodes[id].buffer);
    }
    return buffers;
  }

  std::optional<ThinGroup> bestGroupAt(std::size_t first) const {
    ThinGroup bare;
    for (std::size_t step = first; step < std::min(first + kReach, nests_.size()); ++step) {
      if (nests_[step] == nullptr || inputs_[step] != inputs_[first] ||
          loop::volumeOf(nests_[step]->reduced) != loop::volumeOf(nests_[first]->reduced))
        continue;
      bare.steps.push_back(step);
      bare.work.products.push_back(*nests_[step]);
    }
    if (bare.steps.size() > kMostProducts) return std::nullopt;
    const std::optional<ThinGroup> ended = withEndings(bare);
    std::string_view obstacle;
    for (std::optional<ThinGroup> group :
         {ended ? withSource(*ended) : std::nullopt, withSource(bare), ended}) {
      if (!group || planThin(group->work, Guards(context_, kHintedLatitude), {}).empty()) continue;
      if (!pays(*group, bare)) {
        obstacle = "it would lose more than the launches take";
      } else if (!isSafe(group->work)) {
        obstacle = "one block would read what another writes";
      } else if (!findAnchor(*group)) {
        obstacle = "another kernel must run in between";
      } else {
        return group;
      }
    }
    if (!obstacle.empty()) {
      const BufferId tensor = effects_[first].writes.back();
      notes_.push_back(
          {{tensor}, fmt::format("not thin: {}: {}", context_.buffers[tensor].name, obstacle)});
    }
    return std::nullopt;
  }

  /// The source spares a launch, and so do all endings together, which could run side by side.
  bool pays(const ThinGroup& group, const ThinGroup& bare) const {
    const std::size_t sources = group.work.source ? 1 : 0;
    const std::size_t launches = std::min(group.steps.size() - bare.steps.size(), sources + 1);
    return thinSurchargeOf(group.work, context_) < static_cast<double>(launches) * kLaunchSeconds;
  }

  std::optional<ThinGroup> withSource(ThinGroup group) const {
    const std::size_t first = group.steps.front();
    if (inputs_[first]->size() != 1) return std::nullopt;
    for (std::size_t step = first; step-- > first - std::min(first, kReach);) {
      if (!holds(effects_[step].writes, inputs_[first]->front())) continue;
      if (nests_[step] == nullptr || nests_[step]->reduced.empty()) break;
      group.steps.insert(group.steps.begin(), step);
      group.work.source = *nests_[step];
      return group;
    }
    return std::nullopt;
  }

  /// With all the readers that can end a product, unless a column would be computed twice.
  std::optional<ThinGroup> withEndings(const ThinGroup& bare) const {
    ThinGroup group{.steps = bare.steps};
    for (const std::size_t step : nearReadersOf(bare)) {
      const auto endings = asEndings(*nests_[step], bare.work.products, context_);
      if (!endings) continue;
      group.steps.push_back(step);
      extend(group.work.products, *endings);
    }
    if (group.work.products.empty()) return std::nullopt;
    std::ranges::sort(group.steps);

    const auto isUsedUp = [&](const loop::Store& store) {
      const auto isEnding = [&](std::size_t step) {
        return holds(group.steps, step) && !holds(bare.steps, step);
      };
      return context_.buffers[store.buffer].role == BufferRole::Temporary &&
             !kept_.contains(store.buffer) && writers_.at(store.buffer) == 1 &&
             std::ranges::all_of(readersOf(store.buffer), isEnding);
    };
    for (Nest product : bare.work.products) {
      for (const loop::Store& store : product.stores) {
        if (isUsedUp(store)) addOnce(group.work.spared, store.buffer);
      }
      std::erase_if(product.stores, isUsedUp);
      loop::removeDeadNodes(product);
      if (!product.stores.empty()) group.work.products.push_back(std::move(product));
    }
    const bool fits = group.work.products.size() <= kMostProducts &&
                      matrixElementsOf(group.work) <= matrixElementsOf(bare.work);
    return fits ? std::optional(std::move(group)) : std::nullopt;
  }

  std::set<std::size_t> nearReadersOf(const ThinGroup& bare) const {
    std::set<std::size_t> readers;
    for (const std::size_t product : bare.steps) {
      for (const BufferId result : effects_[product].writes) {
        for (const std::size_t step : readersOf(result)) {
          if (step > product && step < product + kReach && nests_[step] != nullptr)
            readers.insert(step);
        }
      }
    }
    return readers;
  }

  std::span<const std::size_t> readersOf(BufferId buffer) const {
    const auto found = readers_.find(buffer);
    return found == readers_.end() ? std::span<const std::size_t>() : found->second;
  }

  double matrixElementsOf(const ThinWork& work) const {
    double elements = 0;
    for (const Nest& product : work.products) {
      const std::optional<ThinProduct> thin = findThinProduct(product, context_);
      elements += thin ? thin->matrixElements : HUGE_VAL;
    }
    return elements;
  }

  /// Blocks do all of the work at once, so only the rows may pass from one nest to another.
  bool isSafe(const ThinWork& work) const {
    std::vector<BufferId> loaded;
    std::vector<BufferId> written;
    std::vector<BufferId> updated;
    const auto add = [&](const Nest& nest, std::optional<loop::NodeId> given) {
      std::vector<loop::NodeId> used = loop::rootsOf(nest);
      const std::vector<bool> inEpilogue = loop::reachableFrom(nest.nodes, used, false);
      for (loop::NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
        if (nest.nodes[id].kind == loop::NodeKind::Load && (id != given || inEpilogue[id]))
          addOnce(loaded, nest.nodes[id].buffer);
      }
      const std::vector<BufferId> own = mapped(nest.stores, &loop::Store::buffer);
      const bool clashes = overlap(own, nest.update ? written : updated);
      extend(written, own);
      if (nest.update) extend(updated, own);
      return !clashes;
    };
    if (work.source) add(*work.source, {});
    for (const Nest& product : work.products) {
      const loop::NodeId rows = findThinProduct(product, context_).value().rows;
      if (!add(product, work.source ? std::optional(rows) : std::nullopt)) return false;
    }
    return !overlap(loaded, written) && loaded.size() + written.size() <= kMaxBuffersPerKernel;
  }

  bool findAnchor(ThinGroup& group) const {
    const auto canMove = [&](std::size_t member, std::size_t place) {
      for (std::size_t step = std::min(member, place); step < std::max(member, place); ++step) {
        if (!holds(group.steps, step) && mustKeepOrder(effects_[member], effects_[step]))
          return false;
      }
      return true;
    };
    const auto found = std::ranges::find_if(group.steps, [&](std::size_t place) {
      return std::ranges::all_of(group.steps,
                                 [&](std::size_t member) { return canMove(member, place); });
    });
    group.anchor = found - group.steps.begin();
    return found != group.steps.end();
  }

  std::vector<const Nest*> nests_;
  std::vector<Effects> effects_;
  const std::set<BufferId>& kept_;
  const Context& context_;
  Notes& notes_;
  std::map<BufferId, std::vector<std::size_t>> readers_;
  std::map<BufferId, int> writers_;
  std::vector<std::optional<std::vector<BufferId>>> inputs_;
};

}  // namespace

std::vector<ThinGroup> findThinGroups(std::vector<const Nest*> nests, std::vector<Effects> effects,
                                      const std::set<BufferId>& kept, const Context& context,
                                      Notes& notes) {
  return Finder(std::move(nests), std::move(effects), kept, context, notes).run();
}

}  // namespace gpucg::sched
