#include "backends/sim/block.h"

#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "backends/sim/access.h"
#include "backends/sim/mix.h"

namespace gpucg::backends::sim {
namespace {

SharedMemory sharedMemoryFor(const Code& code) {
  int granule = kWidestAccess;
  for (std::size_t i = 0; i < code.granules.size(); ++i) {
    if (code.kernel->memories[i].space != thread::Space::Shared) continue;
    granule = std::min(granule, code.granules[i]);
  }
  const int bytes = code.kernel->sharedBytes();
  return {.granuleBits = std::countr_zero(static_cast<unsigned>(granule)),
          .bytes = std::vector<std::byte>(bytes),
          .histories = std::vector<History>(bytes / granule)};
}

void runUntilBlocked(Warp& warp) {
  const Step* steps = warp.code->steps.data();
  while (warp.state == Warp::State::Running) {
    const Step& step = steps[warp.next++];
    step.run(step, warp);
  }
}

/// Runs each warp as far as it gets, in a random order.
void runRound(std::vector<Warp*>& order, std::uint64_t& random) {
  for (std::size_t i = 0; i < order.size(); ++i) {
    random = mix(random);
    std::swap(order[i], order[i + random % (order.size() - i)]);
    runUntilBlocked(*order[i]);
  }
}

/// Lets the warps pass the barrier at which all of them must wait. False if they have finished.
bool passBarrier(Block& block) {
  const auto waiting = std::ranges::find(block.warps, Warp::State::AtBarrier, &Warp::state);
  if (waiting == block.warps.end()) return false;
  for (Warp& warp : block.warps) {
    if (warp.next != waiting->next) {
      throw Fault(waiting->asActor(), warp.code->steps[waiting->next - 1].instruction,
                  fmt::format("divergent barrier: it waits here, but {} {}", nameOf(warp.asActor()),
                              warp.state == Warp::State::Finished ? "has finished"
                                                                  : "waits at another barrier"));
    }
    warp.state = Warp::State::Running;
  }
  ++block.epoch;
  return true;
}

void reset(Block& block) {
  block.epoch = 0;
  std::ranges::fill(block.shared.histories, History());
  for (CopyQueue& queue : block.copies) queue.clear();
  for (Warp& warp : block.warps) {
    warp.state = Warp::State::Running;
    warp.next = 0;
    warp.active = warp.allLanes();
    warp.divergences.clear();
  }
  block.outcome->journal.clear();
  block.outcome->errorWord = 0;
  block.outcome->fault.reset();
}

}  // namespace

std::string nameOf(Actor actor) {
  return actor >= kFirstWarp ? fmt::format("warp {}", actor - kFirstWarp)
                             : fmt::format("thread {}", actor);
}

void Warp::requireConverged(const Step& step, std::string_view operation) const {
  if (active == allLanes()) return;
  throw Fault(threadOf(std::countr_zero(active)), step.instruction,
              fmt::format("divergent {}: it gets here without {}", operation,
                          nameOf(threadOf(std::countr_one(active)))));
}

Block::Block(const Launch* parent)
    : launch(parent),
      shared(sharedMemoryFor(*parent->code)),
      copies(parent->code->kernel->threads),
      traffic(parent->bindings.size()) {
  const Code& code = *launch->code;
  for (int index = 0; index < code.kernel->threads / code.warpSize; ++index) {
    warps.push_back({this, &code, index, Registers(code.registerBytes, code.warpSize)});
    for (const Step& step : code.setup) step.run(step, warps.back());
  }
}

void Block::run(std::uint32_t number, Outcome& result) {
  coordinates = launch->coordinatesOf(number);
  outcome = &result;
  reset(*this);

  std::vector<Warp*> order;
  order.reserve(warps.size());
  for (Warp& warp : warps) order.push_back(&warp);
  std::uint64_t random = mix(launch->options.seed) + number;
  try {
    for (bool unfinished = true; unfinished; unfinished = passBarrier(*this)) {
      runRound(order, random);
    }
  } catch (const Fault& fault) {
    result.fault = fault;
  }
}

}  // namespace gpucg::backends::sim
