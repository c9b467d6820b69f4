#include <fmt/format.h>

#include "tools/bench/benchmark.h"
#include "tools/cli/commands.h"
#include "tools/cli/summary.h"
#include "tools/compiler/dump.h"
#include "tools/files/file.h"

namespace gpucg::cli {
namespace {

/// A quarter of what `run` spends, since time on a GPU is dear.
constexpr std::int64_t kCheckBudget = eval::CheckOptions{}.budget / 4;

/// A launch or a whole call, with its time.
struct Rate {
  tools::Timing timing;
  double bytes = 0;
  double flops = 0;

  double bytesPerSecond() const { return bytes / timing.seconds; }
  double flopsPerSecond() const { return flops / timing.seconds; }
};

struct Rates {
  std::vector<Rate> launches;
  Rate call;
};

Rates ratesOf(const Job& job, const tools::Benchmark& benchmark) {
  Rates rates = {.call = {benchmark.call}};
  for (std::size_t i = 0; i < job.launches.size(); ++i) {
    const runtime::LaunchInfo& launch = job.launches[i];
    const Rate rate = {benchmark.launches.at(i), static_cast<double>(launch.bytes),
                       static_cast<double>(launch.flops)};
    rates.launches.push_back(rate);
    rates.call.bytes += rate.bytes;
    rates.call.flops += rate.flops;
  }
  return rates;
}

Row rateRow(const std::string& name, const Rate& rate, const tools::Ceilings& ceilings,
            const std::string& tile) {
  const bool multiplies = rate.flops > 0;
  return {
      name,
      fmt::format("{:.1f}", rate.timing.seconds * 1e6),
      tools::formatShare(rate.timing.spread),
      fmt::format("{:.0f}", rate.bytesPerSecond() / 1e9),
      tools::formatShare(rate.bytesPerSecond() / ceilings.copyBytesPerSecond()),
      multiplies ? fmt::format("{:.1f}", rate.flopsPerSecond() / 1e12) : "-",
      multiplies ? tools::formatShare(rate.flopsPerSecond() / ceilings.matrixFlopsPerSecond) : "-",
      tile};
}

std::string benchText(const Job& job, const Rates& rates, const tools::Ceilings& ceilings) {
  std::vector<Row> summary = summaryRows(job);
  summary.push_back({"ceilings", fmt::format("copy {:.0f} GB/s, 16-bit mma {:.0f} TFLOP/s",
                                             ceilings.copyBytesPerSecond() / 1e9,
                                             ceilings.matrixFlopsPerSecond / 1e12)});
  summary.push_back({"times", "medians, with a cold L2 cache and without the host's launch cost"});

  std::vector<Row> rows = {
      {"kernel", "us", "spread", "GB/s", "of copy", "TFLOP/s", "of mma", "tile"}};
  for (const LaunchGroup& group : groupLaunches(job)) {
    const std::string& tile = job.kernelOf(job.launches[group.front()]).tile;
    rows.push_back(rateRow(labelOf(job, group), rates.launches[group.front()], ceilings, tile));
  }
  if (rates.launches.size() > 1) rows.push_back(rateRow("whole call", rates.call, ceilings, ""));
  return tools::formatTable(summary, "<<") + "\n" + tools::formatTable(rows, "<>>>>>><");
}

Json rateJson(const Rate& rate, const tools::Ceilings& ceilings) {
  return {{"time_us", rate.timing.seconds * 1e6},
          {"spread", rate.timing.spread},
          {"gb_per_s", rate.bytesPerSecond() / 1e9},
          {"share_of_copy", rate.bytesPerSecond() / ceilings.copyBytesPerSecond()},
          {"tflop_per_s", rate.flopsPerSecond() / 1e12},
          {"share_of_mma", rate.flopsPerSecond() / ceilings.matrixFlopsPerSecond}};
}

Json benchJson(const Job& job, const Rates& rates, const tools::Ceilings& ceilings) {
  Json json = summaryJson(job);
  for (std::size_t i = 0; i < rates.launches.size(); ++i) {
    json["launches"][i].update(rateJson(rates.launches[i], ceilings));
  }
  json["call"] = rateJson(rates.call, ceilings);
  json["ceilings"] = {{"copy_gb_per_s", ceilings.copyBytesPerSecond() / 1e9},
                      {"driver_copy_gb_per_s", ceilings.driverCopyBytesPerSecond / 1e9},
                      {"kernel_copy_gb_per_s", ceilings.kernelCopyBytesPerSecond / 1e9},
                      {"mma_tflop_per_s", ceilings.matrixFlopsPerSecond / 1e12}};
  return json;
}

}  // namespace

Outcome bench(const Options& options, std::string_view text) {
  Job job = prepareJob(options, text, gpuRequestOf(options, "bench"));
  if (options.output) tools::makeFolder(*options.output);
  if (!options.noCheck) callJob(job, eval::CheckOptions{options.seed, kCheckBudget});

  const tools::Benchmark benchmark =
      tools::benchmark(job.compilation(), job.executable->executor(),
                       dynamic_cast<runtime::Gpu&>(*job.device), job.sizes, job.inputs);
  job.launches = benchmark.launched;
  if (options.output) {
    const tools::Measured measured = {job.device->properties().name, benchmark};
    tools::writeStages(*options.output, job.source->text(), job.compilation(), &measured);
  }
  const Rates rates = ratesOf(job, benchmark);
  return {options.json ? toText(benchJson(job, rates, benchmark.ceilings))
                       : benchText(job, rates, benchmark.ceilings),
          job.mismatch()};
}

}  // namespace gpucg::cli
