#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/eval/check.h"
#include "runtime/device.h"
#include "tools/compiler/pipeline.h"
#include "tools/tuning/excerpt.h"
#include "tools/tuning/race.h"

namespace gpucg::tools {

struct Candidate {
  sched::Offer offer;
  std::optional<Standing> standing;
  std::string fault;  ///< Why it has no time.
  std::optional<eval::Mismatch> mismatch;

  double compileSeconds = 0;  ///< To its PTX.
  double loadSeconds = 0;     ///< In the driver.
};

/// What came of measuring one kernel's candidates.
struct Trial {
  std::vector<Candidate> candidates;  ///< In the cost model's order.
  std::string obstacle;               ///< Why there are none, if there are none.

  /// What each phase took, on the wall's clock.
  double compileSeconds = 0;
  double checkSeconds = 0;
  double timeSeconds = 0;
};

struct TrialOptions {
  Clock clock;
  std::uint64_t seed = 0;
  bool checks = true;
  /// Told what is about to be done, on the caller's thread.
  std::function<void(const std::string& phase)> onPhase = [](const std::string&) {};
};

/// Compiles an excerpt of `whole` for each of the offers, in parallel, and runs them on random
/// inputs. It times those whose results are right. It throws only if the device is lost.
Trial runTrial(const Excerpt& excerpt, std::span<const sched::Offer> offers,
               const Compilation& whole, runtime::Device& device, const TrialOptions& options);

}  // namespace gpucg::tools
