#include "sched/plan/product_parts.h"

#include <algorithm>
#include <cmath>

#include "sched/analysis/contraction.h"
#include "sched/plan/product_windows.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using tile::Along;
using tile::Epilogue;
using tile::Factor;

constexpr int kNarrowestCopyBytes = 4;
/// In the layout of the sums, a thread has pairs of neighbours.
constexpr int kLanesOfSums = 2;

Factor factorOfThreads(const Region& region, int vectorDimension, Guards& guards) {
  const std::optional<NodeId> copied = copiedLoad(region.nest->nodes, *region.root);
  const int elementBytes = byteSize(region.nest->nodes[*region.root].type);
  for (int lanes = tile::kWidestAccessBytes / elementBytes;; lanes /= 2) {
    Guards trial = guards;
    auto body = flatten(region, vectorDimension, lanes, trial);
    const bool isWhole = body && (copied ? body->widths[*copied] == lanes : hasVectors(*body));
    if (!isWhole && lanes > 1) continue;
    guards = std::move(trial);
    return {.body = std::move(*body),
            .value = *region.root,
            .copied = lanes * elementBytes >= kNarrowestCopyBytes ? copied : std::nullopt};
  }
}

std::optional<Factor> factorWithWindow(const Region& region, int vectorDimension, Guards& guards) {
  const loop::Node& node = region.nest->nodes[*region.root];
  if (node.kind != loop::NodeKind::Load || node.guard) return std::nullopt;
  Factor factor{.body = flatten(region, vectorDimension, 1, guards).value(), .value = *region.root};
  const int across = vectorDimension == Factor::kFree ? Factor::kDepth : Factor::kFree;
  factor.window = windowOf(factor.body, node.buffer, factor.body.nodes[factor.value].indices[0],
                           vectorDimension, across, guards);
  return factor.window ? std::optional(std::move(factor)) : std::nullopt;
}

}  // namespace

const Access* largestLoadOf(const loop::Nest& nest, std::span<const Access> accesses,
                            NodeId factor) {
  const std::vector<bool> needed = loop::reachableFrom(nest.nodes, {{factor}}, false);
  const Access* largest = nullptr;
  for (const Access& access : accesses) {
    const bool isOwn = access.load && needed[*access.load];
    if (isOwn && (largest == nullptr || access.bytes() > largest->bytes())) largest = &access;
  }
  return largest;
}

Along directionInMemory(const loop::Nest& nest, std::span<const Access> accesses, NodeId factor,
                        loop::AxisSet free, loop::AxisSet summed) {
  const Access* largest = largestLoadOf(nest, accesses, factor);
  const bool liesAlongFree =
      largest != nullptr && leastStride(*largest, free) < leastStride(*largest, summed);
  return liesAlongFree ? Along::Rows : Along::Columns;
}

std::optional<Factor> factorFor(const Region& region, Along direction, Along inShared,
                                const tile::MatrixStep& step, Guards& guards) {
  const int vectorDimension = direction == Along::Rows ? Factor::kFree : Factor::kDepth;
  if (step.readsShared)
    return direction == inShared ? factorWithWindow(region, vectorDimension, guards) : std::nullopt;
  Factor factor = factorOfThreads(region, vectorDimension, guards);
  if (direction != inShared) factor.copied.reset();
  return factor;
}

std::optional<Factor> gatheredFactor(const Region& region, Guards& guards) {
  Guards trial = guards;
  Factor factor = factorOfThreads(region, Factor::kDepth, trial);
  const int bytes = factor.body.lanes * byteSize(region.nest->nodes[factor.value].type);
  if (!factor.copied || bytes < tile::kWidestAccessBytes) return std::nullopt;
  guards = std::move(trial);
  return factor;
}

std::string engineOf(const Factor& factor, const Target& target) {
  if (factor.window) return "TMA";
  return factor.copied && target.hasAsyncCopies ? "cp.async" : "loads";
}

Epilogue stagedEpilogue(const Region& region, int mostLanes, Guards& guards) {
  const Buffer& result = guards.context().buffers[region.nest->stores.front().buffer];
  const int lanes = std::min(mostLanes, tile::kWidestAccessBytes / byteSize(result.type));
  return {.body = flattenWidest(region, Epilogue::kColumn, lanes, guards)};
}

std::optional<Epilogue> directEpilogue(const Region& region, Guards& guards) {
  const auto typeOf = [&](BufferId buffer) { return guards.context().buffers[buffer].type; };
  const Type type = typeOf(region.nest->stores.front().buffer);
  if (region.nest->update || (!isHalf(type) && byteSize(type) != 4)) return std::nullopt;

  Guards trial = guards;
  Epilogue epilogue;
  const tile::Body elements = flatten(region, Epilogue::kColumn, 1, trial).value();
  for (const tile::Store& store : elements.stores) {
    auto window =
        windowOf(elements, store.buffer, store.offset, Epilogue::kColumn, Epilogue::kRow, trial);
    if (!window || typeOf(store.buffer) != type) return std::nullopt;
    // The engine stores 16 bytes at a time, also where a row ends within them.
    if (!trial.divisible(window->axes.front().extent, tile::kWidestAccessBytes / byteSize(type)))
      return std::nullopt;
    epilogue.windows.push_back(std::move(*window));
  }
  auto body = flatten(region, Epilogue::kColumn, kLanesOfSums, trial);
  if (!body) return std::nullopt;
  epilogue.body = std::move(*body);
  guards = std::move(trial);
  return epilogue;
}

}  // namespace gpucg::sched
