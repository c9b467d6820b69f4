#include "runtime/cuda/device.h"

#include <set>
#include <sstream>

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "../device_error.h"
#include "stand_in/control.h"

namespace gpucg::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr const char* kLibrary = GPUCG_STAND_IN_CUDA;

StandInControl& freshControl() {
  void* const function = dlsym(dlopen(kLibrary, RTLD_NOW), "standInControl");
  return *reinterpret_cast<StandInControl* (*)()>(function)() = {};
}

class Cuda : public testing::Test {
 public:
  void TearDown() override {
    EXPECT_EQ(control.resources, 0);
    EXPECT_EQ(control.contextDepth, 0);
    EXPECT_EQ(control.captureMode, 0);
  }

  StandInControl& control = freshControl();
};

TEST_F(Cuda, ListsTheDevices) {
  const std::vector<DeviceProperties> devices = cudaDevices(kLibrary);
  ASSERT_EQ(devices.size(), 2);
  EXPECT_THAT(devices[1],
              testing::FieldsAre("Stand-in 11", 86, 108, 100'000, std::int64_t{80} << 30, 4096,
                                 1'500'000, ElementsAre(1000, 200, 30), "", "CUDA 13.0"));
}

TEST_F(Cuda, SaysWhatIsMissing) {
  EXPECT_THAT(deviceErrorOf([] { cudaDevices(GPUCG_STAND_IN_CUDA ".absent"); }),
              StartsWith("no NVIDIA driver was found: "));
  EXPECT_EQ(deviceErrorOf([] { cudaDevices("libm.so.6"); }),
            "the NVIDIA driver is too old: it has no cuInit");
  EXPECT_EQ(deviceErrorOf([] { const CudaDevice device(2, kLibrary); }),
            "there is no GPU cuda:2; the driver finds 2 GPUs");
  control.devices = 0;
  EXPECT_EQ(deviceErrorOf([] { cudaDevices(kLibrary); }), "the NVIDIA driver finds no GPU");
  control = {.failing = "cuInit", .failure = 34};
  EXPECT_THAT(deviceErrorOf([] { cudaDevices(kLibrary); }), HasSubstr("the CUDA toolkit's stub"));
}

TEST_F(Cuda, MovesMemory) {
  CudaDevice device(0, kLibrary);
  const Address a = device.allocate(8);
  const Address b = device.allocate(8);
  std::array<std::int32_t, 2> words = {5, 6};
  device.upload(a, std::as_bytes(std::span(words)));
  device.fill(b, std::byte{0xff}, 8);
  device.copy(b, a + 4, 4);
  device.download(std::as_writable_bytes(std::span(words)), b);
  EXPECT_THAT(words, ElementsAre(6, -1));
  for (const Address address : {a, b, device.allocate(0)}) device.release(address);
}

