#include "runtime/executor.h"

#include <algorithm>
#include <thread>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/program/encoder.h"
#include "recorder.h"
#include "sample_program.h"

namespace gpucg::runtime {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using Shape = std::vector<std::int64_t>;

constexpr ElementType kF32 = ElementType::F32;

struct Tensors {
  Tensor x = {kF32, 160, {100, 8}};
  Tensor w = {kF32, 320, {8}};

  std::array<TensorView, 2> views() const { return {x.view(), w.view()}; }
};

Program sample() { return backends::encode(program::sampleProgram()); }

std::string codeOf(int kernel) { return concat("code", kernel); }

class ExecutorTest : public testing::Test {
 public:
  std::vector<Tensor> run(const Tensors& inputs = {}, const CallOptions& options = {}) {
    return executor.run(inputs.views(), recorder, options);
  }

  Recorder recorder;
  Executor executor{sample(), recorder, codeOf};
};

TEST_F(ExecutorTest, RunsTheStepsAndCompilesOnlyWhatItLaunches) {
  const std::vector<Tensor> outputs = run();
  EXPECT_THAT(recorder.log,
              ElementsAre("temporary 2 3200", "load code0",
                          "scale_wide [2, 1, 1] 128 0 [160, 320, 2048, 800]", "finish 0",
                          "output 3 400", "load code2",
                          "total [1, 100, 1] 128 128 [2048, 3072, 8, 7000]", "release 2 2048"));
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].address, 3072);
  EXPECT_EQ(outputs[0].sizes, Shape{100});
  EXPECT_EQ(outputs[0].strides, Shape{1});
}

TEST_F(ExecutorTest, PicksAVariantBySizeAndByAddress) {
  run({.x = {kF32, 164, {100, 8}}});
  run({.x = {kF32, 160, {100, 7}}, .w = {kF32, 320, {7}}});
  EXPECT_THAT(recorder.log,
              IsSupersetOf({"scale_any [7, 1, 1] 128 0 [164, 320, 2048, 1]",
                            "scale_any [6, 1, 1] 128 0 [160, 320, 2048, 613566757]"}));
}

TEST_F(ExecutorTest, EmptyTensorsNeedNoAddressStridesOrKernels) {
  const auto outputs = run({.x = {kF32, 0, {0, 8}, {-5, 3}}});
  EXPECT_THAT(recorder.log,
              ElementsAre("temporary 2 0", "finish 0", "output 3 0", "release 2 2048"));
  EXPECT_EQ(outputs.at(0).sizes, Shape{0});
}

TEST_F(ExecutorTest, SaysWhichKernelsItIsAboutToLoad) {
  executor.prepare(0);
  std::vector<int> missing;
  const CallOptions options = {.onMissingKernel = [&](int kernel) { missing.push_back(kernel); }};
  run({}, options);
  run({}, options);
  EXPECT_THAT(missing, ElementsAre(2));
  EXPECT_FALSE(executor.isLoaded(1));
}

TEST_F(ExecutorTest, LaunchesOneKernelForItsCaller) {
  const std::array<std::uint64_t, 3> arguments = {16, 32, 8};
  executor.launch(2, {1, 0, 1}, arguments);
  executor.launch(2, {1, 5, 1}, arguments);
  EXPECT_THAT(recorder.log, ElementsAre("load code2", "total [1, 5, 1] 128 128 [16, 32, 8, 7000]"));
  EXPECT_THAT(errorOf([&] { executor.launch(0, {1, 1, 1}, arguments); }),
              EndsWith("takes 4 arguments, but got 3"));
  EXPECT_THAT(errorOf([&] { executor.launch(2, {-1, 1, 1}, arguments); }),
              HasSubstr("needs a grid of [-1,"));
  EXPECT_THAT(errorOf([&] { executor.launch(3, {1, 1, 1}, arguments); }),
              EndsWith("has no kernel 3"));
}

TEST_F(ExecutorTest, TheStrideOfASizeOfOneIsFree) {
  EXPECT_NO_THROW(run({.x = {kF32, 160, {1, 1}, {99, -3}}, .w = {kF32, 320, {1}, {-1}}}));
}

TEST_F(ExecutorTest, RejectsBadInputsBeforeAnyWork) {
  const std::string x = "bad input at 1:13: input x is declared f32[R, C], but ";
  const std::string w = "bad input at 1:27: input w is declared f32[C] with strides [W], but ";
  const std::int64_t huge = std::int64_t{1} << 60;
  const std::vector<std::pair<Tensors, std::string>> cases = {
      {{.x = {ElementType::F16, 160, {100, 8}}}, x + "its type is f16"},
      {{.x = {kF32, 160, {800}}}, x + "its sizes are [800]"},
      {{.x = {kF32, 160, {-1, 8}}}, x + "its sizes are [-1, 8]"},
      {{.x = {kF32, 160, {100, 8}, {1}}}, x + "its sizes are [100, 8] and its strides [1]"},
      {{.x = {kF32, 162, {100, 8}}}, x + "its address is not a multiple of 4"},
      {{.x = {kF32, 160, {100, 8}, {1, 100}}},
       x + "its stride in dimension 0 is 1, not 8 (R = 100, C = 8, W = 1)"},
      {{.w = {kF32, 320, {9}}}, w + "its sizes are [9], not [8] (R = 100, C = 8, W = 1)"},
      {{.w = {kF32, 320, {8}, {-1}}},
       w + "its stride in dimension 0 is -1, and none may be negative"},
      {{.x = {kF32, 0, {100, 8}}}, "bad input at 1:13: input x has a null address"},
      {{.x = {kF32, 160, {5, 0}}, .w = {kF32, 320, {0}}},
       "bad input at 2:3: a row is empty (R = 5, C = 0, W = 1)"},
      {{.x = {kF32, 160, {huge, 8}}},
       concat("bad input at 1:13: x is too large: the bytes of [", huge,
              ", 8] overflow 64 bits (R = ", huge, ", C = 8, W = 1)")},
  };
  for (const auto& [inputs, message] : cases) EXPECT_EQ(errorOf([&] { run(inputs); }), message);
  EXPECT_THAT(errorOf([&] { executor.run({}, recorder); }),
              EndsWith("scale takes 2 inputs, but got 0"));
  EXPECT_THAT(recorder.log, IsEmpty());
}

