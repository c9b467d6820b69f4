#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lower/elementwise.h"

/// Every operator is a row in one of these tables.
namespace gpucg::lower {

/// An operator on whole tensors.
struct Operator {
  std::string_view signature;  ///< PyTorch's, in the syntax of a call.
  std::function<Value(const Call&)> define;
};

std::vector<Elementwise> basicFunctions();
std::vector<Elementwise> mathFunctions();
std::vector<Elementwise> activations();
std::vector<Elementwise> conversions();
std::vector<Elementwise> specialFunctions();
std::vector<Elementwise> bitFunctions();

std::vector<Operator> controls();
std::vector<Operator> hostValues();
std::vector<Operator> integrals();
std::vector<Operator> bits();
std::vector<Operator> parts();
std::vector<Operator> scatters();
std::vector<Operator> searches();
std::vector<Operator> orders();
std::vector<Operator> embeddings();
std::vector<Operator> randomNumbers();
std::vector<Operator> distances();
std::vector<Operator> views();
std::vector<Operator> slices();
std::vector<Operator> joins();
std::vector<Operator> lookups();
std::vector<Operator> factories();
std::vector<Operator> reductions();
std::vector<Operator> normalizations();
std::vector<Operator> products();
std::vector<Operator> softmaxes();
std::vector<Operator> attentions();
std::vector<Operator> convolutions();
std::vector<Operator> pools();
std::vector<Operator> resamplings();
std::vector<Operator> gridSamplers();

}  // namespace gpucg::lower
