#pragma once

#include "backends/sim/code.h"

/// The instruction set. Each group is a file, and `decode` picks from them.
namespace gpucg::backends::sim {

// control.cpp
Handler constant(Type type);
Handler argument(Type type);
void threadId(const Step& step, Warp& warp);
void blockId(const Step& step, Warp& warp);
Handler assign(Type type);
Handler shuffleXor(Type type);
Handler shuffle(Type type);
void beginIf(const Step& step, Warp& warp);
void beginElse(const Step& step, Warp& warp);
Handler beginLoop(Type counter);
Handler repeatLoop(Type counter);
void reconverge(const Step& step, Warp& warp);
void barrier(const Step& step, Warp& warp);
void fail(const Step& step, Warp& warp);
void finish(const Step& step, Warp& warp);

// arithmetic.cpp, casts.cpp and approximate.cpp
Handler arithmetic(Scalar op, Type operand);
Handler copy(Type type);
Handler cast(Type from, Type to);
Handler approximation(Scalar op);

// load_store.cpp
Handler load(Type type);
Handler store(Type type);

// atomic.cpp
Handler atomic(std::optional<Scalar> combines, Type type);

// async_copy.cpp
void copyAsync(const Step& step, Warp& warp);
void commitCopies(const Step& step, Warp& warp);
void waitCopies(const Step& step, Warp& warp);

// nvidia_matrix.cpp
void loadMatrix(const Step& step, Warp& warp);
Handler mmaSync(Type operand);

}  // namespace gpucg::backends::sim
