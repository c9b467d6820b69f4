#include "tools/tuning/report.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/table.h"

namespace gpucg::tools {

std::string labelOf(const TunableKernel& kernel) {
  const std::size_t others = kernel.names.size() - 1;
  return kernel.names.front() + (others == 0 ? "" : fmt::format(" (and {} more)", others));
}

std::string_view nameOf(TunableKernel::Basis basis) {
  switch (basis) {
    case TunableKernel::Basis::GlobalCache:
      return "global";
    case TunableKernel::Basis::LocalCache:
      return "local";
    case TunableKernel::Basis::Trial:
      return "measured";
    case TunableKernel::Basis::CostModel:
      break;
  }
  return "none";
}

std::string microseconds(double seconds) { return fmt::format("{:.1f}", seconds * 1e6); }

std::string trialText(const TunableKernel& kernel) {
  const Trial& trial = *kernel.trial;
  if (!trial.obstacle.empty()) {
    return fmt::format("{} is not tuned: {}\n", labelOf(kernel), trial.obstacle);
  }
  const auto secondsOf = [&](std::size_t rank) {
    const std::optional<Standing>& standing = trial.candidates[rank].standing;
    return standing ? standing->timing.seconds : HUGE_VAL;
  };
  std::vector<std::size_t> ranks(trial.candidates.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, secondsOf);

  std::vector<Row> rows = {
      {"", "us", "of best", "spread", "sustained", "rank", "estimate", "candidate"}};
  for (const std::size_t rank : ranks) {
    const Candidate& candidate = trial.candidates[rank];
    Row& row = rows.emplace_back(Row{"", "-", "-", "-", "-"});
    if (const std::optional<Standing>& standing = candidate.standing) {
      row = {rank == kernel.choice ? "*" : "", microseconds(secondsOf(rank)),
             formatShare(secondsOf(ranks.front()) / secondsOf(rank)),
             formatShare(standing->timing.spread),
             standing->sustained ? formatShare(*standing->sustained) : "-"};
    }
    row.insert(row.end(), {std::to_string(rank + 1), microseconds(candidate.offer.seconds),
                           candidate.offer.summary +
                               (candidate.standing ? "" : " (" + candidate.fault + ")")});
  }
  return fmt::format(
      "{}: {}\n{} of {} candidates: compiled in {:.2f} s, checked in {:.2f} s, timed in {:.2f} "
      "s\n{}",
      labelOf(kernel), kernel.key.inputs, ranks.size(), kernel.offers.size(), trial.compileSeconds,
      trial.checkSeconds, trial.timeSeconds, formatTable(rows, "<>>>>>><"));
}

}  // namespace gpucg::tools
