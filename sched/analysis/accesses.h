#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/loop/dependence.h"
#include "sched/context.h"

namespace gpucg::sched {

/// A load or a store of a nest.
struct Access {
  BufferId buffer = 0;
  std::optional<loop::NodeId> load;
  Index offset;
  loop::AxisSet axes = 0;
  int elementBytes = 0;
  double elements = 0;  ///< How many distinct ones it typically touches.
  /// In elements, for each axis of the nest. An axis that picks by loaded values has a huge one.
  std::vector<double> strides;

  double bytes() const { return elements * elementBytes; }
};

/// The stores, then the loads.
std::vector<Access> accessesOf(const loop::Nest& nest, const Context& context);

/// The bytes that must move, if what a nest reads twice of one buffer comes from a cache.
double trafficOf(std::span<const Access> accesses, const Context& context);

/// The same as a formula, for reports.
Index leastTraffic(std::span<const loop::Nest> nests, const Context& context);

/// The least stride that an access has along any of the axes.
double leastStride(const Access& access, loop::AxisSet axes);

/// The axes of the set, from the longest strides to the shortest in the largest access along any.
std::vector<loop::Axis> inMemoryOrder(const loop::Dependence& dependence, loop::AxisSet set,
                                      std::span<const Access> accesses);

/// Roughly the instructions that one evaluation takes.
double instructionsFor(const loop::Node& node);

/// Whether it has no scan, sort or inner product.
bool isPlain(const loop::Nest& nest);

/// Whether it stores one tensor, with its axes as the subscripts.
bool storesInOrder(const loop::Nest& nest);

/// The buffers that the nest loads or updates, each once.
std::vector<BufferId> buffersReadBy(const loop::Nest& nest);
bool loads(const loop::Nest& nest, BufferId buffer);

}  // namespace gpucg::sched
