#include "tools/cli/job.h"

#include <chrono>
#include <utility>

#include <unistd.h>

#include "backends/sim/simulator.h"
#include "ir/eval/shapes.h"
#include "runtime/cuda/device.h"
#include "tools/cli/inputs.h"
#include "tools/cli/table.h"
#include "tools/host_tensor.h"

namespace gpucg::cli {
namespace {

/// Adds its own lifetime to a total.
class ScopeTimer {
 public:
  explicit ScopeTimer(double& milliseconds) : milliseconds_(&milliseconds) {}
  ScopeTimer(const ScopeTimer&) = delete;
  ScopeTimer& operator=(const ScopeTimer&) = delete;
  ScopeTimer(ScopeTimer&&) = delete;
  ScopeTimer& operator=(ScopeTimer&&) = delete;
  ~ScopeTimer() {
    *milliseconds_ += std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  double* milliseconds_;
  Clock::time_point start_ = Clock::now();
};

auto timed(double& milliseconds, const auto& work) {
  const ScopeTimer timer(milliseconds);
  return work();
}

std::unique_ptr<runtime::Device> open(const tools::Placement& placement, const Options& options) {
  if (placement.gpu) return std::make_unique<runtime::CudaDevice>(*placement.gpu);
  return std::make_unique<backends::Simulator>(
      *placement.target,
      backends::SimulatorOptions{.seed = options.seed, .statistics = options.statistics});
}

void requireRoom(double bytes, std::string_view owner, std::int64_t memoryBytes) {
  const auto available = static_cast<double>(memoryBytes);
  if (bytes <= available) return;
  throw Error(ErrorKind::Device, fmt::format("out of memory: the call needs {}, but {} has {}",
                                             formatBytes(bytes), owner, formatBytes(available)));
}

/// Finds out that the call cannot fit before its inputs are generated.
std::size_t checkedFootprint(const Job& job) {
  double bytes = 0;
  for (const Buffer& input : job.compilation->source.inputs()) {
    bytes +=
        static_cast<double>(tools::byteCount(input.type, eval::shapeOf(input.sizes, job.sizes)));
  }
  for (const runtime::PlannedBuffer& buffer : job.plan.buffers) {
    bytes += static_cast<double>(buffer.bytes);
  }
  requireRoom(bytes, job.placement.deviceName(), job.device->properties().memoryBytes);
  requireRoom(bytes, "the host", std::int64_t{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE));
  return static_cast<std::size_t>(bytes);
}

std::vector<std::string> namesOfMissing(const tools::Source& source, const Given& given) {
  std::vector<std::string> names;
  for (BufferId id = 0; id < std::ssize(source.inputs()); ++id) {
    if (!given.tensors.contains(id)) names.push_back(source.inputs()[id].name);
  }
  return names;
}

}  // namespace

tools::Placement placementOf(const Options& options, const tools::DeviceRequest& request) {
  std::vector<const Target*> targets;
  targets.reserve(options.archs.size());
  for (const std::string& arch : options.archs) targets.push_back(&targetNamed(arch));
  // Starting the driver takes a good part of a second.
  const bool needsGpus = targets.empty() || request.kind != tools::DeviceRequest::Kind::Simulator;
  return tools::place(request, targets, needsGpus ? tools::findGpus() : tools::Gpus{});
}

Job prepareJob(const Options& options, std::string_view text, const tools::DeviceRequest& request) {
  Job job;
  tools::Source source = timed(job.compileMilliseconds, [&] { return tools::readSource(text); });
  Given given = readGiven(source, options);
  job.sizes = completeSizes(source, given);
  job.randomInputs = namesOfMissing(source, given);

  job.placement = placementOf(options, request);
  job.compilation = timed(job.compileMilliseconds, [&] {
    return std::make_unique<const tools::Compilation>(
        tools::compile(std::move(source), *job.placement.target, job.sizes));
  });
  job.device = open(job.placement, options);
  timed(job.compileMilliseconds, [&] {
    job.executable = std::make_unique<tools::Executable>(*job.compilation, *job.device);
    job.plan = job.executable->plan(job.sizes);
    job.executable->generate(job.plan);
  });
  timed(job.loadMilliseconds, [&] { job.executable->load(job.plan); });

  job.footprint = checkedFootprint(job);
  job.inputs = completeInputs(job.compilation->source, std::move(given), job.sizes, options.seed);
  return job;
}

eval::Observed callJob(Job& job, const std::optional<eval::CheckOptions>& check) {
  const tools::Keep keep = check ? tools::Keep::OutputsAndTemporaries : tools::Keep::Outputs;
  eval::Observed observed = job.executable->call(job.inputs, keep);
  if (check) {
    const loop::Module& fused = job.compilation->scheduled.fused;
    job.check = eval::check(job.module(), fused, job.sizes, job.inputs, observed, *check);
  }
  return observed;
}

}  // namespace gpucg::cli
