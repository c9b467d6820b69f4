#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sched/emit/kernel_writer.h"

namespace gpucg::sched {

/// `base + shift`. The constant stays apart, so that a thread's elements share their base and the
/// constant can end in an instruction's immediate field.
struct Coordinate {
  std::optional<Value> base;
  std::int64_t shift = 0;

  Coordinate operator+(std::int64_t more) const { return {.base = base, .shift = shift + more}; }
  Value as(thread::Builder& builder, Type type) const;
};

/// Computes index expressions. All that is uniform in them comes from the host.
class IndexEmitter {
 public:
  using Leaves = std::function<Coordinate(const Atom&)>;

  /// What it computes is right wherever the facts hold, and harmless elsewhere.
  IndexEmitter(KernelWriter& writer, Facts facts, const VariableMap& names);

  /// The low bits of the value.
  Value emit(const Index& index, Type type, const Leaves& leaves);
  Value test(const Condition& condition, const Leaves& leaves);

 private:
  /// A uniform coefficient times atoms that are not.
  struct Monomial {
    Index coefficient;
    std::vector<Atom> factors;
  };
  struct Analysis {
    Index uniform;
    std::vector<Monomial> monomials;
    std::optional<Type> exactType;
    std::optional<bool> mayBeNegative;
  };

  Analysis& analysisOf(const Index& index);
  Type exactTypeOf(const Index& index);
  bool mayBeNegative(const Index& index);

  Coordinate split(const Index& index, Type type, const Leaves& leaves);
  Coordinate emit(const Atom& atom, const Leaves& leaves);
  Value scaled(Value value, const Index& coefficient);

  KernelWriter& writer_;
  Facts facts_;
  std::map<Atom, std::string> names_;
  std::unordered_map<Index, Analysis, IndexHash> analyses_;
};

}  // namespace gpucg::sched
