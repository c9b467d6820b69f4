#include "tools/debug/pass_check.h"

#include <cmath>
#include <utility>

#include "backends/sim/simulator.h"
#include "ir/eval/equivalence.h"
#include "ir/eval/evaluate.h"
#include "ir/eval/random_inputs.h"
#include "ir/loop/printer.h"
#include "tools/compiler/executable.h"

namespace gpucg::tools {
namespace {

PassFault faultOf(std::string pass, const eval::Mismatch& mismatch) {
  const double error = std::abs(mismatch.got.real() - mismatch.wanted.real());
  const std::string amount = std::isfinite(error) ? fmt::format(", off by {:.3g}", error) : "";
  return {std::move(pass), toString(mismatch) + amount, mismatch.location};
}

}  // namespace

std::string toString(const PassFault& fault) {
  return fmt::format("after {}, {}", fault.pass, fault.message);
}

lower::PassHook PassHistory::recorder() {
  return [this](std::string_view pass, const loop::Module& module) {
    std::string text = toString(module);
    if (text != lastText_) versions_.push_back({std::string(pass), module});
    lastText_ = std::move(text);
  };
}

PassReport PassHistory::checkOnce(const Compilation& compilation, const SizeValues& sizes,
                                  std::span<const HostTensor> inputs,
                                  const eval::CheckOptions& options) const {
  PassReport report;
  const auto compare = [&](const std::string& pass, const loop::Module& before,
                           const loop::Module& after) {
    if (report.fault || (isInterrupted_ != nullptr && *isInterrupted_)) return;
    report.checked.push_back(pass);
    try {
      const eval::CheckReport one = eval::checkRewrite(before, after, sizes, inputs, options);
      if (one.mismatch) report.fault = faultOf(pass, *one.mismatch);
      if (report.obstacle.empty()) report.obstacle = one.obstacle;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      eval::evaluate(before, sizes, inputs);
      report.fault = {pass, fmt::format("a right call is refused: {}", error.what()),
                      error.location()};
    }
  };
  for (std::size_t i = 1; i < versions_.size(); ++i) {
    compare(versions_[i].pass, versions_[i - 1].module, versions_[i].module);
  }
  compare("fusion", compilation.source.module, compilation.scheduled.fused);
  return report;
}

PassReport PassHistory::check(const Compilation& compilation, const SizeValues& sizes,
                              std::span<const HostTensor> inputs, const eval::CheckOptions& options,
                              std::int64_t trials) const {
  PassReport report = checkOnce(compilation, sizes, inputs, options);
  for (std::int64_t trial = 1; trial < trials && !report.fault; ++trial) {
    eval::CheckOptions reseeded = options;
    reseeded.seed += trial;
    std::vector<HostTensor> others(inputs.begin(), inputs.end());
    for (BufferId id = 0; id < std::ssize(others); ++id) {
      if (!isFloat(others[id].type)) continue;
      others[id] = eval::randomInput(compilation.source.module, sizes, id, reseeded.seed);
    }
    try {
      report = checkOnce(compilation, sizes, others, reseeded);
      if (report.fault)
        report.fault->message += fmt::format(" (on random floats, in trial {})", trial + 1);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      report.obstacle = fmt::format("the program refuses random floats: {}", error.what());
    }
  }
  return report;
}

PassFault blameKernels(const Compilation& compilation, const SizeValues& sizes,
                       std::span<const HostTensor> inputs, const eval::CheckOptions& options,
                       const eval::Mismatch& mismatch, bool isSimulated) {
  if (isSimulated) return faultOf("scheduling", mismatch);
  backends::Simulator simulator(*compilation.target);
  const Execution done =
      Executable(compilation, simulator).execute(sizes, inputs, Keep::OutputsAndTemporaries);
  const bool isRight = eval::check(compilation.source.module, compilation.scheduled.fused, sizes,
                                   inputs, done.observed, options, done.fetched)
                           .passed();
  return faultOf(isRight ? "code generation" : "scheduling", mismatch);
}

}  // namespace gpucg::tools
