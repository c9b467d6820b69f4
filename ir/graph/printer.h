#pragma once

#include <string>

#include "ir/graph/graph.h"

namespace gpucg::graph {

/// Text that parses to an equal graph.
std::string toString(const Graph& graph);
std::string toString(const Expr& expr);

}  // namespace gpucg::graph
