#pragma once

#include <string_view>

#include "ir/graph/graph.h"

namespace gpucg::graph {

/// Reads and verifies a `.ir` file. A mistake in it is bad input, with its location. Columns count
/// bytes, after any byte order mark.
Graph parse(std::string_view text);

/// Reads one expression, whose names may mean anything.
Expr parseExpression(std::string_view text);

}  // namespace gpucg::graph
