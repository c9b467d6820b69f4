#include "ir/eval/random_inputs.h"

#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include <tbb/blocked_range.h>
#include <tbb/parallel_for.h>

#include "ir/eval/legal_values.h"
#include "ir/eval/random_bits.h"
#include "ir/eval/shapes.h"

namespace gpucg::eval {
namespace {

/// Turns uniform bits into normal values, along straight lines between the quantiles of a table.
class NormalTable {
 public:
  NormalTable() {
    double x = 0;
    for (std::size_t i = 0; i <= kSteps; ++i) {
      const double tail = 1 - static_cast<double>(i) / (kSteps + kLastTail);
      for (int round = 0; round < kNewtonRounds; ++round) {
        x += (std::erfc(x) - tail) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
      }
      // Dropping the last bits hides the differences between math libraries.
      quantiles_[i] = std::round(x * std::numbers::sqrt2 * 0x1p20) * 0x1p-20;
    }
  }

  /// The highest bits matter most.
  double operator()(std::uint64_t bits) const {
    const std::size_t step = (bits << 1) >> (64 - kStepBits);
    const auto rest = static_cast<std::int64_t>((bits << (1 + kStepBits)) >> 1);
    const double low = quantiles_[step];
    const double size = low + (quantiles_[step + 1] - low) * static_cast<double>(rest) * 0x1p-63;
    return std::copysign(size, std::bit_cast<double>(bits));
  }

 private:
  static constexpr int kStepBits = 10;
  static constexpr std::size_t kSteps = 1 << kStepBits;
  /// The share of a step that lies beyond the table, which so ends near 4 standard deviations.
  static constexpr double kLastTail = 0.1;
  static constexpr int kNewtonRounds = 8;

  std::array<double, kSteps + 1> quantiles_ = {};
};

const NormalTable& normal() {
  static const NormalTable table;
  return table;
}

/// Rounding each element would take most of the time, so a 16-bit one is looked up.
template <Type kType>
const std::vector<std::uint16_t>& normalHalves() {
  static const std::vector<std::uint16_t> table = [] {
    std::vector<std::uint16_t> halves(1 << 16);
    for (std::uint64_t i = 0; i < halves.size(); ++i) {
      halves[i] = halfBits(kType, normal()((2 * i + 1) << 47));
    }
    return halves;
  }();
  return table;
}

template <class Element, class Draw>
void fill(HostTensor& tensor, std::uint64_t seed, const Draw& draw) {
  constexpr std::size_t kGrain = 1 << 14;
  using Range = tbb::blocked_range<std::size_t>;
  tbb::parallel_for(Range(0, tensor.bytes.size() / sizeof(Element), kGrain),
                    [&](const Range& part) {
                      std::byte* const bytes = tensor.bytes.data();
                      for (std::size_t i = part.begin(), end = part.end(); i != end; ++i) {
                        const auto element = static_cast<Element>(draw(randomBits(seed, i)));
                        std::memcpy(bytes + i * sizeof(Element), &element, sizeof(Element));
                      }
                    });
}

void fillFloats(HostTensor& tensor, std::uint64_t seed) {
  if (tensor.type == Type::F32) {
    fill<float>(tensor, seed, normal());
  } else if (tensor.type == Type::F64) {
    fill<double>(tensor, seed, normal());
  } else {
    const std::span<const std::uint16_t> halves =
        tensor.type == Type::F16 ? normalHalves<Type::F16>() : normalHalves<Type::BF16>();
    fill<std::uint16_t>(tensor, seed, [halves](std::uint64_t bits) { return halves[bits >> 48]; });
  }
}

void fillIntegers(HostTensor& tensor, std::uint64_t seed, const std::vector<ValueRange>& ranges) {
  const auto draw = [&](std::uint64_t bits) {
    const ValueRange& range = bits % 2 == 0 ? ranges.front() : ranges.back();
    const auto count = static_cast<std::uint64_t>(range.high - range.low) + 1;
    return range.low + static_cast<std::int64_t>((__uint128_t{bits} * count) >> 64);
  };
  switch (byteSize(tensor.type)) {
    case 1:
      fill<std::int8_t>(tensor, seed, draw);
      break;
    case 2:
      fill<std::int16_t>(tensor, seed, draw);
      break;
    case 4:
      fill<std::int32_t>(tensor, seed, draw);
      break;
    default:
      fill<std::int64_t>(tensor, seed, draw);
      break;
  }
}

}  // namespace

HostTensor randomInput(const loop::Module& module, const SizeValues& sizes, BufferId input,
                       std::uint64_t seed) {
  const Buffer& buffer = module.buffers.at(input);
  HostTensor tensor = tensorFor(buffer, sizes);
  seed = randomBits(seed, 0);
  for (const char letter : buffer.name) seed = randomBits(seed, static_cast<unsigned char>(letter));
  if (isFloat(buffer.type)) {
    fillFloats(tensor, seed);
  } else if (buffer.type == Type::Bool) {
    fillIntegers(tensor, seed, {{0, 1}});
  } else {
    fillIntegers(tensor, seed, legalValues(module, sizes, input));
  }
  return tensor;
}

}  // namespace gpucg::eval
