#include "sched/fusion/grouping.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "ir/loop/editing.h"
#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/analysis/uses.h"
#include "sched/fusion/chain.h"
#include "sched/fusion/cost.h"
#include "sched/fusion/series.h"
#include "sched/fusion/thin_groups.h"
#include "sched/fusion/timeline.h"
#include "sched/plan/machine.h"

namespace gpucg::sched {
namespace {

using loop::Nest;

/// A crossing must spare this share of the lesser side's bytes.
constexpr double kLeastSharedBytes = 0.25;
/// How many earlier groups a nest is tried with.
constexpr std::size_t kGroupsTried = 8;
/// Nests of one pattern share a launch unless each takes longer than so many launches.
constexpr double kMostLaunchesOfAlike = 64;
/// The same for nests of different patterns, which get the registers of the most demanding.
constexpr double kMostLaunchesOfUnlike = 8;
constexpr std::size_t kMostPatternsPerKernel = 8;

/// A step of a block: some nests, or a control. One that has moved up leaves neither.
struct Step : Group {
  const loop::Control* control = nullptr;
};

std::vector<Step> stepsOf(const loop::Block& block) {
  std::vector<Step> steps;
  auto control = block.controls.begin();
  for (std::size_t place = 0; place <= block.nests.size(); ++place) {
    for (; control != block.controls.end() && control->place == place; ++control)
      steps.push_back({{}, &*control});
    if (place < block.nests.size()) steps.push_back({{.nests = {&block.nests[place]}}});
  }
  return steps;
}

Effects effectsOf(const Step& step) {
  if (step.control != nullptr) return {.reads = buffersReadBy(*step.control), .isControl = true};
  Effects effects;
  for (const Nest* nest : step.nests) {
    extend(effects.reads, buffersReadBy(*nest));
    extend(effects.writes, mapped(nest->stores, &loop::Store::buffer));
  }
  return effects;
}

BufferId tensorOf(const Step& step) { return step.nests.front()->stores.back().buffer; }

std::string nameOf(const Step& step, const Context& context) {
  return context.buffers[tensorOf(step)].name;
}

/// Brings together nests that reduce the same elements in the two directions.
class CrossingFinder {
 public:
  CrossingFinder(std::vector<Step>& steps, const Context& context, Notes& notes)
      : steps_(steps),
        context_(context),
        notes_(notes),
        timeline_(mapped(steps, effectsOf), context) {}

  void run() {
    for (std::size_t step = 0; step < steps_.size(); ++step) timeline_.put(step, placeFor(step));
  }

 private:
  /// What the nests at a place have come to.
  struct Gathered {
    const Nest* host = nullptr;
    double bytes = 0;
  };

  std::size_t placeFor(std::size_t step) {
    if (steps_[step].nests.empty()) return step;
    const Nest& nest = *steps_[step].nests.front();
    const Side side = sideOf(nest, context_);
    if (side == Side::Neither) return step;
    const std::vector<Access> accesses = accessesOf(nest, context_);
    const Gathered own{.host = side == Side::Host ? &nest : nullptr,
                       .bytes = trafficOf(accesses, context_)};

    std::set<BufferId> large;
    std::set<std::size_t, std::greater<>> places;
    for (const Access& access : accesses) {
      if (access.bytes() * kGroupsTried < own.bytes * kLeastSharedBytes) continue;
      large.insert(access.buffer);
      for (const std::size_t place :
           users_[access.buffer] | std::views::reverse | std::views::take(kGroupsTried)) {
        if ((gathered_[place].host == nullptr) != (own.host == nullptr)) places.insert(place);
      }
    }
    const auto found =
        std::ranges::find_if(places, [&](std::size_t place) { return tryAt(step, own, place); });
    const std::size_t place = found == places.end() ? step : *found;
    gathered_.try_emplace(place, own);
    for (const BufferId buffer : large) users_[buffer].push_back(place);
    return place;
  }