TEST_F(ExecutorTest, AGridPastTheLimitsFailsAndLeavesNothingAllocated) {
  EXPECT_NO_THROW(run({.x = {kF32, 160, {65'535, 8}}}));
  recorder.log.clear();
  EXPECT_EQ(errorOf([&] { run({.x = {kF32, 160, {65'536, 8}}}); }),
            "unsupported at 0:0: kernel total needs a grid of [1, 65536, 1] blocks, but the device "
            "allows at most [2147483647, 65535, 65535] (R = 65536, C = 8, W = 1)");
  EXPECT_THAT(recorder.log, IsSupersetOf({"release 2 2048", "release 3 3072"}));
}

TEST_F(ExecutorTest, RefusesMisalignedMemoryAndGivesItBack) {
  recorder.misalignment = 8;
  EXPECT_THAT(errorOf([&] { run(); }), HasSubstr("memory for t is not aligned to 16 bytes"));
  EXPECT_THAT(recorder.log, ElementsAre("temporary 2 3200", "release 2 2056"));
}

TEST_F(ExecutorTest, RaisesADeviceFailureOnce) {
  const std::string failure = "bad input at 4:9: a subscript is out of bounds";
  recorder.errorWord = 1;
  EXPECT_EQ(errorOf([&] { executor.synchronize(); }), failure);
  EXPECT_EQ(errorOf([&] { executor.synchronize(); }), "no error");
  recorder.errorWord = 1;
  EXPECT_EQ(errorOf([&] { run(); }), failure);
  recorder.errorWord = 2;
  EXPECT_EQ(errorOf([&] { run(); }), "internal at 0:0: a kernel reported the unknown failure 2");
}

TEST_F(ExecutorTest, TheHookStandsInForEachLaunch) {
  Shape flops;
  const auto hook = [&](const LaunchInfo& info, const LaunchRequest& request) {
    EXPECT_EQ(request.stream, &flops);
    flops.push_back(info.flops);
  };
  run({}, {.stream = &flops, .aroundLaunch = hook});
  EXPECT_EQ(flops, (Shape{0, 1600}));
  EXPECT_THAT(recorder.log, testing::Each(testing::Not(HasSubstr("total"))));
}

TEST_F(ExecutorTest, ManyThreadsCompileEachKernelOnce) {
  Executor shared(sample(), recorder, [](int kernel) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));  // Lets the other threads arrive.
    return codeOf(kernel);
  });
  std::vector<std::jthread> threads;
  for (std::int64_t rows = 1; rows <= 8; ++rows) {
    threads.emplace_back([&, rows] {
      const Tensors inputs = {.x = {kF32, 160, {rows, 8}}};
      for (int i = 0; i < 200; ++i) {
        EXPECT_EQ(shared.run(inputs.views(), recorder).at(0).sizes, Shape{rows});
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::ranges::count(recorder.log, "load code0"), 1);
  EXPECT_EQ(std::ranges::count(recorder.log, "total [1, 5, 1] 128 128 [2048, 3072, 8, 7000]"), 200);
}

TEST_F(ExecutorTest, PrefersTheProgramsOwnCodeAndSaysIfThereIsNone) {
  Program program = sample();
  program.kernels[1].code = "stored";
  Executor compiled(program, recorder);
  compiled.prepare(1);
  EXPECT_THAT(recorder.log, ElementsAre("load stored"));
  EXPECT_THAT(errorOf([&] { compiled.prepare(0); }), EndsWith("no code for kernel scale_wide"));
  EXPECT_THAT(errorOf([&] { compiled.prepare(3); }), EndsWith("scale has no kernel 3"));
}

TEST_F(ExecutorTest, AsksAgainAfterACompilationFails) {
  int attempts = 0;
  Executor flaky(sample(), recorder, [&](int kernel) {
    if (++attempts == 1) throw Error(ErrorKind::Unsupported, "not now");
    return codeOf(kernel);
  });
  EXPECT_THAT(errorOf([&] { flaky.prepare(0); }), EndsWith("not now"));
  flaky.prepare(0);
  EXPECT_THAT(recorder.log, ElementsAre("load code0"));
}

TEST(Plan, SaysWhatACallWouldDo) {
  const Tensors inputs = {.x = {kF32, 0, {100, 8}}, .w = {kF32, 0, {8}, {3}}};
  const Plan planned = plan(sample(), inputs.views());
  using testing::FieldsAre;
  EXPECT_THAT(planned.sizes,
              ElementsAre(FieldsAre("R", 100), FieldsAre("C", 8), FieldsAre("W", 3)));
  EXPECT_THAT(planned.buffers, ElementsAre(FieldsAre(2, false, Shape{100, 8}, Shape{8, 1}, 3200),
                                           FieldsAre(3, true, Shape{100}, Shape{1}, 400)));
  EXPECT_THAT(planned.launches, ElementsAre(FieldsAre(0, ElementsAre(2, 1, 1), 6400, 0),
                                            FieldsAre(2, ElementsAre(1, 100, 1), 3200, 1600)));
  EXPECT_EQ(planned.peakBytes, 3600);
}

}  // namespace
}  // namespace gpucg::runtime
