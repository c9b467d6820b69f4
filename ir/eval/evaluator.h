#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/eval/interpreter.h"
#include "ir/eval/plan.h"

namespace gpucg::eval {

/// What is known of a buffer before anything is computed.
struct Given {
  const HostTensor* tensor = nullptr;
  bool mayBeRecomputed = false;  ///< A reader sees either the tensor or what its nest gives.
};

/// Computes the elements that it is asked for, and only what they need.
class Evaluator {
 public:
  /// Callers get the best speed from about this many elements at a time.
  static constexpr std::int64_t kBatch = 1 << 17;

  /// `given` has an entry for each buffer. Only `targets` can be asked for.
  Evaluator(const loop::Module& module, const SizeValues& sizes, std::span<const Given> given,
            std::span<const BufferId> targets, Doubt doubt);

  /// Elements are numbered in row-major order.
  std::vector<Estimate> compute(BufferId target, std::span<const std::int64_t> elements);

  /// The steps run so far. It does not depend on the threads.
  std::int64_t work() const { return work_; }

 private:
  const loop::Module& module_;
  Doubt doubt_;
  std::unordered_map<BufferId, Source> sources_;
  std::int64_t work_ = 0;
};

}  // namespace gpucg::eval
