#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "backends/sim/block.h"

namespace gpucg::backends::sim {

#ifdef __x86_64__
template <Handler kRun>
[[gnu::target("avx2,fma"), gnu::flatten]] void runWithAvx2(const Step& step, Warp& warp) {
  kRun(step, warp);
}
#endif

/// The handler, compiled for wide vectors if the host has them. Its results are the same.
template <Handler kRun>
Handler vectorised() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return runWithAvx2<kRun>;
#endif
  return kRun;
}

template <class Function, class Signature = decltype(&Function::operator())>
struct Lanewise;

template <class Function, class Result, class... Operands>
struct Lanewise<Function, Result (Function::*)(Operands...) const> {
  template <class T>
  using Held = std::conditional_t<std::is_same_v<T, bool>, std::int32_t, T>;

  template <std::size_t... kIndex>
  [[gnu::always_inline]] static void apply(const Step& step, Registers& registers,
                                           std::index_sequence<kIndex...> /*operands*/) {
    for (int first = 0; first < registers.lanes(); first += kBatch) {
      Batch<Held<Result>> results;
      for (int i = 0; i < kBatch; ++i) {
        results[i] = Function()(static_cast<Operands>(
            registers.get<Held<Operands>>(step.operands[kIndex], first + i))...);
      }
      registers.setBatch(step.result, first, results);
    }
  }

  static void run(const Step& step, Warp& warp) {
    apply(step, warp.registers, std::index_sequence_for<Operands...>());
  }
};

/// The handler that applies a lambda without captures to every lane.
template <class Function>
Handler lanewise(Function /*function*/) {
  return vectorised<Lanewise<Function>::run>();
}

}  // namespace gpucg::backends::sim