  bool tryAt(std::size_t step, const Gathered& own, std::size_t place) {
    const std::string names =
        fmt::format("{} and {}", nameOf(steps_[place], context_), nameOf(steps_[step], context_));
    const std::vector<BufferId> tensors = {tensorOf(steps_[place]), tensorOf(steps_[step])};
    const auto refuse = [&](std::string_view reason) {
      notes_.push_back({tensors, fmt::format("not in one read: {}: {}", names, reason)});
      return false;
    };
    if (place + 1 < timeline_.firstFreePlace(step))
      return refuse("another kernel must run between them");
    if (!timeline_.hasRoom(step, place)) return refuse("the peak of memory would grow");

    Gathered& earlier = gathered_.at(place);
    const Nest* host = own.host != nullptr ? own.host : earlier.host;
    std::vector<const Nest*> nests = steps_[place].nests;
    extend(nests, steps_[step].nests);
    auto crossed = cross(nests, *host, context_);
    if (const auto* refusal = std::get_if<Refusal>(&crossed)) return refuse(refusal->reason);
    auto& crossing = std::get<Crossing>(crossed);
    const std::vector<Access> accesses = accessesOf(crossing.rows, context_);
    if (crossing.rows.nodes.size() > kMaxNodesPerKernel || accesses.size() > kMaxBuffersPerKernel)
      return refuse("the kernel would be too large");
    const double bytes = trafficOf(accesses, context_);
    const double spared = earlier.bytes + own.bytes - bytes;
    if (spared < kLeastSharedBytes * std::min(earlier.bytes, own.bytes))
      return refuse(fmt::format("they share only {:.1f} MB", spared / 1e6));

    notes_.push_back(
        {tensors, fmt::format("in one read: {}, which share {:.1f} MB", names, spared / 1e6)});
    earlier = {.host = host, .bytes = bytes};
    steps_[place] = {{.nests = std::move(nests), .crossing = std::move(crossing)}};
    steps_[step] = {};
    return true;
  }

