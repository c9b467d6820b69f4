#include "backends/sim/statistics.h"

#include <fmt/core.h>

#include "backends/sim/traffic.h"

namespace gpucg::backends {
namespace {

std::string lineOf(const std::string& memory, std::string_view verb, const Traffic& traffic) {
  if (traffic.requests == 0) return "";
  const std::string cost =
      traffic.wavefronts > 0
          ? fmt::format("{} wavefronts, {} bank conflicts", traffic.wavefronts,
                        traffic.bankConflicts())
          : fmt::format("{} sectors, {:.0f}% used", traffic.sectors, 100 * traffic.coalescing());
  return fmt::format("{} {}: {} requests, {}\n", verb, memory, traffic.requests, cost);
}

}  // namespace

double Traffic::coalescing() const {
  if (sectors == 0) return 1;
  return static_cast<double>(bytes) / static_cast<double>(sectors * sim::kSectorBytes);
}

Traffic& Traffic::operator+=(const Traffic& other) {
  requests += other.requests;
  wavefronts += other.wavefronts;
  idealWavefronts += other.idealWavefronts;
  sectors += other.sectors;
  bytes += other.bytes;
  return *this;
}

Traffic LaunchStatistics::total() const {
  Traffic sum;
  for (const MemoryTraffic& memory : memories) {
    sum += memory.reads;
    sum += memory.writes;
  }
  return sum;
}

std::string toString(const LaunchStatistics& statistics) {
  std::string text;
  for (const MemoryTraffic& memory : statistics.memories) {
    text += lineOf(memory.name, statistics.kernel + " reads", memory.reads);
    text += lineOf(memory.name, statistics.kernel + " writes", memory.writes);
  }
  return text;
}

}  // namespace gpucg::backends
