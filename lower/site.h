#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "lower/body.h"

namespace gpucg::lower {

/// One use of an operator. It makes the operator's tensors and says where its errors lie.
class Site {
 public:
  using Pointwise = std::function<Element(Body&, const Subscripts&)>;
  using Summand = std::function<Element(Body&, const Subscripts& kept, const Subscripts& reduced)>;

  Site(ModuleBuilder& module, std::string_view name, Location location)
      : module_(module), name_(name), location_(location) {}

  std::string_view name() const { return name_; }
  Location location() const { return location_; }
  const Facts& facts() const { return module_.facts(); }

  /// `role` names the buffer, if the operator makes more than one.
  Tensor define(const Shape& shape, const Pointwise& element, std::string_view role = {}) const;
  Tensor reduce(loop::Reducer reducer, const Shape& kept, const Shape& reduced,
                const Summand& element, std::string_view role) const;
  /// The elements of `source`, rearranged.
  Tensor view(const Tensor& source, const Shape& shape,
              const std::function<Subscripts(Subscripts)>& sourceOf) const;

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

 private:
  void requireStretch(const Index& from, const Index& to, const Failure& mismatch) const;

  ModuleBuilder& module_;
  std::string_view name_;
  Location location_;
};

}  // namespace gpucg::lower
