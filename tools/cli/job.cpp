#include "tools/cli/job.h"

#include <algorithm>
#include <map>
#include <utility>

#include <unistd.h>

#include "backends/sim/simulator.h"
#include "ir/ranges.h"
#include "sched/analysis/contraction.h"
#include "sched/analysis/hints.h"
#include "tools/aot/file_call.h"
#include "tools/cli/inputs.h"
#include "tools/cli/messages.h"
#include "tools/cli/progress.h"
#include "tools/compiler/arguments.h"
#include "tools/table.h"
#include "tools/timed.h"

namespace gpucg::cli {
namespace {

using tools::timed;

void requireRoom(double bytes, std::string_view owner, std::int64_t memoryBytes) {
  const auto available = static_cast<double>(memoryBytes);
  if (bytes <= available) return;
  throw Error(ErrorKind::Device,
              fmt::format("out of memory: the call needs {}, but {} has {}",
                          tools::formatBytes(bytes), owner, tools::formatBytes(available)));
}

/// Finds out that the call cannot fit before its inputs are generated.
void requireRoom(const Job& job, const runtime::Plan& plan) {
  const tools::Source& source = job.source->signature();
  const tools::Arguments arguments(source, job.sizes);
  double bytes = 0;
  for (BufferId id = 0; id < std::ssize(source.inputs()); ++id) {
    bytes += static_cast<double>(arguments.bytesOf(id));
  }
  std::map<int, std::size_t> latest;  // A loop allocates a buffer once a round.
  for (const runtime::PlannedBuffer& buffer : plan.buffers) latest[buffer.buffer] = buffer.bytes;
  for (const auto& [buffer, size] : latest) bytes += static_cast<double>(size);
  requireRoom(bytes, job.placement.deviceName(), job.device->properties().memoryBytes);
  requireRoom(bytes, "the host", std::int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE));
}

/// Sums that are no matrix products may also have far more terms than bytes.
double termsOfOtherSums(const loop::Module& fused, const SizeValues& values) {
  const sched::Hints sizes(values, fused.buffers);
  double total = 0;
  for (const loop::Nest& nest : fused.nests) {
    if (nest.reduced.empty() || sched::multipliesMatrices(nest)) continue;
    double terms = 1;
    for (const loop::Axis& axis : loop::allAxesOf(nest))
      terms *= sizes.covers(axis.extent) ? sizes(axis.extent) : 1;
    total += terms;
  }
  return total;
}

/// Beyond this, the simulator would take hours.
void requireSimulable(const Job& job, const runtime::Plan& plan) {
  constexpr double kMostOperations = 1e12;
  double operations = 0;
  for (const runtime::LaunchInfo& launch : plan.launches) {
    operations += static_cast<double>(launch.flops) + static_cast<double>(launch.bytes);
  }
  if (job.build) operations += termsOfOtherSums(job.compilation().scheduled.fused, job.sizes);
  if (operations <= kMostOperations) return;
  badInput({},
           "the call has {:.2g} operations and bytes, but the simulator's limit is {:.0g}; give "
           "smaller sizes with --set, or use a GPU",
           operations, kMostOperations);
}

void load(Job& job, const runtime::Plan& plan) {
  timed(job.compileSeconds, [&] { job.executable->generate(plan); });
  timed(job.loadSeconds, [&] { job.executable->load(plan); });
}

runtime::Plan compileGraph(Job& job, const Options& options) {
  job.build = timed(job.compileSeconds, [&] {
    return std::make_unique<tools::Build>(job.source, job.placement, job.device->properties(),
                                          options.keepHints ? SizeValues() : job.sizes,
                                          tuningListener());
  });
  runtime::Plan plan = timed(job.compileSeconds, [&] {
    job.executable = std::make_unique<tools::Executable>(job.build->blueprint(), *job.device);
    return job.executable->plan(job.sizes);
  });
  load(job, plan);
  return plan;
}

/// Its plan is empty, as its kernels are loaded by the call.
runtime::Plan loadFile(Job& job, const Options& options) {
  if (options.compiler.checkPasses || options.compiler.maxAutotune) {
    badInput({}, "a compiled file runs as it is; 'gpucg dump --stage graph' gives its text");
  }
  const std::vector<std::string> archs = mapped(options.file->builds, &runtime::Build::arch);
  const auto build = std::ranges::find(archs, job.placement.target->name);
  if (build == archs.end()) {
    badInput({}, "{} was compiled for {}, not for {}", *options.graph, joined(archs, ", "),
             job.placement.target->name);
  }
  job.loaded = timed(job.placement.gpu ? job.loadSeconds : job.compileSeconds, [&] {
    return std::make_unique<tools::LoadedFile>(*options.file, build - archs.begin(), *job.device);
  });
  return {};
}

std::vector<std::string> namesOfMissing(const tools::Source& source, const Given& given) {
  std::vector<std::string> names;
  for (BufferId id = 0; id < std::ssize(source.inputs()); ++id) {
    if (!given.tensors.contains(id)) names.push_back(source.inputs()[id].name);
  }
  return names;
}

/// Only the statements tell whether a scalar that has no value needs one.
const tools::Source& sourceForSizes(tools::LazySource& source, const Given& given) {
  const loop::Module& module = source.signature().module;
  const auto hasValue = [&](const ScalarInput& scalar) {
    return given.sizes.contains(scalar.symbol) || module.hints.contains(scalar.symbol);
  };
  return std::ranges::all_of(module.scalars, hasValue) ? source.signature() : source.whole();
}

/// Only the statements tell which random integers are legal.
const tools::Source& sourceForInputs(tools::LazySource& source, const Given& given) {
  for (BufferId id = 0; const Buffer& input : source.signature().inputs()) {
    if (!given.tensors.contains(id++) && !isFloat(input.type)) return source.whole();
  }
  return source.signature();
}

}  // namespace

