// Where a model's time goes, for the terminal and for the web page.
#pragma once

#include <string>
#include <vector>

#include "hone/v1/hone.pb.h"

namespace hone::command_line {

// One row for each kernel: its name, its calls, the time of one, their share of all the kernels'
// time, its share of the device's peak, and at most `most_nodes` of its nodes, on one line.
std::vector<std::vector<std::string>> ProfileRows(
    const google::protobuf::RepeatedPtrField<v1::KernelProfile>& kernels, int most_nodes);

}  // namespace hone::command_line
