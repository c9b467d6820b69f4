#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/attention.h"
#include "sched/fusion/cost.h"
#include "sched/fusion/fusion.h"
#include "sched/fusion/join.h"
#include "sched/fusion/series.h"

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
  std::size_t loads = 0;  ///< Those at different places.
  Cost cost;
  std::size_t level = 0;  ///< Above that of every group that it reads.
  std::optional<GroupId> joinedInto;
};

Group groupOf(Nest nest, const Context& context) {
  const std::vector<Access> accesses = accessesOf(nest, context);
  Group group{.reads = buffersReadBy(nest), .cost = costOf(nest, accesses, context)};
  std::vector<std::pair<BufferId, Index>> loads;
  for (const Access& access : accesses) {
    group.bytesOf[access.buffer] += access.bytes();
    if (access.load) addOnce(loads, {access.buffer, access.offset});
  }
  for (const BufferId buffer : group.reads) group.bytesOf.try_emplace(buffer, 0);
  group.loads = loads.size();
  group.nest = std::move(nest);
  return group;
}

/// Two sums of one kernel must fit a thread's registers.
bool fitsAttention(const Nest& nest, const Context& context) {
  constexpr double kMostWidthBytes = 256;
  const std::optional<Attention> attention = findAttention(nest);
  if (!attention || attention->sums.size() == 1) return attention.has_value();
  const Index width = loop::volumeOf(loop::Dependence(nest).axesIn(attention->width));
  return context.hints(width) * byteSize(attention->type) <= kMostWidthBytes;
}

/// Any join saves one launch, so they differ by the bytes that they save.
struct Candidate {
  GroupId first;
  GroupId second;
  double bytesSaved;
};

class Merger {
 public:
  Merger(std::vector<Nest> nests, const Kept& kept, const Context& context, Notes& joins)
      : kept_(kept), context_(context), joins_(joins) {
    for (Nest& nest : nests) add(groupOf(std::move(nest), context), groups_.size() * nests.size());
  }

  std::vector<Nest> run(Notes& refusals) && {
    // Joining a producer to its consumer saves a store too, and a sibling must not stand in its
    // way.
    while (tryAll(producersAndConsumers()) || tryAll(siblings())) {
    }
    refusals.clear();
    for (const auto& [pair, reason] : refusals_) {
      if (groups_[pair.first].joinedInto || groups_[pair.second].joinedInto) continue;
      refusals.push_back(noteOn("not fused", pair.first, pair.second, reason));
    }
    return mapped(inOrder(), [&](GroupId id) { return std::move(groups_[id].nest); });
  }

 private:
  void add(Group group, std::size_t level) {
    const GroupId id = groups_.size();
    for (const BufferId buffer : group.reads) readers_[buffer].insert(id);
    for (const loop::Store& store : group.nest.stores) producers_[store.buffer] = id;
    group.level = level;
    groups_.push_back(std::move(group));
    // The first levels lie far apart, so that this seldom goes far.
    for (std::vector<GroupId> raised = {id}; !raised.empty();) {
      const Group& producer = groups_[raised.back()];
      raised.pop_back();
      for (const loop::Store& store : producer.nest.stores) {
        for (const GroupId reader : readers_[store.buffer]) {
          if (groups_[reader].level > producer.level) continue;
          ensure(reader != id, "a kernel needs its own result {}",
                 context_.buffers[store.buffer].name);
          groups_[reader].level = producer.level + 1;
          raised.push_back(reader);
        }
      }
    }
  }

  GroupId current(GroupId id) const {
    while (groups_[id].joinedInto) id = *groups_[id].joinedInto;
    return id;
  }

  Note noteOn(std::string_view verdict, GroupId first, GroupId second, std::string_view why) const {
    const BufferId a = groups_[first].nest.stores.back().buffer;
    const BufferId b = groups_[second].nest.stores.back().buffer;
    return {{a, b},
            fmt::format("{}: {} and {}: {}", verdict, context_.buffers[a].name,
                        context_.buffers[b].name, why)};
  }

