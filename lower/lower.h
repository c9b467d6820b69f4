#pragma once

#include "ir/graph/graph.h"
#include "ir/loop/loop.h"

namespace gpucg::lower {

/// Gives every tensor that the outputs need a buffer and a loop nest.
///
/// Shapes, types and arguments that do not fit are bad input. An operator of PyTorch's that has no
/// definition here is unsupported.
loop::Module lower(const graph::Graph& graph);

}  // namespace gpucg::lower
