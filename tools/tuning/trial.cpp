#include "tools/tuning/trial.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/task_arena.h>

#include "ir/eval/random_inputs.h"
#include "ir/eval/referee.h"
#include "ir/eval/shapes.h"
#include "ir/ranges.h"
#include "tools/compiler/diagnostic.h"
#include "tools/compiler/executable.h"
#include "tools/compiler/sizes.h"
#include "tools/host_tensor.h"
#include "tools/timed.h"
#include "tools/tuning/inspector.h"
#include "tools/tuning/reference.h"
#include "tools/tuning/rig.h"

namespace gpucg::tools {
namespace {

using loop::NodeKind;
using Results = std::vector<runtime::Address>;

constexpr std::int64_t kCheckBudget = 6'000'000;
/// A sample is this long if that takes few enough copies, so that the events' own time matters
/// less.
constexpr double kSampleSeconds = 3e-4;
constexpr double kMostCopies = 8;

/// Whether it relies on its integers being sorted or distinct, which random ones are not.
bool needsOrderedInputs(const loop::Nest& nest) {
  return std::ranges::any_of(nest.nodes, [&](const loop::Node& node) {
    if (node.kind == NodeKind::Scan) {
      return node.reducer == loop::Reducer::Sum && node.operands.size() > 1;
    }
    const bool mustNotCollide = nest.update && !nest.update->mayCollide;
    return mustNotCollide && node.kind == NodeKind::Load && node.type == Type::I64 &&
           !std::ranges::all_of(node.indices, &Index::isUniform);
  });
}

void requireTunable(const Excerpt& excerpt) {
  if (!excerpt.isHinted) unsupported({}, "some of its sizes have no hint");
  if (std::ranges::any_of(excerpt.module.nests, needsOrderedInputs)) {
    unsupported({}, "it needs sorted or distinct indices");
  }
  checkRequirements(excerpt.module, excerpt.sizes);
}

/// Gives the message of the error that `work` throws, or nothing.
std::string faultOf(const auto& work) {
  try {
    work();
    return "";
  } catch (const eval::OutOfWork&) {
    return "checking it costs too much";
  } catch (const std::exception&) {
    return currentError().what();
  }
}

/// An error that has ruined the device comes again at every wait.
std::string lossOf(runtime::Device& device) {
  return faultOf([&] { device.synchronize(nullptr); });
}

/// A module, compiled and loaded.
struct Program {
  std::optional<Compilation> compilation;
  std::optional<Executable> executable;
};

class TrialRun {
 public:
  TrialRun(const Excerpt& excerpt, const Compilation& whole, runtime::Device& device,
           const TrialOptions& options, Trial& trial)
      : excerpt_(excerpt),
        whole_(whole),
        device_(device),
        options_(options),
        trial_(trial),
        source_{.module = excerpt.module},
        reference_(referenceFor(excerpt, whole.source.module, whole.scheduled.fused)),
        inspectors_(options.checks ? reference_.module.outputs.size() : 0),
        programs_(trial.candidates.size()) {}

  void run() {
    options_.onPhase(fmt::format("compiling {} candidates", programs_.size()));
    timed(trial_.compileSeconds, [&] { prepare(); });
    options_.onPhase("checking them");
    timed(trial_.checkSeconds, [&] { checkAll(); });
    options_.onPhase("timing them");
    timed(trial_.timeSeconds, [&] { timeAll(); });
  }

 private:
  /// No task may throw: that would cut short the others' parallel loops without telling them.
  void prepare() {
    std::vector<std::string> obstacles(1 + inspectors_.size());
    const auto prepareOne = [&](std::size_t i) {
      obstacles[i] = faultOf([&] { i == 0 ? prepareInputs() : prepareInspector(i - 1); });
    };
    tbb::parallel_invoke([&] { tbb::parallel_for(std::size_t{0}, obstacles.size(), prepareOne); },
                         [&] { compileAll(); });
    for (const std::string& obstacle : obstacles) {
      if (!obstacle.empty()) unsupported({}, "{}", obstacle);
    }
  }

