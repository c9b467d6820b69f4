#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/index/arithmetic.h"
#include "ir/loop/builder.h"
#include "ir/ranges.h"
#include "sched/analysis/accesses.h"
#include "sched/fusion/axis_maps.h"
#include "sched/fusion/cost.h"
#include "sched/plan/flatten.h"
#include "sched/plan/plan.h"
#include "sched/plan/product_model.h"

namespace gpucg::sched {
namespace {

using loop::Nest;
using loop::NodeId;
using Vector = tile::Patches::Vector;

constexpr int kThreads = 128;
constexpr int kMostLanes = 8;  ///< Also the longest axis that a patch takes whole.

/// How large a patch may be.
struct Bounds {
  int lanes;
  int reach;  ///< Along an axis on which neighbours load the same elements.
  int elements;
  int nodes;
};
constexpr Bounds kWrittenOut = {kMostLanes, 4, 32, 1600};
/// For a loop over taps, the best first. A long patch shares more of its loads and conversions.
constexpr std::array kLooped = {Bounds{4, 16, 64, 6400}, Bounds{kMostLanes, 8, 64, 6400},
                                Bounds{4, 8, 32, 3200}, Bounds{kMostLanes, 4, 32, 3200},
                                Bounds{2, 16, 32, 3200}};
/// For each multiprocessor. With fewer, a smaller patch is better.
constexpr double kFewestThreads = 1024;

/// In divisions and extrema. Each element of a patch has offsets of its own, and simplifying them
/// takes seconds if they divide by extents with long formulas.
constexpr std::size_t kLongestVolume = 32;

/// If neighbouring threads are further apart than this, the work is a transposition.
constexpr double kWidestStepBytes = 96;
/// Patches must do with this share of the accesses that plain vectors take.
constexpr double kLeastGain = 0.7;

/// Chooses a patch: how many neighbours it has along each of the nest's axes.
class Shaper {
 public:
  Shaper(const Nest& nest, std::span<const Access> large, const Bounds& bounds, Guards& guards)
      : nest_(nest),
        large_(large),
        bounds_(bounds),
        guards_(guards),
        extents_(nest.axes.size(), 1),
        room_(std::min(bounds.elements, bounds.nodes / static_cast<int>(nest.nodes.size()))) {}

  /// `order` has the places of the axes, the fastest first. Nothing if threads would not coalesce.
  std::optional<std::vector<int>> run(std::span<const std::size_t> order) && {
    for (const Access& access : large_) fillVector(access);
    const auto next = std::ranges::find_if(
        order, [&](std::size_t axis) { return nest_.axes[axis].extent != extents_[axis]; });
    const auto scatters = [&](const Access& access) {
      return access.strides[*next] * extents_[*next] * access.elementBytes > kWidestStepBytes;
    };
    if (next != order.end() && std::ranges::any_of(large_, scatters)) return std::nullopt;
    for (const std::size_t axis : order) {
      if (extents_[axis] == 1 && overlapsAlong(axis)) reachAlong(axis);
    }
    return std::move(extents_);
  }

 private:
  bool grow(std::size_t axis, int extent) {
    const int others =
        std::reduce(extents_.begin(), extents_.end(), 1, std::multiplies{}) / extents_[axis];
    extent = std::lcm(extent, extents_[axis]);
    if (others * extent > room_ || !guards_.divisible(nest_.axes[axis].extent, extent))
      return false;
    extents_[axis] = extent;
    return true;
  }

  void growTowards(std::size_t axis, int extent) {
    while (extent > 1 && !grow(axis, extent)) extent /= 2;
  }

  /// Only a power of two is likely to divide an extent that can change.
  void reachAlong(std::size_t axis) {
    if (nest_.reduced.empty() || !nest_.axes[axis].extent.asConstant()) {
      growTowards(axis, bounds_.reach);
      return;
    }
    for (int extent = bounds_.reach; extent > 1 && !grow(axis, extent);) --extent;
  }

  /// Takes short axes whole, until the elements that lie side by side make whole vectors.
  void fillVector(const Access& access) {
    const int lanes = std::min(bounds_.lanes, tile::kWidestAccessBytes / access.elementBytes);
    for (int run = 1; run % lanes != 0;) {
      const auto axes = std::views::iota(std::size_t{0}, extents_.size());
      const auto axis = std::ranges::find_if(axes, [&](std::size_t place) {
        return access.strides[place] == run && nest_.axes[place].extent != 1;
      });
      if (axis == axes.end()) return;
      const int wanted = lanes / std::gcd(lanes, run);
      const auto whole = nest_.axes[*axis].extent.asConstant().value_or(wanted);
      if (whole % wanted == 0 || whole > kMostLanes || !grow(*axis, static_cast<int>(whole))) {
        growTowards(*axis, wanted);
        return;
      }
      run *= static_cast<int>(whole);
    }
  }

