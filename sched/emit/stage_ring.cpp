#include "sched/emit/stage_ring.h"

namespace gpucg::sched {

StageRing::StageRing(KernelWriter& writer, int stages, int readingWarps, int copyingThreads)
    : writer_(writer),
      builder_(writer.builder()),
      stages_(stages),
      readingWarps_(readingWarps),
      copyingThreads_(copyingThreads),
      full_(writer.shared("full", Type::I64, stages)),
      empty_(writer.shared("empty", Type::I64, stages)) {}

void StageRing::initialize() {
  const int releases = readingWarps_ * builder_.kernel().clusterBlocks();
  for (int number = 0; number < stages_; ++number) {
    const Value stage = builder_.integer(Type::I32, number);
    builder_.initMbarrier({full_, stage}, 1 + copyingThreads_);
    builder_.initMbarrier({empty_, stage}, releases);
  }
}

StageRing::Cursor StageRing::start() {
  const Value zero = builder_.integer(Type::I32, 0);
  return {.stage = builder_.named(builder_.declare(zero), "stage"),
          .parity = builder_.named(builder_.declare(zero), "parity")};
}

void StageRing::advance(const Cursor& cursor, const Index& count) {
  const Value stage = cursor.stage + writer_.uniform(mod(count, stages_), Type::I32);
  const Value rounds = writer_.uniform(mod(floorDiv(count, stages_), 2), Type::I32);
  const Value wraps = stage >= stages_;
  builder_.assign(cursor.parity, cursor.parity ^ (rounds ^ cast(wraps, Type::I32)));
  builder_.assign(cursor.stage, select(wraps, stage - stages_, stage));
}

void StageRing::awaitEmpty(const Cursor& cursor) {
  // The phase before the first counts as ended, so the first round does not wait.
  builder_.waitMbarrier({empty_, cursor.stage}, cursor.parity ^ 1);
}

void StageRing::reportCopies(Value stage) { builder_.arrive({full_, stage}); }

thread::SharedPlace StageRing::acquire(const Cursor& cursor, Value bytes) {
  awaitEmpty(cursor);
  const thread::SharedPlace full = {full_, cursor.stage};
  builder_.arriveExpecting(full, bytes);
  return full;
}

void StageRing::drain(const Cursor& cursor) {
  builder_.loop(0, builder_.integer(Type::I32, stages_), 1, [&](Value) {
    awaitEmpty(cursor);
    advance(cursor);
  });
}

void StageRing::awaitFull(const Cursor& cursor) {
  builder_.waitMbarrier({full_, cursor.stage}, cursor.parity);
}

void StageRing::release(Value stage, Mask mask) {
  const int blocks = builder_.kernel().clusterBlocks();
  const Value lane = builder_.threadId() & (writer_.warpSize() - 1);
  if (blocks == 1) {
    builder_.arrive({empty_, stage}, both(mask, eq(lane, 0)));
  } else {
    builder_.arriveAtPeer({empty_, stage}, lane, both(mask, lane < blocks));
  }
}

}  // namespace gpucg::sched
