#pragma once

#include <string>
#include <utility>

#include "ir/loop/loop.h"

namespace gpucg::loop {

/// What the verifiers of modules and of nests share: the place that a complaint names.
class Inspector {
 public:
  explicit Inspector(const Module& module) : module_(module) {}

  const Module& module() const { return module_; }
  const std::string& place() const { return place_; }
  void moveTo(std::string place) { place_ = std::move(place); }

  template <class... Args>
  void expect(bool holds, fmt::format_string<Args...> text, Args&&... args) const {
    if (holds) return;
    internalError("invalid loops in {}{}: {}", module_.name, place_,
                  fmt::format(text, std::forward<Args>(args)...));
  }

  const Buffer& bufferAt(BufferId id) const;
  void expectType(std::string_view what, Type actual, Type wanted) const;
  /// The two have one type and the same sizes.
  void expectAlike(const Buffer& a, const Buffer& b) const;

 private:
  const Module& module_;
  std::string place_;
};

/// Equal sizes may be spelled differently, so only a constant difference is surely a fault.
bool mayBeEqual(const Index& a, const Index& b);

/// The rules that hold wherever the nest stands.
void verifyNest(const Nest& nest, const Inspector& inspector);

}  // namespace gpucg::loop
