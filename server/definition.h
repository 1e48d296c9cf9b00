// What the database keeps of a workload. A model, or a part of a library, has no source, and in its
// place a line that says which, then the serialized program in Base64. No weight is part of it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "database/database.h"
#include "server/subject.h"

namespace hone::server {

database::Workload DefineKernel(const Kernel& kernel, std::string source);
database::Workload DefineModel(const Kernel& model);
database::Workload DefinePart(const Kernel& part, const Kernel& whole);

// Whether DefinePart gave it, and whether DefineModel did.
bool IsPart(const database::Workload& stored);
bool IsModel(const database::Workload& stored);

// What records call a part.
std::string PartName(const Kernel& part, const Kernel& whole);

// Whatever is stored, source too, and however it is damaged. A model has only its name, its
// dimensions and its hash.
absl::StatusOr<Kernel> CompileStored(const database::Workload& stored);

}  // namespace hone::server
