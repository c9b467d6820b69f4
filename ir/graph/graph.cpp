#include "ir/graph/graph.h"

#include <algorithm>
#include <set>

namespace gpucg::graph {

std::vector<Name> sizeSymbolsOf(const Graph& graph) {
  std::vector<Name> symbols;
  std::set<std::string> seen;
  const auto collect = [&](const std::vector<Expr>& sizes) {
    for (const Expr& size : sizes) {
      if (size.kind == ExprKind::Name && seen.insert(size.text).second) {
        symbols.push_back({.text = size.text, .location = size.location});
      }
    }
  };
  for (const Input& input : graph.inputs) {
    collect(input.sizes);
    if (input.strides) collect(*input.strides);
  }
  return symbols;
}

const Graph* graphNamed(std::span<const Graph> graphs, std::string_view name) {
  const auto found =
      std::ranges::find_if(graphs, [&](const Graph& graph) { return graph.name.text == name; });
  return found == graphs.end() ? nullptr : &*found;
}

}  // namespace gpucg::graph
