#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/tile/tile.h"
#include "sched/analysis/accesses.h"

namespace gpucg::sched {

struct SweepShape {
  tile::Point threads = {1, 1};
  tile::Point repeats = {1, 1};
  bool isResident = true;
  int splits = 1;

  int threadCount() const { return threads.row * threads.column; }
};

/// Estimates how long a body takes in each shape, at the hints.
class SweepModel {
 public:
  /// `fastest` has the nest's fastest axis in the rows and in the columns, by its place.
  SweepModel(const tile::Body& body, int edgeElements, std::span<const tile::Pass> passes,
             std::span<const Access> accesses, std::array<std::optional<std::size_t>, 2> fastest,
             const Context& context);

  /// In vectors, and at least 1.
  double rows() const { return rows_; }
  double columns() const { return columns_; }

  /// Nothing if the shape does not fit the target.
  std::optional<double> seconds(const SweepShape& shape) const;

 private:
  /// Work that is done once for each vector, row, column or thread.
  struct PerLevel {
    double element = 0;
    double row = 0;
    double column = 0;

    double& at(loop::AxisSet dimensions);
    double perThread(const SweepShape& shape, double steps) const;
  };

  /// An access, as the memory system sees it.
  struct Stream {
    double bytes = 0;  ///< All that it touches.
    double elementBytes = 0;
    double laneStride = 0;  ///< These three are in bytes.
    double rowStride = 0;
    double columnStride = 0;
    double width = 1;
    double instructions = 1;  ///< For one vector.
    double passes = 1;
    loop::AxisSet dimensions = 0;
  };

  struct Grid {
    double blocks = 0;
    double steps = 0;
  };

  void countPasses(const tile::Body& body, std::span<const tile::Pass> passes);
  void countReducer(const tile::Body& body, const loop::Node& node);
  void countInstructions(const tile::Body& body);
  int registers(const SweepShape& shape) const;
  int sharedBytes(const SweepShape& shape) const;
  double memorySeconds(const SweepShape& shape, const Grid& grid, double resident) const;
  double lineCycles(const SweepShape& shape, const Grid& grid) const;
  double instructions(const SweepShape& shape, const Grid& grid) const;
  double latencyCycles(const SweepShape& shape, const Grid& grid) const;

  const Target* target_;
  tile::Along direction_;
  double lanes_;
  double edgeElements_;
  double rows_;
  double columns_;
  double traffic_;

  std::vector<Stream> streams_;
  std::vector<double> passesOf_;  ///< For each node, how many passes use it.
  PerLevel onceInstructions_;
  PerLevel loopedInstructions_;
  PerLevel loadedRegisters_;
  double keptRegisters_ = 0;   ///< For each vector, between passes.
  double stateRegisters_ = 0;  ///< For each row.
  double passes_ = 0;
  double reducingPasses_ = 0;
  bool scans_ = false;
  double loadChain_ = 1;  ///< The most loads that wait for each other.
};

}  // namespace gpucg::sched
