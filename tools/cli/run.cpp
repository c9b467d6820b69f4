#include <utility>

#include <fmt/ranges.h>

#include "backends/sim/simulator.h"
#include "ir/eval/shapes.h"
#include "tools/cli/commands.h"
#include "tools/cli/summary.h"
#include "tools/files/file.h"
#include "tools/files/safetensors.h"
#include "tools/host_tensor.h"

namespace gpucg::cli {
namespace {

using Statistics = std::vector<backends::LaunchStatistics>;

tools::DeviceRequest requestOf(const Options& options) {
  using enum tools::DeviceRequest::Kind;
  const tools::DeviceRequest request = tools::parseDevice(options.device);
  if (!options.statistics) return request;
  if (request.kind == Cuda) badInput({}, "--statistics needs the simulator: use --device sim");
  return {Simulator};
}

void checkOutputPath(const std::string& path) {
  if (path.ends_with(".npy") || path.ends_with(".npz")) {
    badInput({}, "--output writes a safetensors file, so '{}' would be misnamed", path);
  }
  tools::requireWritable(path);
}

void writeResults(const std::string& path, const loop::Module& module, eval::Observed observed) {
  std::vector<tools::NamedTensor> results;
  results.reserve(module.outputs.size());
  for (const BufferId id : module.outputs) {
    results.push_back({module.buffers[id].name, std::move(observed.at(id))});
  }
  tools::writeSafetensors(path, results);
}

std::string resultsText(const Job& job, const Options& options) {
  std::vector<std::string> parts;
  for (const BufferId id : job.module().outputs) {
    const Buffer& result = job.module().buffers[id];
    parts.push_back(result.name + ": " +
                    tools::describe(result.type, eval::shapeOf(result.sizes, job.sizes)));
  }
  return fmt::format("{}{}", fmt::join(parts, ", "),
                     options.output ? ", written to " + *options.output : "");
}

std::string gridText(std::span<const std::int64_t> grid) {
  while (grid.size() > 1 && grid.back() == 1) grid = grid.first(grid.size() - 1);
  return fmt::format("{}", fmt::join(grid, "x"));
}

std::string launchesText(const Job& job) {
  if (job.plan.launches.empty()) return "No kernel was launched: there is nothing to compute.\n";
  std::vector<Row> rows = {{"kernel", "blocks", "threads", "shared", "computes", "tile"}};
  for (const runtime::LaunchInfo& launch : job.plan.launches) {
    const auto& [code, computes, tile] = job.kernelOf(launch);
    rows.push_back({code.name, gridText(launch.grid), std::to_string(code.threads),
                    code.sharedBytes() > 0 ? formatBytes(code.sharedBytes()) : "-", computes,
                    tile});
  }
  return formatTable(rows, "<>>><<");
}

std::string runText(const Job& job, const Options& options, const Statistics& statistics) {
  std::vector<Row> rows = summaryRows(job);
  rows.push_back({"results", resultsText(job, options)});
  std::string text = formatTable(rows, "<<") + "\n" + launchesText(job);
  for (const backends::LaunchStatistics& launch : statistics) text += "\n" + toString(launch);
  return text;
}

Json trafficJson(const backends::Traffic& traffic) {
  return {{"requests", traffic.requests},
          {"sectors", traffic.sectors},
          {"bytes", traffic.bytes},
          {"wavefronts", traffic.wavefronts},
          {"bank_conflicts", traffic.bankConflicts()}};
}

Json runJson(const Job& job, const Statistics& statistics) {
  Json json = summaryJson(job);
  for (std::size_t i = 0; i < statistics.size(); ++i) {
    Json& memories = json["launches"][i]["statistics"] = Json::array();
    for (const auto& [name, reads, writes] : statistics[i].memories) {
      memories.push_back(
          {{"memory", name}, {"reads", trafficJson(reads)}, {"writes", trafficJson(writes)}});
    }
  }
  return json;
}

}  // namespace

Outcome run(const Options& options, std::string_view text) {
  if (options.output) checkOutputPath(*options.output);
  Job job = prepareJob(options, text, requestOf(options));

  std::optional<eval::CheckOptions> check;
  if (!options.noCheck) check = {.seed = options.seed};
  eval::Observed observed = callJob(job, check);
  if (options.output) writeResults(*options.output, job.module(), std::move(observed));

  auto* simulator = dynamic_cast<backends::Simulator*>(job.device.get());
  const Statistics statistics = simulator != nullptr ? simulator->takeStatistics() : Statistics{};
  return {options.json ? toText(runJson(job, statistics)) : runText(job, options, statistics),
          job.mismatch()};
}

}  // namespace gpucg::cli
