#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/sim/simulator.h"
#include "ir/thread/thread.h"
#include "runtime/device.h"

namespace gpucg::measure {

/// A device, and what turns a legalized kernel into the code that it loads.
struct Runner {
  runtime::Device* device;
  std::function<std::string(const thread::Kernel&)> compile;
};

Runner runnerOf(backends::Simulator& simulator);

struct Operation {
  Scalar op;
  Type type;
  Type result = isComparison(op) ? Type::Bool : type;
  bool relaxed = false;
};

/// A column for each operand.
using Column = std::vector<Number>;
using Columns = std::vector<Column>;

/// Applies the operation to each row, with masked accesses of up to 16 bytes. If there is a
/// `constant`, it follows the columns as the last operand.
Column applyToRows(const Runner& runner, const Operation& operation, const Columns& operands,
                   const std::optional<Number>& constant = {});

}  // namespace gpucg::measure
