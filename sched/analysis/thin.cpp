#include "sched/analysis/thin.h"

#include <algorithm>
#include <bit>

#include "ir/tile/matrix.h"
#include "sched/analysis/accesses.h"
#include "sched/analysis/contraction.h"

namespace gpucg::sched {
namespace {

using loop::AxisSet;
using loop::NodeId;
using loop::NodeKind;

constexpr double kMostRows = 16;
/// Beyond this, computing the rows in every block takes longer than a launch.
constexpr double kMostRowElements = 32768;
/// Less than this leaves most lanes of a block nothing to load.
constexpr double kLeastDepth = 128;
constexpr double kLeastColumns = 32;
constexpr std::size_t kMostSums = 2;

/// A reduction seems to vary along all axes, but only what it reduces can make it do so.
AxisSet axesBehind(const loop::Nest& nest, const loop::Dependence& dependence, NodeId root) {
  const std::vector<bool> needed = loop::reachableFrom(nest.nodes, {{root}}, true);
  AxisSet axes = 0;
  for (NodeId id = 0; id <= root; ++id) {
    if (!needed[id]) continue;
    for (const Index& index : nest.nodes[id].indices) axes |= dependence.of(index);
  }
  return axes;
}

}  // namespace

std::optional<ThinProduct> findThinProduct(const loop::Nest& nest, const Context& context) {
  const double depth = context.hints(loop::volumeOf(nest.reduced));
  if (depth < kLeastDepth || depth > kMostRowElements || !isPlain(nest)) return std::nullopt;
  const loop::Dependence dependence(nest);
  const AxisSet outer = loop::axisBit(nest.axes.size()) - 1;
  const auto extentOf = [&](AxisSet axes) {
    return context.hints(loop::volumeOf(dependence.axesIn(axes & outer)));
  };

  ThinProduct thin;
  const std::vector<bool> inEpilogue = loop::reachableFrom(nest.nodes, loop::rootsOf(nest), false);
  for (NodeId id = 0; id < std::ssize(nest.nodes); ++id) {
    if (!inEpilogue[id] || nest.nodes[id].kind != NodeKind::Reduce) continue;
    const std::optional<Contraction> sum = factorsOf(nest.nodes, id);
    if (!sum || !isHalf(sum->type) ||
        !tile::matrixStepsFor(*context.target, sum->type, false).back()->hasMatrixLoads)
      return std::nullopt;
    NodeId rows = sum->sides[0].front();
    NodeId matrix = sum->sides[1].front();
    const auto axesOf = [&](NodeId factor) { return axesBehind(nest, dependence, factor) & outer; };
    if (extentOf(axesOf(rows)) > extentOf(axesOf(matrix))) std::swap(rows, matrix);
    const bool isFirst = thin.sums.empty();
    if (nest.nodes[matrix].kind != NodeKind::Load || nest.nodes[matrix].guard ||
        (dependence.of(matrix) & dependence.reduced()) == 0 ||
        (axesOf(rows) & axesOf(matrix)) != 0 ||
        (!isFirst && (rows != thin.rows || axesOf(matrix) != thin.columnAxes)))
      return std::nullopt;
    thin.sums.push_back(id);
    thin.matrices.push_back(matrix);
    thin.rows = rows;
    thin.columnAxes = axesOf(matrix);
  }
  thin.rowAxes = outer & ~thin.columnAxes;
  thin.matrixElements = static_cast<double>(thin.sums.size()) * depth * extentOf(thin.columnAxes);

  const double rows = extentOf(thin.rowAxes);
  thin.rowElements = rows * depth;
  const auto storesTerms = [&](const loop::Store& store) {
    return (dependence.of(store) & dependence.reduced()) != 0;
  };
  if (thin.sums.empty() || thin.sums.size() > kMostSums || rows < 1 || rows > kMostRows ||
      std::bit_ceil(static_cast<unsigned>(rows)) * depth > kMostRowElements ||
      thin.matrixElements < kLeastColumns * depth || std::ranges::any_of(nest.stores, storesTerms))
    return std::nullopt;
  return thin;
}

}  // namespace gpucg::sched