  /// Whether one load reads what another reads a step further on.
  bool overlapsAlong(std::size_t axis) const {
    const loop::Axis& along = nest_.axes[axis];
    return std::ranges::any_of(large_, [&](const Access& a) {
      const Index next = substitute(a.offset, {{along.name, along.variable() + 1}});
      return next != a.offset && std::ranges::any_of(large_, [&](const Access& b) {
               return b.buffer == a.buffer && b.offset == next;
             });
    });
  }

  const Nest& nest_;
  std::span<const Access> large_;
  Bounds bounds_;
  Guards& guards_;
  std::vector<int> extents_;
  int room_;
};

/// The nest over its patches.
Nest unrolled(const Nest& nest, std::span<const int> extents, const Facts& facts) {
  std::vector<loop::Axis> axes = nest.axes;
  std::vector<loop::Axis> patch = nest.axes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    axes[i].extent = floorDiv(axes[i].extent, extents[i]);
    patch[i].extent = extents[i];
  }
  loop::NestBuilder builder(axes, nest.reduced, facts);
  for (std::int64_t element = 0; element < loop::volumeOf(patch).offset(); ++element) {
    VariableMap at;
    unflatten(element, patch, at);
    for (std::size_t i = 0; i < axes.size(); ++i)
      at[axes[i].name] = at[axes[i].name] + axes[i].variable() * extents[i];
    const std::vector<NodeId> renamed = builder.splice(nest, at);
    for (const loop::Store& store : nest.stores) {
      builder.store(store.buffer,
                    mapped(store.subscripts, [&](const Index& i) { return substitute(i, at); }),
                    renamed[store.value]);
    }
  }
  return std::move(builder).finish();
}

/// Gathers single accesses into aligned vectors.
class Packer {
 public:
  explicit Packer(Guards& guards) : guards_(guards) {}

  void add(int number, BufferId buffer, const Index& offset) {
    const Index base = offset.withOffset(0);
    auto found = std::ranges::find_if(
        runs_, [&](const Run& run) { return run.buffer == buffer && run.base == base; });
    if (found == runs_.end()) found = runs_.insert(found, {.buffer = buffer, .base = base});
    found->places.emplace(offset.offset(), number);
  }

  /// A vector of a buffer that the kernel writes has no lane to spare.
  std::vector<Vector> pack(std::span<const BufferId> written) {
    std::vector<Vector> vectors;
    for (const Run& run : runs_) {
      const bool isExact = holds(written, run.buffer);
      const int width = widthOf(run);
      for (auto next = run.places.begin(); next != run.places.end();) {
        const std::int64_t first = floorQuotient(next->first, std::int64_t{width}) * width;
        cover(run, first, width, isExact, vectors);
        next = run.places.lower_bound(first + width);
      }
    }
    // A load comes after those that its guard or its offset needs.
    std::ranges::stable_sort(vectors, {}, [](const Vector& v) { return v.lanes.begin()->first; });
    return vectors;
  }

 private:
  /// The accesses whose offsets differ by constants.
  struct Run {
    BufferId buffer = 0;
    Index base;
    std::multimap<std::int64_t, int> places;
  };

  bool isMultiple(const Index& base, int width) {
    Guards trial = guards_;
    for (const auto& [factors, coefficient] : uniformCoefficients(base)) {
      const std::int64_t known = trial.facts().knownDivisor(Index(Term{.factors = factors}));
      if (!trial.divisible(coefficient, width / std::gcd(width, known))) return false;
    }
    guards_ = std::move(trial);
    return true;
  }

  /// A vector with one element in the buffer must lie in it whole.
  int widthOf(const Run& run) {
    const Buffer& buffer = guards_.context().buffers[run.buffer];
    if (run.places.begin()->first == run.places.rbegin()->first) return 1;
    for (int width = tile::kWidestAccessBytes / byteSize(buffer.type); width > 1; width /= 2) {
      const bool fits =
          guards_.facts().knownDivisor(run.base) % width == 0 || isMultiple(run.base, width);
      if (fits && guards_.divisible(buffer.span(), width) && guards_.aligned(buffer)) return width;
    }
    return 1;
  }

