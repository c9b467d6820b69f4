#include <array>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/legalize/legalize.h"
#include "backends/llvm/back_end.h"
#include "backends/llvm/nvptx.h"
#include "backends/sim/simulator.h"
#include "ir/eval/random_inputs.h"
#include "ir/ranges.h"
#include "tools/bench/ceilings.h"
#include "tools/compiler/call_memory.h"
#include "tools/compiler/diagnostic.h"
#include "tools/compiler/executable.h"
#include "tools/compiler/fingerprint.h"
#include "tools/compiler/freezing.h"
#include "tools/compiler/placement.h"
#include "tools/files/file.h"
#include "tools/host_tensor.h"

namespace gpucg::tools {
namespace {

using testing::HasSubstr;

const Target& ampere() { return targetNamed("sm_80"); }

Compilation compileExample(std::string_view name, const SizeValues& sizes) {
  const std::string text = readFile(fmt::format("{}/examples/{}.ir", GPUCG_SOURCE_DIR, name));
  return compile(readSource(text), ampere(), sizes);
}

eval::CheckReport runAndCheck(const Compilation& compilation, const SizeValues& sizes) {
  const loop::Module& module = compilation.source.module;
  std::vector<HostTensor> inputs;
  for (BufferId id = 0; id < std::ssize(compilation.source.inputs()); ++id) {
    inputs.push_back(eval::randomInput(module, sizes, id, /*seed=*/1));
  }
  backends::Simulator simulator(ampere());
  Executable executable(compilation, simulator);
  return eval::check(module, compilation.scheduled.fused, sizes, inputs,
                     executable.call(inputs, Keep::OutputsAndTemporaries));
}

/// Replaces an operation on floats, and counts how often.
int plant(thread::Block& block, const thread::Kernel& kernel, Scalar right, Scalar wrong) {
  int planted = 0;
  for (thread::Instruction& instruction : block) {
    planted += plant(instruction.body, kernel, right, wrong);
    planted += plant(instruction.otherwise, kernel, right, wrong);
    if (instruction.op == thread::Op::Apply && instruction.scalar == right &&
        isFloat(kernel.registers[instruction.results.front()].type)) {
      instruction.scalar = wrong;
      ++planted;
    }
  }
  return planted;
}

TEST(Check, PassesTheRightKernelAndFailsAWrongOne) {
  struct Case {
    std::string_view example;
    SizeValues sizes;
    Scalar right;
    Scalar wrong;
  };
  const std::vector<Case> cases = {
      {"max_pool", {{"N", 1}, {"C", 2}, {"H", 9}, {"W", 7}}, Scalar::Max, Scalar::Min},
      {"contraction", {{"M", 33}, {"K", 40}, {"N", 17}}, Scalar::Add, Scalar::Sub},
      {"embedding_bag", {{"B", 3}, {"L", 5}, {"V", 9}, {"D", 8}}, Scalar::Add, Scalar::Max},
      {"add_rms_norm", {{"T", 2}}, Scalar::Rsqrt, Scalar::Sqrt},
  };
  for (const auto& [example, sizes, right, wrong] : cases) {
    SCOPED_TRACE(example);
    Compilation compilation = compileExample(example, sizes);
    const eval::CheckReport before = runAndCheck(compilation, sizes);
    EXPECT_TRUE(before.passed()) << toString(before);
    EXPECT_GT(before.checked, 0);

    int planted = 0;
    for (program::KernelEntry& kernel : compilation.scheduled.program.kernels) {
      planted += plant(kernel.code.body.edit(), kernel.code, right, wrong);
    }
    ASSERT_GT(planted, 0);
    const eval::CheckReport after = runAndCheck(compilation, sizes);
    EXPECT_FALSE(after.passed());
    EXPECT_TRUE(after.mismatch.has_value());
  }
}

std::string without(std::string text, const std::string& part) {
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at)) {
    text.erase(at, part.size());
  }
  return text;
}

TEST(Pipeline, OneCompilationServesOtherSizes) {
  const Compilation compilation = compileExample("softmax", {{"R", 64}, {"C", 512}});
  EXPECT_EQ(compilation.source.module.hints, (SizeValues{{"R", 64}, {"C", 512}}));
  for (const std::int64_t columns : {1, 77, 512, 5001}) {
    const eval::CheckReport report = runAndCheck(compilation, {{"R", 3}, {"C", columns}});
    EXPECT_TRUE(report.passed()) << toString(report);
    EXPECT_GE(report.checked, 3 * columns);
  }
}

TEST(Pipeline, KernelsThatDifferOnlyInNamesShareTheirCode) {
  const Compilation compilation = compile(
      readSource(
          "graph g(x: f32[16, 16], u: f32[16, 16], v: f32[16, 16], w: f32[16, 16]) -> (c) {\n"
          "a = x @ u + 1\nb = a @ v + 1\nc = b @ w + 2\n}"),
      ampere());
  backends::Simulator simulator(ampere());
  const runtime::Plan plan = Executable(compilation, simulator).plan({});
  ASSERT_EQ(plan.launches.size(), 3);
  const auto codeOf = [&](int launch) {
    return compilation.program().kernels[plan.launches[launch].kernel].code;
  };
  EXPECT_EQ(fingerprintOf(codeOf(0)), fingerprintOf(codeOf(1)));
  EXPECT_NE(fingerprintOf(codeOf(0)), fingerprintOf(codeOf(2)));

  const auto namelessPtx = [&](int launch) {
    return without(generateKernel(compilation, plan.launches[launch].kernel).image,
                   codeOf(launch).name);
  };
  EXPECT_EQ(namelessPtx(0), namelessPtx(1));
  EXPECT_TRUE(runAndCheck(compilation, {}).passed());
}

