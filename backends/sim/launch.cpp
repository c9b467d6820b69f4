#include "backends/sim/launch.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include <fmt/core.h>
#include <tbb/enumerable_thread_specific.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include "backends/sim/access.h"
#include "backends/sim/block.h"
#include "ir/thread/printer.h"
#include "runtime/error.h"

namespace gpucg::backends::sim {
namespace {

using thread::Kernel;
using thread::Space;

/// The blocks that run between two rounds of commits. It is fixed, because a report may depend on
/// which writes a block could see.
constexpr std::uint32_t kWaveBlocks = 128;

Binding bindingAt(Heap& heap, runtime::Address address) {
  Allocation* allocation = heap.find(address);
  if (allocation == nullptr) return {};
  const std::size_t start = address - allocation->address;
  return {.start = start, .size = allocation->size - start, .allocation = allocation};
}

void bindArguments(Launch& launch, std::span<const std::uint64_t> arguments, Heap& heap) {
  const Kernel& kernel = *launch.code->kernel;
  for (const thread::Memory& memory : kernel.memories) {
    if (memory.space == Space::Shared) {
      launch.bindings.push_back(
          {.start = static_cast<std::size_t>(memory.byteOffset),
           .size = static_cast<std::size_t>(memory.elements) * byteSize(memory.type)});
    } else {
      launch.bindings.push_back(bindingAt(heap, arguments.front()));
      arguments = arguments.subspan(1);
    }
  }
  launch.scalars = arguments.first(kernel.scalars.size());
  if (kernel.canFail) launch.errorWord = bindingAt(heap, arguments.back());
}

/// An allocation is contested through all its memories if any of them is written.
void findContested(Launch& launch) {
  const Code& code = *launch.code;
  for (std::size_t i = 0; i < launch.bindings.size(); ++i) {
    Allocation* allocation = launch.bindings[i].allocation;
    if (allocation == nullptr || !code.kernel->memories[i].written) continue;
    launch.contested[allocation] = {allocation, std::countr_zero(kPageBytes)};
  }
  for (std::size_t i = 0; i < launch.bindings.size(); ++i) {
    const auto found = launch.contested.find(launch.bindings[i].allocation);
    if (found == launch.contested.end()) continue;
    Contested& contested = found->second;
    launch.bindings[i].contested = &contested;
    contested.granuleBits =
        std::min(contested.granuleBits, std::countr_zero(static_cast<unsigned>(code.granules[i])));
  }
  for (auto& [allocation, contested] : launch.contested) {
    contested.claims.resize(allocation->bytes.size() >> contested.granuleBits);
  }
}

[[noreturn]] void reject(const Kernel& kernel, const std::string& cause) {
  throw runtime::Error(runtime::ErrorKind::Internal,
                       fmt::format("kernel `{}`: {}", kernel.name, cause));
}

/// The back ends may reorder accesses to different memories, even those of one thread.
void checkAliases(const Launch& launch) {
  const Kernel& kernel = *launch.code->kernel;
  for (std::size_t i = 0; i < launch.bindings.size(); ++i) {
    const Binding& own = launch.bindings[i];
    if (own.allocation == nullptr || own.size == 0 || !kernel.memories[i].written) continue;
    for (std::size_t j = 0; j < launch.bindings.size(); ++j) {
      const Binding& other = launch.bindings[j];
      if (i == j || other.allocation != own.allocation || other.start != own.start) continue;
      reject(kernel, fmt::format("{} is written, but has the same address as {}",
                                 kernel.memories[i].name, kernel.memories[j].name));
    }
  }
}

std::string nameOfBlock(const Launch& launch, std::uint32_t block) {
  const auto [x, y, z] = launch.coordinatesOf(block);
  return fmt::format("block ({}, {}, {})", x, y, z);
}

[[noreturn]] void report(const Launch& launch, std::uint32_t block, const Fault& fault) {
  const Kernel& kernel = *launch.code->kernel;
  std::string message = fmt::format("kernel `{}`, {}, {}: {}", kernel.name,
                                    nameOfBlock(launch, block), nameOf(fault.actor), fault.what());
  if (fault.statement != nullptr) message += "\n  at " + thread::lineOf(kernel, *fault.statement);
  throw runtime::Error(runtime::ErrorKind::Internal, message);
}

Fault faultOf(const Launch& launch, const Collision& collision) {
  const auto threads = static_cast<std::uint32_t>(launch.code->kernel->threads);
  const auto [memory, byte, earlier, later] = collision;
  return {
      static_cast<Actor>(later.thread() % threads), nullptr,
      fmt::format("race between blocks: it {} {}, which thread {} of {} {}", verbOf(later.use()),
                  nameOfElement(launch, memory, byte), earlier.thread() % threads,
                  nameOfBlock(launch, earlier.thread() / threads), verbOf(earlier.use()))};
}

void commit(const Launch& launch, std::uint32_t block, Outcome& outcome) {
  if (outcome.fault) report(launch, block, *outcome.fault);
  if (const auto collision = outcome.journal.commit(block * launch.code->kernel->threads)) {
    report(launch, block, faultOf(launch, *collision));
  }
  if (outcome.errorWord != 0) {
    launch.errorWord.allocation->write(launch.errorWord.start,
                                       std::as_bytes(std::span(&outcome.errorWord, 1)));
  }
}

using Workers = tbb::enumerable_thread_specific<Block>;

void runBlocks(const Launch& launch, Workers& workers) {
  const std::uint32_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
  std::vector<Outcome> outcomes(std::min(blocks, kWaveBlocks));
  for (std::uint32_t first = 0; first < blocks; first += kWaveBlocks) {
    const std::uint32_t count = std::min(blocks - first, kWaveBlocks);
    // The caller holds the device's lock, so it must not pick up a task that wants it too.
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(std::uint32_t{0}, count,
                        [&](std::uint32_t i) { workers.local().run(first + i, outcomes[i]); });
    });
    for (std::uint32_t i = 0; i < count; ++i) commit(launch, first + i, outcomes[i]);
  }
}

LaunchStatistics statisticsOf(const Kernel& kernel, const Workers& workers) {
  LaunchStatistics statistics{.kernel = kernel.name};
  for (std::size_t i = 0; i < kernel.memories.size(); ++i) {
    MemoryTraffic sum{.name = kernel.memories[i].name};
    for (const Block& worker : workers) {
      sum.reads += worker.traffic[i].reads;
      sum.writes += worker.traffic[i].writes;
    }
    statistics.memories.push_back(std::move(sum));
  }
  return statistics;
}

}  // namespace

LaunchStatistics runLaunch(const Code& code, const runtime::LaunchRequest& request, Heap& heap,
                           const SimulatorOptions& options) {
  Launch launch{.code = &code, .options = options, .grid = request.grid};
  bindArguments(launch, request.arguments, heap);
  if (code.kernel->canFail && launch.errorWord.size < sizeof(std::int32_t)) {
    reject(*code.kernel, "its error word is not in allocated memory");
  }
  checkAliases(launch);
  findContested(launch);

  Workers workers(&launch);
  runBlocks(launch, workers);
  return statisticsOf(*code.kernel, workers);
}

}  // namespace gpucg::backends::sim