  void prepareInspector(std::size_t result) {
    const loop::Module& module = excerpt_.module;
    auto id = static_cast<BufferId>(excerpt_.inputCount() + result);
    const auto mutation = std::ranges::find(module.mutations, id, &loop::Mutation::value);
    if (mutation != module.mutations.end()) id = mutation->input;
    if (holds(eval::shapeOf(module.buffers[id].sizes, excerpt_.sizes), 0)) return;
    inspectors_[result].emplace(module.buffers[id], excerpt_.sizes, *whole_.target, device_);
  }

  void prepareInputs() {
    const Source runnable = {.module = reference_.runnable()};
    inputs_.resize(runnable.inputs().size());
    tbb::parallel_for(BufferId{0}, static_cast<BufferId>(inputs_.size()), [&](BufferId id) {
      inputs_[id] = eval::randomInput(runnable.module, {}, id, options_.seed);
      if (id >= std::ssize(source_.inputs())) return;
      const std::vector<std::int64_t> strides = stridesOf(source_.inputs()[id], excerpt_.sizes);
      if (!isRowMajor(inputs_[id].sizes, strides)) inputs_[id] = asLaidOut(inputs_[id], strides);
    });
    // A stray access would cost the process its GPU, so a kernel that checks them all goes first.
    const auto checks = [](const loop::Nest& nest) { return has(nest, NodeKind::Check); };
    if (std::ranges::any_of(runnable.module.nests, checks)) {
      const Compilation probe = compile(runnable, *whole_.target);
      Executable(probe, device_).call(inputs_, Keep::Outputs);
    }
    if (options_.checks) {
      referee_.emplace(reference_.module, excerpt_.module, inputs_,
                       eval::CheckOptions{options_.seed, kCheckBudget});
    }
    const double copies = kSampleSeconds / trial_.candidates.front().offer.seconds;
    rig_.emplace(source_, excerpt_.sizes, std::span(inputs_).first(excerpt_.inputCount()), device_,
                 static_cast<int>(std::clamp(copies, 1.0, kMostCopies)));
  }

  void compileAll() {
    tbb::parallel_for(std::size_t{0}, programs_.size(), [&](std::size_t i) {
      Candidate& candidate = trial_.candidates[i];
      // A thread that waits for parts of one candidate must not start on another.
      tbb::this_task_arena::isolate(
          [&] { candidate.fault = faultOf([&] { build(candidate, programs_[i]); }); });
    });
  }

  void build(Candidate& candidate, Program& program) const {
    std::atomic<bool> wasOffered = false;
    const auto advise = [&](const sched::Subject& subject, std::span<const sched::Offer> offers) {
      const auto found = std::ranges::find(offers, candidate.offer.summary, &sched::Offer::summary);
      if (found == offers.end() || subject.nests.size() != excerpt_.module.nests.size())
        return std::size_t{0};
      wasOffered = true;
      return static_cast<std::size_t>(found - offers.begin());
    };
    const runtime::Plan plan = timed(candidate.compileSeconds, [&] {
      program.compilation =
          compile(source_, *whole_.target, {}, {.advise = advise, .isFused = true});
      if (!wasOffered) unsupported({}, "the kernel alone cannot have this schedule");
      Executable& executable = program.executable.emplace(*program.compilation, device_);
      runtime::Plan planned = executable.plan(excerpt_.sizes);
      executable.generate(planned);
      return planned;
    });
    timed(candidate.loadSeconds, [&] { program.executable->load(plan); });
  }

