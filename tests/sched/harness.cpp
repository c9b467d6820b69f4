#include "harness.h"

#include <algorithm>
#include <cstdlib>
#include <regex>

#include "backends/sim/simulator.h"
#include "ir/eval/random_inputs.h"
#include "tools/compiler/executable.h"
#include "tools/compiler/placement.h"
#include "tools/compiler/sizes.h"
#include "tools/host_tensor.h"

namespace gpucg {
namespace {

std::unique_ptr<runtime::Device> openDevice(const Target& target) {
  const char* wanted = std::getenv("GPUCG_TEST_DEVICE");  // NOLINT(concurrency-mt-unsafe)
  tools::DeviceRequest request = tools::parseDevice(wanted != nullptr ? wanted : "sim");
  // A missing GPU is an error, but the archs that it cannot run stay on the simulator.
  if (tools::place(request, {}).gpu) request.kind = tools::DeviceRequest::Kind::Auto;
  const tools::Placement placement = tools::place(request, std::array{&target});
  if (placement.gpu) return runtime::openGpu(*placement.gpu);
  return std::make_unique<backends::Simulator>(target);
}

}  // namespace

std::vector<SizeValues> matrices(std::initializer_list<std::array<std::int64_t, 2>> shapes) {
  std::vector<SizeValues> sizes;
  for (const auto& [rows, columns] : shapes) sizes.push_back({{"R", rows}, {"C", columns}});
  return sizes;
}

bool passes(const program::Variant& variant, const SizeValues& sizes) {
  return std::ranges::all_of(variant.guards, [&](const Condition& guard) {
    const auto valueOf = [&](const Atom& size) {
      return sizes.contains(size.name()) ? sizes.at(size.name()) : 0;
    };
    return satisfies(evaluate(guard.value, valueOf), guard.relation);
  });
}

bool isFullRun() {
  return std::getenv("GPUCG_FULL_TESTS") != nullptr;  // NOLINT(concurrency-mt-unsafe)
}

std::vector<std::string_view> amdArchs() {
  if (!isFullRun()) return {"gfx942"};
  return {"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"};
}

sched::Options choosing(const std::string& pattern) {
  return {.advise = [pattern](const sched::Subject&, std::span<const sched::Offer> offers) {
    const std::regex wanted(pattern);
    const auto found = std::ranges::find_if(offers, [&](const sched::Offer& offer) {
      return std::regex_search(offer.summary, wanted);
    });
    const bool isProduct = offers.front().summary.find("stages") != std::string::npos;
    EXPECT_TRUE(found != offers.end() || !isProduct) << "no offer is " << pattern;
    return found == offers.end() ? 0 : static_cast<std::size_t>(found - offers.begin());
  }};
}

Harness::Harness(std::string_view arch)
    : target_(&targetNamed(arch)), device_(openDevice(*target_)) {}

tools::Compilation Harness::compile(const Case& test, const sched::Options& options) const {
  const std::string text = fmt::format("{}\ngraph g({}) -> ({}) {{\n{}\n}}", test.helpers,
                                       test.inputs, test.outputs, test.body);
  return tools::compile(tools::readSource(text), *target_, test.sizes.front(), options);
}

void Harness::expectRight(const tools::Compilation& compilation,
                          std::span<const SizeValues> allSizes, const Prepare& prepare) const {
  tools::Executable executable(compilation, *device_);
  const loop::Module& module = compilation.source.module;
  for (const SizeValues& sizes : allSizes) {
    std::vector<HostTensor> inputs(compilation.source.inputs().size());
    for (BufferId id = 0; id < std::ssize(inputs); ++id) {
      inputs[id] = tools::asLaidOut(eval::randomInput(module, sizes, id, 1),
                                    tools::stridesOf(module.buffers[id], sizes));
    }
    if (prepare) prepare(inputs);
    std::string trace;
    for (const auto& [name, value] : sizes) trace += fmt::format("{}={} ", name, value);
    SCOPED_TRACE(trace);
    const tools::Execution done =
        executable.execute(sizes, inputs, tools::Keep::OutputsAndTemporaries);
    SCOPED_TRACE(done.launches.empty()
                     ? ""
                     : compilation.program().kernels[done.launches.front().kernel].tile);
    const eval::CheckReport report = eval::check(module, compilation.scheduled.fused, sizes, inputs,
                                                 done.observed, {}, done.fetched);
    EXPECT_EQ(report.obstacle, "");
    EXPECT_TRUE(report.passed()) << toString(*report.mismatch);
  }
}

}  // namespace gpucg
