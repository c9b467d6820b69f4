#include "lower/operators/windows.h"

#include <numeric>

#include "ir/ranges.h"
#include "lower/arithmetic.h"

namespace gpucg::lower {
namespace {

Element isWithin(Body& body, const Index& place, const Index& limit) {
  const Element isPastStart = body.test(lessEqual(0, place));
  return isPastStart & body.test(less(place, limit));
}

}  // namespace

Window Window::adaptive(const Index& size, const Index& count) {
  if (size == 0 || count == 0) return {.size = size, .count = count, .kernel = 1};
  if (const auto width = exactQuotient(size, count)) {
    return {.size = size, .count = count, .kernel = *width, .stride = *width};
  }
  // A window starts a multiple of `step / count` into its first element.
  const auto step = std::gcd(size.asConstant().value_or(1), count.asConstant().value_or(1));
  return {.size = size,
          .count = count,
          .kernel = ceilDiv(size + count - step, max(count, 1)),
          .isAdaptive = true};
}

Index Window::start(const Index& number) const {
  return isAdaptive ? floorDiv(number * size, count) : number * stride - padding;
}

Index Window::limit(const Index& number) const {
  return isAdaptive ? ceilDiv((number + 1) * size, count) : size;
}

Index Window::overlap() const {
  if (isAdaptive) return adaptive(count, size).kernel;
  return dilation == 1 ? ceilDiv(kernel, stride) : kernel;
}

Shape sizesOf(const Windows& windows) { return mapped(windows, &Window::size); }
Shape countsOf(const Windows& windows) { return mapped(windows, &Window::count); }
Shape kernelsOf(const Windows& windows) { return mapped(windows, &Window::kernel); }
Shape overlapsOf(const Windows& windows) { return mapped(windows, &Window::overlap); }

Shape settingsOf(const Call& call, std::string_view parameter, int rank, int least) {
  Shape settings = call.sizes(parameter);
  if (settings.size() == 1) settings = Shape(rank, settings.front());
  if (std::ssize(settings) != rank) {
    call.reject(parameter, fmt::format("an integer or a list of {}", rank));
  }
  for (const Index& setting : settings) {
    call.require(lessEqual(least, setting), "'{}' must be at least {}, but has {}", parameter,
                 least, toString(setting));
  }
  return settings;
}

Windows windowsOf(const Call& call, const Shape& kernel) {
  const auto rank = static_cast<int>(kernel.size());
  const bool hasStride = call.has("stride") && !call.sizes("stride").empty();
  const bool hasAmounts = call["padding"].as<std::string>() == nullptr;
  const Shape strides = hasStride ? settingsOf(call, "stride", rank, 1) : kernel;
  const Shape paddings = hasAmounts ? settingsOf(call, "padding", rank, 0) : Shape(rank, 0);
  const Shape dilations =
      call.has("dilation") ? settingsOf(call, "dilation", rank, 1) : Shape(rank, 1);
  Windows windows;
  for (int i = 0; i < rank; ++i) {
    call.require(less(0, kernel[i]), "the kernel {} must not be empty", toString(kernel));
    windows.push_back({.kernel = kernel[i],
                       .stride = strides[i],
                       .padding = paddings[i],
                       .dilation = dilations[i]});
  }
  return windows;
}

void fit(const Site& site, Windows& windows, std::span<const Index> sizes, bool mayOverhang) {
  for (std::size_t i = 0; i < windows.size(); ++i) {
    Window& window = windows[i];
    window.size = sizes[i];
    const Index padded = window.size + 2 * window.padding;
    const Index slack = padded - window.span() + (mayOverhang ? window.stride - 1 : 0);
    site.require(lessEqual(0, slack), "a window of {} does not fit in the padded size {}",
                 toString(window.span()), toString(padded));
    window.count = floorDiv(slack, window.stride) + 1;
    const Index starts = ceilDiv(window.size + window.padding, window.stride);
    if (mayOverhang && !site.facts().proves(lessEqual(window.count, starts))) {
      window.count = min(window.count, starts);
    }
  }
}

Tap tapOf(Body& body, const Windows& windows, std::span<const Index> window,
          std::span<const Index> inKernel) {
  Tap tap{.window = {window.begin(), window.end()},
          .inKernel = {inKernel.begin(), inKernel.end()},
          .exists = body.constant(Type::Bool, 1)};
  for (std::size_t i = 0; i < windows.size(); ++i) {
    tap.element.push_back(windows[i].start(window[i]) + inKernel[i] * windows[i].dilation);
    tap.exists = tap.exists & isWithin(body, tap.element[i], windows[i].limit(window[i]));
  }
  return tap;
}

Tap tapOn(Body& body, const Windows& windows, std::span<const Index> element,
          std::span<const Index> which) {
  Tap tap{.element = {element.begin(), element.end()}, .exists = body.constant(Type::Bool, 1)};
  for (std::size_t i = 0; i < windows.size(); ++i) {
    const Window& window = windows[i];
    const Index padded = element[i] + window.padding;
    Index limit = window.count;
    if (window.isAdaptive) {
      // The windows that hold an element are themselves an adaptive window.
      const Window holders = Window::adaptive(window.count, window.size);
      tap.window.push_back(holders.start(element[i]) + which[i]);
      tap.inKernel.push_back(element[i] - window.start(tap.window[i]));
      limit = holders.limit(element[i]);
    } else if (window.dilation == 1) {
      tap.window.push_back(floorDiv(padded, window.stride) - which[i]);
      tap.inKernel.push_back(mod(padded, window.stride) + which[i] * window.stride);
      tap.exists = tap.exists & body.test(less(tap.inKernel[i], window.kernel));
    } else {
      const Index start = padded - which[i] * window.dilation;
      tap.window.push_back(floorDiv(start, window.stride));
      tap.inKernel.push_back(which[i]);
      tap.exists = tap.exists & body.test(equal(mod(start, window.stride), 0));
    }
    tap.exists = tap.exists & isWithin(body, tap.window[i], limit);
  }
  return tap;
}

}  // namespace gpucg::lower
