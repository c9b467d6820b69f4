#pragma once

#include "ir/graph/graph.h"
#include "ir/loop/loop.h"

namespace gpucg::lower {

struct Options {
  /// Whether operators must avoid updates whose result depends on the order of the threads.
  bool deterministic = false;
};

/// Gives every tensor that the results and updates need a buffer and a loop nest.
///
/// Shapes, types and arguments that do not fit are bad input. An operator of PyTorch's that has no
/// definition here is unsupported.
loop::Module lower(const graph::Graph& graph, const Options& options = {});

}  // namespace gpucg::lower
