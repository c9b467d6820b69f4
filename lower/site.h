#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "lower/body.h"

namespace gpucg::lower {

/// What one point of an update writes.
struct Write {
  Subscripts at;
  Element value;  ///< It is converted to the type of the base.
  /// Where it is false nothing is written. It keeps the checks of `at` alive.
  std::optional<Element> guard = {};
};

/// How the writes of an update meet the base and each other: see `loop::Update`.
struct Merging {
  std::optional<loop::Reducer> combines = {};
  bool mayCollide = true;
};

/// One use of an operator. It makes the operator's tensors and says where its errors lie.
class Site {
 public:
  using Pointwise = std::function<Element(Body&, const Subscripts&)>;
  using Summand = std::function<Element(Body&, const Subscripts& kept, const Subscripts& reduced)>;
  using Writer = std::function<Write(Body&, const Subscripts&)>;

  Site(ModuleBuilder& module, std::string_view name, Location location)
      : module_(module), name_(name), location_(location) {}

  std::string_view name() const { return name_; }
  Location location() const { return location_; }
  const Facts& facts() const { return module_.facts(); }
  ModuleBuilder& module() const { return module_; }

  /// `role` names the buffer, if the operator makes more than one.
  Tensor define(const Shape& shape, const Pointwise& element, std::string_view role = {}) const;
  Tensor reduce(loop::Reducer reducer, const Shape& kept, const Shape& reduced,
                const Summand& element, std::string_view role) const;
  /// The elements of `source`, rearranged.
  Tensor view(const Tensor& source, const Shape& shape,
              const std::function<Subscripts(Subscripts)>& sourceOf) const;
  /// A buffer of its own for a tensor, broadcast to `shape` and cast to `type`, or for a number.
  Tensor copy(const Value& source, const Shape& shape, Type type) const;
  /// `reducer` along `dim`, up to and with each element. Sums and products of 16-bit floats are
  /// `f32`. A sum starts again wherever `segment`, a sorted `i64`, changes.
  Tensor scan(loop::Reducer reducer, const Shape& shape, int dim, const Pointwise& element,
              std::string_view role, const Pointwise& segment = {}) const;
  /// For each place, where along `dim` the element lies that a stable sort would put there.
  Tensor sortOrder(const Shape& shape, int dim, bool descends, const Pointwise& key) const;
  /// `base`, after one write for each element of `points`.
  Tensor update(const Tensor& base, const Shape& points, const Writer& write,
                Merging merging = {}) const;

  /// Has the host wait for the tensor's one element.
  Operand fetch(const Tensor& source) const;
  /// The same for an integer that cannot be negative, so that it may serve as a size.
  Index fetchCount(const Tensor& source) const;

  template <class... Args>
  Failure failure(fmt::format_string<Args...> text, Args&&... args) const {
    return {.message = fmt::format("{}: {}", name_, fmt::format(text, std::forward<Args>(args)...)),
            .location = location_};
  }

  template <class... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) const {
    badInput(location_, "{}", failure(text, std::forward<Args>(args)...).message);
  }

  /// Proves a condition on sizes now, or has every call check it.
  template <class... Args>
  void require(const Condition& condition, fmt::format_string<Args...> text, Args&&... args) const {
    requireAny({condition}, failure(text, std::forward<Args>(args)...));
  }
  void requireAny(std::vector<Condition> anyOf, Failure failure) const;

  /// Gives the simpler of the two. `what` names them in the plural.
  Index requireEqual(const Index& a, const Index& b, std::string_view what) const;
  void requireShape(const Tensor& tensor, const Shape& shape, std::string_view what) const;
  /// A size that is not known to stretch must equal the other, even if it turns out to be 1.
  Shape broadcast(const Shape& a, const Shape& b) const;
  void requireBroadcastsTo(const Shape& from, const Shape& to) const;
  /// The same for one dimension.
  void requireStretch(const Index& from, const Index& to, const Failure& mismatch) const;

 private:
  Tensor along(const Shape& shape, int dim, const Pointwise& element, std::string_view role) const;
  Tensor onlyElementOf(const Tensor& source) const;

  ModuleBuilder& module_;
  std::string_view name_;
  Location location_;
};

}  // namespace gpucg::lower
