#pragma once

#include <vector>

#include "lower/interpreter.h"

/// Runs the statements of graphs.
namespace gpucg::lower {

/// Makes facts of the assumptions that use only what is bound already, wherever they stand.
void assumeEarly(TensorInterpreter& names, const graph::Graph& graph);

/// Runs any statement but an update.
void runStatement(TensorInterpreter& names, const graph::Statement& statement);

/// A tensor or a number.
Value resultOf(const TensorInterpreter& names, const graph::Output& output);

/// Inlines a graph, whose symbols take their values from the arguments. Gives its results.
Value::List callGraph(const Site& site, const Callee& callee, std::vector<Argument> arguments);

/// One result is itself, and several are a list.
Value packed(Value::List results);

}  // namespace gpucg::lower
