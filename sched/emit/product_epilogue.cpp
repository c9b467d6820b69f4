#include "sched/emit/product_epilogue.h"

#include <algorithm>
#include <bit>

#include "ir/ranges.h"

namespace gpucg::sched {
namespace {

using loop::NodeId;
using tile::Along;
using tile::Epilogue;
using tile::Point;
using tile::Product;

std::vector<Point> piecesOf(const Product& product) {
  const Point piece = product.epilogue.piece;
  std::vector<Point> pieces;
  for (int number = 0; number < product.sums.registerCount(); ++number) {
    const Point at = product.sums.ofRegister(number);
    const bool isInside = at.row < product.tile.row && at.column < product.tile.column;
    if (isInside && at.row % piece.row == 0 && at.column % piece.column == 0) pieces.push_back(at);
  }
  return pieces;
}

thread::MemoryId addMemory(KernelWriter& writer, const Product& product, int crewElements) {
  const int elements = product.sums.threadCount() / product.crewThreads() * crewElements;
  const std::vector<tile::Window>& windows = product.epilogue.windows;
  if (!windows.empty())
    return linedMemory(writer, "results", writer.buffer(windows.front().buffer).type, elements);
  return writer.shared("sums", product.step->sumType(), elements,
                       product.roles ? std::nullopt : std::optional(0));
}

}  // namespace

EpilogueEmitter::EpilogueEmitter(KernelWriter& writer, const Product& product,
                                 const EpilogueEmitter* host)
    : writer_(writer),
      builder_(writer.builder()),
      product_(product),
      epilogue_(product.epilogue),
      host_(host),
      body_(writer, epilogue_.body),
      pieceOfSums_(tile::clipped(product.sums, epilogue_.piece)),
      pieces_(piecesOf(product)),
      earlyLoads_(earlyLoadsOf(epilogue_.body)),
      crewElements_(epilogue_.shared.elements() *
                    (isDirect() ? epilogue_.slots : static_cast<int>(epilogue_.sums.size()))),
      memory_(host != nullptr ? host->memory_ : addMemory(writer, product, crewElements_)) {
  for (const tile::Window& window : epilogue_.windows) {
    windows_.emplace_back(writer, window, epilogue_.piece.row);
  }
}

void EpilogueEmitter::open(Value crew) {
  crew_ = crew;
  if (!isDirect()) return;
  slot_ = host_ != nullptr
              ? host_->slot_
              : builder_.named(builder_.declare(builder_.integer(Type::I32, 0)), "slot");
  isSender_ = eq(builder_.threadId() & (product_.crewThreads() - 1), 0);
}

void EpilogueEmitter::prepare(const TileOrigin& origin) { startLoads(origin, pieces_.front()); }

void EpilogueEmitter::finish(const TileOrigin& origin, const Values& sums) {
  builder_.comment("The epilogue.");
  if (epilogue_.isKept) {
    builder_.waitStores(0);
    synchronize();
  }
  for (std::size_t i = 0; i < pieces_.size(); ++i) {
    if (i + 1 < pieces_.size()) startLoads(origin, pieces_[i + 1]);
    if (isDirect()) {
      finishDirect(origin, pieces_[i], sumsOf(pieces_[i], sums));
    } else {
      finishStaged(origin, pieces_[i], sumsOf(pieces_[i], sums));
    }
  }
}

void EpilogueEmitter::close() {
  if (isDirect()) builder_.waitStores(0);
}

thread::SharedOperand EpilogueEmitter::kept(Value piece, int column) const {
  return {.place = {memory_, crew_ * crewElements_ + piece * epilogue_.shared.elements() + column},
          .tile = {.swizzleBytes = tile::kBankRowBytes, .strideBytes = kSwizzleRepeatBytes}};
}

Value EpilogueEmitter::firstOf(const TileOrigin& origin, Point piece, std::size_t side) const {
  const Along direction = Product::directionOf(side);
  const auto crews = std::span(product_.sums.threads)
                         .subspan(std::countr_zero(static_cast<unsigned>(product_.crewThreads())));
  Value first = origin.first[side];
  const auto own =
      linearMap(crew_, mapped(crews, [&](Point at) { return component(at, direction); }));
  if (own) first = first + cast(*own, first.type());
  return first + component(piece, direction);
}

std::vector<Place> EpilogueEmitter::placesOf(const TileOrigin& origin, Point piece, Value down) {
  const tile::Body& body = epilogue_.body;
  const auto position = [&](std::size_t side, int firstRegister) {
    const int dimension = side == 0 ? Epilogue::kRow : Epilogue::kColumn;
    const Along direction = Product::directionOf(side);
    const int job = product_.edge(side) * component(product_.cluster(), direction);
    const bool isRagged = writer_.guards().facts().knownDivisor(body.dimensions[dimension].extent) %
                              (side == 0 ? job : job / body.lanes) !=
                          0;
    Value first = firstOf(origin, piece, side);
    if (side == 0) first = first + cast(down, first.type());
    return positionIn(writer_, body, dimension, epilogue_.layout, direction, firstRegister, first,
                      isRagged);
  };
  std::vector<Place> places;
  for (int first = 0; first < epilogue_.layout.registerCount(); first += body.lanes) {
    places.push_back(
        {{.at = origin.batch}, position(0, first), position(1, first), {.at = origin.split}});
  }
  return places;
}

void EpilogueEmitter::startLoads(const TileOrigin& origin, Point piece) {
  // What a loop over the piece's rows needs cannot be asked for ahead of it.
  if (epilogue_.layout.extents() != epilogue_.piece) return;
  for (const Place& place : placesOf(origin, piece, builder_.integer(Type::I32, 0))) {
    for (const NodeId load : earlyLoads_) body_.startLoad(load, place);
  }
}

std::vector<Values> EpilogueEmitter::sumsOf(Point piece, const Values& sums) const {
  const std::size_t side = product_.operands[0].stacked() > 1 ? 0 : 1;
  std::vector<Values> parts(epilogue_.sums.size());
  for (int sum = 0; sum < std::ssize(parts); ++sum) {
    const Point corner = piece ^ towards(Product::directionOf(side), sum * product_.edge(side));
    for (int number = 0; number < pieceOfSums_.registerCount(); ++number) {
      parts[sum].push_back(
          sums[product_.sums.registerAt(corner ^ pieceOfSums_.ofRegister(number))]);
    }
  }
  return parts;
}

void EpilogueEmitter::provide(std::span<const Place> places, std::span<const Values> sums) {
  const std::ptrdiff_t lanes = epilogue_.body.lanes;
  for (std::size_t sum = 0; sum < sums.size(); ++sum) {
    for (auto first = sums[sum].begin(); const Place& place : places) {
      body_.provide(epilogue_.sums[sum], place, {first, first + lanes});
      first += lanes;
    }
  }
}

void EpilogueEmitter::synchronize() {
  if (product_.roles) {
    builder_.namedBarrier(crew_ + 1, product_.crewThreads());
  } else {
    builder_.barrier();
  }
}

void EpilogueEmitter::finishStaged(const TileOrigin& origin, Point piece,
                                   std::span<const Values> sums) {
  const auto viewOf = [&](const tile::Layout& layout, std::size_t sum) {
    return SharedView(builder_, memory_, epilogue_.shared, layout)
        .movedBy(crew_ * crewElements_ + sum * epilogue_.shared.elements());
  };
  synchronize();
  for (std::size_t sum = 0; sum < sums.size(); ++sum) viewOf(pieceOfSums_, sum).store(sums[sum]);
  synchronize();

  const auto finishRows = [&](Value down) {
    std::vector<Values> staged(sums.size());
    for (std::size_t sum = 0; sum < sums.size(); ++sum) {
      staged[sum] = viewOf(epilogue_.layout, sum).movedDown(down).load();
    }
    const std::vector<Place> places = placesOf(origin, piece, down);
    provide(places, staged);
    for (const Place& place : places) {
      for (const tile::Store& store : epilogue_.body.stores) body_.store(store, place);
    }
  };
  const int rows = epilogue_.layout.extents().row;
  if (rows == epilogue_.piece.row) {
    finishRows(builder_.integer(Type::I32, 0));
  } else {
    builder_.loop(0, builder_.integer(Type::I32, epilogue_.piece.row), rows, finishRows);
  }
}

void EpilogueEmitter::finishDirect(const TileOrigin& origin, Point piece,
                                   std::span<const Values> sums) {
  const std::vector<Place> places = placesOf(origin, piece, builder_.integer(Type::I32, 0));
  provide(places, sums);
  for (std::size_t number = 0; number < windows_.size(); ++number) {
    const Value start = crew_ * crewElements_ + slot_ * epilogue_.shared.elements();
    writeSlot(start, resultsOf(epilogue_.body.stores[number], places));
    builder_.fenceAsync();
    // One barrier says both that this slot is full, and that the next is free.
    if (!epilogue_.isKept) builder_.waitStores(epilogue_.slots - 2);
    synchronize();
    const Values coordinates = windows_[number].coordinatesAt({{origin.batch,
                                                                {.base = firstOf(origin, piece, 0)},
                                                                {.base = firstOf(origin, piece, 1)},
                                                                origin.split}});
    builder_.storeTensor({memory_, start}, windows_[number].map(), coordinates, isSender_);
    builder_.commitStores();
    builder_.assign(slot_, select(eq(slot_, epilogue_.slots - 1), 0, slot_ + 1));
  }
}

Values EpilogueEmitter::resultsOf(const tile::Store& store, std::span<const Place> places) {
  Values results;
  for (const Place& place : places) {
    const Mask isInside = epilogue_.isKept ? place[Epilogue::kColumn].isInside : std::nullopt;
    for (const Value value : body_.stored(store.value, place)) {
      results.push_back(isInside ? select(*isInside, value, 0) : value);
    }
  }
  return results;
}

void EpilogueEmitter::writeSlot(Value start, std::span<const Value> results) {
  const Type type = results.front().type();
  if (!isHalf(type)) {
    SharedView(builder_, memory_, epilogue_.shared, pieceOfSums_).movedBy(start).store(results);
    return;
  }
  const tile::Layout rows = tile::matrixRows(pieceOfSums_, Along::Columns, byteSize(type));
  const SharedView view = SharedView(builder_, memory_, epilogue_.shared, rows).movedBy(start);
  const std::size_t each = results.size() / rows.registerCount();
  for (int move = 0; move < rows.registerCount(); ++move) {
    builder_.storeMatrix(memory_, view.offset(rows.ofRegister(move)),
                         results.subspan(move * each, each), false);
  }
}

}  // namespace gpucg::sched
