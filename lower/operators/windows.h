#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "lower/call.h"

/// What convolutions and pools share: windows that move over the last dimensions of a tensor.
namespace gpucg::lower {

/// The windows along one dimension.
struct Window {
  Index size;    ///< Of the dimension.
  Index count;   ///< Of windows.
  Index kernel;  ///< The most taps that a window has.
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  /// Whether they are spread evenly over the dimension, with no fixed stride.
  bool isAdaptive = false;

  static Window adaptive(const Index& size, const Index& count);

  /// From a window's first tap to just past its last.
  Index span() const { return dilation * (kernel - 1) + 1; }
  /// The place of the first tap of window `number`, which may lie in the padding.
  Index start(const Index& number) const;
  /// No tap of window `number` counts from here on.
  Index limit(const Index& number) const;
  /// The most windows that may hold one element.
  Index overlap() const;
};

using Windows = std::vector<Window>;

Shape sizesOf(const Windows& windows);
Shape countsOf(const Windows& windows);
Shape kernelsOf(const Windows& windows);
Shape overlapsOf(const Windows& windows);

/// A setting for each of `rank` dimensions, written as a list or as one for all. None may be less
/// than `least`.
Shape settingsOf(const Call& call, std::string_view parameter, int rank, int least);

/// Windows by the call's `stride`, `padding` and `dilation`. Without a stride they do not overlap.
/// Their sizes and counts are not set.
Windows windowsOf(const Call& call, const Shape& kernel);

/// Sets the sizes, and the counts that fit them. With `mayOverhang`, a last window may pass the end
/// of the padding, if it starts before that padding does.
void fit(const Site& site, Windows& windows, std::span<const Index> sizes,
         bool mayOverhang = false);

/// One tap of one window, and the element under it.
struct Tap {
  Subscripts window;
  Subscripts inKernel;
  Subscripts element;
  Element exists;
};

Tap tapOf(Body& body, const Windows& windows, std::span<const Index> window,
          std::span<const Index> inKernel);
/// The taps that lie on `element`, as `which` runs over the overlaps. Gradients gather by these.
Tap tapOn(Body& body, const Windows& windows, std::span<const Index> element,
          std::span<const Index> which);

}  // namespace gpucg::lower
