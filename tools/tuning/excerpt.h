#pragma once

#include <string>
#include <vector>

#include "ir/loop/loop.h"
#include "sched/schedule.h"

namespace gpucg::tools {

/// A kernel's fused nests as a module of their own. Its names and order follow from the nests
/// alone, so equal kernels have equal excerpts wherever they stand.
struct Excerpt {
  /// Each of its symbols is a scalar input.
  loop::Module module;
  /// The hints, and stand-ins for the numbers that have none.
  SizeValues sizes;
  /// For each buffer, its id in the whole program: the inputs, the results, then the `spared`.
  std::vector<BufferId> origins;
  /// What passes between its nests, and the kernel does not store.
  std::vector<BufferId> spared;
  /// The same sizes, under the whole program's names.
  SizeValues originalSizes;
  /// Whether the hints give all of its sizes and strides.
  bool isHinted = true;

  std::size_t inputCount() const;
  std::size_t resultCount() const { return origins.size() - inputCount() - spared.size(); }
  /// What it computes, and a hash of how. Hints do not count.
  std::string name() const;
  /// Its tensors at the hints, such as `f32[8, 64], f32[64] -> f32[8]`.
  std::string signature() const;
};

Excerpt excerptOf(const sched::Subject& subject);

}  // namespace gpucg::tools
