// Runs of steps that a GPU's families share.
#pragma once

#include "core/rules/fusion.h"
#include "core/rules/recorder.h"
#include "core/target/target.h"

namespace hone::rules {

// Splits `loop` whatever its extent, since stages that share threads must have the same loops.
// Returns the outer loop, then one for each size: kNoLoop where that is 1.
Loops Cut(Recorder& recorder, int stage, int loop, const std::vector<int64_t>& sizes);

// The loops that the reduction of `stage` starts with.
Loops TermsOf(const Recorder& recorder, int stage);

void Bind(Recorder& recorder, int stage, const Loops& loops, schedule::Level level);
void Unroll(Recorder& recorder, int stage, const Loops& loops);

// Makes `loops` one, and deals it out to `threads` in runs of `run`. The rest of it is unrolled.
void Deal(Recorder& recorder, int stage, const Loops& loops, int64_t threads, int64_t run);

// Gives each element of a stage a thread, and returns the loop of those threads.
int OneThreadEach(Recorder& recorder, int stage, const target::Target& target);

// The longest run, up to `most`, that divides `extent`.
int64_t RunWithin(int64_t extent, int64_t most);
// Whether rows along `variable` have an open length, and so start anywhere: no run is aligned.
bool HasOpenRows(const Pattern& stage, int variable);

// The main stage's own axis, other than `apart`, along which the most bytes of its operands stay
// the same; failing that, its innermost. -1 if it has no other with more than one step.
int ReusingAxis(const Pattern& main, int apart);

// The last of a stage's own axes that has more than one step, `apart` aside; or -1.
int InnermostAxis(const Pattern& stage, int apart = -1);

// The read that moves the most bytes; null if there is none.
const Access* LargestRead(const Pattern& stage);

// Whether that read runs along the stage's innermost axis, and not along its terms.
bool ReducesColumns(const Pattern& stage);

// `box`, which is over the main stage's variables, over those of the group's last stage.
std::vector<int64_t> InLastStage(const Group& group, const std::vector<int64_t>& box);

}  // namespace hone::rules
