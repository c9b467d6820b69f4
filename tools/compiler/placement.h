#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/target.h"
#include "runtime/device.h"

/// The choice of a device and an arch.
namespace gpucg::tools {

struct Gpus {
  std::vector<runtime::DeviceProperties> found;  ///< By ordinal.
  std::string whyNone;
};

Gpus findGpus();

struct DeviceRequest {
  enum class Kind : std::uint8_t { Auto, Cuda, Simulator };

  Kind kind = Kind::Auto;
  std::optional<int> ordinal;
};

/// `auto`, `cuda`, `cuda:N` or `sim`.
DeviceRequest parseDevice(std::string_view text);

struct Placement {
  const Target* target = nullptr;
  std::optional<int> gpu;    ///< Its ordinal. None is the simulator.
  std::string whySimulator;  ///< If the request was `Auto`.

  /// As `parseDevice` reads it.
  std::string deviceName() const;
};

bool canRun(const runtime::DeviceProperties& gpu, const Target& target);

/// The arch that suits the GPU best, or null if it can run none.
const Target* ownTarget(const runtime::DeviceProperties& gpu);

/// The first GPU that the request allows, with the newest of `targets` that it can run, or with its
/// own if there are no `targets`. Failing that, `Auto` takes the simulator and `Cuda` is a device
/// error. The simulator gets the first of `targets`, else a GPU's own, else the oldest arch.
Placement place(const DeviceRequest& request, std::span<const Target* const> targets,
                const Gpus& gpus);

}  // namespace gpucg::tools
