#include "ir/tile/tile.h"

namespace gpucg::tile {

std::vector<loop::NodeId> Body::rootsOf(int store) const {
  const Store& own = stores[store];
  return loop::usesOf({.operands = {own.value},
                       .indices = {own.offset},
                       .guard = own.update ? own.update->guard : std::nullopt});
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

Type Sorting::keyType() const {
  return byteSize(body.nodes[body.nodes[sort].operands[0]].type) == 8 ? Type::I64 : Type::I32;
}

int Kernel::threads() const {
  if (const auto* sorting = std::get_if<Sorting>(&work)) return sorting->threads;
  const auto* sweep = std::get_if<Sweep>(&work);
  return (sweep != nullptr ? sweep->layout : std::get<Product>(work).sums).threadCount();
}

}  // namespace gpucg::tile
