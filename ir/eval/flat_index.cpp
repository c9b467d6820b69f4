#include "ir/eval/flat_index.h"

namespace gpucg::eval {

FlatIndex::FlatIndex(const Index& index, const SizeValues& sizes, const RegisterOf& registerOf)
    : offset_(index.offset()) {
  for (const Term& term : index.terms()) {
    std::uint64_t scale = term.coefficient;
    std::vector<Atom> varying;
    for (const Atom& atom : term.factors) {
      if (atom.isUniform()) {
        scale *= gpucg::evaluate(Index(atom), sizes);
      } else {
        varying.push_back(atom);
      }
    }
    if (varying.empty()) {
      offset_ += scale;
    } else if (varying.size() == 1 && varying[0].isLeaf()) {
      scaled_.push_back({scale, registerOf(varying[0])});
    } else {
      Compound& compound = compounds_.emplace_back(Compound{.scale = scale});
      for (const Atom& atom : varying) {
        Factor& factor = compound.factors.emplace_back(Factor{.kind = atom.kind()});
        factor.operands.emplace_back(atom.isLeaf() ? Index(atom) : atom.left(), sizes, registerOf);
        if (!atom.isLeaf()) factor.operands.emplace_back(atom.right(), sizes, registerOf);
      }
    }
  }
}

std::int64_t FlatIndex::valueOf(const Factor& factor, const Estimate* registers) {
  const std::int64_t a = factor.operands.front()(registers);
  if (factor.operands.size() == 1) return a;
  const std::int64_t b = factor.operands.back()(registers);
  if (factor.kind == AtomKind::Min) return std::min(a, b);
  if (factor.kind == AtomKind::Max) return std::max(a, b);
  if (b <= 0) return 0;
  const bool roundsUp = a % b < 0;
  if (factor.kind == AtomKind::FloorDiv) return a / b - (roundsUp ? 1 : 0);
  return a % b + (roundsUp ? b : 0);
}

std::uint64_t FlatIndex::sumOfCompounds(const Estimate* registers) const {
  std::uint64_t sum = 0;
  for (const Compound& compound : compounds_) {
    std::uint64_t product = compound.scale;
    for (const Factor& factor : compound.factors) product *= valueOf(factor, registers);
    sum += product;
  }
  return sum;
}

}  // namespace gpucg::eval
