// The family in which several threads, its lanes, share each element's terms.
#include <algorithm>

#include "core/rules/gpu/family.h"
#include "core/rules/gpu/steps.h"

namespace hone::rules {
namespace {

using schedule::Level;

constexpr int64_t kFewestSharedTerms = 16;
// Enough terms in each turn of the loop to keep several loads in flight.
constexpr int64_t kTermsInTurn = 16;
// The expression of a heavier term is too long to repeat.
constexpr double kHeavy = 200;

class SharedReductionFamily : public GpuFamily {
 public:
  SharedReductionFamily(Group group, const target::Target& target)
      : GpuFamily(target), group_(std::move(group)), columns_(ReducesColumns(group_.main)) {
    const Pattern& main = group_.main;
    for (int n = main.rank; n < main.extents.size(); ++n) {
      if (main.extents[n] > 1 || main.varying != 0) term_ = n;
    }
    repeats_ = main.varying == 0 && TotalWeight(main.operations) < kHeavy;
    across_ = InnermostAxis(main);
    down_ = ReusingAxis(main, across_);
    if (down_ < 0) down_ = across_;
    const int64_t terms = main.varying == 0 ? main.terms : main.extents[term_];
    AddPowers("lanes", 2, 1024, terms);
    AddPowers(
        "run", 1,
        columns_ || !repeats_ || HasOpenRows(main, term_) ? 1 : RunWithin(main.extents[term_], 32));
    AddPowers("copies", 1, repeats_ && down_ >= 0 ? 8 : 1, down_ < 0 ? 1 : main.extents[down_]);
    AddPowers("rows", 1, 64, across_ < 0 ? 1 : main.extents[across_]);
  }

  double Cycles(Values point) const override {
    const auto [lanes, run, copies, rows] = std::tuple(point[0], point[1], point[2], point[3]);
    const Pattern& main = group_.main;
    if (lanes * run >= 2 * main.terms) return kImpossible;
    Sharing sharing{main.extents, main.extents, term_, run, columns_ && rows > 1 ? across_ : term_};
    std::fill_n(sharing.thread.begin(), main.rank, 1);
    std::fill_n(sharing.block.begin(), main.rank, 1);
    // Where the lanes run on past one row of terms, the rows before it are shared too.
    int64_t left = lanes * run;
    for (int n = term_; n >= main.rank; --n) {
      sharing.thread[n] = ir::CeilDiv(main.extents[n], left) * (n == term_ ? run : 1);
      left = main.varying != 0 ? 1 : std::max<int64_t>(left / main.extents[n], 1);
    }
    if (across_ >= 0) {
      sharing.thread[down_] = sharing.block[down_] = copies;
      sharing.block[across_] *= rows;
    }
    Launch launch{.threads = lanes * rows};
    for (int axis = 0; axis < main.rank; ++axis)
      launch.blocks *= ir::CeilDiv(main.extents[axis], sharing.block[axis]);
    launch.registers =
        (copies * main.components + (copies + 1.0) * std::max(run, kTermsInTurn) / 2) *
        std::ceil(main.widest / 4.0);
    AddWork(main, sharing, false, launch);
    AddCombining(target_, lanes * (columns_ ? rows : 1), copies * main.components, launch);
    launch.shared_bytes += 8.0 * rows * copies * main.components;
    return LaunchCycles(launch, target_);
  }

  void Write(Values point, Recorder& recorder) const override {
    const auto [lanes, run, copies] = std::tuple(point[0], point[1], point[2]);
    const Pattern& main = group_.main;
    std::optional<schedule::Place> place;
    if (group_.epilogue) {
      const int last = group_.last().stage;
      const Own own = CutOwnAxes(recorder, point, last, group_.last_axes);
      Bind(recorder, last, {own.tiles}, Level::kBlock);
      Bind(recorder, last, {own.rows}, Level::kThread);
      Unroll(recorder, last, {own.copies});
      if (own.tiles != kNoLoop) place = {last, own.tiles};
    }
    const Own own = CutOwnAxes(recorder, point, main.stage, Sequence(main.rank));
    recorder.ComputeAt(main.stage, place);
    if (!place) Bind(recorder, main.stage, {own.tiles}, Level::kBlock);

    Loops terms = TermsOf(recorder, main.stage);
    if (main.varying == 0) terms = {recorder.Fuse(main.stage, terms)};
    const int64_t turn = !repeats_ ? 1
                                   : std::clamp<int64_t>(kTermsInTurn / (run * copies), 1,
                                                         ir::CeilDiv(main.terms, lanes * run));
    const Loops parts = Cut(recorder, main.stage, terms.back(), {turn, lanes, run});
    terms.back() = parts[0];
    const Loops threads = columns_ ? Loops{parts[2], own.rows} : Loops{own.rows, parts[2]};
    // A bound that varies keeps its loop inside the rows, and outside the lanes.
    const Loops shared =
        main.varying != 0 ? Loops{own.rows} + terms + Loops{parts[2]} : threads + terms;
    recorder.Reorder(main.stage, shared + Loops{parts[1], own.copies, parts[3]});
    Bind(recorder, main.stage, threads, Level::kThread);
    Unroll(recorder, main.stage, {parts[1], own.copies});
    recorder.Mark(StepKind::kVectorize, main.stage, parts[3]);
  }

 private:
  struct Own {
    int tiles = kNoLoop;
    int rows = kNoLoop;
    int copies = kNoLoop;
  };

  Own CutOwnAxes(Recorder& recorder, Values point, int stage, const std::vector<int>& axes) const {
    Own own;
    Loops tiles = Sequence(recorder.program().stages[stage].rank());
    for (const auto& [axis, size, inner] :
         {std::tuple(down_, point[2], &own.copies), {across_, point[3], &own.rows}}) {
      if (size == 1) continue;
      const Loops parts = Cut(recorder, stage, tiles[axes[axis]], {size});
      std::tie(tiles[axes[axis]], *inner) = std::pair(parts[0], parts[1]);
    }
    recorder.Reorder(stage, tiles + Loops{own.rows, own.copies});
    own.tiles = recorder.Fuse(stage, tiles);
    return own;
  }

  const Group group_;
  const bool columns_;  // Whether neighbouring threads take neighbouring elements, not terms.
  bool repeats_;        // Whether a thread may have several elements, or unroll its terms.
  int term_ = -1;
  int across_;
  int down_;
};

}  // namespace

std::unique_ptr<const Part> SharedReduction(const Group& group, const target::Target& target) {
  if (group.main.terms < kFewestSharedTerms) return nullptr;
  return std::make_unique<SharedReductionFamily>(group, target);
}

}  // namespace hone::rules
