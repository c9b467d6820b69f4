#include <utility>

#include "ir/ranges.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/job.h"
#include "tools/cli/json.h"
#include "tools/cli/messages.h"
#include "tools/compiler/dump.h"
#include "tools/compiler/sizes.h"
#include "tools/table.h"
#include "tools/timed.h"
#include "tools/tuning/report.h"

namespace gpucg::cli {
namespace {

using tools::Candidate;
using tools::TunableKernel;

Json candidateJson(const Candidate& candidate) {
  Json json = {{"candidate", candidate.offer.summary},
               {"estimate_us", candidate.offer.seconds * 1e6},
               {"compile_ms", candidate.compileSeconds * 1e3},
               {"load_ms", candidate.loadSeconds * 1e3}};
  if (!candidate.standing) {
    json["fault"] = candidate.fault;
    return json;
  }
  const auto& [timing, sustained, seconds] = *candidate.standing;
  json.update({{"time_us", timing.seconds * 1e6}, {"spread", timing.spread}});
  if (sustained) json["sustained"] = *sustained;
  return json;
}

Json kernelJson(const TunableKernel& kernel) {
  const tools::Trial& trial = *kernel.trial;
  Json json = {{"names", kernel.names},
               {"kernel", kernel.key.kernel},
               {"inputs", kernel.key.inputs},
               {"offered", kernel.offers.size()},
               {"choice", kernel.offers[kernel.choice].summary},
               {"compile_ms", trial.compileSeconds * 1e3},
               {"check_ms", trial.checkSeconds * 1e3},
               {"time_ms", trial.timeSeconds * 1e3},
               {"candidates", mapped(trial.candidates, candidateJson)}};
  if (!trial.obstacle.empty()) json["obstacle"] = trial.obstacle;
  return json;
}

std::optional<eval::Mismatch> firstMismatch(const tools::Tuned& tuned) {
  for (const TunableKernel& kernel : tuned.kernels) {
    for (const Candidate& candidate : kernel.trial->candidates) {
      if (candidate.mismatch) return candidate.mismatch;
    }
  }
  return std::nullopt;
}

}  // namespace

Outcome tune(const Options& options, std::string_view text) {
  tools::Source source = tools::readSource(text, options.compiler);
  const SizeValues sizes = completeSizes(source, readGiven(source, options));
  const tools::Placement placement = placementOf(options, gpuRequestOf(options, "tune"));
  const tools::TuningCache cache(tools::CacheFolders::fromEnvironment().local, warn);
  if (!options.noCheck) cache.requireWritable();

  const runtime::DeviceProperties device = propertiesOf(placement);
  tools::Tuner tuner(device, *placement.target, tuningListener());
  double seconds = 0;
  const tools::Tuned tuned = tools::timed(seconds, [&] {
    tools::Tuned compiled = tuner.compile(sourceOfCalls(std::move(source), options), sizes);
    tuner.tune(compiled, *placement.gpu,
               {.candidates = options.candidates,
                .repeats = true,
                .checks = !options.noCheck,
                .seed = options.seed});
    return compiled;
  });
  tools::dumpStages(options.compiler, text, tuned.compilation);

  const loop::Module& module = tuned.compilation.source.module;
  if (options.json) {
    const Json json = {{"graph", module.name},
                       {"device", placement.deviceName()},
                       {"device_name", device.name},
                       {"arch", placement.target->name},
                       {"cache", options.noCheck ? Json() : Json(cache.folder())},
                       {"tune_ms", seconds * 1e3},
                       {"kernels", mapped(tuned.kernels, kernelJson)}};
    return {toText(json), firstMismatch(tuned)};
  }
  std::string report = tools::formatTable(
      {{"graph", module.name + (sizes.empty() ? "" : " with " + tools::describe(module, sizes))},
       {"device", fmt::format("{} ({}), running {}", placement.deviceName(), device.name,
                              placement.target->name)},
       {"cache", options.noCheck ? "not written, since nothing was checked" : cache.folder()},
       {"tuning", fmt::format("{:.2f} s", seconds)}},
      "<<");
  for (const TunableKernel& kernel : tuned.kernels) report += "\n" + tools::trialText(kernel);
  if (tuned.kernels.empty()) report += "\nNo kernel has a choice of schedules.\n";
  return {report, firstMismatch(tuned)};
}

}  // namespace gpucg::cli
