#include "tools/debug/symptom.h"

#include <array>

#include "backends/sim/simulator.h"
#include "ir/eval/evaluate.h"
#include "ir/graph/printer.h"
#include "tools/compiler/diagnostic.h"
#include "tools/compiler/sizes.h"
#include "tools/debug/isolation.h"
#include "tools/tuning/tuner.h"

namespace gpucg::tools {
namespace {

using Kind = Symptom::Kind;

Symptom symptomOf(const Error& error) {
  constexpr std::array kKinds = {Kind::BadInput, Kind::Unsupported, Kind::Device, Kind::Internal};
  return {.kind = kKinds.at(static_cast<std::size_t>(error.kind())), .message = error.what()};
}

Symptom symptomOf(const PassFault& fault) { return {Kind::Wrong, fault.pass, toString(fault)}; }

}  // namespace

std::string toString(const Symptom& symptom) {
  constexpr std::array kNames = {"no failure",     "bad input",         "unsupported",
                                 "a device error", "an internal error", "a wrong result",
                                 "a crash"};
  return fmt::format("{}{}{}", kNames.at(static_cast<std::size_t>(symptom.kind)),
                     symptom.message.empty() ? "" : ": ", symptom.message);
}

Procedure procedureOf(const std::function<Placement()>& place, const Options& options,
                      std::uint64_t seed, const std::atomic<bool>* isInterrupted) {
  const auto open = [=](const Target& target) -> std::unique_ptr<runtime::Device> {
    if (const std::optional<runtime::GpuId> gpu = place().gpu) return runtime::openGpu(*gpu);
    return std::make_unique<backends::Simulator>(
        target, backends::SimulatorOptions{.seed = seed, .isInterrupted = isInterrupted});
  };
  const auto compileTuned = [=](std::string_view text, const lower::PassHook& hook) {
    const Placement placement = place();
    return compileFor(placement, open(*placement.target)->properties(),
                      readSource(text, options, hook), {}, options, {})
        .compilation;
  };
  return {.compile = compileTuned,
          .openDevice = open,
          .passTrials = options.checkPasses ? options.checkTrials : 0,
          .check = {.seed = seed, .tolerance = options.checkTolerance},
          .isInterrupted = isInterrupted};
}

Examination::Examination(const graph::Graph& graph, const Procedure& procedure)
    : procedure_(&procedure), history_(procedure.isInterrupted) {
  try {
    const lower::PassHook hook = procedure.passTrials > 0 ? history_.recorder() : lower::PassHook();
    compilation_ = std::make_unique<Compilation>(procedure.compile(toString(graph), hook));
    device_ = procedure.openDevice(*compilation_->target);
    executable_ = std::make_unique<Executable>(*compilation_, *device_);
  } catch (...) {
    compiling_ = symptomOf(currentError());
  }
}

Symptom Examination::of(const Specimen& specimen) {
  if (!executable_) return compiling_;
  try {
    const loop::Module& module = compilation_->source.module;
    checkRequirements(module, specimen.sizes);
    const std::vector<HostTensor> inputs = inputsOf(specimen, module, procedure_->check.seed);
    PassReport report;
    if (procedure_->passTrials > 0) {
      report = history_.check(*compilation_, specimen.sizes, inputs, procedure_->check,
                              procedure_->passTrials);
      if (report.fault) return symptomOf(*report.fault);
    }
    Symptom symptom = call(specimen.sizes, inputs);
    if (symptom.obstacle.empty()) symptom.obstacle = report.obstacle;
    return symptom;
  } catch (...) {
    return symptomOf(currentError());
  }
}

Symptom Examination::call(const SizeValues& sizes, std::span<const HostTensor> inputs) {
  const loop::Module& module = compilation_->source.module;
  Execution done;
  try {
    done = executable_->execute(sizes, inputs, Keep::OutputsAndTemporaries);
  } catch (...) {
    const Error error = currentError();
    if (error.kind() != ErrorKind::BadInput) throw;
    eval::evaluate(module, sizes, inputs);
    internalError("a right call is refused: {}", error.what());
  }
  const eval::CheckOptions& options = procedure_->check;
  const eval::CheckReport report = eval::check(module, compilation_->scheduled.fused, sizes, inputs,
                                               done.observed, options, done.fetched);
  if (report.passed()) return {.obstacle = report.obstacle};
  if (procedure_->passTrials == 0)
    return {.kind = Kind::Wrong, .message = toString(*report.mismatch)};
  const bool isSimulated = dynamic_cast<backends::Simulator*>(device_.get()) != nullptr;
  return symptomOf(
      blameKernels(*compilation_, sizes, inputs, options, *report.mismatch, isSimulated));
}

Symptom inIsolation(const std::function<Symptom()>& examine, int seconds) {
  const auto [answer, failure] = isolate(
      [&] {
        const Symptom symptom = examine();
        return fmt::format("{}{}\n{}", static_cast<char>(symptom.kind), symptom.pass,
                           symptom.message);
      },
      seconds);
  if (!answer) return {.kind = Kind::Crash, .message = failure};
  const std::size_t end = answer->find('\n', 1);
  return {static_cast<Kind>(answer->front()), answer->substr(1, end - 1), answer->substr(end + 1)};
}

}  // namespace gpucg::tools
