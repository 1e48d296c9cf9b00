// Where the time of a model, or of a kernel's ranges, goes, for the terminal and for the web page.
#pragma once

#include <string>
#include <vector>

#include "hone/v1/hone.pb.h"

namespace hone::command_line {

using Profiles = google::protobuf::RepeatedPtrField<v1::KernelProfile>;

// Otherwise they are the schedules of one kernel with open dimensions.
bool AreOfAModel(const Profiles& kernels);

// Headings, and one row for each kernel: its name, its sizes if any are open, its calls, the time
// of one, their share of all the kernels' time, its share of the device's peak, and at most
// `most_nodes` of its nodes, on one line. One kernel's schedules have only sizes and speeds.
std::vector<std::vector<std::string>> ProfileRows(const Profiles& kernels, int most_nodes);

}  // namespace hone::command_line
