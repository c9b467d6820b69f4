#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace gpucg {

/// A vector whose copies share their elements until one of them is edited.
template <class T>
class SharedVector {
 public:
  SharedVector() = default;
  // NOLINTNEXTLINE(*-explicit-*)
  SharedVector(std::vector<T> elements)
      : elements_(std::make_shared<std::vector<T>>(std::move(elements))) {}

  // NOLINTNEXTLINE(*-explicit-*)
  operator const std::vector<T>&() const { return view(); }

  auto begin() const { return view().begin(); }
  auto end() const { return view().end(); }
  std::size_t size() const { return view().size(); }
  const T& operator[](std::size_t i) const { return view()[i]; }
  const T& at(std::size_t i) const { return view().at(i); }
  const T& back() const { return view().back(); }

  /// The reference is good until this object is next copied.
  std::vector<T>& edit() {
    if (elements_.use_count() != 1) elements_ = std::make_shared<std::vector<T>>(view());
    return *elements_;
  }

 private:
  const std::vector<T>& view() const {
    static const std::vector<T> kEmpty;
    return elements_ ? *elements_ : kEmpty;
  }

  std::shared_ptr<std::vector<T>> elements_;
};

}  // namespace gpucg
