#include "programs/trial.h"

#include <functional>
#include <limits>
#include <utility>

#include "backends/sim/simulator.h"
#include "ir/eval/estimate.h"
#include "ir/eval/shapes.h"
#include "ir/graph/parser.h"
#include "ir/ranges.h"
#include "programs/dice.h"
#include "tools/compiler/placement.h"

namespace gpucg::programs {
namespace {

eval::Estimate awkwardValue(Type type, Dice& dice, bool isExtreme) {
  if (!isFloat(type)) {
    const auto top = static_cast<std::int64_t>(std::uint64_t{1} << (8 * byteSize(type) - 1));
    const std::int64_t value = isExtreme ? dice.oneOf({top, ~top}) : dice.between(-1, 2);
    return eval::exactly(Number::ofInteger(type, value));
  }
  using Limits = std::numeric_limits<double>;
  const double value = isExtreme ? dice.oneOf({Limits::quiet_NaN(), Limits::infinity(),
                                               -Limits::infinity(), 1000.0, -1000.0})
                                 : dice.oneOf({0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5});
  return eval::exactly(Number::ofReal(type, value));
}

/// A small tensor, which is repeated to fit the input.
HostTensor patternOf(const graph::Input& input, const std::function<eval::Estimate()>& draw) {
  HostTensor tensor = {.type = input.type, .sizes = eval::Shape(input.sizes.size(), 5)};
  if (!tensor.sizes.empty()) tensor.sizes.back() = 37;
  const std::int64_t count = eval::countOf(tensor.sizes);
  tensor.bytes.resize(count * byteSize(input.type));
  for (std::int64_t i = 0; i < count; ++i) writeElement(tensor, i, draw());
  return tensor;
}

/// Ties, zeros and a few extremes, which normal values never have.
HostTensor awkwardTensor(const graph::Input& input, Dice& dice) {
  const int rarity = dice.oneOf({3, 30, 1000});
  return patternOf(input, [&] { return awkwardValue(input.type, dice, dice.oneIn(rarity)); });
}

/// Positive but for a few infinities, so that a sum is NaN only if something went wrong. Among
/// zeros and both signs, nearly every sum with an infinity is.
HostTensor positiveTensor(const graph::Input& input, Dice& dice) {
  const int rarity = dice.oneOf({3, 30, 1000});
  return patternOf(input, [&] {
    const double value = dice.oneIn(rarity) ? eval::kInfinity : dice.oneOf({0.25, 0.5, 1.0});
    return eval::exactly(Number::ofReal(input.type, value));
  });
}

/// Any of the offers for the hinted sizes, and one of the best few for the others.
sched::Options schedulesOf(std::size_t choice) {
  if (choice == 0) return {};
  return {.rank = choice % 4,
          .advise = [choice](const sched::Subject&, std::span<const sched::Offer> offers) {
            return choice % offers.size();
          }};
}

/// Drops some of the kernels' variants, so that calls reach those that are meant for other sizes,
/// unaligned addresses and huge tensors.
void skipVariants(std::vector<program::Step>& steps, Dice& dice) {
  const auto isSideOfBranch = [](const program::Variant& variant) {
    return std::ranges::any_of(variant.steps, [](const program::Step& step) {
      return std::holds_alternative<program::Move>(step);
    });
  };
  for (program::Step& step : steps) {
    if (auto* repeat = std::get_if<program::Repeat>(&step)) skipVariants(repeat->body, dice);
    auto* choice = std::get_if<program::Choose>(&step);
    if (choice == nullptr) continue;
    std::vector<program::Variant>& variants = choice->variants;
    if (std::ranges::none_of(variants, isSideOfBranch)) {
      variants.erase(variants.begin(), variants.begin() + dice.below(std::ssize(variants)));
    }
    for (program::Variant& variant : variants) skipVariants(variant.steps, dice);
  }
}

/// All that the device can run.
std::vector<const Target*> targetsFor(const tools::DeviceRequest& request) {
  std::vector<const Target*> targets =
      mapped(allTargets(), [](const Target& target) { return &target; });
  if (request.kind == tools::DeviceRequest::Kind::Simulator) return targets;
  const std::optional<runtime::GpuId> gpu = tools::place(request, {}).gpu;
  if (!gpu) return targets;
  const runtime::DeviceProperties properties = runtime::listGpus(gpu->api).at(gpu->ordinal);
  std::erase_if(targets, [&](const Target* target) { return !canRun(properties, target->name); });
  return targets;
}

}  // namespace

Trial trialOf(std::uint64_t seed, const Setting& setting) {
  Dice dice(~seed);
  const tools::DeviceRequest request = tools::parseDevice(setting.device);
  const std::vector<const Target*> targets =
      setting.targets.empty() ? targetsFor(request) : setting.targets;
  const Target* target = dice.pick(targets);
  const std::size_t choice = dice.oneIn(3) ? 0 : dice.below(10'000);
  const tools::Options options = {.deterministic = dice.oneIn(4)};
  // With few multiprocessors, a block that stays for many tiles gets many.
  const int multiprocessors = dice.oneOf({2, 6, target->rates.multiprocessors});

  const bool skipsVariants = dice.oneIn(4);

  Trial trial = {.description =
                     fmt::format("{}, schedule {}, {} multiprocessors{}{}", target->name, choice,
                                 multiprocessors, options.deterministic ? ", deterministic" : "",
                                 skipsVariants ? ", later variants" : "")};
  trial.procedure = {
      .compile =
          [=](std::string_view text, const lower::PassHook& hook) {
            tools::Compilation compilation = tools::compile(tools::readSource(text, options, hook),
                                                            *target, {}, schedulesOf(choice));
            Dice losses(seed);
            if (skipsVariants) skipVariants(compilation.scheduled.program.steps, losses);
            return compilation;
          },
      .openDevice = [=](const Target&) -> std::unique_ptr<runtime::Device> {
        if (const auto gpu = tools::place(request, std::array{target}).gpu)
          return runtime::openGpu(*gpu);
        return std::make_unique<backends::Simulator>(
            *target, backends::SimulatorOptions{.seed = seed, .multiprocessors = multiprocessors});
      },
      .passTrials = 1,
      .check = {.seed = seed}};

  const Program program = generate(seed, setting.style);
  tools::Specimen specimen = {.graph = graph::parse(program.text)};
  const bool isAwkward = dice.oneIn(setting.style.isDegenerate ? 2 : 4);
  const bool isPositive = !isAwkward && setting.style.isDegenerate && dice.oneIn(2);
  for (const graph::Input& input : specimen.graph.inputs) {
    if (isPositive && isFloat(input.type)) {
      specimen.tensors[input.name.text] = positiveTensor(input, dice);
    } else if (isAwkward && !dice.oneIn(3)) {
      specimen.tensors[input.name.text] = awkwardTensor(input, dice);
    }
  }
  for (const SizeValues& sizes : program.calls) trial.calls.emplace_back(specimen).sizes = sizes;
  return trial;
}

tools::Symptom run(Trial& trial) {
  tools::Examination examination(trial.calls.front().graph, trial.procedure);
  tools::Symptom mildest = {.kind = tools::Symptom::Kind::BadInput};
  for (const tools::Specimen& call : trial.calls) {
    tools::Symptom symptom = examination.of(call);
    if (symptom.isFailure()) {
      trial.calls = {tools::Specimen(call)};
      return symptom;
    }
    if (symptom.kind <= mildest.kind) mildest = std::move(symptom);
  }
  return mildest;
}

}  // namespace gpucg::programs
