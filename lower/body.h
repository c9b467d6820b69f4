#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/loop/builder.h"
#include "lower/module_builder.h"
#include "lower/value.h"

namespace gpucg::lower {

/// The nest of one tensor while it is being written. It guards the loads and checks that lie under
/// a condition, and keeps track of which 16-bit values may be wider than their type.
class Body {
 public:
  using Define = std::function<Element()>;

  Body(ModuleBuilder& module, std::vector<loop::Axis> axes, std::vector<loop::Axis> reduced = {});
  // Elements point to their body.
  Body(const Body&) = delete;
  Body(Body&&) = delete;
  Body& operator=(const Body&) = delete;
  Body& operator=(Body&&) = delete;
  ~Body() = default;

  const Facts& facts() const { return nest_.facts(); }
  const loop::Node& operator[](loop::NodeId id) const { return nest_[id]; }

  /// A number for a 16-bit float keeps the precision of `f32`, as PyTorch's scalars do.
  Element constant(Type type, double value);
  Element index(const Index& value);
  Element test(const Condition& condition);
  Element test(const Truth& truth);
  Element load(const Tensor& tensor, Subscripts at);
  /// Loads a tensor that is broadcast to the rank of `at`.
  Element broadcast(const Tensor& tensor, std::span<const Index> at);
  Element apply(Scalar op, std::initializer_list<Element> operands, bool relaxed = false);

  /// A cast that need not round to 16 bits.
  Element convert(Element value, Type type);
  Element convert(const Operand& value, Type type);
  /// A cast that the user wrote: it rounds, and so does its operand if that could show.
  Element cast(Element value, Type type);
  Element bitcast(Element value, Type type);
  /// The value that storing it in its type would give.
  Element rounded(Element value);

  /// Sums and products of 16-bit floats are `f32`. Positions are row-major.
  Element reduce(loop::Reducer reducer, Element value);
  /// The same, up to and with each element. A sum starts again where `segment` changes.
  Element scan(loop::Reducer reducer, Element value, std::optional<Element> segment = {});
  Element sortOrder(Element key, bool descends);
  void setUpdate(const loop::Update& update) { nest_.setUpdate(update); }

  /// Guards every load and check that `define` makes.
  Element under(Element condition, const Define& define);
  /// Where the result matters, by the conditions of this nest.
  Element guard() const { return guard_; }
  /// The same, with the conditions around the nest. They are computed here when first needed.
  Element fullGuard();
  void setOuterGuard(Define define) { defineOuterGuard_ = std::move(define); }

  /// Reports `failure` if the result matters and `condition` is false. Gives whether both hold.
  Element check(Element condition, const Failure& failure);

  void noteOperator(std::string_view name);

  bool isExact(Element value) const;
  bool isAlways(Element condition) const;

  /// The nest, whose store has no buffer yet.
  loop::Nest takeNest(Element value, Location where, Subscripts at = {}) &&;
  /// The nest's tensor: a new one, unless it would be a plain copy.
  Tensor finish(Element value, std::string_view role, Location where) &&;

 private:
  Element constant(Type type, const Number& value);
  Element made(loop::NodeId id, bool exact);
  Element elementOf(const Operand& value);
  Element orderable(Element key);
  std::vector<Element> reducerOperands(loop::Reducer reducer, Element value);
  Element combined(loop::NodeKind kind, loop::Reducer reducer,
                   const std::vector<Element>& operands);

  ModuleBuilder& module_;
  loop::NestBuilder nest_;
  std::vector<loop::Axis> reduced_;
  std::set<loop::NodeId> exact_;
  std::vector<std::string> operators_;
  Element guard_;
  std::optional<Element> outerGuard_;
  Define defineOuterGuard_;
};

}  // namespace gpucg::lower
