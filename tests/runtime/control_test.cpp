#include <bit>
#include <cmath>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/program/encoder.h"
#include "ir/program/verifier.h"
#include "recorder.h"
#include "runtime/executor.h"
#include "sample_program.h"

namespace gpucg::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;

constexpr ElementType kF32 = ElementType::F32;

Program flatten(const program::Program& source) {
  program::verify(source);
  return deserialize(serialize(backends::encode(source)));
}

class Control : public testing::Test {
 public:
  std::vector<Tensor> run(const CallOptions& options = {}) {
    Executor executor(flatten(source), recorder, [](int /*kernel*/) { return "code"; });
    std::vector<Tensor> outputs =
        executor.run({std::array{x.view(), w.view()}, scalars}, recorder, options);
    std::erase(recorder.log, "load code");
    return outputs;
  }

  std::string error() {
    return errorOf([&] { run(); });
  }

  Plan planned() { return plan(flatten(source), {std::array{x.view(), w.view()}, scalars}); }

  program::Repeat& loop() { return std::get<program::Repeat>(source.steps[3]); }

  program::Program source = program::loopingProgram();
  Recorder recorder;
  Tensor x = {kF32, 160, {4}, {2}};
  Tensor w = {kF32, 320, {4}};
  std::vector<HostScalar> scalars = {std::int64_t{-3}, 6.25};
};

TEST_F(Control, RepeatsWhileTheFetchedValueSaysSo) {
  recorder.fetched = {5, 1, -1};
  const std::vector<Tensor> outputs = run();
  const auto root = std::bit_cast<std::int64_t>(2.5);
  EXPECT_THAT(recorder.log,
              ElementsAre("output 2 16", concat("begin [1, 1, 1] 128 0 [160, 2048, ", root, "]"),
                          "temporary 3 4", "test [1, 1, 1] 128 0 [2048, 3072]", "fetch 3072",
                          "release 3 3072", "output 4 16", "step [1, 1, 1] 128 0 [2048, 4096, 0]",
                          "release 2 2048", "move 4 to 2",  //
                          "temporary 3 4", "test [1, 1, 1] 128 0 [4096, 3072]", "fetch 3072",
                          "release 3 3072", "output 4 16", "step [1, 1, 1] 128 0 [4096, 4096, -3]",
                          "release 2 4096", "move 4 to 2",  //
                          "temporary 3 4", "test [1, 1, 1] 128 0 [4096, 3072]", "fetch 3072",
                          "release 3 3072", "finish [1, 1, 1] 128 0 [320, 160]", "finish 1"));
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_THAT(outputs[0], testing::FieldsAre(kF32, 4096, ElementsAre(4), ElementsAre(1)));
}

TEST_F(Control, AnInnerLoopCountsFromZeroInEachRound) {
  const Index i = Index::size("i");
  const Index j = Index::size("j");
  const program::Repeat inner = {
      "j", {}, lessEqual(j, i), {program::Launch{0, {1, 1, 1}, 10 * i + j}}};
  const program::Repeat outer = {"i", {}, less(i, 3), {inner}};
  const Program flat =
      flatten({.kernels = {{.code = {.name = "k", .threads = 32}}}, .steps = {outer}});
  const Plan rounds = plan(flat, {});
  std::vector<std::int64_t> seen;
  seen.reserve(rounds.launches.size());
  for (const LaunchInfo& launch : rounds.launches) seen.push_back(launch.bytes);
  EXPECT_THAT(seen, ElementsAre(0, 10, 11, 20, 21, 22));
  EXPECT_FALSE(rounds.isPartial);
}

TEST_F(Control, APlanStopsAtAFetchAndInAnEndlessLoop) {
  EXPECT_TRUE(planned().isPartial);
  EXPECT_EQ(planned().launches.size(), 2);
  loop().test.clear();
  loop().condition = {1};
  EXPECT_TRUE(planned().isPartial);
  EXPECT_EQ(planned().peakBytes, 32);
}

TEST_F(Control, AFetchedValueMaySizeAnOutput) {
  source.buffers[2].sizes = {Index::size("count")};
  source.steps = {program::Allocate{3}, program::Fetch{3, "count"}, program::Allocate{2},
                  program::Release{3}};
  recorder.fetched = {9, -9};
  std::vector<std::int64_t> seen;
  const auto aroundWait = [&](const std::function<void()>& wait) {
    seen.push_back(std::ssize(recorder.fetched));
    wait();
  };
  const auto onFetch = [&](int buffer, std::int64_t value) {
    seen.insert(seen.end(), {buffer, value});
  };
  EXPECT_THAT(run({.aroundWait = aroundWait, .onFetch = onFetch}).at(0).sizes, ElementsAre(9));
  EXPECT_THAT(seen, ElementsAre(2, 3, 9));
  EXPECT_THAT(error(), HasSubstr("y would have the sizes [-9]"));
  source.buffers[3].sizes = source.buffers[3].strides = {0};
  EXPECT_THAT(error(), HasSubstr("does not have exactly one element"));
}

