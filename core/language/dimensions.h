// Gives a kernel's dimensions their values.
#pragma once

#include "core/language/language.h"
#include "core/language/syntax.h"

namespace hone::language {

// Every dimension of `kernel`: those given, and those for which only one value gives the inputs
// their shapes. Throws SourceError if any is left open, or if `options` names a dimension or an
// input that the kernel lacks, or an input of another type or rank.
Dimensions ResolveDimensions(const KernelSyntax& kernel, const Options& options);

}  // namespace hone::language
