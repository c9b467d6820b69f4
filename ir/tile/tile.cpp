#include "ir/tile/tile.h"

namespace gpucg::tile {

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

int Kernel::threads() const {
  const auto* sweep = std::get_if<Sweep>(&work);
  return (sweep != nullptr ? sweep->layout : std::get<Product>(work).sums).threadCount();
}

}  // namespace gpucg::tile
