#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/eval/estimate.h"
#include "ir/index/index.h"

namespace gpucg::eval {

/// An index expression with the sizes filled in, and registers in place of its other leaves.
class FlatIndex {
 public:
  using RegisterOf = std::function<int(const Atom&)>;

  FlatIndex(const Index& index, const SizeValues& sizes, const RegisterOf& registerOf);

  /// It wraps on overflow, which unspecified values may cause.
  std::int64_t operator()(const Estimate* registers) const {
    std::uint64_t sum = offset_;
    for (const auto& [scale, source] : scaled_) sum += scale * registers[source].integer.value;
    if (!compounds_.empty()) sum += sumOfCompounds(registers);
    return static_cast<std::int64_t>(sum);
  }

 private:
  struct Scaled {
    std::uint64_t scale;
    int source;
  };
  /// A leaf has one operand, and any other atom two.
  struct Factor {
    AtomKind kind;
    std::vector<FlatIndex> operands;
  };
  struct Compound {
    std::uint64_t scale;
    std::vector<Factor> factors;
  };

  static std::int64_t valueOf(const Factor& factor, const Estimate* registers);
  std::uint64_t sumOfCompounds(const Estimate* registers) const;

  std::uint64_t offset_;
  std::vector<Scaled> scaled_;
  std::vector<Compound> compounds_;
};

}  // namespace gpucg::eval
