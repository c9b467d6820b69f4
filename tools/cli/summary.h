#pragma once

#include <string>
#include <vector>

#include "tools/cli/job.h"
#include "tools/cli/json.h"
#include "tools/cli/table.h"

/// What `run` and `bench` both say about a job.
namespace gpucg::cli {

/// A label and a text each: the graph, the device, the compile time and the check.
std::vector<Row> summaryRows(const Job& job);

Json summaryJson(const Job& job);

}  // namespace gpucg::cli
