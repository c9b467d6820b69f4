#include "tools/bench/benchmark.h"

#include <algorithm>
#include <cstdint>

#include "tools/compiler/call_memory.h"

namespace gpucg::tools {
namespace {

constexpr std::size_t kMostReplicas = 32;
constexpr std::size_t kMostReplicaBytes = std::size_t{4} << 30;
constexpr double kSecondsForLaunches = 0.3;
constexpr double kSecondsForCall = 0.1;

/// A launch that can be repeated.
struct Recorded {
  runtime::LaunchRequest request;
  std::vector<std::uint64_t> arguments;

  void start(runtime::Device& device) const {
    runtime::LaunchRequest repeated = request;
    repeated.arguments = arguments;
    device.launch(repeated);
  }
};

/// The launches of one call, on buffers of its own.
using Replica = std::vector<Recorded>;

Replica record(runtime::Executor& executor, runtime::Device& device,
               std::span<const runtime::TensorView> inputs, CallMemory& memory) {
  Replica replica;
  const auto keep = [&](const runtime::LaunchInfo&, const runtime::LaunchRequest& request) {
    replica.push_back({request, {request.arguments.begin(), request.arguments.end()}});
    device.launch(request);
  };
  executor.run(inputs, memory, {.aroundLaunch = keep});
  return replica;
}

std::vector<Replica> replicate(runtime::Executor& executor, runtime::CudaDevice& device,
                               std::span<const HostTensor> inputs, std::size_t count,
                               CallMemory& memory) {
  const std::vector<runtime::TensorView> originals = memory.upload(inputs);
  std::vector<Replica> replicas = {record(executor, device, originals, memory)};
  while (replicas.size() < count) {
    std::vector<runtime::TensorView> copies = originals;
    for (std::size_t i = 0; i < copies.size(); ++i) {
      copies[i].address = memory.reserve(inputs[i].bytes.size());
      device.copy(copies[i].address, originals[i].address, inputs[i].bytes.size());
    }
    replicas.push_back(record(executor, device, copies, memory));
  }
  executor.synchronize();
  return replicas;
}

std::size_t replicasThatFit(const runtime::Device& device, std::size_t footprint) {
  const auto memoryBytes = static_cast<std::size_t>(device.properties().memoryBytes);
  const std::size_t room = std::min(memoryBytes / 4, kMostReplicaBytes);
  return std::clamp<std::size_t>(room / (footprint + 1), 1, kMostReplicas);
}

}  // namespace

Benchmark benchmark(runtime::Executor& executor, runtime::CudaDevice& device, const Target& target,
                    std::span<const HostTensor> inputs, std::size_t footprint) {
  Stopwatch stopwatch(device);
  Benchmark result = {.ceilings = measureCeilings(device, target, stopwatch)};

  CallMemory memory(device);
  const std::vector<Replica> replicas =
      replicate(executor, device, inputs, replicasThatFit(device, footprint), memory);
  const auto copies = static_cast<int>(replicas.size());
  const auto launches = static_cast<int>(replicas.front().size());

  for (int i = 0; i < launches; ++i) {
    const auto start = [&](int copy) { replicas[copy][i].start(device); };
    result.launches.push_back(
        stopwatch.measure({copies, 1, start}, kSecondsForLaunches / launches));
  }
  if (launches == 1) result.call = result.launches.front();
  if (launches > 1) {
    const auto start = [&](int copy) {
      for (const Recorded& launch : replicas[copy]) launch.start(device);
    };
    result.call = stopwatch.measure({copies, launches, start}, kSecondsForCall);
  }
  return result;
}

}  // namespace gpucg::tools