  /// Says whether there was a mismatch.
  bool reject(Candidate& candidate, const Results& results) {
    for (std::size_t i = 0; i < inspectors_.size(); ++i) {
      if (!inspectors_[i]) continue;
      const HostTensor values = inspectors_[i]->pick(results[i], referee_->sampleOf(i));
      candidate.mismatch = referee_->mismatchIn(i, values);
      if (!candidate.mismatch) continue;
      const BufferId original = excerpt_.origins[excerpt_.inputCount() + i];
      candidate.mismatch->buffer = whole_.scheduled.fused.buffers[original].name;
      candidate.mismatch->location = whole_.scheduled.fused.buffers[original].location;
      candidate.fault = "wrong: " + toString(*candidate.mismatch);
      return true;
    }
    return false;
  }

  /// A sample seldom has one stray element, but that is where two results differ most.
  void sampleDifferences(const Results& a, const Results& b) {
    for (std::size_t i = 0; i < inspectors_.size(); ++i) {
      if (inspectors_[i]) referee_->addToSample(i, inspectors_[i]->compare(a[i], b[i]));
    }
  }

  /// Each is compared with the first that seems right. If that one turns out wrong, so may those
  /// that agreed with it, and all start again.
  void checkAll() {
    Candidate* standard = nullptr;
    Results standardResults;
    Results results;
    int slot = 0;
    for (std::size_t next = 0; next < programs_.size();) {
      Candidate& candidate = trial_.candidates[next];
      Program& program = programs_[next++];
      if (!candidate.fault.empty()) continue;
      candidate.fault =
          faultOf([&] { results = rig_->call(program.executable->executor(), slot); });
      if (!lossOf(device_).empty()) {
        throw Error(ErrorKind::Device,
                    fmt::format("tuning '{}': {}", candidate.offer.summary, candidate.fault));
      }
      if (!candidate.fault.empty() || !referee_) continue;
      if (standard != nullptr) sampleDifferences(standardResults, results);
      const bool isWrong = reject(candidate, results);
      if (standard == nullptr && !isWrong) {
        standard = &candidate;
        standardResults = results;
        slot = 1 - slot;
      } else if (standard != nullptr && reject(*standard, standardResults)) {
        standard = nullptr;
        next = 0;
      }
    }
  }

  void timeAll() {
    std::vector<Candidate*> runners;
    std::vector<Workload> workloads;
    for (std::size_t i = 0; i < programs_.size(); ++i) {
      Candidate& candidate = trial_.candidates[i];
      if (!candidate.fault.empty()) continue;
      runners.push_back(&candidate);
      workloads.push_back(
          rig_->workload(programs_[i].executable->executor(), candidate.offer.summary));
      if (workloads.back().launches == 0) unsupported({}, "at these sizes it has nothing to do");
    }
    const std::vector<Standing> standings = race(workloads, options_.clock);
    for (std::size_t i = 0; i < runners.size(); ++i) runners[i]->standing = standings[i];
  }

  const Excerpt& excerpt_;
  const Compilation& whole_;
  runtime::Device& device_;
  const TrialOptions& options_;
  Trial& trial_;

  Source source_;
  Reference reference_;
  std::vector<HostTensor> inputs_;  ///< The reference's.
  std::optional<eval::Referee> referee_;
  std::optional<Rig> rig_;
  std::vector<std::optional<Inspector>> inspectors_;  ///< By result. An empty one has none.
  std::vector<Program> programs_;                     ///< By candidate.
};

}  // namespace

Trial runTrial(const Excerpt& excerpt, std::span<const sched::Offer> offers,
               const Compilation& whole, runtime::Device& device, const TrialOptions& options) {
  Trial trial = {.candidates = mapped(offers, [](const auto& offer) { return Candidate{offer}; })};
  trial.obstacle = faultOf([&] {
    requireTunable(excerpt);
    TrialRun(excerpt, whole, device, options, trial).run();
  });
  if (const std::string fault = lossOf(device); !fault.empty()) {
    throw Error(ErrorKind::Device, trial.obstacle.empty() ? fault : trial.obstacle);
  }
  if (!trial.obstacle.empty()) trial.candidates.clear();
  return trial;
}

}  // namespace gpucg::tools
