#pragma once

#include <string>
#include <vector>

#include "ir/loop/loop.h"
#include "ir/program/program.h"
#include "sched/analysis/thin.h"
#include "sched/choice.h"
#include "sched/context.h"
#include "sched/fusion/crossing.h"

namespace gpucg::sched {

struct GeneratedLaunch {
  program::KernelEntry kernel;
  program::Launch launch;  ///< It has no kernel's number yet.
};

struct GeneratedVariant {
  std::string suffix;  ///< What its kernels' names have after that of their nest, such as `_huge`.
  std::vector<Condition> guards;
  std::vector<GeneratedLaunch> launches;
  /// What passes between the launches. Their ids follow those of the context's buffers, and their
  /// names say only what they are for until the variant is bound.
  std::vector<Buffer> scratch;
  std::string explanation;
};

struct Choosers {
  Chooser hinted;  ///< For the variant that the hinted sizes take. It is asked at most once.
  Chooser others;  ///< It may be asked from several threads at once.
};

/// The kernels that run a nest, from the one that suits the hints to one that needs no guard.
/// A nest that can have no elements has none.
std::vector<GeneratedVariant> generateVariants(const loop::Nest& nest, const std::string& name,
                                               const Context& context, const Choosers& choosers);

/// The same for work that has many sizes at once: the hints choose each kernel, but bound none.
std::vector<GeneratedVariant> generateVariantsForAnySize(const loop::Nest& nest,
                                                         const std::string& name,
                                                         const Context& context,
                                                         const Chooser& choose);

/// The same for a crossing. It may have none, or guards on its last: other calls must run its
/// nests.
std::vector<GeneratedVariant> generateVariants(const Crossing& crossing, const std::string& name,
                                               const Context& context, const Choosers& choosers);

/// The same for a chain of two products.
std::vector<GeneratedVariant> generateVariants(const loop::Nest& first, const loop::Nest& second,
                                               const std::string& name, const Context& context,
                                               const Choosers& choosers);

/// The same for a series of products.
std::vector<GeneratedVariant> generateVariants(std::span<const loop::Nest> series,
                                               const std::string& name, const Context& context,
                                               const Choosers& choosers);

/// The same for thin products.
std::vector<GeneratedVariant> generateVariants(const ThinWork& work, const std::string& name,
                                               const Context& context, const Choosers& choosers);

}  // namespace gpucg::sched