  std::vector<GroupId> producersOf(GroupId id) const {
    std::vector<GroupId> producers;
    for (const BufferId buffer : groups_[id].reads) {
      const auto found = producers_.find(buffer);
      if (found != producers_.end()) producers.push_back(found->second);
    }
    return producers;
  }

  /// Whether `later` needs a result of `earlier` by way of a third group.
  bool needsThroughOthers(GroupId later, GroupId earlier) const {
    std::vector<GroupId> open = producersOf(later);
    std::erase(open, earlier);
    std::unordered_set<GroupId> seen;
    while (!open.empty()) {
      const GroupId id = open.back();
      open.pop_back();
      if (id == earlier) return true;
      if (groups_[id].level > groups_[earlier].level && seen.insert(id).second)
        extend(open, producersOf(id));
    }
    return false;
  }

  std::vector<Candidate> producersAndConsumers() const {
    std::vector<Candidate> candidates;
    for (const auto& [buffer, readers] : readers_) {
      const auto producer = producers_.find(buffer);
      if (producer == producers_.end()) continue;
      const bool isLastUse = readers.size() == 1 && !kept_.contains(buffer);
      const double stored = isLastUse ? groups_[producer->second].bytesOf.at(buffer) : 0;
      for (const GroupId reader : readers) {
        candidates.push_back(
            {producer->second, reader, groups_[reader].bytesOf.at(buffer) + stored});
      }
    }
    return candidates;
  }

  std::vector<Candidate> siblings() const {
    std::vector<Candidate> candidates;
    for (const auto& [buffer, set] : readers_) {
      // Nests that share only a number keep their patterns, and may then run side by side.
      if (product(context_.buffers[buffer].sizes) == 1) continue;
      const std::vector<GroupId> readers(set.begin(), set.end());
      for (std::size_t i = 0; i < readers.size(); ++i) {
        for (std::size_t j = i + 1; j < std::min(readers.size(), i + 1 + kSiblingsTried); ++j) {
          const Group& a = groups_[readers[i]];
          const Group& b = groups_[readers[j]];
          const double shared = std::min(a.bytesOf.at(buffer), b.bytesOf.at(buffer));
          if (shared >= kLeastSharedTraffic * std::min(a.cost.bytes, b.cost.bytes)) {
            candidates.push_back({readers[i], readers[j], shared});
          }
        }
      }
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
    if (!holds(producersOf(second), first) &&
        mayFormSeries(groups_[first].nest, groups_[second].nest, context_))
      return Refusal{"a series of products can have wider tiles than a pair"};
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
    if (!nest.inner.empty() && !fitsAttention(nest, context_))
      return Refusal{"the attention would lose its tiles"};
    Group group = groupOf(std::move(nest), context_);
    const Group& a = groups_[first];
    const Group& b = groups_[second];
    if (!holds(producersOf(second), first) && group.loads >= a.loads + b.loads)
      return Refusal{"they share no load"};
    const double apart = a.cost.seconds() + b.cost.seconds();
    const std::string figures =
        fmt::format("{} together, {} apart", toString(group.cost), microseconds(apart));
    if (group.cost.seconds() > apart) return Refusal{figures};

    joins_.push_back(noteOn("fused", first, second, figures));
    const std::size_t level = std::max(a.level, b.level);
    for (const GroupId id : {first, second}) {
      for (const BufferId buffer : groups_[id].reads) readers_[buffer].erase(id);
      groups_[id] = {.joinedInto = groups_.size()};
    }
    add(std::move(group), level);
    return std::nullopt;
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
  Notes& joins_;
  std::vector<Group> groups_;
  std::map<BufferId, GroupId> producers_;
  std::map<BufferId, std::set<GroupId>> readers_;
  std::map<std::pair<GroupId, GroupId>, std::string> refusals_;
};

}  // namespace

void mergeNests(std::vector<Nest>& nests, const Kept& kept, const Context& context, Notes& joins,
                Notes& refusals) {
  nests = Merger(std::move(nests), kept, context, joins).run(refusals);
}

}  // namespace gpucg::sched