TEST(Pipeline, ACallGeneratesOnlyItsOwnKernels) {
  const SizeValues sizes = {{"N", 10}};
  Compilation compilation = compileExample("integers", sizes);
  std::vector<program::KernelEntry>& kernels = compilation.scheduled.program.kernels;
  kernels.push_back({.code = {.name = "never_launched", .threads = 33}});
  EXPECT_THROW(generateKernel(compilation, static_cast<int>(kernels.size()) - 1), Error);
  EXPECT_TRUE(runAndCheck(compilation, sizes).passed());
}

TEST(HostTensor, RowMajorFollowsAnyStrides) {
  const auto gathered = [](std::vector<std::int64_t> sizes, std::vector<std::int64_t> strides) {
    const auto storage = std::as_bytes(std::span(std::string_view("abcdef")));
    const HostTensor tensor = rowMajor(Type::U8, sizes, strides, {storage.begin(), storage.end()});
    return std::string(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  };
  EXPECT_EQ(gathered({2, 3}, {3, 1}), "abcdef");
  EXPECT_EQ(gathered({2, 3}, {1, 2}), "acebdf");
  EXPECT_EQ(gathered({2, 2}, {4, 1}), "abef");
  EXPECT_EQ(gathered({2, 2}, {5, 0}), "aaff");
}

TEST(Diagnostic, PutsTheCaretUnderThePlace) {
  EXPECT_EQ(formatDiagnostic("no", {}, "g.ir", "a"), "gpucg: error: no\n");
  EXPECT_EQ(formatDiagnostic("no", {2, 6}, "g.ir", "a\r\n\ty = z\r\n"),
            "g.ir:2:6: error: no\n\ty = z\n\t    ^\n");
  EXPECT_EQ(formatDiagnostic("no", {1, 4}, "g.ir", "\xEF\xBB\xBF\xC3\xA9 x"),
            "g.ir:1:4: error: no\n\xC3\xA9 x\n  ^\n");
  EXPECT_EQ(formatDiagnostic("no", {2, 1}, "g.ir", "a"), "g.ir:2:1: error: no\n\n^\n");

  const std::string line = std::string(500, 'a') + "X" + std::string(500, 'b');
  EXPECT_EQ(formatDiagnostic("no", {1, 501}, "g.ir", line),
            fmt::format("g.ir:1:501: error: no\n...{}...\n{:>104}\n", line.substr(400, 200), "^"));
}

/// Such as `cuda:1 sm_80`, or the message of the error.
std::string placed(std::string_view device, const std::vector<std::string_view>& archs,
                   const std::vector<int>& capabilities,
                   const std::vector<std::string>& amdArchs = {}) {
  std::vector<const Target*> targets;
  targets.reserve(archs.size());
  for (const std::string_view arch : archs) targets.push_back(&targetNamed(arch));
  const auto find = [&](runtime::GpuApi api) {
    Gpus gpus = {.whyNone = fmt::format("no {}", nameOf(api))};
    if (api == runtime::GpuApi::Cuda) {
      for (const int capability : capabilities) gpus.found.push_back({"GPU", capability});
    } else {
      for (const std::string& arch : amdArchs)
        gpus.found.push_back({.name = "GPU", .amdArch = arch});
    }
    return gpus;
  };
  try {
    const Placement placement = place(parseDevice(device), targets, find);
    return fmt::format("{} {}{}{}", placement.deviceName(), placement.target->name,
                       placement.whySimulator.empty() ? "" : ": ", placement.whySimulator);
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(Placement, TakesAGpuThatCanRunTheArch) {
  EXPECT_EQ(placed("auto", {}, {90}), "cuda:0 sm_90a");
  EXPECT_EQ(placed("auto", {}, {89}), "cuda:0 sm_89");
  EXPECT_EQ(placed("auto", {}, {120}), "cuda:0 sm_80");
  EXPECT_EQ(placed("auto", {}, {75, 86}), "cuda:1 sm_86");
  EXPECT_EQ(placed("auto", {"sm_80"}, {90}), "cuda:0 sm_80");
  EXPECT_EQ(placed("auto", {"sm_80", "sm_86", "sm_90"}, {89}), "cuda:0 sm_86");
  EXPECT_EQ(placed("cuda:1", {}, {90, 80}), "cuda:1 sm_80");
  EXPECT_EQ(placed("sim", {}, {90}), "sim sm_90a");
}

TEST(Placement, SaysWhyNot) {
  EXPECT_EQ(placed("auto", {}, {}), "sim sm_80: no cuda; no hip");
  EXPECT_EQ(
      placed("auto", {"sm_90a"}, {100}),
      "sim sm_90a: cuda:0 (GPU, compute capability 10.0) cannot run sm_90a; compile for sm_80");
  EXPECT_EQ(placed("cuda", {}, {}), "no cuda");
  EXPECT_EQ(placed("hip", {}, {90}), "no hip");
  EXPECT_EQ(placed("auto", {"sm_86"}, {}, {"gfx942"}), "sim sm_86: no cuda");
  EXPECT_THAT(placed("cuda", {}, {75}),
              HasSubstr("cuda:0 (GPU, compute capability 7.5) can run none of gpucg's archs for "
                        "it, which are sm_80, sm_86"));
  EXPECT_THAT(placed("cuda:1", {}, {90}), HasSubstr("there is no cuda:1"));
  EXPECT_THAT(placed("cuda:1x", {}, {90}), HasSubstr("unknown device"));
}

/// Runs a ceiling's kernel on the simulator, and gives the first `count` elements that it stores.
template <class Element>
std::vector<Element> simulate(const thread::Kernel& kernel, std::uint32_t blocks,
                              std::span<const std::uint32_t> from, std::size_t count) {
  backends::Simulator simulator(ampere());
  CallMemory memory(simulator);
  std::vector<Element> to(count);
  const std::array arguments = {memory.reserve(from.size_bytes()),
                                memory.reserve(count * sizeof(Element))};
  simulator.upload(arguments[0], std::as_bytes(from));
  simulator.launch(
      {.kernel = simulator.load({kernel.name, simulator.add(backends::legalize(kernel))}),
       .grid = {blocks, 1, 1},
       .threads = static_cast<std::uint32_t>(kernel.threads),
       .arguments = arguments});
  simulator.download(std::as_writable_bytes(std::span(to)), arguments[1]);
  return to;
}

int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1))
    ++count;
  return count;
}

