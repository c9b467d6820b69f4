#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/tensor.h"
#include "runtime/tensor.h"
#include "tools/compiler/call_memory.h"
#include "tools/compiler/pipeline.h"

namespace gpucg::tools {

/// What one call is given: its scalars, and its inputs with their declared strides.
class Arguments {
 public:
  /// `sizes` has every symbol of `symbolsOf`, a float as its bits. No input has memory yet.
  Arguments(const Source& source, const SizeValues& sizes);

  /// The tensors' elements at the inputs' strides, in fresh memory.
  void upload(std::span<const HostTensor> tensors, CallMemory& memory);
  /// An input's present elements. A change in the gaps between them is an internal error.
  HostTensor download(BufferId input, runtime::Device& device) const;

  runtime::Address& addressOf(BufferId input) { return tensors_[input].address; }
  runtime::Address addressOf(BufferId input) const { return tensors_[input].address; }
  /// From the input's first element to just past its last.
  std::uint64_t bytesOf(BufferId input) const;

  /// They refer to this object.
  std::vector<runtime::TensorView> views() const;
  std::span<const runtime::HostScalar> scalars() const { return scalars_; }

 private:
  std::span<const Buffer> inputs_;
  std::vector<runtime::Tensor> tensors_;
  std::vector<runtime::HostScalar> scalars_;
};

}  // namespace gpucg::tools
