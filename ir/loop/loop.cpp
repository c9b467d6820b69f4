#include "ir/loop/loop.h"

#include <array>

#include "ir/ranges.h"

namespace gpucg::loop {

std::string_view nameOf(Reducer reducer) {
  constexpr std::array kNames = {"sum", "prod", "any", "all", "max", "min", "argmax", "argmin"};
  return kNames.at(static_cast<std::size_t>(reducer));
}

std::vector<NodeId> usesOf(const Node& node) {
  std::vector<NodeId> uses = node.operands;
  if (node.guard) uses.push_back(*node.guard);
  for (const Index& index : node.indices) {
    if (index.isUniform()) continue;
    forEachAtom(index, [&](const Atom& atom) {
      if (atom.kind() == AtomKind::Loaded) uses.push_back(atom.node());
    });
  }
  return uses;
}

Facts factsOf(const Module& module) {
  Facts facts;
  for (const Condition& assumption : module.assumptions) facts.assume(assumption);
  return facts;
}

Facts factsOf(const Nest& nest, Facts outer) {
  for (const Axis& axis : nest.axes) outer.addRange(axis.variable(), axis.extent);
  for (const Axis& axis : nest.reduced) outer.addRange(axis.variable(), axis.extent);
  return outer;
}

std::vector<Index> extentsOf(std::span<const Axis> axes) { return mapped(axes, &Axis::extent); }

Index volumeOf(std::span<const Axis> axes) { return product(extentsOf(axes)); }

}  // namespace gpucg::loop