TEST(Ceilings, TheCopyMovesSixteenBytesPerThread) {
  const thread::Kernel kernel = copyKernel();
  std::vector<std::uint32_t> from(std::size_t{3} * 4 * kernel.threads);
  for (std::uint32_t i = 0; i < from.size(); ++i) from[i] = i;
  EXPECT_EQ(simulate<std::uint32_t>(kernel, 3, from, from.size()), from);

  const std::string ptx = backends::emitPtx(backends::legalize(kernel), ampere());
  EXPECT_EQ(occurrences(ptx, "ld.global"), 1);
  EXPECT_EQ(occurrences(ptx, "st.global"), 1);
}

TEST(Ceilings, AmdsMatrixKernelsKeepEveryProductInRegisters) {
  for (const auto& [arch, instruction] : {std::pair{"gfx942", "v_mfma"}, {"gfx1100", "v_wmma"}}) {
    const Target& target = targetNamed(arch);
    const std::string assembly = backends::backEndOf(target).assembly(
        backends::legalize(matrixKernel(target, 4096)), target);
    EXPECT_EQ(occurrences(assembly, instruction), kProductsPerRound);
    EXPECT_THAT(assembly, testing::HasSubstr(".vgpr_spill_count: 0"));
  }
}

TEST(Ceilings, TheMatrixKernelDoesTheProductsThatAreCounted) {
  constexpr int kRounds = 3;
  const thread::Kernel kernel = matrixKernel(ampere(), kRounds);
  // With no bits set every operand is 0.5, and a thread holds four sums of 16 terms per product.
  const std::vector<std::uint32_t> from(std::size_t{32} * kernel.threads);
  EXPECT_THAT(simulate<float>(kernel, 1, from, kernel.threads),
              testing::Each(0.25F * 16 * 4 * kProductsPerRound * kRounds));

  const std::string ptx =
      backends::emitPtx(backends::legalize(matrixKernel(ampere(), 4096)), ampere());
  EXPECT_GE(occurrences(ptx, "mma.sync"), kProductsPerRound);
  EXPECT_EQ(occurrences(ptx, "mma.sync") % kProductsPerRound, 0);
}

TEST(Freezing, GivesTwoSourcesAndRefusesWhatIsNotConstant) {
  constexpr auto kText = R"(graph g(w: f32[4], n: int, x: f32[N], c: f32[4]) -> (y) {
    y = sum(exp(w)) * x * n
    update c = c + 1
  })";
  const auto namesOf = [](const Source& part) {
    return mapped(part.graph.inputs, [](const graph::Input& input) { return input.name.text; });
  };
  const Frozen frozen = readFrozen(kText, std::vector<std::string>{"w"});
  EXPECT_THAT(namesOf(frozen.once), testing::ElementsAre("w"));
  EXPECT_THAT(namesOf(frozen.rest), testing::ElementsAre("n", "x", "c", "y_sum"));

  for (const auto& [name, reason] : {std::pair{"n", "no tensor input"},
                                     {"x", "sizes or strides may change"},
                                     {"c", "the graph updates it"}}) {
    EXPECT_THAT([&] { readFrozen(kText, std::vector<std::string>{name}); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(reason)));
  }
}

}  // namespace
}  // namespace gpucg::tools
