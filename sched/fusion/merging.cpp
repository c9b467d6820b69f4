#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/fusion/fusion.h"
#include "sched/fusion/join.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using GroupId = std::size_t;

/// Siblings are joined for at least this share of the lesser one's traffic.
constexpr double kLeastSharedTraffic = 0.1;
/// How many of a buffer's next readers each reader is tried with.
constexpr std::size_t kSiblingsTried = 8;

/// Nests that will be one kernel.
struct Group {
  Nest nest;
  std::vector<BufferId> reads;
  std::map<BufferId, double> bytesOf;
  double traffic = 0;
  std::optional<GroupId> joinedInto;
};

struct Candidate {
  GroupId first;
  GroupId second;
  double bytesSaved;
};

class Merger {
 public:
  Merger(std::vector<Nest> nests, const Kept& kept, const Context& context)
      : kept_(kept), context_(context) {
    for (Nest& nest : nests) add(std::move(nest));
  }

  Fused run() && {
    // Joining a producer to its consumer saves a store too, and a sibling must not stand in its
    // way.
    while (tryAll(producersAndConsumers()) || tryAll(siblings()) || tryAll(strangers())) {
    }
    Fused fused;
    for (const auto& [pair, reason] : refusals_) {
      if (groups_[pair.first].joinedInto || groups_[pair.second].joinedInto) continue;
      fused.refusals.push_back(
          fmt::format("{} and {}: {}", nameOf(pair.first), nameOf(pair.second), reason));
    }
    for (const GroupId id : inOrder()) fused.nests.push_back(std::move(groups_[id].nest));
    return fused;
  }

 private:
  void add(Nest nest) {
    const GroupId id = groups_.size();
    const std::vector<Access> accesses = accessesOf(nest, context_);
    Group group{.reads = buffersReadBy(nest), .traffic = trafficOf(accesses, context_)};
    for (const Access& access : accesses) group.bytesOf[access.buffer] += access.bytes();
    for (const BufferId buffer : group.reads) {
      readers_[buffer].insert(id);
      group.bytesOf.try_emplace(buffer, 0);
    }
    for (const loop::Store& store : nest.stores) producers_[store.buffer] = id;
    group.nest = std::move(nest);
    groups_.push_back(std::move(group));
  }

  GroupId current(GroupId id) const {
    while (groups_[id].joinedInto) id = *groups_[id].joinedInto;
    return id;
  }

  std::string nameOf(GroupId id) const {
    return context_.buffers[groups_[id].nest.stores.back().buffer].name;
  }

  std::vector<GroupId> producersOf(GroupId id) const {
    std::vector<GroupId> producers;
    for (const BufferId buffer : groups_[id].reads) {
      const auto found = producers_.find(buffer);
      if (found != producers_.end()) addOnce(producers, found->second);
    }
    return producers;
  }

  /// Whether `later` needs a result of `earlier` by way of a third group.
  bool needsThroughOthers(GroupId later, GroupId earlier) const {
    std::vector<GroupId> open = producersOf(later);
    std::erase(open, earlier);
    std::vector<bool> seen(groups_.size());
    while (!open.empty()) {
      const GroupId id = open.back();
      open.pop_back();
      if (id == earlier) return true;
      if (!seen[id]) extend(open, producersOf(id));
      seen[id] = true;
    }
    return false;
  }

  std::vector<Candidate> producersAndConsumers() const {
    std::vector<Candidate> candidates;
    for (const auto& [buffer, readers] : readers_) {
      const auto producer = producers_.find(buffer);
      if (producer == producers_.end()) continue;
      for (const GroupId reader : readers) {
        candidates.push_back({producer->second, reader, groups_[reader].bytesOf.at(buffer)});
      }
    }
    return candidates;
  }

  std::vector<Candidate> siblings() const {
    std::vector<Candidate> candidates;
    for (const auto& [buffer, set] : readers_) {
      const std::vector<GroupId> readers(set.begin(), set.end());
      for (std::size_t i = 0; i < readers.size(); ++i) {
        for (std::size_t j = i + 1; j < std::min(readers.size(), i + 1 + kSiblingsTried); ++j) {
          const Group& a = groups_[readers[i]];
          const Group& b = groups_[readers[j]];
          const double shared = std::min(a.bytesOf.at(buffer), b.bytesOf.at(buffer));
          if (shared >= kLeastSharedTraffic * std::min(a.traffic, b.traffic)) {
            candidates.push_back({readers[i], readers[j], shared});
          }
        }
      }
    }
    return candidates;
  }