TEST_F(Cuda, LaunchesWithLargeSharedMemoryAndTheErrorWord) {
  CudaDevice device(0, kLibrary);
  const ErrorWord word = device.newErrorWord();
  EXPECT_EQ(+*word.host, 0);
  // Neither view ends with a zero.
  const std::string_view text = ".entry store and more";
  KernelHandle kernel = device.load({text.substr(7, 5), text.substr(0, 12), 65'536});
  std::string stream = "mine";
  for (const std::size_t count : {2, 100}) {
    std::vector<std::uint64_t> arguments = {word.device, 0xabcd00000000 + count};
    arguments.resize(count);
    device.launch({kernel, {4, 3, 2}, 128, 65'536, arguments, stream.data()});
    EXPECT_EQ(control.lastLaunch, "4 3 2 128 1 1 65536 mine");
    EXPECT_EQ(+*word.host, count);
  }
}

TEST_F(Cuda, MakesTensorMapsFromTheArguments) {
  CudaDevice device(0, kLibrary);
  const TensorMapInfo map = {.address = {2},
                             .elementBytes = 2,
                             .offset = {.constant = 8},
                             .sizes = {{3}, {.constant = 5}},
                             .strides = {{3}},
                             .box = {32, 4},
                             .swizzleBytes = 64};
  KernelHandle kernel = device.load({"k", ".entry k", 0, {.tensorMaps = {map}}});
  EXPECT_NE(kernel, device.load({"k", ".entry k"}));
  control.mapParameter = 4;
  std::array<std::uint64_t, 4> arguments = {device.newErrorWord().device, 0, 1600, 40};
  device.launch({.kernel = kernel, .arguments = arguments});
  EXPECT_THAT(control.lastLaunch,
              testing::EndsWith("type 1 at 1616 swizzle 2, 32 of 40, 4 of 5 by 80"));
  arguments[2] = 1602;
  EXPECT_THAT(deviceErrorOf([&] { device.launch({.kernel = kernel, .arguments = arguments}); }),
              StartsWith("cuTensorMapEncodeTiled failed while launching kernel k"));
}

TEST_F(Cuda, ZeroesBeforeEachLaunchAndAllowsLargeClusters) {
  CudaDevice device(0, kLibrary);
  const ZeroedRange range = {.address = {0}, .elementBytes = 4, .elements = {1}};
  KernelHandle kernel = device.load({"k", ".entry k", 0, {.clusterBlocks = 16, .zeroed = {range}}});
  EXPECT_TRUE(control.allowsLargeClusters);
  std::array<std::int32_t, 4> words = {7, 7, 7, 7};
  device.launch(
      {.kernel = kernel,
       .arguments = std::array<std::uint64_t, 2>{std::bit_cast<Address>(words.data()), 3}});
  EXPECT_THAT(words, ElementsAre(3, 0, 0, 7));
}

TEST_F(Cuda, OnlyAKernelThatWaitsByItselfStartsEarly) {
  const auto overlaps = [&](const KernelImage& image) {
    CudaDevice device(0, kLibrary);
    const std::array<std::uint64_t, 2> arguments = {device.newErrorWord().device, 0};
    device.launch({.kernel = device.load(image), .arguments = arguments});
    return control.lastLaunch.ends_with("overlapping");
  };
  constexpr std::string_view kWaiting = ".entry k() { griddepcontrol.wait; }";
  EXPECT_TRUE(overlaps({"k", kWaiting}));
  EXPECT_FALSE(overlaps({"k", ".entry k() {}"}));
  EXPECT_FALSE(overlaps({"k", kWaiting, 0, {.zeroed = {ZeroedRange()}}}));
  control.version = 12'020;
  EXPECT_FALSE(overlaps({"k", kWaiting}));
}

TEST_F(Cuda, LoadsAsALibraryOrElseAsAModule) {
  for (const char* failing : {"cuModuleLoadDataEx", "cuLibraryLoadData", "cuLibraryGetModule"}) {
    control = {.failing = failing, .failure = 2};
    EXPECT_EQ(deviceErrorOf([] { CudaDevice(0, kLibrary).load({"k", ".entry k"}); }), "no error");
    EXPECT_EQ(control.resources, 0);
  }
}

TEST_F(Cuda, LoadsWhatItAssembledWithoutCompiling) {
  const std::string cubin = CudaDevice(0, kLibrary).assemble(".entry k");
  EXPECT_EQ(control.compilations, 1);
  CudaDevice device(0, kLibrary);
  device.load({"k", ".entry k"}, cubin);
  EXPECT_EQ(control.compilations, 1);
  EXPECT_NO_THROW(device.load({"j", ".entry j"}, "cubin of another driver"));
  EXPECT_EQ(control.compilations, 2);
}

TEST_F(Cuda, AssemblesForItsGpuWithWhatOnlyThatHas) {
  CudaDevice device(0, kLibrary);
  const std::string own = "sm_" + std::to_string(device.properties().capability);
  EXPECT_TRUE(device.assemble(".entry k .target sm_80").ends_with("--gpu-name=" + own));
  EXPECT_TRUE(device.assemble(".entry k .target " + own + "a").ends_with("=" + own + "a"));
}

TEST_F(Cuda, AssemblesNothingThatTheCompilerRefuses) {
  CudaDevice device(0, kLibrary);
  EXPECT_EQ(device.assemble("nonsense"), "");
  control.failure = 2;
  for (const char* failing :
       {"nvPTXCompilerCreate", "nvPTXCompilerCompile", "nvPTXCompilerGetCompiledProgram"}) {
    control.failing = failing;
    EXPECT_EQ(device.assemble(".entry k"), "") << failing;
  }
}

TEST_F(Cuda, SaysWhyAKernelDoesNotLoad) {
  CudaDevice device(0, kLibrary);
  EXPECT_EQ(deviceErrorOf([&] { device.load({"k", "nonsense"}); }),
            "cuModuleLoadDataEx failed while compiling kernel k: CUDA error 218\n"
            "line 1: syntax error");
  EXPECT_EQ(deviceErrorOf([&] { device.load({"k", ".entry k", 100'001}); }),
            "kernel k needs 100001 bytes of shared memory, but Stand-in 10 has 100000 for a block");
}

TEST_F(Cuda, LoadsEqualCodeOnce) {
  CudaDevice device(0, kLibrary);
  KernelHandle first = device.load({"k", ".entry k"});
  const int resources = control.resources;
  EXPECT_EQ(device.load({"twin", ".entry k"}), first);
  EXPECT_EQ(control.resources, resources);
  EXPECT_NE(device.load({"k", ".entry k", 50'000}), first);
  EXPECT_NE(device.load({"k", ".entry j(.param .u64 j_param_0)"}), first);
}

TEST_F(Cuda, GivesEachProgramItsOwnErrorWord) {
  CudaDevice device(0, kLibrary);
  std::set<Address> addresses;
  for (int i = 0; i < 1500; ++i) {
    const ErrorWord word = device.newErrorWord();
    ASSERT_EQ(+*word.host, 0);
    device.fill(word.device, std::byte{0xff}, 4);
    ASSERT_EQ(+*word.host, -1);
    addresses.insert(word.device);
  }
  EXPECT_EQ(addresses.size(), 1500);
  EXPECT_EQ(control.resources, 3);
}

TEST_F(Cuda, FetchWaitsForItsStreamAlone) {
  CudaDevice device(0, kLibrary);
  const Address word = device.newErrorWord().device;
  device.fill(word, std::byte{7}, 4);
  std::array<std::byte, 1> element = {};
  std::string stream = "mine";
  device.fetch(element, word, stream.data());
  EXPECT_EQ(element[0], std::byte{7});
  EXPECT_EQ(control.lastWait, "mine");
}

TEST_F(Cuda, LoadsDuringACaptureButCannotFetch) {
  CudaDevice device(0, kLibrary);
  control.capturing = true;
  const std::array<std::uint64_t, 2> arguments = {device.newErrorWord().device, 1};
  device.launch({.kernel = device.load({"k", ".entry k"}), .arguments = arguments});
  std::array<std::byte, 4> element = {};
  EXPECT_THAT([&] { device.fetch(element, arguments[0], nullptr); },
              testing::ThrowsMessage<Error>(HasSubstr("cannot be captured in a CUDA graph")));
  EXPECT_EQ(control.lastWait, "");
}

TEST_F(Cuda, TimesWithEvents) {
  CudaDevice device(0, kLibrary);
  const std::array events = {device.newEvent(), device.newEvent()};
  for (CudaDevice::Event event : events) device.record(event);
  EXPECT_EQ(device.secondsBetween(events[0], events[1]), 0.25);
}

TEST_F(Cuda, NamesEveryFailureAndLeaksNothing) {
  const auto use = [] {
    CudaDevice device(0, kLibrary);
    useEveryFunction(device, {"k", ".entry k", 50'000});
  };
  EXPECT_EQ(deviceErrorOf(use), "no error");
  control.failure = 2;
  std::istringstream names(
      "cuInit cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute "
      "cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain cuCtxGetCurrent cuCtxPushCurrent_v2 "
      "cuCtxSynchronize cuMemAlloc_v2 cuMemHostAlloc cuMemHostGetDevicePointer_v2 cuMemcpyHtoD_v2 "
      "cuMemcpyDtoH_v2 cuMemcpyDtoDAsync_v2 cuMemsetD8Async cuModuleGetFunction "
      "cuFuncSetAttribute cuLaunchKernelEx cuStreamSynchronize cuEventCreate cuEventRecord "
      "cuEventSynchronize cuEventElapsedTime cuMemcpyDtoHAsync_v2 cuStreamIsCapturing "
      "cuThreadExchangeStreamCaptureMode");
  while (names >> control.failing) {
    const std::string message = deviceErrorOf(use);
    EXPECT_THAT(message, StartsWith(control.failing + " failed"));
    EXPECT_THAT(message, HasSubstr(": CUDA_ERROR_OUT_OF_MEMORY (out of memory)"));
  }
}

}  // namespace
}  // namespace gpucg::runtime
