#pragma once

#include <optional>
#include <vector>

#include "lower/call.h"
#include "lower/operators/rows.h"

namespace gpucg::lower {

/// What layer, RMS, group and batch norms share. They differ in the dimensions over which they take
/// their statistics, and in those along which their weight and bias vary.
class Norm {
 public:
  /// The dimensions from `first` and before `last`.
  struct Dims {
    int first;
    int last;
  };

  /// Each has one element for each row. `scale` is one over the standard deviation.
  struct Statistics {
    std::optional<Tensor> mean;  ///< An RMS norm has none.
    Tensor scale;
  };

  struct Moments {
    Tensor mean;
    Tensor squares;  ///< The sum of the squared deviations from the mean.
  };

  struct Gradients {
    Tensor input;
    Tensor weight;
    Tensor bias;
  };

  /// Statistics vary along `rowDims` and parameters along `parameterDims`. The call's `weight` and
  /// `bias` have those elements in row-major order.
  Norm(const Call& call, Tensor x, Dims rowDims, Dims parameterDims);

  const Rows& rows() const { return rows_; }

  Moments moments() const;
  /// `1 / sqrt(squares / count + eps)`.
  Tensor scaleOf(const Tensor& squares, const Index& count) const;
  Statistics measure(bool isCentred) const;

  Tensor normalize(const Statistics& statistics) const;
  /// If the statistics `wereMeasured`, they depend on the input too.
  Gradients gradients(const Tensor& grad, const Statistics& statistics, bool wereMeasured) const;

 private:
  Element standardized(Body& body, const Statistics& statistics, const Subscripts& at) const;
  Element statisticAt(Body& body, const Tensor& statistic, const Subscripts& at) const;
  Element parameterAt(Body& body, std::string_view name, const Subscripts& at) const;
  Element weighted(Element value, const Subscripts& at) const;

  /// Sums of one term: weighted ones for each row, and plain ones for each parameter.
  struct Sums {
    Tensor ofRows;
    Tensor ofParameters;
  };
  Sums sumsOf(const Site::Pointwise& term) const;

  const Call& call_;
  Tensor x_;
  Dims rowDims_;
  Dims parameterDims_;
  Rows rows_;
};

}  // namespace gpucg::lower
