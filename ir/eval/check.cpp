#include "ir/eval/check.h"

#include <algorithm>

#include <fmt/format.h>

#include "ir/eval/evaluator.h"
#include "ir/eval/random_bits.h"
#include "ir/eval/rounding.h"
#include "ir/eval/sample.h"
#include "ir/eval/shapes.h"

namespace gpucg::eval {
namespace {

using loop::Module;
using loop::Nest;
using loop::NodeKind;

/// Picking and comparing an element takes about as long as this many steps.
constexpr std::int64_t kStepsPerComparison = 3;

struct Verdict {
  bool isAllowed;
  bool isBounded;
  double share;
};

double shareOf(double error, double bound, bool isAllowed) {
  const double share = error <= 0 ? 0 : error / bound;
  if (isAllowed) return std::isnan(share) ? 0 : std::min(share, 1.0);
  return std::isnan(share) ? kInfinity : std::max(share, std::nextafter(1.0, 2.0));
}

Verdict judge(Type type, double got, const RealEstimate& wanted) {
  const RealEstimate stored = nearest(type, wanted);
  const bool isAllowed = stored.allows(got);
  // The rounding of the store would use up every bound, so it is left out of the share.
  const double error = std::abs(got - wanted.value) - gapAt(type, got) / 2;
  const double bound = std::abs((got < wanted.value ? wanted.low : wanted.high) - wanted.value);
  return {isAllowed, stored.isFinite() || stored.isExact(), shareOf(error, bound, isAllowed)};
}

Verdict judge(Type type, std::int64_t got, const IntegerEstimate& wanted) {
  const auto all = IntegerEstimate::anything(type, 0);
  const auto distance = [&](std::int64_t x) {
    return std::abs(static_cast<double>(__int128_t{x} - wanted.value));
  };
  const double bound = distance(got < wanted.value ? wanted.low : wanted.high);
  const bool isBounded = wanted.low > all.low || wanted.high < all.high;
  return {wanted.allows(got), isBounded, shareOf(distance(got), bound, wanted.allows(got))};
}

Mismatch mismatchAt(const Buffer& buffer, const HostTensor& tensor, std::int64_t element,
                    const Estimate& wanted) {
  Mismatch mismatch = {.buffer = buffer.name, .location = buffer.location};
  const Estimate got = readElement(tensor, element);
  mismatch.subscripts.resize(tensor.sizes.size());
  for (std::size_t i = tensor.sizes.size(); i-- > 0;) {
    mismatch.subscripts[i] = element % tensor.sizes[i];
    element /= tensor.sizes[i];
  }
  if (isFloat(buffer.type)) {
    const RealEstimate& real = wanted.real;
    mismatch.got = Number::ofReal(buffer.type, got.real.value);
    mismatch.wanted = Number::ofReal(buffer.type, real.value);
    mismatch.low = Number::ofReal(buffer.type, real.isOnlyNaN() ? kNaN : real.low);
    mismatch.high = Number::ofReal(buffer.type, real.isOnlyNaN() ? kNaN : real.high);
  } else {
    // A stored bool may be any byte.
    mismatch.got =
        Number::ofInteger(got.integer.value > 1 ? Type::I64 : buffer.type, got.integer.value);
    mismatch.wanted = Number::ofInteger(buffer.type, wanted.integer.value);
    mismatch.low = Number::ofInteger(buffer.type, wanted.integer.low);
    mismatch.high = Number::ofInteger(buffer.type, wanted.integer.high);
  }
  return mismatch;
}

class Checker {
 public:
  Checker(const Module& module, const Module& fused, const SizeValues& sizes,
          std::span<const HostTensor> inputs, const Observed& observed, const CheckOptions& options)
      : module_(module),
        fused_(fused),
        sizes_(sizes),
        inputs_(inputs),
        observed_(observed),
        seed_(options.seed),
        budget_(options.budget),
        buffersLeft_(std::ssize(observed)) {}

  CheckReport run() && {
    for (const BufferId output : module_.outputs) {
      ensure(observed_.contains(output), "{} was not observed", module_.buffers[output].name);
    }
    for (const auto& [id, tensor] : observed_) checkFit(module_.buffers.at(id), sizes_, tensor);
    for (std::size_t kernel = 0; kernel < fused_.nests.size(); ++kernel) checkKernel(kernel);
    ensure(buffersLeft_ == 0, "no kernel stores one of the observed buffers");
    return std::move(report_);
  }

 private:
  /// The buffers that the kernel loads, and those loaded by the kernels behind any that was not
  /// observed.
  std::vector<bool> loadsOf(std::size_t kernel) const {
    std::vector<bool> loads(fused_.buffers.size());
    const auto isHidden = [&](const loop::Store& store) {
      return loads[store.buffer] && !observed_.contains(store.buffer);
    };
    for (std::size_t i = kernel + 1; i-- > 0;) {
      if (i != kernel && std::ranges::none_of(fused_.nests[i].stores, isHidden)) continue;
      for (const loop::Node& node : fused_.nests[i].nodes) {
        if (node.kind == NodeKind::Load) loads[node.buffer] = true;
      }
    }
    return loads;
  }

