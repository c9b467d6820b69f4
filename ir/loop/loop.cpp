#include "ir/loop/loop.h"

#include <algorithm>
#include <array>

#include "ir/ranges.h"

namespace gpucg::loop {
namespace {

void addLoaded(std::span<const Index> indices, std::vector<NodeId>& nodes) {
  for (const Index& index : indices) {
    if (index.isUniform()) continue;
    forEachAtom(index, [&](const Atom& atom) {
      if (atom.kind() == AtomKind::Loaded) nodes.push_back(atom.node());
    });
  }
}

}  // namespace

std::string_view nameOf(Reducer reducer) {
  constexpr std::array kNames = {"sum",       "prod",       "any",        "all",
                                 "max",       "min",        "argmax",     "argmin",
                                 "logsumexp", "sum_of_exp", "deviations", "mean"};
  return kNames.at(static_cast<std::size_t>(reducer));
}

std::vector<NodeId> usesOf(const Node& node) {
  std::vector<NodeId> uses = node.operands;
  if (node.guard) uses.push_back(*node.guard);
  addLoaded(node.indices, uses);
  return uses;
}

std::vector<NodeId> rootsOf(const Nest& nest) {
  std::vector<NodeId> roots = mapped(nest.stores, &Store::value);
  for (const Store& store : nest.stores) addLoaded(store.subscripts, roots);
  if (nest.update && nest.update->guard) roots.push_back(*nest.update->guard);
  return roots;
}

bool has(const Nest& nest, NodeKind kind) {
  return std::ranges::find(nest.nodes, kind, &Node::kind) != nest.nodes.end();
}

Facts factsOf(const Module& module) {
  Facts facts;
  for (const Condition& assumption : module.assumptions) facts.assume(assumption);
  return facts;
}

Facts factsOf(const Nest& nest, Facts outer) {
  for (const auto* axes : {&nest.axes, &nest.reduced, &nest.inner}) {
    for (const Axis& axis : *axes) outer.addRange(axis.variable(), axis.extent);
  }
  return outer;
}

std::vector<Index> extentsOf(std::span<const Axis> axes) { return mapped(axes, &Axis::extent); }

Index volumeOf(std::span<const Axis> axes) { return product(extentsOf(axes)); }

}  // namespace gpucg::loop
