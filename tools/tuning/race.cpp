#include "tools/tuning/race.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "ir/ranges.h"

namespace gpucg::tools {
namespace {

constexpr std::size_t kHeats = 3;
constexpr std::size_t kMostRounds = 21;
/// What is slower than the best by more than this after the heats cannot win.
constexpr double kFinalistMargin = 1.1;
constexpr double kSecondsForFinals = 0.25;
/// Events may be too coarse to see a kernel at all.
constexpr double kLeastSeconds = 1e-9;

/// Behind shorter calls the host would not keep up, and the cache would keep their inputs.
constexpr double kLeastSustainedSeconds = 1e-4;
constexpr double kStintSeconds = 0.02;
constexpr std::size_t kMostTurns = 3;
/// A challenger that loses its first turn by this much gets no other.
constexpr double kRout = 1.05;
/// No duel begins after the challengers have had this many turns.
constexpr std::size_t kTurnsForDuels = 6;
/// What has had no duel by then stays this far behind the best that has.
constexpr double kUnproven = 1.01;

/// Seconds, by workload.
using Round = std::map<std::size_t, double>;

double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

/// Each workload's samples, as they would be had all rounds run at the median speed. A round's
/// speed shows against the `typical` times.
std::vector<Timing> levelled(std::span<const Round> rounds, std::span<const Timing> typical) {
  const std::vector<double> levels = mapped(rounds, [&](const Round& round) {
    return medianOf(mapped(
        round, [&](const auto& sample) { return sample.second / typical[sample.first].seconds; }));
  });
  const double usual = medianOf(levels);
  std::vector<std::vector<double>> samples(typical.size());
  for (std::size_t i = 0; i < rounds.size(); ++i) {
    for (const auto& [id, seconds] : rounds[i]) samples[id].push_back(seconds * usual / levels[i]);
  }
  return mapped(samples, summarize);
}

std::vector<Timing> sprint(std::span<const Workload> workloads, const Clock& clock) {
  std::vector<std::size_t> running(workloads.size());
  std::iota(running.begin(), running.end(), 0);
  std::mt19937 random;
  double spent = 0;
  const auto runRound = [&] {
    std::ranges::shuffle(running, random);
    Round round;
    for (const std::size_t id : running) {
      round[id] = std::max(kLeastSeconds, clock(workloads[id]));
      spent += round[id] * workloads[id].copies;
    }
    return round;
  };

  const Round warmUp = runRound();
  std::vector<Round> rounds;
  while (rounds.size() < kHeats) rounds.push_back(runRound());
  const auto firstGuess = mapped(warmUp, [](const auto& sample) { return Timing{sample.second}; });
  const std::vector<Timing> heats = levelled(rounds, levelled(rounds, firstGuess));

  const double best = std::ranges::min(heats, {}, &Timing::seconds).seconds;
  std::erase_if(running, [&](auto id) { return heats[id].seconds > best * kFinalistMargin; });
  spent = 0;
  while (running.size() > 1 && rounds.size() < kMostRounds && spent < kSecondsForFinals) {
    rounds.push_back(runRound());
  }
  return levelled(rounds, heats);
}

/// An erratic workload can have a lucky median, and be far slower in use.
double cautious(const Timing& timing) { return timing.seconds * (1 + timing.spread); }

/// The challenger's time over the holder's in each turn, as they run by turns without pause.
std::vector<double> duel(const Workload& holder, const Workload& challenger, double secondsPerCall,
                         const Clock& clock) {
  const auto stint = [&](const Workload& workload) {
    Workload repeated = workload;
    repeated.copies = static_cast<int>(std::ceil(kStintSeconds / secondsPerCall));
    repeated.start = [&](int call) { workload.start(call % workload.copies); };
    return std::max(kLeastSeconds, clock(repeated));
  };
  // The card slows as it warms, so each of the challenger's turns lies between two of the holder's.
  stint(challenger);
  double before = stint(holder);
  std::vector<double> ratios;
  while (ratios.size() < kMostTurns) {
    const double own = stint(challenger);
    const double after = stint(holder);
    ratios.push_back(own / std::midpoint(before, after));
    if (ratios.front() > kRout) break;
    before = after;
  }
  return ratios;
}

}  // namespace

std::vector<Standing> race(std::span<const Workload> workloads, const Clock& clock) {
  if (workloads.empty()) return {};
  std::vector<Standing> standings = mapped(sprint(workloads, clock), [](const Timing& timing) {
    return Standing{.timing = timing, .seconds = cautious(timing)};
  });
  const double holder = standings.front().timing.seconds;
  if (workloads.front().reset || holder < kLeastSustainedSeconds) return standings;

  double proven = standings.front().seconds;
  for (std::size_t turns = 0; turns < kTurnsForDuels;) {
    const auto leader = std::ranges::min_element(standings, {}, &Standing::seconds);
    if (leader->seconds >= proven) return standings;
    const std::vector<double> ratios =
        duel(workloads.front(), workloads[leader - standings.begin()], holder, clock);
    turns += ratios.size();
    const double ratio = medianOf(ratios);
    leader->sustained = ratio;
    leader->seconds = std::max(leader->seconds, holder * ratio);
    proven = std::min(proven, leader->seconds);
  }
  for (Standing& standing : standings) {
    if (standing.seconds < proven) standing.seconds = proven * kUnproven;
  }
  return standings;
}

}  // namespace gpucg::tools
