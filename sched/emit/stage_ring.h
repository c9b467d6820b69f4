#pragma once

#include "sched/emit/kernel_writer.h"

namespace gpucg::sched {

/// Buffers that go round between a thread that fills them with bulk copies and warps that read
/// them. In a cluster, a stage is empty once the readers of all its blocks have released it.
class StageRing {
 public:
  /// A place on the way round, in registers that are assigned.
  struct Cursor {
    Value stage;
    Value parity;  ///< Of the rounds so far.
  };

  /// A stage is full only once each of `copyingThreads` has reported its own copies too.
  StageRing(KernelWriter& writer, int stages, int readingWarps, int copyingThreads = 0);

  /// By one thread, before a barrier of the cluster.
  void initialize();

  Cursor start();
  void advance(const Cursor& cursor, const Index& count = 1);

  void awaitEmpty(const Cursor& cursor);
  void reportCopies(Value stage);
  /// Waits until the stage is empty, and gives the mbarrier at which `bytes` must then arrive.
  thread::SharedPlace acquire(const Cursor& cursor, Value bytes);
  /// Waits until all stages are empty, so that no release is on its way to this block.
  void drain(const Cursor& cursor);

  void awaitFull(const Cursor& cursor);
  /// By whole warps.
  void release(Value stage, Mask mask = {});

 private:
  KernelWriter& writer_;
  thread::Builder& builder_;
  int stages_;
  int readingWarps_;
  int copyingThreads_;
  thread::MemoryId full_;
  thread::MemoryId empty_;
};

}  // namespace gpucg::sched
