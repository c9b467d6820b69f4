#include "tools/cli/minify.h"

#include <filesystem>
#include <utility>

#include "ir/graph/parser.h"
#include "tools/cli/commands.h"
#include "tools/cli/inputs.h"
#include "tools/cli/job.h"
#include "tools/cli/json.h"
#include "tools/cli/messages.h"
#include "tools/debug/edits.h"
#include "tools/debug/isolation.h"
#include "tools/debug/minifier.h"
#include "tools/files/file.h"

namespace gpucg::cli {
namespace {

using tools::Specimen;

std::string flagsOf(std::string_view flag, const std::vector<std::string>& values) {
  std::string text;
  for (const std::string& value : values)
    text += fmt::format(" {} {}", flag, tools::shellWord(value));
  return text;
}

/// The flags that say how a call is compiled and checked, but not what it is given.
std::string procedureFlags(const Options& options) {
  const Options defaults;
  std::string text = options.compiler.arch.empty() ? flagsOf("--arch", options.archs) : "";
  if (options.device != defaults.device) text += flagsOf("--device", {options.device});
  if (options.mode != defaults.mode) text += flagsOf("--mode", {options.mode});
  if (options.seed != defaults.seed) text += fmt::format(" --seed {}", options.seed);
  if (options.checkPasses) text += " --check-passes";
  return text + flagsOf("--option", options.assignments);
}

/// Only the signature is lowered here, since the statements may crash.
Specimen specimenOf(const Options& options, std::string_view text) {
  Specimen specimen = {.graph = graph::parse(text)};
  const tools::Source source = {specimen.graph, tools::signatureOf(specimen.graph)};
  Given given = readGiven(source, options);
  specimen.sizes = completeSizes(source, given);
  for (auto& [id, tensor] : given.tensors) {
    specimen.tensors[source.inputs()[id].name] = std::move(tensor);
  }
  if (!options.keepHints) hintSizes(specimen);
  return specimen;
}

/// The small graph's inputs go beside it, and may replace only those of an earlier one.
void requireOwnTensorFile(const std::string& graphPath, const Options& options) {
  const std::string path = tools::tensorFileBeside(graphPath);
  requireSeparateOutput(path, options);
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && !std::filesystem::exists(graphPath, ignored))
    badInput({}, "'{}' would be lost to the small graph's inputs: give -o another name", path);
}

/// A missing GPU is no fault of the graph's. This process must not start the driver, as it forks.
void requirePlace(const std::function<tools::Placement()>& place, int seconds) {
  const auto attempt = [&]() -> std::string {
    try {
      place();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Device) return error.what();
    }
    return {};
  };
  const std::string obstacle = tools::isolate(attempt, seconds).answer.value_or("");
  if (!obstacle.empty()) throw Error(ErrorKind::Device, obstacle);
}

/// Gives the arguments that repeat the failure.
std::string write(const tools::Minified& small, const Options& options) {
  const auto work = [&] {
    Specimen specimen = small.specimen;
    if (!specimen.tensors.empty()) {
      const loop::Module signature = tools::signatureOf(specimen.graph);
      std::vector<HostTensor> inputs = inputsOf(specimen, signature, options.seed);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        const auto found = specimen.tensors.find(signature.buffers[i].name);
        if (found != specimen.tensors.end()) found->second = std::move(inputs[i]);
      }
    }
    return save(specimen, *options.output, toString(small.symptom), procedureFlags(options));
  };
  // Making inputs starts threads, which a process that will fork again must not have.
  const tools::Isolated done = tools::isolate(work, static_cast<int>(Options().timeout));
  if (!done.answer) badInput({}, "{}", done.failure);
  return *done.answer;
}

}  // namespace

std::string adviceOnFailure(const Options& options) {
  if (!options.graph || options.command == Command::Minify) return {};
  return fmt::format(
      "gpucg: note: this is a fault of gpucg's. To get a small graph for a report:\n"
      "  gpucg minify {}{}{}{}{}{} -o small.ir\n",
      tools::shellWord(*options.graph), flagsOf("--input", options.inputs),
      flagsOf("--weights", options.weights), flagsOf("--set", options.sizes),
      options.keepHints ? " --keep-hints" : "", procedureFlags(options));
}

Outcome minify(const Options& options, std::string_view text) {
  const std::string& path = *options.output;
  if (options.noCheck) badInput({}, "minify always checks, so it does not take --no-check");
  if (path.ends_with(".safetensors")) badInput({}, "-o names the graph's file, such as small.ir");
  requireSeparateOutput(path, options);
  requireOwnTensorFile(path, options);
  tools::requireWritable(path);
  const Specimen specimen = specimenOf(options, text);
  const std::size_t before = tools::countStatements(specimen.graph);

  std::size_t written = before;
  const auto onProgress = [&](const tools::Minified& small) {
    const std::size_t count = tools::countStatements(small.specimen.graph);
    showProgress(fmt::format("attempt {}: {} of {} statements", small.attempts, count, before));
    if (count < std::exchange(written, count)) write(small, options);
  };
  const int seconds = static_cast<int>(std::min<std::uint64_t>(options.timeout, 1'000'000));
  const auto place = [&] { return placementOf(options, tools::parseDevice(options.device)); };
  requirePlace(place, seconds);
  const tools::Minified small = tools::minify(
      specimen, tools::procedureOf(place, options.compiler, options.seed), {seconds, onProgress});
  showProgress("");
  if (small.symptom.kind == tools::Symptom::Kind::BadInput)
    badInput({}, "{}", small.symptom.message);
  if (!small.symptom.isFailure()) {
    badInput(
        {}, "the graph does not fail{}",
        options.compiler.checkPasses ? "" : "; a fault in a pass shows only with --check-passes");
  }

  const std::string command = "gpucg run " + write(small, options);
  const std::size_t after = tools::countStatements(small.specimen.graph);
  if (options.json) {
    return {toText({{"failure", toString(small.symptom)},
                    {"statements_before", before},
                    {"statements", after},
                    {"attempts", small.attempts},
                    {"command", command}})};
  }
  return {fmt::format("{} of {} statements are left after {} attempts, with {}\nTo see it: {}\n",
                      after, before, small.attempts, toString(small.symptom), command)};
}

}  // namespace gpucg::cli
