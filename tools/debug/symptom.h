#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "tools/compiler/executable.h"
#include "tools/compiler/placement.h"
#include "tools/debug/pass_check.h"
#include "tools/debug/specimen.h"

namespace gpucg::tools {

/// How a call ends.
struct Symptom {
  enum class Kind : std::uint8_t { None, BadInput, Unsupported, Device, Internal, Wrong, Crash };

  Kind kind = Kind::None;
  std::string pass;  ///< That made a wrong result, if passes are checked.
  std::string message;
  std::string obstacle;  ///< Why some values could not be checked, if nothing failed.

  bool isFailure() const { return kind > Kind::BadInput; }
};

/// Such as `a crash: Segmentation fault`.
std::string toString(const Symptom& symptom);

/// How specimens are compiled, run and checked.
struct Procedure {
  /// It must give the hook to `readSource`.
  std::function<Compilation(std::string_view text, const lower::PassHook& hook)> compile;
  std::function<std::unique_ptr<runtime::Device>(const Target&)> openDevice;
  std::int64_t passTrials = 0;  ///< On how many sets of inputs the passes are checked.
  eval::CheckOptions check;     ///< Its seed is that of the random inputs too.
  /// Once it is true, an examination ends early, and its symptom means nothing.
  const std::atomic<bool>* isInterrupted = nullptr;
};

/// The one that the options ask for, with tuned schedules. It calls `place` whenever it needs to
/// know the device, so the caller's own process need not open a GPU.
Procedure procedureOf(const std::function<Placement()>& place, const Options& options,
                      std::uint64_t seed, const std::atomic<bool>* isInterrupted = nullptr);

/// A graph that is compiled once for any number of calls.
class Examination {
 public:
  /// `procedure` must outlive it.
  Examination(const graph::Graph& graph, const Procedure& procedure);

  /// A call is bad input only if the reference evaluator refuses it too.
  Symptom of(const Specimen& specimen);

 private:
  Symptom call(const SizeValues& sizes, std::span<const HostTensor> inputs);

  const Procedure* procedure_;
  PassHistory history_;
  Symptom compiling_;
  std::unique_ptr<Compilation> compilation_;
  std::unique_ptr<runtime::Device> device_;
  std::unique_ptr<Executable> executable_;
};

/// Runs `examine` in a process of its own. Going beyond `seconds` of processor time is a crash.
Symptom inIsolation(const std::function<Symptom()>& examine, int seconds);

}  // namespace gpucg::tools
