#include <cstdio>

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>
#include <oneapi/tbb/global_control.h>

#include "ir/graph/printer.h"
#include "programs/recipes.h"
#include "programs/trial.h"
#include "tools/compiler/diagnostic.h"
#include "tools/compiler/placement.h"
#include "tools/debug/minifier.h"

namespace gpucg::programs {
namespace {

constexpr int kSecondsPerProgram = 30;

struct Request {
  std::uint64_t first = 0;
  std::uint64_t count = 1;
  Setting setting;
  bool prints = false;
  bool minifies = false;
  bool staysInProcess = false;
};

void printProgram(std::uint64_t seed, const Style& style) {
  const Program program = generate(seed, style);
  fmt::print("# seed {}: {}\n{}\n", seed, program.calls, program.text);
}

void printMinified(std::uint64_t seed, const Setting& setting) {
  const Trial trial = trialOf(seed, setting);
  for (const tools::Specimen& call : trial.calls) {
    const auto [small, symptom, attempts] =
        minify(call, trial.procedure, {.secondsPerAttempt = kSecondsPerProgram});
    if (!symptom.isFailure()) continue;
    fmt::print("# {}; sizes {}; {} inputs with awkward values\n# {}\n{}\n", trial.description,
               small.sizes, small.tensors.size(), toString(symptom), toString(small.graph));
    return;
  }
}

int runAll(const Request& request) {
  // One thread does the most in a second of processor time, and is safe to fork.
  const tbb::global_control oneThread(tbb::global_control::max_allowed_parallelism, 1);
  generate(0);  // Each process would otherwise build the tables of operators again.
  // The driver would end the GPU's context with each program's device, and start another.
  const std::optional<runtime::GpuId> gpu =
      request.staysInProcess ? tools::place(tools::parseDevice(request.setting.device), {}).gpu
                             : std::nullopt;
  const std::unique_ptr<runtime::Device> held = gpu ? runtime::openGpu(*gpu) : nullptr;
  std::map<std::string, int> tally;
  bool hasFailed = false;
  for (std::uint64_t seed = request.first; seed < request.first + request.count; ++seed) {
    if (request.prints) {
      printProgram(seed, request.setting.style);
      continue;
    }
    const auto attempt = [&] {
      Trial trial = trialOf(seed, request.setting);
      return run(trial);
    };
    const tools::Symptom symptom =
        request.staysInProcess ? attempt() : tools::inIsolation(attempt, kSecondsPerProgram);
    ++tally[toString(tools::Symptom{symptom.kind})];
    if (symptom.kind != tools::Symptom::Kind::None)
      fmt::print("seed {}: {}\n", seed, toString(symptom));
    if (symptom.isFailure() && request.minifies) printMinified(seed, request.setting);
    hasFailed = hasFailed || symptom.isFailure();
    static_cast<void>(std::fflush(stdout));
  }
  for (const auto& [outcome, count] : tally) fmt::print("{}: {}\n", outcome, count);
  return hasFailed ? 1 : 0;
}

}  // namespace
}  // namespace gpucg::programs

int main(int argc, char** argv) try {
  gpucg::programs::Request request;
  gpucg::programs::Setting& setting = request.setting;
  std::vector<std::string> archs;
  CLI::App app("Holds random programs to the reference evaluator, across every pass.");
  app.add_option("first", request.first, "The first seed");
  app.add_option("count", request.count, "How many seeds");
  app.add_option("--arch", archs, "Default: all")->delimiter(',');
  app.add_option("--device", setting.device, "sim (the default), or a GPU");
  app.add_option("--family", setting.style.family, "Of recipes, to use most")
      ->check(CLI::IsMember(gpucg::programs::familyNames()));
  app.add_flag("--pytorch", setting.style.readsAsPyTorch, "Only what reads as PyTorch");
  app.add_flag("--degenerate", setting.style.isDegenerate,
               "Many empty tensors, strides of 0 and infinities");
  app.add_flag("--print", request.prints, "Print the programs instead");
  CLI::Option* minify =
      app.add_flag("--minify", request.minifies, "Shrink and print those that fail");
  app.add_flag("--one-process", request.staysInProcess,
               "Start a GPU's driver only once; a crash then ends the run")
      ->excludes(minify);
  CLI11_PARSE(app, argc, argv);
  for (const std::string& arch : archs) setting.targets.push_back(&gpucg::targetNamed(arch));
  return runAll(request);
} catch (...) {
  static_cast<void>(std::fprintf(stderr, "%s\n", gpucg::tools::currentError().what()));
  return 2;
}
