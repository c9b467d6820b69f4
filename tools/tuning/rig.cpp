#include "tools/tuning/rig.h"

#include <algorithm>
#include <utility>

#include "ir/ranges.h"

namespace gpucg::tools {

runtime::Address Rig::Replica::allocate(const runtime::BufferRequest& request) {
  auto& [address, bytes] = blocks_[request.buffer];
  if (address == 0 || request.bytes > bytes) {
    // Scratch differs between programs. Doubling bounds what the outgrown blocks waste.
    bytes = std::max(request.bytes, 2 * bytes);
    address = rig_->memory_.reserve(bytes);
  }
  if (poisons) rig_->poison(address, request.bytes);
  return address;
}

Rig::Rig(const Source& source, const SizeValues& sizes, std::span<const HostTensor> inputs,
         runtime::Device& device, int copies)
    : module_(&source.module),
      device_(&device),
      copies_(copies),
      memory_(device),
      originals_(source, sizes) {
  originals_.upload(inputs, memory_);
  const std::vector<BufferId> updated = mapped(module_->mutations, &loop::Mutation::input);
  for (int copy = 0; copy < std::max(copies, 2); ++copy) {
    Arguments& arguments = replicas_.emplace_back(originals_, *this).arguments;
    for (BufferId id = 0; id < std::ssize(inputs); ++id) {
      if ((copy == 0 || copy >= copies) && !holds(updated, id)) continue;
      arguments.addressOf(id) = memory_.reserve(arguments.bytesOf(id));
      restore(arguments, id);
    }
  }
}

void Rig::poison(runtime::Address address, std::size_t bytes) {
  constexpr std::byte kAllSet{0xff};
  if (auto* gpu = dynamic_cast<runtime::Gpu*>(device_)) {
    gpu->fill(address, kAllSet, bytes);
  } else {
    device_->upload(address, std::vector(bytes, kAllSet));
  }
}

void Rig::restore(const Arguments& arguments, BufferId input) {
  const runtime::Address to = arguments.addressOf(input);
  const runtime::Address from = originals_.addressOf(input);
  if (auto* gpu = dynamic_cast<runtime::Gpu*>(device_)) {
    gpu->copy(to, from, originals_.bytesOf(input));
    return;
  }
  std::vector<std::byte> bytes(originals_.bytesOf(input));
  device_->download(bytes, from);
  device_->upload(to, bytes);
}

void Rig::restoreUpdated(const Arguments& arguments) {
  for (const loop::Mutation& mutation : module_->mutations) restore(arguments, mutation.input);
}

std::vector<runtime::Address> Rig::call(runtime::Executor& executor, int slot) {
  Replica& replica = replicas_.at(slot);
  const Arguments& arguments = replica.arguments;
  restoreUpdated(arguments);
  replica.poisons = true;
  executor.start({arguments.views(), arguments.scalars()}, replica);
  executor.synchronize();

  const std::size_t inputs = arguments.views().size();
  std::vector<runtime::Address> results(module_->buffers.size() - inputs);
  for (const BufferId id : module_->outputs) results[id - inputs] = replica.addressOf(id);
  for (const auto& [input, value] : module_->mutations) {
    results[value - inputs] = arguments.addressOf(input);
  }
  return results;
}

Workload Rig::workload(runtime::Executor& executor, std::string name) {
  const Arguments& first = replicas_.front().arguments;
  const runtime::Plan plan = runtime::plan(executor.program(), {first.views(), first.scalars()});
  const auto start = [this, &executor](int copy) {
    Replica& replica = replicas_[copy];
    replica.poisons = false;
    executor.start({replica.arguments.views(), replica.arguments.scalars()}, replica);
  };
  Workload workload = {.copies = copies_,
                       .launches = static_cast<int>(plan.launches.size()),
                       .start = start,
                       .name = std::move(name)};
  if (!module_->mutations.empty())
    workload.reset = [this](int copy) { restoreUpdated(replicas_[copy].arguments); };
  return workload;
}

}  // namespace gpucg::tools
