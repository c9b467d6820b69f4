#include "tools/python/native/program.h"

#include <algorithm>
#include <cstring>

#include "ir/ranges.h"
#include "runtime/overlap.h"
#include "tools/compiler/dump.h"
#include "tools/compiler/stages.h"
#include "tools/python/native/interrupt.h"
#include "tools/python/native/mirror.h"

namespace gpucg::python {
namespace {

tools::Placement placementOf(const tools::Options& options, dlpack::Device device,
                             const runtime::Gpu* gpu) {
  const Target* asked = options.arch.empty() ? nullptr : &targetNamed(options.arch);
  if (gpu == nullptr) return {asked != nullptr ? asked : &allTargets().front()};

  const runtime::DeviceProperties& properties = gpu->properties();
  const Target* target = asked != nullptr ? asked : tools::ownTarget(properties);
  if (target != nullptr && canRun(properties, target->name)) return {target, device.gpu()};
  throw Error(ErrorKind::Device, tools::whyUnfit(device.gpu(), properties, std::array{target}));
}

/// A plan cannot see this, as it may be made for memory that is yet to be allocated.
void requireApart(const runtime::Program& program, std::span<const runtime::TensorView> tensors) {
  for (const std::uint32_t updated : program.updated) {
    for (std::size_t other = 0; other < tensors.size(); ++other) {
      if (other == updated || extentOf(tensors[updated]) == 0 || extentOf(tensors[other]) == 0 ||
          !mayOverlap(tensors[updated], tensors[other])) {
        continue;
      }
      const runtime::BufferInfo& info = program.buffers[updated];
      badInput({info.place.line, info.place.column},
               "input {} is updated, but may overlap input {}", info.name,
               program.buffers[other].name);
    }
  }
}

std::vector<std::uint64_t> slotsOf(std::span<const runtime::TensorView> tensors,
                                   std::span<const std::int64_t> scalars) {
  std::vector<std::uint64_t> slots;
  for (const runtime::TensorView& tensor : tensors) slots.push_back(tensor.address);
  slots.insert(slots.end(), scalars.begin(), scalars.end());
  return slots;
}

std::vector<Parameter> parametersOf(const tools::Outline::Kernel& kernel) {
  return mapped(kernel.writes, [](std::uint8_t writes) {
    using enum Parameter::Kind;
    return Parameter{"a buffer", writes != 0 ? UpdatedTensor : Tensor};
  });
}

}  // namespace

Program::Program(Session& session, std::string text, const tools::Options& options,
                 Framework framework, const std::optional<tools::FrozenPart>& part)
    : Callable(session, std::move(text), std::move(framework)),
      placement_(placementOf(options, this->framework().device(), gpu())),
      simulator_(gpu() != nullptr ? nullptr : simulatorOf(*placement_.target)),
      build_(build(session, options, part)),
      parameters_(parametersOf(outline())) {
  const WithoutGil scope;
  executable_.emplace(build_->blueprint(), device());
  if (options.checkPasses || !options.saveFailures.empty())
    audit_.emplace(this->text(), options, placement_);
}

std::unique_ptr<tools::Build> Program::build(Session& session, const tools::Options& options,
                                             const std::optional<tools::FrozenPart>& part) const {
  const WithoutGil scope;
  std::unique_lock alone(session.tuning, std::defer_lock);
  if (options.maxAutotune) alone.lock();
  tools::dumpText(options, text());
  std::unique_ptr<tools::Build> made;
  tools::auditCompilation(text(), options, [&] {
    made =
        std::make_unique<tools::Build>(std::make_shared<tools::LazySource>(text(), options, part),
                                       placement_, device().properties(), SizeValues(), logger());
  });
  return made;
}

std::string Program::stage(std::string_view name) {
  if (name == "fx" && !outline().fx.empty()) return outline().fx;
  const tools::Stage& wanted = tools::stageNamed(name);
  return withoutGil([&] { return stageText(wanted, build_->compilation()); });
}

bool Program::waits() {
  return std::ranges::count(executor().program().code, runtime::Op::Fetch,
                            &runtime::Instruction::op) > 0;
}

void Program::audit(const std::vector<Object>& objects) {
  if (!audit_) return;
  Arguments arguments(framework(), parameters_, objects);
  runtime::plan(executor().program(), arguments.inputs());  // It refuses what does not fit.
  runtime::Stream stream = nullptr;
  if (gpu() != nullptr) {
    framework().onDevice([&] {
      stream = framework().currentStream();
      arguments.moveHostScalars(*gpu(), stream);
      return Object();
    });
  }
  const auto download = [&](std::span<std::byte> to, runtime::Address from) {
    if (gpu() == nullptr) {
      std::memcpy(to.data(), pointerTo(from), to.size());
      return;
    }
    gpu()->synchronize(stream);
    gpu()->download(to, from);
  };
  const InterruptWatch watch;
  const std::string obstacle =
      withoutGil([&] { return audit_->check(arguments.inputs(), download, watch.ownFlag()); });
  check(PyErr_CheckSignals());
  const WithoutGil scope;
  if (!obstacle.empty()) logger().onWarning("the check is incomplete: " + obstacle);
}

Object Program::call(std::vector<Object> objects) {
  audit(objects);
  Arguments arguments(framework(), parameters_, std::move(objects));
  return run(arguments);
}

void Program::load(runtime::Inputs inputs) {
  executable_->load(runtime::plan(executor().program(), inputs, multiprocessors()));
}

void Program::prepare(std::vector<Object> objects) {
  throwIfFailed();
  audit(objects);
  const Arguments arguments(framework(), parameters_, std::move(objects));
  const runtime::Plan plan =
      runtime::plan(executor().program(), arguments.inputs(), multiprocessors());
  requireApart(executor().program(), arguments.inputs().tensors);
  const auto isLoaded = [&](const auto& launch) { return executor().isLoaded(launch.kernel); };
  if (!std::ranges::all_of(plan.launches, isLoaded)) withoutGil([&] { executable_->load(plan); });
}

void Program::launch(int kernel, std::array<std::int64_t, 3> grid, std::vector<Object> tensors,
                     std::span<const std::int64_t> scalars) {
  if (std::ranges::count(grid, 0) > 0) return;
  if (!executor().isLoaded(kernel)) withoutGil([&] { executor().prepare(kernel); });
  const std::vector<Parameter> parameters = parametersOf(outline().kernels.at(kernel));
  Arguments arguments(framework(), parameters, std::move(tensors));

  if (gpu() != nullptr) {
    framework().onDevice([&] {
      runtime::Stream stream = framework().currentStream();
      arguments.moveHostScalars(*gpu(), stream);
      executor().launch(kernel, grid, slotsOf(arguments.inputs().tensors, scalars), stream);
      return Object();
    });
    return;
  }
  const WithoutGil scope;
  const Mirror mirror(*simulator_, arguments.inputs().tensors);
  executor().launch(kernel, grid, slotsOf(mirror.tensors(), scalars));
  executor().synchronize();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].kind == Parameter::Kind::UpdatedTensor) mirror.copyBack(i);
  }
}

}  // namespace gpucg::python