  /// What a kernel loads is exact. It may also have inlined a tensor that it loads, if that is an
  /// elementwise function of its other loads.
  std::vector<Given> givenTo(std::size_t kernel) const {
    const std::vector<bool> loads = loadsOf(kernel);
    std::vector<Given> given(module_.buffers.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) given[i].tensor = &inputs_[i];
    std::vector<bool> isAtHand = loads;
    for (const Nest& nest : module_.nests) {
      const BufferId id = nest.stores.front().buffer;
      const bool canInline = std::ranges::all_of(nest.nodes, [&](const loop::Node& node) {
        return node.kind == NodeKind::Load ? isAtHand[node.buffer] : node.kind != NodeKind::Reduce;
      });
      if (canInline) isAtHand[id] = true;
      if (const auto found = observed_.find(id); loads[id] && found != observed_.end()) {
        given[id] = {.tensor = &found->second, .mayBeRecomputed = canInline};
      }
    }
    return given;
  }

  void checkKernel(std::size_t kernel) {
    std::vector<BufferId> targets;
    for (const loop::Store& store : fused_.nests[kernel].stores) {
      if (observed_.contains(store.buffer)) targets.push_back(store.buffer);
    }
    if (targets.empty()) return;
    std::ranges::sort(targets);
    Evaluator evaluator(module_, sizes_, givenTo(kernel), targets, Doubt::Passes);
    for (const BufferId target : targets) checkBuffer(target, evaluator);
  }

  void checkBuffer(BufferId id, Evaluator& evaluator) {
    const Shape& shape = observed_.at(id).sizes;
    const std::int64_t allowance = budget_ / buffersLeft_;
    Sample sample(shape, randomBits(seed_, id));
    for (auto added = sample.grow(allowance); !added.empty(); added = sample.grow(allowance)) {
      const std::int64_t before = evaluator.work();
      for (std::int64_t first = 0; first < std::ssize(added); first += Evaluator::kBatch) {
        const auto batch =
            std::span(added).subspan(first, std::min(Evaluator::kBatch, std::ssize(added) - first));
        compare(id, batch, evaluator.compute(id, batch));
      }
      sample.charge(evaluator.work() - before + std::ssize(added) * kStepsPerComparison);
    }
    report_.elements += countOf(shape);
    report_.checked += sample.size();
    budget_ -= std::min(sample.cost(), allowance);
    --buffersLeft_;
  }

  void compare(BufferId id, std::span<const std::int64_t> elements,
               std::span<const Estimate> wanted) {
    const HostTensor& tensor = observed_.at(id);
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const Estimate got = readElement(tensor, elements[i]);
      const Verdict verdict = isFloat(tensor.type)
                                  ? judge(tensor.type, got.real.value, wanted[i].real)
                                  : judge(tensor.type, got.integer.value, wanted[i].integer);
      report_.worstShare = std::max(report_.worstShare, verdict.share);
      if (!verdict.isBounded) ++report_.unbounded;
      if (verdict.isAllowed) continue;
      ++report_.wrong;
      if (!report_.mismatch || (id == wrongBuffer_ && elements[i] < wrongElement_)) {
        report_.mismatch = mismatchAt(module_.buffers[id], tensor, elements[i], wanted[i]);
        wrongBuffer_ = id;
        wrongElement_ = elements[i];
      }
    }
  }

  const Module& module_;
  const Module& fused_;
  const SizeValues& sizes_;
  std::span<const HostTensor> inputs_;
  const Observed& observed_;
  std::uint64_t seed_;
  std::int64_t budget_;
  std::int64_t buffersLeft_;

  CheckReport report_;
  BufferId wrongBuffer_ = 0;
  std::int64_t wrongElement_ = 0;
};

}  // namespace

CheckReport check(const Module& module, const Module& fused, const SizeValues& sizes,
                  std::span<const HostTensor> inputs, const Observed& observed,
                  const CheckOptions& options) {
  checkArguments(module, sizes, inputs);
  ensure(fused.buffers.size() >= module.buffers.size(), "fusion has dropped buffers");
  return Checker(module, fused, sizes, inputs, observed, options).run();
}

std::string toString(const Mismatch& mismatch) {
  std::string text = fmt::format("{}[{}] is {}, but should be {}", mismatch.buffer,
                                 fmt::join(mismatch.subscripts, ", "), toString(mismatch.got),
                                 toString(mismatch.wanted));
  if (mismatch.low == mismatch.high) return text;
  return text +
         fmt::format(" (allowed: {} to {})", toString(mismatch.low), toString(mismatch.high));
}

std::string toString(const CheckReport& report) {
  const std::string extent =
      report.sampled() ? fmt::format("{} of {} elements sampled", report.checked, report.elements)
                       : fmt::format("all {} elements", report.elements);
  if (!report.passed()) return fmt::format("failed: {} wrong in {}", report.wrong, extent);
  const std::string unbounded =
      report.unbounded == 0 ? "" : fmt::format(", {} without a bound", report.unbounded);
  return fmt::format("passed: {}{}, worst error {:.0f}% of its bound", extent, unbounded,
                     100 * report.worstShare);
}

}  // namespace gpucg::eval
