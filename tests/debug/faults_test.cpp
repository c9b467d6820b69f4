// Plants faults in the compiler, for the check across passes and the minifier to find.

#include <csignal>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/sim/simulator.h"
#include "ir/graph/parser.h"
#include "ir/graph/printer.h"
#include "sched/analysis/uses.h"
#include "tools/debug/edits.h"
#include "tools/debug/minifier.h"

namespace gpucg::tools {
namespace {

using testing::HasSubstr;

/// A chain of `count` statements from `v0` to `last`. The one in the middle is `odd`, of `p`.
std::string chain(int count, std::string_view odd) {
  constexpr std::array kSteps = {
      "tanh(p) + w", "p * 0.5 - v0",         "flip(p, [1])", "p - mean(p, 1, keepdim=true)",
      "t(t(p) + 1)", "where(v0 > 0, p, -p)", "sin(p) * w"};
  std::string text;
  for (int i = 1; i <= count; ++i) {
    std::string step(i == count / 2 ? odd : kSteps.at(i % kSteps.size()));
    for (std::size_t at = 0; (at = step.find('p', at)) != std::string::npos; ++at) {
      if (at == 0 || std::isalpha(step[at - 1]) == 0)
        step.replace(at, 1, fmt::format("v{}", i - 1));
    }
    text += fmt::format("  {} = {}\n", i == count ? "last" : fmt::format("v{}", i), step);
  }
  return text;
}

std::string graphOf(std::string_view name, const std::string& body) {
  return fmt::format("graph {}(v0: f32[6, 20], w: f32[20]) -> (last) {{\n{}}}\n", name, body);
}

Specimen plain(std::string_view odd, int count = 200) {
  return {graph::parse(graphOf("g", chain(count, odd)))};
}

Specimen branching(std::string_view odd) {
  return {graph::parse(graphOf("taken", chain(100, odd)) + graphOf("other", chain(1, "p + w")) +
                       graphOf("g", chain(99, "cond(sum(w * w) > 0, taken, other, [p, w])")))};
}

void swapExtrema(loop::Block& block) {
  for (loop::Nest& nest : block.nests) {
    for (loop::Node& node : nest.nodes) {
      if (node.kind == loop::NodeKind::Apply && node.op == Scalar::Max) node.op = Scalar::Min;
    }
  }
}

void swapExtrema(thread::Block& block) {
  for (thread::Instruction& instruction : block) {
    if (instruction.op == thread::Op::Apply && instruction.scalar == Scalar::Max) {
      instruction.scalar = Scalar::Min;
    }
    swapExtrema(instruction.body);
    swapExtrema(instruction.otherwise);
  }
}

void swapExtremaInBranches(loop::Module& module) {
  for (loop::Control& control : module.controls) {
    sched::forEachBlock(control, [](loop::Block& inner, auto) { swapExtrema(inner); });
  }
}

/// Takes `a % n` for `min(a, n - 1)`, as if `a` were known to be small.
void simplifyRemainders(loop::Module& module) {
  for (loop::Nest& nest : module.nests) {
    for (loop::Node& node : nest.nodes) {
      for (Index& index : node.indices) {
        const std::optional<Atom> atom = index.asAtom();
        if (atom && atom->kind() == AtomKind::Mod) index = min(atom->left(), atom->right() - 1);
      }
    }
  }
}

struct Fault {
  std::string pass;
  std::function<void(loop::Module&)> spoil;
};

Procedure procedureWith(const Fault& fault) {
  const auto compileWrongly = [fault](std::string_view text, const lower::PassHook& hook) {
    const Source source = readSource(text, {}, [&](std::string_view pass, loop::Module& module) {
      if (pass == fault.pass) fault.spoil(module);
      if (hook) hook(pass, module);
    });
    Compilation compilation = compile(source, allTargets().front());
    if (fault.pass == "fusion") {
      loop::Module fused = compilation.scheduled.fused;
      fault.spoil(fused);
      compilation.scheduled = sched::schedule(fused, *compilation.target, {.isFused = true});
    }
    for (program::KernelEntry& kernel : compilation.scheduled.program.kernels) {
      if (fault.pass == "scheduling") swapExtrema(kernel.code.body.edit());
    }
    return compilation;
  };
  return {.compile = compileWrongly,
          .openDevice =
              [](const Target& target) { return std::make_unique<backends::Simulator>(target); },
          .passTrials = 1};
}

Symptom examine(const Specimen& specimen, const Procedure& procedure) {
  return Examination(specimen.graph, procedure).of(specimen);
}

const std::string kFirstPass(lower::allPasses().front().name);
const std::string kLastPass(lower::allPasses().back().name);
const auto kSwap = [](loop::Module& module) { swapExtrema(module); };

/// Gives the small graph.
std::string expectFound(const Specimen& specimen, const Fault& fault, std::string_view value) {
  EXPECT_EQ(countStatements(specimen.graph), 200);
  const Procedure procedure = procedureWith(fault);
  const Symptom symptom = inIsolation([&] { return examine(specimen, procedure); }, 60);
  EXPECT_EQ(symptom.pass, fault.pass) << toString(symptom);
  EXPECT_THAT(symptom.message, testing::AllOf(HasSubstr(value), HasSubstr("off by")));

  const Minified small = minify(specimen, procedure);
  EXPECT_EQ(small.symptom.pass, fault.pass);
  EXPECT_LE(countStatements(small.specimen.graph), 5) << toString(small.specimen.graph);
  return toString(small.specimen.graph);
}

TEST(PlantedFault, InAGraphPass) {
  EXPECT_THAT(expectFound(plain("maximum(p, w)"), {kFirstPass, kSwap}, "v100["),
              testing::AllOf(HasSubstr("maximum"), testing::Not(HasSubstr("20"))));
}

TEST(PlantedFault, InTheSimplificationOfIndices) {
  EXPECT_THAT(expectFound(plain("roll(p, 1, 1)"), {kLastPass, simplifyRemainders}, "v100["),
              HasSubstr("roll"));
}

TEST(PlantedFault, InFusion) {
  EXPECT_THAT(expectFound(plain("maximum(p, w)"), {"fusion", kSwap}, "["), HasSubstr("maximum"));
}

TEST(PlantedFault, InASchedule) {
  EXPECT_THAT(expectFound(plain("maximum(p, w)"), {"scheduling"}, "["), HasSubstr("maximum"));
}

TEST(PlantedFault, InASubgraph) {
  // The value that it names is inside the branch, which is the 49th statement's.
  EXPECT_THAT(expectFound(branching("maximum(p, w)"), {kFirstPass, swapExtremaInBranches}, "v50"),
              testing::AllOf(HasSubstr("cond("), HasSubstr("maximum")));
}

TEST(PassCheck, NamesEachPassThatGoesWrong) {
  for (const lower::Pass& pass : lower::allPasses()) {
    const Procedure procedure = procedureWith({std::string(pass.name), kSwap});
    EXPECT_EQ(examine(plain("maximum(p, w)", 4), procedure).pass, pass.name);
  }
}

TEST(PassCheck, FindsNothingInARightCompiler) {
  EXPECT_EQ(toString(examine(branching("maximum(p, w)"), procedureWith({}))), "no failure");
}

TEST(PassCheck, LetsASumChangeItsOrderButNotItsTerms) {
  const Specimen specimen = {graph::parse("graph g(x: f16[500, 9]) -> (y) { y = sum(x, 1) }")};
  const auto reindex = [](const std::function<Index(Index)>& term) {
    return procedureWith({kFirstPass, [term](loop::Module& module) {
                            for (loop::Node& node : module.nests.front().nodes) {
                              if (node.kind == loop::NodeKind::Load)
                                node.indices[1] = term(node.indices[1]);
                            }
                          }});
  };
  EXPECT_FALSE(
      examine(specimen, reindex([](const Index& k) { return mod(4 * k, 9); })).isFailure());
  EXPECT_EQ(examine(specimen, reindex([](const Index& k) { return max(k, 1); })).pass, kFirstPass);
}

Fault changingConstant(double factor) {
  return {kFirstPass, [factor](loop::Module& module) {
            for (loop::Node& node : module.nests.back().nodes) {
              if (node.kind != loop::NodeKind::Constant) continue;
              node.constant = Number::ofReal(Type::F32, node.constant.real() * factor);
            }
          }};
}

TEST(PassCheck, TakesATolerance) {
  const Specimen specimen = {graph::parse("graph g(x: f32[50]) -> (y) { y = x / 3.0 }")};
  Procedure procedure = procedureWith(changingConstant(1.00001));
  EXPECT_EQ(examine(specimen, procedure).pass, kFirstPass);
  procedure.check.tolerance = 100;
  EXPECT_FALSE(examine(specimen, procedure).isFailure());
}

TEST(PassCheck, SeesInFurtherTrialsWhatTheGivenInputsHide) {
  Specimen specimen = {graph::parse("graph g(x: f32[50]) -> (y) { y = x * 3.0 }")};
  specimen.tensors["x"] = {Type::F32, {1}, std::vector<std::byte>(4)};
  Procedure procedure = procedureWith(changingConstant(2));
  EXPECT_FALSE(examine(specimen, procedure).isFailure());
  procedure.passTrials = 2;
  EXPECT_THAT(examine(specimen, procedure).message, HasSubstr("in trial 2"));
}

bool hasMaximum(const loop::Module& module) {
  return std::ranges::any_of(module.nests, [](const loop::Nest& nest) {
    return std::ranges::count(nest.nodes, Scalar::Max, &loop::Node::op) > 0;
  });
}

TEST(Minifier, ShrinksACrash) {
  const auto crash = [](loop::Module& module) {
    if (hasMaximum(module)) static_cast<void>(std::raise(SIGKILL));
  };
  const Minified small = minify(plain("maximum(p, w)", 30), procedureWith({"lowering", crash}));
  EXPECT_EQ(toString(small.symptom), "a crash: Killed");
  EXPECT_EQ(countStatements(small.specimen.graph), 1);
}

TEST(Minifier, KeepsToOneInternalError) {
  const auto fail = [](loop::Module& module) {
    ensure(!hasMaximum(module), "{} has a maximum", module.buffers.back().name);
    internalError("anything else");
  };
  const Minified small = minify(plain("maximum(p, w)", 30), procedureWith({"lowering", fail}));
  EXPECT_THAT(small.symptom.message, HasSubstr("has a maximum"));
  EXPECT_EQ(countStatements(small.specimen.graph), 1);
}

TEST(Minifier, KeepsTheValuesThatAFailureNeeds) {
  // Random inputs never reach the bound, so only the graph's own values show that it has moved.
  const Specimen specimen = {graph::parse(R"(graph g(x: f32[N]) -> (y) {
    a = abs(x)
    b = a + 1
    c = b * 1000
    y = clamp_max(c, 100)
  })"),
                             {{"N", 64}}};
  const auto spoil = [](loop::Module& module) {
    for (loop::Nest& nest : module.nests) {
      for (loop::Node& node : nest.nodes) {
        if (node.constant.real() == 100) node.constant = Number::ofReal(Type::F32, 101);
      }
    }
  };
  const Minified small = minify(specimen, procedureWith({kFirstPass, spoil}));
  EXPECT_EQ(countStatements(small.specimen.graph), 1) << toString(small.specimen.graph);
  EXPECT_EQ(small.specimen.tensors.size(), 1);
}

}  // namespace
}  // namespace gpucg::tools
