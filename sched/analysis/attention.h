#pragma once

#include <optional>
#include <vector>

#include "ir/loop/dependence.h"

namespace gpucg::sched {

/// The most features that the matrices of attention can have, for it to run in one kernel.
inline constexpr int kMostFeatures = 256;

/// A nest that sums weighted values over its reduced axes, the keys, where each weight is an
/// elementwise function of inner products. Softmax attention is that, and so are its gradients.
struct Attention {
  struct Dot {
    loop::NodeId node = 0;
    loop::NodeId resident = 0;  ///< The factor that is the same for all keys.
    loop::NodeId streamed = 0;
    loop::Axis depth;
  };

  /// A product or a quotient of `scaled` and a `factor` that is the same along a row. It can wait
  /// until the sum is complete.
  struct Scale {
    loop::NodeId node = 0;
    loop::NodeId scaled = 0;
    loop::NodeId factor = 0;
  };

  /// A weight is zero unless the condition has this value, even in a row whose softmax is NaN.
  struct Gate {
    loop::NodeId condition = 0;
    bool truth = true;
  };

  struct Sum {
    loop::NodeId node = 0;
    loop::NodeId weight = 0;
    loop::NodeId values = 0;
    std::vector<Scale> ofWeight;
    std::vector<Scale> ofSum;
    std::vector<Gate> gates;  ///< Those that come after a scale of the weight.
    loop::NodeId result = 0;  ///< The sum with its scales. Nothing after it needs the softmax.
  };

  /// The weight is proportional to `power`, which is `exp(score - max)`.
  struct Softmax {
    loop::NodeId score = 0;
    loop::NodeId max = 0;
    loop::NodeId power = 0;
    std::optional<loop::NodeId> total;  ///< The sum of the powers.
    bool sparesMaskedRows = false;      ///< Whether a maximum of -inf counts as 0.
  };

  std::vector<Dot> dots;
  std::vector<Sum> sums;
  std::optional<Softmax> softmax;
  /// The stores of what is the same along the width.
  std::vector<int> rowStores;

  Type type = Type::F32;  ///< Of all factors.
  bool mayUseTf32 = false;

  loop::AxisSet batch = 0;  ///< Where the streamed factors vary, but not along the width.
  loop::AxisSet rows = 0;
  loop::AxisSet width = 0;  ///< Where only the values vary.
  loop::AxisSet keys = 0;
};

std::optional<Attention> findAttention(const loop::Nest& nest);

/// A comparison of indices, without which no term counts.
struct KeyTest {
  loop::NodeId node = 0;
  Index margin;       ///< It is not negative where terms count.
  bool truth = true;  ///< The node's value there.
};

std::vector<KeyTest> keyTestsOf(const loop::Nest& nest, const Attention& attention);

}  // namespace gpucg::sched
