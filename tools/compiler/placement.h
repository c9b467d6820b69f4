#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/target.h"
#include "runtime/gpu.h"

/// The choice of a device and an arch.
namespace gpucg::tools {

/// Those of one vendor.
struct Gpus {
  std::vector<runtime::DeviceProperties> found;  ///< By ordinal.
  std::string whyNone;
};

Gpus findGpus(runtime::GpuApi api);

struct DeviceRequest {
  enum class Kind : std::uint8_t { Auto, Gpu, Simulator };

  Kind kind = Kind::Auto;
  std::optional<runtime::GpuApi> api;
  std::optional<int> ordinal;
};

/// `auto`, `cuda`, `cuda:N`, `hip`, `hip:N` or `sim`.
DeviceRequest parseDevice(std::string_view typed);

struct Placement {
  const Target* target = nullptr;
  std::optional<runtime::GpuId> gpu;  ///< None is the simulator.
  std::string whySimulator;           ///< If the request was `Auto`.

  /// As `parseDevice` reads it.
  std::string deviceName() const;
};

/// The arch that suits the GPU best, or null if it can run none.
const Target* ownTarget(const runtime::DeviceProperties& gpu);

/// Says that the GPU can run none of `targets`, or no arch at all if there are none, and what to
/// do.
std::string whyUnfit(runtime::GpuId id, const runtime::DeviceProperties& gpu,
                     std::span<const Target* const> targets);

/// The first GPU that the request allows, with the newest of `targets` that it can run, or with its
/// own if there are no `targets`. Failing that, `Auto` takes the simulator and `Gpu` is a device
/// error. The simulator gets the first of `targets`, else a GPU's own, else the oldest arch.
///
/// Starting a vendor's library takes a good part of a second, so it asks `find` only for what it
/// must know.
Placement place(const DeviceRequest& request, std::span<const Target* const> targets,
                const std::function<Gpus(runtime::GpuApi)>& find = findGpus);

}  // namespace gpucg::tools