TEST_F(Control, AFetchRaisesAFailedCheckAndReleasesAll) {
  source.failures = {{"a subscript is out of bounds", {4, 9}}};
  source.kernels[1].code.canFail = true;
  recorder.fetched = {1};
  const auto fail = [&](const LaunchInfo& info, const LaunchRequest& /*request*/) {
    recorder.errorWord = info.kernel;
  };
  EXPECT_EQ(errorOf([&] { run({.aroundLaunch = fail}); }),
            "bad input at 4:9: a subscript is out of bounds");
  EXPECT_THAT(recorder.log, IsSupersetOf({"release 2 2048", "release 3 3072"}));
}

TEST_F(Control, ChecksTheScalars) {
  scalars[1] = std::int64_t{4};
  recorder.fetched = {0};
  run();
  EXPECT_THAT(recorder.log.at(1), HasSubstr(concat(std::bit_cast<std::int64_t>(2.0))));
  scalars[0] = 1.0;
  EXPECT_EQ(error(), "bad input at 1:30: input n is declared int, but is a float");
  scalars.pop_back();
  EXPECT_THAT(error(), HasSubstr("takes 2 scalars, but got 1"));
}

TEST_F(Control, AScalarThatIsAlsoASizeMustAgreeWithIt) {
  source.scalars.push_back({"N"});
  scalars.emplace_back(std::int64_t{5});
  EXPECT_THAT(error(), HasSubstr("its sizes are [4], not [5] (S = 2, n = -3, N = 5)"));
}

TEST_F(Control, AnUpdatedInputOverlapsNothing) {
  w.address = x.address + 24;
  EXPECT_THAT(error(), HasSubstr("input x is updated, but its memory may overlap that of input w"));
  w.address = x.address - 12;
  EXPECT_THAT(error(), HasSubstr("input x is updated, but its memory may overlap that of input w"));
  w.address = x.address - 16;
  x.strides = {0};
  EXPECT_THAT(error(), HasSubstr("x is written, but its elements may overlap"));
  EXPECT_THAT(recorder.log, IsEmpty());

  recorder.fetched = {0, 0, 0};
  x.strides = {5};
  EXPECT_EQ(error(), "no error");
  w.address = x.address + 4;
  EXPECT_EQ(error(), "no error");
  x.sizes = w.sizes = {0};
  w.address = x.address;
  EXPECT_EQ(error(), "no error");
}

TEST_F(Control, AnOutputsStridesMayLeaveGapsButNotOverlap) {
  source.buffers[2].strides = {Index::signedSize("n") + 6};
  source.steps = {program::Allocate{2}};
  EXPECT_THAT(run().at(0).strides, ElementsAre(3));
  EXPECT_THAT(recorder.log, ElementsAre("output 2 40"));
  scalars[0] = std::int64_t{-6};
  EXPECT_THAT(error(), HasSubstr("y is written, but its elements may overlap"));
}

TEST(Widen, ReadsEveryType) {
  const auto widened = [](ElementType type, std::uint64_t bits) {
    return widen(type, std::as_bytes(std::span(&bits, 1)).first(byteSize(type)));
  };
  EXPECT_EQ(widened(ElementType::Bool, 2), 1);
  EXPECT_EQ(widened(ElementType::U8, ~0UL), 255);
  for (const ElementType type :
       {ElementType::I8, ElementType::I16, ElementType::I32, ElementType::I64}) {
    EXPECT_EQ(widened(type, ~1UL), -2);
  }
  EXPECT_EQ(std::bit_cast<double>(widened(kF32, std::bit_cast<std::uint32_t>(0.1F))), 0.1F);
  for (const Type type : {Type::F16, Type::BF16}) {
    for (std::uint32_t bits = 0; bits < 65'536; ++bits) {
      const double wanted = halfValue(type, static_cast<std::uint16_t>(bits));
      const std::int64_t got = widened(backends::toRuntime(type), bits);
      ASSERT_TRUE(std::isnan(wanted) ? std::isnan(std::bit_cast<double>(got))
                                     : got == std::bit_cast<std::int64_t>(wanted))
          << bits;
    }
  }
}

}  // namespace
}  // namespace gpucg::runtime