  std::vector<Step>& steps_;
  const Context& context_;
  Notes& notes_;
  Timeline timeline_;
  std::map<std::size_t, Gathered> gathered_;
  std::map<BufferId, std::vector<std::size_t>> users_;
};

void findThinProducts(std::vector<Step>& steps, const std::set<BufferId>& kept,
                      const Context& context, Notes& notes) {
  const auto nestOf = [](const Step& step) {
    return step.nests.size() == 1 ? step.nests.front() : nullptr;
  };
  for (ThinGroup& group :
       findThinGroups(mapped(steps, nestOf), mapped(steps, effectsOf), kept, context, notes)) {
    Step joined{{.anchor = group.anchor, .thin = std::move(group.work)}};
    Note note;
    std::vector<std::string> names;
    for (const std::size_t step : group.steps) {
      note.tensors.push_back(tensorOf(steps[step]));
      names.push_back(nameOf(steps[step], context));
      extend(joined.nests, std::exchange(steps[step].nests, {}));
    }
    note.text = "thin: " + gpucg::joined(names, ", ");
    notes.push_back(std::move(note));
    steps[group.steps[group.anchor]] = std::move(joined);
  }
}

void findChains(std::vector<Step>& steps, const Context& context) {
  for (std::size_t second = 1; second < steps.size(); ++second) {
    std::vector<const Nest*>& nests = steps[second - 1].nests;
    if (nests.size() != 1 || steps[second].nests.size() != 1 ||
        !isChain(*nests.front(), *steps[second].nests.front(), context)) {
      continue;
    }
    extend(nests, std::exchange(steps[second].nests, {}));
    steps[second - 1].isChain = true;
  }
}

/// Products side by side do without `wgmma`, so their launches must weigh more than their sums.
bool isSlight(const Nest& product, const Context& context) {
  const Rates& rates = context.target->rates;
  const int each = isHalf(findContraction(product)->type) ? rates.matrixMultipliesPerCycle
                                                          : rates.floatMultipliesPerCycle;
  const double terms = context.hints(loop::volumeOf(loop::allAxesOf(product)));
  return terms > 0 &&
         terms <= kLaunchSeconds * rates.cyclesPerSecond * rates.multiprocessors * each &&
         costOf(product, context).seconds() <= kMostLaunchesOfUnlike * kLaunchSeconds;
}

/// Brings together products of one tensor, but for many alike, which can run side by side.
void findSeries(std::vector<Step>& steps, const Context& context) {
  const auto factorsOf = [&](const Step& step) {
    return step.nests.size() == 1 ? seriesFactorsOf(*step.nests.front(), context)
                                  : std::vector<BufferId>();
  };
  std::map<BufferId, std::vector<const Nest*>> productsOf;
  for (const Step& step : steps) {
    for (const BufferId factor : factorsOf(step)) productsOf[factor].push_back(step.nests.front());
  }
  std::erase_if(productsOf, [&](const auto& entry) {
    const std::vector<const Nest*>& nests = entry.second;
    const auto isSociable = [&](const Nest* nest) {
      return nest->axes == nests.front()->axes && isSlight(*nest, context);
    };
    return nests.size() == 1 ||
           (nests.size() > kLongestSeries && std::ranges::all_of(nests, isSociable));
  });
  if (productsOf.empty()) return;

  Timeline timeline(mapped(steps, effectsOf), context);
  std::map<BufferId, std::size_t> placeOf;
  for (std::size_t step = 0; step < steps.size(); ++step) {
    const std::vector<BufferId> factors = factorsOf(steps[step]);
    const auto joins = [&](BufferId factor) {
      const auto found = placeOf.find(factor);
      if (found == placeOf.end()) return false;
      const std::vector<const Nest*>& nests = steps[found->second].nests;
      return nests.size() < kLongestSeries && found->second >= timeline.firstFreePlace(step) &&
             mayFormSeries(*nests.front(), *steps[step].nests.front(), context) &&
             timeline.hasRoom(step, found->second);
    };
    const auto shared = std::ranges::find_if(factors, joins);
    const std::size_t place = shared == factors.end() ? step : placeOf[*shared];
    timeline.put(step, place);
    if (place != step) {
      extend(steps[place].nests, std::exchange(steps[step].nests, {}));
      steps[place].isSeries = true;
    }
    for (const BufferId factor : factors) {
      if (place == step && productsOf.contains(factor)) placeOf[factor] = step;
    }
  }
}

/// Puts independent nests side by side.
class NeighbourFinder {
 public:
  NeighbourFinder(std::vector<Step>& steps, const Context& context, Notes& notes)
      : steps_(steps),
        context_(context),
        notes_(notes),
        timeline_(mapped(steps, effectsOf), context) {}

  void run() {
    for (std::size_t step = 0; step < steps_.size(); ++step) timeline_.put(step, placeFor(step));
    for (Step& step : steps_) {
      if (step.nests.size() == 1) step.families.clear();
      if (step.families.empty()) continue;
      uniteByRows(step.families);
      notes_.push_back(
          {{tensorOf(step)},
           fmt::format("side by side: {} and {} more, of {} pattern{}, saving {}",
                       nameOf(step, context_), step.nests.size() - 1, step.families.size(),
                       step.families.size() == 1 ? "" : "s",
                       microseconds(kLaunchSeconds * (std::ssize(step.nests) - 1.0)))});
    }
  }

 private:
  bool isSociable(const Nest& nest) const {
    if (findContraction(nest)) return isSlight(nest, context_);
    return loop::volumeOf(nest.axes) != 0 && !has(nest, loop::NodeKind::Sort) &&
           !has(nest, loop::NodeKind::Scan) && !multipliesMatrices(nest);
  }

  /// A result that is made early has left the cache by the time that it is read.
  bool paysToMove(std::size_t step) const {
    return timeline_.temporaryBytes(step) * (1 - 1 / kCacheSpeedup) <
           kLaunchSeconds * context_.target->rates.bytesPerSecond;
  }

