#pragma once

#include <string>
#include <vector>

#include "ir/loop/loop.h"
#include "ir/program/program.h"
#include "sched/context.h"

namespace gpucg::sched {

struct GeneratedLaunch {
  program::KernelEntry kernel;
  program::Launch launch;  ///< It has no kernel's number yet.
};

struct GeneratedVariant {
  std::vector<Condition> guards;
  std::vector<GeneratedLaunch> launches;
  /// What passes between the launches. Their ids follow those of the context's buffers.
  std::vector<Buffer> scratch;
  std::string explanation;
};

/// The kernels that run a nest, from the one that suits the hints to one that needs no guard.
/// A nest that can have no elements has none.
std::vector<GeneratedVariant> generateVariants(const loop::Nest& nest, const std::string& name,
                                               const Context& context, std::size_t rank);

}  // namespace gpucg::sched
