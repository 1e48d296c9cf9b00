// The tensors that a client sends, and the context that programs are checked in.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "hone/v1/worker.pb.h"
#include "server/blobs.h"
#include "server/call.h"
#include "server/sizes.h"
#include "server/subject.h"

namespace hone::server {

// InvalidArgument if one call may not carry that many.
absl::Status CheckCarried(const Call& call, int64_t bytes);

// Reads the rest of the request into `inputs`, unless they have it.
absl::Status ReadInputs(const Call& call, const TensorHeaders& headers, Inputs& inputs);

// Resolve, for a request that has inputs. A model's are read first, since their values may shape
// it. A kernel's are left, so that what is wrong with the request is said at once.
absl::StatusOr<Subject> ResolveWithInputs(const Call& call, const v1::Workload& workload,
                                          const TensorHeaders& headers, Inputs& inputs);

// Winograd's algorithm would spread a NaN or an infinity in `inputs`, and so fail its check. If
// there is one, this leaves the algorithm out.
void RequireDirectUnlessFinite(const Inputs& inputs, Subject& subject);

// The `timing` of a record's key. Blind to names, and empty if nothing was supplied.
std::string TimingWith(const Subject& subject, const Inputs& inputs);

// Good for as long as `blobs` lives. A model's lacks its `plain_bitcode`.
absl::StatusOr<v1::Context> MakeContext(const Call& call, const Subject& subject,
                                        const Cases& cases, uint64_t seed, Inputs inputs,
                                        BlobSet& blobs);

}  // namespace hone::server
