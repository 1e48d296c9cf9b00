// How a block computes one tile of a matrix product: its operands pass through shared memory a few
// terms at a time, and each warp keeps its part of the sums in registers.
#pragma once

#include <optional>

#include "core/rules/gpu/estimate.h"
#include "core/rules/gpu/steps.h"
#include "core/schedule/matrix.h"

namespace hone::rules {

// What multiplies: each thread by itself, a warp's matrix instruction, or a group's.
enum class Multiplier : uint8_t { kThread, kWarp, kGroup };

struct ProductTile {
  int64_t rows;
  int64_t columns;
  int64_t terms;  // In shared memory at once.
  int64_t threads;
  int64_t depth;  // How many buffers each operand has; 1 for no pipeline.
  Multiplier multiplier;
  int64_t parts = 1;  // How many blocks share the terms.

  bool tensorized() const { return multiplier != Multiplier::kThread; }
  bool in_groups() const { return multiplier == Multiplier::kGroup; }
};

class MatrixProduct {
 public:
  // None if the group's reduction has no matrix form, or too few terms to tile.
  static std::optional<MatrixProduct> Of(const ir::Program& program, const Group& group,
                                         const target::Target& target);

  const schedule::MatrixForm& form() const { return form_; }
  int64_t terms() const { return group_.main.terms; }
  // The terms of the reduction's last few axes, after which a convolution's offsets repeat.
  int64_t window() const;
  // The terms of one matrix instruction; 0 if none takes these operands.
  int64_t instruction_terms() const { return instruction_terms_; }

  // Adds to `launch` a block's work on `count` tiles. False if they make no sense.
  bool AddWork(const ProductTile& tile, double count, Launch& launch) const;

  // The loops of the stage that the tiles belong to, which are yet to be bound or placed.
  struct Tiles {
    int stage;
    Loops outer;  // Over the batch, then over tiles of rows.
    int columns;  // Over tiles of columns.
  };
  Tiles Write(const ProductTile& tile, Recorder& recorder) const;

 private:
  struct Operand {
    bool of_columns;
    int bytes;
    bool constant;
    bool nearby;       // It is made from other tiles in shared memory.
    bool plain;        // It is a copy.
    bool along_terms;  // Which way its source runs,
    int64_t run;       // and in aligned runs of how many elements.
    double weight;     // Instructions for each element.
    double source_bytes;
    bool gathered;  // Each element has a test of its own.
  };
  // position = ((warp * copies + copy) * lanes + lane) * run + step
  struct Side {
    int64_t warps, copies, lanes, run;
    int64_t each() const { return copies * run; }
  };
  using Layout = std::array<Side, 2>;
  struct Staging {
    bool by_line;  // Whether its rows in shared memory run along the terms.
    bool along_terms;
    int64_t run;
    bool asynchronous;
  };

  MatrixProduct(Group group, schedule::MatrixForm form, target::Target target)
      : group_(std::move(group)), form_(std::move(form)), target_(std::move(target)) {}

  Operand Describe(const ir::Program& program, const schedule::MatrixOperand& operand) const;
  static std::optional<Layout> LayoutOf(const ProductTile& tile);
  static Staging StagingOf(const ProductTile& tile, const Operand& operand);
  int64_t TermsOfPart(const ProductTile& tile) const;

  std::array<int, 3> GatherAxes(Recorder& recorder, int stage) const;
  static Tiles WriteLoops(const ProductTile& tile, Recorder& recorder, int stage, Loops batch,
                          std::array<int, 2> lines, const Loops& terms);
  void StageOperand(const ProductTile& tile, Recorder& recorder, const Operand& operand, int id,
                    schedule::Place place) const;

  Group group_;
  schedule::MatrixForm form_;
  target::Target target_;
  std::vector<Operand> operands_;
  int64_t instruction_terms_ = 0;
  double weight_ = 1;  // Instructions for each term, once the operands are at hand.
};

}  // namespace hone::rules
