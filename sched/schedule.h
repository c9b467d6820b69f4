#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/loop/loop.h"
#include "ir/program/program.h"
#include "ir/target.h"
#include "sched/choice.h"
#include "sched/notes.h"

namespace gpucg::sched {

/// Fused nests that share their launches, or one that is alone.
struct Task {
  std::vector<BufferId> tensors;     ///< What the nests store.
  std::vector<std::string> kernels;  ///< Those of all its variants.
  std::string explanation;           ///< The guards and tiles of each variant.
};

struct Scheduled {
  /// One nest per kernel. A buffer that is still stored keeps its id, name and meaning.
  loop::Module fused;
  Notes notes;
  std::vector<Task> tasks;
  program::Program program;

  /// What was chosen for each kernel, and why each refused fusion was refused.
  std::string explanation() const;
};

/// Fused nests that take one schedule together. A module of just these gets the same offers.
struct Subject {
  std::string name;  ///< Its kernel's.
  const loop::Module* fused = nullptr;
  std::vector<const loop::Nest*> nests;
  std::vector<BufferId> spared;  ///< Their results that the kernel need not store.
};

struct Options {
  /// Each kernel takes this candidate in the cost model's order, or its last.
  std::size_t rank = 0;
  /// Overrides that for the variant that the hinted sizes take. Several threads may call it at
  /// once. The subject is valid until `schedule` returns.
  std::function<std::size_t(const Subject&, std::span<const Offer>)> advise;
  bool isFused = false;  ///< Whether the module's nests are what fusion has made already.
};

/// Fuses the module's nests, and makes kernels of them that suit its hints and serve all sizes.
Scheduled schedule(const loop::Module& module, const Target& target, const Options& options = {});

}  // namespace gpucg::sched
