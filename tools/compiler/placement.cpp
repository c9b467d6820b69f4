#include "tools/compiler/placement.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/ranges.h>

#include "ir/error.h"
#include "runtime/cuda/device.h"
#include "runtime/error.h"

namespace gpucg::tools {
namespace {

using Targets = std::span<const Target* const>;

const Target& oldestTarget() { return allTargets().front(); }

bool isOlder(const Target* a, const Target* b) {
  return std::pair(a->capability, !a->portable) < std::pair(b->capability, !b->portable);
}

const Target* bestTarget(const runtime::DeviceProperties& gpu, Targets targets) {
  if (targets.empty()) return ownTarget(gpu);
  const Target* best = nullptr;
  for (const Target* target : targets) {
    if (canRun(gpu, *target) && (best == nullptr || isOlder(best, target))) best = target;
  }
  return best;
}

const Target& simulatedTarget(Targets targets, const Gpus& gpus) {
  if (!targets.empty()) return *targets.front();
  for (const runtime::DeviceProperties& gpu : gpus.found) {
    if (const Target* own = ownTarget(gpu)) return *own;
  }
  return oldestTarget();
}

std::string whyNoGpu(const DeviceRequest& request, Targets targets, const Gpus& gpus) {
  if (gpus.found.empty()) return gpus.whyNone;
  const int ordinal = request.ordinal.value_or(0);
  if (ordinal >= std::ssize(gpus.found)) {
    return fmt::format("there is no cuda:{}; the last GPU is cuda:{}", ordinal,
                       gpus.found.size() - 1);
  }
  std::vector<std::string_view> names;
  for (const Target* target : targets) names.push_back(target->name);
  if (names.empty()) names.push_back(oldestTarget().name);
  const runtime::DeviceProperties& gpu = gpus.found[ordinal];
  return fmt::format("cuda:{} ({}, compute capability {}.{}) cannot run {}", ordinal, gpu.name,
                     gpu.capability / 10, gpu.capability % 10, fmt::join(names, " or "));
}

}  // namespace

Gpus findGpus() {
  try {
    return {.found = runtime::cudaDevices()};
  } catch (const runtime::Error& error) {
    if (error.kind() != runtime::ErrorKind::Device) throw;
    return {.whyNone = error.what()};
  }
}

DeviceRequest parseDevice(std::string_view text) {
  using enum DeviceRequest::Kind;
  if (text == "auto") return {Auto};
  if (text == "sim") return {Simulator};
  if (text == "cuda") return {Cuda};
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int ordinal = 0;
    const char* last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + kPrefix.size(), last, ordinal);
    if (error == std::errc() && end == last && ordinal >= 0) return {Cuda, ordinal};
  }
  if (text == "hip" || text.starts_with("hip:")) unsupported({}, "there is no back end for HIP");
  badInput({}, "unknown device '{}'; the devices are auto, cuda, cuda:N and sim", text);
}

std::string Placement::deviceName() const { return gpu ? fmt::format("cuda:{}", *gpu) : "sim"; }

bool canRun(const runtime::DeviceProperties& gpu, const Target& target) {
  if (target.vendor != Vendor::Nvidia) return false;
  return target.portable ? target.capability <= gpu.capability
                         : target.capability == gpu.capability;
}

const Target* ownTarget(const runtime::DeviceProperties& gpu) {
  std::vector<const Target*> exact;
  for (const Target& target : allTargets()) {
    if (canRun(gpu, target) && target.capability == gpu.capability) exact.push_back(&target);
  }
  if (!exact.empty()) return *std::ranges::max_element(exact, isOlder);
  return canRun(gpu, oldestTarget()) ? &oldestTarget() : nullptr;
}

Placement place(const DeviceRequest& request, Targets targets, const Gpus& gpus) {
  if (request.kind == DeviceRequest::Kind::Simulator) return {&simulatedTarget(targets, gpus)};

  for (int ordinal = 0; ordinal < std::ssize(gpus.found); ++ordinal) {
    if (request.ordinal.value_or(ordinal) != ordinal) continue;
    if (const Target* target = bestTarget(gpus.found[ordinal], targets)) return {target, ordinal};
  }
  std::string reason = whyNoGpu(request, targets, gpus);
  if (request.kind == DeviceRequest::Kind::Cuda) throw Error(ErrorKind::Device, reason);
  return {.target = &simulatedTarget(targets, gpus), .whySimulator = std::move(reason)};
}

}  // namespace gpucg::tools