tools::Placement placementOf(const Options& options, const tools::DeviceRequest& request) {
  std::vector<const Target*> targets;
  targets.reserve(options.archs.size());
  for (const std::string& arch : options.archs) targets.push_back(&targetNamed(arch));
  return tools::place(request, targets);
}

tools::DeviceRequest gpuRequestOf(const Options& options, std::string_view command) {
  const tools::DeviceRequest request = tools::parseDevice(options.device);
  if (request.kind == tools::DeviceRequest::Kind::Simulator) {
    throw Error(ErrorKind::Device,
                fmt::format("{} needs a GPU: the simulator does not model time", command));
  }
  return {tools::DeviceRequest::Kind::Gpu, request.api, request.ordinal};
}

runtime::DeviceProperties propertiesOf(const tools::Placement& placement) {
  if (placement.gpu) return runtime::listGpus(placement.gpu->api).at(placement.gpu->ordinal);
  return backends::Simulator(*placement.target).properties();
}

std::unique_ptr<runtime::Device> open(const tools::Placement& placement, const Options& options) {
  if (placement.gpu) return runtime::openGpu(*placement.gpu);
  return std::make_unique<backends::Simulator>(
      *placement.target,
      backends::SimulatorOptions{.seed = options.seed, .statistics = options.statistics});
}

Job prepareJob(const Options& options, std::string_view text, const tools::DeviceRequest& request) {
  Job job;
  const auto source = std::make_shared<tools::LazySource>(std::string(text), options.compiler);
  Given given;
  try {
    given = readGiven(source->signature(), options);
    job.sizes = completeSizes(sourceForSizes(*source, given), given);
    job.placement = placementOf(options, request);
    job.device = open(job.placement, options);
  } catch (const std::exception&) {
    source->whole();  // A fault in the graph comes first.
    throw;
  }
  job.randomInputs = namesOfMissing(source->signature(), given);

  // The tuner shows its own.
  std::optional<Progress> progress;
  if (!options.compiler.maxAutotune) progress.emplace("compiling");
  job.source = source;
  const bool runsFile = options.file != nullptr && options.command == Command::Run;
  const runtime::Plan plan = runsFile ? loadFile(job, options) : compileGraph(job, options);
  requireRoom(job, plan);
  if (!job.placement.gpu) requireSimulable(job, plan);
  const tools::Source& known = sourceForInputs(*source, given);
  job.inputs = completeInputs(known, std::move(given), job.sizes, options.seed);
  return job;
}

eval::Observed callJob(Job& job, const std::optional<eval::CheckOptions>& check) {
  const tools::Keep keep = check ? tools::Keep::OutputsAndTemporaries : tools::Keep::Outputs;
  std::optional<Progress> progress(std::in_place, job.placement.gpu ? "running" : "simulating");
  auto [observed, fetched, launches] = job.executable->execute(
      job.sizes, job.inputs, keep, [&](int kernel) { load(job, {.launches = {{kernel}}}); });
  job.launches = std::move(launches);
  if (check) {
    progress.emplace("checking");
    const tools::Compilation& compilation = job.compilation();
    job.check = eval::check(compilation.source.module, compilation.scheduled.fused, job.sizes,
                            job.inputs, observed, *check, fetched);
  }
  return std::move(observed);
}

std::vector<tools::NamedTensor> callFile(Job& job, const std::optional<eval::CheckOptions>& check) {
  tools::FileCall call =
      tools::callFile(*job.loaded, job.source->signature(), job.sizes, job.inputs, check);
  job.launches = std::move(call.launches);
  job.check = std::move(call.check);
  return std::move(call.results);
}

}  // namespace gpucg::cli
