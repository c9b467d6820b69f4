#pragma once

#include <variant>

#include "ir/loop/loop.h"

namespace gpucg::loop {

/// Calls `visit` with each `Nest`, `Fetch`, `Branch` and `Repeat` of the block itself, in order.
template <class Visit>
void forEachStep(const Block& block, const Visit& visit) {
  std::size_t done = 0;
  for (const Control& control : block.controls) {
    while (done < control.place) visit(block.nests[done++]);
    std::visit(visit, control.kind);
  }
  while (done < block.nests.size()) visit(block.nests[done++]);
}

}  // namespace gpucg::loop
