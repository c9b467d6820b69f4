#include "sched/analysis/hints.h"

#include <algorithm>
#include <cmath>

namespace gpucg::sched {
namespace {

constexpr double kLargeElements = 1 << 24;

}  // namespace

Hints::Hints(SizeValues values, std::span<const Buffer> buffers) : values_(std::move(values)) {
  const auto isLarge = [&](const Buffer& buffer) {
    const Index elements = product(buffer.sizes);
    return !covers(elements) && (*this)(elements) >= kLargeElements;
  };
  while (large_ < kLargeElements && std::ranges::none_of(buffers, isLarge)) large_ *= 2;
}

bool Hints::covers(const Index& index) const {
  bool covered = true;
  forEachAtom(index, [&](const Atom& atom) {
    covered = covered && (atom.kind() != AtomKind::Size || values_.contains(atom.name()));
  });
  return covered;
}

// In floating point, since a product of large sizes must not overflow.
double Hints::at(const Index& index, std::string_view raised) const {
  auto sum = static_cast<double>(index.offset());
  for (const Term& term : index.terms()) {
    auto value = static_cast<double>(term.coefficient);
    for (const Atom& factor : term.factors) value *= at(factor, raised);
    sum += value;
  }
  return sum;
}

double Hints::at(const Atom& atom, std::string_view raised) const {
  if (atom.kind() == AtomKind::Size) {
    const auto found = values_.find(atom.name());
    return found == values_.end() ? large_ : static_cast<double>(found->second);
  }
  if (atom.isLeaf()) return atom.kind() == AtomKind::Variable && atom.name() == raised ? 1 : 0;
  const double a = at(atom.left(), raised);
  const double b = at(atom.right(), raised);
  if (atom.kind() == AtomKind::Min) return std::min(a, b);
  if (atom.kind() == AtomKind::Max) return std::max(a, b);
  if (b <= 0) return 0;
  const double quotient = std::floor(a / b);
  return atom.kind() == AtomKind::FloorDiv ? quotient : a - quotient * b;
}

}  // namespace gpucg::sched