  std::size_t placeFor(std::size_t step) {
    if (steps_[step].nests.size() != 1 || !isSociable(*steps_[step].nests.front())) return step;
    const Nest& nest = *steps_[step].nests.front();
    const double launches = costOf(nest, context_).seconds() / kLaunchSeconds;
    if (launches > kMostLaunchesOfAlike || !paysToMove(step)) return step;
    // Each pattern would have shared memory of its own in every block.
    const bool isSmall = launches <= kMostLaunchesOfUnlike && !findContraction(nest);
    Family family = familyOf(nest, context_);
    std::vector<std::size_t>& alike = placesOfPattern_[family.pattern.hash()];

    const std::size_t place = choose(step, family.pattern, alike, isSmall);
    Step& group = steps_[place];
    if (place != step) extend(group.nests, std::exchange(steps_[step].nests, {}));
    if (place == step && isSmall) small_.insert(place);
    if (!isSmall) small_.erase(place);
    const auto found = std::ranges::find(group.families, family.pattern, &Family::pattern);
    if (found == group.families.end()) {
      group.families.push_back(std::move(family));
      alike.insert(std::ranges::upper_bound(alike, place), place);
    } else {
      extend(found->members, family.members);
      for (const std::string& name : nest.operators) addOnce(found->pattern.nest.operators, name);
    }
    return place;
  }

  /// The last group with the pattern, so as to move least; else the first of small nests, so that
  /// what follows can move up too.
  std::size_t choose(std::size_t step, const Pattern& pattern, std::span<const std::size_t> alike,
                     bool isSmall) {
    const std::size_t first = timeline_.firstFreePlace(step);
    std::vector<std::size_t> places;
    for (const std::size_t place : alike | std::views::reverse | std::views::take(kGroupsTried)) {
      const std::vector<Family>& families = steps_[place].families;
      const bool hasPattern =
          std::ranges::find(families, pattern, &Family::pattern) != families.end();
      if (place >= first && hasPattern && (isSmall || families.size() == 1))
        places.push_back(place);
    }
    for (auto place = small_.lower_bound(first);
         isSmall && place != small_.end() && places.size() < kGroupsTried; ++place) {
      if (steps_[*place].families.size() < kMostPatternsPerKernel) places.push_back(*place);
    }
    const auto found = std::ranges::find_if(
        places, [&](std::size_t place) { return timeline_.hasRoom(step, place); });
    if (found != places.end()) return *found;
    if (!places.empty()) {
      notes_.push_back(
          {{tensorOf(steps_[places.front()]), tensorOf(steps_[step])},
           fmt::format("not side by side: {} and {}: the peak of memory would grow",
                       nameOf(steps_[places.front()], context_), nameOf(steps_[step], context_))});
    }
    return step;
  }

  std::vector<Step>& steps_;
  const Context& context_;
  Notes& notes_;
  Timeline timeline_;
  std::unordered_map<std::size_t, std::vector<std::size_t>> placesOfPattern_;  ///< By its hash.
  std::set<std::size_t> small_;  ///< The places where all nests are small.
};

}  // namespace

std::vector<Group> formGroups(const loop::Module& module, const Context& context, Notes& notes) {
  std::vector<Group> groups;
  std::set<BufferId> handed;
  for (const auto& [to, from] : loop::handoversIn(module)) handed.insert({to, from});
  forEachNestedBlock<const loop::Block>(module, [&](const loop::Block& block) {
    std::vector<Step> steps = stepsOf(block);
    CrossingFinder(steps, context, notes).run();
    findThinProducts(steps, handed, context, notes);
    findChains(steps, context);
    findSeries(steps, context);
    NeighbourFinder(steps, context, notes).run();
    for (Step& step : steps) {
      if (!step.nests.empty()) groups.push_back(std::move(static_cast<Group&>(step)));
    }
  });
  return groups;
}

}  // namespace gpucg::sched
