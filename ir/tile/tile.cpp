#include "ir/tile/tile.h"

#include <algorithm>

#include "ir/ranges.h"

namespace gpucg::tile {

std::vector<loop::NodeId> Body::rootsOf(const Pass& pass) const {
  std::vector<loop::NodeId> roots;
  for (const int number : pass.stores) {
    const Store& store = stores[number];
    extend(roots, loop::usesOf({.operands = {store.value},
                                .indices = {store.offset},
                                .guard = store.update ? store.update->guard : std::nullopt}));
  }
  for (const loop::NodeId reduction : pass.reductions) extend(roots, nodes[reduction].operands);
  return roots;
}

std::vector<int> Body::countUses(std::span<const Pass> passes) const {
  std::vector<int> uses(nodes.size());
  for (const Pass& pass : passes) {
    const std::vector<bool> used = loop::reachableFrom(nodes, rootsOf(pass), false);
    for (std::size_t id = 0; id < used.size(); ++id) uses[id] += used[id] ? 1 : 0;
  }
  return uses;
}

std::vector<Type> Body::stateOf(loop::NodeId reduction) const {
  const loop::Node& node = nodes[reduction];
  std::vector<Type> parts =
      mapped(node.operands, [&](loop::NodeId operand) { return computeType(nodes[operand].type); });
  if (node.reducer == loop::Reducer::SumOfExp) parts.resize(2, parts.front());
  if (node.reducer == loop::Reducer::Deviations || node.reducer == loop::Reducer::Mean)
    parts.resize(3, parts.front());
  return parts;
}

loop::Dependence Body::dependence() const {
  std::vector<loop::Axis> all = dimensions;
  all.push_back(lane());
  loop::AxisSet reduced = reducedDimension ? loop::axisBit(*reducedDimension) : 0;
  if (reducedDimension == vectorDimension) reduced |= loop::axisBit(dimensions.size());
  return {nodes, std::move(all), reduced};
}

Point Sweep::step() const {
  const Point once = layout.extents();
  return {once.row * repeats.row, once.column * repeats.column};
}

int Thin::sharedSums() const {
  int each = 0;
  for (const Product& product : products) each = std::max(each, product.held.registerCount());
  return each * rows.threadCount();
}

Type Sorting::keyType() const {
  return byteSize(body.nodes[body.nodes[sort].operands[0]].type) == 8 ? Type::I64 : Type::I32;
}

int Kernel::threads() const {
  if (const auto* sorting = std::get_if<Sorting>(&work)) return sorting->threads;
  if (const auto* sweep = std::get_if<Sweep>(&work)) return sweep->layout.threadCount();
  if (const auto* product = std::get_if<Product>(&work)) return product->threads();
  if (const auto* chain = std::get_if<Chain>(&work)) return chain->products[0].threads();
  if (const auto* series = std::get_if<Series>(&work)) return series->products[0].threads();
  if (const auto* thin = std::get_if<Thin>(&work)) return thin->rows.threadCount();
  if (const auto* attention = std::get_if<Attention>(&work)) return attention->threads();
  if (const auto* scan = std::get_if<Scan>(&work)) return scan->threads.row * scan->threads.column;
  if (const auto* patches = std::get_if<Patches>(&work)) return patches->threads;
  return std::get<Transposition>(work).layout.threadCount();
}

}  // namespace gpucg::tile
