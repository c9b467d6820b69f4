#pragma once

#include "ir/graph/graph.h"

namespace gpucg::graph {

/// Checks that the tree is well formed, and that each name is defined once and before its uses. A
/// graph that is not is bad input. Operators, shapes and types are checked by lowering.
void verify(const Graph& graph);

}  // namespace gpucg::graph
