#pragma once

#include <set>
#include <string>
#include <vector>

#include "ir/loop/loop.h"
#include "sched/context.h"

namespace gpucg::sched {

/// A kernel grows no further than this, which bounds its parameters and its time to compile.
inline constexpr std::size_t kMaxNodesPerKernel = 1500;
inline constexpr std::size_t kMaxBuffersPerKernel = 128;

struct Fused {
  std::vector<loop::Nest> nests;      ///< One per kernel, each after those that it reads.
  std::vector<std::string> refusals;  ///< Why neighbouring kernels stay apart.
};

/// The buffers that something after the nests needs.
using Kept = std::set<BufferId>;

/// Fuses the nests between the controls of every block. Returns the refusals.
std::vector<std::string> fuse(loop::Module& module, const Context& context);

enum class Inlining : std::uint8_t {
  Views,
  /// What pays, but not what could instead end the kernel of a reduction that it reads.
  SparingEpilogues,
  WhateverPays,
};

/// Computes elementwise tensors where they are read, and drops the nests that nothing needs.
void inlineProducers(std::vector<loop::Nest>& nests, Inlining which, const Kept& kept,
                     const Context& context);

/// Makes a contraction of a sum whose term has further factors, or a condition on the summed axes.
void regroupProducts(loop::Nest& nest, const Context& context);

/// Joins nests that run over the same elements, so that each value is computed or loaded once.
Fused mergeNests(std::vector<loop::Nest> nests, const Kept& kept, const Context& context);

}  // namespace gpucg::sched
