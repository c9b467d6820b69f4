#include "tools/compiler/stages.h"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/ranges.h>
#include <oneapi/tbb/parallel_for.h>

#include "backends/legalize/legalize.h"
#include "backends/llvm/back_end.h"
#include "backends/program/cpp_printer.h"
#include "backends/program/fx_printer.h"
#include "ir/graph/printer.h"
#include "ir/graph/syntax.h"
#include "ir/loop/printer.h"
#include "ir/program/printer.h"
#include "ir/text.h"
#include "ir/thread/printer.h"
#include "ir/thread/verifier.h"

namespace gpucg::tools {
namespace {

std::string graphText(const Source& source) { return graph::toString(source.graph); }

std::string loopText(const Source& source) { return loop::toString(source.module); }

std::string scheduleText(const Compilation& compilation) {
  const sched::Scheduled& scheduled = compilation.scheduled;
  return fmt::format("{}\n{}", loop::toString(scheduled.fused), scheduled.explanation());
}

std::string hostText(const Compilation& compilation) {
  return program::toString(compilation.program());
}

std::string cppText(const Compilation& compilation) {
  return fmt::format("{}\n{}", backends::cppPreamble(),
                     backends::printCpp(compilation.program(), "call"));
}

std::string fxText(const Compilation& compilation) {
  return backends::printFx(compilation.program());
}

std::string threadText(const thread::Kernel& kernel, const Target& /*target*/) {
  return thread::toString(kernel);
}

std::string llvmText(const thread::Kernel& kernel, const Target& target) {
  return backends::backEndOf(target).llvm(backends::legalize(kernel), target);
}

std::string assemblyText(const thread::Kernel& kernel, const Target& target) {
  return backends::backEndOf(target).assembly(backends::legalize(kernel), target);
}

constexpr auto kStages = std::to_array<Stage>({
    {.name = "graph", .extension = "ir", .ofSource = graphText},
    {.name = "loop", .extension = "txt", .ofSource = loopText},
    {.name = "schedule", .extension = "txt", .ofCompilation = scheduleText},
    {.name = "thread", .extension = "txt", .ofKernel = threadText, .comment = "#"},
    {.name = "host", .extension = "txt", .ofCompilation = hostText},
    {.name = "llvm", .extension = "ll", .ofKernel = llvmText, .comment = ";"},
    {.name = "ptx",
     .extension = "ptx",
     .ofKernel = assemblyText,
     .comment = "//",
     .isAssembly = true},
    {.name = "amdgcn",
     .extension = "s",
     .ofKernel = assemblyText,
     .comment = "//",
     .isAssembly = true},
    {.name = "cpp", .extension = "cpp", .ofCompilation = cppText},
    {.name = "fx", .extension = "py", .ofCompilation = fxText},
});

bool has(const Target& target, const Stage& stage) {
  return !stage.isAssembly || stage.name == backends::backEndOf(target).language;
}

}  // namespace

std::vector<Stage> stagesOf(const Target& target) {
  std::vector<Stage> stages(kStages.begin(), kStages.end());
  std::erase_if(stages, [&](const Stage& stage) { return !has(target, stage); });
  return stages;
}

const Stage& stageNamed(std::string_view name) {
  std::vector<std::string_view> known;
  for (const Stage& stage : kStages) {
    if (stage.name == normalized(name)) return stage;
    known.push_back(stage.name);
  }
  badInput({}, "unknown stage '{}'; the stages are {}{}", name, fmt::join(known, ", "),
           graph::didYouMean(name, known));
}

std::vector<std::string> kernelTexts(const Stage& stage, const Compilation& compilation) {
  const auto& kernels = compilation.program().kernels;
  std::vector<std::string> texts(kernels.size());
  tbb::parallel_for(std::size_t{0}, kernels.size(), [&](std::size_t i) {
    thread::verify(kernels[i].code, *compilation.target);
    texts[i] = stage.ofKernel(kernels[i].code, *compilation.target);
  });
  return texts;
}

std::string joinKernelTexts(const Stage& stage, const Compilation& compilation,
                            std::span<const std::string> texts) {
  std::string whole;
  for (std::size_t i = 0; const auto& [code, computes, tile] : compilation.program().kernels) {
    if (i > 0) whole += '\n';
    whole += fmt::format("{} kernel {}: {}; {}\n{}", stage.comment, code.name, computes, tile,
                         texts[i++]);
  }
  return whole;
}

std::string stageText(const Stage& stage, const Compilation& compilation) {
  const Target& target = *compilation.target;
  if (!has(target, stage)) {
    std::vector<std::string_view> archs;
    for (const Target& other : allTargets()) {
      if (has(other, stage)) archs.push_back(other.name);
    }
    badInput({}, "the assembly of {} is {}; the stage {} needs one of the archs {}", target.name,
             backends::backEndOf(target).language, stage.name, fmt::join(archs, ", "));
  }
  if (stage.ofSource != nullptr) return stage.ofSource(compilation.source);
  if (stage.ofCompilation != nullptr) return stage.ofCompilation(compilation);
  return joinKernelTexts(stage, compilation, kernelTexts(stage, compilation));
}

std::vector<ImageFile> imageFilesOf(const Compilation& compilation) {
  const std::string_view extension = backends::backEndOf(*compilation.target).imageExtension;
  const auto& kernels = compilation.program().kernels;
  std::vector<ImageFile> files(extension.empty() ? 0 : kernels.size());
  tbb::parallel_for(0, static_cast<int>(files.size()), [&](int i) {
    files[i] = {.name = fmt::format("{}.{}", kernels[i].code.name, extension),
                .bytes = generateKernel(compilation, i).image};
  });
  return files;
}

}  // namespace gpucg::tools