  /// Elementwise groups over as many elements, which can share a launch if nothing else.
  std::vector<Candidate> strangers() const {
    std::vector<Candidate> candidates;
    std::unordered_map<Index, GroupId, IndexHash> lastOfVolume;
    for (const GroupId id : inOrder()) {
      const Nest& nest = groups_[id].nest;
      if (!nest.reduced.empty() || nest.update) continue;
      const auto [last, isFirst] = lastOfVolume.try_emplace(loop::volumeOf(nest.axes), id);
      if (!isFirst) candidates.push_back({std::exchange(last->second, id), id, 0});
    }
    return candidates;
  }

  bool tryAll(std::vector<Candidate> candidates) {
    std::ranges::stable_sort(candidates, std::greater{}, &Candidate::bytesSaved);
    bool joinedAny = false;
    for (const Candidate& candidate : candidates) {
      GroupId first = current(candidate.first);
      GroupId second = current(candidate.second);
      if (holds(producersOf(first), second)) std::swap(first, second);
      if (first == second || refusals_.contains({first, second})) continue;
      if (const auto refusal = tryJoin(first, second)) {
        refusals_[{first, second}] = refusal->reason;
      } else {
        joinedAny = true;
      }
    }
    return joinedAny;
  }

  std::optional<Refusal> tryJoin(GroupId first, GroupId second) {
    if (needsThroughOthers(second, first) || needsThroughOthers(first, second)) {
      return Refusal{"another kernel must run between them"};
    }
    auto joined = join(groups_[first].nest, groups_[second].nest, context_);
    if (const auto* refusal = std::get_if<Refusal>(&joined)) return *refusal;
    Nest& nest = std::get<Nest>(joined);
    std::erase_if(nest.stores, [&](const loop::Store& store) {
      return !kept_.contains(store.buffer) &&
             std::ranges::all_of(readers_[store.buffer], [&](GroupId id) { return id == second; });
    });
    loop::removeDeadNodes(nest);
    if (nest.nodes.size() > kMaxNodesPerKernel ||
        buffersReadBy(nest).size() + nest.stores.size() > kMaxBuffersPerKernel) {
      return Refusal{"the kernel would be too large"};
    }
    if (!holds(producersOf(second), first) && !sharesLoads(nest, first, second) && !streams(nest)) {
      return Refusal{"they share no load, and cross memory in different orders"};
    }
    for (const GroupId id : {first, second}) {
      for (const BufferId buffer : groups_[id].reads) readers_[buffer].erase(id);
      groups_[id] = {.joinedInto = groups_.size()};
    }
    add(std::move(nest));
    return std::nullopt;
  }

  bool sharesLoads(const Nest& joined, GroupId first, GroupId second) const {
    const auto loadsOf = [&](const Nest& nest) {
      std::vector<std::pair<BufferId, Index>> loads;
      for (const Access& access : accessesOf(nest, context_)) {
        if (access.load) addOnce(loads, {access.buffer, access.offset});
      }
      return loads.size();
    };
    return loadsOf(joined) < loadsOf(groups_[first].nest) + loadsOf(groups_[second].nest);
  }

  /// Whether it is elementwise, and all its accesses move through memory in step.
  bool streams(const Nest& nest) const {
    const std::vector<Access> accesses = accessesOf(nest, context_);
    return nest.reduced.empty() && std::ranges::all_of(accesses, [&](const Access& access) {
             return access.axes == 0 || access.offset == accesses.front().offset;
           });
  }

  /// As near to the order of the text as their needs allow.
  std::vector<GroupId> inOrder() const {
    std::vector<GroupId> order;
    std::vector<bool> placed(groups_.size());
    for (GroupId original = 0; original < groups_.size(); ++original) {
      std::vector<GroupId> path = {current(original)};
      while (!path.empty()) {
        const std::vector<GroupId> needs = producersOf(path.back());
        const auto missing = std::ranges::find_if(needs, [&](GroupId id) { return !placed[id]; });
        if (missing != needs.end()) {
          path.push_back(*missing);
          continue;
        }
        if (!placed[path.back()]) order.push_back(path.back());
        placed[path.back()] = true;
        path.pop_back();
      }
    }
    return order;
  }

  const Kept& kept_;
  const Context& context_;
  std::vector<Group> groups_;
  std::map<BufferId, GroupId> producers_;
  std::map<BufferId, std::set<GroupId>> readers_;
  std::map<std::pair<GroupId, GroupId>, std::string> refusals_;
};

}  // namespace

Fused mergeNests(std::vector<Nest> nests, const Kept& kept, const Context& context) {
  return Merger(std::move(nests), kept, context).run();
}

}  // namespace gpucg::sched
