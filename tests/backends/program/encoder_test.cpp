#include "backends/program/encoder.h"

#include <algorithm>
#include <limits>
#include <random>

#include <gtest/gtest.h>

#include "ir/program/printer.h"
#include "ir/program/verifier.h"
#include "runtime/error.h"
#include "runtime/plan.h"

namespace gpucg::backends {
namespace {

using program::Choose;
using program::Launch;
using program::Program;
using program::Step;
using Values = std::vector<std::int64_t>;

/// Its symbols A, B and C are the sizes of an empty input, so that they can be huge.
Program programWith(std::vector<Step> steps) {
  const std::vector<Index> sizes = {0, Index::size("A"), Index::size("B"), Index::size("C")};
  return {.name = "test",
          .buffers = {{"x", Type::U8, BufferRole::Input, sizes, {0, 0, 0, 0}}},
          .kernels = {{.code = {.name = "k", .threads = 32}}},
          .steps = std::move(steps)};
}

/// A launch that makes a value visible in the plan.
Launch report(const Index& value) { return {.bytes = value}; }

/// The reported values, by bytecode that has been through its bytes. Nothing if the input is bad.
std::optional<Values> byBytecode(const Program& program, const SizeValues& sizes) {
  program::verify(program);
  const runtime::Program flat = runtime::deserialize(runtime::serialize(encode(program)));
  const Values shape = {0, sizes.at("A"), sizes.at("B"), sizes.at("C")};
  const Values strides(4);
  const runtime::TensorView input = {runtime::ElementType::U8, 0, shape, strides};
  try {
    Values values;
    for (const auto& launch : runtime::plan(flat, std::array{input}).launches) {
      values.push_back(launch.bytes);
    }
    return values;
  } catch (const runtime::Error& error) {
    EXPECT_EQ(error.kind(), runtime::ErrorKind::BadInput);
    return std::nullopt;
  }
}

void walk(const std::vector<Step>& steps, const SizeValues& sizes, Values& values) {
  const auto holds = [&](const Condition& condition) {
    return satisfies(evaluate(condition.value, sizes), condition.relation);
  };
  for (const Step& step : steps) {
    if (const auto* launch = std::get_if<Launch>(&step)) {
      values.push_back(evaluate(launch->bytes, sizes));
    } else if (const auto* requirement = std::get_if<Requirement>(&step)) {
      if (std::ranges::none_of(requirement->anyOf, holds)) badInput({}, "unmet");
    } else {
      const auto chosen = std::ranges::find_if(
          std::get<Choose>(step).variants,
          [&](const auto& variant) { return std::ranges::all_of(variant.guards, holds); });
      walk(chosen->steps, sizes, values);
    }
  }
}

std::optional<Values> byEvaluation(const Program& program, const SizeValues& sizes) {
  try {
    Values values;
    walk(program.steps, sizes, values);
    return values;
  } catch (const Error&) {
    return std::nullopt;
  }
}

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) {}

  SizeValues sizes() { return {{"A", size()}, {"B", size()}, {"C", size()}}; }

  Index expression(int depth) {
    if (depth == 0) {
      return below(3) == 0 ? Index(below(13) - 4)
                           : Index::size({static_cast<char>('A' + below(3))});
    }
    const Index a = expression(depth - 1);
    const Index b = expression(static_cast<int>(below(depth)));
    const std::int64_t choice = below(7);
    if (choice == 0 || b == 0) return a + b;
    if (choice == 1) return a - b;
    if (choice == 2) return a * b;
    constexpr std::array kKinds = {AtomKind::FloorDiv, AtomKind::Mod, AtomKind::Min, AtomKind::Max};
    return combine(kKinds.at(choice - 3), a, b);
  }

  /// Shallow expressions recur, in branches and after them, which tries the reuse of values.
  std::vector<Step> steps(int depth) {
    std::vector<Step> steps;
    for (int i = 0; i < 3; ++i) {
      if (below(6) == 0) steps.emplace_back(Requirement{{condition(), condition(), condition()}});
      if (depth > 0 && below(2) == 0) {
        steps.emplace_back(Choose{{{{condition(), condition()}, this->steps(depth - 1)},
                                   {{condition()}, this->steps(depth - 1)},
                                   {{}, this->steps(depth - 1)}}});
      }
      steps.emplace_back(report(expression(1)));
    }
    return steps;
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  std::int64_t size() {
    if (below(4) > 0) return below(6);
    return std::numeric_limits<std::int64_t>::max() >> below(40);
  }

  Condition condition() { return {expression(1), static_cast<Relation>(below(3))}; }

  std::mt19937_64 random_;
};

template <class MakeSteps>
void expectAgreement(int rounds, MakeSteps makeSteps) {
  int rejected = 0;
  for (int seed = 0; seed < rounds; ++seed) {
    Generator generator(seed);
    const Program program = programWith(makeSteps(generator));
    const SizeValues sizes = generator.sizes();
    const std::optional<Values> wanted = byEvaluation(program, sizes);
    ASSERT_EQ(byBytecode(program, sizes), wanted) << "seed " << seed << "\n" << toString(program);
    if (!wanted) ++rejected;
  }
  EXPECT_GT(rejected, rounds / 100);
  EXPECT_LT(rejected, rounds / 2);
}

TEST(Encoder, ArithmeticAndOverflowAgreeWithEvaluate) {
  expectAgreement(5000, [](Generator& g) { return std::vector<Step>{report(g.expression(4))}; });
}

TEST(Encoder, BranchesAndRequirementsAgreeWithEvaluate) {
  expectAgreement(500, [](Generator& g) { return g.steps(2); });
}

TEST(Encoder, DefinesTheConstantsOfDivision) {
  std::vector<Step> steps;
  for (const HostFunction function :
       {HostFunction::Multiplier32, HostFunction::Multiplier64, HostFunction::Shift}) {
    const std::string name = "v" + std::to_string(steps.size());
    steps.emplace_back(program::Define{name, {Index::size("A") + 1, function}});
    steps.emplace_back(report(Index::size(name)));
  }
  EXPECT_EQ(byBytecode(programWith(steps), {{"A", 6}, {"B", 0}, {"C", 0}}),
            (Values{0x24924925, 0x2492492492492493, 3}));
}

TEST(Encoder, ComputesARepeatedValueOnce) {
  const Index area = Index::size("A") * Index::size("B");
  const runtime::Program flat = encode(programWith({report(area), report(area + 1)}));
  EXPECT_EQ(std::ranges::count(flat.code, runtime::Op::Multiply, &runtime::Instruction::op), 1);
}

TEST(Encoder, TypesAreTheRuntimes) {
  for (const Type type : kAllTypes) {
    EXPECT_EQ(nameOf(toRuntime(type)), nameOf(type));
    EXPECT_EQ(byteSize(toRuntime(type)), byteSize(type));
  }
}

}  // namespace
}  // namespace gpucg::backends