  /// The narrowest vectors that serve the places from `first` on.
  static void cover(const Run& run, std::int64_t first, int width, bool isExact,
                    std::vector<Vector>& vectors) {
    const auto from = [&](std::int64_t lane) { return run.places.lower_bound(first + lane); };
    if (from(0) == from(width)) return;
    const auto isUsed = [&](int lane) { return run.places.contains(first + lane); };
    const int half = width / 2;
    const bool splits = isExact ? !std::ranges::all_of(std::views::iota(0, width), isUsed)
                                : from(half) == from(0) || from(half) == from(width);
    if (width > 1 && splits) {
      cover(run, first, half, isExact, vectors);
      cover(run, first + half, half, isExact, vectors);
      return;
    }
    Vector& vector = vectors.emplace_back(run.buffer, run.base + first, width);
    for (auto place = from(0); place != from(width); ++place)
      vector.lanes[place->second] = static_cast<int>(place->first - first);
  }

  Guards& guards_;
  std::vector<Run> runs_;
};

Region regionOf(const Nest& nest, std::vector<loop::Axis> axes) {
  Region region{.nest = &nest, .dimensions = {{"patch", std::move(axes)}}};
  if (nest.reduced.empty()) return region;
  region.dimensions.push_back({"trip", nest.reduced});
  region.reducedDimension = 1;
  return region;
}

tile::Patches patchesOf(const Nest& nest, std::span<const std::size_t> order, Guards& guards) {
  std::vector<loop::Axis> axes =
      mapped(std::views::reverse(order), [&](std::size_t axis) { return nest.axes[axis]; });
  tile::Patches patches{.body = flattenWidest(regionOf(nest, std::move(axes)), 0, 1, guards),
                        .threads = kThreads};
  Packer loads(guards);
  for (NodeId id = 0; const loop::Node& node : patches.body.nodes) {
    if (node.kind == loop::NodeKind::Load) loads.add(id, node.buffer, node.indices[0]);
    ++id;
  }
  Packer stores(guards);
  for (int number = 0; const tile::Store& store : patches.body.stores)
    stores.add(number++, store.buffer, store.offset);
  const std::vector<BufferId> written = mapped(nest.stores, &loop::Store::buffer);
  patches.loads = loads.pack(written);
  patches.stores = stores.pack(written);
  return patches;
}

/// They can under facts that leave the nest no elements, such as a guard that makes a stride 0.
bool storesCoincide(const tile::Patches& patches) {
  return std::ranges::any_of(
      patches.stores, [](const Vector& store) { return std::ssize(store.lanes) > store.width; });
}

/// A store counts for more the further apart its threads are, since it then writes parts of
/// sectors.
double weightOfStores(const tile::Patches& patches, const Context& context) {
  double weight = 0;
  for (const Vector& store : patches.stores) {
    const double step = context.hints.stepOf(store.offset, patches.body.dimensions.front().name);
    weight += std::max(1.0, std::pow(step / store.width, 2));
  }
  return weight;
}

/// The accesses for each element, were it to take vectors along the result.
double accessesOfSweep(const Nest& nest, std::span<const Access> large,
                       std::vector<loop::Axis> order, Guards guards) {
  const tile::Body body =
      flattenWidest(regionOf(nest, std::move(order)), 0,
                    tile::kWidestAccessBytes / large.front().elementBytes, guards);
  const loop::Dependence dependence = body.dependence();
  double count = 0;
  for (const Access& access : large) {
    const auto store = std::ranges::find(body.stores, access.buffer, &tile::Store::buffer);
    const bool isShared =
        access.load && (dependence.of(*access.load) & loop::axisBit(body.dimensions.size())) == 0;
    const int width = access.load ? body.widths[*access.load] : store->width;
    count += 1.0 / (isShared ? body.lanes : width);
  }
  return count;
}

/// Whether it goes through memory in step with the result, as plain vectors can.
bool isPlain(const Nest& nest, const Access& access, const Access& result) {
  return access.offset == result.offset && (!access.load || !nest.nodes[*access.load].guard);
}

struct Candidate {
  Guards guards;
  tile::Patches patches;
  std::string shape;
};

class Planner {
 public:
  Planner(const Nest& nest, const Guards& guards)
      : nest_(nest), guards_(guards), large_(accessesOf(nest, context())), result_(large_.front()) {
    axes_ = inMemoryOrder(loop::Dependence(nest), loop::axisBit(nest.axes.size()) - 1,
                          std::span(&result_, 1));
    order_ = mapped(std::views::reverse(axes_), [&](const loop::Axis& axis) {
      return static_cast<std::size_t>(std::ranges::find(nest.axes, axis) - nest.axes.begin());
    });
    // What is broadcast stays in the cache, and what is gathered has no neighbours.
    std::erase_if(large_, [&](const Access& access) {
      return access.load && (access.elements * kMostLanes < result_.elements ||
                             contains(access.offset, AtomKind::Loaded));
    });
  }

