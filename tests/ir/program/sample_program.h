#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/program/program.h"

namespace gpucg::program {

inline KernelEntry sampleKernel(std::string name, std::vector<BufferId> reads, BufferId written,
                                std::vector<thread::ScalarArgument> scalars) {
  thread::Kernel kernel = {.name = std::move(name), .threads = 128, .scalars = std::move(scalars)};
  reads.push_back(written);
  for (const BufferId buffer : reads) {
    kernel.memories.push_back({.name = "m", .buffer = buffer, .written = buffer == written});
  }
  return {.code = std::move(kernel), .computes = "mul", .tile = "128 threads"};
}

/// `t = x * w` in one of two variants, then `y = sum(t)`. Its kernels have no bodies.
inline Program sampleProgram() {
  const Index rows = Index::size("R");
  const Index columns = Index::size("C");
  const Index count = Index::size("count");
  const HostValue multiplier = {columns, HostFunction::Multiplier32};

  Program program = {.name = "scale", .arch = "sm_80", .outputs = {3}};
  program.buffers = {
      {"x", Type::F32, BufferRole::Input, {rows, columns}, {columns, 1}, {1, 13}},
      {"w", Type::F32, BufferRole::Input, {columns}, {Index::size("W")}, {1, 27}},
      {"t", Type::F32, BufferRole::Temporary, {rows, columns}, {columns, 1}, {3, 3}},
      {"y", Type::F32, BufferRole::Output, {rows}, {1}, {4, 3}},
  };
  program.failures = {{"a subscript is out of bounds", {4, 9}}};
  program.kernels = {
      sampleKernel("scale_wide", {0, 1}, 2, {{Type::I32, {rows * columns}, "count"}}),
      sampleKernel("scale_any", {0, 1}, 2, {{Type::I32, multiplier, "C_multiplier"}}),
      sampleKernel("total", {2}, 3, {{Type::I64, {columns}, "C"}}),
  };
  program.kernels[2].computes = "sum";
  program.kernels[2].code.canFail = true;
  program.kernels[2].code.memories.push_back(
      {.name = "partial", .space = thread::Space::Shared, .elements = 32});

  const Variant wide = {{divisible(columns, 4), divisible(program.buffers[0].address(), 16)},
                        {Launch{0, {ceilDiv(count, 512), 1, 1}, 8 * count}}};
  const Variant any = {
      {}, {Define{"C_multiplier", multiplier}, Launch{1, {ceilDiv(count, 128), 1, 1}, 8 * count}}};
  program.steps = {
      Requirement{{less(0, columns), equal(rows, 0)}, "a row is empty", {2, 3}},
      Define{"count", {rows * columns}},
      Allocate{2},
      Choose{{wide, any}},
      Release{0},
      Allocate{3},
      Launch{2, {1, rows, 1}, 4 * count, 2 * count},
      Release{2},
  };
  return program;
}

/// Takes scalars, carries `y` round a loop while a fetched value is positive, and updates `x`.
inline Program loopingProgram() {
  const Index size = Index::size("N");
  const HostValue offset = {Index::size("round") * Index::signedSize("n")};

  Program program = {.name = "looping", .arch = "sm_80", .outputs = {2}, .updated = {0}};
  program.buffers = {
      {"x", Type::F32, BufferRole::Input, {size}, {Index::size("S")}},
      {"w", Type::F32, BufferRole::Input, {size}, {1}},
      {"y", Type::F32, BufferRole::Output, {size}, {1}},
      {"flag", Type::I32, BufferRole::Temporary},
      {"next", Type::F32, BufferRole::Temporary, {size}, {1}},
  };
  program.scalars = {{"n", Type::I64, {1, 30}}, {"s", Type::F64, {1, 38}}};
  program.kernels = {
      sampleKernel("begin", {0}, 2, {{Type::I64, {Index::signedSize("root")}, "root"}}),
      sampleKernel("test", {2}, 3, {}),
      sampleKernel("step", {2}, 4, {{Type::I64, offset, "offset"}}),
      sampleKernel("finish", {1}, 0, {}),
  };
  for (KernelEntry& kernel : program.kernels) kernel.computes = kernel.tile = "";
  program.steps = {
      Formula{"root", Scalar::Sqrt, Type::F64, Type::F64, {Index::signedSize("s")}},
      Allocate{2},
      Launch{0},
      Repeat{"round",
             {Allocate{3}, Launch{1}, Fetch{3, "more"}, Release{3}},
             less(0, Index::signedSize("more")),
             {Define{"offset", offset}, Allocate{4}, Launch{2}, Release{2}, Move{2, 4}}},
      Launch{3},
      Release{0},
      Release{1},
  };
  return program;
}

}  // namespace gpucg::program
