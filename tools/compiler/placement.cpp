#include "tools/compiler/placement.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <fmt/ranges.h>

#include "ir/error.h"
#include "ir/text.h"
#include "runtime/error.h"

namespace gpucg::tools {
namespace {

using runtime::GpuApi;
using Targets = std::span<const Target* const>;

const Target& oldestTarget() { return allTargets().front(); }

bool isOlder(const Target* a, const Target* b) {
  return std::pair(a->capability, !a->portable) < std::pair(b->capability, !b->portable);
}

const Target* bestTarget(const runtime::DeviceProperties& gpu, Targets targets) {
  if (targets.empty()) return ownTarget(gpu);
  const Target* best = nullptr;
  for (const Target* target : targets) {
    if (canRun(gpu, target->name) && (best == nullptr || isOlder(best, target))) best = target;
  }
  return best;
}

bool isWorthAsking(GpuApi api, const DeviceRequest& request, Targets targets) {
  if (request.api) return *request.api == api;
  const auto serves = [&](const Target* target) { return runtime::apiOf(target->name) == api; };
  if (targets.empty()) return true;
  return request.kind != DeviceRequest::Kind::Simulator && std::ranges::any_of(targets, serves);
}

std::string whyNoGpu(runtime::GpuId wanted, Targets targets, const Gpus& gpus) {
  if (gpus.found.empty()) return gpus.whyNone;
  const auto count = static_cast<int>(gpus.found.size());
  if (wanted.ordinal < count) return whyUnfit(wanted, gpus.found[wanted.ordinal], targets);
  return fmt::format("there is no {}; the last GPU is {}", nameOf(wanted),
                     nameOf(runtime::GpuId{wanted.api, count - 1}));
}

std::optional<int> ordinalIn(std::string_view text) {
  int ordinal = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), ordinal);
  if (error != std::errc() || end != text.data() + text.size() || ordinal < 0) return std::nullopt;
  return ordinal;
}

}  // namespace

Gpus findGpus(GpuApi api) {
  try {
    return {.found = runtime::listGpus(api)};
  } catch (const runtime::Error& error) {
    if (error.kind() != runtime::ErrorKind::Device) throw;
    return {.whyNone = error.what()};
  }
}

DeviceRequest parseDevice(std::string_view typed) {
  using enum DeviceRequest::Kind;
  const std::string plain = normalized(typed);
  const std::string_view text = plain;
  if (text == "auto") return {Auto};
  if (text == "sim") return {Simulator};
  const std::size_t colon = text.find(':');
  for (const GpuApi api : runtime::kGpuApis) {
    if (text.substr(0, colon) != nameOf(api)) continue;
    if (colon == std::string_view::npos) return {Gpu, api};
    if (const auto ordinal = ordinalIn(text.substr(colon + 1))) return {Gpu, api, ordinal};
  }
  badInput({}, "unknown device '{}'; the devices are auto, cuda, cuda:N, hip, hip:N and sim",
           typed);
}

std::string Placement::deviceName() const { return gpu ? nameOf(*gpu) : "sim"; }

const Target* ownTarget(const runtime::DeviceProperties& gpu) {
  std::vector<const Target*> exact;
  for (const Target& target : allTargets()) {
    const bool isOwn = !gpu.amdArch.empty() || target.capability == gpu.capability;
    if (isOwn && canRun(gpu, target.name)) exact.push_back(&target);
  }
  if (!exact.empty()) return *std::ranges::max_element(exact, isOlder);
  return canRun(gpu, oldestTarget().name) ? &oldestTarget() : nullptr;
}

std::string whyUnfit(runtime::GpuId id, const runtime::DeviceProperties& gpu, Targets targets) {
  const Target* own = ownTarget(gpu);
  std::vector<std::string_view> names;
  if (own != nullptr) {
    for (const Target* target : targets) names.push_back(target->name);
    return fmt::format("{} ({}) cannot run {}; compile for {}", nameOf(id), describe(gpu),
                       fmt::join(names, " or "), own->name);
  }
  for (const Target& target : allTargets()) {
    if (runtime::apiOf(target.name) == id.api) names.push_back(target.name);
  }
  return fmt::format("{} ({}) can run none of gpucg's archs for it, which are {}", nameOf(id),
                     describe(gpu), fmt::join(names, ", "));
}

Placement place(const DeviceRequest& request, Targets targets,
                const std::function<Gpus(GpuApi)>& find) {
  const bool wantsSimulator = request.kind == DeviceRequest::Kind::Simulator;
  std::vector<std::string> absent;
  std::vector<std::string> unfit;
  for (const GpuApi api : runtime::kGpuApis) {
    if (!isWorthAsking(api, request, targets)) continue;
    const Gpus gpus = find(api);
    for (int ordinal = 0; ordinal < std::ssize(gpus.found); ++ordinal) {
      const Target* target = bestTarget(gpus.found[ordinal], targets);
      if (target == nullptr || request.ordinal.value_or(ordinal) != ordinal) continue;
      return wantsSimulator ? Placement{target} : Placement{target, runtime::GpuId{api, ordinal}};
    }
    (gpus.found.empty() ? absent : unfit)
        .push_back(whyNoGpu({api, request.ordinal.value_or(0)}, targets, gpus));
  }
  std::string reason = fmt::format("{}", fmt::join(unfit.empty() ? absent : unfit, "; "));
  if (request.kind == DeviceRequest::Kind::Gpu) throw Error(ErrorKind::Device, reason);
  return {.target = targets.empty() ? &oldestTarget() : targets.front(),
          .whySimulator = wantsSimulator ? "" : std::move(reason)};
}

}  // namespace gpucg::tools