  /// The best first.
  std::vector<Candidate> candidates(bool wantsAll) const {
    if (std::ranges::all_of(large_, [&](const Access& a) { return isPlain(nest_, a, result_); }))
      return {};
    if (loop::volumeOf(nest_.axes).operations() > kLongestVolume) return {};
    std::vector<Bounds> all = {kWrittenOut};
    if (!nest_.reduced.empty()) all.assign(kLooped.begin(), kLooped.end());
    std::ranges::stable_partition(all, [&](const Bounds& bounds) {
      const double threads = result_.elements / bounds.elements;
      return bounds.elements <= kWrittenOut.elements ||
             threads >= kFewestThreads * context().target->rates.multiprocessors;
    });
    std::vector<Candidate> found;
    for (const Bounds& bounds : all) {
      std::optional<Candidate> candidate = within(bounds);
      if (candidate && std::ranges::count(found, candidate->shape, &Candidate::shape) == 0)
        found.push_back(std::move(*candidate));
      if (!found.empty() && !wantsAll) break;
    }
    return found;
  }

 private:
  const Context& context() const { return guards_.context(); }

  std::optional<Candidate> within(const Bounds& bounds) const {
    Guards guards = guards_;
    const auto extents = Shaper(nest_, large_, bounds, guards).run(order_);
    if (!extents) return std::nullopt;
    const int elements = std::reduce(extents->begin(), extents->end(), 1, std::multiplies{});
    const double allowed = kLeastGain * elements * accessesOfSweep(nest_, large_, axes_, guards_);
    const double fewest = std::ceil(trafficOf(large_, context()) / result_.elements * elements /
                                    tile::kWidestAccessBytes);
    if (elements == 1 || fewest > allowed) return std::nullopt;

    tile::Patches patches = patchesOf(unrolled(nest_, *extents, guards.facts()), order_, guards);
    if (storesCoincide(patches)) return std::nullopt;
    const auto isLarge = [&](const Vector& vector) {
      return holds(mapped(large_, &Access::buffer), vector.buffer);
    };
    const double accesses = static_cast<double>(std::ranges::count_if(patches.loads, isLarge)) +
                            weightOfStores(patches, context());
    if (accesses > allowed) return std::nullopt;
    // A loop keeps its loads' masks, which neighbours often share.
    const double masks = static_cast<double>(patches.loads.size()) / 2;
    if (!nest_.reduced.empty() && !hasMasksFor(*context().target, masks)) return std::nullopt;

    std::vector<std::string> shape;
    for (const std::size_t axis : std::views::reverse(order_)) {
      if ((*extents)[axis] > 1) shape.push_back(std::to_string((*extents)[axis]));
    }
    return Candidate{std::move(guards), std::move(patches), joined(shape, "x")};
  }

  const Nest& nest_;
  const Guards& guards_;
  std::vector<Access> large_;
  Access result_;
  std::vector<loop::Axis> axes_;    ///< In the result's order.
  std::vector<std::size_t> order_;  ///< Their places, the fastest first.
};

}  // namespace

std::optional<Plan> planPatches(const Nest& nest, const Guards& guards, const Chooser& choose) {
  if (nest.update) return std::nullopt;
  std::vector<Candidate> candidates = Planner(nest, guards).candidates(choose != nullptr);
  if (candidates.empty()) return std::nullopt;
  using Block = std::pair<Candidate*, int>;
  std::vector<Block> blocks;
  for (Candidate& candidate : candidates) {
    for (const int threads : {kThreads, kThreads / 2, 2 * kThreads})
      blocks.emplace_back(&candidate, threads);
  }
  const auto summaryOf = [&](const Block& block) {
    const auto& [guards, patches, shape] = *block.first;
    const std::string trips =
        nest.reduced.empty() ? ""
                             : fmt::format(", in {} trips", toString(loop::volumeOf(nest.reduced)));
    return fmt::format("patches of {}, {} loads and {} stores each{}, {} threads", shape,
                       patches.loads.size(), patches.stores.size(), trips, block.second);
  };
  const double seconds = costOf(nest, guards.context()).seconds();
  const Block block = pickOfEquals(blocks, seconds, choose, summaryOf);
  Plan plan{.guards = block.first->guards, .seconds = seconds, .candidates = blocks.size()};
  std::string summary = summaryOf(block);
  block.first->patches.threads = block.second;
  plan.launches.push_back(
      {.kernel = {.work = std::move(block.first->patches)}, .summary = std::move(summary)});
  return plan;
}

}  // namespace gpucg::sched
