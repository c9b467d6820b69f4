#include "tools/compiler/executable.h"

#include <algorithm>
#include <set>

#include <oneapi/tbb/parallel_for.h>

#include "backends/program/encoder.h"
#include "backends/sim/simulator.h"
#include "ir/eval/shapes.h"
#include "tools/compiler/call_memory.h"

namespace gpucg::tools {
namespace {

void forEachKernel(const runtime::Plan& plan, const std::function<void(int)>& visit) {
  std::set<int> distinct;
  for (const runtime::LaunchInfo& launch : plan.launches) distinct.insert(launch.kernel);
  const std::vector<int> kernels(distinct.begin(), distinct.end());
  tbb::parallel_for(std::size_t{0}, kernels.size(), [&](std::size_t i) { visit(kernels[i]); });
}

}  // namespace

std::string codeFor(runtime::Device& device, const KernelCode& kernel) {
  auto* simulator = dynamic_cast<backends::Simulator*>(&device);
  return simulator != nullptr ? simulator->add(kernel.legalized) : kernel.ptx;
}

Executable::Executable(const Compilation& compilation, runtime::Device& device)
    : compilation_(&compilation),
      device_(&device),
      kernels_(compilation.program().kernels.size()),
      executor_(backends::encode(compilation.program()), device,
                [this](int kernel) { return codeFor(*device_, generated(kernel)); }) {}

const KernelCode& Executable::generated(int kernel) {
  LazyKernel& lazy = kernels_.at(kernel);
  const std::scoped_lock lock(lazy.generating);
  if (!lazy.code) lazy.code = generateKernel(*compilation_, kernel);
  return *lazy.code;
}

runtime::Plan Executable::plan(const SizeValues& sizes) const {
  const std::span<const Buffer> inputs = compilation_->source.inputs();
  std::vector<std::vector<std::int64_t>> shapes(inputs.size());
  std::vector<runtime::TensorView> views(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    shapes[i] = eval::shapeOf(inputs[i].sizes, sizes);
    views[i] = {.type = backends::toRuntime(inputs[i].type), .sizes = shapes[i]};
  }
  return runtime::plan(executor_.program(), views);
}

void Executable::generate(const runtime::Plan& plan) {
  forEachKernel(plan, [this](int kernel) { generated(kernel); });
}

void Executable::load(const runtime::Plan& plan) {
  forEachKernel(plan, [this](int kernel) { executor_.prepare(kernel); });
}

eval::Observed Executable::call(std::span<const HostTensor> inputs, Keep keep) {
  CallMemory memory(*device_);
  executor_.run(memory.upload(inputs), memory);
  executor_.synchronize();

  eval::Observed observed;
  const std::vector<Buffer>& buffers = compilation_->source.module.buffers;
  for (BufferId id = 0; id < std::ssize(buffers); ++id) {
    const bool kept = buffers[id].role == BufferRole::Output || keep == Keep::OutputsAndTemporaries;
    if (kept && memory.holds(id)) observed.emplace(id, memory.download(id));
  }
  return observed;
}

}  // namespace gpucg::tools
