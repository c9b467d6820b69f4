#include "sched/analysis/accesses.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/index/simplify.h"
#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using loop::axisBit;
using loop::AxisSet;
using loop::NodeKind;

constexpr double kScatteredStride = 1e15;

/// A buffer, and whether it is read. One that is updated in place moves both ways.
using Flow = std::pair<BufferId, bool>;

Flow flowOf(const Access& access) { return {access.buffer, access.load.has_value()}; }

AxisSet axesBehindLoads(const Index& offset, const loop::Dependence& dependence) {
  AxisSet axes = 0;
  forEachAtom(offset, [&](const Atom& atom) {
    if (atom.kind() == AtomKind::Loaded) axes |= dependence.of(atom.node());
  });
  return axes;
}

}  // namespace

std::vector<Access> accessesOf(const loop::Nest& nest, const Context& context) {
  const loop::Dependence dependence(nest);
  const Facts facts = loop::factsOf(nest, context.facts);
  std::vector<Access> accesses;
  const auto add = [&](BufferId id, std::span<const Index> subscripts,
                       std::optional<loop::NodeId> load) {
    const Buffer& buffer = context.buffers[id];
    Access access{.buffer = id,
                  .load = load,
                  .offset = simplify(buffer.offsetOf(subscripts), facts),
                  .elementBytes = byteSize(buffer.type)};
    access.axes = dependence.of(access.offset);
    access.elements = std::min(context.hints(product(buffer.sizes)),
                               context.hints(loop::volumeOf(dependence.axesIn(access.axes))));
    const AxisSet scattered = axesBehindLoads(access.offset, dependence);
    for (const loop::Axis& axis : dependence.axes()) {
      const bool scatters = (scattered & axisBit(access.strides.size())) != 0;
      access.strides.push_back(scatters ? kScatteredStride
                                        : std::abs(context.hints.stepOf(access.offset, axis.name)));
    }
    accesses.push_back(std::move(access));
  };
  for (const loop::Store& store : nest.stores) add(store.buffer, store.subscripts, std::nullopt);
  for (loop::NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    const loop::Node& node = nest.nodes[id];
    if (node.kind == NodeKind::Load) add(node.buffer, node.indices, id);
  }
  return accesses;
}

double trafficOf(std::span<const Access> accesses, const Context& context) {
  std::map<Flow, double> touched;
  for (const Access& access : accesses) touched[flowOf(access)] += access.elements;
  double bytes = 0;
  for (const auto& [flow, elements] : touched) {
    const Buffer& buffer = context.buffers[flow.first];
    bytes += std::min(elements, context.hints(product(buffer.sizes))) * byteSize(buffer.type);
  }
  return bytes;
}

double leastStride(const Access& access, loop::AxisSet axes) {
  double least = HUGE_VAL;
  for (std::size_t place = 0; place < access.strides.size(); ++place) {
    const bool moves =
        (axes & access.axes & loop::axisBit(place)) != 0 && access.strides[place] > 0;
    if (moves) least = std::min(least, access.strides[place]);
  }
  return least;
}

Index leastTraffic(std::span<const loop::Nest> nests, const Context& context) {
  std::map<Flow, Index> touched;
  for (const loop::Nest& nest : nests) {
    const loop::Dependence dependence(nest);
    for (const Access& access : accessesOf(nest, context)) {
      Index& elements = touched[flowOf(access)];
      elements = elements + loop::volumeOf(dependence.axesIn(access.axes));
    }
  }
  Index bytes;
  for (const auto& [flow, elements] : touched) {
    const Buffer& buffer = context.buffers[flow.first];
    bytes = bytes + min(elements, product(buffer.sizes)) * byteSize(buffer.type);
  }
  return simplify(bytes, context.facts);
}

std::vector<loop::Axis> inMemoryOrder(const loop::Dependence& dependence, AxisSet set,
                                      std::span<const Access> accesses) {
  std::vector<const Access*> largestFirst = mapped(accesses, [](const Access& a) { return &a; });
  std::ranges::stable_sort(largestFirst, std::greater{}, &Access::elements);
  // An axis that an access lacks counts as its outermost. Smaller accesses settle ties.
  const auto stridesAlong = [&](std::size_t place) {
    return mapped(largestFirst, [&](const Access* access) {
      return (access->axes & axisBit(place)) != 0 ? access->strides[place] : HUGE_VAL;
    });
  };
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < dependence.axes().size(); ++place) {
    if ((set & axisBit(place)) != 0) places.push_back(place);
  }
  std::ranges::stable_sort(places, std::greater{}, stridesAlong);
  return mapped(places, [&](std::size_t place) { return dependence.axes()[place]; });
}

double instructionsFor(const loop::Node& node) {
  constexpr double kPerDivision = 4;
  constexpr double kCheapestForms = 6;
  constexpr double kDoublePenalty = 3;
  if (node.kind == NodeKind::Constant) return 0;
  if (node.kind == NodeKind::Apply) {
    const double cost = infoOf(node.op).cost;
    if (node.relaxed) return std::min(cost, kCheapestForms);
    return node.type == Type::F64 ? cost * kDoublePenalty : cost;
  }
  double cost = 1;
  for (const Index& index : node.indices) {
    forEachAtom(index, [&](const Atom& atom) {
      if (!atom.isUniform()) cost += atom.isLeaf() ? 1 : kPerDivision;
    });
  }
  return cost;
}

bool isPlain(const loop::Nest& nest) {
  return nest.inner.empty() && !has(nest, NodeKind::Scan) && !has(nest, NodeKind::Sort);
}

bool storesInOrder(const loop::Nest& nest) {
  const auto isItsSubscript = [](const loop::Axis& axis, const Index& subscript) {
    return subscript == axis.variable() || (axis.extent == 1 && subscript == 0);
  };
  return nest.stores.size() == 1 &&
         std::ranges::equal(nest.axes, nest.stores[0].subscripts, isItsSubscript);
}

bool loads(const loop::Nest& nest, BufferId buffer) {
  return std::ranges::any_of(nest.nodes, [&](const loop::Node& node) {
    return node.kind == NodeKind::Load && node.buffer == buffer;
  });
}

std::vector<BufferId> buffersReadBy(const loop::Nest& nest) {
  std::vector<BufferId> buffers;
  for (const loop::Node& node : nest.nodes) {
    if (node.kind == NodeKind::Load) addOnce(buffers, node.buffer);
  }
  if (nest.update) addOnce(buffers, nest.update->base);
  return buffers;
}

}  // namespace gpucg::sched
