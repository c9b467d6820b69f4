#include <utility>

#include <fmt/ranges.h>

#include "backends/sim/simulator.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/progress.h"
#include "tools/cli/summary.h"
#include "tools/files/file.h"
#include "tools/files/safetensors.h"
#include "tools/host_tensor.h"

namespace gpucg::cli {
namespace {

using Results = std::span<const tools::NamedTensor>;
using Statistics = std::vector<backends::LaunchStatistics>;

tools::DeviceRequest requestOf(const Options& options) {
  using enum tools::DeviceRequest::Kind;
  const tools::DeviceRequest request = tools::parseDevice(options.device);
  if (!options.statistics) return request;
  if (request.kind == Gpu) badInput({}, "--statistics needs the simulator: use --device sim");
  return {Simulator};
}

void checkOutputPath(const Options& options) {
  const std::string& path = *options.output;
  if (path.ends_with(".npy") || path.ends_with(".npz")) {
    badInput({}, "--output writes a safetensors file, so '{}' would be misnamed", path);
  }
  requireSeparateOutput(path, options);
  tools::requireWritable(path);
}

/// The outputs, then the updated inputs.
std::vector<tools::NamedTensor> resultsOf(const Job& job, eval::Observed observed) {
  std::vector<tools::NamedTensor> results;
  for (const auto& [name, buffer, input] : job.build->outline().results) {
    HostTensor& tensor = observed.at(buffer);
    // Two inputs may be updated to one value.
    results.push_back({name, input == tools::ResultInfo::kNoInput ? std::move(tensor) : tensor});
  }
  return results;
}

std::size_t outputCount(const Job& job) { return job.program().outputs.size(); }

std::string resultsText(Results results, const Options& options) {
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : results) {
    parts.push_back(name + ": " + tools::describe(tensor.type, tensor.sizes));
  }
  return fmt::format("{}{}", fmt::join(parts, ", "),
                     options.output ? ", written to " + *options.output : "");
}

std::string gridText(std::span<const std::int64_t> grid) {
  while (grid.size() > 1 && grid.back() == 1) grid = grid.first(grid.size() - 1);
  return fmt::format("{}", fmt::join(grid, "x"));
}

std::string launchesText(const Job& job) {
  if (job.launches.empty()) return "No kernel was launched: there is nothing to compute.\n";
  std::vector<Row> rows = {{"kernel", "blocks", "threads", "shared", "computes", "tile"}};
  for (const LaunchGroup& group : groupLaunches(job)) {
    const runtime::LaunchInfo& launch = job.launches[group.front()];
    const runtime::KernelInfo& kernel = job.kernelOf(launch);
    rows.push_back({labelOf(job, group), gridText(launch.grid), std::to_string(kernel.threads),
                    kernel.sharedBytes > 0 ? tools::formatBytes(kernel.sharedBytes) : "-",
                    kernel.computes, kernel.tile});
  }
  return tools::formatTable(rows, "<>>><<");
}

using Passes = std::optional<tools::PassReport>;

tools::PassReport checkPasses(const Job& job, const tools::Options& options, std::string_view text,
                              const eval::CheckOptions& check) {
  const Progress progress("checking the passes");
  tools::PassHistory history;
  tools::readSource(text, options, history.recorder());
  tools::PassReport report =
      history.check(job.compilation(), job.sizes, job.inputs, check, options.checkTrials);
  if (report.fault) return report;
  report.checked.emplace_back("scheduling");
  if (job.placement.gpu) report.checked.emplace_back("code generation");
  if (job.mismatch()) {
    report.fault = tools::blameKernels(job.compilation(), job.sizes, job.inputs, check,
                                       *job.mismatch(), !job.placement.gpu);
  }
  return report;
}

std::string passesText(const tools::PassReport& report) {
  if (report.fault) return "failed after " + report.fault->pass;
  return fmt::format("{}: {}",
                     report.obstacle.empty() ? "passed" : "incomplete, since " + report.obstacle,
                     fmt::join(report.checked, ", "));
}

void addPasses(Json& json, const tools::PassReport& report) {
  Json& passes = json["passes"] = {{"checked", report.checked}};
  if (!report.obstacle.empty()) passes["obstacle"] = report.obstacle;
  if (!report.fault) return;
  passes.update({{"failed", report.fault->pass}, {"mismatch", report.fault->message}});
  json["check"] = "failed";
}

std::string runText(const Job& job, const Options& options, Results results,
                    const Statistics& statistics, const Passes& passes) {
  std::vector<Row> rows = summaryRows(job);
  if (passes) rows.push_back({"passes", passesText(*passes)});
  const std::size_t outputs = outputCount(job);
  if (outputs > 0) rows.push_back({"results", resultsText(results.first(outputs), options)});
  if (results.size() > outputs) {
    rows.push_back({"updated", resultsText(results.subspan(outputs), options)});
  }
  std::string text = tools::formatTable(rows, "<<") + "\n" + launchesText(job);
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

Json runJson(const Job& job, Results results, const Statistics& statistics, const Passes& passes) {
  Json json = summaryJson(job);
  if (passes) addPasses(json, *passes);
  json.update({{"results", Json::object()}, {"updated", Json::object()}});
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto& [name, tensor] = results[i];
    json[i < outputCount(job) ? "results" : "updated"][name] = {{"type", nameOf(tensor.type)},
                                                                {"shape", tensor.sizes}};
  }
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
  if (options.output) checkOutputPath(options);
  Job job = prepareJob(options, text, requestOf(options));

  std::optional<eval::CheckOptions> check;
  if (!options.noCheck)
    check = {.seed = options.seed, .tolerance = options.compiler.checkTolerance};
  const std::vector<tools::NamedTensor> results =
      job.loaded ? callFile(job, check) : resultsOf(job, callJob(job, check));
  if (options.output) tools::writeSafetensors(*options.output, results);

  auto* simulator = dynamic_cast<backends::Simulator*>(job.device.get());
  const Statistics statistics = simulator != nullptr ? simulator->takeStatistics() : Statistics{};
  Passes passes;
  if (options.compiler.checkPasses) passes = checkPasses(job, options.compiler, text, *check);
  return {options.json ? toText(runJson(job, results, statistics, passes))
                       : runText(job, options, results, statistics, passes),
          job.mismatch(), passes ? passes->fault : std::nullopt};
}

}  // namespace gpucg::cli
