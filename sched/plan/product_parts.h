#pragma once

#include <optional>
#include <string>

#include "sched/plan/flatten.h"

/// The ways into and out of a matrix step. What they give has no layouts yet.
namespace gpucg::sched {

/// The largest of the loads that a factor needs, or null.
const Access* largestLoadOf(const loop::Nest& nest, std::span<const Access> accesses,
                            loop::NodeId factor);

/// In a tile whose rows run along `free` and whose columns along `summed`.
tile::Along directionInMemory(const loop::Nest& nest, std::span<const Access> accesses,
                              loop::NodeId factor, loop::AxisSet free, loop::AxisSet summed);

/// For a region with a factor's dimensions, which lies in memory along `direction`. A step that
/// reads shared memory needs a window, and gets nothing if there is none.
std::optional<tile::Factor> factorFor(const Region& region, tile::Along direction,
                                      tile::Along inShared, const tile::MatrixStep& step,
                                      Guards& guards);

/// A factor that the threads copy in whole vectors along its depth, if they can. It adds guards
/// only then.
std::optional<tile::Factor> gatheredFactor(const Region& region, Guards& guards);

/// What brings it to shared memory, for readers.
std::string engineOf(const tile::Factor& factor, const Target& target);

/// These two are for a region with an epilogue's dimensions, and name no sums yet.
tile::Epilogue stagedEpilogue(const Region& region, int mostLanes, Guards& guards);
/// Nothing unless all results have one type and allow windows.
std::optional<tile::Epilogue> directEpilogue(const Region& region, Guards& guards);

}  // namespace gpucg::sched
